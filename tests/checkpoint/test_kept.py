"""The promise that holds for ever: what a release stored opens whole, and goes on predicting as well."""

import json
import lzma
import pickle
import pickletools

import numpy as np
import pytest

from bayes_rrnade import checkpoint
from bayes_rrnade.checkpoint import migrations, packed1, pickles
from bayes_rrnade.checkpoint.aliases import ALIASES
from bayes_rrnade.checkpoint.format1 import Format1
from bayes_rrnade.stored import Stored
from tests.checkpoint import results
from tests.checkpoint.kept import ALL_CASES, CASES, CUT, VERSIONS, Station, names, opened, stored

each_version, each_case = pytest.mark.parametrize("version", VERSIONS), pytest.mark.parametrize("name", CASES)
each_file = pytest.mark.parametrize(("version", "name"), [(v, name) for v in VERSIONS for name in names(v)])


def released_scores(version):
    return json.loads(stored(version, "scores.json"))


def names_in(data):
    """The package's modules that a pickle names."""
    texts = (value for _, value, _ in pickletools.genops(data) if isinstance(value, str))
    return {text for text in texts if text.startswith("bayes_rrnade")}


@each_file
def test_a_checkpoint_goes_on_as_well_as_in_its_release(version, name, tmp_path):
    case, model = ALL_CASES[name], opened(version, name, tmp_path)
    assert model.rows_seen == CUT
    then, now = np.mean(released_scores(version)[name]), case.go_on(model).mean()
    lead = then - case.go_on(case.build()).mean()  # What all that it had learned was worth.
    assert lead > 0 and now > then - 0.1 * lead


@each_file
def test_a_pickle_opens_as_the_checkpoint_does(version, name, tmp_path):
    model, twin = pickle.loads(stored(version, f"{name}.pickle")), opened(version, name, tmp_path)
    assert model.rows_seen == CUT
    if hasattr(model, "forgetting"):
        assert len(model.forgetting) and model.forgetting.equals(twin.forgetting)
    np.testing.assert_array_equal(ALL_CASES[name].go_on(model), ALL_CASES[name].go_on(twin))


@each_version
@pytest.mark.parametrize("name", ["density", "regressor", "classifier", "pyro"])
def test_nothing_that_was_learned_is_dropped(version, name, tmp_path):
    before = checkpoint.from_bytes(stored(version, f"{name}.safetensors"))
    after = opened(version, name, tmp_path)._to_checkpoint()
    assert len(before.arrays) > 50 and before.arrays.keys() <= after.arrays.keys()
    for path, array in before.arrays.items():
        if before.facts["legend"] == after.facts["legend"] or not path.startswith(("linear", "forgetting")):
            assert np.isin(array[np.isfinite(array)], after.arrays[path]).all(), path
    for fact in before.facts.keys() - {"legend", "settings"}:
        assert json.loads(json.dumps(after.facts[fact])) == before.facts[fact]


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_an_open_incident_and_the_history_for_forecasts_are_kept(version, tmp_path):
    (incident,) = opened(version, "incident", tmp_path).incidents
    assert (incident["columns"], incident["since"]) == (["b"], CUT - 20)
    weights = opened(version, "density", tmp_path).forecast(24).weights
    assert weights.loc["a"].loc[24, "network"] == 0


def test_a_published_model_of_format_1_that_learns_rho_gets_rivals(monkeypatch, tmp_path):
    def as_learned(saved, version):
        saved.facts["settings"]["forgetting"] = {"policy": "learned"}
        return migrations.migrate(saved, version)

    monkeypatch.setattr(checkpoint.format, "migrate", as_learned)
    arrays = opened(1, "published", tmp_path)._to_checkpoint().arrays
    np.testing.assert_array_equal(arrays["rivals.mean"], [arrays["network.weights.mean"]] * 5)


@each_version
def test_a_pickle_keeps_the_users_subclass_and_attributes(version):
    model = pickle.loads(stored(version, "subclass.pickle"))
    again = pickle.loads(pickle.dumps(model))
    assert [(type(m), m.name) for m in (model, again)] == [(Station, "harbour")] * 2


@each_version
def test_a_pickled_distribution_says_what_it_said(version):
    first = pickle.loads(stored(version, "distribution.pickle"))
    assert names_in(data := pickle.dumps(first)) == {"bayes_rrnade.estimators.distribution"}
    for found in (first["b"], pickle.loads(data)["b"]):
        expected = released_scores(version)["distribution"]
        np.testing.assert_allclose([found.median(), *found.interval()], expected, rtol=1e-3)


@pytest.mark.parametrize("version", VERSIONS[1:])
def test_pickled_results_show_what_they_showed(version, tmp_path):
    with lzma.open(results.FOLDER / f"results-{version}.pickle.xz") as file:
        kept = pickle.load(file)
    assert {"Backtest", "Comparison", "Forecast", "Result"} <= kept.keys()
    for name, (data, shown) in kept.items():
        result = pickle.loads(data)
        now = results.shown(result)
        assert {field: now[field] for field in shown} == shown and repr(result), name
        if hasattr(result, "write_report"):
            result.write_report(page := tmp_path / f"{name}.html")
            assert "<svg" in page.read_text("utf-8")


@each_case
def test_a_new_pickle_names_the_loader_alone(name, tmp_path):
    assert names_in(pickle.dumps(opened(1, name, tmp_path))) == {"bayes_rrnade.loading"}


def test_a_pickled_rrnade_of_format_2_opens_in_the_published_form():
    model = pickle.loads(stored(2, "RRNADE.pickle"))
    assert repr(model) == "RRNADE(columns=2, cell='lstm', hidden=3, components=3, seed=5, published=True)"
    assert model(rows=3).shape == (3, 2)


def test_every_alias_is_one_that_a_pickle_needs():
    needed = set().union(*(names_in(stored(1, f"{name}.pickle")) for name in [*CASES, "distribution"]))
    assert {f"bayes_rrnade.{module}" for module, names in ALIASES.items() if names} <= needed


@pytest.mark.parametrize("name", ["density", "published", "windowed", "pyro", "regressor", "classifier"])
def test_the_description_of_format_1_fits_its_arrays(name, monkeypatch):
    """Its pickles of `Keyed` hold bare bytes, which only these shapes can read."""
    monkeypatch.setattr(Stored, "__setstate__", lambda self, state: vars(self).update(state))
    model = pickle.loads(stored(1, f"{name}.pickle"))
    machine = model._machine
    state = {path: a for path, a in machine.arrays.items() if not path.startswith(("waiting", "batch"))}
    carried = len(state["network.history.carry"])
    old = Format1(type(model).__name__, pickles.described(machine.settings), machine.parts, carried)
    prior = b"".join(array.tobytes() for path, array in state.items() if ".prior_" in path)
    learned = b"".join(array.tobytes() for path, array in state.items() if ".prior_" not in path)
    np.testing.assert_equal(packed1.unpack(old, prior, learned), state)
