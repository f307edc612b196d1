"""The linear path: a conjugate regression for each column, eight times over.

y = xᵀβ + ε with a Normal-inverse-gamma prior. The natural parameters are the Gram matrix of (x, y) and a
row count. Each of the eight lanes holds them under its own γ, from quick to slow forgetting. The posterior
is kept as the LDLᵀ factors of prior + Gram: L's last row predicts, and D's last entry is the residual
sum of squares.
"""

from typing import NamedTuple

import numpy as np

from .forgetting import LEARNED, summarise, truncated_exponential
from .jit import inline, kernel
from .records import Array3, Array4, Ints, Ints3, Matrix, Vector
from .scaling import FLOOR, Scaler
from .signals import typical
from .simd import LANES, Lanes, exp, load, log, maximum, padded, softmax, splat, sqrt, store, total, zeros

LINEAR_BLOCK = 16
GAMMAS = (2.0, 5.0, 12.0, 30.0, 80.0, 250.0, 1000.0, 10000.0)
PRIOR_ROWS = 2.0  # The weight of the prior on the noise, in rows.
_GRID = 4
LOCATION, SCALE = range(2)


class Linear(NamedTuple):
    """P is the most regressors that any column has. A column with p regressors keeps y at index p."""

    mode: int
    rho: float
    knobs: Vector
    terms: Ints3  # [columns, P, 2] The signals regressed on.
    size: Ints  # [columns] p
    gram: Array4  # [columns, P+1, P+1, 8] Lower triangle, as it was when the block began.
    rows: Matrix  # [columns, 8]
    added: Array3  # [columns, P+1, P+1] What the block has added: Δλ.
    added_rows: Vector
    decay: Vector  # Under a fixed ρ, what the block has so far left of `gram`.
    prior: Matrix  # [columns, P+1] The diagonal of λ₀.
    factor: Array4  # L below the diagonal, D on it.
    noise: Vector  # The usual size of a residual, which scales the prior.
    trust: Array3  # [columns, 2, 8] Posterior of γ, for the location and for the scale.
    grid: Matrix  # [grid, 8] Values of ρ per block.
    log_prior: Matrix  # [grid, 8] log p(ρ | γ)
    report: Matrix  # [columns, 3] Mean and 90% interval of ρ per row.
    work: Array3  # [P+2, P+1, 8]
    posterior: Matrix  # [grid, 8]


KNOBS = dict(ridge=0.1, reset=1e-4, switch=1e-3, eta=1.0, eta_s=1.0, robust=4.0, plain_switch=1e-4, wls=0.0)


def _grids() -> tuple[np.ndarray, np.ndarray]:
    """Each lane has bins of its own, log-spaced from its typical 1-ρ, and a last point for a reset."""
    grid, prior = zeros(_GRID, LANES), zeros(_GRID, LANES)
    for lane, gamma in enumerate(GAMMAS):
        edges = np.concatenate([[0.0], np.geomspace(min(1 / gamma, 0.25), min(9 / gamma, 1), _GRID - 1)])
        prior[:-1, lane], forgotten = truncated_exponential(gamma, edges)
        grid[:-1, lane] = 1 - forgotten
    prior[-1] = KNOBS["reset"]
    return grid, np.log(prior)


def new_linear(mode: int, rho: float, terms: list[list[tuple[int, int]]]) -> Linear:
    columns, size = len(terms), 1 + max(map(len, terms), default=0)
    table = np.zeros((columns, size - 1, 2), np.int64)
    for j, own in enumerate(terms):
        table[j, : len(own)] = own
    grid, log_prior = _grids()
    return Linear(
        mode=mode,
        rho=rho,
        knobs=np.array(list(KNOBS.values())),
        terms=table,
        size=np.array([len(own) for own in terms], np.int64),
        gram=zeros(columns, size, size, LANES),
        rows=zeros(columns, LANES),
        added=zeros(columns, size, padded(size)),
        added_rows=zeros(columns),
        decay=np.ones(columns),
        prior=np.ones((columns, size)),
        factor=zeros(columns, size, size, LANES),
        noise=zeros(columns),
        trust=np.full((columns, 2, LANES), 1 / LANES),
        grid=grid,
        log_prior=log_prior,
        report=np.full((columns, 3), rho),
        work=zeros(size + 1, size, LANES),
        posterior=zeros(_GRID, LANES),
    )


def make_room(lin: Linear, old_sizes: np.ndarray) -> None:
    """After columns have gained regressors. Those were zero in the past, so only y's statistics move."""
    for j, (old, new) in enumerate(zip(old_sizes, lin.size, strict=False)):
        for matrix in (lin.gram[j], lin.added[j]) if new != old else ():
            moments = matrix[old, : old + 1].copy()
            matrix[old] = 0
            matrix[new, :old], matrix[new, new] = moments[:old], moments[old]


@kernel
def _factorise(lin: Linear, j: int, rho: Lanes, added: float, factor: np.ndarray) -> None:
    """LDLᵀ = λ₀ + ρ·gram + added·Δλ. No pivot falls under its prior, or into rounding error."""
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
        store(lin.prior[j, a] + maximum(pivot, 1e-13 * diagonal), factor, a, a)


@kernel
def refresh(lin: Linear, j: int, s: Scaler, slot: int) -> None:
    """Set the prior from the present scales, and factorise anew.

    A priori each regressor may move y by a few of its steps, and the noise is of its usual size.
    """
    p = lin.size[j]
    noise = max(lin.noise[j] if lin.noise[j] else s.step[slot], FLOOR * s.resolution[slot], 1e-95)
    ratio = min(max(noise / max(s.step[slot], 1e-95), 1e-6), 1.0)
    for a in range(p):
        lin.prior[j, a] = lin.knobs[0] * (ratio * typical(s, slot, lin.terms[j, a, 0], lin.terms[j, a, 1])) ** 2
    lin.prior[j, p] = PRIOR_ROWS * noise**2
    _factorise(lin, j, splat(lin.decay[j]), 1.0, lin.factor[j])


@inline
def _noise_variance(lin: Linear, j: int) -> Lanes:
    """Of the Gaussian that stands in for the posterior's Student t."""
    rows, p = PRIOR_ROWS + lin.decay[j] * load(lin.rows, j) + lin.added_rows[j], lin.size[j]
    return load(lin.factor, j, p, p) / rows * (1 + 2 / rows)


@kernel
def predict(lin: Linear, j: int, x: np.ndarray) -> tuple[Lanes, Lanes, Lanes]:
    """Each lane's mean xᵀβ, noise variance σ², and leverage xᵀΛ⁻¹x, by forward substitution."""
    factor, solved, p = lin.factor[j], lin.work[-1], lin.size[j]
    mean, leverage = splat(0.0), splat(0.0)
    for a in range(p):
        value = splat(x[a])
        for b in range(a):
            value -= load(factor, a, b) * load(solved, b)
        store(value, solved, a)
        mean += load(factor, p, a) * value
        leverage += value * value / load(factor, a, a)
    return mean, _noise_variance(lin, j), leverage


@kernel
def coefficients(lin: Linear, j: int, weights: Lanes, beta: np.ndarray) -> None:
    """The lanes' posterior means of β, by back substitution, averaged with `weights`."""
    factor, solved, p = lin.factor[j], lin.work[-1], lin.size[j]
    for a in range(p - 1, -1, -1):
        value = load(factor, p, a)
        for b in range(p - 1, a, -1):
            value -= load(factor, b, a) * load(solved, b)
        store(value, solved, a)
        beta[a] = total(weights * value)


@kernel
def _add_row(lin: Linear, j: int, xy: np.ndarray, weight: float, rho: float) -> Lanes:
    """Add weight·(x, y)(x, y)ᵀ to Δλ and, by Gentleman's rotations, to the factors.

    Returns each lane's error on y before the update.
    """
    factor, delta, rest, p = lin.factor[j], lin.added[j], lin.work[-1], lin.size[j]
    for a in range(p + 1):
        store(xy[a], rest, a)
        for b in range(0, a + 1, LANES):
            store(rho * load(delta, a, b) + weight * xy[a] * load(xy, b), delta, a, b)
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


@inline
def _reweigh(lin: Linear, j: int, which: int, log_likelihood: Lanes) -> None:
    trust = load(lin.trust, j, which) * softmax(log_likelihood)
    store((1 - lin.knobs[2]) * trust / total(trust) + lin.knobs[2] / LANES, lin.trust, j, which)


@kernel
def update(lin: Linear, j: int, xy: np.ndarray, weight: float, scale: float, scales: Lanes) -> None:
    """Learn one row, then reweigh the lanes by Student-t likelihoods, so that one outlier decides nothing.

    Locations are compared at the common `scale`, and the lanes' `scales` at the common location.
    """
    rho = 1.0 if lin.mode == LEARNED else max(lin.rho, 1e-3)
    errors = _add_row(lin, j, xy, weight, rho)
    lin.added_rows[j] = rho * lin.added_rows[j] + 1
    lin.decay[j] *= rho
    error = total(load(lin.trust, j, LOCATION) * errors)
    if lin.mode == LEARNED:
        _reweigh(lin, j, LOCATION, -3 * lin.knobs[3] * log(1 + errors * errors / (4 * scale * scale)))
        _reweigh(lin, j, SCALE, lin.knobs[4] * (-6 * log(1 + error * error / (10 * scales * scales)) - log(scales)))


@kernel
def _log_normaliser(lin: Linear, j: int, rho: Lanes, added: float) -> Lanes:
    """A = -½ log|Λ| - (ν/2) log(ss/2) + log Γ(ν/2), the last by Stirling's series, less constants."""
    factor, p = lin.work, lin.size[j]
    _factorise(lin, j, rho, added, factor)
    half = 0.5 * (PRIOR_ROWS + rho * load(lin.rows, j) + added * lin.added_rows[j])
    result = (half - 0.5) * log(half) - half + 1 / (12 * half)
    result -= half * log(0.5 * load(factor, p, p) / lin.prior[j, p])
    for a in range(p):
        result -= 0.5 * log(load(factor, a, a) / lin.prior[j, a])
    return result


@kernel
def _infer_rho(lin: Linear, j: int) -> Lanes:
    """Each lane's E[ρ] given the block. Leaves the joint posterior of ρ and γ in ``lin.posterior``."""
    top = splat(-np.inf)
    for g in range(_GRID):
        rho = load(lin.grid, g)
        score = _log_normaliser(lin, j, rho, 1.0) - _log_normaliser(lin, j, rho, 0.0) + load(lin.log_prior, g)
        store(score, lin.posterior, g)
        top = maximum(top, score)
    mass, mean = splat(0.0), splat(0.0)
    for g in range(_GRID):
        likelihood = exp(load(lin.posterior, g) - top)
        store(likelihood, lin.posterior, g)
        mass += likelihood
        mean += likelihood * load(lin.grid, g)
    trust = 0.5 * (load(lin.trust, j, LOCATION) + load(lin.trust, j, SCALE))
    for g in range(_GRID):
        store(load(lin.posterior, g) * trust / mass, lin.posterior, g)
    return mean / mass


@kernel
def forget_regression(lin: Linear, j: int) -> None:
    """End a block: gram ← ρ·gram + Δλ. A column forgets in step with the rows in which it was seen."""
    if not lin.added_rows[j]:
        return
    noise = total(load(lin.trust, j, SCALE) * sqrt(_noise_variance(lin, j)))
    lin.noise[j] = lin.noise[j] ** 0.8 * noise**0.2 if lin.noise[j] else noise
    rho = splat(lin.decay[j])
    if lin.mode == LEARNED:
        rho = exp(log(_infer_rho(lin, j) + 1e-300) * min(lin.added_rows[j] / LINEAR_BLOCK, 1.0))
        summarise(lin.grid, lin.posterior, LINEAR_BLOCK, lin.report[j])
    for a in range(lin.size[j] + 1):
        for b in range(a + 1):
            store(rho * load(lin.gram, j, a, b) + lin.added[j, a, b], lin.gram, j, a, b)
        for b in range(0, a + 1, LANES):
            store(0.0, lin.added, j, a, b)
    store(rho * load(lin.rows, j) + lin.added_rows[j], lin.rows, j)
    lin.added_rows[j], lin.decay[j] = 0.0, 1.0
