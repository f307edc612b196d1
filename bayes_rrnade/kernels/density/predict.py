"""From the past to the predictive distribution of the next row. Writes the context and scratch space only."""

import math

import numpy as np

from ...models.layout import SIDE, SIDE_FEATURES, WITHIN_ROW
from ..features import clock, extent, signals, totals, wander
from ..features.scaling import FLOOR, LEAST_SCALE, REACH, guess, ready, scaled, within_reach
from ..network import heads
from ..network.layers import unroll
from ..network.state import open_window
from ..runtime.jit import kernel
from ..runtime.numerics import clamp, fill, times_square
from ..runtime.simd import LANES, load, log, sqrt, store, total
from ..runtime.stages import ROW
from . import effects, linear
from .predictive import DOUBT, LOG_SCALE, LOGIT, MEAN, PARENTS, PARTS, USUAL_SIZE, squash
from .state import (
    FAST_SIZE,
    LOWER_LIMIT,
    PLAIN,
    SLOW_SIZE,
    STALE,
    UPPER_LIMIT,
    WHEN_PHASES,
    WHEN_ROW,
    WHEN_TIME,
    Density,
)

# A column missing for so many rows is no longer guessed at, or doubted. More would bridge longer gaps, and
# let guesses feed on guesses for longer.
GONE = 16
_MOST_MOVE = 10  # Usual steps. Bounds an earlier column's predicted move, so errors cannot grow along a row.
# An input one spread beyond all others adds so many times the regression's variance. That variance holds the
# misfit of a straight line, which is what grows out there.
_DOUBT_OF_NOVELTY = 9.0
_LEAST_OWN = 0.03  # Of a column's wandering. What its parents leave is a difference of rough estimates.
_MOSTLY_DOUBT = 0.8  # Of the variance, from an effect. The plain normal then gets at least that weight.
_MOST_PLAIN = 0.999  # The network keeps some weight, for its tails.
_LEEWAY = (
    8.0  # Scales around a prediction that a gap or a new input explains, which the fence makes room for.
)
# The plain normal's least weight after a leap, which keeps over half of a 90% interval's width. The network
# has then just learned that values barely move, by the measure of the leap.
_PLAIN_AFTER_LEAP = 0.3
_FENCE_IN_SCALES = 6.0  # The weights' uncertainty spans at most the fence: it is about three ranges wide.

# Where a head finds its side features. `predictive.condition` supplies those of the row so far.
_QUICK_SIZE = SIDE_FEATURES.index("quick size")
_SLOW_SIZE = SIDE_FEATURES.index("slow size")
_LAST_Z = SIDE_FEATURES.index("last z")
_LAST_SIZE = SIDE_FEATURES.index("last size")
_DISTANCE = SIDE_FEATURES.index("distance to the last value")
_LEVEL = SIDE_FEATURES.index("level")
_QUICK_LOCATION = SIDE_FEATURES.index("quick location")
_SLOW_LOCATION = SIDE_FEATURES.index("slow location")
_QUICK_SCALE = SIDE_FEATURES.index("quick scale")
_SLOW_SCALE = SIDE_FEATURES.index("slow scale")
_REPEATED = SIDE_FEATURES.index("repeated")
_SCALE_OVER_STEP = SIDE_FEATURES.index("scale over step")

# Each feature is brought to about unit size, and clipped, so that none swamps the others.
_QUICK_GAIN, _SLOW_GAIN = 2, 4  # A longer average varies less.
_USUAL_DISTANCE = 0.5  # Roughly centres the distance to the last value.
MOST_Z = 6.0  # For a z that the network reads. It is an e of 20 scales.
_MOST_LOG_VARIANCE_RATIO = 4.0  # A lane's scale counts up to e², about 7, times off the mean.
_MOST_LOG_SCALE_RATIO = 3.0  # The scale counts up to e³, about 20, times off the usual step.

# A cold column's widest component, against its narrowest: e⁻⁴ times as likely, and e² times as wide in z.
# Wider tails lose less on a first value of any size, and more on an ordinary one.
_VAGUE_LOGIT, _VAGUE_LOG_SCALE = -4, 2


@kernel
def _seasonal(s: Density, j: int, cycle: int) -> tuple[float, float]:
    """`clock.seasonal`, of a total's increments. On probation, the cycles are set aside."""
    slot = s.modelled[j]
    last = s.scaler.last[slot] - s.scaler.before[slot] * totals.is_total(s.totals, j)
    move, shortfall = clock.seasonal(s.clock, j, cycle, int(s.context.when[WHEN_PHASES + cycle]), last)
    return (0.0, 0.0) if s.recovery.probation[j] else (move, shortfall)


@kernel
def _regressors(s: Density, j: int, x: np.ndarray) -> None:
    """Fill column j's design with its `signals`. Earlier columns of the row stand at their predictions."""
    scaler, context = s.scaler, s.context
    for a in range(s.linear.size[j]):
        i, kind, value = s.linear.terms[j, a, signals.INDEX], s.linear.terms[j, a, signals.KIND], 0.0
        if kind == signals.ONE:
            value = 1.0
        elif kind == signals.LAST_EFFECT:
            value = s.effects.pools[i, j, effects.LAST_EFFECT]
        elif kind >= signals.USUAL_MOVE:
            value = _seasonal(s, j, i)[kind - signals.USUAL_MOVE]
        elif not ready(scaler, i):
            value = 0.0
        elif kind == signals.LEVEL:
            value = scaler.last[i] - scaler.origin[i]
        elif kind == signals.STEP:
            value = scaler.last[i] - scaler.before[i]
        elif kind == signals.GIVEN:
            if math.isnan(x[i]):
                given, _ = guess(scaler, i)
            else:
                given = within_reach(scaler, i, x[i])
            value = given - scaler.origin[i]
        elif scaler.gap[i] < GONE:  # A MOVE.
            move = context.predictive.location[s.column_of[i]] - context.predictive.last[s.column_of[i]]
            value = clamp(move, _MOST_MOVE * scaler.step[i])
        context.design[j, a] = value
    # The last row's y was here. Should the model grow while this row waits, the place is a new regressor's.
    context.design[j, s.linear.size[j]] = 0.0


@kernel
def _read_coefficients(s: Density, j: int, x: np.ndarray) -> float:
    """Set column j's slopes on earlier columns. Returns the variance due to regressors that were guessed.

    A missing input adds β² times its variance. A last value that was filled in adds min((1 + β)², 1) times
    its own, since the regression predicts the step from it.
    """
    scaler, beta, guessed, first = s.scaler, s.work.beta, 0.0, 0
    while first < s.linear.size[j] and not s.traces[j, STALE]:
        i, kind = s.linear.terms[j, first, signals.INDEX], s.linear.terms[j, first, signals.KIND]
        if kind == signals.MOVE or (kind == signals.GIVEN and math.isnan(x[i])):
            break
        first += 1
    linear.coefficients(s.linear, j, load(s.linear.trust, j, linear.LOCATION), beta, first)
    for a in range(first, s.linear.size[j]):
        i, kind = s.linear.terms[j, a, signals.INDEX], s.linear.terms[j, a, signals.KIND]
        if kind == signals.MOVE and ready(scaler, i) and scaler.gap[i] < GONE:
            s.context.predictive.slope[j, j - 1 - s.column_of[i]] = beta[a]
        elif kind == signals.GIVEN and math.isnan(x[i]) and ready(scaler, i) and scaler.gap[i] < GONE:
            _, variance = guess(scaler, i)
            guessed += times_square(variance, beta[a])
        elif kind == signals.LEVEL and i == s.modelled[j]:
            guessed += min((1 + beta[a]) ** 2, 1.0) * s.traces[j, STALE]
    return guessed


@kernel
def _novelty(s: Density, j: int, x: np.ndarray) -> float:
    """The squared distance, in spreads, of column j's inputs from all that were seen."""
    distance = 0.0
    for a in range(s.linear.size[j] if len(s.given) else 0):
        i = s.linear.terms[j, a, signals.INDEX]
        if (
            s.linear.terms[j, a, signals.KIND] == signals.GIVEN
            and ready(s.scaler, i)
            and not math.isnan(x[i])
        ):
            distance += extent.novelty(s.extent, s.scaler, i, within_reach(s.scaler, i, x[i]))
    return distance


@kernel
def own_wandering(s: Density, j: int) -> float:
    """The variance of column j's wandering in this row's gap, less what it takes over from its parents."""
    wandered = own = s.context.wandered[j]
    for i in range(min(j, PARENTS) if wandered else 0):
        own -= times_square(s.context.wandered[j - 1 - i], s.context.predictive.slope[j, i])
    return max(own, _LEAST_OWN * wandered)


@kernel
def _widen(s: Density, j: int, x: np.ndarray, skipped: float) -> None:
    """Add variance for the `skipped` steps and for new inputs. The network, new to both, loses its say.

    added = trust·own wandering + doubt·clean·novelty        1 - plain ∝ clean/(clean + added)
    """
    context, p = s.context, s.context.predictive
    context.wandered[j] = wander.excess(s.wander, j, 1 + skipped) if skipped else 0.0
    ignorance = _DOUBT_OF_NOVELTY * context.clean[j] * _novelty(s, j, x)
    added = s.wander.trust[j] * own_wandering(s, j) + ignorance
    context.widened[j] += added
    if added:
        context.noise[j] += added - ignorance
        p.epistemic[j] += ignorance
        p.plain[j] = min(1 - (1 - p.plain[j]) * context.clean[j] / (context.clean[j] + added), _MOST_PLAIN)
        p.scale[j] = math.sqrt(p.scale[j] ** 2 + added)
    low, high = context.fence[j, LOWER_LIMIT], context.fence[j, UPPER_LIMIT]
    if added or context.carried[j]:
        reach = _LEEWAY * p.scale[j]
        low, high = min(low, p.location[j] - reach), max(high, p.location[j] + reach)
    context.fence[j, LOWER_LIMIT], context.fence[j, UPPER_LIMIT] = low, high
    p.location[j] = min(max(p.location[j], low), high)


@kernel
def _linear_path(s: Density, j: int, x: np.ndarray, side: np.ndarray) -> None:
    """Column j's location and scale, from the lanes' regressions under their weights w and w′.

        location = last + Σ w·xᵀβ                  h = Σ w·xᵀΛ⁻¹x
        lane's scale² = σ²·(1 + h) + floor²        scale² = exp(2·Σ w′·log(lane's scale)) + guessed

    How a quick and a slow lane differ from those is news for the head, and goes into `side` [SIDE].
    """
    context, p = s.context, s.context.predictive
    _regressors(s, j, x)
    means, noise, leverage = linear.predict(s.linear, j, context.design[j])
    trust, scale_trust = load(s.linear.trust, j, linear.LOCATION), load(s.linear.trust, j, linear.SCALE)
    mean, uncertainty = total(trust * means), total(trust * leverage)
    # A regressor unlike any before can have a leverage of millions, but the column stays within its fence.
    room = _FENCE_IN_SCALES**-2 * (context.fence[j, UPPER_LIMIT] - context.fence[j, LOWER_LIMIT]) ** 2
    uncertainty = min(uncertainty, room / total(scale_trust * noise))
    scales = sqrt(noise * (1 + uncertainty) + p.floor[j] ** 2)
    log_scales = log(scales)
    log_scale = total(scale_trust * log_scales)
    store(scales, context.scales, j)
    context.clean[j] = math.exp(2 * log_scale)
    p.location[j] = p.last[j] + mean
    p.scale[j] = math.sqrt(context.clean[j] + _read_coefficients(s, j, x))
    p.epistemic[j] = (context.clean[j] - p.floor[j] ** 2) * uncertainty / (1 + uncertainty)
    context.leverage[j], context.noise[j] = uncertainty, p.scale[j] ** 2 - p.epistemic[j]
    p.reach[j] = REACH * s.linear.noise[j]
    p.plain[j] = 0.5 + s.traces[j, PLAIN]
    if len(side):
        quick, slow = load(s.work.quickest, 0), load(s.work.slowest, 0)
        apart = squash((means - mean) / p.scale[j])
        side[_QUICK_LOCATION], side[_SLOW_LOCATION] = total(quick * apart), total(slow * apart)
        side[_QUICK_SCALE] = clamp(2 * (total(quick * log_scales) - log_scale), _MOST_LOG_VARIANCE_RATIO)
        side[_SLOW_SCALE] = clamp(2 * (total(slow * log_scales) - log_scale), _MOST_LOG_VARIANCE_RATIO)


@kernel
def usual_noise(s: Density, j: int) -> float:
    """The variance σ² against which column j's effects are weighed."""
    slot, noise = s.modelled[j], s.linear.noise[j]
    return max(noise if noise else s.scaler.step[slot], FLOOR * s.scaler.resolution[slot], LEAST_SCALE) ** 2


@kernel
def _add_effects(s: Density, j: int) -> None:
    """Move and widen column j's prediction by the effect of the row's value in each pool.

    On probation they are set aside, like the cycles.
    """
    context, p = s.context, s.context.predictive
    for c in range(len(context.codes)):
        mean, doubt = effects.predict(s.effects, c, j, context.codes[c], s.counters[ROW], usual_noise(s, j))
        if s.recovery.probation[j]:
            mean = doubt = 0.0
        context.effect[c, j], context.doubt[c, j] = mean, doubt
        p.location[j] += mean
        p.scale[j] = math.sqrt(p.scale[j] ** 2 + doubt)
        if context.codes[c] == effects.NO_CODE:  # No more data would tell which value it was.
            context.noise[j] += doubt
        else:
            p.epistemic[j] += doubt
        if (
            doubt > _MOSTLY_DOUBT * p.scale[j] ** 2
        ):  # The network has learned the shape of the noise, not this.
            context.widened[j] += doubt
            p.plain[j] = max(p.plain[j], _MOSTLY_DOUBT)
    for c in range(len(context.codes)):
        context.without[c, j] = p.location[j] - context.effect[c, j]


@kernel
def _no_linear_path(s: Density, j: int) -> None:
    """Blank column j's regression. A context may be saved, so it must hold nothing of earlier rows."""
    fill(s.context.design[j], 0.0)
    fill(s.context.scales[j], 0.0)
    for c in range(len(s.context.codes)):
        s.context.effect[c, j] = s.context.doubt[c, j] = s.context.without[c, j] = 0.0
    s.context.clean[j] = s.context.leverage[j] = 0.0


@kernel
def _describe_past(s: Density, j: int, side: np.ndarray) -> None:
    """Fill the features in `side` [SIDE] that tell a head of column j's recent residuals and its level."""
    scaler, p, slot = s.scaler, s.context.predictive, s.modelled[j]
    side[_QUICK_SIZE] = _QUICK_GAIN * s.traces[j, FAST_SIZE]
    side[_SLOW_SIZE] = _SLOW_GAIN * s.traces[j, SLOW_SIZE]
    side[_LAST_Z], side[_LAST_SIZE] = s.residual[j], abs(s.residual[j]) - USUAL_SIZE
    z_of_last = 2 * math.asinh(0.5 * (p.last[j] - p.location[j]) / p.scale[j])
    side[_DISTANCE] = abs(clamp(z_of_last, MOST_Z)) - _USUAL_DISTANCE
    side[_LEVEL] = scaled(scaler, slot, p.location[j])
    side[_REPEATED] = 1.0 if scaler.last[slot] == scaler.before[slot] else 0.0
    side[_SCALE_OVER_STEP] = clamp(math.log(p.scale[j] / scaler.step[slot]), _MOST_LOG_SCALE_RATIO)


@kernel
def prepare(s: Density, x: np.ndarray, time: float) -> None:
    """Fill the context with all that the network reads, and each column's location and scale.

    Of the row `x` only the inputs are read. Without a linear path, the running centre and spread serve.
    """
    scaler, context, p, example = s.scaler, s.context, s.context.predictive, s.context.example
    row, time = s.counters[ROW], clock.now(s.clock, time)
    context.when[WHEN_ROW], context.when[WHEN_TIME], p.turn[0] = row, time, row
    for cycle in range(len(s.clock.phases)):
        context.when[WHEN_PHASES + cycle] = clock.phase(s.clock, cycle, time, row)
    skipped = clock.skipped(s.clock, time)
    for c, slot in enumerate(s.effects.given):
        context.codes[c] = effects.NO_CODE if math.isnan(x[slot]) else x[slot]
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
        p.last[j], context.usual[j] = scaler.last[slot], clock.usual(s.clock, j, context.when[WHEN_PHASES:])
        p.epistemic[j] = 0.0 if p.warm[j] else p.scale[j] ** 2
        context.noise[j] = p.scale[j] ** 2 * (1 if p.warm[j] else scaler.warmed[slot])
        context.carried[j] = context.wandered[j] = context.widened[j] = 0.0
        context.fence[j, LOWER_LIMIT], context.fence[j, UPPER_LIMIT] = extent.fence(s.extent, scaler, slot)
        if p.warm[j] and s.has_linear:
            if totals.is_total(s.totals, j):
                now = clock.in_steps(s.clock, time, row)
                context.carried[j] = totals.carried(s.totals, j, p.last[j], now, skipped)
                p.last[j] += context.carried[j]
            _linear_path(s, j, x, side)
            _add_effects(s, j)
            if row < s.recovery.settled_from[j] and scaler.last[slot] != scaler.before[slot]:
                p.plain[j] = max(p.plain[j], _PLAIN_AFTER_LEAP)
            _widen(s, j, x, 0.0 if totals.rests_in_gaps(s.totals, j) else skipped)
        else:
            _no_linear_path(s, j)
        if p.warm[j] and len(side):
            _describe_past(s, j, side)


@kernel
def run_network(s: Density) -> None:
    """The forward pass: the cell over the window, then every head at its last row."""
    example = s.context.example
    unroll(s.network, example)
    for b in range(s.network.tape.out.shape[1]):
        heads.emit(s.network, example, len(example.z) - 1, b)


@kernel
def _collect_column(s: Density, j: int, b: int, place: int) -> None:
    """Copy out column j's mixture, which is the `place`-th of head b, and add up its epistemic variance.

    The features of the row so far are not known yet, so the head's weights on them are copied too, as `tilt`.

        epistemic += (1 - plain)·scale²·Σ w·Var[μ] + Σᵢ slopeᵢ²·epistemicᵢ        i over the parents
    """
    net, p, m = s.network, s.context.predictive, s.network.components
    out, mixture, w = net.tape.out[-1, b], p.mixture[j], net.weights
    means, log_scales = m + 1 + place * m, m + 1 + (net.width + place) * m  # See `Layout.outputs`.
    doubt, outputs = 0.0, len(out) - LANES
    for k in range(WITHIN_ROW if net.per_column else 0):
        weights, tilt = (
            w.mean[w.bounds[b + 1] + (1 + net.hidden + SIDE - WITHIN_ROW + k) * outputs :],
            p.tilt[j, k],
        )
        for c in range(m):
            tilt[LOGIT, c], tilt[MEAN, c] = weights[c], weights[means + c]
            tilt[LOG_SCALE, c] = weights[log_scales + c]
    for c in range(m):
        mixture[LOGIT, c], mixture[MEAN, c] = out[c], out[means + c]
        mixture[LOG_SCALE, c], mixture[DOUBT, c] = (
            out[log_scales + c] + s.stretch[j],
            s.work.variances[means + c],
        )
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
        p.mixture[j, LOGIT, c], p.mixture[j, LOG_SCALE, c] = _VAGUE_LOGIT * rank, _VAGUE_LOG_SCALE * rank
        p.mixture[j, MEAN, c] = p.mixture[j, DOUBT, c] = 0.0
        for k in range(WITHIN_ROW):
            for part in range(PARTS):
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
