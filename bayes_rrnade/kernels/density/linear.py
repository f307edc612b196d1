"""The linear path: a conjugate regression for each column, eight times over.

y = xᵀβ + ε with a Normal-inverse-gamma prior, where y is the column's step from its last value. The natural
parameters λ are the Gram matrix of (x, y) and a row count. Each of the eight SIMD lanes holds them under
its own γ, from quick to slow forgetting (`linear_forgetting`). The posterior is kept as the LDLᵀ factors
of prior + Gram. With Λ the precision of β, the block of x alone,

    Λ = Lₓ·Dₓ·Lₓᵀ        y's row of L is l = Lₓᵀ·E[β]        y's pivot is the residual sum of squares

Rows come weighted by how much they say of the location, so the Gram matrix does not hold the size of the
plain residuals. That is kept apart, as a discounted sum of squares.
"""

from typing import NamedTuple

import numpy as np

from ..features.scaling import FLOOR, LEAST_SCALE, Scaler
from ..features.signals import INDEX, KIND, typical
from ..runtime.jit import inline, kernel
from ..runtime.records import Array3, Array4, Ints, Ints3, Matrix, Vector
from ..runtime.simd import LANES, Lanes, load, maximum, splat, store, total

PRIOR_ROWS = 2.0  # The weight of the prior on the noise, in rows: little, so that the data soon decide.
_RIDGE = 0.1  # And of that on each coefficient. A regressor may then move y by 1/√0.1, about 3, steps.
# With fewer rows than regressors, loose slopes would multiply errors along a wide row. So the ridge starts
# higher, by 20·(8/(8 + rows))². More is safer on wide rows, and learns true slopes later.
_EARLY_RIDGE, _EARLY_ROWS = 20, 8
_LEAST_NOISE = 1e-6  # In steps. The prior of a column that is fitted exactly must not vanish.
_LEAST_PIVOT = 1e-13  # Of its diagonal entry: a few hundred times float64's rounding error.

LOCATION, SCALE = range(2)  # Entries of `Linear.trust`.
SQUARES, ROWS = range(2)  # Of `Linear.residuals`.
INFLOW, BASE_RHO = range(2)  # Of `Linear.gamma_prior`.


class Linear(NamedTuple):
    """P is the most regressors that any column has. A column with p regressors keeps y at index p."""

    mode: int  # FIXED, LEARNED or EXTERNAL, of `kernels.forgetting`.
    rho: float  # Per row, if FIXED.
    terms: Ints3  # [columns, P, 2] The signals regressed on.
    size: Ints  # [columns] p
    gram: Array4  # [columns, P+1, P+1, 8] Lower triangle, as it was when the block began.
    rows: Matrix  # [columns, 8] The discounted count of the rows in `gram`.
    added: Array3  # [columns, P+1, P+1] What the block has added: Δλ.
    added_rows: Vector  # [columns] And of those in `added`.
    decay: Vector  # Under a fixed ρ, what the block has so far left of `gram`.
    prior: Matrix  # [columns, P+1] The diagonal of λ₀.
    factor: Array4  # [columns, P+1, P+1, 8] L below the diagonal, D on it.
    residuals: Array3  # [columns, 2, 8] Their discounted sum of squares, and count.
    noise: Vector  # The usual size of a residual, which scales the prior.
    trust: Array3  # [columns, 2, 8] Weights of the lanes, for the location and for the scale.
    report: Matrix  # [columns, 3] Mean and 90% interval of ρ per row.
    gammas: Vector  # [8] Each lane's γ.
    grid: Matrix  # [grid, 8] Values of ρ per block.
    log_prior: Matrix  # [grid, 8] log p(ρ | γ)
    gamma_prior: Matrix  # [2, 8] The chance a row of switching to each lane; each lane's prior ρ per row.
    work: Array3  # [P+2, P+1, 8] Scratch: a trial `factor`, and last a vector.
    posterior: Matrix  # [grid, 8] Scratch: q(ρ).


def make_room(lin: Linear, old_sizes: np.ndarray) -> None:
    """After columns have gained regressors. Those were zero in the past, so only y's statistics move."""
    for j, (old, new) in enumerate(zip(old_sizes, lin.size, strict=False)):
        for matrix in (lin.gram[j], lin.added[j]) if new != old else ():
            moments = matrix[old, : old + 1].copy()
            matrix[old] = 0
            matrix[new, :old], matrix[new, new] = moments[:old], moments[old]


@kernel
def factorise(lin: Linear, j: int, rho: Lanes, added: float, factor: np.ndarray) -> None:
    """Write LDLᵀ = λ₀ + ρ·gram + added·Δλ into `factor` [P+1, P+1, 8], with a ρ for each lane.

    No pivot falls under its prior, or into rounding error.
    """
    gram, delta, scaled_row = lin.gram[j], lin.added[j], lin.work[-1]
    for a in range(lin.size[j] + 1):
        diagonal = rho * load(gram, a, a) + added * delta[a, a]
        pivot = diagonal
        for b in range(a):
            value = rho * load(gram, a, b) + added * delta[a, b]
            for c in range(b):
                value -= load(scaled_row, c) * load(factor, b, c)
            store(value, scaled_row, b)
            ratio = value / load(factor, b, b)
            store(ratio, factor, a, b)
            pivot -= value * ratio
        store(lin.prior[j, a] + maximum(pivot, _LEAST_PIVOT * diagonal), factor, a, a)


@kernel
def refresh(lin: Linear, j: int, s: Scaler, slot: int) -> None:
    """Set column j's prior λ₀ from the present scales, and factorise anew.

    A priori each regressor may move y by a few of its steps, and the noise is of its usual size:

        λ₀[a] = ridge·(size of regressor a · noise/step)²        λ₀[y] = PRIOR_ROWS·noise²
    """
    p = lin.size[j]
    noise = max(lin.noise[j] if lin.noise[j] else s.step[slot], FLOOR * s.resolution[slot], LEAST_SCALE)
    ratio = min(max(noise / max(s.step[slot], LEAST_SCALE), _LEAST_NOISE), 1.0)
    ridge = _RIDGE + _EARLY_RIDGE * (_EARLY_ROWS / (_EARLY_ROWS + s.count[slot])) ** 2
    for a in range(p):
        size = typical(s, slot, lin.terms[j, a, INDEX], lin.terms[j, a, KIND])
        lin.prior[j, a] = ridge * (ratio * size) ** 2
    lin.prior[j, p] = PRIOR_ROWS * noise**2
    factorise(lin, j, splat(lin.decay[j]), 1.0, lin.factor[j])


@inline
def noise_variance(lin: Linear, j: int) -> Lanes:
    """Each lane's σ² = (λ₀[y] + Σ residual²)/ν·(1 + 2/ν), where ν counts the rows and the prior's.

    A Gaussian stands in for the posterior's Student t. 1 + 2/ν is the t's ν/(ν - 2) to first order.
    """
    rows = PRIOR_ROWS + load(lin.residuals, j, ROWS)
    return (lin.prior[j, lin.size[j]] + load(lin.residuals, j, SQUARES)) / rows * (1 + 2 / rows)


@kernel
def predict(lin: Linear, j: int, x: np.ndarray) -> tuple[Lanes, Lanes, Lanes]:
    """Each lane's mean xᵀβ, noise variance σ², and leverage xᵀΛ⁻¹x, for the regressors `x` [p].

    Forward substitution solves Lₓ·u = x. The mean is then lᵀu, and the leverage Σ u²/D.
    """
    factor, solved, p = lin.factor[j], lin.work[-1], lin.size[j]
    mean, leverage = splat(0.0), splat(0.0)
    for a in range(p):
        value = splat(x[a])
        for b in range(a):
            value -= load(factor, a, b) * load(solved, b)
        store(value, solved, a)
        mean += load(factor, p, a) * value
        leverage += value * value / load(factor, a, a)
    return mean, noise_variance(lin, j), leverage


@kernel
def coefficients(lin: Linear, j: int, weights: Lanes, beta: np.ndarray) -> None:
    """Fill `beta` [p] with the lanes' posterior means, averaged with `weights`. Each solves Lₓᵀ·β = l."""
    factor, solved, p = lin.factor[j], lin.work[-1], lin.size[j]
    for a in range(p - 1, -1, -1):
        value = load(factor, p, a)
        for b in range(p - 1, a, -1):
            value -= load(factor, b, a) * load(solved, b)
        store(value, solved, a)
        beta[a] = total(weights * value)


@kernel
def add_row(lin: Linear, j: int, xy: np.ndarray, weight: float, rho: float) -> Lanes:
    """Δλ ← ρ·Δλ + weight·(x, y)(x, y)ᵀ for `xy` [p + 1], and the same for the factors.

    Gentleman's rotations update those in O(p²), with no square root. Returns each lane's error y - xᵀβ
    before the update.
    """
    factor, delta, rest, p = lin.factor[j], lin.added[j], lin.work[-1], lin.size[j]
    for a in range(p + 1):
        store(xy[a], rest, a)
        for b in range(0, a + 1, LANES):
            store(rho * load(delta, a, b) + weight * xy[a] * load(xy, b), delta, a, b)
    lin.added_rows[j] = rho * lin.added_rows[j] + 1
    lin.decay[j] *= rho
    left = splat(weight)
    for a in range(p + 1):
        value, before = load(rest, a), rho * load(factor, a, a)
        after = before + left * value * value
        store(after, factor, a, a)
        share = left / after
        gain, left = share * value, share * before
        for b in range(a + 1, p + 1):
            entry = load(factor, b, a)
            remainder = load(rest, b) - value * entry
            store(remainder, rest, b)
            store(entry + gain * remainder, factor, b, a)
    return load(rest, p)


@kernel
def drop(lin: Linear, j: int, a: int) -> None:
    """Column j's regressor `a` counts as having been zero so far."""
    for b in range(lin.size[j] + 1):
        store(0.0, lin.gram, j, max(a, b), min(a, b))
        lin.added[j, max(a, b), min(a, b)] = 0.0


@kernel
def restart(lin: Linear, j: int) -> None:
    """Forget everything of column j."""
    for a in range(lin.size[j] + 1):
        for b in range(a + 1):
            store(0.0, lin.gram, j, a, b)
            lin.added[j, a, b] = 0.0
    store(0.0, lin.rows, j)
    store(0.0, lin.residuals, j, SQUARES)
    store(0.0, lin.residuals, j, ROWS)
    lin.added_rows[j] = lin.noise[j] = 0.0
