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
_FEW_PHASES, _FINER = 16, 8  # A shorter period that is not whole gets so many phases a row.
PROFILE_RATE = 0.25  # Weight of the latest visit in a phase's mean. More adapts sooner, and keeps more noise.
_GAPS = steps.LATEST
_FEWEST_GAPS = 3  # Before a longer one counts as rows left out.
ROUNDING = 0.26  # Of a phase. Keeps times on whole and half steps well off the edges between phases.

LAST_TIME, STEP, GAPS_SEEN = range(3)  # Entries of `Clock.status`.
_PHASE, _SUM, _COUNT = range(3)  # Entries of `Clock.visit`.
_is_step = kernel(steps.is_step)


class Clock(NamedTuple):
    timed: int  # The first so many cycles are in seconds, the rest in rows.
    length: Vector  # [timed] In seconds.
    period: Vector  # [counted] In rows.
    origin: Vector  # [counted] A row at which a turn begins.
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
        length=np.array(lengths, float),
        period=np.array(counted, float),
        origin=np.zeros(len(counted)),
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
    k = cycle - c.timed
    return ((row - c.origin[k]) / c.period[k]) % 1.0 if c.phases[cycle] else np.nan


@inline
def rows_a_turn(c: Clock, cycle: int) -> float:
    """Of a cycle that is in use."""
    return c.length[cycle] / c.status[STEP] if cycle < c.timed else c.period[cycle - c.timed]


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
def _restart(c: Clock, cycle: int, phases: int) -> None:
    c.phases[cycle] = phases
    for j in range(len(c.profile)):
        fill(c.profile[j, c.start[cycle] : c.start[cycle + 1]], np.nan)
        fill(c.visit[j, cycle], 0.0)


@inline
def _phases_of(c: Clock, cycle: int, period: float) -> int:
    """One for each row of a turn, so that the means are of one age; more if rows fall far between so few."""
    phases = int(period * (_FINER if period % 1.0 and period < _FEW_PHASES else 1))
    return min(phases, c.start[cycle + 1] - c.start[cycle])


@kernel
def set_period(c: Clock, cycle: int, period: float) -> None:
    """Start a counted cycle afresh. A `period` of 0 puts it out of use."""
    c.period[cycle - c.timed], c.origin[cycle - c.timed] = period, 0.0
    _restart(c, cycle, _phases_of(c, cycle, period))


@kernel
def retune(c: Clock, cycle: int, period: float, row: int) -> None:
    """Correct a counted cycle's period. `row` keeps its place in the turn, and the means keep theirs."""
    k, old, new = cycle - c.timed, c.phases[cycle], _phases_of(c, cycle, period)
    if period == c.period[k]:
        return
    origin = row - turn(c, cycle, np.nan, row) * period
    c.period[k], c.origin[k], c.phases[cycle] = period, origin if period % 1.0 else np.rint(origin), new
    for j in range(len(c.profile) if new != old else 0):
        means = c.profile[j, c.start[cycle] :]
        for step in range(new):
            at = step if new < old else new - 1 - step  # So that no mean is overwritten before it is read.
            means[at] = means[min(int(at * old / new + 0.5), old - 1)]
        fill(c.visit[j, cycle], 0.0)


@kernel
def leave(c: Clock, j: int) -> None:
    """Drop the visits that column j has under way."""
    for cycle in range(len(c.phases)):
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
            _restart(c, cycle, 0)
        elif phases > c.phases[cycle]:
            _restart(c, cycle, phases)
