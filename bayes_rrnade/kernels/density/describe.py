"""Fills line i of `ScoredRows`, stage by stage."""

import numpy as np

from ..features import clock, signals, totals
from ..runtime.jit import kernel
from ..runtime.simd import load
from ..runtime.stages import ROW
from . import linear
from .state import STALE, WHEN_ROW, WHEN_TIME, Density

_MOSTLY_GUESSED = 3.0  # Missing or new inputs multiply the variance by more.


@kernel
def describe_row(s: Density, x: np.ndarray, i: int) -> None:
    r, when = s.scored, s.context.when
    r.row[i], r.time[i], r.rows_seen[i] = int(when[WHEN_ROW]), when[WHEN_TIME], s.counters[ROW]
    for slot in range(r.values.shape[1]):
        r.values[i, slot] = x[slot]


@kernel
def _describe_cycles(s: Density, i: int) -> None:
    r, c, when = s.scored, s.clock, s.context.when
    for cycle in range(len(c.phases)):
        phases = r.phases[i, cycle] = c.phases[cycle]
        r.turn[i, cycle] = clock.turn(c, cycle, when[WHEN_TIME], int(when[WHEN_ROW])) if phases else np.nan
        r.period[i, cycle] = clock.rows_a_turn(c, cycle) if phases else 0.0


@kernel
def _describe_level(s: Density, j: int, value: float, i: int) -> None:
    r, slot = s.scored, s.modelled[j]
    r.is_total[i, j], r.level[i, j], r.span[i, j] = totals.is_total(s.totals, j), value, 1.0
    if r.is_total[i, j]:
        skipped, last = clock.just_skipped(s.clock, s.context.when[WHEN_TIME]), s.scaler.raw[slot]
        r.span[i, j] += skipped + s.scaler.gap[slot]
        hidden = totals.is_reset(last, value) or (skipped > 0 and totals.rests_in_gaps(s.totals, j))
        r.level[i, j] = np.nan if hidden else (value - last) / r.span[i, j]


@kernel
def _describe_inputs(s: Density, j: int, i: int) -> None:
    r, context, lin = s.scored, s.context, s.linear
    own = context.clean[j] + context.wandered[j] + s.traces[j, STALE]
    r.guessed[i, j] = (
        not context.predictive.warm[j] or context.predictive.scale[j] ** 2 > _MOSTLY_GUESSED * own
    )
    if r.guessed[i, j]:
        return
    r.pooled[i, j] = 0.0
    for c in range(len(context.codes)):
        r.pooled[i, j] += context.effect[c, j]
    linear.coefficients(lin, j, load(s.work.slowest, 0), s.work.beta, 0)
    for a in range(lin.size[j]):
        if lin.terms[j, a, signals.KIND] == signals.GIVEN:
            place = s.given_place[lin.terms[j, a, signals.INDEX]]
            r.slopes[i, j, place], r.inputs[i, place] = s.work.beta[a], context.design[j, a]


@kernel
def describe_before_learning(s: Density, x: np.ndarray, i: int) -> None:
    r = s.scored
    _describe_cycles(s, i)
    for j, slot in enumerate(s.modelled):
        r.awaited[i, j] = not s.late and s.scaler.warmed[slot] > 0
        r.repeated[i, j], r.ordinary[i, j], r.left_level[i, j], r.unrelated[i, j] = np.nan, 0, 0, 0
        _describe_level(s, j, x[slot], i)
        if s.has_linear and (len(s.given) or len(s.context.codes)):
            _describe_inputs(s, j, i)
