"""Running, causal and robust location and scale of every column.

A column is *cold* until it has moved and shown `WARM_UP` values. Nothing is learned from a cold column, so
nothing that is learned depends on its units, or on one wild first value.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import inline, kernel
from ..runtime.numerics import clamp, median
from ..runtime.records import Ints, Matrix, Vector
from ..runtime.simd import (
    LANES,
    absolute,
    clip,
    if_equal,
    if_less,
    maximum,
    minimum,
    put,
    sqrt,
    take,
    where_less,
)

WARM_UP = 8  # Values. Enough for a median and a spread that one outlier cannot move.
MEMORY = 1000  # Rows over which centre, spread and step are averaged. They only put inputs in range.
# No density is narrower than this share of the smallest step seen in its column. It is about 1/√(2π), at
# which a normal's peak density times that step is 1: repeated values cannot buy unbounded density.
FLOOR = 0.4
# Values further out, in scales, are scored as they are but learned as if they were here. Less would limit
# an outlier's harm further, and clip more real moves.
REACH = 30.0
RESTART = 8  # After so many such values in a row the column has moved for good, and warms up again.
_MOST_SCALED = 6.0  # Spreads. Clips the network's inputs, far outside what a normal column reaches.
_MOST_PULL = 6  # Spreads, or steps. Likewise clips what one value adds to the running averages.
_SPREAD_PER_DEVIATION = 0.75  # The second largest of eight normal deviations is roughly 4/3 σ.
_CONSTANT_SPREAD = 1e-3  # A constant's spread shrinks as 1/count, to this share of its size.
# After a leap, the spread is at least the first share of the old step, unless under the second: a new unit.
_KEPT_STEP, _OTHER_UNIT = 0.5, 0.1
_SPIKE = 1e-6  # A move this much finer than any before shows that all a flat column knew was a spike.
_ROUNDING = 1e-15  # A smaller relative move is a few units in the last place of a float64.
NEGLIGIBLE = 1e-90  # Smaller sizes and moves count as 0.
LEAST_SCALE = 1e-95  # Stands in for a scale of 0. Its square and its inverse square are far within float64.


class Scaler(NamedTuple):
    """Every array has one entry for each slot of the row."""

    warm: Matrix  # [slots, WARM_UP] The first values.
    warmed: Ints  # How many of them there are.
    # Values since the warm-up began.
    count: Ints  # type: ignore[assignment]  # It hides tuple.count.
    streak: Ints  # Values in a row beyond reach.
    gap: Ints  # Rows since the last value.
    raw: Vector  # The last value, as it came.
    last: Vector  # The last two values, as they were learned or filled in.
    before: Vector
    origin: Vector  # A fixed point near the data, from which regressions measure.
    centre: Vector  # Running mean and standard deviation.
    spread: Vector
    step: Vector  # Root mean square of the change from row to row.
    resolution: Vector  # The smallest such change; 0 until there is one.


def new_scaler(slots: int) -> Scaler:
    counts = [np.zeros(slots, np.int64) for _ in range(4)]
    return Scaler(np.zeros((slots, WARM_UP)), *counts, *(np.zeros(slots) for _ in range(8)))


def start_indicator(s: Scaler, i: int) -> None:
    """A category's 0/1 indicator has known units, and needs no warm-up."""
    s.warmed[i] = s.count[i] = WARM_UP
    s.spread[i] = s.step[i] = FLOOR
    s.resolution[i] = 1.0


@inline
def ready(s: Scaler, i: int) -> bool:
    """Whether slot i has finished its warm-up."""
    return s.warmed[i] == WARM_UP


@inline
def scaled(s: Scaler, i: int, value: float) -> float:
    """(value - centre)/spread, clipped; 0 if the value is missing or the column is cold."""
    if math.isnan(value) or not ready(s, i):
        return 0.0
    return clamp((value - s.centre[i]) / s.spread[i], _MOST_SCALED)


@inline
def within_reach(s: Scaler, i: int, value: float) -> float:
    """The value, clipped to `REACH` spreads from the centre."""
    reach = REACH * s.spread[i]
    return min(max(value, s.centre[i] - reach), s.centre[i] + reach)


@kernel
def guess(s: Scaler, i: int) -> tuple[float, float]:
    """Mean and variance of a missing value, taking its column for a first-order autoregression.

    Such a column has step² = 2·spread²·(1 - φ), which gives its persistence φ. Then

        mean = centre + φ·(last - centre)        variance = spread²·(1 - φ^(2·(gap + 1)))
    """
    persistence = max(0.0, 1 - 0.5 * (s.step[i] / s.spread[i]) ** 2)
    mean = s.centre[i] + persistence * (s.last[i] - s.centre[i])
    return mean, s.spread[i] ** 2 * (1 - persistence ** (2.0 * (s.gap[i] + 1)))


@inline
def shift(s: Scaler, i: int, value: float) -> None:
    """Make `value` the last value, and the last the one before."""
    s.before[i] = s.last[i]
    s.last[i] = value


@kernel
def _warm_up(s: Scaler, i: int, value: float) -> None:
    """Take in a value of a cold column. Repeats of its first value do not count towards the warm-up.

    Centre on the median, and scale by the second largest deviation: one outlier moves neither. A column that
    warms up again keeps its old step meanwhile, since a few values may lie close together by chance.
    """
    if s.warmed[i] == 1 and (value == s.warm[i, 0] or s.resolution[i] == 0):
        s.count[i] += 1
    else:
        s.warm[i, s.warmed[i]] = value
        s.warmed[i] += 1
        s.count[i] = s.warmed[i]
    values = s.warm[i, : s.warmed[i]]
    centre, top, second = median(values), 0.0, 0.0
    for other in values:
        deviation = abs(other - centre)
        top, second = max(top, deviation), max(second, min(top, deviation))
    spread = max(_SPREAD_PER_DEVIATION * second, FLOOR * s.resolution[i])
    if len(values) == 1 or spread == 0:  # A constant has no scale but its size.
        spread = (abs(centre) if abs(centre) > NEGLIGIBLE else 1.0) * max(1 / s.count[i], _CONSTANT_SPREAD)
    if not ready(s, i) or spread > _OTHER_UNIT * s.step[i]:
        spread = max(spread, _KEPT_STEP * s.step[i])
    s.origin[i], s.centre[i], s.spread[i] = centre, centre, spread
    if ready(s, i):
        s.step[i] = spread
    s.last[i] = s.before[i] = within_reach(s, i, value)


@kernel
def absorb(s: Scaler, i: int, value: float, kept: float) -> bool:
    """Take in `value`, learning it as `kept`. Returns whether the column became ready, or cold again.

    With r = 1/min(count, MEMORY), and the clipped differences d = kept - centre and c = kept - last,

        centre += r·d        spread² ← (1 - r)·spread² + r·d²        step² ← (1 - r)·step² + r·c²
    """
    was_ready = ready(s, i)
    move = abs(value - s.raw[i]) if s.warmed[i] else 0.0
    s.streak[i] = s.streak[i] + 1 if was_ready and kept != value else 0
    restart = s.streak[i] == RESTART
    if move > _ROUNDING * abs(value) + NEGLIGIBLE:
        if s.spread[i] < s.resolution[i] and move < _SPIKE * s.resolution[i]:
            restart, s.step[i] = True, 0.0
        if s.resolution[i] == 0 or move < s.resolution[i]:
            s.resolution[i] = move
    s.raw[i], s.gap[i] = value, 0
    if restart:
        s.warmed[i] = s.streak[i] = 0
    if not ready(s, i):
        _warm_up(s, i, value)
        return ready(s, i) != was_ready
    s.count[i] += 1
    rate, least = 1 / min(s.count[i], MEMORY), FLOOR * s.resolution[i] + LEAST_SCALE
    deviation = clamp(kept - s.centre[i], _MOST_PULL * s.spread[i])
    change = clamp(kept - s.last[i], _MOST_PULL * s.step[i])
    s.centre[i] += rate * deviation
    s.spread[i] = max(math.sqrt((1 - rate) * s.spread[i] ** 2 + rate * deviation**2), least)
    s.step[i] = max(math.sqrt((1 - rate) * s.step[i] ** 2 + rate * change**2), least)
    shift(s, i, kept)
    return False


@kernel
def absorb_given(s: Scaler, i: int, value: float) -> bool:
    """`absorb` for a column that has no prediction of its own. `value` may be missing."""
    if not math.isnan(value):
        return absorb(s, i, value, within_reach(s, i, value))
    if ready(s, i):
        mean, _ = guess(s, i)
        shift(s, i, mean)
    s.gap[i] += 1
    return False


@kernel
def absorb_row(s: Scaler, x: np.ndarray) -> None:
    """`absorb_given` for every slot: eight at a time where the column is ready and its value is ordinary."""
    for i in range(0, len(s.count), LANES):
        value, centre, spread, resolution = (
            take(x, i),
            take(s.centre, i),
            take(s.spread, i),
            take(s.resolution, i),
        )
        raw, last, step, count = take(s.raw, i), take(s.last, i), take(s.step, i), take(s.count, i)
        move = absolute(value - raw)
        # 1 where `absorb` would only update the averages: no finer move, well within reach, and ready.
        usual = if_equal(move, 0.0, 1.0, if_less(move, resolution, 0.0, if_less(0.0, resolution, 1.0, 0.0)))
        usual = if_less(absolute(value - centre), (REACH - 1) * spread, usual, 0.0)
        usual = if_equal(take(s.warmed, i), WARM_UP, usual, 0.0)
        rate, least = 1 / minimum(count + 1, MEMORY), FLOOR * resolution + LEAST_SCALE
        deviation, change = clip(value - centre, _MOST_PULL * spread), clip(value - last, _MOST_PULL * step)
        wider = maximum(sqrt((1 - rate) * (spread * spread) + rate * (deviation * deviation)), least)
        longer = maximum(sqrt((1 - rate) * (step * step) + rate * (change * change)), least)
        put(count + usual, s.count, i)
        put(take(s.streak, i) * (1 - usual), s.streak, i)
        put(take(s.gap, i) * (1 - usual), s.gap, i)
        put(if_equal(usual, 1.0, value, raw), s.raw, i)
        put(if_equal(usual, 1.0, last, take(s.before, i)), s.before, i)
        put(if_equal(usual, 1.0, value, last), s.last, i)
        put(if_equal(usual, 1.0, centre + rate * deviation, centre), s.centre, i)
        put(if_equal(usual, 1.0, wider, spread), s.spread, i)
        put(if_equal(usual, 1.0, longer, step), s.step, i)
        others = where_less(usual, 1.0)
        for slot in range(i, min(i + LANES, len(s.count)) if others else 0):
            if others >> (slot - i) & 1:
                absorb_given(s, slot, x[slot])
