"""A fit with no earlier one to start from: a sensible first point, and more if there are several optima."""

import numpy as np

from ...errors import InputError
from ..gaussians import Dense, Normal
from .fit import Fit, Problem

_VAGUE = 5.0  # A prior with a wider spread than this, in unconstrained space, says nothing of where to start.
_NARROW = 0.1  # Of a start's spread. Wide draws average a mixture's components, and a network's units, alike.
_COLD = 0.01  # A first pass at this temperature finds a mode, and keeps the draws that narrow.
_COLD_STEPS = 15  # It need not arrive, and in a hierarchy's funnel it never would.
_MOST = 3  # Starts of a first fit. Each later fit of the first batches together makes one more.
_SAME = 1.0  # Nats between two fits that count as one.
_LACKING = 2.0  # Directions' worth of precision. A fit that has converged lacks less.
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
    """The best of a few fits, `known` among them, and whether another start may yet find a better one."""
    local = problem.locals
    fits = [first := known or problem.fit(prior, starts(prior, problem.rng), steps, weight)]
    for _ in range(0 if problem.size > LARGE or len(local.mean) > LARGE else 1 if known else _MOST - 1):
        problem.locals, start = local, starts(prior, problem.rng, 1.0)
        try:
            cold = problem.fit(prior, start, min(_COLD_STEPS, steps), weight, _COLD)
            fits.append(problem.fit(prior, cold.posterior, max(steps // 6, 2), weight))
        except InputError:  # Not finite there.
            continue
        if abs(fits[-1].value - max(fit.value for fit in fits[:-1])) < _SAME:
            break
    best = max(fits, key=lambda fit: fit.value - _SAME * (not fit.converged))
    problem.locals = best.locals
    if best is not first and not best.converged:
        best = problem.fit(prior, best.posterior, steps, weight)
    return _no_wider(best, prior, weight), any(
        abs(fit.value - first.value) > _SAME or not known for fit in fits if _apart(fit, first)
    )


def _no_wider(fit: Fit, prior: Normal, weight: float) -> Fit:
    """With curvature added where the fit came to rest narrower than its curvature calls for.

    That happens along a network's flat but bent valleys, which a wider Gaussian would leave.
    """
    mean, fitted = fit.posterior
    if not isinstance(fitted, Dense):
        return fit
    called = prior.precision + fit.curvature * weight
    called = called if fit.prior_curvature is None else called + fit.prior_curvature
    lacking = (fitted + called * -1).concave(0 * mean, fitted)
    if np.trace(fitted.root.solve(lacking.matrix)) < _LACKING:
        return fit
    return fit._replace(curvature=fit.curvature + lacking * (1 / weight))


def _apart(one: Fit, other: Fit) -> bool:
    return one.posterior.kl(other.posterior) > _SAME
