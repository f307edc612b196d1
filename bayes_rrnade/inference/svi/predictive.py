"""The predictive density of a batch's rows, each given the past alone."""

import numpy as np
from scipy.special import logsumexp

from .draws import balanced_draws
from .fit import Problem
from .layout import Gaussian, Layout
from .survey import Survey, plate_of

ROUNDS, PARTICLES = 4, 64
WIDENING = 1.2  # mean-field posteriors are too narrow to be proposals as they are


def log_predictive(problem: Problem, posterior: Gaussian, steps: int) -> float:
    """Σ_rows log E[p(row, z | θ) / r(z)], over θ from the posterior and the row's locals z from r.

    r is fitted to the row with θ held still. It serves only as a proposal for importance sampling.
    """
    found, size = problem.density.found, problem.size
    local = problem.fit(posterior, posterior, steps if found.locals else 1, frozen=True).locals
    mean = np.append(posterior.mean, local.mean)
    scale = np.append(posterior.precision**-0.5, WIDENING * local.precision**-0.5)
    owner, weights = _owners(found), []
    for _ in range(ROUNDS if problem.density.vectorised else 1):
        draws = balanced_draws(problem.rng, PARTICLES, size, len(owner))
        proposal = -(draws[:, size:] ** 2 + np.log(2 * np.pi)) / 2 - np.log(scale[size:])
        by_row = np.array([np.bincount(owner, values, found.rows + 1) for values in proposal])
        weights.append(problem.density.by_row(mean + scale * draws) - by_row)
    stacked = np.concatenate(weights)
    return float(
        (logsumexp(np.where(np.isnan(stacked), -np.inf, stacked), axis=0) - np.log(len(stacked))).sum()
    )


def _owners(found: Survey) -> np.ndarray:
    """The row that each local coordinate belongs to."""
    shapes, rows = {}, {}
    for name in found.locals:
        site = found.sites[name]
        shapes[name] = tuple(site["free"].shape)
        axis = len(site["fn"].batch_shape) + plate_of(site, found.plate).dim
        rows[name] = np.indices(shapes[name], sparse=True)[axis]
    return Layout(shapes).join(rows).astype(np.intp)
