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

# Rows of L that are worked on side by side. Their sums share what they load, and wait for none of the others.
ABREAST = 4

LOCATION, SCALE = range(2)  # Entries of `Linear.trust`.
SQUARES, ROWS = range(2)  # Of `Linear.residuals`.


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
    opening: Matrix  # [columns, 8] The log normaliser of λ₀ + gram, or 0 if it has to be worked out again.
    residuals: Array3  # [columns, 2, 8] Their discounted sum of squares, and count.
    noise: Vector  # The usual size of a residual, which scales the prior.
    trust: Array3  # [columns, 2, 8] Weights of the lanes, for the location and for the scale.
    report: Matrix  # [columns, 3] Mean and 90% interval of ρ per row.
    gammas: Vector  # [8] Each lane's γ.
    grid: Matrix  # [grid, 8] Values of ρ per block.
    log_prior: Matrix  # [grid, 8] log p(ρ | γ)
    base_rho: Vector  # [8] Each lane's prior ρ per row.
    work: Array3  # [P+1, P+1, 8] Scratch: a trial `factor`.
    vectors: Array3  # [ABREAST + 1, P+1, 8] Scratch.
    posterior: Matrix  # [grid, 8] Scratch: q(ρ).


def make_room(lin: Linear, old_sizes: np.ndarray) -> None:
    """After columns have gained regressors. Those were zero in the past, so only y's statistics move."""
    for j, (old, new) in enumerate(zip(old_sizes, lin.size, strict=False)):
        for matrix in (lin.gram[j], lin.added[j]) if new != old else ():
            moments = matrix[old, : old + 1].copy()
            matrix[old] = 0
            matrix[new, :old], matrix[new, new] = moments[:old], moments[old]


@inline
def _eliminate(lin: Linear, factor: np.ndarray, a: int, b: int, k: int, value: Lanes) -> None:
    """Keep entry (a, b) of L·D as the band's row k, and of L in `factor`."""
    store(value, lin.vectors, k, b)
    store(value * load(lin.vectors, ABREAST, b), factor, a, b)


@kernel
def factorise(lin: Linear, j: int, rho: Lanes, added: float, factor: np.ndarray) -> None:
    """Write LDLᵀ = λ₀ + ρ·gram + added·Δλ into `factor` [P+1, P+1, 8], with a ρ for each lane.

    No pivot falls under its prior, or into rounding error. `scaled` holds a band's rows of L·D, then 1/D.
    """
    gram, delta, scaled, rows = lin.gram[j], lin.added[j], lin.vectors, lin.size[j] + 1
    for end in range((rows - 1) % ABREAST + 1, rows + 1, ABREAST):
        a = max(end - ABREAST, 0)
        for b in range(a):
            v0 = rho * load(gram, a, b) + added * delta[a, b]
            v1 = rho * load(gram, a + 1, b) + added * delta[a + 1, b]
            v2 = rho * load(gram, a + 2, b) + added * delta[a + 2, b]
            v3 = rho * load(gram, a + 3, b) + added * delta[a + 3, b]
            for c in range(b):
                entry = load(factor, b, c)
                v0, v1 = v0 - load(scaled, 0, c) * entry, v1 - load(scaled, 1, c) * entry
                v2, v3 = v2 - load(scaled, 2, c) * entry, v3 - load(scaled, 3, c) * entry
            _eliminate(lin, factor, a, b, 0, v0)
            _eliminate(lin, factor, a + 1, b, 1, v1)
            _eliminate(lin, factor, a + 2, b, 2, v2)
            _eliminate(lin, factor, a + 3, b, 3, v3)
        for b in range(a, end):
            for row in range(b, end):
                whole = rho * load(gram, row, b) + added * delta[row, b]
                value, odd = whole, splat(0.0)
                for c in range(b % 2):
                    odd = load(scaled, row - a, c) * load(factor, b, c)
                for c in range(b % 2, b, 2):
                    value -= load(scaled, row - a, c) * load(factor, b, c)
                    odd += load(scaled, row - a, c + 1) * load(factor, b, c + 1)
                if row > b:
                    _eliminate(lin, factor, row, b, row - a, value - odd)
                else:
                    pivot = lin.prior[j, b] + maximum(value - odd, _LEAST_PIVOT * whole)
                    store(pivot, factor, b, b)
                    store(1 / pivot, scaled, ABREAST, b)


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
    store(0.0, lin.opening, j)


@inline
def noise_variance(lin: Linear, j: int) -> Lanes:
    """Each lane's σ² = (λ₀[y] + Σ residual²)/ν·(1 + 2/ν), where ν counts the rows and the prior's.

    A Gaussian stands in for the posterior's Student t. 1 + 2/ν is the t's ν/(ν - 2) to first order.
    """
    rows = PRIOR_ROWS + load(lin.residuals, j, ROWS)
    return (lin.prior[j, lin.size[j]] + load(lin.residuals, j, SQUARES)) / rows * (1 + 2 / rows)


@inline
def _keep_band(vector: np.ndarray, a: int, v0: Lanes, v1: Lanes, v2: Lanes, v3: Lanes) -> None:
    store(v0, vector, a)
    store(v1, vector, a + 1)
    store(v2, vector, a + 2)
    store(v3, vector, a + 3)


@kernel
def predict(lin: Linear, j: int, x: np.ndarray) -> tuple[Lanes, Lanes, Lanes]:
    """Each lane's mean xᵀβ, noise variance σ², and leverage xᵀΛ⁻¹x, for the regressors `x` [p].

    Forward substitution solves Lₓ·u = x. The mean is then lᵀu, and the leverage Σ u²/D.
    """
    factor, solved, p = lin.factor[j], lin.vectors[0], lin.size[j]
    mean = leverage = splat(0.0)
    for a in range(p % ABREAST):
        u = splat(x[a])
        for b in range(a):
            u -= load(factor, a, b) * load(solved, b)
        store(u, solved, a)
        mean, leverage = mean + load(factor, p, a) * u, leverage + u * u / load(factor, a, a)
    for a in range(p % ABREAST, p, ABREAST):
        u0, u1, u2, u3 = splat(x[a]), splat(x[a + 1]), splat(x[a + 2]), splat(x[a + 3])
        for b in range(a):
            u = load(solved, b)
            u0, u1 = u0 - load(factor, a, b) * u, u1 - load(factor, a + 1, b) * u
            u2, u3 = u2 - load(factor, a + 2, b) * u, u3 - load(factor, a + 3, b) * u
        u1 -= load(factor, a + 1, a) * u0
        u2 = u2 - load(factor, a + 2, a) * u0 - load(factor, a + 2, a + 1) * u1
        u3 = u3 - load(factor, a + 3, a) * u0 - load(factor, a + 3, a + 1) * u1
        u3 -= load(factor, a + 3, a + 2) * u2
        _keep_band(solved, a, u0, u1, u2, u3)
        leverage += u0 * u0 / load(factor, a, a) + u1 * u1 / load(factor, a + 1, a + 1)
        leverage += u2 * u2 / load(factor, a + 2, a + 2) + u3 * u3 / load(factor, a + 3, a + 3)
        mean = mean + load(factor, p, a) * u0 + load(factor, p, a + 1) * u1
        mean = mean + load(factor, p, a + 2) * u2 + load(factor, p, a + 3) * u3
    return mean, noise_variance(lin, j), leverage


@kernel
def coefficients(lin: Linear, j: int, weights: Lanes, beta: np.ndarray, first: int) -> None:
    """Fill ``beta[first:p]`` with the lanes' posterior means, under `weights`. Each solves Lₓᵀ·β = l."""
    factor, solved, p = lin.factor[j], lin.vectors[0], lin.size[j]
    for a in range(p - 1, first - 1, -2):
        below = max(a - 1, first)
        one, other = load(factor, p, a), load(factor, p, below)
        for b in range(p - 1, a, -1):
            one, other = (
                one - load(factor, b, a) * load(solved, b),
                other - load(factor, b, below) * load(solved, b),
            )
        other -= load(factor, a, below) * one
        store(other, solved, below)
        store(one, solved, a)
        beta[below] = total(weights * other)
        beta[a] = total(weights * one)


@inline
def _rotate(factor: np.ndarray, a: int, b: int, rest: Lanes, solved: Lanes, gain: Lanes) -> Lanes:
    """Take what regressor b explains out of the `rest` of regressor a, and move L[a, b] by what is left."""
    entry = load(factor, a, b)
    rest -= solved * entry
    store(entry + gain * rest, factor, a, b)
    return rest


@inline
def _pivot(factor: np.ndarray, a: int, u: Lanes, left: Lanes, rho: float) -> tuple[Lanes, Lanes]:
    """D ← ρ·D + left·u² in row a. Returns its gain, and the weight that is `left` for the later rows."""
    before = rho * load(factor, a, a)
    after = before + left * (u * u)
    store(after, factor, a, a)
    share = left / after
    return share * u, share * before


@kernel
def add_row(lin: Linear, j: int, xy: np.ndarray, weight: float, rho: float) -> Lanes:
    """Δλ ← ρ·Δλ + weight·(x, y)(x, y)ᵀ for `xy` [p + 1], and the same for the factors.

    Gentleman's rotations update those in O(p²), with no square root, while they solve L·u = (x, y). Returns
    each lane's error y - xᵀβ before the update.
    """
    factor, delta, solved, gains, p = lin.factor[j], lin.added[j], lin.vectors[0], lin.vectors[1], lin.size[j]
    for b in range(0, p + 1, LANES):
        weighted = weight * load(xy, b)
        for a in range(b, p + 1):
            store(rho * load(delta, a, b) + xy[a] * weighted, delta, a, b)
    lin.added_rows[j] = rho * lin.added_rows[j] + 1
    lin.decay[j] *= rho
    left = splat(weight)
    for a in range((p + 1) % ABREAST):
        u = splat(xy[a])
        for b in range(a):
            u = _rotate(factor, a, b, u, load(solved, b), load(gains, b))
        gain, left = _pivot(factor, a, u, left, rho)
        store(u, solved, a)
        store(gain, gains, a)
    for a in range((p + 1) % ABREAST, p + 1, ABREAST):
        u0, u1, u2, u3 = splat(xy[a]), splat(xy[a + 1]), splat(xy[a + 2]), splat(xy[a + 3])
        for b in range(a):
            u, gain = load(solved, b), load(gains, b)
            u0, u1 = _rotate(factor, a, b, u0, u, gain), _rotate(factor, a + 1, b, u1, u, gain)
            u2, u3 = _rotate(factor, a + 2, b, u2, u, gain), _rotate(factor, a + 3, b, u3, u, gain)
        g0, left = _pivot(factor, a, u0, left, rho)
        u1, u2 = _rotate(factor, a + 1, a, u1, u0, g0), _rotate(factor, a + 2, a, u2, u0, g0)
        u3 = _rotate(factor, a + 3, a, u3, u0, g0)
        g1, left = _pivot(factor, a + 1, u1, left, rho)
        u2, u3 = _rotate(factor, a + 2, a + 1, u2, u1, g1), _rotate(factor, a + 3, a + 1, u3, u1, g1)
        g2, left = _pivot(factor, a + 2, u2, left, rho)
        u3 = _rotate(factor, a + 3, a + 2, u3, u2, g2)
        g3, left = _pivot(factor, a + 3, u3, left, rho)
        _keep_band(solved, a, u0, u1, u2, u3)
        _keep_band(gains, a, g0, g1, g2, g3)
    return load(solved, p)


@kernel
def drop(lin: Linear, j: int, a: int) -> None:
    """Column j's regressor `a` counts as having been zero so far."""
    for b in range(lin.size[j] + 1):
        store(0.0, lin.gram, j, max(a, b), min(a, b))
        lin.added[j, max(a, b), min(a, b)] = 0.0
    store(0.0, lin.opening, j)


@kernel
def restart(lin: Linear, j: int) -> None:
    """Forget everything of column j."""
    for a in range(lin.size[j] + 1):
        for b in range(a + 1):
            store(0.0, lin.gram, j, a, b)
            lin.added[j, a, b] = 0.0
    store(0.0, lin.rows, j)
    store(0.0, lin.opening, j)
    store(0.0, lin.residuals, j, SQUARES)
    store(0.0, lin.residuals, j, ROWS)
    lin.added_rows[j] = lin.noise[j] = 0.0
