"""Learning from a row that has been scored, and letting time pass."""

import math

import numpy as np

from .. import cusum
from ..features import clock, cycle_finder, extent, signals
from ..features.scaling import absorb_given, ready, within_reach
from ..forgetting import BLOCK, EXTERNAL, forget_weights
from ..network.state import close_window, keep_targets
from ..runtime.jit import kernel
from ..runtime.numerics import FOR_TIES, clamp, key, uniform
from ..runtime.simd import load
from ..runtime.stages import ROW
from . import effects, linear, linear_forgetting, past, recovery
from .predict import GONE, usual_noise
from .predictive import PARENTS
from .state import CYCLES, WHEN_ROW, WHEN_TIME, Density
from .trail import ROW_WEIGHT

_BLUR_DRAW = 0  # Which of a column's random numbers blurs its residuals. `cusum.watch` takes the next.
_MOST_STEP = 30.0  # Usual steps. Clips what the cycle finder sees of one column.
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
    for c in range(len(context.codes)):
        xy[p] -= context.effect[c, j]
    given, followed = xy[p], 0.0
    for a in range(p):
        i = lin.terms[j, a, signals.INDEX]
        if lin.terms[j, a, signals.KIND] == signals.MOVE and s.scaler.gap[i] < GONE:
            xy[a] += work.trail.deviation[s.column_of[i]]
            followed += reference[a] * work.residual[s.column_of[i]]
        given -= reference[a] * xy[a]
    work.residual[j] = given + followed
    # Without a blur of one step, the ranks of repeated values would follow the reference's smallest moves.
    blur = (uniform(random, _BLUR_DRAW) - 0.5) * s.scaler.resolution[s.modelled[j]]
    cusum.watch(s.detector, j, int(context.when[WHEN_ROW]), given + followed + blur, given + blur, random)
    share = context.clean[j] / work.scale[j] ** 2  # Of the variance: the rest is from guessed regressors.
    last, row = context.predictive.last[j], int(context.when[WHEN_ROW])
    away, step = last - context.predictive.location[j], s.scaler.step[s.modelled[j]]
    if recovery.stays_away(s.recovery, j, away, work.kept[j] - last, step, s.residual[j], row):
        work.feedback[j, ROW_WEIGHT] = max(work.feedback[j, ROW_WEIGHT], 1.0)
    work.feedback[j, ROW_WEIGHT] *= 0.0 if s.recovery.strange[j] else share
    share /= 1 + context.leverage[j]
    linear_forgetting.update(lin, j, xy, work.scale[j], load(context.scales, j), share, work.feedback[j])


@kernel
def _learn_effects(s: Density, j: int) -> None:
    """Show each pool what the regression and the other pools leave of column j's value."""
    context, p, noise = s.context, s.context.predictive, usual_noise(s, j)
    value = s.work.kept[j]
    for i in range(min(j, PARENTS)):
        value -= p.slope[j, i] * s.work.trail.deviation[j - 1 - i]
    for c, code in enumerate(context.codes):
        s.effects.pools[c, j, effects.LAST_EFFECT] = context.effect[c, j]
        if code != effects.NO_CODE and context.example.seen[-1, j] and not s.recovery.probation[j]:
            seen, rest = value - context.without[c, j], max(s.work.scale[j] ** 2 - context.doubt[c, j], noise)
            effects.learn(s.effects, c, j, code, context.when[WHEN_ROW], noise, seen, rest)


@kernel
def _note_step(s: Density, x: np.ndarray) -> None:
    """Show the cycle finder one series for all columns: a weighted sum of their standardised steps.

    The weights differ, so that opposite columns do not cancel.
    """
    step = 0.0
    for j, slot in enumerate(s.modelled):
        if s.context.example.seen[-1, j]:
            move = (x[slot] - s.scaler.raw[slot]) / s.scaler.step[slot]
            step += clamp(move, _MOST_STEP) / (1 + _WEIGHT_GAP * (j % _WEIGHTS))
    cycle_finder.note(s.finder, int(s.context.when[WHEN_ROW]), step / math.sqrt(max(len(s.modelled), 1)))


@kernel
def _seek_cycle(s: Density) -> None:
    """Called when row ``counters[ROW]`` is about to pass. Its step counts as 0 until its values come."""
    row = s.counters[ROW]
    if cycle_finder.is_due(row) and cycle_finder.look(s.finder, s.clock, row):
        for j in range(len(s.modelled)):
            s.traces[j, CYCLES] = 0
            cusum.start_afresh(s.detector, j)
    cycle_finder.note(s.finder, row, 0.0)


@kernel
def _close_case(s: Density, i: int) -> None:
    """The detector's case is due. Unless the columns are usual alone, one may only have failed to follow."""
    d, usual = s.detector, cusum.are_usual_alone(s.detector)
    for j in range(1, len(s.modelled)):
        alone = usual or cusum.has_changed_alone(d, j)
        s.scored.unrelated[i, j] = alone and cusum.is_established(d, j, cusum.GIVEN)
    cusum.conclude(d)


@kernel
def learn(s: Density, x: np.ndarray, i: int) -> None:
    """Learn the row `x` in everything but the network's weights, and complete line i of `scored`.

    Follows `score`, whose scratch space it reads.
    """
    context, rows = s.context, s.network.weights.rows
    row, seen, jumped = int(context.when[WHEN_ROW]), context.example.seen[-1], False
    for j in range(len(s.modelled)):
        s.work.residual[j] = 0.0
        if s.has_linear and seen[j] and ready(s.scaler, s.modelled[j]) and not past.is_restart(s, j, x):
            _learn_regression(s, j, key(key(key(s.seed, FOR_TIES), row), j))
    if len(s.finder.steps):
        _note_step(s, x)
    any_seen = False
    for j in range(len(s.modelled)):
        value = x[s.modelled[j]]
        if not math.isnan(value):
            jumped |= past.follow_value(s, j, x, i)
        elif not s.late:
            past.fill_in(s, j)
        if len(context.codes) and not (s.late and math.isnan(value)):
            _learn_effects(s, j)
        any_seen |= seen[j] > 0
        if s.network.per_column:
            rows[1 + j] += seen[j]  # The body's count comes first, then each head's.
    for group in range(1 if s.network.per_column else len(rows)):
        rows[group] += any_seen
    keep_targets(s.network, context.example, s.counters[ROW] - 1 - row)
    for j in range(len(s.linear.size)):
        if cusum.has_shifted(s.detector, j, row):
            linear_forgetting.restart_slowest(s.linear, j)
            jumped = True
    if cusum.is_due(s.detector, row):
        _close_case(s, i)
    for j in range(len(s.modelled)):
        s.scored.calm[i, j] = cusum.is_watching(s.detector, j) and cusum.calm(s.detector, j)
    if jumped:
        refresh(s)


@kernel
def _renew_reference(s: Density, j: int) -> None:
    """Make the slowest lane's coefficients the detector's reference for column j.

    If they have leapt, as they may long after a change, old residuals no longer compare and are dropped.
    """
    reference, beta, leap = s.detector.reference[j], s.work.beta, 0.0
    linear.coefficients(s.linear, j, load(s.work.slowest, 0), beta, 0)
    for a in range(s.linear.size[j]):
        leap += (beta[a] - reference[a]) * s.context.design[j, a]
        reference[a] = beta[a]
    if abs(leap) > _LEAP * s.context.predictive.scale[j]:
        cusum.start_afresh(s.detector, j)


@kernel
def advance(s: Density, x: np.ndarray, i: int) -> None:
    """Time passes by one row, whether or not the modelled values ever come.

    The clock, the hidden state and the inputs' scales move on. At the end of its block, each part forgets.
    """
    s.scored.step_changed[i] = clock.tick(s.clock, s.context.when[WHEN_TIME])
    if s.scored.step_changed[i]:
        past.change_step(s, i)
    close_window(s.network, s.context.example)
    if len(s.finder.steps):
        _seek_cycle(s)
    stale = False
    for slot in s.given:
        if not math.isnan(x[slot]):
            value = within_reach(s.scaler, slot, x[slot]) if ready(s.scaler, slot) else x[slot]
            extent.extend(s.extent, s.scaler, slot, value)
        if absorb_given(s.scaler, slot, x[slot]):
            stale = True
            if not ready(s.scaler, slot):
                past.start_regressions(s, slot)
    s.counters[ROW] += 1
    ours = s.forgetting.mode != EXTERNAL
    if ours and s.counters[ROW] % BLOCK == 0 and not s.network.learning_rate:
        forget_weights(s.forgetting, s.network.weights, 1)
    block_ends = s.counters[ROW] % linear_forgetting.LINEAR_BLOCK == 0
    if stale:
        refresh(s)
    for j in range(len(s.linear.size) if block_ends else 0):
        if cusum.calm(s.detector, j) and s.linear.added_rows[j]:
            _renew_reference(s, j)
        if ours:
            linear_forgetting.forget_regression(s.linear, j)
            linear.refresh(s.linear, j, s.scaler, s.modelled[j])
            linear_forgetting.open_block(s.linear, j)
    for c in range(len(s.effects.rows)):
        s.effects.rows[c] += 1
        for j in range(
            len(s.modelled) if block_ends and effects.is_due(s.effects, c, s.counters[ROW]) else 0
        ):
            if not s.recovery.probation[j]:
                effects.fit(s.effects, c, j, usual_noise(s, j))
