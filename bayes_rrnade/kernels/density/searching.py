"""Hands a density model's columns to the search for changes."""

from ..monitor import changes, segments
from ..monitor.changes import GIVEN
from ..runtime.jit import kernel
from ..runtime.stages import ROW
from .predictive import PARENTS
from .state import Density


@kernel
def seek_changes(s: Density, row: int) -> None:
    """After learning `row`, close the cumulative sums' case and search the history, each if it is due."""
    d, g = s.detector, s.segments
    if changes.is_due(d, row):
        usual = changes.are_usual_alone(d)  # Or a column may only have failed to follow another.
        for j in range(1, len(s.modelled)):
            if changes.is_established(d, j, GIVEN) and (usual or changes.has_changed_alone(d, j)):
                segments.relate(g, j, row)
        changes.conclude(d)
    if not len(s.history.lines) or not segments.is_due(g, row):
        return
    oldest = max(s.counters[ROW] - len(s.history.lines), 0)
    segments.begin_round(g, row)
    for j in range(len(s.modelled)):
        subject = segments.Subject(
            j, s.modelled[j], oldest, row, s.given, s.modelled[max(j - PARENTS, 0) : j]
        )
        segments.search(g, s.history, subject, changes.is_watching(d, j) and changes.calm(d, j))
    segments.end_round(g, s.work.events, row)
