"""Origins, baselines and the verdict, each without a model."""

import numpy as np
import pytest

from bayes_rrnade.app.backtesting.baselines import LEVELS, Guess, Past
from bayes_rrnade.app.backtesting.origins import Schedule
from bayes_rrnade.app.backtesting.series import METHODS, Trial
from bayes_rrnade.app.backtesting.tally import Tally
from bayes_rrnade.app.backtesting.verdict import Judge, ratio

DAY = 86_400.0


@pytest.mark.parametrize("rows", [4_848, 33_648, 10**9])
def test_default_origins_are_few_and_fall_at_all_hours(rows):
    """The first two lengths would put evenly spaced origins exactly a day and a week apart."""
    origins = np.array(Schedule(24).lay({None: rows})[None])
    assert len(origins) == 100 and (np.diff(origins) > 0).all()
    assert origins[0] >= rows // 2 and origins[-1] == rows - 24
    assert len(set(origins % 24)) >= 22


def test_many_keys_and_large_forecasts_get_fewer_origins_unless_asked():
    def count(schedule, keys, columns=1):
        return sum(map(len, schedule.lay(dict.fromkeys(range(keys), 5000), columns).values()))

    assert [count(Schedule(12), keys) for keys in (1, 10, 400, 20_000)] == [100, 300, 400, 500]
    assert count(Schedule(168), 1, columns=7) == 20
    assert count(Schedule(12, origins=2), 1000) == 2000
    assert len({own[0] % 12 for own in Schedule(12).lay(dict.fromkeys(range(400), 90)).values()}) == 12


def test_regular_origins_end_a_horizon_before_the_last_row():
    assert list(Schedule(5, every=20).lay({None: 100})[None]) == [55, 75, 95]
    assert list(Schedule(5, 9, 20).lay({None: 100})[None]) == [15, 35, 55, 75, 95]
    assert Schedule(5).lay({None: 18}) == {None: [13]}


def test_a_missing_row_or_value_does_not_shift_the_season():
    days = np.delete(np.arange(60.0), [20, 56])
    values = np.where(days == 55, np.nan, days % 7)[:, None]
    coming = np.delete(np.arange(60.0, 75), 3)
    past = Past(values, days * DAY, coming * DAY)
    assert past.cycle == 7
    np.testing.assert_array_equal(past.repeat(7).point[:, 0], coming % 7)
    np.testing.assert_array_equal(past.repeat(1).point[:, 0], 59 % 7)


def test_the_last_values_intervals_widen_and_cover_a_random_walk():
    walks = np.random.default_rng(0).normal(size=(416, 1500)).cumsum(axis=0)
    deciles = Past(walks[:400], np.full(400, np.nan), np.full(16, np.nan)).repeat(1).quantiles
    inside = (deciles[0] <= walks[400:]) & (walks[400:] <= deciles[-1])
    np.testing.assert_allclose(inside.mean(axis=1), 0.8, atol=0.05)
    width = (deciles[-1] - deciles[0]).mean(axis=1)
    assert width[15] / width[0] == pytest.approx(4, rel=0.1)


def verdict(errors, width=1, origins=200):
    """Of methods whose errors are normal, with these standard deviations."""
    rng, places = np.random.default_rng(0), range(0, 10 * origins, 10)
    tally, zeros = Tally(4, {None: places}), np.zeros((4, 1))
    for origin in places:
        points = (sd * rng.normal(size=(4, 1)) for sd in errors)
        spread = np.linspace(-1.28, 1.28, len(LEVELS))[:, None, None]
        guesses = {name: Guess(p, p + spread) for name, p in zip(METHODS, points, strict=True)}
        own = guesses["model"].point
        guesses["model"] = Guess(own, own + width * spread)
        tally.add(None, Trial(origin, np.full(8, np.nan), ["y"], [], 7, zeros, np.ones(1), zeros, guesses))
    return Judge(tally).verdict()


@pytest.mark.parametrize(
    ("errors", "headline"),
    [
        ((1, 2, 2), "The model beats the last value and seasonal naive."),
        ((1, 2, 1), "The model ties with seasonal naive, and beats the last value."),
        ((1, 0.5, 2), "The model loses to the last value, and beats seasonal naive."),
        ((0, 0, 0), "The model ties with the last value and seasonal naive."),
    ],
)
def test_the_verdict_admits_ties_and_losses(errors, headline):
    assert verdict(errors)[0] == headline


def test_the_verdict_judges_the_intervals_and_needs_evidence():
    assert verdict((1, 2, 2))[-1].endswith("of the values.")
    assert "too narrow" in verdict((1, 2, 2), width=0.4)[-1]
    assert "too wide" in verdict((1, 2, 2), width=3)[-1]
    assert verdict((1, 2, 9), width=9)[0].endswith("by MASE, but loses to the last value by quantile loss.")
    assert verdict((1, 9, 9), origins=4)[0] == "There are too few forecasts to tell."


def test_equal_methods_are_seldom_told_apart_though_neighbours_overlap():
    noise = np.random.default_rng(0).gamma(8, size=(1000, 2, 21))
    found = [ratio(*pair) for pair in noise[..., 1:] + noise[..., :-1]]
    assert 0.02 < np.mean([not one.lower < 1 < one.upper for one in found]) < 0.1
