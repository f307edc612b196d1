"""Reports lasting changes: each column's values since its last change are searched for the next.

The search reads the model's history, at two scales: row by row, and in means of several rows for what is
small or slow. A change is not reported if the column has made such moves before, as it does for a nightly job.
"""

import math
from typing import NamedTuple

import numpy as np

from ..features.history import History
from ..runtime.jit import inline, kernel
from ..runtime.records import Array3, Ints, Matrix, Vector
from ..runtime.simd import zeros
from . import stretches
from .alerts import CHANGE, Events, annotate, announce
from .changes import DOWN, NARROWER, UP, WIDER
from .splits import POINTS
from .verdicts import SPREAD, TREND, WHATS, Bench, judge, new_bench

_STRIDES = (1, 8)  # Rows in a point, at each scale.
FINE, COARSE = range(2)
# A change must last for this share of the points so far, within limits. Longer passes over longer bursts,
# and reports later.
_WAIT_SHARE, _LEAST_WAIT, _MOST_WAIT = 1 / 12, 6, 64
_FEWEST_POINTS, _LEAST_BEFORE = 16, 6  # In a stretch, and before its change.
_SEARCHES_A_WAIT = 3
_CALM_PACE, _COARSE_PACE = 160, 384  # Rows between searches of a column that seems calm, and coarse ones.
_YOUNG = 512  # Rows. Until then, no column counts as calm.

# Nats of evidence that a report needs, and so many more for each e-fold of the values searched so far.
_THRESHOLD, _PER_LOG = 4.0, 1.0
_RESTLESS = 2.0
_SMALL = 40.0
_JUMPS = 3
_MOST_ROWS = 20_000  # Later rows add no more to that.
_INVOLVED = 0.5  # This share of it names a column in another's change, or sets a precedent.

# A column's largest move of each kind is kept for each of its latest epochs. Twelve span four days of minutes,
# so that a Monday knows Thursday and Friday.
_EPOCH, _EPOCHS = 512, 13
_PRECEDENTS, _ALIKE = 2, 0.5  # A move is a habit after so many earlier ones of this share of its size.

_NEXT, _NEXT_CALM, _NEXT_COARSE, _EPOCH_NOW, _LAST_SINCE = range(5)  # Entries of `Segments.status`.
_EVIDENCE, _WHAT, _SINCE, _BEFORE, _AFTER, _HABIT, _NEAR = range(7)  # Of a line of `Search.found`.


class Search(NamedTuple):
    """Scratch space."""

    values: Vector  # [POINTS]
    rows: Ints  # [POINTS] The first row of each.
    found: Matrix  # [columns, 7] Each column's change, in the search under way.
    bench: Bench


class Segments(NamedTuple):
    first_row: Ints  # [columns] Of the present segment.
    related: Ints  # [columns] Until this row, the column is searched given the earlier columns.
    ranges: Array3
    reports: Ints
    moves: Array3  # [columns, 2·whats, _EPOCHS] The largest rise and fall of each, in a ring of epochs.
    status: Ints  # When the three kinds of search are due, the present epoch, and where the last change began.
    work: Search


def new_segments(columns: int) -> Segments:
    work = Search(zeros(POINTS), np.zeros(POINTS, np.int64), zeros(columns, _NEAR + 1), new_bench())
    moves = zeros(columns, 2 * len(WHATS), _EPOCHS)
    rows = np.zeros(columns, np.int64), np.zeros(columns, np.int64)
    return Segments(*rows, np.full((columns, _EPOCHS, 2), np.nan), np.zeros(_EPOCHS, np.int64), moves, np.zeros(_LAST_SINCE + 1, np.int64), work)


@inline
def _wait(points: int) -> int:
    return min(max(int(_WAIT_SHARE * points), _LEAST_WAIT), _MOST_WAIT)


@inline
def _threshold(g: Segments, row: int) -> float:
    reports = 0
    for epoch in range(max(g.status[_EPOCH_NOW] - _EPOCHS + 1, 0), g.status[_EPOCH_NOW] - 1):
        reports += g.reports[epoch % _EPOCHS]
    return _THRESHOLD + _PER_LOG * math.log(min(row + 1, _MOST_ROWS) * len(g.first_row)) + _RESTLESS * reports


@inline
def is_due(g: Segments, row: int) -> bool:
    return row >= g.status[_NEXT]


@inline
def relate(g: Segments, j: int, row: int) -> None:
    """Column j seems to follow the earlier columns differently from `row` on."""
    g.related[j] = row + 2 * _MOST_WAIT


@kernel
def _is_habit(g: Segments, j: int, scale: int, what: int, since: int, before: float, after: float) -> bool:
    """Note a move, and tell whether the column has made its like in earlier epochs, the last one apart."""
    moves, epoch = g.moves[j, 2 * what + (after < before)], since // _EPOCH
    size, alike = abs(after - before), 0
    for earlier in range(max(g.status[_EPOCH_NOW] - _EPOCHS + 1, 0), epoch - 1):
        alike += moves[earlier % _EPOCHS] > _ALIKE * size
    if epoch > g.status[_EPOCH_NOW] - _EPOCHS:
        moves[epoch % _EPOCHS] = max(moves[epoch % _EPOCHS], size)
    return alike >= _PRECEDENTS


@kernel
def _search(
    g: Segments, h: History, j: int, slot: int, rows: tuple[int, int], scale: int, inputs: np.ndarray, parents: np.ndarray
) -> None:
    """Put the change in column j's segment, if it has one, into its line of `found`."""
    w, stride, (oldest, row) = g.work, _STRIDES[scale], rows
    place = stretches.place_of(h, slot)
    begin = stretches.gather(h, place, max(g.first_row[j], oldest), row, stride, w.values, w.rows)
    y, row_of = w.values[begin:], w.rows[begin:]
    if len(y) < _FEWEST_POINTS:
        return
    latest = stretches.mean(y[-8:])
    for t in range(len(y) if scale == COARSE else 0):
        span = g.ranges[j, row_of[t] // _EPOCH % _EPOCHS]
        span[0], span[1] = span[0] if span[0] < y[t] else y[t], span[1] if span[1] > y[t] else y[t]
    wait = _wait(len(y) * (row + 1) // (row + 1 - row_of[0]))
    centre, unit = stretches.standardise(y)
    if not unit or len(y) < wait + _LEAST_BEFORE:
        return
    if scale == FINE:
        stretches.take_out_inputs(h, inputs, row_of, y, w.bench.tamed)
        if row < g.related[j]:
            stretches.take_out_inputs(h, parents, row_of, y, w.bench.tamed)
    found = judge(y, max(_LEAST_BEFORE, wait // 4), wait, scale == FINE, w.bench)
    evidence = found.evidence - _SMALL / len(y)
    if evidence < _INVOLVED * _threshold(g, row):
        return
    if found.what == TREND:
        unit *= (len(y) - 1) / (row_of[-1] - row_of[0])
    centre *= found.what != TREND and found.what != SPREAD
    line, since = w.found[j], row_of[found.at]
    line[_EVIDENCE], line[_WHAT], line[_SINCE] = evidence, found.what, since
    line[_BEFORE], line[_AFTER] = centre + unit * found.before, centre + unit * found.after
    line[_NEAR] = (row_of[found.at + wait // 2] - since) * 1.0
    if scale == COARSE:
        low, high = np.inf, -np.inf
        for earlier in range(max(g.status[_EPOCH_NOW] - _EPOCHS + 1, 0), since // _EPOCH):
            span = g.ranges[j, earlier % _EPOCHS]
            if not math.isnan(span[0]):
                low, high = min(low, span[0]), max(high, span[1])
        line[_HABIT] = 0
        if low <= latest <= high:
            line[_EVIDENCE] = 0.0
        return
    line[_HABIT] = _is_habit(g, j, scale, found.what, since, line[_BEFORE], line[_AFTER])
    if found.is_jump:
        earlier = w.values[stretches.gather(h, place, oldest, since - 2, 1, w.values, w.rows) :]
        jumps = 0
        for t in range(1, len(earlier)):
            jumps += abs(earlier[t] - earlier[t - 1]) > _ALIKE * abs(line[_AFTER] - line[_BEFORE])
        if jumps >= _JUMPS:
            line[_EVIDENCE] = 0.0


@kernel
def begin_search(g: Segments, row: int) -> None:
    """Drop the last search's findings, and the moves of epochs that have passed out of the ring."""
    for j in range(len(g.first_row)):
        g.work.found[j, _EVIDENCE] = 0.0
    for epoch in range(max(g.status[_EPOCH_NOW], row // _EPOCH - _EPOCHS) + 1, row // _EPOCH + 1):
        for j in range(len(g.first_row)):
            g.ranges[j, epoch % _EPOCHS, 0] = g.ranges[j, epoch % _EPOCHS, 1] = np.nan
            for moves in g.moves[j]:
                moves[epoch % _EPOCHS] = 0.0
        g.reports[epoch % _EPOCHS] = 0
    g.status[_EPOCH_NOW] = row // _EPOCH


@kernel
def search(
    g: Segments, h: History, j: int, slot: int, rows: tuple[int, int], calm: bool, inputs: np.ndarray, parents: np.ndarray
) -> None:
    """Search column j, in `slot`, between the oldest and the newest of `rows`, at the scales that are due.

    `calm` says that the model's residuals show nothing. The search can then wait; and if there are `inputs`,
    whose effect the model knows better, there is none.
    """
    row = rows[1]
    if calm and len(inputs):
        return
    if not calm or row < _YOUNG or row >= g.status[_NEXT_CALM]:
        _search(g, h, j, slot, rows, FINE, inputs, parents)
    if row >= g.status[_NEXT_COARSE] and not len(inputs) and not g.work.found[j, _EVIDENCE]:
        _search(g, h, j, slot, rows, COARSE, inputs, parents)


@kernel
def _announce(events: Events, row: int, j: int, line: np.ndarray) -> None:
    rose = line[_AFTER] > line[_BEFORE]
    direction = (WIDER if rose else NARROWER) if line[_WHAT] == SPREAD else UP if rose else DOWN
    announce(events, row, CHANGE, j, line[_EVIDENCE], int(line[_SINCE]), float(direction))
    annotate(events, line[_AFTER], line[_BEFORE], line[_WHAT])


@kernel
def end_search(g: Segments, events: Events, row: int) -> None:
    """Report the strongest change with those that began near it, and start their columns' next segments.

    Habits, and late signs of the change that was reported last, start a segment in silence.
    """
    found, status, threshold, lead = g.work.found, g.status, _threshold(g, row), -1
    for j, line in enumerate(found):
        if line[_EVIDENCE] <= threshold:
            continue
        if line[_HABIT] or (status[_LAST_SINCE] and abs(line[_SINCE] - status[_LAST_SINCE]) <= line[_NEAR]):
            g.first_row[j], line[_EVIDENCE] = int(line[_SINCE] + line[_NEAR] / 2), 0.0
        elif lead < 0 or line[_EVIDENCE] > found[lead, _EVIDENCE]:
            lead = j
    for j in range(len(found) if lead >= 0 else 0):
        line = found[j]
        if line[_EVIDENCE] and abs(line[_SINCE] - found[lead, _SINCE]) <= line[_NEAR] and (j == lead or line[_EVIDENCE] < found[lead, _EVIDENCE] + 1e-9):
            _announce(events, row, j, line)
            g.first_row[j], status[_LAST_SINCE] = int(line[_SINCE] + line[_NEAR] / 2), int(found[lead, _SINCE])
    g.reports[status[_EPOCH_NOW] % _EPOCHS] += lead >= 0
    status[_NEXT] = row + _wait(row) // _SEARCHES_A_WAIT
    if row >= status[_NEXT_CALM]:
        status[_NEXT_CALM] = row + _CALM_PACE
    if row >= status[_NEXT_COARSE]:
        status[_NEXT_COARSE] = row + _COARSE_PACE
