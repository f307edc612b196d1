"""Reports lasting changes: a column's values since its last one, its *segment*, are searched for the next.

The search reads the model's history at two scales: row by row, and in means of several rows for what is small
or slow. A round of it is `begin_round`, `search` for each column, and `end_round`.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.cusum import DOWN, NARROWER, UP, WIDER
from ...kernels.features.history import History
from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.records import Ints, Ints2, Matrix, Vector
from ...kernels.runtime.simd import zeros
from ..events import CHANGE, LEVEL, SPREAD, TREND, Events, announce
from . import habits, stretches
from .habits import Habits, new_habits
from .splits import POINTS
from .verdicts import Bench, Verdict, judge, new_bench

_OWN, _GIVEN, _COARSE = range(3)  # Views of a column: its values, those given the earlier columns, and means.
_STRIDE = 8  # Rows in each of these means.
# A change must last for this share of the points so far, within limits: its *wait*. A longer one passes over
# longer bursts, and reports later.
_WAIT_SHARE, _LEAST_WAIT, _MOST_WAIT = 1 / 16, 10, 64
_LEAST_BEFORE = 6  # Points before any split.
# Waits before a change. A stretch that is cut off needs more, since it may begin within a burst.
_WAITS_BEFORE, _WAITS_BEFORE_IF_CUT = 0.7, 1.4
_SEQUEL_WAITS = 3  # A move that goes the same way so soon after a change is the rest of it.
_ROUNDS_A_WAIT = 3
# Rows between searches of a calm column, which miss no row, and coarse ones.
_CALM_PACE, _COARSE_PACE = 84, 384
_YOUNG = 512  # Rows. Until then, no column counts as calm.

# A report needs so many nats, plus the log of the number of values searched, up to so many rows.
_THRESHOLD, _MOST_ROWS = 4.0, 20_000
_RESTLESS = 3.0  # And so many for each report of the last few days: some streams never keep still.
_FEW_BEFORE = 25.0  # Over the points before a change: the nats that it loses, since so few may be a fluke.
_TO_USUAL = 1.5  # Times the threshold, for a step to a level that the column often has.
_INVOLVED = 0.5  # This share of the threshold names a column in another's change, or sets a precedent.

_NEXT, _NEXT_CALM, _NEXT_COARSE, _LAST_SINCE = range(4)  # Entries of `Segments.status`.
# Of a line of `Segments.columns`: the segment's first row, the kind and the sign of the change before it, and
# the row until which the column is searched given the earlier columns.
_FIRST_ROW, _LAST_WHAT, _LAST_SIGN, _RELATED = range(4)
# Of a line of `Search.found`. _NEAR is half a wait in rows, and _OLD whether the change is no news.
_EVIDENCE, _WHAT, _SINCE, _BEFORE, _AFTER, _NEAR, _OLD = range(7)


class Search(NamedTuple):
    """Scratch space."""

    values: Vector  # [POINTS]
    rows: Ints  # [POINTS] The first row of each.
    found: Matrix  # [columns, 7] Each column's change in this round.
    bench: Bench


class Segments(NamedTuple):
    status: Ints  # The rows at which the three kinds of search are due, and at which the last change began.
    columns: Ints2  # [columns, 4]
    habits: Habits
    work: Search


class Subject(NamedTuple):
    """A column to search."""

    column: int
    slot: int
    oldest: int  # The first row that the history holds.
    row: int
    inputs: np.ndarray  # The slots whose effect is no change.
    parents: np.ndarray  # Those of the earlier columns that it may follow.


def new_segments(columns: int) -> Segments:
    work = Search(zeros(POINTS), np.zeros(POINTS, np.int64), zeros(columns, _OLD + 1), new_bench())
    status, lines = np.zeros(_LAST_SINCE + 1, np.int64), np.zeros((columns, _RELATED + 1), np.int64)
    return Segments(status, lines, new_habits(columns), work)


@inline
def _wait(points: int) -> int:
    return min(max(int(_WAIT_SHARE * points), _LEAST_WAIT), _MOST_WAIT)


@kernel
def _threshold(g: Segments, row: int) -> float:
    searched = min(row + 1, _MOST_ROWS) * len(g.columns)
    return _THRESHOLD + math.log(searched) + _RESTLESS * habits.earlier_reports(g.habits)


@inline
def relate(g: Segments, j: int, row: int) -> None:
    """Column j seems to follow the earlier columns differently by `row`."""
    g.columns[j, _RELATED] = row + 2 * _MOST_WAIT


@inline
def is_due(g: Segments, row: int) -> bool:
    return row >= g.status[_NEXT]


@kernel
def begin_round(g: Segments, row: int) -> None:
    habits.move_on(g.habits, row)
    for j in range(len(g.columns)):
        g.work.found[j, _EVIDENCE] = 0.0


@kernel
def _is_sequel(column: np.ndarray, found: Verdict, age: int, wait: int) -> bool:
    """Whether a finding is more of the column's last change: a ramp's end, say, or the rest of a curve.

    `age` is the number of points from the segment's start to the finding.
    """
    flattens = found.what == TREND and abs(found.after) < abs(found.before) / 2
    heading, last = found.before if flattens else found.after - found.before, column[_LAST_WHAT]
    if heading * column[_LAST_SIGN] <= 0 or (found.what == SPREAD) != (last == SPREAD):
        return False
    if flattens or found.what == last == TREND:
        return age < POINTS
    return age < wait * (1 if found.what == last == LEVEL else _SEQUEL_WAITS)


@kernel
def _search(g: Segments, h: History, c: Subject, view: int, calm: bool) -> None:
    """Put the change in the column's segment, if it has one, into its line of `found`."""
    w, j, column, fine = g.work, c.column, g.columns[c.column], view != _COARSE
    stride = 1 if fine else _STRIDE
    place, first = stretches.place_of(h, c.slot), max(column[_FIRST_ROW], c.oldest)
    begin = stretches.gather(h, place, first, c.row, stride, w.values, w.rows)
    y, rows = w.values[begin:], w.rows[begin:]
    if len(y) < _LEAST_WAIT + _LEAST_BEFORE:
        return
    latest, wait = (
        stretches.mean(y[-habits.LEVEL_POINTS :]),
        _wait(len(y) * (c.row + 1) // (c.row + 1 - rows[0])),
    )
    if not fine:
        habits.note_levels(g.habits, j, y, rows)
    centre, unit = stretches.standardise(y)
    if not unit or len(y) < wait + _LEAST_BEFORE or (calm and view != _GIVEN and stretches.is_level(y)):
        return
    stretches.take_out_inputs(h, c.inputs, rows, y, w.bench.tamed)
    if view == _GIVEN:
        stretches.take_out_inputs(h, c.parents, rows, y, w.bench.tamed)
    found = judge(y, max(_LEAST_BEFORE, wait // 4), wait, fine, view != _OWN, w.bench)
    if found.at < wait * (_WAITS_BEFORE if begin else _WAITS_BEFORE_IF_CUT):
        return
    line, since, evidence = w.found[j], rows[found.at], found.evidence - _FEW_BEFORE / found.at
    threshold, usual = _threshold(g, c.row), habits.is_usual_level(g.habits, j, since, latest)
    if evidence < _INVOLVED * threshold or (usual and (found.what == TREND or not fine)):
        return
    centre *= found.what == LEVEL
    unit *= (len(y) - 1) / (rows[-1] - rows[0]) if found.what == TREND else 1.0
    line[_EVIDENCE], line[_WHAT], line[_SINCE] = evidence, found.what, since
    line[_BEFORE], line[_AFTER] = centre + unit * found.before, centre + unit * found.after
    line[_NEAR] = rows[found.at + wait // 2] - since
    habit = fine and habits.is_habit(g.habits, j, found.what, since, line[_AFTER] - line[_BEFORE])
    line[_OLD] = habit or _is_sequel(column, found, (since - column[_FIRST_ROW]) // stride, wait)
    if usual and found.what == LEVEL and evidence < _TO_USUAL * threshold:
        line[_EVIDENCE] = 0.0


@kernel
def search(g: Segments, h: History, c: Subject, calm: bool) -> None:
    """Search a column in the views that are due, until one shows a change.

    `calm` says that the model's residuals show nothing. The search is then rare and quick; and if there are
    inputs, whose effect the model knows better, there is none.
    """
    if calm and len(c.inputs):
        return
    line, threshold, calm = g.work.found[c.column], _threshold(g, c.row), calm and c.row >= _YOUNG
    for view in range(_COARSE + 1):
        if view == _GIVEN:
            due = c.row < g.columns[c.column, _RELATED]
        elif view == _COARSE:
            due = c.row >= g.status[_NEXT_COARSE] and not len(c.inputs)
        else:
            due = not calm or c.row >= g.status[_NEXT_CALM]
        if due and line[_EVIDENCE] <= threshold:
            _search(g, h, c, view, calm)


@kernel
def _close_segment(column: np.ndarray, line: np.ndarray) -> None:
    """The next one begins a little after the change, whose first rows may lie between the two."""
    column[_FIRST_ROW], line[_EVIDENCE] = int(line[_SINCE] + line[_NEAR] / 2), 0.0


@kernel
def _report(events: Events, row: int, j: int, column: np.ndarray, line: np.ndarray) -> None:
    rose = line[_AFTER] > line[_BEFORE]
    direction = (WIDER if rose else NARROWER) if line[_WHAT] == SPREAD else UP if rose else DOWN
    about = line[_EVIDENCE], line[_SINCE], float(direction), line[_AFTER], line[_BEFORE], line[_WHAT]
    announce(events, row, CHANGE, j, about)
    column[_LAST_WHAT], column[_LAST_SIGN] = int(line[_WHAT]), 1 if rose else -1
    _close_segment(column, line)


@kernel
def end_round(g: Segments, events: Events, row: int) -> None:
    """Report the strongest change with those that began near it. Others are found again in the next round.

    What is no news, and a late sign of the change that was reported last, ends its segment in silence.
    """
    found, status, threshold = g.work.found, g.status, _threshold(g, row)
    strongest, since = 0.0, 0
    for j in range(len(found)):
        line = found[j]
        if line[_EVIDENCE] <= threshold:
            continue
        if line[_OLD] or (status[_LAST_SINCE] and abs(line[_SINCE] - status[_LAST_SINCE]) <= line[_NEAR]):
            _close_segment(g.columns[j], line)
        elif line[_EVIDENCE] > strongest:
            strongest, since = line[_EVIDENCE], int(line[_SINCE])
    if strongest:
        status[_LAST_SINCE] = since
        habits.note_report(g.habits)
        for j in range(len(found)):
            if found[j, _EVIDENCE] and abs(found[j, _SINCE] - since) <= found[j, _NEAR]:
                _report(events, row, j, g.columns[j], found[j])
    status[_NEXT] = row + _wait(row) // _ROUNDS_A_WAIT
    if row >= status[_NEXT_CALM]:
        status[_NEXT_CALM] = row + _CALM_PACE
    if row >= status[_NEXT_COARSE]:
        status[_NEXT_COARSE] = row + _COARSE_PACE
