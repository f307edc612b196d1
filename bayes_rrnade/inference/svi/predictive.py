"""The predictive density of a batch's rows, each given the past alone, by importance sampling.

    p(row) = E[ q(θ)/r(θ) · p(row, z | θ)/r(z) ],    θ and the row's locals z from a proposal r

Proposals are fitted to the batch. They change the estimate's noise, but not what it estimates.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp, softmax

from ..gaussians import Normal
from .draws import balanced_draws
from .fit import Problem
from .sites import Gaussian, Sites
from .survey import Survey, plate_of

ROUNDS, PARTICLES = 4, 64
WIDENING = 1.2  # mean-field posteriors are too narrow to be proposals as they are
FEW = 4  # effective draws for the median row


def log_predictive(
    problem: Problem,
    posterior: Normal,
    start: Normal,
    steps: int,
    fix_points: Callable[[np.ndarray, np.ndarray], np.ndarray],
) -> float:
    """Σ log p(row), with r(θ) = q(θ). If the rows are far out in q, half of r moves towards them."""

    def fix(theta: np.ndarray) -> np.ndarray:
        return fix_points(theta, posterior.mean)

    local = problem.fit_locals(posterior, steps if len(problem.locals.mean) else 1)
    theta, weights = _sample(problem, posterior, local, fix)
    if np.median(1 / (softmax(weights, axis=0) ** 2).sum(axis=0)) < FEW:
        near = problem.fit_under(posterior, start, steps, 1 / weights.shape[1])
        more = _sample(problem, near.globals, near.locals, fix)
        theta, weights = np.vstack([theta, more[0]]), np.vstack([weights, more[1]])
        odds = near.globals.log_density(theta) - posterior.log_density(theta)
        weights += np.log(2) - np.logaddexp(0, odds)[:, None]
    return float((logsumexp(weights, axis=0) - np.log(len(weights))).sum())


def _sample(
    problem: Problem, globals_: Normal, locals_: Gaussian, fix: Callable[[np.ndarray], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """Draws of θ (S, n), and log p(row, z | θ) - log r(z) (S, rows)."""
    size, scale = problem.size, WIDENING * locals_.precision**-0.5
    owner, thetas, weights = _owners(problem.densities[-1].found), [], []
    for _ in range(ROUNDS if problem.vectorised else 1):
        noise, draws = np.hsplit(balanced_draws(problem.rng, PARTICLES, size, len(owner)), [size])
        thetas.append(globals_.draw(noise))
        proposal = -((draws**2 + np.log(2 * np.pi)) / 2 + np.log(scale)) * problem.densities[-1].local_weights
        joint = problem.by_row(np.hstack([fix(thetas[-1]), locals_.mean + scale * draws]))
        weights.append(joint - [np.bincount(owner, values, joint.shape[1]) for values in proposal])
    return np.vstack(thetas), np.nan_to_num(np.vstack(weights), nan=-1e300, neginf=-1e300)


def _owners(found: Survey) -> np.ndarray:
    """The row that each local coordinate belongs to."""
    shapes, rows = {}, {}
    for name in found.locals:
        site = found.sites[name]
        shapes[name] = tuple(site["free"].shape)
        axis = len(site["fn"].batch_shape) + plate_of(site, found.plate).dim
        rows[name] = np.indices(shapes[name], sparse=True)[axis]
    return Sites(shapes).join(rows).astype(np.intp)
