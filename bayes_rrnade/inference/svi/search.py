"""A fit with no earlier one to start from: a sensible first point, and more if there are several optima.

It is for one member.
"""

import numpy as np

from ...errors import InputError
from ..gaussians import Dense, Normal
from .elbo import Guess
from .fit import Fit, fit
from .problem import Problem

_VAGUE = 5.0  # A prior with a wider spread than this, in unconstrained space, says nothing of where to start.
_NARROW = 0.1  # Of a start's spread. Wide draws average a mixture's components, and a network's units, alike.
_COLD = 0.01  # A first pass at this temperature finds a mode, and keeps the draws that narrow.
_COLD_STEPS = 15  # It need not arrive, and in a hierarchy's funnel it never would.
_MOST = 3  # Starts of a first fit. Each later fit of the first batches together makes one more.
_SAME = 1.0  # Nats between two fits that count as one.
_LACKING = 2.0  # Directions' worth of precision. A fit that has converged lacks less.
# Values. Beyond, two starts hardly ever end at one optimum, so a search would always run to its end.
LARGE = 64


def starts(prior: Normal, rng: np.random.Generator, reach: float = 0.3) -> Guess:
    """Narrow, and off the prior's centre, which is a saddle point of mixtures and factors."""
    spread = prior.precision.diagonal() ** -0.5
    centre = np.where((spread > _VAGUE) & (np.abs(prior.mean) < 3 * spread), 0, prior.mean)
    spread = np.minimum(spread, 1)
    mean = centre + reach * spread * rng.standard_normal(spread.shape)
    return Guess(Normal(mean, prior.precision.of_diagonal((_NARROW * spread) ** -2)))


def search(
    problem: Problem, prior: Normal, steps: int, shared: np.ndarray, known: Fit | None = None
) -> tuple[Fit, bool]:
    """The best of a few fits, `known` among them, and whether another start may yet find a better one."""
    fits = [first := known or fit(problem, prior, starts(prior, problem.rng), steps, shared)]
    cold = problem.weighted(problem.weights, temperature=_COLD)
    for _ in range(0 if max(problem.size, problem.locals) > LARGE else 1 if known else _MOST - 1):
        try:
            mode = fit(cold, prior, starts(prior, problem.rng, 1.0), min(_COLD_STEPS, steps))
            fits.append(fit(problem, prior, mode.guess, max(steps // 6, 2), shared))
        except InputError:  # Not finite there.
            continue
        if abs(fits[-1].value[0] - max(each.value[0] for each in fits[:-1])) < _SAME:
            break
    best = max(fits, key=lambda each: each.value[0] - _SAME * (not each.converged[0]))
    if best is not first and not best.converged[0]:
        best = fit(problem, prior, best.guess, steps, shared)
    apart = [each for each in fits if each.posterior.divergence(first.posterior)[0] > _SAME]
    several = any(abs(each.value[0] - first.value[0]) > _SAME or not known for each in apart)
    return best if problem.locals else _no_wider(best, prior), several


def _no_wider(best: Fit, prior: Normal) -> Fit:
    """With curvature added where the fit came to rest narrower than its curvature calls for.

    That happens along a network's flat but bent valleys, which a wider Gaussian would leave.
    """
    mean, fitted = best.posterior
    if not isinstance(fitted, Dense):
        return best
    called = prior.precision + best.curvature
    called = called if best.prior_curvature is None else called + best.prior_curvature
    lacking = (fitted + called * -1).concave(0 * mean, fitted)
    if np.trace(fitted.root.solve(lacking.matrix)[0]) < _LACKING:
        return best
    return best._replace(curvature=best.curvature + lacking)
