"""Learning from a row that has been scored, and letting time pass."""

import math

import numpy as np

from ..features import clock, cycle_finder, signals
from ..features.scaling import absorb, absorb_given, ready, shift
from ..forgetting import BLOCK, EXTERNAL, forget_weights
from ..monitor import alerts, changes, extremes
from ..network.state import close_window, keep_targets
from ..runtime.jit import kernel
from ..runtime.numerics import FOR_TIES, clamp, key, uniform
from ..runtime.simd import load
from ..runtime.stages import ROW
from . import linear, linear_forgetting, predictive
from .predict import GONE
from .state import CYCLES, FAST_SIZE, OBSERVED, PLAIN, ROW_SCORE, SLOW_SIZE, STALE, Density

_PLAIN_SWITCHING = 1e-4  # The chance a row that a column turns from the plain normal to the network, or back.


@kernel
def refresh(s: Density) -> None:
    for j in range(len(s.linear.size)):
        linear.refresh(s.linear, j, s.scaler, s.modelled[j])


@kernel
def _learn_regression(s: Density, j: int, random: int) -> None:
    """Put the earlier columns' real values in the design, show the detector its residuals, and update."""
    context, work, lin, p = s.context, s.work, s.linear, s.linear.size[j]
    xy, reference = context.design[j], s.detector.reference[j]
    xy[p] = work.kept[j] - context.predictive.last[j]
    given, followed = xy[p], 0.0
    for a in range(p):
        i = lin.terms[j, a, 0]
        if lin.terms[j, a, 1] == signals.MOVE and s.scaler.gap[i] < GONE:
            xy[a] += work.chain.deviation[s.column_of[i], 0]
            followed += reference[a] * work.residual[s.column_of[i]]
        given -= reference[a] * xy[a]
    work.residual[j] = given + followed
    # Without a blur of one step, the ranks of repeated values would follow the reference's smallest moves.
    blur = (uniform(random, 0) - 0.5) * s.scaler.resolution[s.modelled[j]]
    changes.watch(s.detector, j, int(context.when[0]), given + followed + blur, given + blur, random)
    share = context.clean[j] / work.scale[j] ** 2  # Of the variance: the rest is from guessed regressors.
    work.feedback[j, 2] *= share
    share /= 1 + context.leverage[j]
    linear_forgetting.update(lin, j, xy, work.scale[j], load(context.scales, j), share, work.feedback[j])
    xy[p] = 0.0  # A later row's context may grow, and this place then belongs to a new regressor.


@kernel
def _follow_cycles(s: Density, j: int) -> None:
    """A cycle that comes into use changes the residuals, which is no change in the stream."""
    in_use = 0
    for cycle in range(len(s.clock.length)):
        at = int(s.context.when[2 + cycle])
        in_use += at >= 0 and not math.isnan(s.clock.profile[j, at])
        clock.remember(s.clock, j, cycle, at, s.work.kept[j])
    if in_use > s.traces[j, CYCLES]:
        s.traces[j, CYCLES] = in_use
        changes.start_afresh(s.detector, j)


@kernel
def _note_step(s: Density) -> None:
    """One series stands for all columns. Their weights differ, so that opposite columns do not cancel."""
    step = 0.0
    for j in range(len(s.modelled)):
        if s.context.example.seen[-1, j]:
            move = (s.work.kept[j] - s.context.predictive.last[j]) / s.scaler.step[s.modelled[j]]
            step += clamp(move, 3.0) / (1 + 0.4 * (j % 3))
    cycle_finder.note(s.finder, int(s.context.when[0]), step)


@kernel
def _seek_cycle(s: Density) -> None:
    """Called when row ``counters[ROW]`` is about to pass."""
    row = s.counters[ROW]
    cycle_finder.note(s.finder, row, 0.0)
    if row == 0 or row % cycle_finder.EVERY:
        return
    chosen = cycle_finder.choose(s.finder, row, s.clock.phases)
    for cycle in range(2):
        if chosen[cycle] == s.clock.phases[cycle]:
            continue
        clock.set_period(s.clock, cycle, chosen[cycle])
        for j in range(len(s.modelled)):
            s.traces[j, CYCLES] = 0
            changes.start_afresh(s.detector, j)


@kernel
def _follow_value(s: Density, j: int, value: float) -> bool:
    """Update the running summaries of a column that was seen. Returns whether its scales jumped."""
    context, trace, slot, warm = s.context, s.traces[j], s.modelled[j], s.context.predictive.warm[j]
    row = int(context.when[0])
    if warm:
        extremes.extend(s.extremes, j, s.work.watched[j])
        z = context.example.z[-1, j]
        s.residual[j] = min(max(z, -6.0), 6.0)
        size = abs(s.residual[j]) - predictive.USUAL_SIZE
        trace[FAST_SIZE] += 0.3 * (size - trace[FAST_SIZE])
        trace[SLOW_SIZE] += 0.05 * (size - trace[SLOW_SIZE])
        trace[PLAIN] = (1 - 2 * _PLAIN_SWITCHING) * (s.work.plain[j] - 0.5)
        _follow_cycles(s, j)
        alerts.check_run(s.alerts, s.work.events, row, j, alerts.STUCK, value == s.scaler.raw[slot])
    trace[STALE], s.lowest[j] = 0.0, min(s.lowest[j], value)
    return absorb(s.scaler, slot, value, s.work.kept[j] if warm else value)


@kernel
def _fill_in(s: Density, j: int) -> None:
    """A missing value's prediction stands in for it as a lag."""
    scaler, slot = s.scaler, s.modelled[j]
    if ready(scaler, slot):
        shift(scaler, slot, s.work.kept[j] if scaler.gap[slot] < GONE else scaler.centre[slot])
        s.traces[j, STALE] = min(s.work.scale[j] ** 2, scaler.spread[slot] ** 2)
    s.residual[j] = 0.0
    scaler.gap[slot] += 1


@kernel
def learn(s: Density, x: np.ndarray, out: np.ndarray) -> None:
    """Everything but the network's weights. Follows `score`."""
    context, events, rows = s.context, s.work.events, s.network.weights.rows
    row, seen, jumped = int(context.when[0]), context.example.seen[-1], False
    for j in range(len(s.modelled)):
        s.work.residual[j] = 0.0
        if s.has_linear and seen[j] and ready(s.scaler, s.modelled[j]):
            _learn_regression(s, j, key(key(key(s.seed, FOR_TIES), row), j))
    if len(s.finder.steps):
        _note_step(s)
    any_seen = False
    for j in range(len(s.modelled)):
        value = x[s.modelled[j]]
        any_seen |= seen[j] > 0
        if s.network.per_column:
            rows[1 + j] += seen[j]
        if not s.late and s.scaler.warmed[s.modelled[j]]:
            alerts.check_run(s.alerts, events, row, j, alerts.MISSING, math.isnan(value))
        if not math.isnan(value):
            if _follow_value(s, j, value):
                jumped = True
                if s.has_linear and not ready(s.scaler, s.modelled[j]):
                    linear.restart(s.linear, j)
        elif not s.late:
            _fill_in(s, j)
    for group in range(1 if s.network.per_column else len(rows)):
        rows[group] += any_seen
    keep_targets(s.network, context.example, s.counters[ROW] - 1 - row)
    changes.report_change(s.detector, events, row)
    if out[OBSERVED]:
        alerts.check_score(s.alerts, events, row, out[ROW_SCORE], s.work.surprise)
    if jumped:
        refresh(s)


@kernel
def _renew_reference(s: Density, j: int) -> None:
    """If the slowest lane has leapt, as it may long after a change, old residuals no longer compare."""
    reference, beta, leap = s.detector.reference[j], s.work.beta, 0.0
    linear.coefficients(s.linear, j, load(s.work.slowest, 0), beta)
    for a in range(s.linear.size[j]):
        leap += (beta[a] - reference[a]) * s.context.design[j, a]
        reference[a] = beta[a]
    if abs(leap) > 0.5 * s.context.predictive.scale[j]:
        changes.start_afresh(s.detector, j)


@kernel
def advance(s: Density, x: np.ndarray) -> None:
    """Time passes by one row, whether or not the modelled values ever come."""
    clock.tick(s.clock, s.context.when[1])
    close_window(s.network, s.context.example)
    if len(s.finder.steps):
        _seek_cycle(s)
    stale = False
    for slot in s.given:
        stale |= absorb_given(s.scaler, slot, x[slot])
    s.counters[ROW] += 1
    ours = s.forgetting.mode != EXTERNAL
    if ours and s.counters[ROW] % BLOCK == 0 and not s.network.learning_rate:
        forget_weights(s.forgetting, s.network.weights, 1)
    block_ends = s.counters[ROW] % linear_forgetting.LINEAR_BLOCK == 0
    for j in range(len(s.linear.size) if block_ends else 0):
        if changes.calm(s.detector, j) and s.linear.added_rows[j]:
            _renew_reference(s, j)
        if ours:
            linear_forgetting.forget_regression(s.linear, j)
    if stale or (ours and block_ends):
        refresh(s)
