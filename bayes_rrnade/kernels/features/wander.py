"""How far each column has been seen to wander in a given time: a variogram at eight lags.

    V(k) = E[(x(t + k) - x(t) - k·drift)²]        k in sampling steps

After a gap of k steps a prediction's variance grows by trust·(V(k) - V(1)). That is nothing for white noise,
and k - 1 steps' worth for a random walk. `trust` is learned from the gaps themselves, since a regular one,
such as a night, may be predicted far better.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import kernel
from ..runtime.records import Array3, Vector
from ..runtime.simd import LANES, if_less, load, minimum, store, zeros

_RATIO = 4.0  # Between one lag and the next: they run from 1 step to 16,384.
_VALUE, _TIME, _SQUARE, _SAMPLES = range(4)  # Entries of `Wander.lags`: where a stretch began, and V.
_MEMORY = 64  # Stretches, or gaps, over which an estimate is averaged.
_LEAST_SAMPLES = 4  # A lag with fewer is extrapolated from shorter ones.
_CAUTION = 4.0  # V from n stretches counts 1 + 4/n times, as a Student t would widen it.
_PRIOR_GAPS = 4.0  # The weight of the starting trust of 1.
_HASTE = 2.0  # That start fades as 1/gaps², not as 1/gaps.
_LEAST_TRUST, _MOST_SURPRISE = 1e-4, 9.0  # One gap raises the trust as an error of 3 scales at most would.
# Under that trust the gaps are evidently a habit, such as weekends. Only about so many latest then count,
# so that the starting trust, which may be a thousand times too much, dies out.
_HABIT, _HABIT_MEMORY = 0.3, 12.0


class Wander(NamedTuple):
    lags: Array3  # [columns, 4, 8]
    trust: Vector  # [columns]
    gaps: Vector  # [columns] The weight of those that taught the trust.
    grid: Vector  # [8] The lags, in steps.


def new_wander(columns: int) -> Wander:
    lags = zeros(columns, 4, LANES)
    lags[:, _TIME] = -math.inf
    return Wander(lags, np.ones(columns), np.zeros(columns), _RATIO ** np.arange(LANES))


@kernel
def note(w: Wander, j: int, value: float, time: float, step: float, drift: float) -> None:
    """End each stretch that has lasted its lag, and begin the next. One of twice its lag is not counted."""
    own, lag = w.lags[j], load(w.grid, 0)
    elapsed = minimum((time - load(own, _TIME)) / step, 4 * lag)
    due = if_less(lag - 0.5, elapsed, 1.0, 0.0)
    counted = if_less(elapsed, 2 * lag - 0.5, due, 0.0)
    samples = minimum(load(own, _SAMPLES) + counted, _MEMORY)
    move, square = value - load(own, _VALUE) - drift * elapsed, load(own, _SQUARE)
    store(if_less(0.0, counted, square + (move * move - square) / samples, square), own, _SQUARE)
    store(samples, own, _SAMPLES)
    store(if_less(0.0, due, value, load(own, _VALUE)), own, _VALUE)
    store(if_less(0.0, due, time, load(own, _TIME)), own, _TIME)


@kernel
def break_off(w: Wander, j: int) -> None:
    """Count none of the stretches under way: the column has leapt for some other reason."""
    store(-math.inf, w.lags, j, _TIME)


@kernel
def clear(w: Wander, j: int) -> None:
    break_off(w, j)
    store(0.0, w.lags, j, _SQUARE)
    store(0.0, w.lags, j, _SAMPLES)


@kernel
def excess(w: Wander, j: int, steps: float) -> float:
    """V(steps) - V(1), by a power law of exponent 0 to 1 through the nearest lags that are known."""
    own, below = w.lags[j], 0
    while below + 1 < LANES and own[_SAMPLES, below + 1] >= _LEAST_SAMPLES and w.grid[below + 1] <= steps:
        below += 1
    inside = below + 1 < LANES and own[_SAMPLES, below + 1] >= _LEAST_SAMPLES
    near, far = (below, below + 1) if inside else (max(below - 2, 0), below)
    if own[_SQUARE, near] == 0:
        return own[_SQUARE, far]
    power = 1.0
    if far > near:
        power = math.log(own[_SQUARE, far] / own[_SQUARE, near]) / math.log(w.grid[far] / w.grid[near])
    power = min(max(power, -2.0), 2.0) if inside else min(max(power, 0.0), 1.0)
    square = own[_SQUARE, below] * (steps / w.grid[below]) ** power
    return max(square - own[_SQUARE, 0], 0.0) * (1 + _CAUTION / max(own[_SAMPLES, far], 1.0))


@kernel
def judge(w: Wander, j: int, square: float, usual: float, wandered: float) -> None:
    """Move the trust towards (`square` - `usual`)/`wandered`: a gap's squared error, less the usual variance.

    A gap counts by the share of its variance that was put down to wandering, squared.
    """
    expected = usual + w.trust[j] * wandered
    weight = (wandered / (usual + wandered)) ** 2
    w.gaps[j] = min(w.gaps[j] + weight, _HABIT_MEMORY if w.trust[j] < _HABIT else _MEMORY)
    shown = (min(square, _MOST_SURPRISE * expected) - usual) / wandered
    rate = _HASTE * weight / (_PRIOR_GAPS + w.gaps[j])
    w.trust[j] = max(w.trust[j] + rate * (shown - w.trust[j]), _LEAST_TRUST)
