"""The Gaussian mixture heads, forward and backward. `models.heads` is their specification.

`t` counts the p target rows of an example, and `b` the heads. Means and log scales are stored column by
column with the components side by side, and ``tape.wide`` repeats the row to match.
"""

import math

import numpy as np

from ...models.layout import LOG_SCALE_LIMIT
from ..runtime.jit import inline, kernel
from ..runtime.numerics import HALF_LOG_2PI, clamp, copy, normalise, pick, probit, uniform
from ..runtime.simd import LANES, absolute, clip, exp, if_less, load, log, splat, store, take, total
from .layers import dense, dense_back
from .state import Example, Network

Z, SEEN, FLOOR, TERMS = range(4)


@inline
def _gather(net: Network, example: Example, t: int, b: int) -> None:
    """Put what head b reads in ``tape.feature``: the hidden state, and its own column's side features."""
    tape = net.tape
    copy(tape.state[len(tape.state) - len(example.z) + t, : net.hidden], tape.feature)
    if net.per_column:
        copy(example.side[t, b], tape.feature[net.hidden :])


@kernel
def emit(net: Network, example: Example, t: int, b: int) -> None:
    _gather(net, example, t, b)
    dense(net.weights.mean, net.weights.bounds[b + 1], net.tape.feature, net.tape.out[t, b, :-LANES])


@kernel
def widen(net: Network, example: Example, t: int, first: int) -> None:
    """Lay out the columns from `first` on in ``tape.wide``."""
    wide, m = net.tape.wide, net.components
    for j in range(net.width):
        for c in range(j * m, (j + 1) * m):
            wide[Z, c] = example.z[t, first + j]
            wide[SEEN, c] = example.seen[t, first + j]
            wide[FLOOR, c] = example.floor[t, first + j] ** 2


@kernel
def mixing(net: Network, t: int, b: int) -> float:
    """Put the mixture's weights in ``tape.mixing``, and return their log normaliser."""
    copy(net.tape.out[t, b, : net.components], net.tape.mixing)
    return normalise(net.tape.mixing)


@kernel
def log_density(net: Network, t: int, b: int) -> float:
    """log Σ_c β_c Π_j N(z_j; μ_cj, σ²_cj + floor²_j) over the columns seen. Keeps the responsibilities."""
    out, wide, m = net.tape.out[t, b], net.tape.wide, net.components
    cells = net.width * m
    for v in range(0, cells, LANES):
        error = load(wide, Z, v) - load(out, m + 1 + v)
        variance = exp(2 * clip(load(out, m + 1 + cells + v), LOG_SCALE_LIMIT)) + load(wide, FLOOR, v)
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
    """`log_density` for one component. It needs no `widen`, and takes one logarithm for 256 columns."""
    out, sums, product = net.tape.out[t, b], splat(0.0), splat(1.0)
    for v in range(0, net.width, LANES):
        seen, floor = take(example.seen[t], v), take(example.floor[t], v)
        error = take(example.z[t], v) - load(out, 2 + v)
        variance = exp(2 * clip(load(out, 2 + net.width + v), LOG_SCALE_LIMIT)) + floor * floor
        sums += seen * (error * error / variance + 2 * HALF_LOG_2PI)
        product *= if_less(0.0, seen, variance, 1.0)
        if v % 256 == 256 - LANES:
            sums, product = sums + log(product), splat(1.0)
    net.tape.responsibility[t, b, 0] = 1.0
    return -0.5 * total(sums + log(product))


@kernel
def redraw(net: Network, t: int, b: int, random: int) -> None:
    """Replace the row in ``tape.wide`` by a draw from head b."""
    out, wide, m = net.tape.out[t, b], net.tape.wide, net.components
    mixing(net, t, b)
    c = pick(net.tape.mixing, uniform(random, 0))
    for j in range(net.width):
        log_scale = clamp(out[m + 1 + (net.width + j) * m + c], LOG_SCALE_LIMIT)
        scale = math.sqrt(math.exp(2 * log_scale) + wide[FLOOR, j * m])
        z = out[m + 1 + j * m + c] + scale * probit(uniform(random, j + 1))
        for place in range(j * m, (j + 1) * m):
            wide[Z, place] = z


@kernel
def back(net: Network, example: Example, t: int, b: int, weight: float, gradient: np.ndarray) -> None:
    """Add the gradient of weight × (log density + class logit). Follows `log_density` and `mixing`."""
    tape, w, m = net.tape, net.weights, net.components
    out, wide, d_out, cells = tape.out[t, b], tape.wide, tape.d_out, net.width * m
    for c in range(m):
        share = weight * tape.responsibility[t, b, c]
        d_out[c] = share - weight * tape.mixing[c]
        for j in range(net.width):
            wide[TERMS, j * m + c] = share
    d_out[m] = weight if net.class_prior else 0.0
    # Stores run past the end of their section with zeros, so the means must come first.
    for section in range(2):
        for v in range(0, cells, LANES):
            log_scale = load(out, m + 1 + cells + v)
            own = exp(2 * clip(log_scale, LOG_SCALE_LIMIT))
            precision = 1 / (own + load(wide, FLOOR, v))
            error = load(wide, Z, v) - load(out, m + 1 + v)
            d = error * precision
            if section:
                d = if_less(LOG_SCALE_LIMIT, absolute(log_scale), 0.0, (error * d - 1) * own * precision)
            store(d * load(wide, SEEN, v) * load(wide, TERMS, v), d_out, m + 1 + section * cells + v)
    _gather(net, example, t, b)
    dense_back(w.mean, gradient, w.bounds[b + 1], tape.feature, d_out[:-LANES], tape.d_state[: net.hidden])
    tape.touched[0] = tape.touched[b + 1] = 1


@kernel
def mean_variances(net: Network, example: Example, b: int, variances: np.ndarray) -> None:
    """Σᵢ xᵢ²/precisionᵢ: the variance that head b's weights give each of its means, for the newest row."""
    _gather(net, example, len(example.z) - 1, b)
    x, w = net.tape.feature, net.weights
    outputs, at = len(net.tape.d_out) - LANES, w.bounds[b + 1] + net.components + 1
    for v in range(0, net.width * net.components, LANES):
        start = min(at + v, w.bounds[b + 1] + outputs - LANES)  # Stay inside the head.
        variance = 1 / load(w.precision, start)
        for i in range(len(x)):
            variance += x[i] * x[i] / load(w.precision, start + (i + 1) * outputs)
        store(variance, variances, start - w.bounds[b + 1])
