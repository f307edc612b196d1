"""Incidents: the `excursions` that are worth a page, grouped.

A column beyond its limit pages if the two highest severities add up to more than the stream's bar, which
matters only where some columns are near their limits most of the time. So do columns that jump together.
Those that leave soon after join the incident, and any later one opens its own. An incident closes when the
last of its columns has ended.
"""

from typing import NamedTuple

from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.numerics import ranked
from ...kernels.runtime.records import Ints, Ints2, Matrix, Vector
from ..events import CLOSED, OPEN, Events, announce
from . import excursions
from .excursions import Excursions
from .normal import WARM_UP
from .tuning import Tuning

SEATS = excursions.DEPTH + 1  # The incidents that a column can be named in at once.
BLOCKS, _RANK, _LONGEST_BLOCK = 16, 13, 128  # The usual top is the third highest of the last blocks of rows.
GOING = -1  # In place of a reason.
_JOIN_ROWS = 24


class Members(NamedTuple):
    """Each column's parts in open incidents. All are [columns, SEATS]."""

    id: Matrix  # 0 for none.
    row: Ints2  # The incident's,
    time: Matrix  # its time,
    began: Ints2  # and its first row that was away.
    since: Ints2  # The column's own first row that was away,
    until: Ints2  # and its last.
    reason: Ints2  # Why it has ended, or `GOING`.
    severity: Matrix  # Its highest,
    value: Matrix  # with the value
    expected: Matrix  # and what was expected then.


class Groups(NamedTuple):
    members: Members
    tops: Vector  # [BLOCKS] A ring of each block's highest severity.
    blocks: Ints  # [1], as are the rest.
    rows: Ints
    block_began: Ints
    usual_top: Vector
    number: Ints  # Incidents so far.
    opened_row: Ints  # Of the last, as its members have them.
    opened_time: Vector
    began: Ints


@kernel
def _announce(m: Members, events: Events, row: int, kind: int, number: float, reason: int) -> None:
    for j in range(len(m.id)):
        for seat in range(SEATS):
            if m.id[j, seat] == number:
                about = m.severity[j, seat], float(m.began[j, seat]), number, m.value[j, seat]
                rest = m.expected[j, seat], float(reason), float(m.since[j, seat]), float(m.until[j, seat])
                announce(events, row, kind, j, about + rest)
                m.id[j, seat] = 0.0 if kind == CLOSED else number


@kernel
def _reason(m: Members, number: float) -> int:
    """It has recovered only if all its columns have: of their reasons, the later in order counts."""
    reason = GOING
    for j in range(len(m.id)):
        for seat in range(SEATS):
            if m.id[j, seat] == number:
                if m.reason[j, seat] == GOING:
                    return GOING
                reason = max(reason, m.reason[j, seat])
    return reason


@kernel
def _is_open(m: Members, number: float) -> bool:
    for ids in m.id:
        for other in ids:
            if other == number:
                return True
    return False


@kernel
def _follow(m: Members, e: Excursions, j: int, seat: int) -> bool:
    """Bring a member up to date, and tell whether it goes on."""
    c = e.column
    for k in range(c.depth[j]):
        if e.nest.incident[j, k] == m.id[j, seat]:
            m.until[j, seat] = e.nest.until[j, k]
            if k + 1 == c.depth[j] and c.severity[j] > m.severity[j, seat]:
                m.severity[j, seat], m.value[j, seat] = c.severity[j], c.value[j]
                m.expected[j, seat] = c.expected[j]
            return True
    m.reason[j, seat] = c.reason[j]
    return False


@inline
def _unreported(e: Excursions, j: int) -> float:
    """The severity of a column that no incident accounts for."""
    depth = e.column.depth[j]
    return 0.0 if depth and e.nest.incident[j, depth - 1] else e.column.severity[j]


@kernel
def _enlist(g: Groups, e: Excursions, j: int, row: int) -> None:
    """Column j joins the last incident: in its seat there, a free one, or else one whose part has ended."""
    m, c, seat, best = g.members, e.column, 0, 0
    if not c.depth[j]:
        excursions.begin(e, j, row, c.side[j], e.normal.baseline[j, c.test[j]])
    for other in range(SEATS):
        fit = 3 if m.id[j, other] == g.number[0] else 2 if not m.id[j, other] else m.reason[j, other] != GOING
        seat, best = (other, fit) if fit > best else (seat, best)
    if m.id[j, seat] != g.number[0]:
        m.id[j, seat], m.row[j, seat], m.time[j, seat] = g.number[0], g.opened_row[0], g.opened_time[0]
        m.began[j, seat], m.since[j, seat] = g.began[0], e.nest.since[j, c.depth[j] - 1]
        m.severity[j, seat] = 0.0
    e.nest.incident[j, c.depth[j] - 1], m.reason[j, seat] = g.number[0], GOING
    _follow(m, e, j, seat)


@kernel
def _note_top(g: Groups, severity: float) -> None:
    """The usual top is a quantile of blocks, so trouble that comes now and then raises no bar."""
    g.rows[0] += 1
    g.tops[g.blocks[0] % BLOCKS] = max(g.tops[g.blocks[0] % BLOCKS], severity)
    if g.rows[0] - max(g.block_began[0], WARM_UP) >= min(max(g.rows[0] // BLOCKS, BLOCKS), _LONGEST_BLOCK):
        g.usual_top[0], g.block_began[0], g.blocks[0] = ranked(g.tops, _RANK), g.rows[0], g.blocks[0] + 1
        g.tops[g.blocks[0] % BLOCKS] = 0.0


@kernel
def follow(g: Groups, e: Excursions, events: Events, row: int) -> float:
    """Close the incidents that are over. Returns the share of columns that are still in one."""
    m, away = g.members, 0
    for j in range(len(m.id)):
        going = False
        for seat in range(SEATS):
            if m.id[j, seat] and m.reason[j, seat] == GOING:
                if _follow(m, e, j, seat):
                    going = True
                elif _reason(m, m.id[j, seat]) != GOING:
                    _announce(m, events, row, CLOSED, m.id[j, seat], _reason(m, m.id[j, seat]))
        away += going
    return away / len(m.id)


@kernel
def page(g: Groups, t: Tuning, e: Excursions, events: Events, row: int, time: float, jump: float) -> None:
    """Open an incident, or add to the last. `jump` is that of all columns together."""
    top, second, began, newest = 0.0, 0.0, row, row
    for j, depth in enumerate(e.column.depth):
        severity, since = _unreported(e, j), e.nest.since[j, depth - 1] if depth else row
        began, newest = min(began, since) if severity > t.hold else began, since if severity > top else newest
        top, second = max(top, severity), max(second, min(top, severity))
    if (top > 1 and top + second > t.bar * g.usual_top[0]) or (second > t.hold and jump > t.surge):
        new = not g.number[0] or newest - g.opened_row[0] > _JOIN_ROWS or not _is_open(g.members, g.number[0])
        if new:
            g.number[0], g.opened_row[0], g.opened_time[0], g.began[0] = g.number[0] + 1, row, time, began
        for j in range(len(e.rules)):
            if _unreported(e, j) > t.hold:
                _enlist(g, e, j, row)
        if new:
            _announce(g.members, events, row, OPEN, float(g.number[0]), 0)
    _note_top(g, top + second)
