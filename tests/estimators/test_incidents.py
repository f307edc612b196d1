import copy
import json

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator, InputError, Keyed, Regressor, load

DAY = 1440


def minutes(rows):
    return pd.date_range("2025-03-03", periods=rows, freq="min")


def noise(rows, *names, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).normal(20, 1, (rows, len(names))), columns=names)


def run(frame, timed=False, **settings):
    frame = frame.assign(time=minutes(len(frame))) if timed else frame
    return DensityEstimator(time="time" if timed else None, **settings).run(frame, intervals=False)


def incidents(result, state="open"):
    return [event for event in result.events if event["kind"] == "incident" and event["state"] == state]


def assert_opens_at(result, *rows):
    opened = [event["row"] for event in incidents(result)]
    assert len(opened) == len(rows), opened
    assert all(0 <= found - row < 5 for found, row in zip(opened, rows, strict=True)), opened


def test_a_fault_opens_an_incident_which_closes_when_it_is_over():
    frame = noise(2600, "flow", "heat", "load")
    frame.loc[1200:1499, "heat"] += 12
    result = run(frame, timed=True)
    (opened,), (closed,) = incidents(result), incidents(result, "closed")
    assert (opened["row"], opened["since"], opened["columns"]) == (1200, 1200, ["heat"])
    assert opened["time"] == minutes(1201)[-1].isoformat()
    assert opened["values"] == [frame.heat[1200]] and opened["expected"] == pytest.approx([20], abs=1)
    assert 1500 <= closed["row"] < 1560 and closed["reason"] == "recovered"
    assert (closed["id"], closed["since"]) == (opened["id"], 1200)
    scores = result.rows.incident_score.to_numpy()
    assert scores[1200:1500].min() > max(scores[:1200].max(), scores[2000:].max())
    assert json.loads(json.dumps(result.events, allow_nan=False)) == result.events


def test_columns_that_fail_together_share_an_incident_worst_first():
    frame = noise(1500, "a", "b", "c", "d")
    frame.loc[1000:1100, ["b", "d"]] += [12, -60]
    (opened,) = incidents(run(frame))
    assert opened["columns"] == ["d", "b"]


def test_a_fault_that_lasts_becomes_the_new_normal():
    frame = noise(4500, "y")
    frame.loc[1500:, "y"] -= 9
    frame.loc[3500:3510, "y"] -= 12
    result = run(frame)
    assert_opens_at(result, 1500, 3500)
    assert [(e["row"], e["reason"]) for e in incidents(result, "closed")][0] == (2500, "new normal")
    assert incidents(result)[1]["expected"] == pytest.approx([11], abs=1)
    assert len(result.changes) == 1
    assert result.rows.incident_score[3200:3500].max() < result.rows.incident_score[1500:2500].min()


def test_a_lasting_fault_does_not_become_a_habit_of_a_short_cycle():
    frame = noise(2000, "y")
    frame["y"] += 6 * np.sin(2 * np.pi * frame.index / 12)
    frame.loc[1200:1499, "y"] += 30
    result = run(frame, period=12)
    assert_opens_at(result, 1200)
    assert 1500 <= incidents(result, "closed")[0]["row"] < 1560


def test_an_incident_whose_column_stops_closes_for_want_of_data():
    frame = noise(1500, "a", "b")
    frame.loc[1000:1019, "a"], frame.loc[1020:, "a"] = 90, np.nan
    result = run(frame)
    assert [(e["row"], e["reason"]) for e in incidents(result, "closed")] == [(1120, "no data")]
    assert np.isfinite(result.rows.incident_score).all()


@pytest.mark.parametrize(("usual", "broken"), [(250.0, 0.0), (0.25, 0.5), (1, 0), (0, 1), (-1e90, 1e99)])
def test_a_constant_is_watched(usual, broken):
    frame = pd.DataFrame({"y": [usual] * 900 + [broken] * 80 + [usual] * 100})
    result = run(frame)
    assert_opens_at(result, 900)
    assert incidents(result)[0]["since"] == 900 and 980 <= incidents(result, "closed")[0]["row"] < 1010
    assert np.isfinite(result.rows.incident_score).all()


def test_an_input_is_watched_only_when_asked():
    frame = noise(1200, "y").assign(ready=1, promotion=0)
    frame.loc[800:860, ["ready", "promotion"]] = [0, 1]
    result = run(frame, inputs=["ready", "promotion"], watch=["ready"])
    assert_opens_at(result, 800)
    assert incidents(result)[0]["columns"] == ["ready"] and "ready_score" not in result.rows


@pytest.mark.parametrize("size", [10, 4000])
def test_one_columns_incident_hides_no_others(size):
    frame = noise(2000, "cpu", "latency")
    frame.loc[1400:1700, "cpu"] += 500
    frame.loc[1425:1429, "latency"] += size
    result = run(frame)
    assert_opens_at(result, 1400, 1425)
    assert [(e["id"], e["columns"]) for e in incidents(result, "closed")] == [(2, ["latency"]), (1, ["cpu"])]


def test_a_column_named_beside_a_fault_gets_its_own_incident_for_its_own_fault():
    frame = noise(1600, "cpu", "latency")
    frame.loc[1400:1500, ["cpu", "latency"]] += [12, 2]
    frame.loc[1400, "latency"], frame.loc[1440:1444, "latency"] = 24.5, 900
    result = run(frame)
    assert_opens_at(result, 1400, 1440)
    assert [event["columns"] for event in incidents(result)] == [["cpu", "latency"], ["latency"]]


def test_true_incidents_raise_no_threshold():
    frame, starts = noise(16_000, "y"), 1000 + 1230 * np.arange(12)
    for start, size in zip(starts, [3000, 10, 10] * 4, strict=True):
        frame.loc[start : start + 4, "y"] += size
    assert_opens_at(run(frame, timed=True), *starts)


def test_two_faults_at_one_time_of_day_make_no_habit():
    frame, starts = noise(6 * DAY, "y"), [DAY + 303, 2 * DAY + 306, 3 * DAY + 320, 4 * DAY + 305]
    for start in starts:
        frame.loc[start : start + 4, "y"] += 10
    assert_opens_at(run(frame, timed=True), *starts)


def test_spikes_that_come_all_the_time_stop_paging():
    frame = noise(8000, "y")
    frame.loc[1000 + np.cumsum(np.random.default_rng(1).integers(60, 140, 60)), "y"] += 30
    opened = [event["row"] for event in incidents(run(frame))]
    assert 1 <= len(opened) <= 9 and opened[-1] < 2200


@pytest.mark.parametrize("rate", [0.002, 0.01, 0.05])
def test_a_burst_of_a_rare_count_is_one_incident_and_lone_counts_are_none(rate):
    rng = np.random.default_rng(3)
    errors = rng.poisson(rate, 7000)
    errors[4000:4025] = rng.poisson(6, 25)
    assert_opens_at(run(pd.DataFrame({"errors": errors})), 4000)


def test_a_fault_within_the_daily_range_is_seen_until_it_ends():
    frame = noise(5 * DAY, "y")
    frame["y"] += 20 * np.sin(2 * np.pi * frame.index / DAY)
    frame.loc[6000:6199, "y"] -= 12
    result = run(frame, timed=True)
    assert_opens_at(result, 6000)
    assert 6200 <= incidents(result, "closed")[0]["row"] < 6260


def test_a_nightly_job_is_a_habit_but_not_at_noon_or_thrice_the_size():
    frame = noise(9 * DAY, "y")
    frame.loc[(frame.index % DAY).isin(range(187, 212)), "y"] += 25
    frame.loc[6 * DAY + 720 : 6 * DAY + 740, "y"] += 25
    frame.loc[8 * DAY + 187 : 8 * DAY + 211, "y"] += 50
    later = [event["row"] for event in incidents(run(frame, timed=True)) if event["row"] > 3 * DAY]
    assert later == [6 * DAY + 720, 8 * DAY + 187]


def test_a_month_in_which_all_is_well_is_quiet():
    rng, t = np.random.default_rng(7), np.arange(30 * DAY)
    day = np.sin(2 * np.pi * t / DAY)
    columns = {"load": 60 + 20 * day + rng.normal(0, 2, len(t)), "delay": rng.standard_t(3, len(t))}
    columns |= {
        "calls": rng.poisson(5 + 4 * day),
        "disk": rng.gamma(3, 1, len(t)) + 40 * (t % DAY // 25 == 7),
    }
    result = run(pd.DataFrame(columns), timed=True)
    assert len([e for e in incidents(result) + result.changes if e["row"] >= 3 * DAY]) <= 5


def test_a_meter_is_watched_by_its_increments_and_may_restart():
    used = np.random.default_rng(0).normal(50, 2, 3000)
    used[2000:2050] = 0
    meter = np.cumsum(used)
    meter[1000:] -= meter[999]
    result = run(pd.DataFrame({"meter": meter}))
    assert_opens_at(result, 2000)
    assert incidents(result)[0]["expected"] == pytest.approx([meter[1999] + 50], abs=3)


def test_a_wild_start_does_not_blind_it():
    frame = noise(1500, "y")
    frame.loc[[0, 40], "y"] = -9999
    frame.loc[1000:1050, "y"] += 60
    assert_opens_at(run(frame), 1000)


@pytest.mark.parametrize(
    ("settings", "rows"),
    [
        ({}, (1000, 1800, 2600)),
        ({"direction": {"y": "up"}}, (1000, 2600)),
        ({"direction": {"y": "down"}}, (1800,)),
        ({"min_deviation": {"y": 25}}, (2600,)),
        ({"direction": {"y": "down"}, "min_deviation": {"y": 25}}, ()),
    ],
)
def test_direction_and_smallest_deviation(settings, rows):
    frame = noise(3000, "y")
    for start, size in ((1000, 12), (1800, -15), (2600, 40)):
        frame.loc[start : start + 150, "y"] += size
    result = run(frame, **settings)
    assert_opens_at(result, *rows)
    pd.testing.assert_series_equal(result.rows.score, run(frame).rows.score)


def test_a_small_fault_that_grows_past_the_smallest_deviation_opens_then():
    frame = noise(1600, "y")
    frame.loc[1000:, "y"] += 10
    frame.loc[1200:, "y"] += 30
    assert_opens_at(run(frame, min_deviation={"y": 25}), 1200)


@pytest.mark.parametrize("bad", [{"direction": {"y": "sideways"}}, {"min_deviation": {"y": -1}}])
def test_a_bad_rule_names_its_column(bad):
    with pytest.raises(InputError, match="of 'y'"):
        DensityEstimator(**bad)


@pytest.mark.parametrize("delay", [0, 7])
def test_a_regressor_watches_what_its_inputs_leave(delay):
    rng = np.random.default_rng(0)
    x = rng.normal(0, 10, 2500)
    x[900:1000] += 25
    y = 3 * x + rng.normal(size=2500)
    y[1800:2000] += 12
    result = Regressor().run(pd.DataFrame({"x": x}), y, delay=delay)
    assert_opens_at(result, 1800)
    assert incidents(result)[0]["expected"] == pytest.approx([3 * x[1800]], abs=1.5)
    assert 2000 <= incidents(result, "closed")[0]["row"] < 2060
    assert result.rows.incident_score[1810:2000].min() > result.rows.incident_score[300:1800].max()


def test_a_column_named_incident_keeps_the_name_of_its_score():
    frame = noise(300, "incident", "y")
    rows, plain = run(frame).rows, run(frame.rename(columns={"incident": "i"})).rows
    assert np.array_equal(rows.incident_score, plain.i_score)
    assert np.array_equal(rows.stream_incident_score, plain.incident_score)


def test_restarts_growth_and_single_rows_change_nothing(tmp_path):
    frame = noise(1500, "a", "b").assign(time=minutes(1500))
    frame.loc[:1019, "b"] = np.nan
    frame.loc[1000:1100, "a"] += 15
    whole, model = DensityEstimator(time="time").run(frame, intervals=False), DensityEstimator(time="time")
    first = model.run(frame[:1010], intervals=False)
    model.save(tmp_path / "model")
    model = load(tmp_path / "model")
    (still,) = model.incidents
    assert all(still[key] == incidents(whole)[0][key] for key in ("id", "row", "time", "since", "columns"))
    twin = copy.deepcopy(model)
    rest = model.run(frame[1010:], intervals=False)
    assert first.events + rest.events == whole.events and model.incidents == []
    assert np.array_equal(rest.rows.incident_score, whole.rows.incident_score[1010:])
    assert [event for row in frame[1010:].to_dict("records") for event in twin.learn_one(row)] == rest.events


def test_each_key_has_its_own_incidents():
    frame = noise(2400, "y").assign(host=["a", "b"] * 1200)
    frame.loc[(frame.host == "b") & (frame.index > 2000), "y"] += 20
    result = Keyed(DensityEstimator(), key="host").run(frame, intervals=False)
    alone = run(frame.loc[frame.host == "b", ["y"]])
    assert [event["key"] for event in incidents(result)] == ["b"]
    assert np.array_equal(result.rows.incident_score[1::2], alone.rows.incident_score)


def opened_in(result, start, stop=None):
    return [e["row"] for e in incidents(result) if start <= e["row"] < (stop or len(result.rows))]


def every(step, y, **inputs):
    frame = pd.DataFrame({"time": pd.date_range("2025-02-03", periods=len(y), freq=step), **inputs, "y": y})
    return DensityEstimator(time="time", inputs=list(inputs)).run(frame, intervals=False)


@pytest.mark.parametrize(("seed", "size", "per_hour"), [(0, 100, 1), (1, 30, 1), (2, 2000, 1), (3, 50, 4)])
def test_a_counter_that_dies_is_one_incident_though_nights_are_as_low(seed, size, per_hour):
    rng, day = np.random.default_rng(seed), 24 * per_hour
    shape = np.sin(np.pi * np.arange(day) / day) ** 6
    y = rng.poisson(0.2 + size * np.outer(rng.lognormal(0, 0.35, 70), shape)).ravel()
    y[60 * day : 65 * day] = 0
    result = every(f"{60 // per_hour}min", y)
    (opened,) = opened_in(result, 60 * day, 65 * day)
    assert opened < 61 * day and not [
        e for e in incidents(result, "closed") if opened < e["row"] < 64.5 * day
    ]


@pytest.mark.parametrize("later", [60, 400, 640, 1900])
@pytest.mark.parametrize(("deploy", "fault"), [(1.5, 0.3), (2.0, 0.1), (1.6, 2.0), (0.5, 0.2), (3.0, 0.6)])
def test_a_lasting_shift_hides_no_later_fault_in_its_column(deploy, fault, later):
    t = np.arange(288 * 20)
    y = (200 + 70 * np.cos(2 * np.pi * t / 288)) * np.random.default_rng(later).normal(1, 0.02, len(t))
    y[3500:] *= deploy
    y[3500 + later : 3512 + later] *= fault
    result = every("5min", y)
    assert opened_in(result, 3500, 3510) and opened_in(result, 3500 + later, 3512 + later)
    assert len(opened_in(result, 1000)) <= 3


def test_a_slow_recovery_is_no_new_fault():
    frame = noise(2500, "y")
    frame.loc[1200:, "y"] += 60 * np.exp(-np.maximum(np.arange(1300) - 300, 0) / 25)
    assert_opens_at(run(frame), 1200)


@pytest.mark.parametrize(
    ("seed", "busiest", "usual", "false"), [(0, 1000, 0.01, 1), (1, 3000, 0.02, 1), (2, 600, 0.005, 2)]
)
def test_a_rate_is_judged_by_the_noise_of_its_hour(seed, busiest, usual, false):
    """At the lowest rate, a night's rare failures set records for longer."""
    rng, t, bad = np.random.default_rng(seed), np.arange(288 * 18), 288 * 16 + 140
    calls = 1 + rng.poisson(2 + busiest * np.sin(np.pi * t / 288) ** 8)
    failed = rng.binomial(calls, np.where((t >= bad) & (t < bad + 12), 12 * usual, usual))
    result = every("5min", failed / calls, calls=calls)
    assert opened_in(result, bad, bad + 12) and len(opened_in(result, 288 * 3, bad)) <= false


@pytest.mark.parametrize(("step", "day", "gain"), [("5min", 288, 80), ("5min", 288, -150), ("min", DAY, 300)])
def test_a_fault_that_keeps_growing_is_never_the_new_normal(step, day, gain):
    t = np.arange(40 * 288 + 6 * day)
    y = 9000 + 40 * np.sin(2 * np.pi * t / day) + np.random.default_rng(day).normal(0, 8, len(t))
    y += gain * np.clip(t - 6 * day, 0, 8000) / day
    result = every(step, y)
    (closed,) = [e for e in incidents(result, "closed") if e["row"] > 6 * day + 100]
    assert opened_in(result, 6 * day, 8 * day) and closed["reason"] == "new normal"
    assert 8000 < closed["row"] - 6 * day < 9500


@pytest.mark.parametrize(("seed", "latest", "rows"), [(0, 24, 6), (1, 12, 3), (2, 30, 12), (3, 24, 24)])
def test_a_job_that_is_not_punctual_is_a_habit_but_not_at_noon(seed, latest, rows):
    rng = np.random.default_rng(seed)
    y, noon = rng.normal(30, 2, 288 * 25), 288 * 24 + 130
    for start in [*(288 * np.arange(25) + 240 + rng.integers(0, latest, 25)), noon]:
        y[start : start + rows] += 60
    result = every("5min", y)
    assert len(opened_in(result, 288 * 7, noon)) <= 1 and opened_in(result, noon, noon + 5)


def test_a_habit_that_does_not_end_is_an_incident():
    frame = noise(7 * DAY, "y")
    frame.loc[(frame.index % DAY).isin(range(400, 420)), "y"] += 25
    frame.loc[6 * DAY + 420 :, "y"] += 25
    (late,) = opened_in(run(frame, timed=True), 3 * DAY)
    assert 420 < late - 6 * DAY < 500


def test_each_column_has_its_own_start_and_end_and_is_shown_as_it_is_now():
    frame, model = noise(1500, "a", "b"), DensityEstimator()
    frame.loc[1000:1049, "a"] += 80
    frame.loc[1010:1299, "b"] += 15
    model.run(frame[:1040])
    assert [(e["columns"], e["starts"]) for e in model.incidents] == [(["a", "b"], [1000, 1010])]
    model.run(frame[1040:1200])
    (still,) = model.incidents
    assert (still["columns"], still["values"], still["since"]) == (["b"], [frame.b[1199]], 1000)
    (closed,) = incidents(model.run(frame[1200:]), "closed")
    assert (closed["columns"], closed["starts"]) == (["a", "b"], [1000, 1010])
    assert closed["ends"] == pytest.approx([1049, 1299], abs=3)


def test_a_creep_in_another_column_gets_its_own_page():
    frame = noise(3000, "cpu", "memory")
    frame.loc[2000:, "cpu"] += 30
    frame.loc[2200:, "memory"] += np.arange(800) / 20
    assert [event["columns"] for event in incidents(run(frame))] == [["cpu"], ["memory"]]


def test_the_score_sees_columns_that_part_within_their_ranges():
    t = np.arange(3000)
    frame = noise(3000, "in", "out") + 20 * np.sin(t / 37)[:, None]
    frame.loc[2400:2440, "out"] -= 14 * np.sin(np.pi * np.arange(41) / 40)
    assert 2400 < run(frame).rows.incident_score[500:].idxmax() < 2460
