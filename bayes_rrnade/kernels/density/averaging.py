"""Learned forgetting for the published model: an average over its network and that network's `Rivals`.

Each network gives the row one mixture of m components, so their average is one mixture of (1 + k)·m: first
the network's own, then each rival's. Each function here follows the network's own share of the same stage.
"""

import math

import numpy as np

from .. import forgetting
from ..network import heads, updates
from ..network.layers import unroll
from ..network.rivals import Rival
from ..network.state import Example, Network
from ..runtime.jit import kernel
from ..runtime.numerics import copy, normalise
from ..runtime.records import view
from ..runtime.simd import put, take
from ..weighing import bayes, fixed_share
from .predictive import DOUBT, LOG_SCALE, LOGIT, MEAN
from .state import Density

# The chance a row that the best memory is drawn afresh. Following one network costs at most so many nats a
# row, and turning to it about 9. More gains a little on drifting streams, and loses on steady ones.
SWITCH = 1e-3
_HEAD = 0  # The published model has one.
_VALUES, _MASSES = range(2)  # Rows of `Rivals.work`.


@kernel
def _unroll_from(net: Network, example: Example, carry: np.ndarray) -> None:
    """`unroll`, from another state than the example's own."""
    own = net.tape.d_state  # Free until the backward pass.
    copy(example.carry, own)
    copy(carry, example.carry)
    unroll(net, example)
    copy(own, example.carry)


@kernel
def run_rivals(s: Density) -> None:
    """Each rival's forward pass. The context keeps where it began, for a label that comes late."""
    example = s.context.example
    for k in range(len(s.rivals.addresses)):
        net = view(Rival, s.rivals.addresses[k]).network
        copy(s.rivals.carry[k], s.context.carries[k])
        _unroll_from(net, example, s.context.carries[k])
        for b in range(net.tape.out.shape[1]):
            heads.emit(net, example, len(example.z) - 1, b)


@kernel
def _add_network(s: Density, net: Network, k: int) -> None:
    """Write network k's components, weighted shareₖ·β, and add shareₖ·scale²·Σ β·Var[μ] to `epistemic`.

    A cold column repeats its vague components, which leaves its density as it is.
    """
    p, example, m, share = s.context.predictive, s.context.example, net.components, s.rivals.shares[k]
    out, offset = net.tape.out[-1, _HEAD], math.log(share) - heads.mixing(net, len(example.z) - 1, _HEAD)
    heads.mean_variances(net, example, _HEAD, s.work.variances)
    for j in range(net.width):
        mixture = p.mixture[j]
        for c in range(m):
            at, mean_at = k * m + c, m + 1 + j * m + c  # See `Layout.outputs`.
            if not p.warm[j]:
                for entry in range(len(mixture)):
                    mixture[entry, at] = mixture[entry, c]
                continue
            mixture[LOGIT, at], mixture[MEAN, at] = out[c] + offset, out[mean_at]
            mixture[LOG_SCALE, at] = out[mean_at + net.width * m]
            mixture[DOUBT, at] = s.work.variances[mean_at]
            p.epistemic[j] += share * net.tape.mixing[c] * mixture[DOUBT, at] * p.scale[j] ** 2


@kernel
def average(s: Density) -> None:
    """Make the predictive Σₖ shareₖ·pₖ(row)."""
    p = s.context.predictive
    if not len(s.modelled):
        return
    for j in range(len(s.modelled)):
        p.epistemic[j] *= 1 - p.warm[j]
    _add_network(s, s.network, 0)
    for k in range(len(s.rivals.addresses)):
        _add_network(s, view(Rival, s.rivals.addresses[k]).network, 1 + k)


@kernel
def _log_likelihood(s: Density, logits: np.ndarray, first: int) -> float:
    """Of the row just scored, under the m components from `first` on: log Σ_c softmax(logits)_c·p_c(row)."""
    terms = s.network.tape.mixing[: s.network.components]
    copy(logits[first : first + len(terms)], terms)
    prior = normalise(terms)
    for c in range(len(terms)):
        terms[c] = logits[first + c] + s.work.trail.evidence[first + c]
    return normalise(terms) - prior


@kernel
def weigh(s: Density) -> None:
    """Bayes' rule on the row just scored, then a chance of a switch. Also counts the row for forgetting."""
    r, seen = s.rivals, s.context.example.seen[-1]
    for j in range(len(seen)):
        if not seen[j]:
            continue
        logits = s.context.predictive.mixture[j, LOGIT]  # All warm columns have the same.
        likelihood = r.work[_MASSES, : len(r.shares)]
        for k in range(len(likelihood)):
            likelihood[k] = _log_likelihood(s, logits, k * s.network.components)
        normalise(likelihood)
        put(
            fixed_share(bayes(take(r.shares, 0), take(likelihood, 0)), SWITCH, 1 / len(r.shares)), r.shares, 0
        )
        for k in range(len(r.rows)):
            for group in range(r.rows.shape[1]):
                r.rows[k, group] += 1
        return


@kernel
def advance_rivals(s: Density, block_ends: bool) -> None:
    """Carry each state on. At a block's end forget, and report ρ with the shares as its distribution."""
    r, report = s.rivals, s.forgetting.report
    learned = block_ends and r.rows[0, 0] > 0
    for k in range(len(r.addresses)):
        rival = view(Rival, r.addresses[k])
        copy(rival.network.tape.state[1], r.carry[k])
        if block_ends:
            forgetting.forget_weights(rival.forgetting, rival.network.weights, 1)
            r.work[_VALUES, 1 + k] = rival.forgetting.rho**forgetting.BLOCK
    for group in range(len(report) if learned else 0):
        r.work[_VALUES, 0] = report[group, forgetting.MEAN] ** forgetting.BLOCK
        copy(r.shares, r.work[_MASSES])
        forgetting.summarise(
            r.work[_VALUES : _VALUES + 1], r.work[_MASSES : _MASSES + 1], forgetting.BLOCK, report[group]
        )


@kernel
def train_rivals(s: Density, replay: bool, random: int) -> None:
    """Each takes the step that it would take alone, whatever its share."""
    for k in range(len(s.rivals.addresses)):
        net = view(Rival, s.rivals.addresses[k]).network
        if replay:
            _unroll_from(net, s.context.example, s.context.carries[k])
        updates.learn(net, s.context.example, False, random)
