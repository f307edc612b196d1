"""Watches each column, less what the row's inputs explain of it.

A running total is watched by its increments. The slopes on the inputs are a slow mean of the regression's,
and stand still while the column is away, so that the inputs cannot come to explain a fault.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.density.scored import ScoredRows
from ...kernels.features.clock import ROUNDING
from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.records import Ints, Matrix, Vector
from ..events import Events, Finding
from . import excursions, grouping, normal
from .bands import BINS, EDGES, Place, new_place
from .grouping import Groups

_SLOPES_EVERY, _SLOPES_MEMORY = 16, 300.0  # Values. Slopes are averaged over so many, or half of those seen.
_USUAL_SCORE = 1 / math.log(10)  # The mean of -log₁₀ of a uniform, for a row that has no score.


class Incidents(NamedTuple):
    watched: Ints  # The slots that can have incidents: the modelled ones, and inputs that were asked for.
    column_of: Ints  # [watched] The place of each among the modelled columns, or -1.
    slopes: Matrix  # [columns, inputs] What each input is taken to explain.
    by_increments: Vector  # [columns] 1 where a total's increments are watched.
    groups: Groups
    work: Place


def new_incidents(r: ScoredRows, watched: list[int], rules: np.ndarray) -> Incidents:
    """`rules` is [watched, 2]: the direction that counts (1, -1, or 0 for both), and the least deviation."""
    columns, cycles = {slot: j for j, slot in enumerate(r.modelled.tolist())}, r.phases.shape[1]
    tables = np.array(watched, np.int64), np.array([columns.get(slot, -1) for slot in watched], np.int64)
    own = np.zeros(r.slopes.shape[1:]), np.zeros(len(columns))
    return Incidents(*tables, *own, grouping.new_groups(rules, cycles), new_place(cycles))


def numbers_in(columns: int, cycles: int) -> int:
    """About as many as the state holds."""
    return columns * cycles * BINS * EDGES


def open_ids(t: Incidents) -> np.ndarray:
    """A view on the state that is all 0 unless an incident is open."""
    return t.groups.members[:, grouping.ID]


def open_incidents(t: Incidents) -> tuple[list[Finding], dict[int, float]]:
    """The incidents that are open, as they stand and oldest first; and the times of their rows."""
    found, times = [], {}
    for column, member in enumerate(t.groups.members.tolist()):
        if number := member[grouping.ID]:
            row, since = int(member[grouping.ROW]), int(member[grouping.SINCE])
            worst = member[grouping.VALUE], member[grouping.EXPECTED]
            found.append(Finding(row, "open", column, member[grouping.GUILT], since, number, *worst))
            times[row] = member[grouping.TIME]
    return sorted(found, key=lambda finding: finding.detail), times


@inline
def score(t: Incidents) -> float:
    """Of the row that was observed last."""
    return t.groups.status[grouping.SCORE]


@kernel
def _locate(place: Place, r: ScoredRows, i: int) -> None:
    for cycle in range(len(place.bin)):
        turn, phases = r.turn[i, cycle], r.phases[i, cycle]
        bins = min(phases, BINS)
        place.phases[cycle], place.rows[cycle] = phases, int(r.period[i, cycle])
        place.bin[cycle] = -1 if math.isnan(turn) else int(turn * bins + ROUNDING * bins / phases) % bins


@kernel
def _explained(t: Incidents, r: ScoredRows, i: int, j: int, w: int) -> float:
    """What the inputs and the pools add to modelled column j, the w-th that is watched."""
    explained, e = r.pooled[i, j], t.groups.columns
    age = e.normal.status[w, normal.AGE]
    due = age % _SLOPES_EVERY == 0 or age < normal.WARM_UP
    renew = due and e.status[w, excursions.STATE] == excursions.QUIET and not r.on_probation[i, j]
    for k in range(len(r.given)):
        if renew:
            rate = _SLOPES_EVERY / max(min(age / 2, _SLOPES_MEMORY), _SLOPES_EVERY)
            t.slopes[j, k] += rate * (r.slopes[i, j, k] - t.slopes[j, k])
        explained += t.slopes[j, k] * r.inputs[i, k]
    return explained


@kernel
def _observe_modelled(t: Incidents, r: ScoredRows, i: int, j: int, w: int) -> None:
    e, value = t.groups.columns, r.level[i, j]
    if r.values.shape[1] > len(r.modelled):
        value = np.nan if r.guessed[i, j] else value - _explained(t, r, i, j, w)
    if math.isnan(value):
        excursions.pass_over(e, w, r.row[i])
        return
    if r.after_gap[i, j] and e.status[w, excursions.STATE] == excursions.QUIET:
        normal.place_near(e.normal, w, value, 0.0)
    excursions.observe(e, w, t.work, r.row[i], value, r.values[i, r.modelled[j]], r.span[i, j])


@kernel
def observe(t: Incidents, r: ScoredRows, i: int, row_score: float, events: Events) -> None:
    """Take in line i of `r`, whose one-step score is `row_score`, or NaN."""
    e, row = t.groups.columns, r.row[i]
    _locate(t.work, r, i)
    for w, slot in enumerate(t.watched):
        j, value = t.column_of[w], r.values[i, slot]
        if j >= 0 and t.by_increments[j] != r.is_total[i, j]:
            t.by_increments[j] = r.is_total[i, j]
            excursions.restart(e, w, row)
        elif math.isnan(value):
            excursions.pass_over(e, w, row)
        elif j >= 0:
            _observe_modelled(t, r, i, j, w)
        else:
            excursions.observe(e, w, t.work, row, value, value, 1.0)
    if len(t.watched):
        surprise = _USUAL_SCORE if math.isnan(row_score) else row_score
        grouping.conclude(t.groups, events, row, r.time[i], surprise)
