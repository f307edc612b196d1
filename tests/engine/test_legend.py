"""A checkpoint opens after the defaults that shaped its arrays have changed."""

import numpy as np
import pytest

from bayes_rrnade import Classifier, DensityEstimator, Regressor, checkpoint, load, loading
from bayes_rrnade.engine import classifier, density
from bayes_rrnade.kernels.density import linear_forgetting
from tests.checkpoint.kept import CASES, opened


def reversed_regressors(plan, j, regressors=density.regressors):
    return regressors(plan, j)[::-1]


def fewer_regressors(plan, j, regressors=density.regressors):
    return regressors(plan, j)[:-1]


def reversed_feed(module):
    feed = module._feed
    return lambda plan: feed(plan)[::-1].copy()


SAME_MEANING = {
    "the order of the regressors": (density, "regressors", reversed_regressors),
    "the order of the feed": (density, "_feed", reversed_feed(density)),
    "the order of the classifier's feed": (classifier, "_feed", reversed_feed(classifier)),
}
OTHER_DEFAULTS = {
    "the lanes' γ": (linear_forgetting, "GAMMAS", (1.5, 3.0, 8.0, 20.0, 60.0, 200.0, 2e3, 3e4)),
    "fewer regressors": (density, "regressors", fewer_regressors),
    "a longer history": (density, "RECENT", 100),
}


@pytest.mark.parametrize("change", SAME_MEANING)
@pytest.mark.parametrize("name", ["density", "windowed", "regressor", "classifier", "keyed-regressor"])
def test_another_order_changes_no_prediction(name, change, tmp_path, monkeypatch):
    opened(1, name, tmp_path).save(tmp_path / "model")
    expected = CASES[name].go_on(load(tmp_path / "model"))
    monkeypatch.setattr(*SAME_MEANING[change])
    np.testing.assert_allclose(CASES[name].go_on(load(tmp_path / "model")), expected, atol=0.02)


@pytest.mark.parametrize("change", OTHER_DEFAULTS)
@pytest.mark.parametrize("name", ["density", "regressor"])
@pytest.mark.parametrize("saved_first", [True, False])
def test_what_kept_its_name_keeps_what_it_learned(name, change, saved_first, tmp_path, monkeypatch):
    case = CASES[name]
    with monkeypatch.context() as patch:
        if not saved_first:
            patch.setattr(*OTHER_DEFAULTS[change])
        (model := case.learned()).save(tmp_path / "model")
        expected = case.go_on(model).mean()
    if saved_first:
        monkeypatch.setattr(*OTHER_DEFAULTS[change])
    assert case.go_on(load(tmp_path / "model")).mean() > expected - 0.2  # A new model is 1.7 or more behind.


def test_a_stored_belief_follows_its_own_values_of_gamma(tmp_path):
    saved = opened(1, "classifier", tmp_path)._to_checkpoint()
    part, legend = "experts.combiner.theta.forgetting", saved.facts["legend"]
    belief, gammas = saved.arrays[f"{part}.belief"], legend["gammas"][part]
    facts = saved.facts | {"legend": legend | {"gammas": legend["gammas"] | {part: [*gammas[::-1], 1e9]}}}
    arrays = saved.arrays | {f"{part}.belief": np.append(belief[:, ::-1], [[0.0]], axis=1)}
    model = loading.restore(saved._replace(facts=facts, arrays=arrays), "the file")
    assert np.ptp(belief) > 0.01
    np.testing.assert_allclose(model._to_checkpoint().arrays[f"{part}.belief"], belief, atol=1e-9)


def test_the_combiner_knows_its_weights_by_name(tmp_path):
    model = opened(1, "classifier", tmp_path)
    saved = checkpoint.from_bytes(checkpoint.to_bytes(model._to_checkpoint()))
    saved.facts["legend"]["opinions"].reverse()
    for path in ("prior_mean", "theta.mean", "theta.debt", "theta.moved", "theta.covariance"):
        saved.arrays[f"experts.combiner.{path}"] = np.flip(saved.arrays[f"experts.combiner.{path}"])
    saved.arrays["waiting.opinions.features"] = saved.arrays["waiting.opinions.features"][..., ::-1]
    go_on = CASES["classifier"].go_on
    np.testing.assert_array_equal(go_on(loading.restore(saved, "the file")), go_on(model))


@pytest.mark.parametrize("kind", [Classifier, DensityEstimator, Regressor])
def test_the_defaults_of_the_policy_are_not_stored(kind):
    assert kind()._to_checkpoint().facts["settings"]["forgetting"] == {"policy": "learned"}
