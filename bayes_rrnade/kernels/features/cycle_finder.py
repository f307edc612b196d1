"""Where there is no clock: keeps the stream's latest steps, and sets the clock by the cycles in them."""

import math
from typing import NamedTuple

import numpy as np

from ...series import cycles
from ..runtime.jit import inline, kernel
from ..runtime.numerics import clamp
from ..runtime.records import Ints, Matrix, Shorts, Vector
from . import clock
from .clock import Clock
from .scaling import WARM_UP

MOST_PHASES = 400  # Of each of the two cycles. They bound the state's size.
_ROWS = 4832  # Enough turns of a cycle of 1,500 rows.
_UNIT = 1 / 256  # Of a step, as it is stored.
# It looks at row 32, then four times while the rows double, and at least once in 4,096.
_FIRST_LOOK, _LOOKS_AN_OCTAVE, _LONGEST_WAIT = 32, 4, 4096
_MOST_MISSES = 6  # A cycle is dropped once it has been missed so much more often than found.
_SAME_CYCLE = 0.25  # A new period within this log ratio of an old one replaces it, though a place is free.


class Finder(NamedTuple):
    """Its arrays are empty if no cycle is sought."""

    steps: Shorts  # [_ROWS] A ring in which row r has the place r % _ROWS.
    misses: Ints  # [2] Of each cycle.
    vectors: Vector  # [_ROWS] Scratch: the sums of the steps.
    work: Matrix  # Scratch.


def new_finder(sought: bool) -> Finder:
    rows = _ROWS * sought
    return Finder(
        np.zeros(rows, np.int16), np.zeros(2 * sought, np.int64), np.zeros(rows), cycles.new_scratch(rows)
    )


@inline
def note(f: Finder, row: int, step: float) -> None:
    f.steps[row % _ROWS] = math.floor(clamp(step / _UNIT, 2.0**15 - 1) + 0.5)


@inline
def is_due(rows: int) -> bool:
    if rows < _FIRST_LOOK or rows % (_FIRST_LOOK // _LOOKS_AN_OCTAVE):
        return False
    wait = 1
    while wait < _LONGEST_WAIT and 2 * wait * _LOOKS_AN_OCTAVE <= rows:
        wait *= 2
    return rows % wait == 0


@inline
def _distance(c: Clock, cycle: int, period: float) -> float:
    return abs(math.log(period / c.period[cycle])) if c.phases[cycle] else _SAME_CYCLE


@kernel
def _take(f: Finder, c: Clock, cycle: int, period: float, row: int) -> bool:
    """Put what was found, if anything, in a cycle's place. Returns whether its means begin anew."""
    if c.phases[cycle] and cycles.alike(period, c.period[cycle]):
        f.misses[cycle] = max(f.misses[cycle] - 1, 0)
        clock.retune(c, cycle, period, row)
        return False
    f.misses[cycle] = _MOST_MISSES - 1 if period else min(f.misses[cycle] + 1, _MOST_MISSES)
    if not period and (f.misses[cycle] < _MOST_MISSES or not c.phases[cycle]):
        return False
    clock.set_period(c, cycle, period)
    return True


@kernel
def look(f: Finder, c: Clock, rows: int) -> bool:
    """Set the clock's two cycles after so many `rows`. Returns whether one has come or gone."""
    values, level = f.vectors[: min(rows - WARM_UP, _ROWS)], 0.0
    for t in range(len(values)):
        level += f.steps[(rows - len(values) + t) % _ROWS]
        values[t] = level
    first = cycles.strongest(values, f.work)
    second = cycles.another(values, first, f.work) if first else 0.0
    place = int(first > 0 and _distance(c, 1, first) < _distance(c, 0, first))
    return _take(f, c, place, first, rows) | _take(f, c, 1 - place, second, rows)
