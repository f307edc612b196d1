"""`compare`: its figures against separate runs and brute force, its intervals, and its verdicts."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

from bayes_rrnade import Classifier, DensityEstimator, InputError, Regressor, compare
from bayes_rrnade.app.comparison import average
from bayes_rrnade.app.comparison.bootstrap import Bootstrap
from bayes_rrnade.app.comparison.naive import LabelChain, LastValues
from bayes_rrnade.app.comparison.verdict import Judge
from bayes_rrnade.app.report.bins import Bins
from bayes_rrnade.app.report.ranking import SCORES, Standing

KINDS = {
    "learned": {},
    "none": {"forgetting": "none"},
    "0.99": {"forgetting": 0.99},
    "pvb": {"forgetting": "pvb"},
    "hpp": {"forgetting": "hpp"},
    "mhpp": {"forgetting": "mhpp"},
    "windowed": {"trainer": "windowed"},
}


@pytest.fixture(scope="module")
def frame():
    """b follows a, the other way round from row 400. Some values, and one whole row, are missing."""
    rng = np.random.default_rng(0)
    a = rng.normal(size=800)
    frame = pd.DataFrame({"a": a, "b": np.where(np.arange(800) < 400, a, -a) + 0.2 * rng.normal(size=800)})
    frame.loc[[150, 151, 300], "a"] = frame.loc[[300, 500], "b"] = np.nan
    return frame


@pytest.fixture(scope="module")
def found(frame):
    return compare(frame, grid=[0.99], seed=2)


def figures(summary):
    return {k: v for k, v in summary.items() if k not in ("name", "rows_per_second") and "gain" not in k}


def by_name(comparison):
    return {method["name"]: method for method in comparison.methods}


def test_every_method_scores_as_it_does_alone(frame, found):
    methods = by_name(found)
    assert set(methods) == {*KINDS, "average", "naive"}
    for name, settings in KINDS.items():
        alone = DensityEstimator(seed=2, **settings).run(frame).summary
        assert methods[name].pop("changes") == alone.pop("changes")
        assert figures(methods[name]) == pytest.approx(figures(alone), rel=1e-12)


def test_the_table_is_ranked_and_gains_are_differences(found):
    table = found.table
    assert table["mean_log_density"].is_monotonic_decreasing
    own = table.loc["learned", "mean_log_density"]
    np.testing.assert_allclose(table["gain"], table["mean_log_density"] - own, atol=1e-12)
    assert (table["gain_lower"] <= table["gain"]).all() and (table["gain"] <= table["gain_upper"]).all()
    assert len({frozenset(method) for method in found.methods}) == 1
    assert json.loads(json.dumps(found.summary, allow_nan=False))["best_fixed"] == "0.99"
    assert found.verdict.startswith("Forgetting helps here.") and "hindsight" in found.verdict


def test_chunks_give_what_one_frame_gives(frame, found):
    chunks = (frame[low:high] for low, high in itertools.pairwise([0, 1, 1, 130, 333, 800]))
    done = []
    again = compare(chunks, grid=[0.99], seed=2, progress=done.append)
    pd.testing.assert_frame_equal(again.table, found.table, rtol=1e-9)
    assert done == sorted(done) and done[-1] == 800


def test_forgetting_is_not_praised_on_a_stream_that_stands_still():
    verdict = compare(np.random.default_rng(1).normal(size=(1500, 1)), grid=[0.9, 0.99]).verdict
    assert verdict.startswith(("Forgetting does not", "Forgetting makes little difference"))


def test_labels(frame):
    y = pd.Series(np.where(frame["b"] > 0, "up", "down"), dtype=object).mask(frame.index % 50 == 7)
    y[600:610] = "new"
    found = compare(frame[["a"]], label=y, grid=[0.99])
    methods, runs = by_name(found), {n: Classifier(**KINDS[n]).run(frame[["a"]], y) for n in ("none", "0.99")}
    assert found.table["log_loss"].is_monotonic_increasing and found.table.loc["naive", "gain_upper"] < 0
    assert methods["0.99"]["accuracy"] == pytest.approx(runs["0.99"].summary["accuracy"])
    weights, losses, right = np.array([0.5, 0.5]), [], []
    for t in np.flatnonzero(y.notna()):
        lines = [run.rows.iloc[t] for run in runs.values()]
        chances = {c: weights @ [line[f"p_{c}"] for line in lines] for c in ("up", "down", "new")}
        right.append(max(chances.values()) > 0 and max(chances, key=chances.get) == y[t])
        joint = weights * np.exp([-line["log_loss"] for line in lines])
        losses.append(-np.log(joint.sum()))
        weights = 0.999 * joint / joint.sum() + 0.0005
    assert methods["average"]["log_loss"] == pytest.approx(np.mean(losses))
    assert methods["average"]["accuracy"] == pytest.approx(np.mean(right))


def test_targets_ranked_by_error(frame):
    found = compare(frame, target="b", score="mae", grid=[0.99])
    table, alone = found.table, Regressor().run(frame, "b").summary
    assert table["mae"].is_monotonic_increasing and table.loc["learned", "mae"] == pytest.approx(alone["mae"])
    np.testing.assert_allclose(table["gain"], alone["mae"] - table["mae"], atol=1e-12)
    assert {c for change in by_name(found)["learned"]["changes"] for c in change["columns"]} == {"b"}


def test_the_average_is_the_sum_over_all_paths_of_models(monkeypatch):
    monkeypatch.setattr(average, "SWITCH", 0.2)
    scores = np.random.default_rng(0).normal(-900, 2, (6, 3))
    move = np.log(0.8 * np.eye(3) + 0.2 / 3)
    paths = [
        scores[range(6), path].sum() + move[path[:-1], path[1:]].sum() - np.log(3)
        for path in itertools.product(range(3), repeat=6)
    ]
    mixer = average.Average(3)
    total = np.concatenate(
        [mixer.weigh(piece)[1] for piece in (scores[:2], np.full((1, 3), np.nan), scores[2:])]
    )
    assert np.isnan(total[2])
    assert np.nansum(total) == pytest.approx(special.logsumexp(paths), abs=1e-9)


def test_the_last_value_baseline_against_a_loop():
    x = np.random.default_rng(0).normal(size=200).cumsum().round(1)
    x[[0, 40, 41]], x[100:150] = np.nan, 3.0
    naive = LastValues()
    got = np.concatenate([naive.run({"x": part}, len(part)).log_score for part in np.split(x, [1, 41, 42])])
    for t in (20, 42, 149, 199):
        past = x[:t][~np.isnan(x[:t])]
        steps = np.abs(np.diff(past))
        size = np.average(steps, weights=0.99 ** np.arange(len(steps))[::-1]) / stats.t(3).expect(abs)
        assert got[t] == pytest.approx(
            stats.t(3, past[-1], max(size, 0.4 * steps[steps > 0].min())).logpdf(x[t])
        )
    assert np.array_equal(np.isnan(got), np.isnan(x))


def test_the_label_baseline_finds_runs_and_majorities_and_cannot_cheat():
    rng = np.random.default_rng(0)
    streams = {0.9: np.arange(3000) // 10 % 7, 0.8: rng.random(3000) < 0.8, 0.25: rng.integers(4, size=3000)}
    for accuracy, labels in streams.items():
        assert LabelChain().run(pd.Series(labels), 0).right.mean() == pytest.approx(accuracy, abs=0.025)


def binned(**series):
    bins = Bins(2048)
    bins.add(np.arange(len(series["learned"])), series)
    return bins


def test_intervals_cover_the_truth_when_differences_are_correlated():
    rng, covered = np.random.default_rng(0), []
    for _ in range(200):
        shared = 10 * rng.normal(size=5000)
        difference = 0.1 + np.convolve(rng.normal(size=5019), np.ones(20) / 20, "valid")
        gain = Bootstrap(binned(learned=shared, other=shared + difference), "learned", 1).gain(
            "other", "learned"
        )
        covered.append(gain.lower < 0.1 < gain.upper)
    assert 0.88 < np.mean(covered) < 0.99


@pytest.mark.parametrize(
    ("means", "noise", "said"),
    [
        ({"none": -1}, 0.1, "Forgetting helps here. Learned forgetting beats no forgetting by"),
        ({"none": 0.5}, 0.1, "does not help here. Learned forgetting trails no forgetting by"),
        ({"none": -0.004}, 0.001, "makes little difference"),
        ({"none": -0.05}, 5, "does not clearly help"),
        ({"0.99": 1}, 0.1, "learned forgetting shows no clear gain"),
        ({"0.99": 1}, 0.1, "flatters it. Learned forgetting trails it by"),
        ({"windowed": 1}, 0.1, "Consider --trainer windowed: on these rows the windowed trainer beats"),
        ({"pvb": 1}, 0.1, "Forgetting does not help here."),
        ({"naive": 1}, 0.1, "may not be worth having"),
    ],
)
def test_verdicts(means, noise, said):
    means = {"learned": 0, "none": 0, "0.99": -2, "pvb": 0, "windowed": 0, "naive": -3} | means
    errors = np.random.default_rng(0).normal(size=(6, 2000))
    errors -= errors.mean(axis=1, keepdims=True)
    series = binned(**{name: mean + noise * e for (name, mean), e in zip(means.items(), errors, strict=True)})
    standings = [
        Standing(name, "", {"mean_log_density": means[name]}, 0, 0, 0, {"none": 1, "0.99": 0.99}.get(name))
        for name in sorted(means, key=means.get, reverse=True)
    ]
    judge = Judge(SCORES["mean_log_density"], standings, Bootstrap(series, "learned", 1))
    assert said in " ".join(judge.verdict())


def test_a_short_stream_gets_no_verdict(frame, tmp_path):
    found = compare(frame[:20], grid=[0.99])
    assert found.verdict.startswith("There are too few rows") and found.methods[0]["gain_lower"] is None
    found.write_report(tmp_path / "page.html")
    assert "too few rows" in (tmp_path / "page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"label": "a", "target": "b"}, "not both"),
        ({"target": "c"}, "no column 'c'"),
        ({"target": [1, 2]}, "one value for each"),
        ({"score": "accuracy"}, "score must be mean_log_density"),
        ({"trainer": "svi"}, "tries every kind"),
        ({"grid": [1.5]}, "grid must be"),
        ({"grid": 0.99}, "grid must be"),
        ({"grid": [0.9, "hpp"]}, "grid must be"),
        ({"sead": 1}, "did you mean 'seed'"),
        ({"frame": pd.DataFrame({"a": []})}, "no rows"),
        ({"frame": pd.DataFrame({"a": ["x", "y"]})}, "nothing to score"),
    ],
)
def test_mistakes_are_named(frame, given, said):
    with pytest.raises(InputError, match=said):
        compare(**{"frame": frame} | given)
