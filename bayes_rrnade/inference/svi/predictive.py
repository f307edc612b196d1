"""The predictive density of a batch's rows, each given the past alone, by importance sampling.

    p(row) = E[ p̂(θ)/r(θ) · p(row, z | θ)/r(z | θ) ],    θ and the row's locals z from a proposal r

Proposals are fitted to the batch. They change the estimate's noise, but not what it estimates. Locals that
reach other rows than their own are drawn from their priors instead, which have seen no row.
"""

from collections.abc import Callable

import numpy as np

from ..gaussians import Normal
from .draws import Balanced
from .elbo import Guess
from .fit import fit
from .problem import Problem

PARTICLES = 256  # For one member. Several share twice as many.
_LOOPED = 64  # In all, where each is a run of the model.
BLIND = 4  # Times as many, where the locals come from their priors.
WIDENING = 1.2  # Fitted locals are too narrow to be proposals as they are.
MANY_ROWS = 2048  # From here on, a batch's time is its arithmetic, and members are judged on fewer draws.
FEW = 4  # Effective draws for the median row.
Fix = Callable[[np.ndarray, np.ndarray], np.ndarray]  # Puts the point estimates into draws, given the means.


def log_predictive(
    problem: Problem, ahead: Normal, shares: np.ndarray, start: Normal, steps: int, fix: Fix
) -> float:
    """Σ log p(row) under the members' mixture. If the rows are far out, half of r moves towards them."""
    near = towards(problem, ahead, start, steps) if needs_proposal(problem) else None
    theta, weights = _sample(problem, ahead, near, fix, problem.members)
    total, effective = _mixed(weights, shares)
    if effective < FEW and not problem.coupled:
        near = near or towards(problem, ahead, start, steps)
        more = _sample(problem, near.globals, near, fix, problem.members)
        theta, weights = np.hstack([theta, more[0]]), np.hstack([weights, more[1]])
        odds = near.globals.log_density(theta) - ahead.log_density(theta)
        total, _ = _mixed(weights + (np.log(2) - np.logaddexp(0, odds))[..., None], shares)
    return total


def _mixed(weights: np.ndarray, shares: np.ndarray) -> tuple[float, float]:
    """Σ log p(row) from `log_weights`, and the median row's effective draws."""
    mixed = (weights + np.log(shares / weights.shape[1] + 1e-300)[:, None, None]).reshape(
        -1, weights.shape[2]
    )
    mixed -= (top := mixed.max(axis=0))
    sums = np.exp(mixed, out=mixed).sum(axis=0)
    effective = np.sort(sums**2 / np.einsum("sr,sr->r", mixed, mixed))[len(sums) // 2]
    return float((top + np.log(sums)).sum()), effective


def row_densities(problem: Problem, ahead: Normal, fitted: Guess, fix: Fix) -> np.ndarray:
    """(K, rows): each member's own, from the same noise, with a fit's locals as their proposal."""
    few = problem.densities[-1].found.rows >= MANY_ROWS and not problem.locals
    weights = _sample(problem, ahead, fitted, fix, 1, PARTICLES // 4 if few else PARTICLES)[1]
    weights -= (top := weights.max(axis=1, keepdims=True))
    return top[:, 0] + np.log(np.exp(weights, out=weights).mean(axis=1))


def needs_proposal(problem: Problem) -> bool:
    return bool(problem.locals) and not problem.coupled


def towards(problem: Problem, ahead: Normal, start: Normal, steps: int) -> Guess:
    """A fit in which the whole batch counts as one row. `ahead` has the model's own priors in it already."""
    weights = [each / (each.shape[1] if problem.densities[-1].found.plate else 1) for each in problem.weights]
    return fit(problem.weighted(weights, inexact=()), ahead, Guess(start), steps).guess


def log_weights(problem: Problem, theta: np.ndarray, fitted: Guess | None, noise: np.ndarray) -> np.ndarray:
    """(K, S, rows): log p(row, z | θ) - log r(z | θ), with the locals z made of standard `noise` (S, L)."""
    if fitted is None or fitted.locals is None or problem.coupled:
        points = np.concatenate([theta, np.broadcast_to(noise, (len(theta), *noise.shape))], axis=2)
        weights = problem.by_row(points, forwards=problem.coupled)
    else:
        density, scales = problem.densities[-1], fitted.locals.precision.root.scales / WIDENING
        weights = problem.by_row(fitted.points(theta - fitted.globals.mean[:, None], WIDENING * noise[None]))
        proposal = (np.log(scales[:, None]) - (noise**2 + np.log(2 * np.pi)) / 2) * density.local_weights
        for column in density.owners.argsort(kind="stable").reshape(density.found.rows, -1).T:
            weights[..., : len(column)] -= proposal.take(column, axis=2)
    return np.minimum(np.fmax(weights, -1e300, out=weights), 1e300, out=weights)


def _sample(
    problem: Problem, globals_: Normal, fitted: Guess | None, fix: Fix, sets: int, each: int = PARTICLES
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of θ (K, S, n), and their `log_weights`. The noise comes in one set, or in K.

    Without a data plate, the batch is one observation.
    """
    size, members = problem.size, problem.members
    blocks = [block for block in (np.arange(size), size + np.arange(problem.locals)) if len(block)]

    def attempt() -> tuple[np.ndarray, np.ndarray]:
        count = each * min(members, 2) * (BLIND if problem.coupled else 1) if problem.vectorised else _LOOPED
        probes = -(-count // members // 2 ** len(blocks))
        noise = np.array([Balanced.drawn(problem.rng, probes, blocks).noise for _ in range(sets)])
        theta = globals_.draw(noise[..., :size])
        weights = log_weights(problem, fix(theta, globals_.mean[:, None]), fitted, noise[0, :, size:])
        return theta, weights if problem.densities[-1].found.plate else weights.sum(axis=2, keepdims=True)

    return problem.unvectorised_if_need_be(attempt)
