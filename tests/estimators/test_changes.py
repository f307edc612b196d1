"""Changes of level, trend and spread: which are reported, when, how often, and with what values."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from bayes_rrnade import Classifier, DensityEstimator, Regressor, load
from experiments.steps import quiet_month

DAY = 1440


def changes(values, **settings):
    frame = values if isinstance(values, pd.DataFrame) else pd.DataFrame({"y": values})
    return DensityEstimator(**settings).run(frame, intervals=False).changes


def normal(rows, seed=0):
    return np.random.default_rng(seed).standard_normal(rows)


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e12])
@pytest.mark.parametrize("start", [20, 45, 90, 900])
def test_a_step_is_found_from_the_first_rows_on_with_its_levels(start, unit):
    t = np.arange(start + 100)
    (change,) = changes(unit * (70 + normal(len(t)) - 6 * (t >= start)))
    assert (change["what"], change["since"], change["directions"]) == ("level", start, ["down"])
    assert (change["before"] / unit, change["after"] / unit) == pytest.approx((70, 64), abs=0.8)


@pytest.mark.parametrize(("start", "before", "after"), [(80, 0, 0.4), (150, 1, -0.5), (3000, 0.01, -0.01)])
def test_a_bend_is_found_with_its_slopes_for_each_row(start, before, after):
    t = np.arange(start + min(start, 1000))
    (change,) = changes(normal(len(t)) + np.where(t < start, before, after) * (t - start))
    assert change["what"] == "trend" and change["since"] == pytest.approx(start, rel=0.1)
    assert (change["before"], change["after"]) == pytest.approx((before, after), abs=abs(after - before) / 3)


@pytest.mark.parametrize(("before", "after", "direction"), [(2, 10, "wider"), (10, 2, "narrower")])
def test_a_new_spread_is_found_with_its_standard_deviations(before, after, direction):
    (change,) = changes(50 + normal(200) * np.repeat([before, after], 100))
    assert (change["what"], change["directions"]) == ("spread", [direction])
    assert abs(change["since"] - 100) <= 5
    assert (change["before"], change["after"]) == pytest.approx((before, after), rel=0.35)


def test_a_step_shows_under_a_larger_cycle():
    t = np.arange(400)
    (change,) = changes(normal(400) + 10 * np.sin(2 * np.pi * t / 12) + 4 * (t >= 250))
    assert change["what"] == "level" and abs(change["since"] - 250) <= 3


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("period", [7, 12])
def test_a_bend_shows_under_a_cycle(period, seed):
    t = np.arange(500)
    (change,) = changes(normal(500, seed) + 3 * np.sin(2 * np.pi * t / period) + np.maximum(t - 300, 0) / 15)
    assert change["directions"] == ["up"] and abs(change["since"] - 300) <= 30


def test_a_constant_that_moves_is_a_change():
    (change,) = changes(np.repeat([7.0, 3.0], [700, 200]))
    assert (change["since"], change["before"], change["after"]) == (700, pytest.approx(7), pytest.approx(3))


def test_missing_values_do_not_move_the_date():
    values = normal(1500) + 5 * (np.arange(1500) >= 999)
    values[np.arange(1500) % 3 > 0] = np.nan
    assert [change["since"] for change in changes(values)] == [999]


def test_a_small_gradual_shift_is_nearly_always_found_and_never_twice():
    shift = 3 * np.clip((np.arange(5000) - 2000) / 200, 0, 1)
    counts = [len(changes(normal(5000, seed) + shift)) for seed in range(200, 210)]
    assert max(counts) == 1 and sum(counts) >= 8


@pytest.mark.parametrize(
    ("rows", "size"), [(1, 3), (15, 3), *((rows, size) for rows in (1, 15, 200) for size in (40, 1e4))]
)
def test_one_shift_is_one_change_however_large_or_gradual(rows, size):
    shift = size * np.clip((np.arange(5000) - 2000) / rows, 0, 1)
    (change,) = changes(normal(5000, seed=rows) + shift)
    assert 1980 <= change["since"] <= 2000 + rows and change["directions"] == ["up"]


@pytest.mark.parametrize("clock", [False, True])
def test_a_shift_in_a_daily_cycle_has_no_echo_on_later_days(clock):
    frame = quiet_month(0, days=9)[["time", "load"]]
    frame.loc[5 * DAY + 300 :, "load"] += 15
    found = changes(frame, time="time") if clock else changes(frame[["load"]])
    assert [change["since"] for change in found if change["row"] > 3 * DAY] == [5 * DAY + 300]


def test_columns_that_shift_together_share_one_change():
    frame = pd.DataFrame({name: normal(2000, seed) for seed, name in enumerate("abc")})
    frame.loc[1200:, "a"] -= 3
    frame.loc[1203:, "c"] += 9
    (change,) = changes(frame)
    assert (change["columns"], change["directions"]) == (["c", "a"], ["up", "down"])


def test_bursts_that_end_are_no_change():
    values = np.random.default_rng(0).standard_t(2, 6000)
    for start, rows in [(1500, 5), (2500, 25), (4000, 50)]:
        values[start : start + rows] += 40
    assert changes(values) == []


@pytest.mark.parametrize("clock", [False, True])
def test_cycles_and_nightly_jobs_are_no_changes_after_three_days(clock):
    frame = quiet_month(1, days=12)
    found = changes(frame, time="time") if clock else changes(frame.drop(columns="time"))
    assert [change for change in found if change["row"] > 3 * DAY] == []


def test_a_habit_does_not_hide_a_larger_shift():
    values = quiet_month(0, days=7)["batch"].to_numpy() + 40 * (np.arange(7 * DAY) >= 9500)
    assert [change["since"] for change in changes(values) if change["row"] > 3 * DAY] == [9500]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rows", [50, 150, 700])
def test_every_bend_of_a_trend_is_found(rows, seed):
    slopes = np.repeat([0, 1, -0.7, 0, 1.3], rows) * 40 / rows
    found = changes(normal(5 * rows, seed) + slopes.cumsum())
    assert [change["since"] for change in found] == pytest.approx(rows * np.arange(1, 5), abs=rows / 8)
    assert [change["directions"] for change in found] == [["up"], ["down"], ["up"], ["up"]]


def clocked(values, a_day):
    time = pd.date_range("2024-03-04", periods=len(values), freq=pd.Timedelta(days=1) / a_day)
    return changes(pd.DataFrame({"time": time, "y": values}), time="time")


@pytest.mark.parametrize("a_day", [24, 48, 96, 144, 288, DAY])
@pytest.mark.parametrize(("opens", "closes", "noise"), [(8, 17, 2), (6, 22, 8), (20, 24, 0.1)])
def test_opening_hours_are_no_changes_from_the_third_day_but_a_new_level_is(a_day, opens, closes, noise):
    day, hour = np.divmod(np.arange(12 * a_day) * 24 / a_day, 24)
    values = 80 * ((opens <= hour) & (hour < closes)) + noise * normal(len(day), opens) + 300 * (day >= 10)
    began = [change["since"] / a_day for change in clocked(values, a_day)]
    assert [since for since in began if since >= 2] == [pytest.approx(10, abs=0.1)]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("a_day", "growth"), [(24, 80), (96, -40), (288, 15), (288, 300), (DAY, 80)])
def test_a_leak_under_a_daily_cycle_is_reported_within_days_and_not_daily(a_day, growth, seed):
    day = np.arange(25 * a_day) / a_day
    values = 40 * np.cos(2 * np.pi * day) + 8 * normal(len(day), seed) + growth * np.maximum(day - 12, 0)
    first, *others = (change for change in clocked(values, a_day) if change["since"] > 3 * a_day)
    assert 11 < first["since"] / a_day < first["row"] / a_day < 16 and len(others) <= 1
    assert first["directions"] == ["up" if growth > 0 else "down"]


@pytest.mark.parametrize("spike", [[5], [5, 3, 1], [9, 9, 4, 2, 1]])
def test_a_spike_in_a_constant_is_no_change(spike):
    assert changes(np.concatenate([np.zeros(700), spike, np.zeros(700)])) == []


@pytest.mark.parametrize("scales", [(1, 1), (1, 5)])
def test_a_move_is_news_twice_and_then_a_habit(scales):
    high = np.arange(9000) // 700 % 2
    values = normal(9000) * np.take(scales, high) + 6 * high * (scales[1] == 1)
    found = changes(pd.DataFrame({"y": values, "other": normal(9000, seed=1)}))
    assert [change["since"] for change in found] == pytest.approx([700, 1400, 2100, 2800], abs=10)


@pytest.mark.parametrize("phi", [0.5, 0.9, 0.98])
def test_a_long_autocorrelated_stream_falls_quiet(phi):
    found = changes(lfilter([1], [1, -phi], normal(20_000, seed=3)))
    assert sum(change["since"] > 1000 for change in found) <= 1


def test_a_regressor_reports_a_new_relation_and_not_a_new_input():
    x, t = 3 * normal(3000, seed=1) + 12 * (np.arange(3000) >= 1000), np.arange(3000)
    y = np.where(t < 2000, 2 * x, 48 - 2 * x) + normal(3000)
    (change,) = Regressor().run(pd.DataFrame({"x": x, "y": y}), "y").changes
    assert change["what"] == "spread" and abs(change["since"] - 2000) <= 5


def test_a_new_relation_between_columns_is_a_change_though_each_alone_is_as_ever():
    a = normal(2000, seed=1)
    (change,) = changes(pd.DataFrame({"a": a, "b": a * np.repeat([1, -1], 1000) + 0.2 * normal(2000)}))
    assert change["columns"] == ["b"] and abs(change["since"] - 1000) <= 5


def test_a_restart_between_a_shift_and_its_report_changes_nothing(tmp_path):
    frame, model = pd.DataFrame({"y": normal(1500) + 4 * (np.arange(1500) >= 1000)}), DensityEstimator()
    assert model.run(frame[:1030]).changes == []
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").run(frame[1030:]).changes == changes(frame) != []


def labelled(rows, share, seed=0):
    rng = np.random.default_rng(seed)
    odd = rng.random(rows) < share
    return pd.DataFrame(rng.normal(3 * odd[:, None], 1, (rows, 4)), columns=list("abcd")).assign(y=odd)


def test_a_rare_class_is_no_drift():
    assert Classifier().run(labelled(15_000, 0.003), "y").changes == []


@pytest.mark.parametrize("seed", range(6))
def test_labels_that_turn_round_are_one_change_and_the_recovery_is_none(seed):
    frame = labelled(6000, 0.5, seed)
    frame["y"] ^= frame.index >= 3000
    (change,) = Classifier().run(frame, "y").changes
    assert change["directions"] == ["up"] and abs(change["since"] - 3000) <= 10
    assert change["before"] < 0.05 < 0.15 < change["after"]
