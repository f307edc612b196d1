"""Scoring a row against its predictive distribution, and learning from it."""

import math

import numpy as np

from ...models.layout import SIDE, WITHIN_ROW
from . import alerts, changes, clock, linear, predictive, signals
from .density_predict import GONE
from .density_state import (
    COLUMNS,
    FAST_SIZE,
    LOG_DENSITY,
    OBSERVED,
    PER_COLUMN,
    PLAIN,
    RECENT,
    ROW_SCORE,
    SLOW_SIZE,
    STALE,
    SURPRISE,
    Density,
)
from .forgetting import BLOCK, EXTERNAL, forget_weights
from .jit import kernel
from .network import close_window, keep_targets
from .numerics import FOR_TIES, key, uniform
from .scaling import absorb, absorb_given, ready, shift
from .simd import LANES, first, load, splat, store
from .stages import ROW


@kernel
def _note_recent(s: Density, j: int, value: float) -> None:
    chain, row = s.work.chain, s.context.when[0]
    line, m = s.recent[int(row) % RECENT, j], chain.parts.shape[1]
    line[0], line[1], line[2], line[3] = row + 1, value, chain.location[0], chain.status[1]
    line[4] = s.context.predictive.plain[j]
    for part in range(3):
        for c in range(m):
            line[5 + part * m + c] = chain.parts[part, c, 0]


@kernel
def score(s: Density, x: np.ndarray, out: np.ndarray, learning: bool) -> None:
    """Walk the chain along the row. Fills the example's targets and the row's line of output."""
    p, example, work, chain = s.context.predictive, s.context.example, s.work, s.work.chain
    density, surprises, observed = 0.0, 0.0, 0
    predictive.start(chain, LANES)
    for j in range(len(s.modelled)):
        value = x[s.modelled[j]]
        predictive.condition(p, chain, j, LANES)
        for k in range(WITHIN_ROW if s.network.per_column else 0):
            example.side[-1, j, SIDE - WITHIN_ROW + k] = chain.within[k, 0]
        work.scale[j], example.floor[-1, j] = chain.status[1], p.floor[j] / chain.status[1]
        if math.isnan(value):
            work.kept[j], work.surprise[j] = chain.location[0], np.nan
            example.z[-1, j] = example.seen[-1, j] = 0.0
            predictive.skip(p, chain, j, LANES)
        else:
            if learning and p.warm[j]:
                _note_recent(s, j, value)
            term, plain = predictive.log_density(p, chain, j, 0, splat(value))
            below, above, _ = predictive.tails(p, chain, j, 0, splat(value))
            work.surprise[j] = -math.log10(min(max(2 * min(first(below), first(above)), 1e-300), 1.0))
            kept, z = predictive.observe(p, chain, j, 0, splat(value))
            work.kept[j], work.plain[j] = first(kept), first(plain)
            example.z[-1, j], example.seen[-1, j] = first(z) * p.warm[j], p.warm[j]
            density, surprises, observed = density + first(term), surprises + work.surprise[j], observed + 1
        out[COLUMNS + PER_COLUMN * j + SURPRISE] = work.surprise[j]
    out[LOG_DENSITY], out[OBSERVED] = density if observed else np.nan, observed
    out[ROW_SCORE] = alerts.combine(surprises, observed) if observed else np.nan


@kernel
def refresh(s: Density) -> None:
    for j in range(len(s.linear.size)):
        linear.refresh(s.linear, j, s.scaler, s.modelled[j])


@kernel
def _learn_regression(s: Density, j: int, random: int) -> None:
    """Put the earlier columns' real values in the design, show the detector its residuals, and update."""
    context, work, lin, p = s.context, s.work, s.linear, s.linear.size[j]
    xy, reference = context.design[j], s.detector.reference[j]
    xy[p] = work.kept[j] - context.base[j]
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
    error = (work.kept[j] - context.predictive.location[j]) / work.scale[j]
    for i in range(min(j, predictive.PARENTS)):
        error -= context.predictive.slope[j, i] * work.chain.deviation[j - 1 - i, 0] / work.scale[j]
    # A row counts for less if it is an outlier, or if some of its regressors were guessed.
    weight = min(1.0, (lin.knobs[5] / max(abs(error), 1e-9)) ** 2) * context.clean[j] / work.scale[j] ** 2
    linear.update(lin, j, xy, weight, work.scale[j], load(context.scales, j))


@kernel
def _follow_value(s: Density, j: int, value: float) -> bool:
    """Update the running summaries of a column that was seen. Returns whether its scales jumped."""
    context, trace, slot, warm = s.context, s.traces[j], s.modelled[j], s.context.predictive.warm[j]
    row = int(context.when[0])
    if warm:
        z = context.example.z[-1, j]
        s.residual[j] = min(max(z, -6.0), 6.0)
        size = abs(s.residual[j]) - predictive.USUAL_SIZE
        trace[FAST_SIZE] += 0.3 * (size - trace[FAST_SIZE])
        trace[SLOW_SIZE] += 0.05 * (size - trace[SLOW_SIZE])
        trace[PLAIN] = (1 - 2 * s.linear.knobs[6]) * (s.work.plain[j] - 0.5)
        for cycle in range(len(s.clock.length)):
            clock.remember(s.clock, j, cycle, int(context.when[2 + cycle]), s.work.kept[j])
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
def _restart_regression(s: Density, j: int) -> None:
    """A column that has to warm up again has moved too far for its old statistics to mean anything."""
    lin = s.linear
    for a in range(lin.size[j] + 1):
        for b in range(a + 1):
            store(0.0, lin.gram, j, a, b)
            lin.added[j, a, b] = 0.0
    store(0.0, lin.rows, j)
    lin.added_rows[j] = lin.noise[j] = 0.0


@kernel
def learn(s: Density, x: np.ndarray, out: np.ndarray) -> None:
    """Everything but the network's weights. Follows `score`."""
    context, events, rows = s.context, s.work.events, s.network.weights.rows
    row, seen, jumped = int(context.when[0]), context.example.seen[-1], False
    for j in range(len(s.modelled)):
        s.work.residual[j] = 0.0
        if s.has_linear and seen[j] and ready(s.scaler, s.modelled[j]):
            _learn_regression(s, j, key(key(key(s.seed, FOR_TIES), row), j))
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
                    _restart_regression(s, j)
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
def advance(s: Density, x: np.ndarray) -> None:
    """Time passes by one row, whether or not the modelled values ever come."""
    clock.tick(s.clock, s.context.when[1])
    close_window(s.network, s.context.example)
    stale = False
    for slot in s.given:
        stale |= absorb_given(s.scaler, slot, x[slot])
    s.counters[ROW] += 1
    ours = s.forgetting.mode != EXTERNAL
    if ours and s.counters[ROW] % BLOCK == 0 and not s.network.learning_rate:
        forget_weights(s.forgetting, s.network.weights)
    block_ends = s.counters[ROW] % linear.LINEAR_BLOCK == 0
    for j in range(len(s.linear.size) if block_ends else 0):
        if changes.calm(s.detector, j) and s.linear.added_rows[j]:
            linear.coefficients(s.linear, j, load(s.work.slowest, 0), s.detector.reference[j])
        if ours:
            linear.forget_regression(s.linear, j)
    if stale or (ours and block_ends):
        refresh(s)
