"""One step on the network's weights, from the gradients on the tape. Both steps clear the tape.

For each weight, s is its posterior precision, g the gradient of the log likelihood, and F the square of
``tape.sampled``, which estimates the diagonal of the Fisher information. All are [weights].
"""

import math

from ..runtime.jit import inline, kernel
from ..runtime.numerics import fill
from ..runtime.simd import LANES, load, splat, sqrt, store, total
from .objectives import differentiate
from .state import BODY, FIRST_HEAD, Example, Network

UPDATES, REFUSED = range(2)  # Entries of `Weights.counts`.
FISHER, PULL = range(2)  # Columns of `Tape.sums`.
FIRST_MOMENT, SECOND_MOMENT = range(2)  # Rows of `Weights.moments`.

# Adam's usual β₁, β₂ and ε. Each 1 - β is written out, since the subtraction would round to another number.
_BETA1, _ONE_MINUS_BETA1 = 0.9, 0.1
_BETA2, _ONE_MINUS_BETA2 = 0.999, 0.001
_EPSILON = 1e-8
_TINY = 1e-200  # Keeps the moments of idle weights from decaying into slow subnormal numbers.


@kernel
def measure(net: Network) -> bool:
    """FISHER = Σ F/s and PULL = Σ g²/s over each group's weights, into ``tape.sums`` [groups, 2].

    √PULL is the length of the undamped step g/s, in posterior standard deviations. Returns whether all sums
    are finite. If not, the gradients are dropped and the update is counted as refused.
    """
    tape, w, finite = net.tape, net.weights, True
    for group in range(len(tape.touched)):
        fisher = pull = splat(0.0)
        for i in range(w.bounds[group], w.bounds[group + 1] if tape.touched[group] else 0, LANES):
            variance, g, f = 1 / load(w.precision, i), load(tape.gradient, i), load(tape.sampled, i)
            fisher += f * f * variance
            pull += g * g * variance
        tape.sums[group, FISHER], tape.sums[group, PULL] = total(fisher), total(pull)
        finite &= math.isfinite(tape.sums[group, FISHER] + tape.sums[group, PULL])
    w.counts[UPDATES if finite else REFUSED] += 1
    if not finite:
        fill(tape.gradient, 0.0)
        fill(tape.sampled, 0.0)
        fill(tape.touched, 0)
    return finite


@inline
def damping(net: Network, fisher: float, pull: float) -> float:
    """1/D, from the sums of `measure`."""
    return 1 / (1 + max(fisher, math.sqrt(pull) / net.stride))


@kernel
def step_group(net: Network, group: int, share: float) -> None:
    """mean += share·g/s and s += share·F."""
    tape, w = net.tape, net.weights
    for i in range(w.bounds[group], w.bounds[group + 1], LANES):
        precision, drawn = load(w.precision, i), load(tape.sampled, i)
        store(load(w.mean, i) + share * load(tape.gradient, i) / precision, w.mean, i)
        store(precision + share * drawn * drawn, w.precision, i)
        store(0.0, tape.gradient, i)
        store(0.0, tape.sampled, i)


@kernel
def _natural_step(net: Network) -> None:
    """A diagonal Kalman step: D = 1 + max(Σ F/s, √(Σ g²/s)/stride); mean += g/(s·D); s += F/D.

    The sums run over the weights that one observation bears on. With a head for each column, each column
    is an observation of its own, so a wide row does not slow its columns down: a head takes its
    own sums and an equal share of the body's, and the body takes its own and the mean of the heads'.
    """
    tape, sums, active = net.tape, net.tape.sums, 0
    fisher = pull = 0.0
    for group in range(FIRST_HEAD, len(sums)):
        fisher, pull = fisher + sums[group, FISHER], pull + sums[group, PULL]
        active += tape.touched[group]
    for group in range(len(sums)):
        if not tape.touched[group]:
            continue
        f, g = sums[BODY, FISHER] + fisher, sums[BODY, PULL] + pull
        if net.per_column and group != BODY:
            f = sums[BODY, FISHER] / active + sums[group, FISHER]
            g = sums[BODY, PULL] / active + sums[group, PULL]
        elif net.per_column:
            f, g = sums[BODY, FISHER] + fisher / active, sums[BODY, PULL] + pull / active
        step_group(net, group, damping(net, f, g))


@kernel
def _adam_step(net: Network) -> None:
    """Adam, uphill: weight += rate·m/(√v + ε), for the bias-corrected running means m of g and v of g²."""
    w, gradient = net.weights, net.tape.gradient
    updates = float(w.counts[UPDATES])
    first, second = 1 / (1 - _BETA1**updates), 1 / (1 - _BETA2**updates)
    for i in range(0, len(gradient), LANES):
        g = load(gradient, i)
        mean = _BETA1 * load(w.moments, FIRST_MOMENT, i) + _ONE_MINUS_BETA1 * g
        square = _BETA2 * load(w.moments, SECOND_MOMENT, i) + _ONE_MINUS_BETA2 * g * g
        step = net.learning_rate * first * mean / (sqrt(second * square) + _EPSILON)
        store(load(w.mean, i) + step, w.mean, i)
        store(mean + _TINY - _TINY, w.moments, FIRST_MOMENT, i)
        store(square + _TINY, w.moments, SECOND_MOMENT, i)
        store(0.0, gradient, i)


@kernel
def apply_gradient(net: Network) -> None:
    """Step along the gradient on the tape, if there is one and it is finite."""
    if net.tape.touched[BODY] and measure(net):
        if net.learning_rate:
            _adam_step(net)
        else:
            _natural_step(net)
    fill(net.tape.touched, 0)


@kernel
def learn(net: Network, example: Example, labelled: bool, random: int) -> None:
    """Differentiate an example whose forward pass is on the tape, and take one step."""
    differentiate(net, example, labelled, random)
    apply_gradient(net)
