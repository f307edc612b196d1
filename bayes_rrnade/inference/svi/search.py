"""A fit with no earlier one to start from: a sensible first point, and several where there are several optima."""

import numpy as np

from ...errors import InputError
from ..gaussians import Normal
from .fit import Fit, Problem

_VAGUE = 5.0  # A prior with a wider spread than this, in unconstrained space, says nothing of where to start.
_NARROW = 0.1  # Of a start's spread. Wide draws average a mixture's components, and a network's units, alike.
_COLD = 0.01  # A first pass at this temperature finds a mode, and keeps the draws that narrow.
_FEWEST, _MOST = 2, 6  # Starts. If the first two end at the same optimum, it is taken for the only one.
_SAME = 1.0  # Nats between two fits that count as one.
# Values. Beyond, two starts hardly ever end at one optimum, so a search would always run to its end.
LARGE = 64


def starts(prior: Normal, rng: np.random.Generator, reach: float = 0.3) -> Normal:
    """Narrow, and off the prior's centre, which is a saddle point of mixtures and factors."""
    spread = prior.precision.diagonal() ** -0.5
    centre = np.where((spread > _VAGUE) & (np.abs(prior.mean) < 3 * spread), 0, prior.mean)
    spread = np.minimum(spread, 1)
    mean = centre + reach * spread * rng.standard_normal(len(spread))
    return Normal(mean, prior.precision.of_diagonal((_NARROW * spread) ** -2))


def search(
    problem: Problem, prior: Normal, steps: int, weight: float, known: Fit | None = None
) -> tuple[Fit, bool]:
    """The best of several fits, `known` among them, and whether they found more than one optimum."""
    local = problem.locals
    fits = [known or problem.fit(prior, starts(prior, problem.rng), steps, weight)]
    if problem.size > LARGE:
        return fits[0], False
    for attempt in range(1, _MOST):
        if attempt == _FEWEST and fits[-1].posterior.kl(fits[0].posterior) < _SAME:
            return max(fits, key=lambda fit: fit.value), False
        problem.locals = local
        try:
            cold = problem.fit(prior, starts(prior, problem.rng, 1.0), steps // 4, weight, _COLD)
            fits.append(problem.fit(prior, cold.posterior, steps, weight))
        except InputError:  # Not finite there.
            continue
    best = max(fits, key=lambda fit: fit.value)
    problem.locals = best.locals
    return best, True
