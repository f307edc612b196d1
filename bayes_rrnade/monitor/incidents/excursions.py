"""One column's excursions from its `normal`: how far out it is, and when it is back or has settled."""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.numerics import fill
from ...kernels.runtime.records import Array3, Matrix
from ...kernels.runtime.simd import LANES, largest, load, maximum, splat, store, zeros
from ..events import NEW_NORMAL, NO_DATA, RECOVERED
from . import bands, normal
from .bands import Bands, Place
from .normal import AGE, BASE, CYCLE, CYCLE_AGE, DOWN, FAR, NEAR, NEAR_SLOW, RAW, UP, WARM_UP, Normal, limit

QUIET, UNREPORTED, REPORTED = range(3)  # An excursion that the user's rules exclude is guarded all the same.
GOING = -1  # In place of a reason why an excursion ended.
DIRECTION, LEAST = range(2)  # Entries of `Excursions.rules`: 1, -1 or 0 for both; the smallest deviation.
# Entries of `Excursions.status`. One of the three states. The lane and side that began the excursion, half
# its deviation then, its values so far, those that were away, and the calm ones that it ends in. The smoothed
# square of the near z. The values that were offered, the row of the last, and the longest absence before it.
STATE, _LANE, _SIDE, _HALF, _LENGTH, _AWAY, _CALM, SHOCK = range(8)
_OFFERED, _SEEN_AT, _LONGEST_ABSENCE, _ENTRIES = range(8, 12)
# Entries of a line of `Excursions.work`, which describes the row in hand. The highest level of any lane; that
# lane and its side. The level that the rules allow, of any lane and of the quick near ones. The square of
# its z, if allowed. The value, and what was expected. Why the excursion ended in this row.
ANY_LEVEL, _TOP_LANE, _TOP_SIDE, LEVEL, JUMP, SQUARE, VALUE, EXPECTED, ENDED, _WIDTH = range(10)
_ALLOWED = 2  # The line of `Excursions.levels` after those of the two sides.

_IGNORED = 8  # A column's first values, which are often those of a device that is starting up.
_FEWEST_FOR_REACH, _WARM_UP_REACH = 8, 50.0  # After so many, a warm-up value counts as so many moves at most.
_TRAIL = 32  # Values that are kept to date an excursion's start.
# A band excuses a value if it reaches this share of a limit beyond the baseline, and the value lies within
# it, give or take a share of that reach and of the raw limit.
_HABIT_REACH, _HABIT_SLACK, _HABIT_NOISE = 0.6, 0.25, 0.5
# Where the cycle's limit is under this share of the far one, the band says what is normal.
_SHARP_CYCLE = 0.4
_HOLD = 0.68  # A column is still away at this share of its limit: hysteresis.
# It is back after so many calm values, plus a share of those for which it was away.
_CALM_VALUES, _CALM_SHARE = 15.0, 0.04
# It has a new normal after as many values as it had shown before, within these bounds.
_LEAST_LASTING, _MOST_LASTING = 200.0, 1000.0
# It has no data after so many rows, and times its longest pause.
_LEAST_ABSENCE, _ABSENCE_FACTOR = 100.0, 3.0
# One value adds at most their product to the shock, so that no lone spike opens an incident that way.
_SHOCK_RATE, _MOST_SHOCK = 0.25, 740.0


class Excursions(NamedTuple):
    rules: Matrix  # [columns, 2]
    status: Matrix  # [columns, 11]
    trail: Array3  # [columns, 2, _TRAIL] Rings of the latest values and of their rows.
    normal: Normal
    bands: Bands
    work: Matrix  # [columns, 9]
    levels: Matrix  # [3, 8] Scratch space for one column's lanes.


def new_excursions(rules: np.ndarray, cycles: int) -> Excursions:
    d = len(rules)
    parts = normal.new_normal(d), bands.new_bands(d, cycles)
    return Excursions(
        rules, zeros(d, _ENTRIES), zeros(d, 2, _TRAIL), *parts, zeros(d, _WIDTH), zeros(3, LANES)
    )


@inline
def _sign(side: int) -> int:
    return 1 - 2 * side


@kernel
def _excuses(n: Normal, j: int, value: float, high: float, low: float) -> tuple[bool, bool]:
    """Whether a band accounts for the value's distance from the near baseline, and from the far one."""
    near, far = n.lanes[j, BASE, RAW], n.lanes[j, BASE, FAR]
    side, far_side = int(value <= near), int(value <= far)
    reach, far_reach = near - low if side else high - near, far - low if far_side else high - far
    above = value - high - _HABIT_NOISE * limit(n, j, UP, RAW)
    beyond = max(above, low - value - _HABIT_NOISE * limit(n, j, DOWN, RAW))
    raw = limit(n, j, side, RAW)
    jumped = reach > _HABIT_REACH * raw and abs(value - near) > _HABIT_NOISE * raw
    stays = far_reach > _HABIT_REACH * (
        limit(n, j, far_side, FAR) + _HABIT_NOISE * limit(n, j, far_side, RAW)
    )
    return jumped and beyond < _HABIT_SLACK * reach, stays and beyond < _HABIT_SLACK * far_reach


@kernel
def _follows_band(n: Normal, j: int, side: int) -> bool:
    sharp = limit(n, j, side, CYCLE) < _SHARP_CYCLE * limit(n, j, side, FAR)
    return n.status[j, CYCLE_AGE] > WARM_UP and sharp


@kernel
def _is_away(e: Excursions, j: int, jump: float, span: float) -> bool:
    """By the quick lane of the kind that saw it leave, or by a new `jump`.

    The near baseline stands still meanwhile, so its limit widens as a walk would, up to the far one.
    """
    n, status = e.normal, e.status[j]
    lane, side = int(status[_LANE]), int(status[_SIDE])
    banded = _follows_band(n, j, side)
    quick = CYCLE if banded or lane >= CYCLE else FAR if lane >= FAR else NEAR
    room = max(limit(n, j, side, FAR) / limit(n, j, side, NEAR), 1.0)
    wider = min(math.sqrt(1 + status[_LENGTH] / normal.NEAR_ROWS), room)
    needed = min(status[_HALF], _HOLD * limit(n, j, side, quick)) * (wider if quick == NEAR else 1.0)
    if status[STATE] == REPORTED:
        needed = max(needed, 0.5 * e.rules[j, LEAST] / span)
    apart = _sign(side) * (n.lanes[j, normal.SMOOTH, quick] - n.lanes[j, BASE, quick])
    return apart > needed or (jump > wider and not banded)


@kernel
def _go_on(e: Excursions, j: int, away: bool, outside: float) -> None:
    status, n = e.status[j], e.normal
    status[_LENGTH], status[_AWAY] = status[_LENGTH] + 1, status[_AWAY] + away
    status[_CALM] = 0.0 if away else status[_CALM] + 1
    lasting = min(max(n.status[j, AGE] - status[_LENGTH], _LEAST_LASTING), _MOST_LASTING)
    if status[_CALM] > _CALM_VALUES + _CALM_SHARE * status[_AWAY]:
        normal.recover(n, j)
        _end(e, j, RECOVERED)
    elif away and status[_LENGTH] >= lasting:
        normal.accept(n, j, outside, 2 * status[_AWAY] < status[_LENGTH])
        _end(e, j, NEW_NORMAL)


@kernel
def _end(e: Excursions, j: int, reason: int) -> None:
    status, line = e.status[j], e.work[j]
    line[ENDED] = reason if status[STATE] == REPORTED else GOING
    line[ANY_LEVEL] = line[LEVEL] = line[JUMP] = status[SHOCK] = 0.0
    status[STATE] = QUIET


@kernel
def pass_over(e: Excursions, j: int, row: int) -> None:
    """The row has no value to watch. An excursion that stays so has ended for want of data."""
    status = e.status[j]
    fill(e.work[j], 0.0)
    e.work[j, ENDED], status[SHOCK] = GOING, 0.0
    patience = max(_LEAST_ABSENCE, _ABSENCE_FACTOR * min(status[_LONGEST_ABSENCE], _MOST_LASTING))
    if status[STATE] != QUIET and row - status[_SEEN_AT] > patience:
        normal.abandon(e.normal, j)
        _end(e, j, NO_DATA)


@kernel
def restart(e: Excursions, j: int, row: int) -> None:
    """The column is measured in another way from now on, so it has a new normal to learn."""
    pass_over(e, j, row)
    if e.status[j, STATE] != QUIET:
        _end(e, j, NEW_NORMAL)
    normal.clear(e.normal, j)
    for cycle in range(e.bands.visits.shape[1]):
        bands.forget(e.bands, j, cycle)


@kernel
def _rank_lanes(e: Excursions, j: int, up: np.ndarray, down: np.ndarray) -> None:
    line = e.work[j]
    line[ANY_LEVEL] = 0.0
    for lane in range(len(up)):
        if max(up[lane], down[lane]) > line[ANY_LEVEL]:
            line[ANY_LEVEL], line[_TOP_LANE] = max(up[lane], down[lane]), lane
            line[_TOP_SIDE] = DOWN if down[lane] > up[lane] else UP


@kernel
def _admit(e: Excursions, j: int, row: int, value: float) -> float:
    """Note that a value has come. Returns it as it counts, or NaN if it does not."""
    status, n = e.status[j], e.normal
    if status[_OFFERED]:
        status[_LONGEST_ABSENCE] = max(status[_LONGEST_ABSENCE], row - status[_SEEN_AT])
    status[_OFFERED], status[_SEEN_AT] = status[_OFFERED] + 1, row
    at = int(status[_OFFERED]) % _TRAIL
    e.trail[j, 0, at], e.trail[j, 1, at] = value, row
    if _FEWEST_FOR_REACH <= n.status[j, AGE] < WARM_UP and normal.unit(n, j):
        base, reach = n.lanes[j, BASE, RAW], _WARM_UP_REACH * normal.unit(n, j)
        return min(max(value, base - reach), base + reach)
    return value if status[_OFFERED] > _IGNORED else np.nan


@kernel
def observe(e: Excursions, j: int, place: Place, row: int, value: float, shown: float, span: float) -> None:
    """Compare a value with the normal, fill the column's line of `work`, and learn the value if it is quiet.

    The user knows it as `shown`, which moves by `span` when the value moves by 1.
    """
    n, status, line, value = e.normal, e.status[j], e.work[j], _admit(e, j, row, value)
    if math.isnan(value):
        pass_over(e, j, row)
        return
    bands.note(e.bands, j, place, value, 0.0 if status[STATE] == QUIET else status[_LENGTH] + 1)
    outside, middle = bands.nearest(e.bands, j, place, value)
    away, jumps, stays = status[STATE] != QUIET, False, False
    normal.count(n, j, value, not math.isnan(outside), away)
    for cycle in range(len(place.bin)):
        high, low = bands.around(e.bands, j, place, cycle)
        if not math.isnan(high):
            near, far = _excuses(n, j, value, high, low)
            jumps, stays = jumps or near, stays or far
    if jumps and not away:
        normal.place_near(n, j, value, 1.0)
    habitual = jumps or stays
    outside = 0.0 if habitual or math.isnan(outside) else outside
    up, down = normal.smooth(n, j, value, outside, habitual)
    store(up, e.levels, UP)
    store(down, e.levels, DOWN)
    _rank_lanes(e, j, e.levels[UP], e.levels[DOWN])
    lane, side = int(status[_LANE] if away else line[_TOP_LANE]), int(line[_TOP_SIDE])
    banded = not math.isnan(middle) and (lane >= CYCLE or (away and _follows_band(n, j, side)))
    apart = span * (value - (middle if banded else n.lanes[j, BASE, lane if lane < CYCLE else FAR]))
    z, near_z = normal.standardise(n, j, value, away)
    wanted, counts = e.rules[j, DIRECTION], abs(apart) >= e.rules[j, LEAST] and not habitual
    allowed = maximum(up, down) if wanted == 0 else up if wanted > 0 else down
    store(maximum(allowed, splat(0.0)) * (1.0 if counts else 0.0), e.levels, _ALLOWED)
    line[LEVEL] = largest(load(e.levels, _ALLOWED))
    line[JUMP] = max(e.levels[_ALLOWED, RAW], e.levels[_ALLOWED, NEAR])
    line[SQUARE] = z * z if counts and wanted * z >= 0 else 0.0
    shock = min(near_z * near_z, _MOST_SHOCK) if counts and wanted * near_z >= 0 else 0.0
    line[VALUE], line[EXPECTED], line[ENDED] = shown, shown - apart, GOING
    status[SHOCK] += _SHOCK_RATE * (shock - status[SHOCK])
    if away:
        _go_on(e, j, not habitual and _is_away(e, j, line[JUMP], span), outside)
    else:
        normal.learn(n, j, value, habitual)


@kernel
def begin(e: Excursions, j: int, state: int) -> None:
    """The column, which was just observed, is away."""
    status, lane = e.status[j], int(e.work[j, _TOP_LANE])
    status[STATE], status[_LANE], status[_SIDE] = state, lane, e.work[j, _TOP_SIDE]
    status[_HALF] = 0.5 * abs(e.normal.lanes[j, normal.SMOOTH, lane] - e.normal.lanes[j, BASE, lane])
    status[_LENGTH] = status[_AWAY] = status[_CALM] = 0.0


@kernel
def first_row(e: Excursions, j: int) -> float:
    """The row from which the latest values lie nearer to the last one than to the slow near baseline."""
    values, rows, newest = e.trail[j, 0], e.trail[j, 1], int(e.status[j, _OFFERED])
    base = e.normal.lanes[j, BASE, NEAR_SLOW]
    half = 0.5 * (values[newest % _TRAIL] - base)
    since, best, gathered = rows[newest % _TRAIL], 0.0, 0.0
    for back in range(_TRAIL):
        at = (newest - back) % _TRAIL
        gathered += math.copysign(1.0, half) * (values[at] - base - half)
        if gathered > best:
            since, best = rows[at], gathered
    return since
