import copy
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import (
    Classifier,
    DensityEstimator,
    InputError,
    Keyed,
    Regressor,
    checkpoint,
    load,
    read_extra,
)

KINDS = [DensityEstimator, Regressor, Classifier]


def table(kind, rows=1500, keys=6, messy=False):
    """Interleaved streams with a jump and an outlier, and the labels that `kind` needs."""
    rng = np.random.default_rng(0)
    code = rng.integers(keys, size=rows)
    frame = pd.DataFrame(rng.normal(size=(rows, 2)) + code[:, None], columns=["a", "b"])
    frame.loc[rows * 2 // 3 :, "a"] += 12
    frame.loc[rows - 40, "b"] = 1e4
    y = {
        DensityEstimator: None,
        Regressor: frame["a"] + rng.normal(size=rows),
        Classifier: pd.Series(np.where(frame["b"] > code, "up", "down"), dtype=object),
    }[kind]
    if messy:
        frame["late"] = np.where((code == 1) & (frame.index > rows // 2), rng.normal(size=rows), np.nan)
        frame["colour"] = np.where(code < 2, rng.choice(["red", "green"], rows), None)
        frame.loc[rng.random(rows) < 0.1, "a"] = np.nan
        frame.loc[rows - 100, "b"] = np.inf
        if y is not None:
            y = y.astype(object)
            y[rng.random(rows) < 0.1] = None
            y[rows - 60] = "odd"
    frame["site"] = [f"s{k}" for k in code]
    frame.index = frame.index[::-1] * 2
    return frame, None if y is None else y.set_axis(frame.index)


def share(frame, y, chosen):
    return (frame[chosen],) if y is None else (frame[chosen], y[chosen])


def state(model):
    return checkpoint.to_bytes(model._to_checkpoint())


def assert_as_alone(keyed, results, make, frame, y, **options):
    rows = pd.concat(result.rows for result in results)
    rows = rows.fillna({name: 0.0 for name in rows if name.startswith("p_")})
    assert rows.index.equals(frame.index)
    assert rows["key"].tolist() == frame["site"].tolist()
    assert rows["stream_row"].tolist() == list(range(len(frame)))
    forgetting = pd.concat(result.forgetting for result in results)
    events, totals = [event for result in results for event in result.events], None
    for key in frame["site"].unique():
        model, mine = make(), (frame["site"] == key).to_numpy()
        alone = model.run(*share(frame.drop(columns="site"), y, mine), **options)
        got = rows.loc[mine, alone.rows.columns]
        pd.testing.assert_frame_equal(got, alone.rows, check_exact=True)
        places = np.flatnonzero(mine)
        expected = [{"key": key, "stream_row": places[event["row"]], **event} for event in alone.events]
        assert [event for event in events if event["key"] == key] == expected
        rho = forgetting[forgetting["key"] == key].drop(columns="key").reset_index(drop=True)
        pd.testing.assert_frame_equal(rho, alone.forgetting, check_exact=True)
        assert state(keyed.snapshot(key)) == state(model)
        totals = totals + alone.totals if totals else alone.totals
    together = sum((result.totals for result in results[1:]), results[0].totals)
    assert {**together.sums, "seconds": 0} == pytest.approx({**totals.sums, "seconds": 0})
    return events


def in_chunks(keyed, frame, y, edges, **options):
    at = np.arange(len(frame))
    spans = zip([0, *edges], [*edges, len(frame)], strict=True)
    return [keyed.run(*share(frame, y, (low <= at) & (at < high)), **options) for low, high in spans]


@pytest.mark.parametrize("messy", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_each_key_is_as_if_alone(kind, messy):
    frame, y = table(kind, 3000, messy=messy)
    make = partial(kind, alarm_budget=0.02)  # So that there are events to compare.
    keyed = Keyed(make(), "site", threads=3)
    results = in_chunks(keyed, frame, y, [1, 40, 700, 2850])
    events = assert_as_alone(keyed, results, make, frame, y)
    assert events or kind is Classifier
    assert keyed.keys() == frame["site"].unique().tolist()
    assert keyed.rows_seen == len(frame)


@pytest.mark.parametrize(
    ("kind", "settings", "options"),
    [
        (DensityEstimator, {"forgetting": "hpp"}, {"intervals": False}),
        (DensityEstimator, {"trainer": "windowed", "cell": "lstm"}, {}),
        (Regressor, {}, {"delay": 3}),
        (Classifier, {}, {"delay": 3}),
    ],
)
def test_settings_and_options_reach_every_key(kind, settings, options):
    frame, y = table(kind, 400, 3)
    keyed = Keyed(kind(**settings), "site")
    results = in_chunks(keyed, frame, y, [150], **options)
    assert_as_alone(keyed, results, lambda: kind(**settings), frame, y, **options)


def test_the_pyro_engine_keeps_its_unfitted_rows_by_key():
    frame, y = table(DensityEstimator, 90, 2)
    keyed = Keyed(DensityEstimator(engine="pyro"), "site")
    assert_as_alone(
        keyed, in_chunks(keyed, frame, y, [30]), lambda: DensityEstimator(engine="pyro"), frame, y
    )


def test_keys_start_from_what_the_model_has_learned():
    frame, y = table(Classifier, 300, 3)
    trained = Classifier()
    trained.run(frame.drop(columns="site"), y)
    before, keyed = state(trained), Keyed(trained, "site")
    rows = keyed.run(frame, y).rows
    assert state(trained) == before
    mine = frame["site"] == "s1"
    alone = trained.run(frame[mine].drop(columns="site"), y[mine]).rows
    pd.testing.assert_frame_equal(rows.loc[mine, alone.columns], alone, check_exact=True)


@pytest.mark.parametrize("kind", KINDS)
def test_one_row_at_a_time_equals_run(kind):
    frame, y = table(kind, 200, 3, messy=True)
    by_row, at_once = Keyed(kind(), "site"), Keyed(kind(), "site")
    rows = at_once.run(frame, y).rows
    for i, x in enumerate(frame.to_dict("records")):
        label = () if y is None else (y.iloc[i],)
        if kind is Classifier:
            assert by_row.predict_one(x) == rows["prediction"].iloc[i]
        else:
            np.testing.assert_equal(by_row.log_prob_one(x, *label), rows["log_density"].iloc[i])
        by_row.learn_one(x, *label)
    assert state(by_row) == state(at_once)


def test_late_labels_and_reads_of_unknown_keys():
    keyed, alone = Keyed(Regressor(), "site"), Regressor()
    tickets = [keyed.observe_one({"site": site, "x": 1.0}) for site in (7, 8)]
    keyed.learn_label(tickets[0], 3.0)
    alone.learn_label(alone.observe_one({"x": 1.0}), 3.0)
    assert state(keyed.snapshot(7.0)) == state(alone)
    np.testing.assert_equal(keyed.predict_one({"site": 9, "x": 1.0}), Regressor().predict_one({"x": 1.0}))
    assert keyed.keys() == [7, 8]
    with pytest.raises(InputError, match="not waiting"):
        keyed.learn_label(tickets[0], 3.0)


@pytest.mark.parametrize("kind", KINDS)
def test_checkpoints_pickles_and_copies_go_on_alike(kind, tmp_path):
    frame, y = table(kind, 400, 4, messy=True)
    early = np.arange(len(frame)) < 237
    keyed = Keyed(kind(seed=3), "site")
    keyed.run(*share(frame, y, early))
    keyed.save(tmp_path / "all", extra={"offset": 237})
    assert read_extra(tmp_path / "all") == {"offset": 237}
    assert state(load(tmp_path / "all")) == state(keyed)
    twins = [load(tmp_path / "all"), pickle.loads(pickle.dumps(keyed)), copy.deepcopy(keyed)]
    expected = keyed.run(*share(frame, y, ~early)).rows
    for twin in twins:
        pd.testing.assert_frame_equal(twin.run(*share(frame, y, ~early)).rows, expected, check_exact=True)
        assert state(twin) == state(keyed)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: f.drop(columns="site"), "no key column 'site'"),
        (lambda f: f.assign(site=[*f["site"][:-1], None]), "missing in row 59"),
        (lambda f: f.assign(site=[*f["site"][:-1], ["a"]]), "text or a number"),
        (lambda f: f.assign(site=range(60)), "63 keys exceed the limit of 10"),
        (lambda f: f.assign(a=[*f["a"][:-1], {}], site=["new", *f["site"][1:]]), "key 's.': column 'a'"),
    ],
)
def test_bad_input_changes_no_key(spoil, message):
    frame, _ = table(DensityEstimator, 60, 3)
    keyed = Keyed(DensityEstimator(), "site", max_keys=10)
    keyed.run(frame)
    before = state(keyed)
    with pytest.raises(InputError, match=message):
        keyed.run(spoil(frame))
    with pytest.raises(TypeError, match="delay"):
        keyed.run(frame.assign(site=frame["site"] + "x"), delay=1)
    with pytest.raises(InputError, match="column 'a'"):
        keyed.learn_one({"site": "new", "a": []})
    assert state(keyed) == before


def test_key_and_time_in_the_index_and_forecasts():
    frame, _ = table(DensityEstimator, 200, 2)
    frame["at"] = pd.date_range("2024-01-01", periods=200, freq="h")
    keyed, alone = Keyed(DensityEstimator(time="at"), "site"), DensityEstimator(time="at")
    indexed = frame.set_index(["site", "at"])
    assert keyed.run(indexed).rows.index.equals(indexed.index)
    alone.run(frame[frame["site"] == "s1"].drop(columns="site"))
    np.testing.assert_array_equal(keyed.forecast("s1", 3, paths=5).paths, alone.forecast(3, paths=5).paths)
    keyed.discard("s1")
    with pytest.raises(InputError, match="no model for the key 's1'"):
        keyed.forecast("s1", 3)


@pytest.mark.parametrize("kind", KINDS)
def test_an_empty_frame(kind):
    frame, y = table(kind, 50)
    result = Keyed(kind(), "site").run(*share(frame, y, np.zeros(50, bool)))
    assert (result.summary["rows"], len(result.rows), len(result.forgetting)) == (0, 0, 0)


def test_a_target_may_be_given_by_keyword():
    fleet, alone = Keyed(Regressor(), "k"), Regressor()
    for y in (1.0, None, 3.0):
        fleet.learn_one({"k": "a", "x": 1.0}, y=y)
        alone.learn_one({"x": 1.0}, y=y)
    assert fleet.log_prob_one({"k": "a", "x": 2.0}, y=2.0) == alone.log_prob_one({"x": 2.0}, y=2.0)


def test_threads_are_checked_when_they_are_set():
    fleet = Keyed(DensityEstimator(), "k", threads=2)
    with pytest.raises(InputError, match="threads must be"):
        fleet.threads = 0
    assert fleet.threads == 2


def test_open_incidents_by_key_survive_a_checkpoint(tmp_path):
    frame = pd.DataFrame({"k": ["a", "b"] * 500, "x": np.random.default_rng(0).normal(size=1000)})
    frame.loc[(frame.index > 970) & (frame["k"] == "b"), "x"] += 50
    fleet = Keyed(DensityEstimator(), "k")
    fleet.run(frame)
    fleet.save(tmp_path / "fleet")
    assert load(tmp_path / "fleet").incidents == fleet.incidents == {"b": fleet.snapshot("b").incidents}


def test_a_column_called_incident_in_one_key_renames_the_score_of_all():
    frame = pd.DataFrame({"k": ["a", "b"] * 5, "x": np.arange(10.0), "incident": [1.0, None] * 5})
    rows = Keyed(DensityEstimator(), "k").run(frame).rows
    assert rows["stream_incident_score"].notna().all()
    assert rows["incident_score"].notna().tolist() == [True, False] * 5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_keys_that_each_have_columns_of_their_own(kind):
    frame, y = table(kind, 600, 120, messy=True)
    own = frame["b"].to_numpy()[:, None] * pd.get_dummies(frame["site"], dtype=float).replace(0, np.nan)
    frame = pd.concat([frame, own], axis=1).assign(at=pd.date_range("2025-01-01", periods=600, freq="h"))
    frame.loc[frame["site"] == "s77", frame.columns.drop(["site", "at"])] = None
    keyed = Keyed(kind(time="at"), "site")
    rows = keyed.run(frame, y).rows
    assert kind is Classifier or rows.columns[-1] == "incident_score"
    for key in ("s0", "s1", "s77"):
        mine, model = (frame["site"] == key).to_numpy(), kind(time="at")
        alone = model.run(*share(frame.drop(columns="site"), y, mine)).rows
        pd.testing.assert_frame_equal(rows.loc[mine, alone.columns], alone, check_exact=True)
        assert state(keyed.snapshot(key)) == state(model)
        assert kind is Classifier or rows[mine].drop(columns=alone.columns).count().sum() == 2 * mine.sum()
