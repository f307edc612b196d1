"""What the network learns from an example: the likelihood of its rows, or of their labels.

`differentiate` leaves the gradient of the mean log likelihood of the p target rows in ``tape.gradient``.
Under SVI it also leaves, in ``tape.sampled``, the gradient for targets drawn from the model's own
prediction. The squared gradient of the real targets would not do for the Fisher information: it freezes
learning just when the world changes.
"""

import math

import numpy as np

from ..runtime.jit import kernel
from ..runtime.numerics import fill, key, normalise, pick, uniform
from . import heads
from .layers import step_back
from .state import BODY, NO_LABEL, Example, Network

# Under SVI, a class whose probability is this close to right is left alone. That saves its head's backward
# pass, and loses a gradient which this factor would scale down.
_NEGLIGIBLE = 1e-3
_NO_DRAW = 0  # In place of a random key: use the row as it was observed.


@kernel
def class_densities(net: Network, example: Example, t: int) -> None:
    """log p(zₜ | class, hₜ) into ``tape.log_density[t]`` [classes]. Each class has one head."""
    for b in range(net.tape.out.shape[1]):
        heads.emit(net, example, t, b)
    if net.components > 1:
        heads.widen(net, example, t, 0)
    for b in range(net.tape.out.shape[1]):
        if net.components > 1:
            net.tape.log_density[t, b] = heads.log_density(net, t, b)
        else:
            net.tape.log_density[t, b] = heads.single_log_density(net, example, t, b)


@kernel
def bayes_rule(net: Network, t: int) -> None:
    """P(class | zₜ, hₜ) ∝ p(zₜ | class, hₜ)·exp(class logit), into ``tape.proba[t]`` [classes]."""
    tape = net.tape
    for b in range(tape.proba.shape[1]):
        class_logit = tape.out[t, b, net.components] if net.class_prior else 0
        tape.proba[t, b] = tape.log_density[t, b] + class_logit
    normalise(tape.proba[t])


@kernel
def _label_back(net: Network, example: Example, t: int, label: int, weight: float, g: np.ndarray) -> None:
    """∂ log P(label) = Σ_b (1[b = label] - P(b)) · ∂(log density + class logit of b)."""
    heads.widen(net, example, t, 0)
    for b in range(net.tape.proba.shape[1]):
        error = (b == label) - net.tape.proba[t, b]
        if abs(error) > _NEGLIGIBLE or net.learning_rate:
            heads.mixing(net, t, b)
            heads.back(net, example, t, b, weight * error, g)


@kernel
def _row_back(net: Network, example: Example, t: int, weight: float, g: np.ndarray, random: int) -> None:
    """Add weight × ∂ log p(zₜ | hₜ) to g [weights], summed over the heads whose columns were seen.

    Given a `random` key, zₜ is a draw from each head, whose outputs must be on the tape already.
    """
    seen = 0.0
    for flag in example.seen[t]:
        seen += flag
    for b in range(net.tape.out.shape[1] if seen else 0):
        if net.per_column and not example.seen[t, b]:
            continue
        heads.widen(net, example, t, b if net.per_column else 0)
        if random != _NO_DRAW:
            heads.redraw(net, t, b, key(random, b))
        else:
            heads.emit(net, example, t, b)
        net.tape.log_density[t, b] = heads.log_density(net, t, b)
        heads.back(net, example, t, b, weight, g)


@kernel
def differentiate(net: Network, example: Example, labelled: bool, random: int) -> None:
    """Backpropagate through time the mean of log p(zₜ | hₜ) or, if `labelled`, of log P(labelₜ | zₜ, hₜ).

    Follows `layers.unroll` and, for labels, `class_densities` and `bayes_rule` on the newest row. Under SVI a
    second pass does the same for targets that are drawn with the key `random`.
    """
    tape, steps, rows = net.tape, len(example.feed), len(example.z)
    for t in range(rows - 1 if labelled else 0):
        if example.label[t] != NO_LABEL:
            class_densities(net, example, t)
            bayes_rule(net, t)
    for sampled in range(1 if net.learning_rate else 2):
        gradient = tape.sampled if sampled else tape.gradient
        weight = 1 / math.sqrt(rows) if sampled else 1 / rows  # A row enters p updates.
        fill(tape.d_state, 0.0)
        for step in range(steps - 1, -1, -1):
            t = step - (steps - rows)
            if t >= 0 and not labelled:
                _row_back(net, example, t, weight, gradient, key(random, t) if sampled else _NO_DRAW)
            elif t >= 0 and example.label[t] != NO_LABEL:
                label = pick(tape.proba[t], uniform(random, t)) if sampled else int(example.label[t]) - 1
                _label_back(net, example, t, label, weight, gradient)
            if tape.touched[BODY]:
                step_back(net, example, step, gradient)
