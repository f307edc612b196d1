import copy
import pickle

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import Classifier, DensityEstimator, InputError, Keyed, Regressor


def stream(kind, rows=330):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=rows), "host": rng.choice(["a", "b"], rows)})
    y = {
        Regressor: 2 * frame.x + rng.normal(size=rows),
        Classifier: frame.x.gt(0).map({True: "up", False: "down"}),
    }
    return frame, (y[kind],) if kind in y else ()


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("kind", [DensityEstimator, Regressor, Classifier])
def test_each_row_is_assessed_as_if_it_came_next_and_nothing_changes(kind, keyed):
    frame, ys = stream(kind)
    model = Keyed(kind(), "host") if keyed else kind()
    model.run(frame[:280], *(y[:280] for y in ys))
    before, found = pickle.dumps(model), model.assess(frame[280:], *(y[280:] for y in ys))
    model.assess(frame[:3].assign(host="new", more=1.5))
    assert pickle.dumps(model) == before
    for i in (280, 289, 329):
        line = copy.deepcopy(model).run(frame[i : i + 1], *(y[i : i + 1] for y in ys)).rows
        same = found.columns.difference(["incident_score"])
        pd.testing.assert_frame_equal(found.loc[[i], same], line[same], check_dtype=False, check_exact=True)


@pytest.mark.parametrize("settings", [{}, {"engine": "pyro"}, {"trainer": "windowed"}, {"forgetting": "hpp"}])
@pytest.mark.parametrize("kind", [DensityEstimator, Regressor, Classifier])
def test_assessing_untidy_rows_leaves_no_trace(kind, settings):
    frame, ys = stream(kind, 140)
    frame["at"] = pd.date_range("2024-01-01", periods=140, freq="h", tz="UTC")
    model, twin = kind(time="at", **settings), kind(time="at", **settings)
    for own in (model, twin):
        own.run(frame[:70], *(y[:70] for y in ys))
    odd = frame.assign(x=[1e9, "broken"] * 70, at=frame["at"].dt.tz_convert("Asia/Tokyo"))
    model.assess(odd, *ys)
    assert pickle.dumps(model) == pickle.dumps(twin)
    pd.testing.assert_frame_equal(*(own.run(frame[70:], *(y[70:] for y in ys)).rows for own in (model, twin)))


def test_a_density_model_takes_no_y():
    with pytest.raises(InputError, match="takes no y"):
        DensityEstimator().assess([{"x": 1}], [1])


@pytest.mark.parametrize("kind", [Regressor, Classifier])
def test_tickets_from_run_serve_as_those_of_observe_one(kind):
    frame, (y,) = stream(kind)
    absent, ours, theirs = y.index % 5 == 4, kind(), kind()
    rows = ours.run(frame[:300], y.mask(absent)[:300], tickets=True).rows
    pd.testing.assert_frame_equal(rows, kind().run(frame[:300], y.mask(absent)[:300]).rows)
    for i, x in enumerate(frame[:300].to_dict("records")):
        theirs.observe_one(x) if absent[i] else theirs.learn_one(x, y[i])
    assert list(ours.tickets) == list(theirs.tickets) == list(range(4, 300, 5))
    for model in (ours, theirs):
        for ticket in model.tickets:
            model.learn_label(ticket, y[ticket])
    found = (model.assess(frame[300:], y[300:]).filter(regex="^(?!incident)") for model in (ours, theirs))
    pd.testing.assert_frame_equal(*found)


@pytest.mark.parametrize("keyed", [False, True])
def test_new_alarm_settings_change_events_alone(keyed):
    frame, _ = stream(DensityEstimator, 2000)
    model = Keyed(DensityEstimator(), "host") if keyed else DensityEstimator()
    model.run(frame[:500])
    usual = copy.deepcopy(model).run(frame[500:])
    with pytest.raises(InputError, match="cool_down"):
        model.set_alarms(alarm_budget=0.5, cool_down=-1)
    model.set_alarms(alarm_budget=0.05, cool_down=0)
    found = pickle.loads(pickle.dumps(model)).run(frame[500:])
    pd.testing.assert_frame_equal(found.rows, usual.rows)
    assert (
        30 < len(found.events) < 100
        and len(usual.events) < 3
        and model.run(frame[500:]).events == found.events
    )
