"""Incidents: the `excursions` that are worth a page, grouped, and the score that ranks rows by trouble.

Columns that are not yet in an incident open one in either of two ways:

    level   h + (Σ (levelⱼ - h)₊ᵖ)^(1/p) passes a bar, which is 1, or more where the stream is often near it
    shock   the smoothed squares of their near z add up to far more than one lone spike can give

Columns that follow soon after, or that creep out later, join the newest incident. One that jumps later opens
its own. An incident closes when the last of its columns is back, has settled or has stopped.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.runtime.jit import kernel
from ...kernels.runtime.numerics import ranked
from ...kernels.runtime.records import Matrix, Vector
from ...kernels.runtime.simd import zeros
from ..events import CLOSED, OPEN, Events, announce
from . import excursions
from .excursions import (
    ANY_LEVEL,
    ENDED,
    GOING,
    JUMP,
    LEVEL,
    QUIET,
    REPORTED,
    SHOCK,
    SQUARE,
    STATE,
    UNREPORTED,
    Excursions,
)
from .normal import WARM_UP

# Entries of `Groups.members`. The column's incident (0 for none), and that one's row, time and first row.
# The column's highest level in it, with its value and what was expected then. Why its excursion ended.
ID, ROW, TIME, SINCE, GUILT, VALUE, EXPECTED, _REASON, _MEMBER = range(9)
# Entries of `Groups.status`. The incidents so far, and the row of the last. The rows seen, those of the
# stretch under way, its highest level, the stretches so far, and the bar above 1. The score's three parts.
_COUNT, _OPENED_AT, _ROWS, _STRETCH_ROWS, _STRETCH_TOP, _STRETCHES, _RAISED = range(7)
SCORE, _QUICK, _SLOW, _ENTRIES = range(7, 11)

# Searched for as the margins of `normal` were.
_HINGE, _POWER = 0.66, 4.4  # A column counts from this level, and a higher power lets the worst decide alone.
# The bar is a multiple of one of the highest levels of the last 16 stretches, counted from the lowest. An
# incident counts as one stretch however high it goes, so only trouble that comes most of the time raises it.
_KEPT, _BAR_RANK, _BAR_FACTOR = 16, 11, 2.1
_LEAST_STRETCH, _MOST_STRETCH = 16, 128  # Rows: a sixteenth of those seen, within these bounds.
_SHOCK, _SHOCK_A_COLUMN = 300.0, 3.7
_JOIN_ROWS, _OWN_JUMP = 11, 0.9  # After so many rows, a jump of so many bars is another incident.
# A column is named from this level, and from this share of the worst one's.
_MEMBER_LEVEL, _MEMBER_SHARE = 0.6, 0.011
_BREAK_OUT = 2.0  # One that was under its own limit leaves the incident when it jumps by so many bars.
# The score's present part: g = (mean z²)^power, now and smoothed. Under the knee it is mostly ordinary noise,
# and counts for little.
_SIZE_POWER, _NOW, _QUICK_RATE, _KNEE, _UNDER_KNEE = 0.32, 0.13, 0.51, 2.5, 0.031
# Its lingering part: slow means of log(1 + mean z²) and of the one-step score, each within a cap.
_SLOW_RATE, _MOST_SIZE, _SURPRISE_WEIGHT, _MOST_SURPRISE = 0.008, 100.0, 2.9, 6.0
# Added, for a fault in one of many columns, or within a cycle's range, is small in mean z².
_WHILE_OPEN = 0.45


class Groups(NamedTuple):
    status: Vector  # [10]
    tops: Vector  # [_KEPT] A ring of the stretches' highest levels.
    members: Matrix  # [columns, 8]
    columns: Excursions


def new_groups(rules: np.ndarray, cycles: int) -> Groups:
    """`rules` is [columns, 2]: each column's direction and smallest deviation."""
    columns = excursions.new_excursions(rules, cycles)
    return Groups(zeros(_ENTRIES), zeros(_KEPT), zeros(len(rules), _MEMBER), columns)


@kernel
def _announce(t: Groups, events: Events, row: int, kind: int, number: float, reason: float) -> None:
    for j in range(len(t.members)):
        member = t.members[j]
        if member[ID] == number:
            about = member[GUILT], member[SINCE], number, member[VALUE], member[EXPECTED], reason
            announce(events, row, kind, j, about)


@kernel
def _close_if_over(t: Groups, events: Events, row: int, number: float) -> None:
    """It has recovered only if all its columns have: of their reasons, the later in order counts."""
    reason = 0.0
    for j in range(len(t.members)):
        if t.members[j, ID] == number:
            if t.members[j, _REASON] == GOING:
                return
            reason = max(reason, t.members[j, _REASON])
    _announce(t, events, row, CLOSED, number, reason)
    for j in range(len(t.members)):
        if t.members[j, ID] == number:
            t.members[j, ID] = 0


@kernel
def _note_guilt(t: Groups, j: int) -> None:
    member, line = t.members[j], t.columns.work[j]
    if line[LEVEL] > member[GUILT]:
        member[GUILT], member[VALUE] = line[LEVEL], line[excursions.VALUE]
        member[EXPECTED] = line[excursions.EXPECTED]


@kernel
def _breaks_out(t: Groups, j: int, row: int) -> bool:
    """Whether a column that was named only beside a worse one now has a fault of its own."""
    member, bar = t.members[j], 1 + t.status[_RAISED]
    if member[GUILT] >= 1 or row - member[ROW] <= _JOIN_ROWS or t.columns.work[j, JUMP] <= _BREAK_OUT * bar:
        return False
    worst = 0.0
    for other in t.members:
        worst = max(worst, other[GUILT]) if other[ID] == member[ID] else worst
    return worst > member[GUILT]


@kernel
def _follow_members(t: Groups, events: Events, row: int) -> int:
    """Returns a column of the newest incident that is still open, or -1."""
    newest = -1
    for j in range(len(t.members)):
        member = t.members[j]
        if member[ID] and t.columns.work[j, ENDED] != GOING:
            member[_REASON] = t.columns.work[j, ENDED]
            _close_if_over(t, events, row, member[ID])
        elif member[ID] and member[_REASON] == GOING and _breaks_out(t, j, row):
            number, member[ID], t.columns.status[j, STATE] = member[ID], 0, UNREPORTED
            _close_if_over(t, events, row, number)
        elif member[ID] and member[_REASON] == GOING:
            _note_guilt(t, j)
            newest = j if newest < 0 or member[ID] > t.members[newest, ID] else newest
    return newest


@kernel
def _raise_bar(t: Groups, level: float) -> float:
    status = t.status
    status[_ROWS] += 1
    if status[_ROWS] > WARM_UP:
        status[_STRETCH_TOP], status[_STRETCH_ROWS] = (
            max(status[_STRETCH_TOP], level),
            status[_STRETCH_ROWS] + 1,
        )
        if status[_STRETCH_ROWS] >= min(max(status[_ROWS] // _KEPT, _LEAST_STRETCH), _MOST_STRETCH):
            t.tops[int(status[_STRETCHES]) % _KEPT] = status[_STRETCH_TOP]
            status[_STRETCHES], status[_STRETCH_TOP], status[_STRETCH_ROWS] = status[_STRETCHES] + 1, 0.0, 0.0
            status[_RAISED] = max(_BAR_FACTOR * ranked(t.tops, _BAR_RANK) - 1, 0.0)
    return 1 + status[_RAISED]


@kernel
def _enlist(t: Groups, level: float, shock: float, row: int, time: float, host: int) -> None:
    """The free columns from `level` or `shock` up join the incident of column `host`; for -1, a new one."""
    e, since = t.columns, float(row)
    number = t.status[_COUNT] if host < 0 else t.members[host, ID]
    for j in range(len(t.members)):
        member, line = t.members[j], e.work[j]
        if e.status[j, STATE] == REPORTED or not (line[LEVEL] >= level or e.status[j, SHOCK] >= shock):
            continue
        if line[LEVEL] > 0:
            excursions.begin(e, j, REPORTED)
            member[GUILT] = member[GUILT] if member[ID] == number else 0.0
            member[ID], member[_REASON], since = number, GOING, min(since, excursions.first_row(e, j))
            _note_guilt(t, j)
    if host >= 0:
        row, time, since = int(t.members[host, ROW]), t.members[host, TIME], t.members[host, SINCE]
    for member in t.members:
        if member[ID] == number:
            member[ROW], member[TIME], member[SINCE] = row, time, since


@kernel
def _score(t: Groups, surprise: float, is_open: bool) -> None:
    """score = present + lingering + a step while an incident is open. The constants say what those are."""
    status, size = t.status, 0.0
    for line in t.columns.work:
        size += line[SQUARE] / len(t.members)
    now = size**_SIZE_POWER
    lingering = math.log1p(min(size, _MOST_SIZE)) + _SURPRISE_WEIGHT * min(surprise, _MOST_SURPRISE)
    status[_QUICK] += _QUICK_RATE * (now - status[_QUICK])
    status[_SLOW] += _SLOW_RATE * (lingering - status[_SLOW])
    present = _NOW * now + status[_QUICK]
    present = _UNDER_KNEE * present + max(present - _KNEE, 0.0)
    status[SCORE] = present + status[_SLOW] + _WHILE_OPEN * is_open


@kernel
def conclude(t: Groups, events: Events, row: int, time: float, surprise: float) -> None:
    """Close, open and score, once every column has been observed or passed over.

    `surprise` is the row's one-step score, which tells of patterns that no normal without lags can know.
    """
    e, host = t.columns, _follow_members(t, events, row)
    excess = top = jump = shock = top_shock = 0.0
    for j in range(len(t.members)):
        level = e.work[j, LEVEL]
        if e.status[j, STATE] != REPORTED and level > 0:
            excess += (level - _HINGE) ** _POWER if level > _HINGE else 0.0
            top, jump = max(top, level), max(jump, e.work[j, JUMP])
            shock, top_shock = shock + e.status[j, SHOCK], max(top_shock, e.status[j, SHOCK])
    level = _HINGE + excess ** (1 / _POWER) if excess else top
    bar, shocked = _raise_bar(t, level), shock > _SHOCK + _SHOCK_A_COLUMN * len(t.members)
    if level > bar or shocked:
        apart = row - t.status[_OPENED_AT] > _JOIN_ROWS and (shocked or jump > _OWN_JUMP * bar)
        if host < 0 or apart:
            t.status[_COUNT], t.status[_OPENED_AT], host = t.status[_COUNT] + 1, row, -1
        least = min(top, max(_MEMBER_LEVEL, _MEMBER_SHARE * top)) if level > bar else np.inf
        _enlist(t, least, _MEMBER_SHARE * top_shock if shocked else np.inf, row, time, host)
        if host < 0:
            _announce(t, events, row, OPEN, t.status[_COUNT], 0.0)
    for j in range(len(t.members)):
        if e.status[j, STATE] == QUIET and e.work[j, ANY_LEVEL] > bar:
            excursions.begin(e, j, UNREPORTED)
    _score(t, surprise, host >= 0 or t.status[_OPENED_AT] == row > 0)
