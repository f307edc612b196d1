"""Learned forgetting on the linear path: eight values of γ side by side, and their weights.

Within a lane, each block's ρ is inferred from its evidence, which catches jumps. One block says little of
slow drift, so the base rate is left to γ, and the lanes compete on the rows that follow.
"""

import math

import numpy as np

from ..forgetting import LEARNED, LOWER, MEAN, UPPER, summarise, truncated_exponential
from ..runtime.jit import inline, kernel
from ..runtime.simd import (
    LANES,
    Lanes,
    exp,
    if_equal,
    last,
    load,
    log,
    maximum,
    padded,
    splat,
    split,
    sqrt,
    store,
    total,
    zeros,
)
from ..weighing import bayes, fixed_share
from .linear import (
    ABREAST,
    LOCATION,
    PRIOR_ROWS,
    ROWS,
    SCALE,
    SQUARES,
    Linear,
    add_row,
    factorise,
    noise_variance,
)
from .predictive import TINY
from .trail import LOCATION_SLOPE, ROW_WEIGHT, SCALE_SLOPE

LINEAR_BLOCK = 16  # Rows between two forgettings. Fewer react sooner, on less evidence and at more cost.
# 1-ρ per block is about 1/γ a priori, so the lanes remember from about 2 blocks to 10,000.
GAMMAS = (2.0, 5.0, 12.0, 30.0, 80.0, 250.0, 1000.0, 10000.0)
_SWITCH = (
    1.6e-4  # The chance a row that γ is drawn afresh: a floor under the weights, so a lane can come back.
)
_RESET = 1e-6  # The chance that a block ignores its γ and starts afresh: that takes 14 nats of evidence.
_RATE = 0.3  # Of the multiplicative steps on the lanes' weights. More switches sooner, and more on noise.

_GRID = 4  # Values of ρ in each lane: three bins, and a reset.
# A lane's first bin of 1-ρ ends at 1/γ, but by 0.25 to leave room for the others. Its last ends at 9/γ,
# beyond which the prior has a mass of e⁻⁹.
_MOST_FIRST_EDGE, _LAST_EDGE = 0.25, 9

_MOST_SQUARE = 25  # An error counts for at most 5 scales in the noise, so that one outlier adds little.
_APART_SQUARED = 9  # A lane's distance from the others saturates at 3 scales, which bounds its step.
_LEAST_RHO = 1e-3  # Per row. At 0 the pivots would vanish.
# The usual noise is a running geometric mean over about five blocks, so that the prior moves slowly.
_NOISE_KEPT, _NOISE_RATE = 0.8, 0.2


def _grids() -> tuple[np.ndarray, np.ndarray]:
    """Values of ρ per block, and log p(ρ | γ) on them, both [grid, 8].

    Each lane has bins of its own, log-spaced from its typical 1-ρ, and a last point, ρ = 0, for a reset.
    """
    grid, prior = zeros(_GRID, LANES), zeros(_GRID, LANES)
    for lane, gamma in enumerate(GAMMAS):
        low, high = min(1 / gamma, _MOST_FIRST_EDGE), min(_LAST_EDGE / gamma, 1)
        edges = np.concatenate([[0.0], np.geomspace(low, high, _GRID - 1)])
        prior[:-1, lane], forgotten = truncated_exponential(gamma, edges)
        grid[:-1, lane] = 1 - forgotten
    prior[-1] = _RESET
    return grid, np.log(prior)


def new_linear(mode: int, rho: float, terms: list[list[tuple[int, int]]]) -> Linear:
    """Regressions that have seen nothing. `terms` lists each column's signals."""
    columns, size = len(terms), 1 + max(map(len, terms), default=0)
    table = np.zeros((columns, size - 1, 2), np.int64)
    for j, own in enumerate(terms):
        table[j, : len(own)] = own
    grid, log_prior = _grids()
    per_row = 1 - 1 / (LINEAR_BLOCK * np.array(GAMMAS)) if mode == LEARNED else np.full(LANES, rho)
    return Linear(
        mode=mode,
        rho=rho,
        terms=table,
        size=np.array([len(own) for own in terms], np.int64),
        gram=zeros(columns, size, size, LANES),
        rows=zeros(columns, LANES),
        added=zeros(columns, size, padded(size)),
        added_rows=zeros(columns),
        decay=np.ones(columns),
        prior=np.ones((columns, size)),
        factor=zeros(columns, size, size, LANES),
        opening=zeros(columns, LANES),
        residuals=zeros(columns, 2, LANES),
        noise=zeros(columns),
        trust=np.full((columns, 2, LANES), 1 / LANES),
        report=np.full((columns, 3), rho),
        gammas=np.array(GAMMAS),
        grid=grid,
        log_prior=log_prior,
        base_rho=per_row,
        work=zeros(size, size, LANES),
        vectors=zeros(ABREAST + 1, size, LANES),
        posterior=zeros(_GRID, LANES),
    )


@inline
def _reweigh(lin: Linear, j: int, which: int, gain: Lanes) -> None:
    """An exponentiated-gradient step on the lanes' weights w for `LOCATION` or `SCALE`, with fixed share."""
    trust = bayes(load(lin.trust, j, which), exp(_RATE * gain))
    store(fixed_share(trust, _SWITCH, 1 / LANES), lin.trust, j, which)


@kernel
def update(
    lin: Linear, j: int, xy: np.ndarray, scale: float, scales: Lanes, share: float, feedback: np.ndarray
) -> None:
    """Learn the row `xy` [p + 1], predicted at `scale`, the weighted mean of the lanes' `scales`.

    `share` of that variance was put down to noise, and `feedback` [3] is from `trail.feedback`. The
    noise's sums are discounted at each lane's base rate: squares ← ρ·squares + share·error².

    A lane's gain is the slope of the whole model's log density, times how far the lane's own location or log
    scale lay from the mean. Judged on their own, quick lanes would win by chasing a cycle that the network
    learns better.
    """
    errors = add_row(
        lin, j, xy, feedback[ROW_WEIGHT], 1.0 if lin.mode == LEARNED else max(lin.rho, _LEAST_RHO)
    )
    error, rho = total(load(lin.trust, j, LOCATION) * errors), load(lin.base_rho, 0)
    square = min(error * error, _MOST_SQUARE * scale * scale) * share
    store(rho * load(lin.residuals, j, SQUARES) + square, lin.residuals, j, SQUARES)
    store(rho * load(lin.residuals, j, ROWS) + 1, lin.residuals, j, ROWS)
    if lin.mode == LEARNED:
        apart = (error - errors) / scale
        _reweigh(
            lin, j, LOCATION, feedback[LOCATION_SLOPE] * apart / sqrt(1 + apart * apart / _APART_SQUARED)
        )
        _reweigh(lin, j, SCALE, feedback[SCALE_SLOPE] * log(scales / scale))


@kernel
def _log_normaliser(lin: Linear, j: int, factor: np.ndarray, rows: Lanes) -> Lanes:
    """Each lane's log normaliser, less constants, at the `factor` of so many `rows` and the prior.

        A = -½ log|Λ| - (ν/2) log(ss/2) + log Γ(ν/2)

    Λ is the precision of β, ss the residual sum of squares, and ν the rows. log Γ is by Stirling's series.
    """
    p, half = lin.size[j], 0.5 * (PRIOR_ROWS + rows)
    result = (half - 0.5) * log(half) - half + 1 / (12 * half)
    result -= half * log(0.5 * load(factor, p, p) / lin.prior[j, p])
    product, powers = splat(1.0), splat(0.0)
    for a in range(p):
        product, power = split(product * load(factor, a, a))
        powers += power
    return result - 0.5 * (log(product) + math.log(2) * powers)


@kernel
def _faded(lin: Linear, j: int, rho: Lanes, added: float) -> Lanes:
    """The log normaliser at λ₀ + ρ·gram + added·Δλ."""
    factorise(lin, j, rho, added, lin.work)
    return _log_normaliser(lin, j, lin.work, rho * load(lin.rows, j) + added * lin.added_rows[j])


@kernel
def _infer_rho(lin: Linear, j: int) -> Lanes:
    """Each lane's E[ρ] per block, given the block. Also writes column j's report of ρ per row.

        q(ρ) ∝ p(ρ | γ)·exp(A(λ̂ + Δλ) - A(λ̂))        λ̂ = λ₀ + ρ·gram

    The evidence is exact at ρ = 1, at a lane's lowest bin and at a reset, and linear in log ρ between the
    first two. The slowest lane's bins are too near 1 to tell apart, so it works out the reset for all.
    """
    rows, lowest = load(lin.rows, j) + lin.added_rows[j], load(lin.grid, _GRID - 2)
    opening = load(lin.opening, j) if lin.opening[j, 0] else _faded(lin, j, splat(1.0), 0.0)
    kept = _log_normaliser(lin, j, lin.factor[j], rows) - opening
    tried = if_equal(lowest, last(lowest), 0.0, lowest)
    faded = _faded(lin, j, tried, 1.0) - _faded(lin, j, tried, 0.0)
    slope, top = if_equal(tried, 0.0, 0.0, (faded - kept) / log(lowest)), splat(-np.inf)
    for g in range(_GRID):
        evidence = kept + slope * log(load(lin.grid, g)) if g < _GRID - 1 else splat(last(faded))
        store(evidence + load(lin.log_prior, g), lin.posterior, g)
        top = maximum(top, load(lin.posterior, g))
    mass, mean = splat(0.0), splat(0.0)
    for g in range(_GRID):
        likelihood = exp(load(lin.posterior, g) - top)
        store(likelihood, lin.posterior, g)
        mass += likelihood
        mean += likelihood * load(lin.grid, g)
    pace, trust = log(1 - mean / mass), load(lin.trust, j, LOCATION)
    if total(load(lin.trust, j, SCALE) * pace) > total(trust * pace):  # Report whichever forgets faster.
        trust = load(lin.trust, j, SCALE)
    for g in range(_GRID):
        store(load(lin.posterior, g) * trust / mass, lin.posterior, g)
    summarise(lin.grid, lin.posterior, LINEAR_BLOCK, lin.report[j])
    # The lanes' rates differ by orders of magnitude, so their mean is geometric.
    report = lin.report[j]
    report[MEAN] = max(1 - math.exp(total(trust * pace)), 0.0) ** (1 / LINEAR_BLOCK)
    report[LOWER], report[UPPER] = min(report[LOWER], report[MEAN]), max(report[UPPER], report[MEAN])
    return mean / mass


@kernel
def forget_regression(lin: Linear, j: int) -> None:
    """End a block: gram ← ρ·gram + Δλ. A column forgets in step with the rows in which it was seen."""
    if not lin.added_rows[j]:
        return
    noise = total(load(lin.trust, j, SCALE) * sqrt(noise_variance(lin, j)))
    lin.noise[j] = lin.noise[j] ** _NOISE_KEPT * noise**_NOISE_RATE if lin.noise[j] else noise
    rho = splat(lin.decay[j])
    if lin.mode == LEARNED:
        rho = exp(log(_infer_rho(lin, j) + TINY) * min(lin.added_rows[j] / LINEAR_BLOCK, 1.0))
    for a in range(lin.size[j] + 1):
        for b in range(a + 1):
            store(rho * load(lin.gram, j, a, b) + lin.added[j, a, b], lin.gram, j, a, b)
        for b in range(0, a + 1, LANES):
            store(0.0, lin.added, j, a, b)
    store(rho * load(lin.rows, j) + lin.added_rows[j], lin.rows, j)
    lin.added_rows[j], lin.decay[j] = 0.0, 1.0


@kernel
def open_block(lin: Linear, j: int) -> None:
    """After `forget_regression` and a `refresh`, keep what would else take a factorisation of its own."""
    store(_log_normaliser(lin, j, lin.factor[j], load(lin.rows, j)), lin.opening, j)


@kernel
def restart_slowest(lin: Linear, j: int) -> None:
    """Empty the slowest lane after a shift of level, and lend its weight to the next.

    Fitted across the shift, it would take the column for a random walk for good. It is the detector's
    reference, and would hide every later shift.
    """
    if lin.mode != LEARNED:
        return
    for a in range(lin.size[j] + 1):
        for b in range(a + 1):
            lin.gram[j, a, b, -1] = 0.0
    lin.rows[j, -1] = 0.0
    trust = lin.trust[j, LOCATION]
    trust[-2], trust[-1] = trust[-2] + trust[-1] - _SWITCH / LANES, _SWITCH / LANES
