"""What a modelled column remembers of its values, apart from its regression: scales and cycles."""

import math

import numpy as np

from .. import cusum
from ..features import clock, extent, signals, totals, wander
from ..features.scaling import RESTART, absorb, ready, shift
from ..runtime.jit import kernel
from ..runtime.numerics import fill
from . import counts, effects, linear, predictive, recovery
from .predict import GONE, MOST_Z, own_wandering
from .state import (
    CYCLES,
    FAST_SIZE,
    PLAIN,
    SLOW_SIZE,
    STALE,
    WHEN_PHASES,
    WHEN_ROW,
    WHEN_TIME,
    Density,
)

# The chance a row that a column turns from the plain normal to the network, or back. Holding the worse of
# the two in reserve costs about so many nats a row, and turning to it costs log(1/chance), about 9.
_PLAIN_SWITCHING = 1e-4
# The network's log scales are stretched while its 90% intervals miss more than the first share of the values,
# and shrunk while they miss less than the second: by this rate for each miss, and within these limits.
_INTERVAL_TAILS, _MOST_MISSES, _FEWEST_MISSES = 0.1, 0.102, 0.096
_STRETCH_RATE, _LEAST_STRETCH, _MOST_STRETCH = 0.012, -0.4, 0.7
_LEAST_RESTART = 6.0  # Scales. A smaller fall of a total is a correction, and is learned like any move.
_FAST_RATE, _SLOW_RATE = 0.3, 0.05  # The means of |z| span about 3 rows and 20: a burst, and a spell.


@kernel
def _follow_cycles(s: Density, j: int, value: float) -> None:
    """Add column j's value, or a total's increment, to each cycle's means.

    A cycle that comes into use changes the residuals though the stream has not, so the detector restarts.
    """
    in_use = 0
    for cycle in range(len(s.clock.phases)):
        at = int(s.context.when[WHEN_PHASES + cycle])
        in_use += at >= 0 and not math.isnan(s.clock.profile[j, at])
        clock.remember(s.clock, j, cycle, at, value)
    if in_use > s.traces[j, CYCLES]:
        s.traces[j, CYCLES] = in_use
        cusum.start_afresh(s.detector, j)


@kernel
def _follow_residual(s: Density, j: int) -> None:
    """The plain normal's next weight: its posterior q after a chance ε of switching: ½ + (1 - 2ε)·(q - ½)."""
    trace = s.traces[j]
    s.residual[j] = min(max(s.context.example.z[-1, j], -MOST_Z), MOST_Z)
    size = abs(s.residual[j]) - predictive.USUAL_SIZE
    trace[FAST_SIZE] += _FAST_RATE * (size - trace[FAST_SIZE])
    trace[SLOW_SIZE] += _SLOW_RATE * (size - trace[SLOW_SIZE])
    if s.context.example.seen[-1, j] and not s.context.widened[j]:
        trace[PLAIN] = (1 - 2 * _PLAIN_SWITCHING) * (s.work.plain[j] - 0.5)
        if s.has_linear and s.work.tail[j] > 0:
            wanted = _MOST_MISSES if s.stretch[j] > 0 else _FEWEST_MISSES
            step = _STRETCH_RATE * ((s.work.tail[j] < _INTERVAL_TAILS) - wanted)
            s.stretch[j] = min(max(s.stretch[j] + step, _LEAST_STRETCH), _MOST_STRETCH)


@kernel
def start_regressions(s: Density, slot: int) -> None:
    """A slot's scales are new: restart its own regression, and its terms in all others."""
    for j in range(len(s.linear.size)):
        if s.modelled[j] == slot:
            linear.restart(s.linear, j)
        for a in range(s.linear.size[j]):
            i, kind = s.linear.terms[j, a, signals.INDEX], s.linear.terms[j, a, signals.KIND]
            if i == slot and signals.LEVEL <= kind <= signals.MOVE:
                linear.drop(s.linear, j, a)


@kernel
def _leave_level(s: Density, j: int, i: int) -> None:
    """Drop what column j knows only of its level so far: visits under way, and its wandering."""
    clock.leave(s.clock, j)
    s.scored.left_level[i, j] = 1
    wander.clear(s.wander, j)


@kernel
def _change_kind(s: Density, j: int, i: int) -> None:
    """The column has become a running total, or stopped being one: its cycles are void."""
    fill(s.clock.profile[j], np.nan)
    _leave_level(s, j, i)
    cusum.start_afresh(s.detector, j)
    s.traces[j, CYCLES] = 0
    for a in range(s.linear.size[j]):
        if s.linear.terms[j, a, signals.KIND] >= signals.USUAL_MOVE:
            linear.drop(s.linear, j, a)


@kernel
def change_step(s: Density, i: int) -> None:
    """Rows now come at another pace: what was measured in steps is void."""
    for j in range(len(s.modelled)):
        _leave_level(s, j, i)
        cusum.start_afresh(s.detector, j)
        s.traces[j, CYCLES] = s.totals.reset_at[j] = s.totals.regular[j] = 0.0


@kernel
def _follow_wandering(s: Density, j: int, kept: float) -> None:
    context, step = s.context, s.clock.status[clock.STEP]
    if context.wandered[j]:
        error = kept - context.predictive.location[j]
        for i in range(min(j, predictive.PARENTS)):
            error -= context.predictive.slope[j, i] * s.work.trail.deviation[j - 1 - i]
        wander.judge(s.wander, j, error * error, context.clean[j], own_wandering(s, j))
    if step > 0:
        drift = s.totals.rate[j] if totals.is_total(s.totals, j) else 0.0
        wander.note(s.wander, j, kept, context.when[WHEN_TIME], step, drift)


@kernel
def _take_in(s: Density, j: int, value: float, kept: float) -> bool:
    """Hand the value to the scaler. A total goes on from where it is, however little of its move counted."""
    scaler, slot, context = s.scaler, s.modelled[j], s.context
    total = totals.is_total(s.totals, j) and ready(scaler, slot)
    if total and context.carried[j]:
        totals.rebase(scaler, slot, context.carried[j])
    if scaler.warmed[slot] and s.has_linear:
        totals.note_increment(s.totals, j, kept - scaler.last[slot], scaler.count[slot])
    turned, gap = absorb(scaler, slot, value, kept), context.wandered[j] > context.clean[j]
    if gap and ready(scaler, slot):  # That was no single step.
        scaler.before[slot] = scaler.last[slot] - total * s.totals.rate[j]
    if total and ready(scaler, slot):
        totals.rebase(scaler, slot, value - kept)
    return turned


@kernel
def is_restart(s: Density, j: int, x: np.ndarray) -> bool:
    """Whether column j is a total that has gone back in the row `x`, by far, and against expectation."""
    back = s.totals.direction[j] * (s.context.predictive.last[j] - x[s.modelled[j]])
    return back > _LEAST_RESTART * s.work.scale[j]


@kernel
def _follow_course(s: Density, j: int, kept: float, i: int) -> None:
    """Learn cycles and wandering from an ordinary value; on probation, only count it."""
    context, r = s.context, s.recovery
    if r.probation[j]:
        if recovery.serve(r, j, kept, clock.usual(s.clock, j, context.when[WHEN_PHASES:])):
            recovery.carry_over(r, j, s.scaler, s.modelled[j], s.clock.profile[j])
            effects.rescale(s.effects, j, recovery.carried_unit(r, j))
            _leave_level(s, j, i)
    elif context.example.seen[-1, j]:
        gap, total = context.wandered[j] > context.clean[j], totals.is_total(s.totals, j)
        s.scored.ordinary[i, j] = not gap
        if not (gap and total):  # A level is good after any gap: else no Monday would follow a weekend.
            _follow_cycles(s, j, kept - context.predictive.last[j] * total)
        _follow_wandering(s, j, kept)


@kernel
def _follow_total(s: Density, j: int, value: float, kept: float, i: int) -> bool:
    """Note a move and any reset. Returns whether the column's kind has changed."""
    slot, when = s.modelled[j], s.context.when
    if totals.is_total(s.totals, j) and (kept != value or value < s.scaler.raw[slot]):
        now = clock.in_steps(s.clock, when[WHEN_TIME], int(when[WHEN_ROW]))
        totals.note_reset(s.totals, j, s.scaler.raw[slot], value, now)
        wander.break_off(s.wander, j)
    skipped = clock.just_skipped(s.clock, when[WHEN_TIME])
    if skipped > 0 and totals.is_total(s.totals, j):
        totals.note_gap(s.totals, j, value - s.scaler.raw[slot], skipped)
    changed = totals.note_move(s.totals, j, s.scaler, slot, value)
    if changed:
        _change_kind(s, j, i)
    return changed


@kernel
def follow_value(s: Density, j: int, x: np.ndarray, i: int) -> bool:
    """Update the summaries of a column that was seen. Returns whether its regression needs a refresh."""
    context, scaler, slot, r = s.context, s.scaler, s.modelled[j], s.recovery
    row, warm, value = int(context.when[WHEN_ROW]), context.predictive.warm[j], x[slot]
    s.traces[j, STALE], s.lowest[j] = 0.0, min(s.lowest[j], value)
    counts.note(s.counts, j, value)
    far = abs(value - context.predictive.location[j]) / s.work.scale[j]
    if recovery.is_back(r, j, value, far, row):
        if recovery.carried_unit(r, j):
            effects.rescale(s.effects, j, 1 / recovery.carried_unit(r, j))
        if recovery.carry_back(r, j, s.clock.profile[j]):
            _leave_level(s, j, i)
        recovery.come_back(r, j, s.extent, scaler, slot, value)
        start_regressions(s, slot)
        cusum.start_afresh(s.detector, j)
        context.example.seen[-1, j] = s.residual[j] = 0.0
        return True
    kept, strange = s.work.kept[j] if warm else value, False
    if warm and s.has_linear:
        recovery.note_leap(r, j, scaler, slot, value, s.totals.move[j], s.residual[j], row)
        if is_restart(s, j, x):
            kept, context.example.seen[-1, j] = context.predictive.location[j], 0.0
        elif not totals.is_total(s.totals, j):
            strange = recovery.is_strange(r, j, s.extent, scaler, slot, value, far, row)
            context.example.seen[-1, j] *= not strange  # So the network is not trained on it.
    if warm:
        _follow_residual(s, j)
        _follow_course(s, j, kept, i)
        s.scored.repeated[i, j] = value == scaler.raw[slot]
    changed = s.has_linear and scaler.warmed[slot] > 0 and not strange and _follow_total(s, j, value, kept, i)
    if r.strange[j] == RESTART:
        recovery.begin_probation(r, j, s.extent, scaler, slot)
        cusum.settle(s.detector, j, row)
    if not r.strange[j]:
        extent.extend(s.extent, scaler, slot, value)
    turned = _take_in(s, j, value, kept)
    if (turned or strange) and not ready(scaler, slot):
        start_regressions(s, slot)
        return True
    return turned or changed


@kernel
def fill_in(s: Density, j: int) -> None:
    """A missing value's prediction stands in for it as a lag; once the column is `GONE`, its centre does."""
    scaler, slot = s.scaler, s.modelled[j]
    if ready(scaler, slot):
        recent = scaler.gap[slot] < GONE or totals.is_total(s.totals, j)
        shift(scaler, slot, s.work.kept[j] if recent else scaler.centre[slot])
        s.traces[j, STALE] = min(s.work.scale[j] ** 2, scaler.spread[slot] ** 2)
    s.residual[j] = 0.0
    scaler.gap[slot] += 1
