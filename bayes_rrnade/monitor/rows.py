"""The monitor of a density model or a regressor."""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.density.scored import ScoredRows
from ..kernels.density.state import COLUMNS, INCIDENT_SCORE, OBSERVED, PER_COLUMN, ROW_SCORE, SURPRISE
from ..kernels.features import history
from ..kernels.features.history import History
from ..kernels.runtime import stages, subnormals
from ..kernels.runtime.jit import entry, kernel
from ..kernels.runtime.records import view
from . import anomalies, changes, extremes, incidents, runs
from .anomalies import Alarms
from .changes import Changes
from .events import MISSING, STUCK, Events, is_crowded
from .extremes import Extremes
from .incidents import Incidents
from .runs import Runs


class Monitor(NamedTuple):
    scored: ScoredRows  # The model's, and read alone, but that a record raises its column's `surprise`.
    events: Events
    history: History  # Up to the row in hand, though the model may be a stride ahead. Forecasts read it too.
    alarms: Alarms
    extremes: Extremes
    missing: Runs
    stuck: Runs
    incidents: Incidents
    changes: Changes


@kernel
def _advance(m: Monitor, i: int) -> None:
    r = m.scored
    history.keep_row(m.history, r.row[i], r.time[i], r.values[i], r.late)
    for j in range(len(r.modelled) if r.step_changed[i] else 0):
        extremes.clear(m.extremes, j)


@kernel
def _score(m: Monitor, i: int, out: np.ndarray) -> None:
    out[ROW_SCORE] = anomalies.score(m.extremes, m.scored, i) if out[OBSERVED] else np.nan
    out[INCIDENT_SCORE] = incidents.score(m.incidents)
    for j in range(len(m.scored.modelled)):
        out[COLUMNS + PER_COLUMN * j + SURPRISE] = m.scored.surprise[i, j]


@kernel
def _learn(m: Monitor, i: int, out: np.ndarray) -> None:
    r, row = m.scored, m.scored.row[i]
    if r.late:
        history.keep_target(m.history, row, r.rows_seen[i], r.values[i, 0])
    incidents.observe(m.incidents, r, i, out[ROW_SCORE], m.events)
    out[INCIDENT_SCORE] = incidents.score(m.incidents)
    for j, slot in enumerate(r.modelled):
        if r.awaited[i, j]:
            runs.count(m.missing, m.events, row, j, MISSING, math.isnan(r.values[i, slot]))
        if not math.isnan(r.repeated[i, j]):
            runs.count(m.stuck, m.events, row, j, STUCK, r.repeated[i, j] > 0)
        if r.ordinary[i, j]:
            extremes.extend(m.extremes, j, extremes.inputs_of(r, i, j))
        if r.left_level[i, j]:
            extremes.clear(m.extremes, j)
    changes.observe(m.changes, r, i, m.history, m.events)
    if out[OBSERVED]:
        anomalies.check(m.alarms, m.events, row, out[ROW_SCORE], r.surprise[i])


@entry("int64(int64, int64, int64, float64[:, ::1])")
def watch(address: int, todo: int, first: int, out: np.ndarray) -> int:
    """Follow the row loop, which has just taken a row for each line of `out` through the stages in `todo`.

    `address` is that of a pinned `Monitor`. It adds the scores to the lines from `first` on, and returns the
    line at which it stopped: before the end, if Python has to empty the table of events.
    """
    m, mode, i = view(Monitor, address), subnormals.flush(), first
    while i < len(out) and not is_crowded(m.events):
        if todo & stages.ADVANCE:
            _advance(m, i)
        if todo & stages.SCORE:
            _score(m, i, out[i])
        if todo & stages.LEARN:
            _learn(m, i, out[i])
        i += 1
    subnormals.restore(mode)
    return i
