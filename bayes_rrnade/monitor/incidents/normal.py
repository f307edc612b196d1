"""A column's normal: what it has done in quiet times, without lags, so that it does not follow a fault.

Eight lanes each smooth the column, and compare that with a baseline:

    near   three lanes against the last 20 or 140 rows, which see a jump on a wandering column
    far    three against the last 1,500 or so, which see a creep out of the usual range
    cycle  two on the distance from the column's `bands`, which see a noon that looks like a night

A lane's limit on each side is a multiple of the largest deviation that it has met in quiet times, so it
assumes no distribution. Its level is deviation / limit. Extremes wait a block before they count, and those
of an excursion never do, so a fault raises no limit.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.features.scaling import NEGLIGIBLE
from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.numerics import clamp, fill
from ...kernels.runtime.records import Array3, Matrix
from ...kernels.runtime.simd import (
    LANES,
    Lanes,
    absolute,
    if_less,
    load,
    maximum,
    minimum,
    pack,
    splat,
    store,
    zeros,
)

# The lanes. Each kind has a quick one, by which an excursion is seen to end.
RAW, NEAR, NEAR_SLOW, FAR, FAR_SLOW, FAR_SLOWEST, CYCLE, CYCLE_SLOW = range(LANES)
UP, DOWN = range(2)  # Sides. A field of both takes two places.
# Fields of `Normal.lanes`: the smoothed value, its baseline and the mean distance between them; then by side
# the largest deviation of this block, of the last, and of quiet times, and the limit.
SMOOTH, BASE, _TYPICAL, _THIS_BLOCK, _LAST_BLOCK, _EXTREME, LIMIT, _FIELDS = 0, 1, 2, 3, 5, 7, 9, 11
# Entries of `Normal.status`: values seen, those with a band, and those since the near lanes were placed anew;
# the last value; the usual size of a move that is not 0, and the count of such moves; the slow mean and
# variance; the variance about the slow near baseline; the level and size of move just now; recent excursions.
AGE, CYCLE_AGE, _SETTLED, _LAST, _UNIT, _MOVES, _MEAN, _VARIANCE, _NEAR_VARIANCE = range(9)
_RECENT_LEVEL, _RECENT_MOVE, _EXCURSIONS, _ENTRIES = range(9, 13)

WARM_UP = 100  # Values that a lane only learns from.
_BLOCK = 32  # Values. A fault that takes longer to pass a limit raises that limit as it goes.
_QUICK, _SLOW, _SLOWEST, _CYCLE_QUICK, _CYCLE_SLOW = 0.4, 0.12, 0.03, 0.5, 0.1  # A lane's weight on a value.
NEAR_ROWS, _SLOW_NEAR_ROWS, _FAR_ROWS = 20.0, 140.0, 1500.0  # The baselines' memories.
_TYPICAL_ROWS, _UNIT_MOVES, _VARIANCE_ROWS = 1000.0, 200.0, 12000.0  # And those of the sizes.
_LEVEL_RATE, _MOVE_RATE = 0.05, 0.01  # Of what a new normal starts from.

# The next figures were searched for on the labelled streams of docs/benchmarks-incidents.md, under the
# condition that generated quiet streams stay quiet. Larger ones page less.
# Each margin is a limit over its lane's extreme.
_RAW_MARGIN, _NEAR_MARGIN, _SLOW_MARGIN, _FAR_MARGIN, _CYCLE_MARGIN = 1.4, 1.3, 1.8, 2.3, 2.3
_NEAR_FLOOR, _FAR_FLOOR = 7.5, 7.0  # Typical deviations, for a side on which little has happened.
_NEAR_YOUTH, _FAR_YOUTH = 53.0, 250.0  # Limits are 1 + youth/age times wider, since early extremes are low.
_NEAR_FADING, _FAR_FADING, _FADING_AGES = 20000.0, 16000.0, 3.0  # An extreme fades over so many rows or ages.
# A normal's extreme is about 4.5 typical deviations. Where it is more, the next may be larger still, and the
# limit grows by a power of the ratio.
_NORMAL_EXTREME, _HEAVIEST, _TAIL_POWER = 4.5, 4.0, 0.5
# A limit is at least what so many usual moves add up to. So a lone count is nothing, and a flag that has
# flipped is noticed on the fourth row.
_LEAST_MOVES, _MOST_MOVE = 3.5, 4.0  # One move counts for at most the second, in usual ones.
_LONE = 0.8  # A lone value must reach so many raw limits to pass that of a smoothed near lane.
_KEPT_LIMITS = 6.0  # The smoothed lanes take a value as at most so many raw limits out.
# And the baselines as at most so many. They learn the value that opens an incident, and must still be where
# the column returns to.
_LEARNED_LIMITS = 1.5
_OFTEN, _OFTEN_ROWS = 5.0, 1500.0  # More excursions than this in about so many rows are the column's nature.
_GUARD, _NEAR_GUARD = 12.0, 7100.0  # A squared z beyond which a value counts less in the two variances.
_WHILE_AWAY = 0.3  # And the weight of a value in an excursion.
_ROUNDING = 0.034  # Of a usual move, squared. The least variance about the near baseline.
_MOST_Z = 1e6  # Keeps squares finite.


class Normal(NamedTuple):
    lanes: Array3  # [columns, 11, 8]
    status: Matrix  # [columns, 12]


def new_normal(columns: int) -> Normal:
    return Normal(zeros(columns, _FIELDS, LANES), zeros(columns, _ENTRIES))


@inline
def by_kind(near: float, far: float, cycle: float) -> Lanes:
    return pack(near, near, near, far, far, far, cycle, cycle)


@inline
def _smoothing() -> Lanes:
    return pack(1.0, _QUICK, _SLOW, _QUICK, _SLOW, _SLOWEST, _CYCLE_QUICK, _CYCLE_SLOW)


@inline
def _ages(status: np.ndarray) -> Lanes:
    return maximum(by_kind(status[AGE], status[AGE], status[CYCLE_AGE]), splat(1.0))


@inline
def limit(n: Normal, j: int, side: int, lane: int) -> float:
    return n.lanes[j, LIMIT + side, lane]


@inline
def unit(n: Normal, j: int) -> float:
    return n.status[j, _UNIT]


@inline
def deviations(n: Normal, j: int) -> Lanes:
    return load(n.lanes, j, SMOOTH) - load(n.lanes, j, BASE)


@kernel
def clear(n: Normal, j: int) -> None:
    fill(n.status[j], 0.0)
    for field in range(_FIELDS):
        fill(n.lanes[j, field], 0.0)


@kernel
def _set_limits(n: Normal, j: int) -> None:
    """limit = max((1 + youth/age)·max(margin·extreme·tail, floor·typical), what a few usual moves give)"""
    lanes, status = n.lanes[j], n.status[j]
    youth = 1 + by_kind(_NEAR_YOUTH, _FAR_YOUTH, _FAR_YOUTH) / _ages(status)
    far, cycle = _FAR_MARGIN, _CYCLE_MARGIN
    margins = pack(_RAW_MARGIN, _NEAR_MARGIN, _SLOW_MARGIN, far, far, far, cycle, cycle)
    floor = by_kind(_NEAR_FLOOR, _FAR_FLOOR, _FAR_FLOOR) * load(lanes, _TYPICAL)
    least = maximum(_LEAST_MOVES * status[_UNIT] * _smoothing(), splat(NEGLIGIBLE))
    for side in (UP, DOWN):
        limits = lanes[LIMIT + side]
        store(margins * load(lanes, _EXTREME + side), limits, 0)
        for lane in (RAW, NEAR):
            weight = lanes[_EXTREME + side, lane] / (_NORMAL_EXTREME * lanes[_TYPICAL, lane] + NEGLIGIBLE)
            limits[lane] *= min(max(weight, 1.0), _HEAVIEST) ** _TAIL_POWER
        store(maximum(youth * maximum(load(limits, 0), floor), least), limits, 0)
        limits[NEAR] = max(limits[NEAR], _LONE * _QUICK * limits[RAW])
        limits[NEAR_SLOW] = max(limits[NEAR_SLOW], _LONE * _SLOW * limits[RAW])
        limits[FAR], limits[CYCLE] = max(limits[FAR], limits[NEAR]), max(limits[CYCLE], 0.5 * limits[NEAR])


@kernel
def count(n: Normal, j: int, value: float, banded: bool, away: bool) -> None:
    """Count a value and its move. A constant's first move sets its unit: 1, if both are whole."""
    status = n.status[j]
    if not status[AGE]:
        status[_LAST] = status[_MEAN] = status[_RECENT_LEVEL] = value
        store(by_kind(value, value, 0.0), n.lanes, j, SMOOTH)
        store(by_kind(value, value, 0.0), n.lanes, j, BASE)
        _set_limits(n, j)
    move, status[_LAST] = abs(value - status[_LAST]), value
    status[AGE], status[_SETTLED] = status[AGE] + 1, status[_SETTLED] + 1
    status[CYCLE_AGE] = status[CYCLE_AGE] + 1 if banded else 0.0
    status[_RECENT_LEVEL] += _LEVEL_RATE * (value - status[_RECENT_LEVEL])
    status[_RECENT_MOVE] += _MOVE_RATE * (move - status[_RECENT_MOVE])
    if move > NEGLIGIBLE and not status[_UNIT]:
        whole = status[AGE] > WARM_UP and value == np.floor(value) and move == np.floor(move)
        status[_UNIT] = 1.0 if whole else move
        _set_limits(n, j)
    if move > NEGLIGIBLE and not away:
        status[_MOVES] = min(status[_MOVES] + 1, _UNIT_MOVES)
        status[_UNIT] += (min(move, _MOST_MOVE * status[_UNIT]) - status[_UNIT]) / (status[_MOVES] + 1)


@kernel
def place_near(n: Normal, j: int, value: float, weight: float) -> None:
    """Start the near lanes anew from `value`, which counts for `weight` rows."""
    n.status[j, _SETTLED] = weight
    for lane in range(FAR):
        n.lanes[j, SMOOTH, lane] = n.lanes[j, BASE, lane] = value


@inline
def _within(n: Normal, j: int, value: float, limits: float) -> float:
    """The value, at most so many raw `limits` out. So a lone spike soon fades, however large it is."""
    base, warm = n.lanes[j, BASE, RAW], n.status[j, AGE] > WARM_UP
    low, high = base - limits * limit(n, j, DOWN, RAW), base + limits * limit(n, j, UP, RAW)
    return min(max(value, low), high) if warm else value


@kernel
def smooth(n: Normal, j: int, value: float, outside: float, habitual: bool) -> tuple[Lanes, Lanes]:
    """Take in a value that lies `outside` its band by so much. Returns the lanes' levels, up and down.

    The far lanes do not see a `habitual` value.
    """
    lanes, status, kept = n.lanes[j], n.status[j], _within(n, j, value, _KEPT_LIMITS)
    if status[CYCLE_AGE] > WARM_UP:
        outside = min(max(outside, -2 * limit(n, j, DOWN, CYCLE)), 2 * limit(n, j, UP, CYCLE))
    far = lanes[BASE, FAR] if habitual else kept
    rates, smoothed = maximum(_smoothing(), by_kind(1 / status[_SETTLED], 0.0, 0.0)), load(lanes, SMOOTH)
    smoothed += rates * (pack(value, kept, kept, far, far, far, outside, outside) - smoothed)
    store(smoothed, lanes, SMOOTH)
    lanes[SMOOTH, RAW] = value  # Exactly: the difference from a far larger value would round it away.
    apart = deviations(n, j)
    store(maximum(load(lanes, _THIS_BLOCK + UP), apart), lanes, _THIS_BLOCK + UP)
    store(maximum(load(lanes, _THIS_BLOCK + DOWN), -apart), lanes, _THIS_BLOCK + DOWN)
    sure = by_kind(status[_SETTLED] / (status[_SETTLED] + 1), 1.0, 1.0)
    apart = if_less(splat(float(WARM_UP)), _ages(status), sure * apart, splat(0.0))
    most = splat(_MOST_Z)
    return minimum(apart / load(lanes, LIMIT + UP), most), minimum(-apart / load(lanes, LIMIT + DOWN), most)


@kernel
def standardise(n: Normal, j: int, value: float, away: bool) -> tuple[float, float]:
    """The value's z about the slow mean and about the slow near baseline. Learns both variances, guarded."""
    status, age = n.status[j], n.status[j, AGE]
    rate, warm, grain = max(1 / _VARIANCE_ROWS, 1 / age), age > WARM_UP, status[_UNIT] ** 2
    far, near = value - status[_MEAN], value - n.lanes[j, BASE, NEAR_SLOW]
    spread = math.sqrt(status[_VARIANCE] + grain / age) + NEGLIGIBLE
    scale = math.sqrt(status[_NEAR_VARIANCE] + grain * (_ROUNDING + 1 / age)) + NEGLIGIBLE
    z, near_z = clamp(far / spread, _MOST_Z), clamp(near / scale, _MOST_Z)
    weight = rate * (_GUARD / max(z * z, _GUARD) if warm else 1.0) * (_WHILE_AWAY if away else 1.0)
    far = z * spread if warm else far
    status[_MEAN] += weight * far
    status[_VARIANCE] += weight * (far * far - status[_VARIANCE])
    if not away:
        square = min(near_z * near_z, _NEAR_GUARD) * scale * scale if warm else near * near
        status[_NEAR_VARIANCE] += rate * (square - status[_NEAR_VARIANCE])
    return z, near_z / (1 + _NEAR_YOUTH / age) if warm else 0.0


@kernel
def _end_block(n: Normal, j: int) -> None:
    lanes, status, ages = n.lanes[j], n.status[j], _ages(n.status[j])
    warm_up = splat(float(WARM_UP))
    memory = minimum(by_kind(_NEAR_FADING, _FAR_FADING, _FAR_FADING), _FADING_AGES * maximum(ages, warm_up))
    for side in (UP, DOWN):
        latest = load(lanes, _THIS_BLOCK + side)
        counted = maximum(load(lanes, _LAST_BLOCK + side), if_less(warm_up, ages, splat(0.0), latest))
        store(maximum(load(lanes, _EXTREME + side) * (1 - _BLOCK / memory), counted), lanes, _EXTREME + side)
        store(latest, lanes, _LAST_BLOCK + side)
        store(splat(0.0), lanes, _THIS_BLOCK + side)
    status[_EXCURSIONS] *= 1 - _BLOCK / _OFTEN_ROWS
    _set_limits(n, j)


@kernel
def learn(n: Normal, j: int, value: float, habitual: bool) -> None:
    """Learn from a quiet value that `smooth` has taken in."""
    lanes, status, ages = n.lanes[j], n.status[j], _ages(n.status[j])
    size, typical = absolute(deviations(n, j)), load(lanes, _TYPICAL)
    widest = maximum(load(lanes, LIMIT + UP), load(lanes, LIMIT + DOWN))
    size = if_less(splat(float(WARM_UP)), ages, minimum(size, widest), size)
    store(typical + (size - typical) / minimum(ages, splat(_TYPICAL_ROWS)), lanes, _TYPICAL)
    quick, slow = 1 / min(NEAR_ROWS, status[_SETTLED]), 1 / min(_SLOW_NEAR_ROWS, status[_SETTLED])
    far, base = 0.0 if habitual else 1 / min(_FAR_ROWS, status[AGE]), load(lanes, BASE)
    store(
        base + pack(quick, quick, slow, far, far, far) * (_within(n, j, value, _LEARNED_LIMITS) - base),
        lanes,
        BASE,
    )
    if int(status[AGE]) % _BLOCK == 0 or status[AGE] == WARM_UP or status[CYCLE_AGE] == WARM_UP:
        _end_block(n, j)


@kernel
def _resume(n: Normal, j: int, level: float, weight: float) -> None:
    """Go on from `level`, with no trace of the excursion in what is smoothed or waiting to count."""
    lanes = n.lanes[j]
    place_near(n, j, level, weight)
    for lane in range(FAR, CYCLE):
        low, high = -lanes[_EXTREME + DOWN, lane], lanes[_EXTREME + UP, lane]
        lanes[SMOOTH, lane] = lanes[BASE, lane] + min(max(level - lanes[BASE, lane], low), high)
    lanes[SMOOTH, CYCLE_SLOW] = 0.0
    for field in range(_THIS_BLOCK, _EXTREME):
        store(splat(0.0), lanes, field)
    _set_limits(n, j)


@kernel
def _count_extremes(lanes: np.ndarray) -> None:
    for side in (UP, DOWN):
        store(maximum(load(lanes, _EXTREME + side), load(lanes, _THIS_BLOCK + side)), lanes, _EXTREME + side)


@kernel
def recover(n: Normal, j: int) -> None:
    """An excursion has ended. Its extremes count only if the column makes them all the time."""
    lanes = n.lanes[j]
    n.status[j, _EXCURSIONS] += 1
    if n.status[j, _EXCURSIONS] > _OFTEN:
        _count_extremes(lanes)
    _resume(n, j, lanes[SMOOTH, NEAR], 1 / _QUICK)


@kernel
def abandon(n: Normal, j: int) -> None:
    """The values have stopped during an excursion. Those that come next meet the old normal."""
    _resume(n, j, n.lanes[j, BASE, NEAR_SLOW], NEAR_ROWS)


@kernel
def accept(n: Normal, j: int, outside: float, spiky: bool) -> None:
    """An excursion has lasted: its level and its roughness join the normal, and if `spiky` its extremes."""
    lanes, status, level = n.lanes[j], n.status[j], n.status[j, _RECENT_LEVEL]
    if spiky:
        _count_extremes(lanes)
    apart = by_kind(0.0, level - lanes[BASE, FAR], outside)
    rougher = by_kind(max(status[_RECENT_MOVE] / (status[_UNIT] + NEGLIGIBLE), 1.0), 1.0, 1.0)
    store(maximum(load(lanes, _EXTREME + UP) * rougher, apart), lanes, _EXTREME + UP)
    store(maximum(load(lanes, _EXTREME + DOWN) * rougher, -apart), lanes, _EXTREME + DOWN)
    status[_MEAN], status[_VARIANCE] = level, max(status[_VARIANCE], status[_RECENT_MOVE] ** 2)
    status[_NEAR_VARIANCE] = max(status[_NEAR_VARIANCE], status[_RECENT_MOVE] ** 2)
    _resume(n, j, level, 1 / _LEVEL_RATE)
