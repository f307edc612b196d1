"""`updates.learn` for the default network, without writing the heads' gradients down.

With a head for each column and one target row, a head's gradient is the outer product of what it reads, x,
and the derivative d with respect to its outputs. Its sums and its step need only those two. Each of a
mixture's components has a lane.
"""

import numpy as np

from ...models.layout import LOG_SCALE_LIMIT
from ..runtime.jit import inline, kernel
from ..runtime.numerics import fill, key, pick, probit, uniform
from ..runtime.simd import (
    LANES,
    Lanes,
    absolute,
    clip,
    exp,
    if_less,
    largest,
    load,
    places,
    splat,
    sqrt,
    store,
    total,
)
from . import heads, updates
from .layers import step_back
from .state import BODY, FIRST_HEAD, Example, Network
from .updates import FISHER, PULL

_SEEN, _DRAWN = range(2)  # The row as it was observed, and as it is drawn for the Fisher information.
_WEIGHTS, _MEANS, _SPREADS = range(3)  # Rows of ``tape.wide``.


@inline
def serves(net: Network, example: Example) -> bool:
    return net.per_column and len(example.z) == 1 and net.components <= LANES and not net.learning_rate


@inline
def _slopes(
    out: np.ndarray, m: int, z: float, own: Lanes, inverse: Lanes, weights: Lanes, d: np.ndarray
) -> None:
    """Fill `d` as `heads.back` does. `own` is σ², and `inverse` is 1/√(σ² + floor²)."""
    used, error = places(0), (z - load(out, m + 1)) * inverse
    joint = if_less(used, m, load(out, 0) - 0.5 * error * error, -np.inf)
    share = if_less(used, m, exp(joint - largest(joint)) * inverse, 0.0)
    share *= 1 / total(share)
    widening = share * (error * error - 1) * own * inverse * inverse
    store(share - weights, d, 0)
    store(share * error * inverse, d, m + 1)
    store(if_less(LOG_SCALE_LIMIT, absolute(load(out, 2 * m + 1)), 0.0, widening), d, 2 * m + 1)


@kernel
def _differentiate_head(net: Network, example: Example, b: int, random: int) -> None:
    """Both derivatives of head b's log density, into ``tape.d_heads[b]``. Draws as `heads.redraw` does."""
    out, m, wide = net.tape.out[0, b], net.components, net.tape.wide
    logits = if_less(places(0), m, load(out, 0), -np.inf)
    weights = if_less(places(0), m, exp(logits - largest(logits)), 0.0)
    weights *= 1 / total(weights)
    own = exp(2 * clip(load(out, 2 * m + 1), LOG_SCALE_LIMIT))
    spread = sqrt(own + example.floor[0, b] ** 2)
    store(weights, wide, _WEIGHTS)
    store(spread, wide, _SPREADS)
    inverse, c = 1 / spread, pick(wide[_WEIGHTS, :m], uniform(random, heads.COMPONENT))
    drawn = out[m + 1 + c] + wide[_SPREADS, c] * probit(uniform(random, heads.FIRST_COLUMN))
    _slopes(out, m, example.z[0, b], own, inverse, weights, net.tape.d_heads[b, _SEEN])
    _slopes(out, m, drawn, own, inverse, weights, net.tape.d_heads[b, _DRAWN])


@kernel
def _into_body(net: Network, example: Example, which: int, gradient: np.ndarray) -> None:
    """Take the derivatives of all heads back to the hidden state, and through the window."""
    tape, w, outputs = net.tape, net.weights, len(net.tape.d_out) - LANES
    fill(tape.d_state, 0.0)
    for i in range(net.hidden):
        result = splat(0.0)
        for v in range(0, outputs, LANES):
            at, part = (1 + i) * outputs + v, splat(0.0)
            for b in range(len(tape.d_heads)):
                part += load(w.mean, w.bounds[FIRST_HEAD + b] + at) * load(tape.d_heads, b, which, v)
            result += part
        tape.d_state[i] = total(result)
    for step in range(len(example.feed) - 1, -1, -1):
        step_back(net, example, step, gradient)


@kernel
def _step_head(net: Network, example: Example, b: int, active: int) -> None:
    """Head b's sums and its natural step, given the body's sums. ``tape.leverage`` keeps xᵢ/precision."""
    tape, w, x, at = net.tape, net.weights, net.tape.feature, net.weights.bounds[FIRST_HEAD + b]
    outputs, d, sums = len(tape.d_out) - LANES, tape.d_heads[b], tape.sums[FIRST_HEAD + b]
    heads.gather(net, example, 0, b)
    fisher = pull = splat(0.0)
    for v in range(0, outputs, LANES):
        variance = heads.weights_variance(w.precision, at + v, outputs, x, tape.leverage[v // LANES])
        fisher += variance * load(d, _DRAWN, v) * load(d, _DRAWN, v)
        pull += variance * load(d, _SEEN, v) * load(d, _SEEN, v)
    sums[FISHER], sums[PULL] = total(fisher), total(pull)
    body = tape.sums[BODY]
    damping = updates.damping(net, body[FISHER] / active + sums[FISHER], body[PULL] / active + sums[PULL])
    for v in range(0, outputs, LANES):
        step, gain = damping * load(d, _SEEN, v), damping * load(d, _DRAWN, v) * load(d, _DRAWN, v)
        leverage, place = tape.leverage[v // LANES], at + v
        store(load(w.mean, place) + step * load(leverage, 0), w.mean, place)
        store(load(w.precision, place) + gain, w.precision, place)
        for i in range(len(x)):
            place += outputs
            store(load(w.mean, place) + step * load(leverage, 1 + i), w.mean, place)
            store(load(w.precision, place) + x[i] * x[i] * gain, w.precision, place)


@kernel
def learn(net: Network, example: Example, random: int) -> None:
    """Follows `layers.unroll`. If a derivative is not finite, neither are the body's sums."""
    tape, seen, active = net.tape, example.seen[0], 0
    for b in range(len(seen)):
        if seen[b]:
            heads.emit(net, example, 0, b)
    for b in range(len(seen)):
        if seen[b]:
            _differentiate_head(net, example, b, key(key(random, 0), b))
            active += 1
        else:
            fill(tape.d_heads[b, _SEEN], 0.0)
            fill(tape.d_heads[b, _DRAWN], 0.0)
    if not active:
        return
    _into_body(net, example, _SEEN, tape.gradient)
    _into_body(net, example, _DRAWN, tape.sampled)
    tape.touched[BODY] = 1
    if not updates.measure(net):
        return
    fisher, pull = tape.sums[BODY, FISHER], tape.sums[BODY, PULL]
    for b in range(len(seen) - 1, -1, -1):
        if seen[b]:
            _step_head(net, example, b, active)
            fisher += tape.sums[FIRST_HEAD + b, FISHER] / active
            pull += tape.sums[FIRST_HEAD + b, PULL] / active
    updates.step_group(net, BODY, updates.damping(net, fisher, pull))
    tape.touched[BODY] = 0
