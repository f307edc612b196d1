"""The kernels' table of events, as named values."""

from typing import NamedTuple

import numpy as np

from ..kernels.monitor.alerts import KINDS
from ..kernels.monitor.changes import DIRECTIONS
from ..kernels.monitor.verdicts import WHATS


class Finding(NamedTuple):
    """One column's part in an event."""

    row: int
    kind: str
    column: int  # Its place among the modelled columns.
    strength: float  # Its share of an anomaly, the nats of evidence for a change, or the length of a run.
    since: int
    detail: float | str  # An anomaly's score, a change's direction, or an incident's id.
    value: float
    expected: float
    note: int

    @property
    def what(self) -> str:
        """What a change is of."""
        return WHATS[self.note]


def findings(table: np.ndarray) -> list[Finding]:
    found = []
    for row, code, column, strength, since, detail, value, expected, note in table.tolist():
        kind = KINDS[int(code)]
        detail = DIRECTIONS[int(detail)] if kind == "change" else detail
        found.append(
            Finding(int(row), kind, int(column), strength, int(since), detail, value, expected, int(note))
        )
    return found
