"""What values have been usual: their discounted quantiles, over all places or at the same phase.

This assumes no shape, so it suits rare counts, and columns that rest at one value or switch between a few.
"""

from collections.abc import Iterator

import numpy as np

from .series import Series, filled
from .trials import Opinion, Trials

_MEMORIES = (12, 40, 200)  # In places.
_PHASE_MEMORY, _LEAST_TURNS = 10, 5  # In turns of a cycle.
_WINDOW = 2.5  # Memories. Older values are left out.
_UNIT = 2.0**36  # The weight of the latest value. A place before the first has 1.
_COINCIDENCE = 0.01  # A phase rests at a value if chance would make so long a run of it more seldom.
_LEAST_RUN, _COMMON = 5, 0.2  # The run has so many turns, and its value is 0 or has this share of all.


def _quantiles(
    ranks: np.ndarray, latest: np.ndarray, period: int, memory: int, levels: np.ndarray
) -> np.ndarray:
    """[*latest.shape, levels], of the `ranks` at the places `latest`, and whole periods before them."""
    count = min(int(_WINDOW * memory), len(ranks) // period + 1)
    ages, bits = np.arange(count, dtype=np.int32), count.bit_length()
    # Whole weights add up several times as fast, and one running sum and one search serve all the lines.
    weight = np.append(_UNIT * np.exp(-ages / memory), 1).astype(np.int64)
    wanted, where = np.unique(latest, return_inverse=True)
    places = wanted[:, None] - period * ages
    # A rank with its age in the low bits sorts many times as fast as `argsort` does.
    window = ranks.take(places, mode="clip") << bits | np.where(places >= 0, ages, count)
    window.sort(axis=1)
    sums = weight.take(window & (1 << bits) - 1).cumsum()
    ends = np.append(0, sums[count - 1 :: count])[:, None]
    found = sums.searchsorted(ends[:-1] + np.ceil(levels * (ends[1:] - ends[:-1])).astype(np.int64))
    return (window.take(found) >> bits).take(where.reshape(latest.shape), axis=0)


def _last_visits(series: Series, trials: Trials, period: int) -> tuple[np.ndarray, np.ndarray]:
    """The latest known place in the phase of each trial's target, and in that of each step ahead."""
    ahead = np.arange(1, series.horizon + 1)
    return trials.origins[:, None] - -trials.steps % period, len(series.values) - 1 - -ahead % period


def quantiles(series: Series, trials: Trials, tried: np.ndarray, ahead: np.ndarray) -> Iterator[Opinion]:
    """An opinion for each memory, with a last axis for the levels: those in `tried`, and in `ahead`."""
    ordered, ranks = np.unique(filled(series.values), return_inverse=True)
    ranks, n = ranks.astype(np.int32), len(ranks)
    choices = [(1, memory) for memory in _MEMORIES if memory == _MEMORIES[0] or 2 * n > memory]
    choices += [(period, _PHASE_MEMORY) for period in series.periods if n >= _LEAST_TURNS * period]
    for period, memory in choices:
        visits = zip(_last_visits(series, trials, period), (tried, ahead), strict=True)
        yield Opinion(*(ordered.take(_quantiles(ranks, at, period, memory, levels)) for at, levels in visits))


def resting(series: Series, trials: Trials) -> Opinion:
    """The value at which each target's phase has come to rest, as a solar panel's nights do; else NaN."""
    values, n = filled(series.values), len(series.values)
    found = Opinion(np.full(trials.targets.shape, np.nan), np.full(series.horizon, np.nan))
    _, kinds, counts = np.unique(values, return_inverse=True, return_counts=True)
    share = counts[kinds] / n
    for period in series.periods if counts.max() >= _LEAST_RUN else ():
        turns = -(-n // period)
        same = np.zeros(turns * period, bool)
        same[period:n] = (values[period:] == values[:-period]) & ~np.isnan(series.values[period:])
        turn = np.arange(turns)[:, None]
        began = np.maximum.accumulate(np.where(same.reshape(turns, period), 0, turn), axis=0)
        run = (turn - began + 1).ravel()[:n]
        rests = (run >= _LEAST_RUN) & (share**run < _COINCIDENCE) & ((values == 0) | (share > _COMMON))
        steps = trials.steps, np.arange(1, series.horizon + 1)
        for part, latest, step in zip(found, _last_visits(series, trials, period), steps, strict=True):
            latest = latest.clip(0)
            np.copyto(part, values[latest], where=rests[latest] & (step <= run[latest] * period))
    return found
