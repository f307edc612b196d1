"""The bank's kernels against a plain twin."""

import numpy as np
import pytest

from bayes_rrnade.forecasting import filters
from bayes_rrnade.forecasting.series import Series
from bayes_rrnade.forecasting.trials import Trials

STEPS = np.arange(1, 8)


def plain(y, gain, passing_gain, decay, trend_gain, damping, share, reach):
    """One filter's forecasts [places, steps], from every place."""
    level = slope = passing = size = seen = 0
    forecasts = []
    for value in y:
        moved, passing = share * damping * slope, decay * passing
        if not np.isnan(value):
            seen += 1
            error = value - (level + moved + passing)
            cut = np.clip(error, -reach * size, reach * size) if seen > 5 and size else error
            alpha = max(gain, 1 / seen)
            moved += alpha * cut
            passing += (1 - alpha) * passing_gain * error
            if seen > 1:
                slope += max(trend_gain, 1 / seen) * (moved - slope)
                size += max(0.1, 1 / (seen - 1)) * (abs(cut) - size)
        level += moved
        trend = np.array([share * (damping ** np.arange(1, h + 1)).sum() * slope for h in STEPS])
        forecasts.append(level + trend + decay**STEPS * passing)
    return np.array(forecasts)


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    y, table = rng.standard_t(2, 40).cumsum(), rng.uniform(0.05, 0.9, (7, 19))
    y[[7, 21]], table[filters.REACH] = np.nan, 2
    return y, table


def trials_of(y):
    trials = Trials(Series(y, 7, (), (), np.zeros((47, 0)), np.zeros((40, 0)), []))
    np.testing.assert_array_equal(trials.steps, STEPS)
    return trials


@pytest.mark.parametrize(("offset", "unit"), [(0, 1), (1e8, 1), (0, 1e-60), (0, 1e60)])
def test_losses_are_those_of_the_filters_run_singly_at_any_level_and_in_any_unit(case, offset, unit):
    (y, table), trials = case, trials_of(case[0])
    each = np.array([plain(y - y[0], *line) for line in table.T])[:, trials.origins] + y[0]
    found = filters.losses(offset + unit * y, table, trials, trials.weight)
    np.testing.assert_allclose(found / unit, trials.losses(each), rtol=1e-4, atol=1e-9)


def test_a_blend_is_that_of_the_filters_run_singly(case):
    (y, table), trials = case, trials_of(case[0])
    shares = np.random.default_rng(1).dirichlet(np.ones(19), len(STEPS))
    (tried, ahead), errors = filters.blend(y, table, trials, shares)
    blend = np.einsum("fts,sf->ts", [plain(y - y[0], *line) for line in table.T], shares) + y[0]
    np.testing.assert_allclose(tried, blend[trials.origins])
    np.testing.assert_allclose(errors[1:], y[1:] - blend[:-1, 0])
    np.testing.assert_allclose(ahead, blend[-1])


def test_the_response_is_what_one_error_adds_to_the_forecasts(case):
    y, table = case
    table[filters.REACH] = 1e9
    added = [plain(y + (np.arange(40) == 39), *line)[-1] - plain(y, *line)[-1] for line in table.T]
    np.testing.assert_allclose(filters.responses(table, 38, 8)[STEPS].T, added, atol=1e-9)
