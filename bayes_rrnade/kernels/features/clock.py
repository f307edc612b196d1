"""Cycles: the day and the week by the clock, and a period counted in rows.

A cycle is cut into phases, and each column keeps a running mean for each phase. Phases follow the clock,
not the row count, so gaps do not shift them.
"""

import math
from typing import NamedTuple

import numpy as np

from ...series import steps
from ..runtime.jit import inline, kernel
from ..runtime.numerics import fill, median
from ..runtime.records import Array3, Ints, Matrix, Vector

DAY, WEEK = 86_400.0, 604_800.0  # Seconds.
_MOST_PHASES = {DAY: 288, WEEK: 672}  # Five minutes and a quarter of an hour. They bound the state's size.
_FEWEST_PHASES = 2  # One phase would be no cycle.
PROFILE_RATE = 0.25  # Weight of the latest visit in a phase's mean. More adapts sooner, and keeps more noise.
_GAPS = steps.LATEST
_FEWEST_GAPS = 3  # Before a longer one counts as rows left out.
ROUNDING = 0.26  # Of a phase. Keeps times on whole and half steps well off the edges between phases.

LAST_TIME, STEP, GAPS_SEEN = range(3)  # Entries of `Clock.status`.
_PHASE, _SUM, _COUNT = range(3)  # Entries of `Clock.visit`.
_is_step = kernel(steps.is_step)


class Clock(NamedTuple):
    timed: int  # The first so many cycles are in seconds, the rest in rows.
    length: Vector  # [cycles] In seconds or rows. A counted cycle's present length is in `phases`.
    start: Ints  # [cycles + 1] Each cycle's stretch of `profile`.
    phases: Ints  # [cycles] 0 until the sampling step is known, and for a cycle shorter than two steps.
    gaps: Vector  # [_GAPS] A ring of the latest gaps between rows, in seconds.
    status: Vector  # The last time, the sampling step, the number of gaps.
    profile: Matrix  # [columns, all phases] NaN where never visited.
    visit: Array3  # [columns, cycles, 3] The phase now being visited, and the sum and count of its values.


def new_clock(timed: bool, counted: list[int], columns: int) -> Clock:
    """A day and a week if `timed`, then a cycle for each length in `counted`, in rows."""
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
    """The row's time. A row with none comes one sampling step after the last."""
    return c.status[LAST_TIME] + c.status[STEP] if math.isnan(time) else time


@kernel
def skipped(c: Clock, time: float) -> float:
    """The sampling steps that passed with no row before `time`. Jitter and long months count for none."""
    return _skipped_in(c, time - c.status[LAST_TIME])


@kernel
def just_skipped(c: Clock, time: float) -> float:
    """As `skipped`, once the row has passed; 0 if a later one has too."""
    gap = c.gaps[(int(c.status[GAPS_SEEN]) + _GAPS - 1) % _GAPS]
    return _skipped_in(c, gap) * (time == c.status[LAST_TIME])


@inline
def _skipped_in(c: Clock, gap: float) -> float:
    missed = gap / c.status[STEP] - 1 if c.status[GAPS_SEEN] >= _FEWEST_GAPS else 0.0
    return missed if missed > 0.5 else 0.0


@inline
def in_steps(c: Clock, time: float, row: int) -> float:
    """The time in sampling steps, or without one the row."""
    return time / c.status[STEP] if c.status[STEP] > 0 and not math.isnan(time) else float(row)


@inline
def turn(c: Clock, cycle: int, time: float, row: int) -> float:
    """How far through the cycle a row is, from 0 to 1; NaN with no time to go by."""
    if cycle < c.timed:
        return (time / c.length[cycle]) % 1.0
    return (row / c.phases[cycle]) % 1.0 if c.phases[cycle] else np.nan


@kernel
def phase(c: Clock, cycle: int, time: float, row: int) -> int:
    """The index of the row's phase along `Clock.profile`, or -1 if the cycle is not in use."""
    position = turn(c, cycle, time, row)
    if c.phases[cycle] == 0 or math.isnan(position):
        return -1
    return c.start[cycle] + int(position * c.phases[cycle] + ROUNDING) % c.phases[cycle]


@kernel
def seasonal(c: Clock, j: int, cycle: int, at: int, last: float) -> tuple[float, float]:
    """Column j's two regressors for a cycle: m[at] - m[previous], and m[previous] - last.

    m is the column's mean in each phase, and `previous` the phase of its `last` value. So they are the usual
    move into phase `at`, and how far the last value fell short of the usual. Both are 0 until m is known.
    """
    if at < 0 or c.visit[j, cycle, _COUNT] == 0:
        return 0.0, 0.0
    coming, previous = c.profile[j, at], c.profile[j, int(c.visit[j, cycle, _PHASE])]
    if math.isnan(coming) or math.isnan(previous):
        return 0.0, 0.0
    return coming - previous, previous - last


@kernel
def usual(c: Clock, j: int, phases: np.ndarray) -> float:
    """Column j's mean at the row's phase of the first cycle in use, or NaN. `phases` is [cycles]."""
    for at in phases:
        if at >= 0:
            return c.profile[j, int(at)]
    return np.nan


@kernel
def remember(c: Clock, j: int, cycle: int, at: int, value: float) -> None:
    """Add a value to the visit of phase `at`, a visit being a run of rows in one phase.

    When a visit ends, m ← m + rate·(its mean - m). So a phase's mean m is always of earlier cycles.
    """
    visit = c.visit[j, cycle]
    if at < 0:
        return
    if at != visit[_PHASE] and visit[_COUNT] > 0:
        mean, old = visit[_SUM] / visit[_COUNT], c.profile[j, int(visit[_PHASE])]
        c.profile[j, int(visit[_PHASE])] = mean if math.isnan(old) else old + PROFILE_RATE * (mean - old)
        visit[_SUM] = visit[_COUNT] = 0.0
    visit[_PHASE] = at
    visit[_SUM] += value
    visit[_COUNT] += 1


@kernel
def set_period(c: Clock, cycle: int, rows: int) -> None:
    """Start a cycle afresh with `rows` phases, which for a counted one is its length."""
    c.phases[cycle] = rows
    for j in range(len(c.profile)):
        fill(c.profile[j, c.start[cycle] : c.start[cycle + 1]], np.nan)
        fill(c.visit[j, cycle], 0.0)


@kernel
def leave(c: Clock, j: int) -> None:
    """Drop the visits that column j has under way."""
    for cycle in range(len(c.length)):
        fill(c.visit[j, cycle], 0.0)


@kernel
def tick(c: Clock, time: float) -> bool:
    """Note a row's time. Returns whether the sampling step has changed since the first gaps set it."""
    gap, known = time - c.status[LAST_TIME], int(c.status[GAPS_SEEN])
    c.status[LAST_TIME] = time
    if not gap > 0:
        return False
    c.gaps[known % _GAPS], c.status[GAPS_SEEN] = gap, known + 1
    changed = (
        known >= _GAPS and _is_step(gap, c.gaps) and not 1 / steps.ALIKE < gap / c.status[STEP] < steps.ALIKE
    )
    if known < _GAPS or changed:
        c.status[STEP] = median(c.gaps[: min(known + 1, _GAPS)])
    if known + 1 == _GAPS or changed:
        _cut_phases(c)
    return changed


@kernel
def _cut_phases(c: Clock) -> None:
    """Fit each timed cycle to the step. Phases that are finer than a new step still serve, and are kept."""
    for cycle in range(c.timed):
        phases = int(min(c.length[cycle] / c.status[STEP] + 0.5, c.start[cycle + 1] - c.start[cycle]))
        if phases < _FEWEST_PHASES:
            set_period(c, cycle, 0)
        elif phases > c.phases[cycle]:
            set_period(c, cycle, phases)
