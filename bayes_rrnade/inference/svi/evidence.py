"""The evidence for ρ from a batch too short for its likelihood to be nearly Gaussian."""

from collections.abc import Callable

import numpy as np
from scipy.special import logsumexp

from ..forgetting import DiagonalGaussian, power_prior
from .draws import balanced_draws
from .fit import Problem
from .sites import Gaussian

SHORT_BATCH = 16  # rows
SMALL_MODEL = 64  # global values; in more dimensions, sampling is slow and tells little
PARTICLES = 16


def needs_sampling(problem: Problem) -> bool:
    return (
        problem.vectorised and problem.densities[-1].found.rows < SHORT_BATCH and problem.size <= SMALL_MODEL
    )


class SampledGaussian(DiagonalGaussian):
    """Corrects the evidence of the Gaussian factor Δλ to that of the likelihood L itself:

        E_λ̂[L] = exp(A(λ̂ + Δλ) - A(λ̂)) · E_{λ̂+Δλ}[L / factor]

    The last term is sampled for one site at a time, with all other sites at their `fitted` posteriors.
    `place` turns the family's coordinates into the model's.
    """

    def __init__(
        self,
        family: DiagonalGaussian,
        problem: Problem,
        fitted: Gaussian,
        place: Callable[[np.ndarray], np.ndarray],
    ) -> None:
        size, fit = len(fitted.mean), problem.locals
        site = family.group[:size]
        super().__init__(*family.unpack(family.prior), site, family.groups)
        self.problem, self.place, self.inside = (
            problem,
            place,
            site == np.arange(self.groups)[:, None],
        )  # (G, n)
        self.draws, local = np.hsplit(balanced_draws(problem.rng, PARTICLES, size, len(fit.mean)), [size])
        self.globals = fitted.mean + self.draws / np.sqrt(fitted.precision)
        self.locals = fit.mean + local / np.sqrt(fit.precision)
        self.proposal = -(local**2).sum(axis=1) / 2

    def evidence(self, natural: np.ndarray, delta: np.ndarray, rho: np.ndarray) -> np.ndarray:
        mean, precision = self.unpack(power_prior(self, natural, rho) + delta)
        candidates = mean[:, None] + self.draws / np.sqrt(precision[:, None])  # (J, S, n)
        theta = np.where(self.inside[:, None], candidates[:, None], self.globals)  # (J, G, S, n)
        local = np.broadcast_to(self.locals, (*rho.shape, *self.locals.shape))
        points = np.concatenate([self.place(theta), local], axis=-1)
        likelihood = self.problem.by_row(points.reshape(-1, points.shape[-1])).sum(axis=1)
        shift, curvature = np.split(delta, 2)
        ratio = (
            likelihood.reshape(theta.shape[:-1]) - self.proposal - theta @ shift + theta**2 @ curvature / 2
        )
        correction = logsumexp(np.nan_to_num(ratio, nan=-1e30, neginf=-1e30), axis=-1)
        return super().evidence(natural, delta, rho) + correction
