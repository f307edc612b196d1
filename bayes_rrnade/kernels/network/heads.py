"""The Gaussian mixture heads, forward and backward. `models.heads` is their specification.

`t` counts the p target rows of an example, and `b` the heads. A head is a mixture of m components over
`width` columns. Its outputs ``tape.out[t, b]`` are

    mixture logits [m], class logit [1], means [width, m], log scales [width, m]

and ``tape.wide`` repeats each value of the row m times, to line up with the last two.
"""

import math

import numpy as np

from ...models.layout import LOG_SCALE_LIMIT
from ..runtime.jit import inline, kernel
from ..runtime.numerics import HALF_LOG_2PI, clamp, copy, normalise, pick, probit, uniform
from ..runtime.simd import (
    LANES,
    Lanes,
    absolute,
    clip,
    exp,
    if_less,
    largest,
    load,
    log,
    places,
    splat,
    store,
    take,
    total,
)
from .layers import dense, dense_back
from .state import BODY, FIRST_HEAD, Example, Network

Z, SEEN, FLOOR, TERMS = range(4)  # Rows of ``tape.wide``. FLOOR holds a variance; TERMS is scratch space.
_MEANS, _LOG_SCALES = range(2)  # The two passes of `back`.
COMPONENT, FIRST_COLUMN = range(2)  # Which uniform number of a key `redraw` uses for what.
# Columns whose variances are multiplied before one logarithm is taken. That is 32 a lane, and 32 variances
# within e^±(2·LOG_SCALE_LIMIT) cannot leave the range of float64.
_PER_LOG = 256


@inline
def _sections(net: Network) -> tuple[int, int]:
    """Where the means and the log scales start in a head's outputs."""
    means = net.components + 1
    return means, means + net.width * net.components


@inline
def gather(net: Network, example: Example, t: int, b: int) -> None:
    """Put what head b reads in ``tape.feature``: the hidden state, and its own column's side features."""
    tape = net.tape
    copy(tape.state[len(tape.state) - len(example.z) + t, : net.hidden], tape.feature)
    if net.per_column:
        copy(example.side[t, b], tape.feature[net.hidden :])


@kernel
def emit(net: Network, example: Example, t: int, b: int) -> None:
    """Head b's outputs, linear in what it reads, into ``tape.out[t, b]``. Follows `layers.unroll`."""
    gather(net, example, t, b)
    dense(net.weights.mean, net.weights.bounds[FIRST_HEAD + b], net.tape.feature, net.tape.out[t, b, :-LANES])


@kernel
def widen(net: Network, example: Example, t: int, first: int) -> None:
    """Lay out `width` columns of row t, from `first` on, in ``tape.wide``: each once for each component."""
    wide, m = net.tape.wide, net.components
    for j in range(net.width):
        for c in range(j * m, (j + 1) * m):
            wide[Z, c] = example.z[t, first + j]
            wide[SEEN, c] = example.seen[t, first + j]
            wide[FLOOR, c] = example.floor[t, first + j] ** 2


@kernel
def mixing(net: Network, t: int, b: int) -> float:
    """Put the mixture weights β = softmax(logits) [m] in ``tape.mixing``, and return log Σ exp(logits)."""
    out, m = net.tape.out[t, b], net.components
    if m > LANES or m == 1:
        copy(out[:m], net.tape.mixing)
        return normalise(net.tape.mixing[:m])
    top = largest(if_less(places(0), m, load(out, 0), -np.inf))
    weights = if_less(places(0), m, exp(load(out, 0) - top), 0.0)
    mass = total(weights)
    store(weights * (1 / mass), net.tape.mixing, 0)
    return top + math.log(mass)


@kernel
def log_density(net: Network, t: int, b: int) -> float:
    """log Σ_c β_c Π_j N(z_j; μ_cj, σ²_cj + floor²_j) over the columns seen. Follows `emit` and `widen`.

    Keeps each component's posterior probability [m] in ``tape.responsibility[t, b]``.
    """
    out, wide, m = net.tape.out[t, b], net.tape.wide, net.components
    means, log_scales = _sections(net)
    for v in range(0, net.width * m, LANES):
        error = load(wide, Z, v) - load(out, means + v)
        variance = exp(2 * clip(load(out, log_scales + v), LOG_SCALE_LIMIT)) + load(wide, FLOOR, v)
        term = -0.5 * (error * error / variance + log(variance)) - HALF_LOG_2PI
        store(load(wide, SEEN, v) * term, wide, TERMS, v)
    joint = net.tape.responsibility[t, b]
    for c in range(m):
        value = out[c]
        for j in range(net.width):
            value += wide[TERMS, j * m + c]
        joint[c] = value
    return normalise(joint) - mixing(net, t, b)


@kernel
def single_log_density(net: Network, example: Example, t: int, b: int) -> float:
    """`log_density` for one component. It needs no `widen`, and takes few logarithms."""
    out, sums, product = net.tape.out[t, b], splat(0.0), splat(1.0)
    means, log_scales = 2, 2 + net.width  # `_sections` for m = 1.
    for v in range(0, net.width, LANES):
        seen, floor = take(example.seen[t], v), take(example.floor[t], v)
        error = take(example.z[t], v) - load(out, means + v)
        variance = exp(2 * clip(load(out, log_scales + v), LOG_SCALE_LIMIT)) + floor * floor
        sums += seen * (error * error / variance + 2 * HALF_LOG_2PI)
        product *= if_less(0.0, seen, variance, 1.0)
        if v % _PER_LOG == _PER_LOG - LANES:
            sums, product = sums + log(product), splat(1.0)
    net.tape.responsibility[t, b, 0] = 1.0
    return -0.5 * total(sums + log(product))


@kernel
def redraw(net: Network, t: int, b: int, random: int) -> None:
    """Replace the row in ``tape.wide`` by a draw from head b: c ~ β, then z_j ~ N(μ_cj, σ²_cj + floor²_j)."""
    out, wide, m = net.tape.out[t, b], net.tape.wide, net.components
    means, log_scales = _sections(net)
    mixing(net, t, b)
    c = pick(net.tape.mixing[:m], uniform(random, COMPONENT))
    for j in range(net.width):
        log_scale = clamp(out[log_scales + j * m + c], LOG_SCALE_LIMIT)
        scale = math.sqrt(math.exp(2 * log_scale) + wide[FLOOR, j * m])
        z = out[means + j * m + c] + scale * probit(uniform(random, FIRST_COLUMN + j))
        for place in range(j * m, (j + 1) * m):
            wide[Z, place] = z


@kernel
def back(net: Network, example: Example, t: int, b: int, weight: float, gradient: np.ndarray) -> None:
    """Add the gradient of weight × (log density + class logit). Follows `log_density` and `mixing`.

    With responsibilities r, errors e = z - μ and variances v = σ² + floor², the log density has

        ∂/∂logit = r - β      ∂/∂μ = r·e/v      ∂/∂log σ = r·(e²/v - 1)·σ²/v, or 0 where σ was clipped

    These go back through the head into `gradient` [weights] and ``tape.d_state``.
    """
    tape, w, m = net.tape, net.weights, net.components
    out, wide, d_out, cells = tape.out[t, b], tape.wide, tape.d_out, net.width * m
    class_logit, (means, log_scales) = m, _sections(net)
    for c in range(m):
        share = weight * tape.responsibility[t, b, c]
        d_out[c] = share - weight * tape.mixing[c]
        for j in range(net.width):
            wide[TERMS, j * m + c] = share
    d_out[class_logit] = weight if net.class_prior else 0.0
    # Stores run past the end of their section with zeros, so the means must come first.
    for section in range(_MEANS, _LOG_SCALES + 1):
        for v in range(0, cells, LANES):
            log_scale = load(out, log_scales + v)
            own = exp(2 * clip(log_scale, LOG_SCALE_LIMIT))
            precision = 1 / (own + load(wide, FLOOR, v))
            error = load(wide, Z, v) - load(out, means + v)
            d = error * precision
            if section == _LOG_SCALES:
                d = if_less(LOG_SCALE_LIMIT, absolute(log_scale), 0.0, (error * d - 1) * own * precision)
            store(d * load(wide, SEEN, v) * load(wide, TERMS, v), d_out, means + section * cells + v)
    gather(net, example, t, b)
    dense_back(
        w.mean, gradient, w.bounds[FIRST_HEAD + b], tape.feature, d_out[:-LANES], tape.d_state[: net.hidden]
    )
    tape.touched[BODY] = tape.touched[FIRST_HEAD + b] = 1


@inline
def weights_variance(
    precision: np.ndarray, at: int, outputs: int, x: np.ndarray, leverage: np.ndarray
) -> Lanes:
    """Σᵢ xᵢ²/precisionᵢ over the bias and `x`, for eight outputs of a head. `leverage` gets xᵢ/precisionᵢ.

    Two weights share a division.
    """
    result = 1 / load(precision, at)
    store(result, leverage, 0)
    for i in range(0, len(x), 2):
        k = min(i + 1, len(x) - 1)
        one, other = load(precision, at + (1 + i) * outputs), load(precision, at + (1 + k) * outputs)
        both = 1 / (one * other)
        one, other = x[i] * other * both, x[k] * one * both
        store(one, leverage, 1 + i)
        store(other, leverage, 1 + k)
        result += x[i] * one + (x[k] if k > i else 0.0) * other
    return result


@kernel
def mean_variances(net: Network, example: Example, b: int, variances: np.ndarray) -> None:
    """Σᵢ xᵢ²/precisionᵢ: the variance that head b's weights give each of its means, for the newest row.

    x is 1 and what the head reads. `variances` [outputs] is laid out as the head's outputs are.
    """
    gather(net, example, len(example.z) - 1, b)
    x, w = net.tape.feature, net.weights
    means, _ = _sections(net)
    outputs, at = len(net.tape.d_out) - LANES, w.bounds[FIRST_HEAD + b] + means
    for v in range(0, net.width * net.components, LANES):
        start = min(at + v, w.bounds[FIRST_HEAD + b] + outputs - LANES)  # Stay inside the head.
        found = weights_variance(w.precision, start, outputs, x, net.tape.leverage[0])
        store(found, variances, start - w.bounds[FIRST_HEAD + b])
