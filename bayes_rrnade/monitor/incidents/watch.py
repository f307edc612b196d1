"""Watches each column, less what the row's inputs explain of it.

A running total is watched by its increments. The slopes on the inputs are a slow mean of the regression's,
and stand still while the column is away, so that the inputs cannot come to explain a fault.
"""

import math

from ...kernels.density.scored import ScoredRows
from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.numerics import fill
from ...series.cycles import alike
from ..events import Events
from . import excursions, grouping, normal, novelty
from .profiles import Place
from .state import Incidents

_SLOPES_EVERY, _SLOPES_MEMORY = 16, 300.0  # Values. Slopes are averaged over so many, or half of those seen.
_USUAL_SCORE = 1 / math.log(10)  # The mean of -log₁₀ of a uniform, for a row that has no score.


@inline
def score(s: Incidents) -> float:
    """Of the row that was observed last."""
    return s.novelty.score[0]


@kernel
def _follow_cycles(s: Incidents, r: ScoredRows, i: int) -> None:
    """The cycle test starts anew when a cycle has become another. By a clock, only its phases can change."""
    for cycle, turn in enumerate(r.turn[i]):
        length = r.period[i, cycle] if math.isnan(r.time[i]) else float(r.phases[i, cycle])
        if not math.isnan(turn):
            is_new = not alike(length, s.cycles[cycle]) and s.novelty.rows[0] > 0
            for w in range(len(s.watched) if is_new else 0):
                s.columns.normal.age[w, normal.CYCLE] = 0
                fill(s.columns.profiles.laps[w, cycle], 0.0)
            s.cycles[cycle] = length


@kernel
def _explained(s: Incidents, r: ScoredRows, i: int, j: int, w: int) -> float:
    """What the inputs and the pools add to modelled column j, the w-th that is watched."""
    explained, age = r.pooled[i, j], s.columns.normal.seen[w]
    due = age % _SLOPES_EVERY == 0 or age < normal.WARM_UP
    renew = due and not s.columns.column.depth[w] and not r.on_probation[i, j]
    for k in range(len(r.given)):
        if renew:
            rate = _SLOPES_EVERY / max(min(age / 2, _SLOPES_MEMORY), _SLOPES_EVERY)
            s.slopes[j, k] += rate * (r.slopes[i, j, k] - s.slopes[j, k])
        explained += s.slopes[j, k] * r.inputs[i, k]
    return explained


@kernel
def _watched_value(s: Incidents, r: ScoredRows, i: int, j: int, w: int) -> float:
    """Of modelled column j; NaN if it cannot be judged."""
    e, value = s.columns, r.level[i, j]
    if r.values.shape[1] > len(r.modelled):
        value = math.nan if r.guessed[i, j] else value - _explained(s, r, i, j, w)
    if r.after_gap[i, j] and not e.column.depth[w] and not math.isnan(value):
        normal.resume(e.normal, w, value)
    return value


@kernel
def observe(s: Incidents, r: ScoredRows, i: int, row_score: float, events: Events) -> None:
    """Take in line i of `r`, whose one-step score is `row_score`, or NaN."""
    e, t, row, place = s.columns, s.tuning, r.row[i], Place(r.turn[i], r.period[i], r.phases[i])
    _follow_cycles(s, r, i)
    for w, slot in enumerate(s.watched):
        j, shown = s.column_of[w], r.values[i, slot]
        if j >= 0 and s.by_increments[j] != r.is_total[i, j]:
            s.by_increments[j], s.novelty.seen[w] = r.is_total[i, j], 0
            excursions.restart(e, w)
            continue
        value = shown if j < 0 or math.isnan(shown) else _watched_value(s, r, i, j, w)
        if math.isnan(value):
            excursions.pass_over(e, w, row)
        else:
            e.column.value[w], span = shown, r.span[i, j] if j >= 0 else 1.0
            excursions.observe(e, t, w, place, row, value, span)
            novelty.add(s.novelty, t, e, w, span)
    if len(s.watched):
        away = grouping.follow(s.groups, e, events, row)
        novelty.conclude(s.novelty, t, _USUAL_SCORE if math.isnan(row_score) else row_score, away)
        grouping.page(s.groups, t, e, events, row, r.time[i], s.novelty.jump[0])
