"""Meters and counters: columns that nearly only ever move one way, and whose news is in their increments."""

from typing import NamedTuple

import numpy as np

from ...series import totals
from ..runtime.jit import inline, kernel
from ..runtime.records import Vector
from .scaling import MEMORY, NEGLIGIBLE, Scaler

_LEAST_MOVES = 15  # Of 16 that fade. Noise makes so many in a row once in 17!, and a random walk in 2¹⁵.
_LEAST_RESTS = 3  # After so many gaps without a move, gaps are taken for closing hours.
# A smaller difference of two moves is rounding: of single precision in the move, or of double in the value.
_ROUNDING_OF_MOVE, _ROUNDING_OF_VALUE = 1e-5, 1e-14
_direction, is_reset = inline(totals.direction), inline(totals.is_reset)


class Totals(NamedTuple):
    """Every array has one entry for each modelled column."""

    rises: Vector  # Counts of moves, over the last `MEMORY` or so.
    falls: Vector
    direction: Vector  # 1 or -1 for a running total; else 0.
    rate: Vector  # Its mean increment a step.
    move: Vector  # The last change, as it came.
    finest: Vector  # The smallest difference of two changes in a row; 0 until there is one.
    reset_at: Vector  # When it last went back to about zero, in steps; 0 for never.
    reset_after: Vector  # How long after the time before.
    regular: Vector  # 1 if that was as long as the last time.
    rests: Vector  # The latest gaps in a row through which it stood still.


def new_totals(columns: int) -> Totals:
    return Totals(*(np.zeros(columns) for _ in Totals._fields))


@inline
def is_total(t: Totals, j: int) -> bool:
    return t.direction[j] != 0


@kernel
def note_move(t: Totals, j: int, s: Scaler, slot: int, value: float) -> bool:
    """Count a column's move to `value`, before the scaler has it. Returns whether its kind has changed.

    The smallest move may be far coarser than the grid that values lie on. So the resolution also takes the
    distance from the value two rows back, and for a total, which never comes back, that of two increments.
    """
    move = value - s.raw[slot]
    least = _ROUNDING_OF_MOVE * abs(move) + _ROUNDING_OF_VALUE * abs(value) + NEGLIGIBLE
    back, bend = abs(move + t.move[j]), abs(move - t.move[j])
    if bend > least and (t.finest[j] == 0 or bend < t.finest[j]):
        t.finest[j] = bend
    if back > least:
        s.resolution[slot] = min(s.resolution[slot], back)
    t.move[j], before = move, t.direction[j]
    if move != 0:
        kept = 1 - 1 / MEMORY
        t.rises[j], t.falls[j] = kept * t.rises[j] + (move > 0), kept * t.falls[j] + (move < 0)
        t.direction[j] = _direction(t.rises[j], t.falls[j], _LEAST_MOVES, before != 0)
    if t.direction[j] and t.finest[j]:
        s.resolution[slot] = min(s.resolution[slot], t.finest[j])
    return t.direction[j] != before


@kernel
def note_reset(t: Totals, j: int, last: float, value: float, now: float) -> None:
    """Note the time `now`, in steps, if the total has fallen from `last` to nearly nothing."""
    if is_reset(last, value):
        after = now - t.reset_at[j] if t.reset_at[j] else 0.0
        t.regular[j] = after > 1 and abs(after - t.reset_after[j]) < 0.5
        t.reset_at[j], t.reset_after[j] = now, after


@kernel
def note_gap(t: Totals, j: int, move: float, skipped: float) -> None:
    """A total has rested if its `move` over a gap is nearer to one step's than to that of all the steps."""
    if move * t.rate[j] >= 0:
        t.rests[j] = t.rests[j] + 1 if abs(move) < (1 + skipped / 2) * abs(t.rate[j]) else 0.0


@kernel
def rests_in_gaps(t: Totals, j: int) -> bool:
    return is_total(t, j) and t.rests[j] >= _LEAST_RESTS


@kernel
def carried(t: Totals, j: int, last: float, now: float, skipped: float) -> float:
    """A total's expected move, apart from this row's increment: in `skipped` steps, or by a reset."""
    rate = 0.0 if t.rests[j] >= _LEAST_RESTS else t.rate[j]
    overdue = now - t.reset_at[j] - t.reset_after[j]
    if t.regular[j] and -0.5 < overdue < skipped + 0.5:
        return max(overdue, 0.0) * rate - last
    return skipped * rate


@inline
def note_increment(t: Totals, j: int, increment: float, count: int) -> None:
    """Average the increment a step into the rate. `count` is the number of values, this one included."""
    t.rate[j] += (increment - t.rate[j]) / min(max(count, 1), MEMORY)


@inline
def rebase(s: Scaler, slot: int, offset: float) -> None:
    """A total has leapt, and goes on from there. Move all that is measured from its level along with it."""
    s.last[slot] += offset
    s.before[slot] += offset
    s.origin[slot] += offset
    s.centre[slot] += offset
