"""One step on the network's weights, from the gradients on the tape. Both steps clear the tape."""

import math

from ..runtime.jit import kernel
from ..runtime.numerics import fill
from ..runtime.simd import LANES, load, splat, sqrt, store, total
from .objectives import differentiate
from .state import Example, Network

UPDATES, REFUSED = range(2)


@kernel
def _measure(net: Network) -> bool:
    """Σ F/s and Σ g²/s for each group. If any is not finite, drop the gradients and count that."""
    tape, w, finite = net.tape, net.weights, True
    for group in range(len(tape.touched)):
        fisher = pull = splat(0.0)
        for i in range(w.bounds[group], w.bounds[group + 1] if tape.touched[group] else 0, LANES):
            variance, g, f = 1 / load(w.precision, i), load(tape.gradient, i), load(tape.sampled, i)
            fisher += f * f * variance
            pull += g * g * variance
        tape.sums[group, 0], tape.sums[group, 1] = total(fisher), total(pull)
        finite &= math.isfinite(tape.sums[group, 0] + tape.sums[group, 1])
    w.counts[UPDATES if finite else REFUSED] += 1
    if not finite:
        fill(tape.gradient, 0.0)
        fill(tape.sampled, 0.0)
        fill(tape.touched, 0)
    return finite


@kernel
def _natural_step(net: Network) -> None:
    """A diagonal Kalman step: D = 1 + max(Σ F/s, √(Σ g²/s)/stride); mean += g/(s·D); s += F/D.

    The sums run over the weights that one observation bears on. With a head for each column, each column
    is an observation of its own, so a wide row does not slow its columns down.
    """
    tape, w = net.tape, net.weights
    sums, active = tape.sums, 0
    fisher = pull = 0.0
    for group in range(1, len(sums)):
        fisher, pull, active = fisher + sums[group, 0], pull + sums[group, 1], active + tape.touched[group]
    for group in range(len(sums)):
        if not tape.touched[group]:
            continue
        f, g = sums[0, 0] + fisher, sums[0, 1] + pull
        if net.per_column and group:
            f, g = sums[0, 0] / active + sums[group, 0], sums[0, 1] / active + sums[group, 1]
        elif net.per_column:
            f, g = sums[0, 0] + fisher / active, sums[0, 1] + pull / active
        damping = 1 / (1 + max(f, math.sqrt(g) / net.stride))
        for i in range(w.bounds[group], w.bounds[group + 1], LANES):
            precision, drawn = load(w.precision, i), load(tape.sampled, i)
            store(load(w.mean, i) + damping * load(tape.gradient, i) / precision, w.mean, i)
            store(precision + damping * drawn * drawn, w.precision, i)
            store(0.0, tape.gradient, i)
            store(0.0, tape.sampled, i)


@kernel
def _adam_step(net: Network) -> None:
    w, gradient = net.weights, net.tape.gradient
    first, second = 1 / (1 - 0.9 ** float(w.counts[UPDATES])), 1 / (1 - 0.999 ** float(w.counts[UPDATES]))
    for i in range(0, len(gradient), LANES):
        g = load(gradient, i)
        mean, square = 0.9 * load(w.moments, 0, i) + 0.1 * g, 0.999 * load(w.moments, 1, i) + 0.001 * g * g
        store(load(w.mean, i) + net.learning_rate * first * mean / (sqrt(second * square) + 1e-8), w.mean, i)
        # The tiny terms keep the moments of idle weights from decaying into slow subnormal numbers.
        store(mean + 1e-200 - 1e-200, w.moments, 0, i)
        store(square + 1e-200, w.moments, 1, i)
        store(0.0, gradient, i)


@kernel
def apply_gradient(net: Network) -> None:
    if net.tape.touched[0] and _measure(net):
        if net.learning_rate:
            _adam_step(net)
        else:
            _natural_step(net)
    fill(net.tape.touched, 0)


@kernel
def learn(net: Network, example: Example, labelled: bool, random: int) -> None:
    differentiate(net, example, labelled, random)
    apply_gradient(net)
