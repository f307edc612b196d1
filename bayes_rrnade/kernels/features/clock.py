"""Cycles: the day and the week by the clock, and a period counted in rows.

A cycle is cut into phases, and each column keeps a running mean for each phase. Phases follow the clock,
not the row count, so gaps do not shift them.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import inline, kernel
from ..runtime.numerics import fill, median
from ..runtime.records import Array3, Ints, Matrix, Vector

DAY, WEEK = 86_400.0, 604_800.0
_MOST_PHASES = {DAY: 288, WEEK: 672}
_RATE = 0.25  # Weight of the latest visit in a phase's mean.
_GAPS = 9  # The sampling step is the median of so many gaps between rows.
LAST_TIME, STEP, GAPS_SEEN = range(3)  # Entries of `Clock.status`.


class Clock(NamedTuple):
    timed: int  # The first so many cycles are in seconds, the rest in rows.
    length: Vector  # [cycles] Of those in seconds.
    start: Ints  # [cycles + 1] Each cycle's stretch of `profile`.
    phases: Ints  # [cycles] 0 until the sampling step is known, and for a cycle shorter than two steps.
    gaps: Vector
    status: Vector  # The last time, the sampling step, the number of gaps.
    profile: Matrix  # [columns, all phases] NaN where never visited.
    visit: Array3  # [columns, cycles, 3] The phase now being visited, and the sum and count of its values.


def new_clock(timed: bool, counted: list[int], columns: int) -> Clock:
    lengths = [DAY, WEEK] * timed
    sizes = [_MOST_PHASES[length] for length in lengths]
    start = np.cumsum([0, *sizes, *counted])
    return Clock(
        timed=len(lengths),
        length=np.array(lengths + counted, float),
        start=start,
        phases=np.array([0] * len(lengths) + counted, np.int64),
        gaps=np.zeros(_GAPS),
        status=np.array([np.nan, 0.0, 0.0]),
        profile=np.full((columns, start[-1]), np.nan),
        visit=np.zeros((columns, len(start) - 1, 3)),
    )


@inline
def now(c: Clock, time: float) -> float:
    """A row with no time comes one step after the last."""
    return c.status[0] + c.status[1] if math.isnan(time) else time


@inline
def turn(c: Clock, cycle: int, time: float, row: int) -> float:
    """How far through the cycle a row is, from 0 to 1; NaN with no time to go by."""
    if cycle < c.timed:
        return (time / c.length[cycle]) % 1.0
    return (row / c.phases[cycle]) % 1.0 if c.phases[cycle] else np.nan


@kernel
def phase(c: Clock, cycle: int, time: float, row: int) -> int:
    """The row's place in `profile`, or -1. Rounding at a quarter keeps whole and half steps off the edges."""
    position = turn(c, cycle, time, row)
    if c.phases[cycle] == 0 or math.isnan(position):
        return -1
    return c.start[cycle] + int(position * c.phases[cycle] + 0.26) % c.phases[cycle]


@kernel
def seasonal(c: Clock, j: int, cycle: int, at: int, last: float) -> tuple[float, float]:
    """The usual move into phase `at`, and how far the last value fell short of its own phase's mean."""
    if at < 0 or c.visit[j, cycle, 2] == 0:
        return 0.0, 0.0
    coming, previous = c.profile[j, at], c.profile[j, int(c.visit[j, cycle, 0])]
    if math.isnan(coming) or math.isnan(previous):
        return 0.0, 0.0
    return coming - previous, previous - last


@kernel
def usual(c: Clock, j: int, phases: np.ndarray) -> float:
    """Column j's mean at its phase of the first cycle that has phases."""
    for at in phases:
        if at >= 0:
            return c.profile[j, int(at)]
    return np.nan


@kernel
def remember(c: Clock, j: int, cycle: int, at: int, value: float) -> None:
    """A visit enters its phase's mean only once it is over, so the mean is always of earlier cycles."""
    visit = c.visit[j, cycle]
    if at < 0:
        return
    if at != visit[0] and visit[2] > 0:
        mean, old = visit[1] / visit[2], c.profile[j, int(visit[0])]
        c.profile[j, int(visit[0])] = mean if math.isnan(old) else old + _RATE * (mean - old)
        visit[1] = visit[2] = 0.0
    visit[0] = at
    visit[1] += value
    visit[2] += 1


@kernel
def set_period(c: Clock, cycle: int, rows: int) -> None:
    """Start a cycle afresh, at a new length."""
    c.phases[cycle] = rows
    for j in range(len(c.profile)):
        fill(c.profile[j, c.start[cycle] : c.start[cycle + 1]], np.nan)
        fill(c.visit[j, cycle], 0.0)


@kernel
def tick(c: Clock, time: float) -> None:
    gap, known = time - c.status[0], int(c.status[2])
    c.status[0] = time
    if gap > 0 and known < _GAPS:
        c.gaps[known] = gap
        c.status[1], c.status[2] = median(c.gaps[: known + 1]), known + 1
        for cycle in range(c.timed if known + 1 == _GAPS else 0):
            phases = min(c.length[cycle] / c.status[1] + 0.5, c.start[cycle + 1] - c.start[cycle])
            c.phases[cycle] = int(phases) if phases >= 2 else 0
