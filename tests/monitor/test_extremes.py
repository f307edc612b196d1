"""The eight running means and their ranges, against one series at a time."""

from itertools import accumulate

import numpy as np
import pytest
from scipy.signal import lfilter

from bayes_rrnade.kernels.density.scored import ScoredRows, new_scored_rows
from bayes_rrnade.kernels.runtime.records import view
from bayes_rrnade.kernels.runtime.simd import load, store
from bayes_rrnade.monitor import extremes
from bayes_rrnade.monitor.extremes import new_extremes
from tests.kernels.entries import on_records

RATES = (1, 0.3, 0.1, 0.03, 1, 0.3, 0.1, 0.03)


@on_records
def describe(scored, watched):
    store(extremes.inputs_of(view(ScoredRows, scored), 0, 0), watched, 0)


@on_records
def extend_ranges(x, j, watched):
    extremes.extend(view(extremes.Extremes, x), j, load(watched, 0))


@on_records
def assess_record(x, j, watched):
    return extremes.assess(view(extremes.Extremes, x), j, load(watched, 0))


def ranges(x):
    return np.stack([x.mean, x.high, x.low, x.values, x.records], axis=1)


def series(seed, rows=300):
    """[rows, 8] that wander enough to set records, and never leap by ten ranges."""
    rng = np.random.default_rng(seed)
    return 5 + rng.normal(size=(rows, 8)) + 0.2 * rng.normal(size=(rows, 8)).cumsum(axis=0)


def watch(rows):
    """The state, and column 1's means, highs, lows, counts and rates of records, each [rows, 8]."""
    x, history = new_extremes(2), []
    for row in rows:
        extend_ranges(x, 1, row)
        history.append(ranges(x)[1].copy())
    assert not ranges(x)[0].any()
    return x, np.swapaxes(history, 0, 1)


def running_mean(values, rate):
    """The plain mean, until a value's share of it would fall below `rate`; exponential from then on."""
    start = int(1 / rate)
    plain = values[:start].cumsum() / np.arange(1, start + 1)
    return np.r_[plain, lfilter([rate], [1, rate - 1], values[start:], zi=[(1 - rate) * plain[-1]])[0]]


def running_high(means, rate):
    """The greatest mean since it settled, which sinks towards the present one over 50,000 rows."""
    start = int(np.ceil(2.5 + 0.3 / rate)) - 2
    highs = accumulate(means[start:], lambda high, mean: max(mean, high - (high - mean) / 50_000))
    return np.r_[means[:start], list(highs)]


def test_the_means_watch_the_value_its_distance_from_the_usual_and_the_size_of_the_residual():
    watched, r = np.zeros(8), new_scored_rows(np.arange(1), np.arange(0), False, 1, 0)
    r.values[:], r.news[:], r.usual[:], r.expected[:] = 5, 5, 3, 5.5
    describe(r, watched)
    assert watched.tolist() == [5, 5, 5, 5, 2, 2, 2, 0.5]


@pytest.mark.parametrize("seed", range(3))
def test_each_lane_is_a_running_mean_with_its_range_and_its_rate_of_records(seed):
    rows = series(seed)
    found, n = watch(rows)[1], np.arange(1, len(rows) + 1)
    for lane, rate in enumerate(RATES):
        mean = running_mean(rows[:, lane], rate)
        high, low = running_high(mean, rate), -running_high(-mean, rate)
        np.testing.assert_allclose(found[:4, :, lane], [mean, high, low, n], rtol=1e-10)
        # A record passes the range by 0.3% of it. The n-th value weighs (n-1)(n-2) in their rate.
        record = abs(mean[1:] - (high + low)[:-1] / 2) > 0.503 * (high - low)[:-1]
        weights = ((n - 1) * (n - 2))[2:]
        np.testing.assert_allclose(found[4, 2:, lane], (weights * record[1:]).cumsum() / weights.cumsum())


def test_a_missing_value_is_left_out_of_its_mean():
    rows = series(0)
    rows[np.random.default_rng(0).random(rows.shape) < 0.2] = rows[:50, 4:7] = np.nan
    mean, high, low, count, _ = watch(rows)[1][:, -1]
    for lane, rate in enumerate(RATES):
        seen = rows[~np.isnan(rows[:, lane]), lane]
        expected = running_mean(seen, rate)
        assert (mean[lane], count[lane]) == pytest.approx((expected[-1], len(seen)))
        extent = -running_high(-expected, rate)[-1], running_high(expected, rate)[-1]
        assert (low[lane], high[lane]) == pytest.approx(extent, abs=0.01)  # It shrinks in the gaps too.


@pytest.mark.parametrize("wild", [1e9, -1e9])
@pytest.mark.parametrize("rows", [29, 30])
def test_after_thirty_values_a_wild_one_moves_a_mean_at_most_ten_ranges_out(wild, rows):
    mean, high, low, *_ = watch(np.vstack([series(0, rows), np.full(8, wild)]))[1]
    limit = (high if wild > 0 else low)[-2] + np.sign(wild) * 10 * (high - low)[-2]
    free = mean[-2] + np.maximum(RATES, 1 / (rows + 1)) * (wild - mean[-2])
    np.testing.assert_allclose(mean[-1], limit if rows == 30 else free)


def test_a_column_that_never_moved_has_no_range_to_hold_it_back():
    mean = watch(np.vstack([np.zeros((50, 8)), np.ones(8)]))[1][0]
    np.testing.assert_allclose(mean[-1], RATES)


def test_the_chance_of_a_record_is_its_rate_times_the_tail_of_its_margin():
    rows, records = series(0, 600), 0
    rows[:40, 4:7] = np.nan  # No cycle is known yet.
    x, (mean, high, low, count, rate) = new_extremes(2), watch(rows)[1]
    for t, row in enumerate(rows):
        before, found = ranges(x).copy(), assess_record(x, 1, row)
        np.testing.assert_array_equal(ranges(x), before)
        rates, chances = [], [1.0]
        for k in np.flatnonzero(count[t] > 30):
            rates.append(rate[t - 1, k] + 1 / count[t, k])
            margin = abs((mean[t, k] - low[t - 1, k]) / (high - low)[t - 1, k] - 0.5) - 0.5
            if margin > 0.003:
                chances.append(rates[-1] * (1 + margin / 0.08) ** -4)
        assert found == pytest.approx((min(chances), sum(rates), len(rates)), rel=1e-9)
        records += len(chances) > 1
        extend_ranges(x, 1, row)
    assert records > 30
