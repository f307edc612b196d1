"""Shows the incident monitor each watched column, less what the row's inputs explain of it.

A running total is watched by its increments. The slopes on the inputs are a slow mean of the regression's,
and stand still while the column is away, so that the inputs cannot come to explain a fault.
"""

import math

import numpy as np

from ..features import clock, signals, totals
from ..monitor import excursions, incidents, normal
from ..monitor.bands import BINS
from ..runtime.jit import kernel
from ..runtime.simd import load
from . import linear
from .state import STALE, WHEN_ROW, WHEN_TIME, Density

_SLOPES_EVERY, _SLOPES_MEMORY = 16, 300.0  # Values. Slopes are averaged over so many, or half of those seen.
_USUAL_SCORE = 1 / math.log(10)  # The mean of -log₁₀ of a uniform, for a row that has no score.
_MOSTLY_GUESSED = 3.0  # A value is not judged if missing or new inputs multiply its variance by more.


@kernel
def _locate(s: Density) -> None:
    place, when = s.work.place, s.context.when
    for cycle in range(len(place.bin)):
        turn, phases = clock.turn(s.clock, cycle, when[WHEN_TIME], int(when[WHEN_ROW])), s.clock.phases[cycle]
        bins, known = min(phases, BINS), phases > 0 and not math.isnan(turn)
        lap = (
            s.clock.length[cycle] / s.clock.status[clock.STEP] if known and cycle < s.clock.timed else phases
        )
        place.phases[cycle], place.rows[cycle] = phases, int(lap)
        place.bin[cycle] = int(turn * bins + clock.ROUNDING * bins / phases) % bins if known else -1


@kernel
def _explained(s: Density, j: int, w: int) -> float:
    """What the inputs and the pools add to modelled column j, the w-th that is watched."""
    explained, e, beta = 0.0, s.incidents.columns, s.work.beta
    for c in range(len(s.context.codes)):
        explained += s.context.effect[c, j]
    age = e.normal.status[w, normal.AGE]
    due = age % _SLOPES_EVERY == 0 or age < normal.WARM_UP
    renew = due and e.status[w, excursions.STATE] == excursions.QUIET and not s.recovery.probation[j]
    if renew:
        linear.coefficients(s.linear, j, load(s.work.slowest, 0), beta, 0)
    for a in range(s.linear.size[j]):
        if s.linear.terms[j, a, signals.KIND] == signals.GIVEN:
            i = s.given_place[s.linear.terms[j, a, signals.INDEX]]
            if renew:
                rate = _SLOPES_EVERY / max(min(age / 2, _SLOPES_MEMORY), _SLOPES_EVERY)
                s.slopes[j, i] += rate * (beta[a] - s.slopes[j, i])
            explained += s.slopes[j, i] * s.context.design[j, a]
    return explained


@kernel
def _watch_modelled(s: Density, j: int, w: int, row: int, shown: float) -> None:
    e, context, slot, value, span = s.incidents.columns, s.context, s.modelled[j], shown, 1.0
    if totals.is_total(s.totals, j):
        skipped, last = clock.just_skipped(s.clock, context.when[WHEN_TIME]), s.scaler.raw[slot]
        span += skipped + s.scaler.gap[slot]
        unknown = totals.is_reset(last, shown) or (skipped > 0 and totals.rests_in_gaps(s.totals, j))
        value = np.nan if unknown else (shown - last) / span
    if s.has_linear and (len(s.given) or len(context.codes)):
        own = context.clean[j] + context.wandered[j] + s.traces[j, STALE]
        guessed = not context.predictive.warm[j] or context.predictive.scale[j] ** 2 > _MOSTLY_GUESSED * own
        value = np.nan if guessed else value - _explained(s, j, w)
    if math.isnan(value):
        excursions.pass_over(e, w, row)
        return
    if context.wandered[j] > context.clean[j] and e.status[w, excursions.STATE] == excursions.QUIET:
        normal.place_near(e.normal, w, value, 0.0)  # A gap has left it time to wander.
    excursions.observe(e, w, s.work.place, row, value, shown, span)


@kernel
def watch(s: Density, x: np.ndarray, score: float) -> float:
    """The incident score of the row `x`, given its one-step `score`. Call it before the row is learned."""
    e, row = s.incidents.columns, int(s.context.when[WHEN_ROW])
    _locate(s)
    for w, slot in enumerate(s.watched):
        j = s.column_of[slot]
        if j >= 0 and s.by_increments[j] != totals.is_total(s.totals, j):
            s.by_increments[j] = totals.is_total(s.totals, j)
            excursions.restart(e, w, row)
        elif math.isnan(x[slot]):
            excursions.pass_over(e, w, row)
        elif j >= 0:
            _watch_modelled(s, j, w, row, x[slot])
        else:
            excursions.observe(e, w, s.work.place, row, x[slot], x[slot], 1.0)
    if len(s.watched):
        surprise = _USUAL_SCORE if math.isnan(score) else score
        incidents.conclude(s.incidents, s.work.events, row, s.context.when[WHEN_TIME], surprise)
    return s.incidents.status[incidents.SCORE]
