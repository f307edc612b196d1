"""The bank's kernel against a plain twin."""

import numpy as np
import pytest

from bayes_rrnade.forecasting import filters

SHORT, LONG, STEPS, ORIGINS = 3, 6, np.array([1, 2, 7]), np.array([4, 20, 21, 39])


def plain(y, gain, passing_gain, decay, trend_gain, damping, share, short_gain, long_gain, reach):
    """One filter's forecasts [places, steps], from every place."""
    level = slope = passing = size = seen = 0
    short, long, forecasts = np.zeros(SHORT), np.zeros(LONG), []
    for t, value in enumerate(y):
        moved, passing = share * damping * slope, decay * passing
        if not np.isnan(value):
            seen += 1
            error = value - (level + moved + passing + short[t % SHORT] + long[t % LONG])
            cut = np.clip(error, -reach * size, reach * size) if seen > 5 and size else error
            alpha = max(gain, 1 / seen)
            moved += alpha * cut
            passing += (1 - alpha) * passing_gain * error
            short[t % SHORT] += (1 - alpha) * (1 - passing_gain) * short_gain * cut
            long[t % LONG] += (1 - alpha) * (1 - passing_gain) * long_gain * cut
            if seen > 1:
                slope += max(trend_gain, 1 / seen) * (moved - slope)
                size += max(0.1, 1 / (seen - 1)) * (abs(cut) - size)
        level += moved
        trend = np.array([share * (damping ** np.arange(1, h + 1)).sum() * slope for h in STEPS])
        forecasts.append(
            level + trend + decay**STEPS * passing + short[(t + STEPS) % SHORT] + long[(t + STEPS) % LONG]
        )
    return np.array(forecasts)


def run(y, table, truth, weight, by_filter, blending):
    state, tried, errors = np.zeros((filters.PHASES + SHORT + LONG, table.shape[1])), 0 * truth, 0 * y
    asked = ORIGINS, STEPS, *filters.Ahead.of(table, STEPS), truth, weight
    filters.run()(y, table, SHORT, LONG, *asked, 3, blending, state, by_filter, tried, errors)
    return state, tried, errors


@pytest.fixture
def case():
    rng = np.random.default_rng(0)
    y, table = rng.standard_t(2, 40).cumsum(), rng.uniform(0.05, 0.9, (9, 11))
    y[[7, 21]], table[filters.REACH] = np.nan, 2
    return y, table, *rng.random((2, 4, 3))


def test_losses_and_blends_are_those_of_the_filters_run_singly(case):
    y, table, truth, weight = case
    each, losses = np.array([plain(y, *line) for line in table.T]), np.zeros((6, 11))
    run(*case, losses, False)
    missed = np.abs(each[:, ORIGINS] - truth) * weight
    np.testing.assert_allclose(losses.T, np.hstack([missed[:, :3].sum(axis=1), missed[:, 3]]))
    shares = losses[:3] / losses[:3].sum(axis=1, keepdims=True)
    state, tried, errors = run(*case, shares, True)
    blend = np.einsum("fts,sf->ts", each, shares)
    np.testing.assert_allclose(tried, blend[ORIGINS])
    np.testing.assert_allclose(errors[1:], y[1:] - blend[:-1, 0])
    np.testing.assert_allclose(filters.forecast(table, state, SHORT, LONG, 40, 7)[STEPS - 1], each[:, -1].T)


def test_the_response_is_what_one_error_adds_to_the_forecasts(case):
    y, table, *_ = case
    table[filters.REACH] = 1e9
    added = [plain(y + (np.arange(40) == 39), *line)[-1] - plain(y, *line)[-1] for line in table.T]
    np.testing.assert_allclose(filters.responses(table, SHORT, LONG, 38, 8)[STEPS].T, added, atol=1e-9)
