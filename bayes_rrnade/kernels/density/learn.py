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
from .predict import GONE, MOST_Z
from .predictive import ROW_WEIGHT
from .state import (
    CYCLES,
    FAST_SIZE,
    OBSERVED,
    PLAIN,
    ROW_SCORE,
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
_FAST_RATE, _SLOW_RATE = 0.3, 0.05  # The means of |z| span about 3 rows and 20: a burst, and a spell.
_BLUR_DRAW = 0  # Which of a column's random numbers blurs its residuals. `changes.watch` takes the next.
_MOST_STEP = 3.0  # Usual steps. Clips what the cycle finder sees, so that two outliers make no cycle.
_WEIGHT_GAP, _WEIGHTS = 0.4, 3  # It weighs the columns 1, 1/1.4, 1/1.8 in turn: unequal, and all of a size.
# In scales. A reference that moves its prediction further has leapt. Less would restart the detector more
# often, and more would let the leap pass for a change.
_LEAP = 0.5


@kernel
def refresh(s: Density) -> None:
    """Set every regression's prior from the present scales, and factorise anew."""
    for j in range(len(s.linear.size)):
        linear.refresh(s.linear, j, s.scaler, s.modelled[j])


@kernel
def _learn_regression(s: Density, j: int, random: int) -> None:
    """Put the earlier columns' real values in the design, show the detector its residuals, and update.

    Under the detector's reference b, the residual given the earlier columns is y - xᵀb. The column's own
    residual adds back what it took over from them: Σᵢ bᵢ·(parent i's own residual).
    """
    context, work, lin, p = s.context, s.work, s.linear, s.linear.size[j]
    xy, reference = context.design[j], s.detector.reference[j]
    xy[p] = work.kept[j] - context.predictive.last[j]
    given, followed = xy[p], 0.0
    for a in range(p):
        i = lin.terms[j, a, signals.INDEX]
        if lin.terms[j, a, signals.KIND] == signals.MOVE and s.scaler.gap[i] < GONE:
            xy[a] += work.chain.deviation[s.column_of[i], 0]
            followed += reference[a] * work.residual[s.column_of[i]]
        given -= reference[a] * xy[a]
    work.residual[j] = given + followed
    # Without a blur of one step, the ranks of repeated values would follow the reference's smallest moves.
    blur = (uniform(random, _BLUR_DRAW) - 0.5) * s.scaler.resolution[s.modelled[j]]
    changes.watch(s.detector, j, int(context.when[WHEN_ROW]), given + followed + blur, given + blur, random)
    share = context.clean[j] / work.scale[j] ** 2  # Of the variance: the rest is from guessed regressors.
    work.feedback[j, ROW_WEIGHT] *= share
    share /= 1 + context.leverage[j]
    linear_forgetting.update(lin, j, xy, work.scale[j], load(context.scales, j), share, work.feedback[j])


@kernel
def _follow_cycles(s: Density, j: int) -> None:
    """Add column j's value to each cycle's means.

    A cycle that comes into use changes the residuals though the stream has not, so the detector restarts.
    """
    in_use = 0
    for cycle in range(len(s.clock.length)):
        at = int(s.context.when[WHEN_PHASES + cycle])
        in_use += at >= 0 and not math.isnan(s.clock.profile[j, at])
        clock.remember(s.clock, j, cycle, at, s.work.kept[j])
    if in_use > s.traces[j, CYCLES]:
        s.traces[j, CYCLES] = in_use
        changes.start_afresh(s.detector, j)


@kernel
def _note_step(s: Density) -> None:
    """Show the cycle finder one series for all columns: a weighted sum of their standardised steps.

    The weights differ, so that opposite columns do not cancel.
    """
    step = 0.0
    for j in range(len(s.modelled)):
        if s.context.example.seen[-1, j]:
            move = (s.work.kept[j] - s.context.predictive.last[j]) / s.scaler.step[s.modelled[j]]
            step += clamp(move, _MOST_STEP) / (1 + _WEIGHT_GAP * (j % _WEIGHTS))
    cycle_finder.note(s.finder, int(s.context.when[WHEN_ROW]), step)


@kernel
def _seek_cycle(s: Density) -> None:
    """Now and then let the finder choose the cycles, and restart those that change.

    Called when row ``counters[ROW]`` is about to pass. Its step counts as 0 until its values come.
    """
    row = s.counters[ROW]
    cycle_finder.note(s.finder, row, 0.0)
    if row == 0 or row % cycle_finder.EVERY:
        return
    chosen = cycle_finder.choose(s.finder, row, s.clock.phases)
    for cycle in range(len(chosen)):
        if chosen[cycle] == s.clock.phases[cycle]:
            continue
        clock.set_period(s.clock, cycle, chosen[cycle])
        for j in range(len(s.modelled)):
            s.traces[j, CYCLES] = 0
            changes.start_afresh(s.detector, j)


@kernel
def _follow_value(s: Density, j: int, value: float) -> bool:
    """Update the running summaries of a column that was seen. Returns whether it became ready, or cold again.

    The plain normal's next weight is its posterior q after a chance ε of switching: ½ + (1 - 2ε)·(q - ½).
    """
    context, trace, slot, warm = s.context, s.traces[j], s.modelled[j], s.context.predictive.warm[j]
    row = int(context.when[WHEN_ROW])
    if warm:
        extremes.extend(s.extremes, j, s.work.watched[j])
        z = context.example.z[-1, j]
        s.residual[j] = min(max(z, -MOST_Z), MOST_Z)
        size = abs(s.residual[j]) - predictive.USUAL_SIZE
        trace[FAST_SIZE] += _FAST_RATE * (size - trace[FAST_SIZE])
        trace[SLOW_SIZE] += _SLOW_RATE * (size - trace[SLOW_SIZE])
        trace[PLAIN] = (1 - 2 * _PLAIN_SWITCHING) * (s.work.plain[j] - 0.5)
        _follow_cycles(s, j)
        alerts.check_run(s.alerts, s.work.events, row, j, alerts.STUCK, value == s.scaler.raw[slot])
    trace[STALE], s.lowest[j] = 0.0, min(s.lowest[j], value)
    return absorb(s.scaler, slot, value, s.work.kept[j] if warm else value)


@kernel
def _fill_in(s: Density, j: int) -> None:
    """A missing value's prediction stands in for it as a lag; once the column is `GONE`, its centre does."""
    scaler, slot = s.scaler, s.modelled[j]
    if ready(scaler, slot):
        shift(scaler, slot, s.work.kept[j] if scaler.gap[slot] < GONE else scaler.centre[slot])
        s.traces[j, STALE] = min(s.work.scale[j] ** 2, scaler.spread[slot] ** 2)
    s.residual[j] = 0.0
    scaler.gap[slot] += 1


@kernel
def learn(s: Density, x: np.ndarray, out: np.ndarray) -> None:
    """Learn the row `x` in everything but the network's weights, and raise its events.

    Follows `score`, whose scratch space and line of output `out` it reads.
    """
    context, events, rows = s.context, s.work.events, s.network.weights.rows
    row, seen, jumped = int(context.when[WHEN_ROW]), context.example.seen[-1], False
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
            rows[1 + j] += seen[j]  # The body's count comes first, then each head's.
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
    """Make the slowest lane's coefficients the detector's reference for column j.

    If they have leapt, as they may long after a change, old residuals no longer compare and are dropped.
    """
    reference, beta, leap = s.detector.reference[j], s.work.beta, 0.0
    linear.coefficients(s.linear, j, load(s.work.slowest, 0), beta)
    for a in range(s.linear.size[j]):
        leap += (beta[a] - reference[a]) * s.context.design[j, a]
        reference[a] = beta[a]
    if abs(leap) > _LEAP * s.context.predictive.scale[j]:
        changes.start_afresh(s.detector, j)


@kernel
def advance(s: Density, x: np.ndarray) -> None:
    """Time passes by one row, whether or not the modelled values ever come.

    The clock, the hidden state and the inputs' scales move on. At the end of its block, each part forgets.
    """
    clock.tick(s.clock, s.context.when[WHEN_TIME])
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
