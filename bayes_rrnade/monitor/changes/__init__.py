"""Lasting changes of a column's level, trend or spread."""

from ...kernels.density.predictive import PARENTS
from ...kernels.density.scored import ScoredRows
from ...kernels.features.history import History
from ...kernels.runtime.jit import kernel
from ..events import Events
from . import segments
from .segments import Segments as Changes
from .segments import new_segments as new_changes

__all__ = ["Changes", "new_changes", "observe"]


@kernel
def observe(g: Changes, r: ScoredRows, i: int, history: History, events: Events) -> None:
    """Take in line i of `r`, which `history` holds already, and search that if it is due."""
    row = r.row[i]
    for j in range(len(r.modelled)):
        if r.unrelated[i, j]:
            segments.relate(g, j, row)
    if not len(history.lines) or not segments.is_due(g, row):
        return
    oldest = max(r.rows_seen[i] - len(history.lines), 0)
    segments.begin_round(g, row)
    for j, slot in enumerate(r.modelled):
        subject = segments.Subject(j, slot, oldest, row, r.given, r.modelled[max(j - PARENTS, 0) : j])
        segments.search(g, history, subject, r.calm[i, j] > 0)
    segments.end_round(g, events, row)
