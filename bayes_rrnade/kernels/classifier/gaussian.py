"""A Gaussian with full covariance over the weights of a log-linear model, under a power prior.

The mean is [rows, size], and its rows share one covariance P = Λ⁻¹ [size, size]. The prior is N(0, I/λ₀).
A label is a Kalman step along one direction u [size], with the logistic curvature h as its precision:

    gain = Pu / (1 + h·uᵀPu)      mean += error·gain      P -= h·gain·(Pu)ᵀ

Forgetting, Λ ← ρΛ + (1-ρ)λ₀I, would need an inverse. Instead P is divided by ρ at once, and the prior
precision that each weight is owed, its *debt*, is added by a Kalman step of its own when it begins to matter.
"""

import math
from typing import NamedTuple

import numpy as np

from ..forgetting import BLOCK, LEARNED, Forgetting, infer_rho
from ..runtime.jit import inline, kernel
from ..runtime.numerics import fill
from ..runtime.records import Matrix, Vector
from ..runtime.simd import LANES, Lanes, load, log, padded, splat, store, total, zeros

GROUP = 96  # Weights are correlated in groups of so many, which keeps the cost linear in their number.
LABELS, PULL, INFORMATION = range(3)  # Entries of `Gaussian.block`.
SOLE_GROUP = 0  # To `Gaussian.forgetting`, all the weights are one group with one ρ.

# A debt is paid when it reaches this share of the weight's precision. Less would be nearer to the exact power
# prior, but each payment costs as much as a label.
_DUE = 0.3
_NEGLIGIBLE = 1e-4  # A row of weights with a smaller error is left alone: with many classes, most are.
_LEAST_RHO = 1e-4  # Per block, under a fixed ρ, since P is divided by it.
_TINY = 1e-60  # Keeps correlations that fade from becoming slow subnormal numbers.


class Gaussian(NamedTuple):
    prior_precision: float
    small_error: float  # Labels that were missed by less are pooled.
    used: int  # `size` before it was padded.
    credit: Vector  # [1] The errors pooled so far.
    mean: Matrix  # [rows, size]
    covariance: Matrix  # [size, group] Each weight against its own group.
    debt: Vector  # [size]
    moved: Matrix  # [rows, size] How far this block has moved the mean.
    block: Vector  # Of this block of rows: its LABELS, PULL gᵀPg and INFORMATION tr(PH). See `_evidence`.
    work: Vector  # [size] The gain.
    forgetting: Forgetting


def new_gaussian(
    rows: int, size: int, prior_precision: float, forgetting: Forgetting, small_error: float
) -> Gaussian:
    """The prior, for `rows` × `size` weights."""
    used, size = size, padded(size)
    covariance = zeros(size, min(size, GROUP))
    covariance[np.arange(size), np.arange(size) % GROUP] = 1 / prior_precision
    return Gaussian(
        prior_precision,
        small_error,
        used,
        credit=zeros(1),
        mean=zeros(rows, size),
        covariance=covariance,
        debt=zeros(size),
        moved=zeros(rows, size),
        block=zeros(3),
        work=zeros(size),
        forgetting=forgetting,
    )


@inline
def dot(a: np.ndarray, b: np.ndarray) -> float:
    """a·b, for vectors whose length is a multiple of eight."""
    products = splat(0.0)
    for i in range(0, len(a), LANES):
        products += load(a, i) * load(b, i)
    return total(products)


@inline
def add(target: np.ndarray, factor: float, source: np.ndarray) -> None:
    """target += factor·source, likewise."""
    for i in range(0, len(source), LANES):
        store(load(target, i) + factor * load(source, i), target, i)


@kernel
def _narrow(g: Gaussian, first: int, factor: float) -> None:
    """P -= factor·gain·gainᵀ in the group from `first`. Uses the gain up.

    P must stay symmetric to the last bit, or forgetting would blow the difference up: hence the root.
    """
    root, size = math.sqrt(factor), min(GROUP, len(g.work) - first)
    gain = g.work[first : first + size]
    for j in range(0, size, LANES):
        store(root * load(gain, j), gain, j)
    for i in range(size):
        if gain[i]:
            add(g.covariance[first + i], -gain[i], gain)


@kernel
def variance(g: Gaussian, u: np.ndarray) -> float:
    """uᵀPu, from the lower half of P."""
    sums = splat(0.0)
    for first in range(0, g.used, GROUP):
        stop = min(first + GROUP, g.used)
        for j in range(first, stop, LANES):
            inner = even = odd = splat(0.0)
            for i in range(LANES):
                inner += u[j + i] * load(g.covariance, j + i, j - first)
            for i in range(j + LANES, stop, 2):
                even += u[np.uint64(i)] * load(g.covariance, i, j - first)
                odd += u[np.uint64(i + 1)] * load(g.covariance, i + 1, j - first)
            sums += load(u, j) * (inner + 2 * (even + odd))
    return total(sums)


@kernel
def _project(g: Gaussian, u: np.ndarray) -> float:
    """Put Pu in ``g.work``, and return the variance uᵀPu."""
    for first in range(0, len(u), GROUP):
        stop = min(first + GROUP, len(u))
        for j in range(0, stop - first, LANES):
            even = odd = splat(0.0)
            for i in range(first, min(stop, g.used), 2):
                even += u[np.uint64(i)] * load(g.covariance, i, j)
                odd += u[np.uint64(i + 1)] * load(g.covariance, i + 1, j)
            store(even + odd, g.work, first + j)
    return dot(u, g.work)


@kernel
def admit(g: Gaussian, missed: float) -> float:
    """Count a label that was given the chance 1 - `missed`, and return the weight to `observe` it with.

    Labels that were nearly certain are pooled: they get 0, until their misses add up to `small_error`, and
    the one that fills the pool stands in for all.
    """
    g.block[LABELS] += 1
    if missed >= g.small_error:
        return 1.0
    g.credit[0] += missed
    if g.credit[0] < g.small_error:
        return 0.0
    g.credit[0] -= g.small_error
    return g.small_error / missed


@kernel
def observe(g: Gaussian, u: np.ndarray, errors: np.ndarray, curvature: float) -> None:
    """The Kalman step for a label whose log likelihood has the gradient errors[r]·u in row r of the mean."""
    spread = _project(g, u)
    damping = 1 / (1 + curvature * spread)
    for r in range(len(errors)):
        error = errors[r]
        if abs(error) > _NEGLIGIBLE:
            g.block[PULL] += error * (2 * dot(u, g.moved[r]) + error * damping * spread)
            add(g.mean[r], error * damping, g.work)
            add(g.moved[r], error * damping, g.work)
    g.block[INFORMATION] += curvature * spread * damping
    for first in range(0, len(u), GROUP):
        _narrow(g, first, curvature * damping)


@inline
def _evidence(g: Gaussian, rho: Lanes) -> Lanes:
    """The block's log evidence at eight values of ρ: ½ gᵀ(ρΛ + H)⁻¹g - ½ log|I + PH/ρ|.

    g and H are the gradient and the curvature of the block's log likelihood. To need no matrices, PH is taken
    to have n equal eigenvalues μ, where n is the number of labels, up to half that of the weights in a row.
    """
    n = min(g.block[LABELS], len(g.work) / 2)
    mu = g.block[INFORMATION] / n
    return 0.5 * (max(g.block[PULL], 0.0) * (1 + mu) / (rho + mu) - n * log(1 + mu / rho))


@kernel
def _pay(g: Gaussian, i: int) -> None:
    """Pay weight i's debt: a Kalman step that observes it to be 0, with the precision it is owed."""
    first = i - i % GROUP
    gain = g.work[first : first + GROUP]
    for j in range(0, len(gain), LANES):
        store(load(g.covariance, i, j), gain, j)
    factor = g.debt[i] / (1 + g.debt[i] * gain[i - first])
    for r in range(len(g.mean)):
        add(g.mean[r, first:], -factor * g.mean[r, i], gain)
    _narrow(g, first, factor)
    g.debt[i] = 0.0


@kernel
def forget(g: Gaussian) -> None:
    """End a block: P ← P/ρ and debt ← ρ·debt + (1-ρ)λ₀. Then pay the debts that are due.

    Only rows with a label count, so nothing fades while no labels come.
    """
    f, labels = g.forgetting, g.block[LABELS]
    if labels == 0:
        return
    if f.mode == LEARNED:
        rho = infer_rho(f, SOLE_GROUP, _evidence(g, load(f.grid, 0))) ** (min(labels, BLOCK) / BLOCK)
    else:
        rho = max(f.rho**labels, _LEAST_RHO)
    for i in range(len(g.debt)):
        g.debt[i] = rho * g.debt[i] + (1 - rho) * g.prior_precision
        for j in range(0, g.covariance.shape[1], LANES):
            store(load(g.covariance, i, j) * (1 / rho) + _TINY - _TINY, g.covariance, i, j)
    for i in range(len(g.debt)):
        if g.debt[i] * g.covariance[i, i % GROUP] > _DUE:
            _pay(g, i)
    for r in range(len(g.moved)):
        fill(g.moved[r], 0.0)
    fill(g.block, 0.0)
