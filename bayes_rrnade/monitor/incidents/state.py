"""What the incident monitor holds, and what Python reads of it."""

from typing import Any, NamedTuple

import numpy as np

from ...kernels.density.scored import ScoredRows
from ...kernels.runtime.records import Ints, Matrix, Vector
from ...kernels.runtime.simd import zeros
from ..events import Finding
from . import excursions, grouping, normal, novelty, precedents, profiles
from .excursions import Excursions
from .grouping import Groups
from .novelty import Novelty
from .tuning import Tuning


class Incidents(NamedTuple):
    tuning: Tuning
    watched: Ints  # The slots that can have incidents: the modelled ones, and inputs that were asked for.
    column_of: Ints  # [watched] The place of each among the modelled columns, or -1.
    slopes: Matrix  # [columns, inputs] What each input is taken to explain.
    by_increments: Vector  # [columns] 1 where a total's increments are watched.
    cycles: Vector  # The length that each had when the profiles last learned it.
    columns: Excursions
    novelty: Novelty
    groups: Groups


def _zeroed(record: Any, shape: tuple[int, ...], **own: Any) -> Any:
    """A `record` of zeros. An array has as much of `shape` as it has axes, unless it has its `own`."""
    fields = {}
    for name, hint in record.__annotations__.items():
        fields[name] = own.get(name, shape)
        if type(fields[name]) is tuple:
            dtype, axes = hint.__metadata__
            fields[name] = zeros(*fields[name][:axes], dtype=np.dtype(dtype).type)
    return record(**fields)


def new_incidents(r: ScoredRows, watched: list[int], rules: np.ndarray) -> Incidents:
    """`rules` is [watched, 2]: the direction that counts (1, -1, or 0 for both), and the least deviation."""
    d, cycles, ring, past = len(watched), r.phases.shape[1], (len(watched), normal.KEPT), novelty.KEPT
    tests, places = (normal.TESTS, 2), {slot: j for j, slot in enumerate(r.modelled.tolist())}
    columns = Excursions(
        rules,
        _zeroed(excursions.Column, (d,)),
        _zeroed(excursions.Nest, (d, excursions.DEPTH)),
        _zeroed(normal.Normal, (d, *tests), values=ring, rows=ring, seasonal=(d, normal.RUN), work=tests),
        _zeroed(profiles.Profiles, (d, cycles, profiles.BINS)),
        _zeroed(precedents.Precedents, (d, precedents.KEPT, cycles)),
    )
    by_column = dict.fromkeys(("seen", "smoothed", "past"), (d, past))
    moments = {name: _zeroed(novelty.Moments, (d,)) for name in ("slow", "quick")}
    return Incidents(
        Tuning(),
        np.array(watched, np.int64),
        np.array([places.get(slot, -1) for slot in watched], np.int64),
        np.zeros(r.slopes.shape[1:]),
        np.zeros(len(places)),
        np.zeros(cycles),
        columns,
        _zeroed(Novelty, (1,), **by_column, **moments, by_lag=(past,), work=(past + 2,)),
        _zeroed(
            Groups, (1,), members=_zeroed(grouping.Members, (d, grouping.SEATS)), tops=(grouping.BLOCKS,)
        ),
    )


def numbers_in(columns: int, cycles: int) -> int:
    """About as many as the state holds."""
    return columns * (cycles * profiles.BINS * len(profiles.Profiles._fields) + novelty.KEPT)


def open_ids(s: Incidents) -> np.ndarray:
    """A view on the state that is all 0 unless an incident is open."""
    return s.groups.members.id.reshape(-1)


def open_incidents(s: Incidents) -> tuple[list[Finding], dict[int, float]]:
    """The columns that are still away in each open incident, as they are now; and the times of their rows."""
    m, now, found, times = s.groups.members, s.columns.column, [], {}
    for j, seat in np.argwhere((m.id > 0) & (m.reason == grouping.GOING)).tolist():
        row, since, number = m.row.item(j, seat), m.began.item(j, seat), m.id.item(j, seat)
        latest = now.value.item(j), now.expected.item(j), None, m.since.item(j, seat)
        found.append(Finding(row, "open", j, m.severity.item(j, seat), since, number, *latest))
        times[row] = m.time.item(j, seat)
    return sorted(found, key=lambda finding: finding.detail), times
