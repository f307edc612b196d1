"""From the past to the predictive distribution of the next row. Writes the context and scratch space only."""

import math

import numpy as np

from ...models.layout import SIDE, WITHIN_ROW
from ..features import clock, signals
from ..features.scaling import FLOOR, REACH, guess, ready, scaled, within_reach
from ..network import heads
from ..network.layers import unroll
from ..network.state import open_window
from ..runtime.jit import kernel
from ..runtime.numerics import clamp, fill, times_square
from ..runtime.simd import LANES, load, log, sqrt, store, total
from ..runtime.stages import ROW
from . import linear
from .predictive import DOUBT, LOG_SCALE, LOGIT, MEAN, PARENTS, USUAL_SIZE, squash
from .state import FAST_SIZE, PLAIN, SLOW_SIZE, STALE, Density

GONE = 16  # A column missing for so many rows is no longer guessed at, or doubted.


@kernel
def _regressors(s: Density, j: int, x: np.ndarray) -> None:
    """Fill column j's design. Earlier columns of the row stand at their predictions."""
    scaler, context, own = s.scaler, s.context, s.modelled[j]
    for a in range(s.linear.size[j]):
        i, kind, value = s.linear.terms[j, a, 0], s.linear.terms[j, a, 1], 0.0
        if kind == signals.ONE:
            value = 1.0
        elif kind >= signals.USUAL_MOVE:
            pair = clock.seasonal(s.clock, j, i, int(context.when[2 + i]), scaler.last[own])
            value = pair[kind - signals.USUAL_MOVE]
        elif not ready(scaler, i):
            value = 0.0
        elif kind == signals.LEVEL:
            value = scaler.last[i] - scaler.origin[i]
        elif kind == signals.STEP:
            value = scaler.last[i] - scaler.before[i]
        elif kind == signals.GIVEN:
            value = (
                guess(scaler, i)[0] if math.isnan(x[i]) else within_reach(scaler, i, x[i])
            ) - scaler.origin[i]
        elif scaler.gap[i] < GONE:
            value = clamp(context.predictive.location[s.column_of[i]] - scaler.last[i], 10 * scaler.step[i])
        context.design[j, a] = value


@kernel
def _read_coefficients(s: Density, j: int, x: np.ndarray) -> float:
    """Set the slopes on earlier columns. Returns the variance due to regressors that were guessed."""
    scaler, beta, guessed = s.scaler, s.work.beta, 0.0
    linear.coefficients(s.linear, j, load(s.linear.trust, j, linear.LOCATION), beta)
    for a in range(s.linear.size[j]):
        i, kind = s.linear.terms[j, a, 0], s.linear.terms[j, a, 1]
        if kind == signals.MOVE and ready(scaler, i) and scaler.gap[i] < GONE:
            s.context.predictive.slope[j, j - 1 - s.column_of[i]] = beta[a]
        elif kind == signals.GIVEN and math.isnan(x[i]) and ready(scaler, i) and scaler.gap[i] < GONE:
            guessed += times_square(guess(scaler, i)[1], beta[a])
        elif kind == signals.LEVEL and i == s.modelled[j]:
            guessed += min((1 + beta[a]) ** 2, 1.0) * s.traces[j, STALE]
    return guessed


@kernel
def _linear_path(s: Density, j: int, x: np.ndarray, side: np.ndarray) -> None:
    """The lanes' weighted location and log scale. How quick and slow lanes differ is news for the head."""
    context, p, slot = s.context, s.context.predictive, s.modelled[j]
    _regressors(s, j, x)
    means, noise, leverage = linear.predict(s.linear, j, context.design[j])
    trust, scale_trust = load(s.linear.trust, j, linear.LOCATION), load(s.linear.trust, j, linear.SCALE)
    mean, uncertainty = total(trust * means), total(trust * leverage)
    scales = sqrt(noise * (1 + uncertainty) + p.floor[j] ** 2)
    log_scales = log(scales)
    log_scale = total(scale_trust * log_scales)
    store(scales, context.scales, j)
    context.clean[j] = math.exp(2 * log_scale)
    p.location[j] = s.scaler.last[slot] + mean
    p.scale[j] = math.sqrt(context.clean[j] + _read_coefficients(s, j, x))
    p.epistemic[j] = (context.clean[j] - p.floor[j] ** 2) * uncertainty / (1 + uncertainty)
    context.leverage[j] = uncertainty
    p.reach[j] = REACH * s.linear.noise[j]
    p.plain[j] = 0.5 + s.traces[j, PLAIN]
    if len(side):
        quick, slow, apart = (
            load(s.work.quickest, 0),
            load(s.work.slowest, 0),
            squash((means - mean) / p.scale[j]),
        )
        side[6], side[7] = total(quick * apart), total(slow * apart)
        side[8] = clamp(2 * (total(quick * log_scales) - log_scale), 4.0)
        side[9] = clamp(2 * (total(slow * log_scales) - log_scale), 4.0)


@kernel
def _no_linear_path(s: Density, j: int) -> None:
    """A context may be put aside and saved, so it must hold nothing of the rows that were read before."""
    fill(s.context.design[j], 0.0)
    fill(s.context.scales[j], 0.0)
    s.context.clean[j] = s.context.leverage[j] = 0.0


@kernel
def _describe_past(s: Density, j: int, side: np.ndarray) -> None:
    scaler, p, slot = s.scaler, s.context.predictive, s.modelled[j]
    side[0], side[1] = 2 * s.traces[j, FAST_SIZE], 4 * s.traces[j, SLOW_SIZE]
    side[2], side[3] = s.residual[j], abs(s.residual[j]) - USUAL_SIZE
    side[4] = abs(clamp(2 * math.asinh(0.5 * (scaler.last[slot] - p.location[j]) / p.scale[j]), 6.0)) - 0.5
    side[5] = scaled(scaler, slot, p.location[j])
    side[10] = 1.0 if scaler.last[slot] == scaler.before[slot] else 0.0
    side[11] = clamp(math.log(p.scale[j] / scaler.step[slot]), 3.0)


@kernel
def prepare(s: Density, x: np.ndarray, time: float) -> None:
    scaler, context, p, example = s.scaler, s.context, s.context.predictive, s.context.example
    row, time = s.counters[ROW], clock.now(s.clock, time)
    context.when[0], context.when[1], p.turn[0] = row, time, row
    for cycle in range(len(s.clock.length)):
        context.when[2 + cycle] = clock.phase(s.clock, cycle, time, row)
    open_window(s.network, example)
    signals.encode(s.feed_table, scaler, s.clock, x, time, row, s.residual, -1, example.feed[-1])
    for j in range(len(s.modelled)):
        slot, side = s.modelled[j], example.side[-1, j]
        fill(side, 0.0)
        fill(p.slope[j], 0.0)
        example.z[-1, j] = example.seen[-1, j] = example.floor[-1, j] = 0.0
        p.warm[j], p.floor[j] = ready(scaler, slot), FLOOR * scaler.resolution[slot]
        p.location[j], p.scale[j] = scaler.centre[slot], scaler.spread[slot] if scaler.warmed[slot] else 1.0
        p.plain[j] = p.reach[j] = 0.0
        p.last[j], context.usual[j] = scaler.last[slot], clock.usual(s.clock, j, context.when[2:])
        p.epistemic[j] = 0.0 if p.warm[j] else p.scale[j] ** 2
        if p.warm[j] and s.has_linear:
            _linear_path(s, j, x, side)
        else:
            _no_linear_path(s, j)
        if p.warm[j] and len(side):
            _describe_past(s, j, side)


@kernel
def run_network(s: Density) -> None:
    example = s.context.example
    unroll(s.network, example)
    for b in range(s.network.tape.out.shape[1]):
        heads.emit(s.network, example, len(example.z) - 1, b)


@kernel
def _collect_column(s: Density, j: int, b: int, place: int) -> None:
    """Column j's mixture, which is the `place`-th of head b."""
    net, p, m = s.network, s.context.predictive, s.network.components
    out, mixture, w = net.tape.out[-1, b], p.mixture[j], net.weights
    starts = (0, m + 1 + place * m, m + 1 + (net.width + place) * m)
    doubt = 0.0
    for c in range(m):
        for part in range(3):
            mixture[part, c] = out[starts[part] + c]
            for k in range(WITHIN_ROW if net.per_column else 0):
                row = 1 + net.hidden + SIDE - WITHIN_ROW + k
                p.tilt[j, k, part, c] = w.mean[w.bounds[b + 1] + row * (len(out) - LANES) + starts[part] + c]
        mixture[DOUBT, c] = s.work.variances[starts[MEAN] + c]
        doubt += mixture[DOUBT, c] * net.tape.mixing[c]
    p.epistemic[j] += (1 - p.plain[j]) * doubt * p.scale[j] ** 2
    for i in range(min(j, PARENTS)):
        p.epistemic[j] += times_square(p.epistemic[j - 1 - i], p.slope[j, i])


@kernel
def _vague_column(s: Density, j: int) -> None:
    """A cold column gets very heavy tails in place of the network's mixture."""
    p, m = s.context.predictive, s.network.components
    for c in range(m):
        rank = c / (m - 1) if m > 1 else 0.5
        p.mixture[j, LOGIT, c], p.mixture[j, LOG_SCALE, c] = -4 * rank, 2 * rank
        p.mixture[j, MEAN, c] = p.mixture[j, DOUBT, c] = 0.0
        for k in range(WITHIN_ROW):
            for part in range(3):
                p.tilt[j, k, part, c] = 0.0


@kernel
def collect(s: Density) -> None:
    """Complete the predictive with the network's mixtures, and the weights' variance in their means."""
    net, example = s.network, s.context.example
    for b in range(net.tape.out.shape[1]):
        heads.mixing(net, len(example.z) - 1, b)
        if not net.own_head and not net.learning_rate:
            heads.mean_variances(net, example, b, s.work.variances)
        for place in range(net.width):
            j = b + place
            if s.context.predictive.warm[j]:
                _collect_column(s, j, b, place)
            else:
                _vague_column(s, j)
