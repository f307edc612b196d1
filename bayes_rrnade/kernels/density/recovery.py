"""Spells of values from another world, such as an hour in the wrong unit, and the way back from them.

A *strange* value is far from its prediction and from all earlier values. It is scored, but teaches nothing
that lasts. If such values go on, the column warms up again *on probation*: its cycles, its records and its
old scales are set aside. Should it come back, they are as they were. If not, they are carried over to the new
level and unit, and carried back if it soon leaps home. A column that has had such a spell lately is taken as
it comes: that is how it behaves.
"""

import math
from typing import NamedTuple

import numpy as np

from ..features import extent
from ..features.extent import Extent
from ..features.scaling import Scaler, ready
from ..runtime.jit import inline, kernel
from ..runtime.records import Ints, Matrix

_FAR, _OUTSIDE = 12.0, 0.5  # Scales from the prediction, and ranges beyond the range.
_LEAST_VALUES = 100  # With fewer a range says less, and a value must lie further out by the ratio squared.
_LATELY = 3000  # Rows: two days of minutes, so that a nightly spell is learned on its second night.
PROBATION = 128  # Rows. Enough to measure the new scales.
_LEAP, _SURPRISE, _SETTLING = 5.0, 3.0, 40  # Steps, a z, and rows.
_AWAY, _WATCHED = 1.5, 4  # Likewise for a level that the regression has not yet followed.
_BACK = 0.25  # Ranges beyond the old range within which a value has come back.
_OTHER_UNIT = 3.0  # Steps that differ by less are in the same unit.
# Entries of `Recovery.aside`.
_LOW, _HIGH, _VALUES, _CENTRE, _SPREAD, _STEP, _COUNT, _ORIGIN, _RESOLUTION = range(9)
_VALUE_SUM, _USUAL_SUM, _PAIRS = range(3)  # Of `Recovery.sums`.
_UNIT, _OFFSET = range(2)  # Of `Recovery.carried`.


class Recovery(NamedTuple):
    """Arrays have one entry for each modelled column."""

    strange: Ints  # Values in a row.
    wary_from: Ints  # The row from which a spell is strange again.
    probation: Ints  # Rows left.
    settled_from: Ints  # The row from which the network has its full say again, after a leap.
    aside: Matrix  # [columns, 9] The extent and the scaler's entries before the spell.
    sums: Matrix  # [columns, 3] Over the probation: of the values, of their phases' old means, and rows.
    carried: Matrix  # [columns, 2] The a and b of the last carrying over; a is 0 if there is none to undo.


def new_recovery(columns: int) -> Recovery:
    counts = (np.zeros(columns, np.int64) for _ in range(4))
    return Recovery(*counts, *(np.zeros((columns, size)) for size in (9, 3, 2)))


@kernel
def is_strange(r: Recovery, j: int, e: Extent, s: Scaler, i: int, value: float, far: float, row: int) -> bool:
    """Judge and count a value `far` scales from its prediction. A spell lasts while it stays outside."""
    low, high = extent.ends(e, s, i)
    outside = ready(s, i) and extent.beyond(e, s, i, value) > _OUTSIDE * (high - low)
    begins = outside and far > _FAR and not r.strange[j] and not r.probation[j]
    margin = _OUTSIDE * (high - low) * (_LEAST_VALUES / max(s.count[i], 1)) ** 2
    if begins and extent.beyond(e, s, i, value) > margin and row >= r.wary_from[j]:
        aside = r.aside[j]
        aside[_LOW], aside[_HIGH], aside[_VALUES], aside[_ORIGIN] = low, high, e.values[i], s.origin[i]
        aside[_CENTRE], aside[_SPREAD], aside[_STEP] = s.centre[i], s.spread[i], s.step[i]
        aside[_COUNT], aside[_RESOLUTION] = s.count[i], s.resolution[i]
        r.strange[j], r.wary_from[j], r.carried[j, _UNIT] = 1, row + _LATELY, 0.0
    else:
        r.strange[j] = r.strange[j] + 1 if r.strange[j] and outside else 0
    return r.strange[j] > 0


@inline
def note_leap(r: Recovery, j: int, s: Scaler, i: int, value: float, jump: float, z: float, row: int) -> None:
    """A `jump` that came as a surprise `z` was a leap if the next `value` stays near, and is no repeat."""
    move = abs(value - s.raw[i])
    if move and abs(jump) > _LEAP * max(s.step[i], move) and z * math.copysign(1.0, jump) > _SURPRISE:
        r.settled_from[j] = row + _SETTLING


@inline
def stays_away(r: Recovery, j: int, away: float, move: float, step: float, z: float, row: int) -> bool:
    """Whether a value stays near the last, which was a surprise `z` and lies `away` from the prediction.

    The network's narrow component on the last value would explain it, and keep it from the regression.
    """
    stays = 0 < 2 * abs(move) < abs(away) and min(abs(away) / step, z * math.copysign(1.0, away)) > _AWAY
    if stays:
        r.settled_from[j] = max(r.settled_from[j], row + _WATCHED)
    return stays


@inline
def begin_probation(r: Recovery, j: int, e: Extent, s: Scaler, i: int) -> None:
    r.strange[j], r.probation[j] = 0, PROBATION
    e.values[i] = s.warmed[i] = s.streak[i] = 0
    r.sums[j, _VALUE_SUM] = r.sums[j, _USUAL_SUM] = r.sums[j, _PAIRS] = 0.0


@inline
def is_back(r: Recovery, j: int, value: float, far: float, row: int) -> bool:
    """Whether a value, `far` scales from its prediction, ends a spell. After probation, that takes a leap."""
    low, high = r.aside[j, _LOW], r.aside[j, _HIGH]
    away = r.probation[j] > 0 or (r.carried[j, _UNIT] > 0 and far > _FAR and row < r.wary_from[j])
    return away and max(value - high, low - value) < _BACK * (high - low)


@kernel
def come_back(r: Recovery, j: int, e: Extent, s: Scaler, i: int, value: float) -> None:
    """End the spell with the scales as they were before it."""
    aside, r.probation[j] = r.aside[j], 0
    e.low[i], e.high[i], e.values[i] = min(aside[_LOW], value), max(aside[_HIGH], value), int(aside[_VALUES])
    s.centre[i], s.spread[i], s.step[i] = aside[_CENTRE], aside[_SPREAD], aside[_STEP]
    s.count[i], s.origin[i], s.resolution[i] = int(aside[_COUNT]), aside[_ORIGIN], aside[_RESOLUTION]
    s.warmed[i], s.streak[i], s.gap[i] = s.warm.shape[1], 0, 0
    s.raw[i] = s.last[i] = s.before[i] = value


@kernel
def serve(r: Recovery, j: int, value: float, usual: float) -> bool:
    """Count a row of the probation, whose phase had the mean `usual`. Returns whether it was the last."""
    if not math.isnan(usual):
        r.sums[j, _VALUE_SUM] += value
        r.sums[j, _USUAL_SUM] += usual
        r.sums[j, _PAIRS] += 1
    r.probation[j] -= 1
    return not r.probation[j]


@kernel
def carry_over(r: Recovery, j: int, s: Scaler, i: int, means: np.ndarray) -> None:
    """m ← a·m + b for the cycles' `means`, where a is the ratio of the steps, and b matches the probation."""
    unit, pairs = s.step[i] / r.aside[j, _STEP], r.sums[j, _PAIRS]
    unit = 1.0 if 1 / _OTHER_UNIT < unit < _OTHER_UNIT else unit
    offset = (r.sums[j, _VALUE_SUM] - unit * r.sums[j, _USUAL_SUM]) / pairs if pairs else np.nan
    for at in range(len(means)):
        means[at] = unit * means[at] + offset
    r.carried[j, _UNIT], r.carried[j, _OFFSET] = unit, offset


@inline
def carried_unit(r: Recovery, j: int) -> float:
    return r.carried[j, _UNIT]


@kernel
def carry_back(r: Recovery, j: int, means: np.ndarray) -> bool:
    """Undo `carry_over`. Returns whether there had been one."""
    unit, r.carried[j, _UNIT] = r.carried[j, _UNIT], 0.0
    for at in range(len(means) if unit else 0):
        means[at] = (means[at] - r.carried[j, _OFFSET]) / unit
    return unit > 0
