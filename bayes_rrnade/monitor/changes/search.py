"""Searches each column's values since its last change, its *segment*, for the next one, and reports it.

There are two scales: the latest rows, and the latest means of rows, for what is small or slow.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.cusum import DOWN, NARROWER, UP, WIDER
from ...kernels.density.predictive import PARENTS
from ...kernels.density.scored import ScoredRows
from ...kernels.features.history import History
from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.records import Ints, Matrix, Vector
from ...kernels.runtime.simd import zeros
from ...series import cycles
from ..events import CHANGE, LEVEL, SPREAD, TREND, Events, announce
from . import precedents, verdicts, windows
from .precedents import BLOCK, LONG_AGO, Blocks, new_blocks
from .splits import Fit, fit
from .verdicts import Demands, Tuning, Verdict
from .windows import POINTS, deviation, gather

TUNING = Tuning()
_ROWS, _GIVEN, _MEANS = range(3)  # Views of a column: its values, those given the earlier columns, and means.
# A change must last for this share of the points so far, within limits: its *wait*. A longer one passes over
# longer bursts, and reports later.
_WAIT_SHARE, _MOST_WAIT = 1 / 16, 64
_MOST_ROWS = 20_000  # The threshold grows no further.
# What searching costs: it runs so often in a wait. A calm column is searched in one round of so many, and
# only if a step in white noise would have these nats; the means are searched in one round of so many.
_ROUNDS_A_WAIT, _CALM_ROUNDS, _CALM_NATS, _MEANS_ROUNDS = 3, 4, 5.0, 16
_SPAN = POINTS * BLOCK  # Rows over which reports are forgotten.


class Work(NamedTuple):
    values: Vector  # [POINTS]
    lines: Ints  # [POINTS] The row or the block of each.
    clipped: Vector  # [POINTS]
    spare: Vector  # [2·POINTS]
    finder: Matrix
    # [columns] Each one's change in this round. Its evidence is 0 for none.
    evidence: Vector
    what: Ints
    since: Ints
    near: Ints  # Half of the wait, in rows.
    before: Vector
    after: Vector


class Changes(NamedTuple):
    tuning: Tuning
    due: Ints  # [1] The row of the next round.
    rounds: Ints  # [1]
    reported: Ints  # [1] The row at which the last change began.
    reports: Vector  # [1] Their fading count.
    first_row: Ints  # [columns] Of each one's segment.
    last_since: Ints  # Of its last change: the row at which it began,
    last_what: Ints
    last_sign: Ints  # and 1 for a rise or -1 for a fall.
    related_until: Ints  # The row until which it is searched given the earlier columns.
    blocks: Blocks
    work: Work


def new_changes(columns: int) -> Changes:
    def ints(length: int = columns) -> np.ndarray:
        return np.zeros(length, np.int64)

    window = zeros(POINTS), ints(POINTS), zeros(POINTS), zeros(2 * POINTS), cycles.new_scratch(POINTS)
    work = Work(*window, zeros(columns), ints(), ints(), ints(), zeros(columns), zeros(columns))
    segments = ints(), ints(), ints(), ints(), ints()
    return Changes(TUNING, ints(1), ints(1), ints(1), zeros(1), *segments, new_blocks(columns), work)


@inline
def _wait(points: int, u: Tuning) -> int:
    return min(max(int(_WAIT_SHARE * points), u.least_wait), _MOST_WAIT)


@kernel
def _period(y: np.ndarray, lines: Ints, known: Vector, stride: int, finder: Matrix) -> float:
    """In lines: that of a cycle in `y`, or else the shortest of the `known` that it holds twice; or 0."""
    span, shortest = lines[len(y) - 1] - lines[0] + 1, np.inf
    found = cycles.strongest(y, finder) * span / len(y)
    for rows in known:
        found = rows / stride if cycles.alike(found, rows / stride) else found
        shortest = min(shortest, rows / stride) if rows >= 2 * stride else shortest
    return found if found else shortest if 2 * shortest <= span else 0.0


@kernel
def _judge(
    g: Changes, r: ScoredRows, i: int, j: int, view: int, begin: int, h: History
) -> tuple[Verdict, int]:
    """The verdict on the window from `begin` on, in the column's units, and where its segment starts."""
    w, u, rows, stride = g.work, g.tuning, r.row[i] + 1, BLOCK if view == _MEANS else 1
    y, lines, clipped = w.values[begin:], w.lines[begin:], w.clipped[begin:]
    n, first, cut = len(y), g.last_since[j] if view == _MEANS else g.first_row[j], 0
    while cut < n and lines[cut] * stride < first:
        cut += 1
    wait = _wait(n if view == _MEANS else n * rows // (rows - lines[0]), u)
    start = cut + wait // _ROUNDS_A_WAIT if cut else 0  # A change's first points may lie between two levels.
    centre, unit = windows.standardise(y)
    calm = view == _ROWS and r.calm[i, j] and rows > LONG_AGO
    if n - start < 2 * wait or not unit or (calm and windows.is_level(y[start:], _CALM_NATS)):
        return verdicts.no_change(0.0), 0
    windows.take_out_inputs(h, r.given, lines[start:], y[start:], w.spare)
    if view == _GIVEN:
        windows.take_out_inputs(h, r.modelled[max(j - PARENTS, 0) : j], lines[start:], y[start:], w.spare)
    windows.clip_outliers(y, u.outlier, clipped)
    scale, period = deviation(clipped[start:]), _period(y, lines, r.period[i], stride, w.finder)
    if period and view != _GIVEN and windows.take_out_cycle(clipped, lines, period, cut, w.spare):
        windows.take_out_cycle(y, lines, period, cut, w.spare)
    else:
        period = 0.0
    seen = rows * len(r.modelled)
    threshold = u.threshold + math.log(min(rows, _MOST_ROWS) * len(r.modelled))
    threshold += u.restless * g.reports[0] * min(seen / _SPAN, 1.0)
    d = Demands(threshold, wait, (n - start - 1) * (1 - min(period / n, 0.5)), seen, scale)
    v = verdicts.of_mean(clipped[start:], d, u, w.spare)
    if view != _MEANS and not calm:
        spread = verdicts.of_spread(y[start:], clipped[start:], d, u, w.spare)
        v = spread if spread.evidence > v.evidence else v
    w.near[j], centre = wait * stride // 2, centre * (v.what == LEVEL)
    unit *= (n - 1) / (lines[n - 1] - lines[0]) / stride if v.what == TREND else 1.0
    before, after = centre + unit * v.before, centre + unit * v.after
    if view == _MEANS and v.is_change:  # Here the precedents are at hand, and without their cycle.
        least, later = u.alike * (v.after - v.before), n - start - v.at
        if precedents.recurs(clipped, min(v.at, max(later, 2 * wait)), later, v.shape, least):
            return verdicts.no_change(0.0), 0
    return Verdict(v.evidence, v.is_change, v.what, v.shape, v.at, before, after), begin + start


@kernel
def _fit_earlier(w: Work, h: History, slot: int, first: int, since: int, last: int, v: Verdict) -> Fit:
    """The split `v`, put at row `since` in the plain values of rows `first` to `last`. NaN if too few."""
    begin, at = gather(h.lines, windows.place_of(h, slot), first, last, w.values, w.lines), 0
    for line in w.lines[begin:]:
        at += line < since
    if not 1 < at < POINTS - begin - 1:
        return Fit(np.nan, np.nan, np.nan, np.nan)
    if v.what == SPREAD:
        precedents.roughen(w.values[begin:])
    return fit(w.values[begin:], at, v.shape)


@kernel
def _is_habit(g: Changes, r: ScoredRows, i: int, j: int, v: Verdict, view: int, h: History) -> bool:
    """Whether column j made this move one turn of a known cycle ago, or twice long ago."""
    w, row, since, spread = g.work, r.row[i], g.work.since[j], v.what == SPREAD
    after, oldest = row + 1 - since, max(r.rows_seen[i] - len(h.lines), 0)
    before = min(v.at, max(after, 4 * w.near[j]))
    size = math.sqrt(v.after) - math.sqrt(v.before) if spread else v.after - v.before
    now = _fit_earlier(w, h, r.modelled[j], since - before, since, row, v)
    plain = now.size if view == _ROWS and not len(r.given) else size  # With the cycle's own part in it.
    for period in r.period[i]:
        lag = int(period + 0.5) if period > 0 else 0
        if after <= lag <= since - oldest:  # A shorter turn ago, the move itself was under way.
            then = _fit_earlier(
                w, h, r.modelled[j], max(since - before - lag, oldest), since - lag, row - lag, v
            )
            if (plain - then.size) / size < 1 - g.tuning.alike and then.explained > now.explained / 2:
                return True
    first, last = max(g.blocks.done[0] - POINTS, 0), g.blocks.done[0] - 1
    if spread:
        begin = gather(g.blocks.roughness, j, first, last, w.values, w.lines)
    else:
        begin = gather(g.blocks.means, j, first, last, w.values, w.lines)
    least = g.tuning.alike * size * (BLOCK if v.what == TREND else 1)
    return precedents.recurs(w.values[begin:], before // BLOCK + 1, after // BLOCK + 1, v.shape, least)


@kernel
def _is_sequel(g: Changes, j: int, v: Verdict, view: int) -> bool:
    """Whether this is the end of a gradual shift whose start was column j's last change."""
    settles, since = v.what == TREND and abs(v.after) < abs(v.before), g.work.since[j]
    goes_on = v.what == LEVEL and (g.last_what[j] == TREND or view == _MEANS)
    soon = since - g.last_since[j] < min(2 * _WAIT_SHARE * since, LONG_AGO)
    return (
        soon and (settles or goes_on) and (v.before if settles else v.after - v.before) * g.last_sign[j] > 0
    )


@kernel
def _search(g: Changes, r: ScoredRows, i: int, j: int, view: int, h: History) -> None:
    """Put column j's change, if it has one that is news, into `work`. Any other ends its segment."""
    w, done = g.work, g.blocks.done[0]
    if view == _MEANS:
        begin = gather(g.blocks.means, j, max(done - POINTS, 0), done - 1, w.values, w.lines)
    else:
        oldest = max(r.rows_seen[i] - len(h.lines), 0)
        begin = gather(h.lines, windows.place_of(h, r.modelled[j]), oldest, r.row[i], w.values, w.lines)
    if POINTS - begin < 2 * g.tuning.least_wait:
        return
    v, start = _judge(g, r, i, j, view, begin, h)
    if not v.is_change:
        return
    since = w.since[j] = w.lines[start + v.at] * (BLOCK if view == _MEANS else 1)
    if view != _MEANS and _is_habit(g, r, i, j, v, view, h):
        g.first_row[j] = since
    elif _is_sequel(g, j, v, view) or (g.reported[0] and abs(since - g.reported[0]) <= w.near[j]):
        g.first_row[j], g.last_since[j], g.last_sign[j] = since, since, 0
    else:
        w.evidence[j], w.what[j], w.before[j], w.after[j] = v.evidence, v.what, v.before, v.after


@kernel
def _report(g: Changes, events: Events, row: int) -> None:
    """The strongest change, with those that began near it. Others are found again in a later round."""
    w, strongest = g.work, 0
    for j in range(len(w.evidence)):
        strongest = j if w.evidence[j] > w.evidence[strongest] else strongest
    g.reports[0] += (w.evidence[strongest] > 0) - g.reports[0] * (g.due[0] - row) / _SPAN
    for j in range(len(w.evidence)):
        if w.evidence[j] and abs(w.since[j] - w.since[strongest]) <= w.near[j]:
            rose, what = w.after[j] > w.before[j], w.what[j]
            direction = (WIDER if rose else NARROWER) if what == SPREAD else UP if rose else DOWN
            about = w.evidence[j], float(w.since[j]), float(direction), w.after[j], w.before[j], float(what)
            announce(events, row, CHANGE, j, about)
            g.reported[0], g.first_row[j], g.last_since[j] = w.since[strongest], w.since[j], w.since[j]
            g.last_what[j], g.last_sign[j] = what, 0 if what == SPREAD else 1 if rose else -1


@kernel
def observe(g: Changes, r: ScoredRows, i: int, h: History, events: Events) -> None:
    """Take in line i of `r`, which `h` holds already, and search if a round is due.

    The model knows the inputs' effect better, so with inputs only a column that it suspects is searched.
    """
    w, row = g.work, r.row[i]
    for j in range(len(r.modelled)):
        if r.unrelated[i, j]:
            g.related_until[j] = row + 2 * _MOST_WAIT
    if not len(h.lines) or row < g.due[0]:
        return
    g.due[0], g.rounds[0] = row + max(_wait(row, g.tuning) // _ROUNDS_A_WAIT, 1), g.rounds[0] + 1
    precedents.catch_up(
        g.blocks, h, r.modelled, max(r.rows_seen[i] - len(h.lines), 0), row, w.values, w.lines
    )
    for j in range(len(r.modelled)):
        w.evidence[j], alone = 0.0, not len(r.given)
        if not r.calm[i, j] or (alone and (row < LONG_AGO or g.rounds[0] % _CALM_ROUNDS == 0)):
            _search(g, r, i, j, _ROWS, h)
        if not w.evidence[j] and row < g.related_until[j]:
            _search(g, r, i, j, _GIVEN, h)
        if not w.evidence[j] and alone and row >= LONG_AGO and g.rounds[0] % _MEANS_ROUNDS == 0:
            _search(g, r, i, j, _MEANS, h)
    _report(g, events, row)
