"""The table through which events reach Python. An event has a line for each of its columns."""

from typing import NamedTuple

import numpy as np

from ..kernels.cusum import DIRECTIONS
from ..kernels.runtime.jit import inline, kernel
from ..kernels.runtime.records import Ints, Matrix

KINDS = ("anomaly", "change", "missing", "stuck", "open", "closed")  # The last two are an incident's states.
ANOMALY, CHANGE, MISSING, STUCK, OPEN, CLOSED = range(len(KINDS))
WHATS = ("level", "trend", "spread")  # What a change is of.
LEVEL, TREND, SPREAD = range(len(WHATS))
REASONS = ("recovered", "new normal", "no data")  # Why an incident closed.
RECOVERED, NEW_NORMAL, NO_DATA = range(len(REASONS))

_LINES_PER_COLUMN, _SPARE_LINES = 20, 64  # A row adds at most nine a column, and monitors stop at half full.


class Finding(NamedTuple):
    """One column's part in an event."""

    row: int
    kind: str
    column: int  # Its place among the watched columns for an incident, and else among the modelled ones.
    strength: float  # Its share of an anomaly, the evidence for a change, a run's length, or its severity.
    since: int  # The first row.
    detail: float | str  # An anomaly's score, a change's direction, or an incident's id.
    value: float = 0.0  # After a change, or at an incident's worst.
    expected: float = 0.0  # Before the change, or for that row.
    note: str | None = None  # What a change is of, or why an incident closed.
    start: int = 0  # In an incident, the column's own first row that was away,
    end: int = 0  # and its last.


class Events(NamedTuple):
    table: Matrix  # [lines, fields of a `Finding`] with words as their places in the tuples above.
    filled: Ints  # [1] Lines in use.


def new_events(columns: int) -> Events:
    lines = _SPARE_LINES + _LINES_PER_COLUMN * columns
    return Events(np.zeros((lines, len(Finding._fields))), np.zeros(1, np.int64))


def findings(table: np.ndarray) -> list[Finding]:
    found = []
    for row, code, column, strength, since, detail, value, expected, note, start, end in table.tolist():
        note = WHATS[int(note)] if code == CHANGE else REASONS[int(note)] if code == CLOSED else None
        detail = DIRECTIONS[int(detail)] if code == CHANGE else detail
        about = strength, int(since), detail, value, expected, note, int(start), int(end)
        found.append(Finding(int(row), KINDS[int(code)], int(column), *about))
    return found


@kernel
def announce(events: Events, row: int, kind: int, column: int, about: tuple[float, ...]) -> None:
    """Add a line. `about` is the rest of a `Finding`, as floats from `strength` on; what it omits is 0."""
    line = events.table[events.filled[0]]
    line[0], line[1], line[2] = row, kind, column
    for field in range(len(line) - 3):
        line[3 + field] = about[field] if field < len(about) else 0.0
    events.filled[0] += 1


@inline
def is_crowded(events: Events) -> bool:
    """Whether the table might not hold another row's events."""
    return 2 * events.filled[0] > len(events.table)
