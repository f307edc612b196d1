from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import Classifier, load
from bayes_rrnade.errors import InputError
from experiments import classification
from experiments.streams import class_scores, labelled

PAPER = Path(__file__).parents[2] / "models" / "paper.toml"


def quadrants(rows, noise_columns=0, seed=0):
    x = np.random.default_rng(seed).normal(size=(rows, 2 + noise_columns))
    return pd.DataFrame(x).add_prefix("x"), (x[:, 0] * x[:, 1] > 0).astype(int)


def blobs(labels, seed=0):
    rng, labels = np.random.default_rng(seed), np.asarray(labels)
    return pd.DataFrame({"a": 4 * labels, "b": 4 * (labels % 2)}) + rng.normal(0, 0.5, (len(labels), 2))


def accuracy(result, y, last=500):
    return (result.rows.prediction.to_numpy() == np.asarray(y))[-last:].mean()


def proba(result):
    return result.rows.filter(regex="^p_").to_numpy()


@pytest.mark.parametrize("names", [("no", "yes"), (False, True), (7, -3), (0.5, 2.25), ("1", 1)])
def test_classes_come_back_as_given(names):
    model = Classifier()
    assert model.predict_one({"x": 0.0}) is None and model.predict_proba_one({"x": 0.0}) == {}
    for i in range(100):
        model.learn_one({"x": float(i % 7)}, names[i % 7 > 3])
    for x, name in zip((1.0, 6.0), names, strict=True):
        predicted = model.predict_one({"x": x})
        assert predicted == name and type(predicted) is type(name)


def test_a_late_class_is_known_within_a_few_rows():
    rng = np.random.default_rng(0)
    y = np.r_[rng.integers(0, 2, 1000), rng.integers(0, 3, 200)]
    rows = Classifier().run(blobs(y), y).rows
    assert (rows.p_2[: np.argmax(y == 2) + 1] == 0).all()
    assert (rows.prediction[y == 2][3:] == 2).all()


@pytest.mark.parametrize("noise", [0.0, 0.2])
def test_a_class_is_still_known_after_a_long_absence(noise):
    rng = np.random.default_rng(0)
    truth = np.r_[rng.integers(0, 3, 600), rng.integers(0, 2, 40_000)]
    y = np.where((truth < 2) & (rng.random(len(truth)) < noise), 1 - truth, truth)
    model = Classifier()
    model.run(blobs(truth), y)
    assert model.predict_one({"a": 8.0, "b": 0.0}) == 2


def test_a_class_that_was_renamed_does_not_haunt():
    truth = np.random.default_rng(0).integers(0, 3, 6000)
    y = np.where((truth == 2) & (np.arange(6000) >= 3000), 3, truth)
    assert accuracy(Classifier().run(blobs(truth), y), y, 2900) > 0.995


def test_many_classes():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 120, 1200)
    x = rng.normal(size=(120, 6))[y] + rng.normal(0, 0.1, (1200, 6))
    assert accuracy(Classifier().run(x, y), y) > 0.95


def test_irrelevant_columns_are_learned_away():
    x, y = quadrants(3000, noise_columns=20)
    assert accuracy(Classifier(experts=["memory"]).run(x, y), y) > 0.95


def test_the_memory_tells_small_values_apart_under_a_long_tail():
    x, y = quadrants(4000)
    assert accuracy(Classifier(experts=["memory"]).run(np.exp(3 * x), y), y) > 0.95


def test_the_memory_tells_large_values_apart_beside_a_narrow_bulk():
    x, y = quadrants(4000)
    idle = np.random.default_rng(1).random(4000) < 0.65
    x, y = x.mul(np.where(idle, 1e-4, 1), axis=0), np.where(idle, 2, y)
    assert accuracy(Classifier(experts=["memory"]).run(x, y), y) > 0.96


def test_a_column_that_appears_late_is_used():
    x, y = quadrants(2000)
    x.loc[:499, "x1"] = np.nan
    assert accuracy(Classifier().run(x, y), y) > 0.93


def test_learned_forgetting_recovers_from_a_swap_of_labels_and_says_so():
    x, y = quadrants(3400)
    y[3000:] = 1 - y[3000:]
    learned, none = (Classifier(policy).run(x, y) for policy in ("learned", "none"))
    assert accuracy(learned, y, 350) > 0.85 and accuracy(learned, y, 350) > accuracy(none, y, 350)
    span = learned.forgetting.query("part == 'memory'").set_index("row").memory
    assert span.loc[3050:3200].median() < span.loc[2000:3000].median() / 3


@pytest.mark.parametrize(("policy", "rho"), [("none", 1.0), (0.99, 0.99)])
def test_a_fixed_rho_holds_in_every_part(policy, rho):
    table = Classifier(policy).run(*quadrants(200)).forgetting
    assert {"memory", "linear slow", "linear quick", "combiner", "network"} <= set(table.part)
    assert np.allclose(table["mean"], rho)


@pytest.mark.parametrize(
    "settings",
    [
        {"forgetting": 0.0},
        {"forgetting": "hpp"},
        {"trainer": "windowed"},
        {"memory": 1},
        {"experts": "linear"},
    ],
    ids=str,
)
def test_other_settings_learn(settings):
    y = np.random.default_rng(0).integers(0, 3, 500)
    result = Classifier(**settings).run(blobs(y), y)
    assert np.allclose(proba(result)[1:].sum(axis=1), 1)
    assert accuracy(result, y, 200) > (0.4 if settings == {"forgetting": 0.0} else 0.95)


def test_the_pyro_engine_has_the_same_experts():
    x, y = quadrants(100)
    compiled, pyro = (Classifier(engine=name, trainer="windowed").run(x, y) for name in ("compiled", "pyro"))
    np.testing.assert_allclose(proba(pyro), proba(compiled), atol=1e-5)


@pytest.mark.parametrize("settings", [{"experts": []}, {"experts": ["trees"]}, {"memory": -1}])
def test_bad_settings_are_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        Classifier(**settings)


def test_without_memory_no_row_is_stored():
    x, y = quadrants(300)
    model = Classifier(memory=0)
    result = model.run(x, y)
    assert model._machine.state.experts.memory.values.size == 0
    assert "memory" not in set(result.forgetting.part)


@pytest.mark.parametrize(("factor", "shift"), [(1e9, 0), (1e-9, 0), (1e-60, 0), (1, 1e9)])
def test_units_do_not_matter(factor, shift):
    x, y = quadrants(800)
    plain, moved = (proba(Classifier().run(frame, y)) for frame in (x, x * factor + shift))
    assert abs(plain - moved).mean() < 1e-3


@pytest.mark.parametrize("row", [0, 400])
def test_a_wild_value_does_no_lasting_harm(row):
    x, y = quadrants(1200)
    clean = accuracy(Classifier().run(x, y), y)
    x.loc[row, "x0"] = 1e30
    assert accuracy(Classifier().run(x, y), y) > clean - 0.01


def test_labels_that_are_noise_cannot_be_predicted():
    x, _ = quadrants(4000)
    y = np.random.default_rng(1).integers(0, 2, 4000)
    assert 0.69 < Classifier().run(x, y).rows.log_loss[500:].mean() < 0.71


def test_one_row_calls_tickets_and_chunks_agree_exactly():
    y = np.r_[np.arange(150) % 2, np.arange(150) % 3]
    x = blobs(y).assign(late=np.where(np.arange(300) < 90, np.nan, y)).mask(lambda f: f * 1000 % 10 < 1)
    whole, one, ticketed, chunked = (Classifier(memory=128) for _ in range(4))
    expected = proba(whole.run(x, y))
    for row, label, line in zip(x.to_dict("records"), y.tolist(), expected, strict=True):
        for model in (one, ticketed):
            assert list(model.predict_proba_one(row).values()) == line[: len(model.classes)].tolist()
        one.learn_one(row, label)
        ticketed.learn_label(ticketed.observe_one(row), label)
    chunked.run(x[:237], y[:237])
    np.testing.assert_array_equal(proba(chunked.run(x[237:], y[237:])), expected[237:])


def test_late_labels_survive_a_checkpoint(tmp_path):
    x, y = quadrants(400)
    expected, model = proba(Classifier(memory=128).run(x, y, delay=30)), Classifier(memory=128)
    model.run(x[:237], y[:237], delay=30)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(
        proba(load(tmp_path / "model").run(x[237:], y[237:], delay=30)), expected[237:]
    )


def test_a_late_label_is_learned_in_the_context_of_its_own_time():
    """The label says whether x rose, which no row shows by itself."""
    x = pd.DataFrame({"x": np.random.default_rng(0).normal(size=2000)})
    y = (x.x.diff() > 0).to_numpy()
    assert accuracy(Classifier().run(x, y, delay=100), y) > 0.95


def test_labels_out_of_order_or_never():
    (x, y), rng, model = quadrants(2000), np.random.default_rng(0), Classifier(max_waiting=300)
    due, right = {}, []
    for i, row in enumerate(x.to_dict("records")):
        right.append(model.predict_one(row) == y[i])
        ticket = model.observe_one(row)
        if rng.random() < 0.5:
            due.setdefault(i + rng.integers(200), []).append((ticket, y[i]))
        for late in due.pop(i, []):
            model.learn_label(*late)
    assert model.rows_seen == 2000 and len(model._machine.waiting) <= 300
    assert np.mean(right[-500:]) > 0.93
    with pytest.raises(InputError, match="expired"):
        model.learn_label(0, 1)


def test_a_stale_last_label_is_not_trusted():
    y = np.arange(2200) % 4
    x, model = blobs(y) + np.random.default_rng(1).normal(size=(2200, 2)), Classifier()
    model.run(x[:2000], y[:2000])
    assert accuracy(model.run(x[2000:], [None] * 200), y[2000:]) > 0.9


def test_arviz_gets_the_posterior_of_the_experts_weights():
    model = Classifier(experts=["memory", "linear"])
    model.run(*quadrants(1000))
    weight = model.to_arviz(200).posterior["expert_weight"]
    mean = weight.mean(["chain", "draw"]).to_series()
    assert mean.index.str.match("memory|linear").all() and (weight.std("draw") > 0).all()
    assert mean.filter(like="memory: all").sum() > 0.3


def test_a_ticket_outlives_new_columns_and_classes():
    x, y = quadrants(300)
    model = Classifier()
    model.run(x, y)
    ticket = model.observe_one({"x0": 5.0, "x1": 5.0})
    model.run(x.assign(new=x.x0, word="a"), np.where(x.x0 > 1, 2, y))
    model.learn_label(ticket, 3)
    assert model.classes[-1] == 3 and sum(model.predict_proba_one({"x0": 1.0}).values()) == pytest.approx(1)


def test_mutual_information_tells_ignorance_from_noise():
    rng = np.random.default_rng(0)
    rows = Classifier("none").run(rng.normal(size=(3000, 2)), rng.integers(0, 2, 3000)).rows[10:]
    assert rows.mutual_information.between(0, rows.entropy + 1e-12).all()
    assert rows.entropy[-500:].mean() > 0.65
    assert rows.mutual_information[-500:].mean() < rows.mutual_information[:50].mean() / 10


@pytest.mark.parametrize(
    ("stream", "least"), [("electricity", 0.95), ("outdoor", 0.94), ("weather", 0.805), ("insects", 0.80)]
)
def test_real_streams(data, stream, least):
    x, y = labelled(data, stream)
    scores = class_scores(classification.classify(x, y, 0), y)
    assert scores["accuracy"] > least and scores["ece"] < 0.03


def test_the_published_classifier(data):
    assert Classifier(config=PAPER).run(*labelled(data, "electricity")).summary["accuracy"] > 0.86


def test_baselines_wait_for_late_labels():
    y = np.arange(60) % 3
    assert (classification.from_labels("last label", y, 2).argmax(axis=1) == y)[3:].all()
    assert not (classification.from_labels("last label", y, 0).argmax(axis=1) == y)[1:].any()
    assert (classification.from_labels("transitions", y, 4).argmax(axis=1) == y)[15:].all()


def test_the_benchmark_runs_and_resumes(data, tmp_path, capsys):
    command = ["--data", str(data), "--quick", "--out", str(tmp_path)]
    classification.main(command)
    assert "| outdoor |" in (tmp_path / "benchmarks-classification.md").read_text(encoding="utf-8")
    assert capsys.readouterr().out
    classification.main(command)
    assert not capsys.readouterr().out
