"""The power prior in compiled code: the grids of ρ, their summary, and forgetting the network's weights.

A power prior replaces the last posterior by q^ρ·p₀^(1-ρ). In natural parameters that is λ̂ = ρλ + (1-ρ)λ₀.
It is applied once a *block* of rows, and apart for each *group* of weights.

Under `LEARNED`, each block has 1-ρ ~ TruncatedExponential(γ), so γ stands for a memory of about γ blocks.
The posterior q(ρ) is computed on a grid of eight values, one in each lane (see `runtime.simd`), from the
block's log evidence A(λ̂ + Δλ) - A(λ̂), where A is the log normaliser and Δλ is what the block added. E[ρ]
takes effect after the block has been scored.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from .network.state import Weights
from .runtime.jit import kernel
from .runtime.numerics import copy
from .runtime.records import Array3, Matrix, Vector
from .runtime.simd import (
    LANES,
    Lanes,
    exp,
    if_less,
    largest,
    load,
    log,
    put,
    splat,
    store,
    take,
    total,
    zeros,
)
from .weighing import bayes, fixed_share

FIXED, LEARNED, EXTERNAL = range(3)  # EXTERNAL: Python applies a policy between kernel calls.
MEAN, LOWER, UPPER = range(3)  # Entries of a report of ρ.
_TAIL = 0.05  # The mass on each side of the 90% interval.

# Rows between two forgettings of the network, and between two reports of ρ. A longer block costs less and
# holds more evidence about ρ, but answers a change later.
BLOCK = 32
# The chance that a block ignores its γ and takes the grid's lowest ρ. Without it a large γ would all but
# rule out a jump.
RESET = 1e-4
# The chance that γ is drawn afresh from one block to the next, so that one which has long lost can return.
_SWITCH = 0.002
# Memories from 320 to 19,200 rows, about a factor of four apart, since no one γ suits all streams.
_GAMMAS = (10.0, 40.0, 150.0, 600.0)
# The grid's first bin of 1-ρ ends here, a memory of 1,000 blocks, and the others grow geometrically up to 1.
_FIRST_EDGE = 1e-3
_LEAST_EDGE = 1e-4  # Stands in for that bin's lower edge, 0, since a bin's value is its geometric middle.


class Forgetting(NamedTuple):
    """How some groups of weights forget, and what has been inferred about that."""

    mode: int
    rho: float  # Per row, if FIXED.
    gammas: Vector  # [γ]
    grid: Vector  # [8] Values of ρ per block.
    gamma_prior: Matrix  # [γ, 8] p(ρ | γ)
    hyperprior: Matrix  # [groups, γ] p(γ)
    belief: Matrix  # [groups, γ] q(γ)
    report: Matrix  # [groups, 3] Mean and 90% interval of ρ per row.
    work: Array3  # [2, 1, 8] Scratch: the grid and q(ρ), as `summarise` takes them.


def truncated_exponential(gamma: float, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mass of each bin of 1-ρ under the rate `gamma`, and the mean of 1-ρ within it."""
    low, width = edges[:-1], np.diff(edges)
    inside = -np.expm1(-gamma * width)
    mass = np.exp(-gamma * low) * inside
    return mass / mass.sum(), low + 1 / gamma - width * (1 - inside) / inside


@cache
def _tables(gammas: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The grid of ρ, and p(ρ | γ) on it. States share them, and never write them."""
    edges = np.concatenate([[0.0], np.geomspace(_FIRST_EDGE, 1, LANES)])
    prior = np.array([truncated_exponential(gamma, edges)[0] for gamma in gammas])
    prior[:, -1] += RESET
    return 1 - np.sqrt(np.maximum(edges[:-1], _LEAST_EDGE) * edges[1:]), prior


def new_forgetting(mode: int, rho: float, groups: int, gammas: tuple[float, ...] = _GAMMAS) -> Forgetting:
    """Each group starts with a uniform belief over `gammas`, of which there are at most eight."""
    grid, prior = _tables(gammas)
    belief = np.full((groups, len(gammas)), 1 / len(gammas))
    return Forgetting(
        mode,
        rho,
        np.array(gammas),
        grid,
        prior,
        belief.copy(),
        belief,
        np.full((groups, 3), rho),
        zeros(2, 1, LANES),
    )


@kernel
def summarise(values: np.ndarray, mass: np.ndarray, rows: int, report: np.ndarray) -> None:
    """Mean and 90% interval of ρ per row, from masses on values of ρ per `rows` rows, both [any, 8].

    q(ρ) is skewed, so the interval is stretched where needed to hold the mean.
    """
    mean = 0.0
    for g in range(len(values)):
        mean += total(load(values, g) * load(mass, g))
    lower = upper = mean
    for candidate in values.flat:
        below, above = splat(0.0), splat(0.0)
        for g in range(len(values)):
            below += if_less(candidate, load(values, g), 0.0, load(mass, g))
            above += if_less(load(values, g), candidate, 0.0, load(mass, g))
        lower = min(lower, candidate) if total(below) >= _TAIL else lower
        upper = max(upper, candidate) if total(above) >= _TAIL else upper
    report[MEAN] = mean ** (1 / rows)
    report[LOWER], report[UPPER] = lower ** (1 / rows), upper ** (1 / rows)


@kernel
def _evidence(w: Weights, group: int, rho: Lanes) -> Lanes:
    """The block's log evidence A(λ̂ + Δλ) - A(λ̂) for a group, at eight values of ρ.

    Each weight is measured from its mean at the block's start. In precision s and precision × mean η,
    A = ½(η²/s - log s), so the weight adds

        ½ [pulled²/after - shift²/before + log(before/after)]

    where λ̂ is (s, η) = (before, shift) and λ̂ + Δλ is (after, pulled). Eight ratios share one logarithm.
    """
    quadratic, log_ratio = splat(0.0), splat(0.0)
    for start in range(w.bounds[group], w.bounds[group + 1], LANES):
        ratio = splat(1.0)
        for i in range(start, start + LANES):
            gained, moved = w.precision[i] - w.start_precision[i], w.mean[i] - w.start_mean[i]
            from_prior = (1 - rho) * w.prior_precision[i]
            before = rho * w.start_precision[i] + from_prior
            after = before + max(gained, 0.0)
            shift = from_prior * (w.prior_mean[i] - w.start_mean[i])
            pulled = shift + w.precision[i] * moved
            inverse = 1 / (before * after)
            quadratic += (pulled * pulled * before - shift * shift * after) * inverse
            ratio *= before * before * inverse
        log_ratio += log(ratio)
    return 0.5 * (quadratic + log_ratio)


@kernel
def infer_rho(f: Forgetting, group: int, evidence: Lanes) -> float:
    """Update a group's q(γ), q(ρ) and report, and return E[ρ] per block.

    One step of a hidden Markov filter over γ, given the log `evidence` [8] on ``f.grid``:

        q(γ, ρ) ∝ [(1 - switch)·q(γ) + switch·p(γ)] · p(ρ | γ) · exp(evidence(ρ))
    """
    likelihood, belief, prior = exp(evidence - largest(evidence)), f.belief[group], splat(0.0)
    put(fixed_share(take(belief, 0), _SWITCH, take(f.hyperprior[group], 0)), belief, 0)
    for g in range(len(belief)):
        prior += belief[g] * load(f.gamma_prior, g)
        f.work[0, 0, g] = total(load(f.gamma_prior, g) * likelihood)
    put(bayes(take(belief, 0), load(f.work, 0)), belief, 0)
    store(load(f.grid, 0), f.work, 0)
    store(bayes(prior, likelihood), f.work, 1)
    summarise(f.work[0], f.work[1], BLOCK, f.report[group])
    return total(load(f.work, 1) * load(f.grid, 0))


@kernel
def forget_weights(f: Forgetting, w: Weights, blocks: int) -> None:
    """End so many `blocks`: λ ← ρλ + (1-ρ)λ₀ + Δλ for each group, where λ is the posterior at their start.

    The weights already hold λ + Δλ, so (1-ρ)λ is taken out and (1-ρ)λ₀ put in. ρ is compounded over the rows
    that the group learned from: one that saw none forgets nothing.
    """
    grid = splat(1.0)
    for _ in range(blocks):
        grid *= load(f.grid, 0)
    for group in range(len(w.rows)):
        if not w.rows[group]:
            continue
        if f.mode == LEARNED:
            rho = infer_rho(f, group, _evidence(w, group, grid)) ** (w.rows[group] / BLOCK)
        else:
            rho = f.rho ** w.rows[group]
        for i in range(w.bounds[group], w.bounds[group + 1], LANES):
            lost, regained = (1 - rho) * load(w.start_precision, i), (1 - rho) * load(w.prior_precision, i)
            mean, precision = load(w.mean, i), load(w.precision, i) - lost + regained
            pull = regained * (load(w.prior_mean, i) - mean) - lost * (load(w.start_mean, i) - mean)
            store(mean + pull / precision, w.mean, i)
            store(precision, w.precision, i)
        w.rows[group] = 0
    copy(w.mean, w.start_mean)
    copy(w.precision, w.start_precision)
