"""Seasons that nobody named, seasons that end, and inputs that count at every step."""

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator, Regressor
from bayes_rrnade.forecasting.seasons import periods, shape
from bayes_rrnade.forecasting.series import Season

SEEDS = pytest.mark.parametrize("seed", range(3))


def forecast(values, times, horizon, **settings):
    """From all but the last `horizon` of the values."""
    model = DensityEstimator(time=None if times is None else "at", **settings)
    model.run(
        pd.DataFrame({"y": values} | ({} if times is None else {"at": times}))[:-horizon], intervals=False
    )
    return model.forecast(horizon)


def error(truth, times, horizon, noise, seed, **settings):
    values = truth + np.random.default_rng(seed).normal(0, noise, len(truth))
    return np.abs(forecast(values, times, horizon, **settings).median()["y"].to_numpy() - truth[-horizon:])


@SEEDS
@pytest.mark.parametrize(("step", "horizon"), [("MS", 12), ("QE", 4), ("W", 52), ("B", 260), ("D", 365)])
def test_the_year_is_found_at_any_step(step, horizon, seed):
    times = pd.date_range("2011-03-01", "2018-10-01", freq=step)
    year = times.day_of_year.to_numpy() / 365
    truth = np.linspace(300, 400, len(times)) * (
        1 + 0.2 * np.sin(2 * np.pi * year) + 0.3 * (times.month == 12)
    )
    assert error(truth, times, horizon, 6, seed).mean() < 10


@SEEDS
@pytest.mark.parametrize(("period", "turns"), [(4, 12), (7, 6), (12, 8), (37, 5), (100, 8)])
def test_a_cycle_is_found_with_no_time_at_all(period, turns, seed):
    truth = np.tile(np.random.default_rng(period).normal(50, 10, period), turns + 1)
    assert error(truth, None, period, 1, seed).mean() < 1.5


def test_noise_and_random_walks_have_no_cycles():
    noise = np.random.default_rng(0).standard_t(4, (100, 600))
    assert sum(bool(periods(values, [])) for values in [*noise, *noise.cumsum(axis=1)]) <= 4


@SEEDS
def test_a_week_is_learned_from_four(seed):
    truth = np.tile([15.0, 70, 80, 80, 75, 90, 25], 5)
    values = truth + np.random.default_rng(seed).normal(0, 2.5, 35)
    low, middle, high = (
        forecast(values, pd.date_range("2023-05-07", periods=35), 7).quantiles([0.05, 0.5, 0.95]).T.values
    )
    assert np.abs(middle - truth[-7:]).mean() < 3 and (high - low).max() < 20


@SEEDS
@pytest.mark.parametrize("day", ["is_month_start", "is_month_end", 15])
def test_a_day_of_the_month_stands_out(day, seed):
    times = pd.date_range("2020-02-10", "2022-04-30")
    truth = 40.0 + 90 * (times.day == day if day == 15 else getattr(times, day))
    assert error(truth, times, 62, 3, seed).max() < 12


@SEEDS
@pytest.mark.parametrize("after", [0, 0.3, 30])
def test_a_season_that_has_ended_does_not_come_back(after, seed):
    rate = np.where(np.arange(24 * 33) < 24 * 25, 60 + 50 * np.cos(np.arange(24 * 33) * np.pi / 12), after)
    values = np.random.default_rng(seed).poisson(rate)
    medians = forecast(values, pd.date_range("2022-06-01", periods=len(rate), freq="h"), 24).median()["y"]
    assert np.abs(medians - after).max() <= 2 * after**0.5


@pytest.mark.parametrize("timed", [True, False])
def test_a_day_of_minutes_is_followed_though_the_history_holds_little_more(timed):
    times = pd.date_range("2024-03-04", periods=1440 * 9, freq="min")
    truth = 10.0 + 20 * ((times.hour >= 7) & (times.hour < 19)) + 5 * (times.hour == 2)
    frame = pd.DataFrame(truth[:, None] + np.random.default_rng(0).normal(size=(len(times), 2)))
    model = DensityEstimator(time="at") if timed else DensityEstimator(period=1440)
    model.run((frame.assign(at=times) if timed else frame)[:-1000], intervals=False)
    low, middle, high = np.quantile(model.forecast(1000).paths[..., 1], [0.1, 0.5, 0.9], axis=0)
    assert np.abs(middle - truth[-1000:]).mean() < 0.4
    assert 0.72 < ((low < frame[1][-1000:]) & (frame[1][-1000:] < high)).mean() < 0.92


def test_a_past_place_is_not_helped_by_its_own_value():
    values = np.random.default_rng(0).normal(size=600) + np.tile(np.arange(12.0), 50)
    season, moved = Season.of(12, 612), values + 2.0 * (np.arange(600) == 590)
    change = shape(moved, season) - shape(values, season)
    assert abs(change[590]) < 0.02 < 0.1 < change[602]


@pytest.mark.parametrize("kind", [DensityEstimator, Regressor])
def test_holidays_and_a_bent_effect_count_at_the_last_step_as_at_the_first(kind):
    rng, times = np.random.default_rng(0), pd.date_range("2023-01-02", periods=24 * 120, freq="h")
    day = np.arange(len(times)) // 24
    holiday, heat = 1.0 * (day % 13 == 2), 18 + 7 * rng.normal(size=120)[day] + rng.normal(size=len(day))
    work = 40 * ((times.hour > 7) & (times.hour < 18))
    truth = 100 + work * (1 - holiday) + 3 * np.abs(heat - 18)
    frame = pd.DataFrame(
        {"at": times, "holiday": holiday, "heat": heat, "y": truth + rng.normal(0, 2, len(day))}
    )
    model = kind(time="at", **({"inputs": ["holiday", "heat"]} if kind is DensityEstimator else {}))
    model.run(frame[:-168], *["y"] * (kind is Regressor))
    errors = np.abs(
        model.forecast(168, frame[-168:].drop(columns="y")).median().to_numpy()[:, 0] - truth[-168:]
    )
    assert holiday[-24:].all() and errors[-24:].mean() < 3 and errors.mean() < 3
