"""Fitting the values that a hierarchy's groups share.

Given the groups, their scale looks far better known than it is. So an ordinary fit moves it by tiny steps,
and may come to rest deep in the funnel. Here the groups are fitted with the shared values held, and those
then take Newton's step under the precision that `response` leaves them.
"""

import numpy as np

from ..gaussians import Normal, chosen
from ..gaussians.dense import first
from .fit import Fit, fit
from .problem import Problem
from .response import group_response, widened

_SOFT = 0.3  # The response, and the spread of a shared value, under which an ordinary fit is quick enough.
_MOST = 0.998  # Of the precision that the response may take, for a step.
_ROUNDS, _LONGEST = 10, 0.7  # Steps, and the length of one in any shared value.
_ENOUGH = 0.05  # Nats that a further step may promise.


def profiled(
    problem: Problem, prior: Normal, start: Fit, shared: np.ndarray, steps: int
) -> tuple[Fit, np.ndarray]:
    """A fit that is at rest in the `shared` values too, and the response there."""
    response = group_response(problem, start.guess, shared)
    spreads = 1 / start.posterior.precision.root_in(first(shared, problem.size)).scales[:, shared]
    if max(np.trace(response, axis1=1, axis2=2).max(), spreads.max()) < _SOFT:
        return start, response
    held, length = problem.holding(shared), np.ones(problem.members)
    best = fit(held, prior, start.guess, steps, shared)
    for _ in range(_ROUNDS):
        response = group_response(problem, best.guess, shared)
        slope = best.slope + best.prior_slope + prior.slope(best.posterior.mean)
        step = length[:, None] * widened(best.posterior, shared, response, _MOST).precision.root.solve(slope)
        if not (step * slope).sum(axis=1).max() > 2 * _ENOUGH:
            break
        scale = np.minimum(_LONGEST / (np.abs(step[:, shared]).max(axis=1) + 1e-300), 1)
        moved = best.posterior._replace(mean=best.posterior.mean + scale[:, None] * step)
        trial = fit(held, prior, best.guess._replace(globals=moved), steps, shared)
        better = trial.value > best.value
        best, length = chosen(better, trial, best), np.where(better, 1, length * scale / 3)
    return best, response
