"""Odd values, sharp and drifting seasons, idle inputs, trends that level off, and too little history."""

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator

pytestmark = pytest.mark.parametrize("seed", range(2))
SIZES = {"D": (400, 14), "MS": (72, 12), "W": (170, 13), "h": (720, 24)}  # Rows, and steps ahead.
STEPS = pytest.mark.parametrize("step", SIZES)


def ahead(times, y, horizon, **inputs):
    """The 5, 50 and 95% quantiles of the last values, from the others."""
    frame = pd.DataFrame({"at": times, "y": y, **inputs})
    model = DensityEstimator(time="at", inputs=list(inputs))
    model.run(frame[:-horizon], intervals=False)
    paths = model.forecast(horizon, frame[-horizon:].drop(columns="y")).paths[..., 0]
    return np.quantile(paths, [0.05, 0.5, 0.95], axis=0)


def error(times, y, horizon, **inputs):
    return np.abs(ahead(times, y, horizon, **inputs)[1] - y[-horizon:]).mean() / y[-horizon:].mean()


def sales(step, seed):
    (rows, horizon), rng = SIZES[step], np.random.default_rng(seed)
    times = pd.date_range("2020-01-06", periods=rows, freq=step)
    turn = {"D": times.day_of_week / 7, "h": times.hour / 24}.get(step, times.day_of_year / 365).to_numpy()
    level = 500 * np.exp(rng.normal(0, 0.005, rows).cumsum())
    return times, level * (1 + 0.3 * np.sin(2 * np.pi * turn)) * rng.normal(1, 0.02, rows), horizon


@STEPS
@pytest.mark.parametrize("factor", [0, 0.6, 3])
def test_an_odd_last_value_moves_no_median_but_may_be_a_step(step, factor, seed):
    times, y, horizon = sales(step, seed)
    y[-horizon - 1] *= factor
    (low, middle, high), stepped = ahead(times, y, horizon), y[-horizon:] * max(factor, 0.3)
    assert np.abs(middle / y[-horizon:] - 1).mean() < 0.07
    assert ((0.9 * low <= stepped) & (stepped <= 1.1 * high)).mean() > 0.9


@pytest.mark.parametrize("rows", [14, 24])
def test_a_half_finished_month_does_not_end_a_short_trend(rows, seed):
    y = (100 + 3 * np.arange(rows + 6)) * np.random.default_rng(seed).normal(1, 0.02, rows + 6)
    times, last = pd.date_range("2022", periods=rows + 6, freq="MS"), np.arange(rows + 6) == rows - 1
    assert error(times, np.where(last, 0.4 * y, y), 6) < error(times, np.where(last, np.nan, y), 6) + 0.03


@STEPS
def test_a_step_that_has_lasted_is_followed(step, seed):
    times, y, horizon = sales(step, seed)
    y[-horizon - 4 :] *= 0.6
    assert error(times, y, horizon) < 0.06


@STEPS
def test_a_step_in_two_moves_counts_once(step, seed):
    times, y, horizon = sales(step, seed)
    y[-horizon - 6 :] *= 0.5
    y[-horizon - 5 :] *= 0.5
    assert error(times, y, horizon) < 0.1


@STEPS
@pytest.mark.parametrize(("back", "length"), [(5, 3), (22, 6)])
def test_a_spell_in_the_past_leaves_no_trace(step, back, length, seed):
    times, y, horizon = sales(step, seed)
    clean = ahead(times, y, horizon)
    y[-horizon - back :][:length] *= 0.25
    np.testing.assert_allclose(ahead(times, y, horizon), clean, rtol=0.06)


@pytest.mark.parametrize(("step", "horizon"), [("MS", 3), ("D", 70)])
@pytest.mark.parametrize("years", [1, 2, 3])
def test_december_comes_again_and_after_one_year_it_may(step, horizon, years, seed):
    times = pd.date_range("2020-01-01", f"{2021 + years}-01-08", freq=step)
    y = np.where(times.month == 12, 300, 100) * np.random.default_rng(seed).normal(1, 0.04, len(times))
    _, middle, high = ahead(times, y, horizon)[:, times[-horizon:].month == 12]
    assert high.mean() > 280 and (years == 1 or middle.mean() == pytest.approx(300, rel=0.1))


@pytest.mark.parametrize("first", [19, 22, 25])  # The earliest date of the week that holds Christmas.
@pytest.mark.parametrize("weekday", ["MON", "FRI", "SUN"])
def test_a_53rd_week_does_not_move_christmas(first, weekday, seed):
    times = pd.date_range("2012-02-01", f"{2020 + seed}-01-20", freq=f"W-{weekday}")
    peak = (times.month == 12) & (times.day >= first) & (times.day < first + 7)
    y = np.where(peak, 250, 100) * np.random.default_rng(seed).normal(1, 0.04, len(times))
    np.testing.assert_allclose(ahead(times, y, 10)[1], np.where(peak, 250, 100)[-10:], rtol=0.15)


@pytest.mark.parametrize(("rows", "weeks"), [(150, 5), (800, 6)])
def test_weekends_that_have_changed_stay_so(rows, weeks, seed):
    times = pd.date_range("2022-01-03", periods=rows)
    truth = np.where(times.day_of_week < 5, 100, np.where(np.arange(rows) < rows - 14 - 7 * weeks, 90, 40))
    y = truth * np.random.default_rng(seed).normal(1, 0.04, rows)
    assert np.abs(ahead(times, y, 14)[1] - truth[-14:])[truth[-14:] == 40].mean() < 6


def test_a_peak_that_has_moved_to_another_month_stays_there(seed):
    times = pd.date_range("2010-01-01", periods=132, freq="MS")
    truth = np.where(times.month == np.where(np.arange(132) < 84, 7, 11), 160, 100)
    middle = ahead(times, truth * np.random.default_rng(seed).normal(1, 0.03, 132), 12)[1]
    assert middle[10] > middle[6] + 10


def test_idle_inputs_do_no_harm_and_hide_no_useful_one(seed):
    rng, times = np.random.default_rng(seed), pd.date_range("2021-01-08", periods=150, freq="7D")
    y = (1000 + 300 * np.sin(np.arange(150) * np.pi / 26)) * rng.normal(1, 0.04, 150)
    idle, offer = dict(zip("abcdef", rng.normal(size=(6, 150)).cumsum(1), strict=True)), rng.random(150) < 0.3
    assert error(times, y, 13, **idle) < 1.2 * error(times, y, 13)
    assert error(times, y * (1 + 0.4 * offer), 13, offer=1.0 * offer, **idle) < 0.06


def test_growth_that_has_levelled_off_does_not_go_on_and_a_line_does(seed):
    noise, times = np.random.default_rng(seed).normal(size=180), pd.date_range("2021", periods=180, freq="W")
    assert error(times, 80 / (1 + np.exp(2.5 - np.arange(180) / 24 + 0.07 * noise)), 52) < 0.05
    assert error(times, 100 + np.arange(180) + 3 * noise, 52) < 0.025


@pytest.mark.parametrize("rows", [1, 2, 4])
def test_a_few_values_get_a_stated_fall_back(rows, seed):
    with pytest.warns(UserWarning, match="'y' has under 5 values: it is forecast at its last value"):
        low, middle, high = ahead(pd.date_range("2024", periods=rows + 4), np.full(rows + 4, 100.0 + seed), 4)
    assert middle == pytest.approx(100, abs=2) and (low < 80).all() and (np.diff(high) > 0).all()


def test_values_that_agree_by_chance_give_no_narrow_band(seed):
    low, _, high = ahead(pd.date_range("2024", periods=9), np.full(9, 100.0 + seed), 3)
    assert (high - low > 30).all()
