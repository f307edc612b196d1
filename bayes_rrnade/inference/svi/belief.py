"""All that a `StreamingSVI` has learned, and how one batch changes it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ..forgetting import Policy
from ..gaussians import Dense, LowRank, Matrix, Normal
from . import choice, covariance
from .choice import Choice, Rivals
from .fit import Fit, Prior, Problem
from .search import search

_ROUNDS = 5  # At most this many fits of one batch, while ρ settles.
# Nats, in all and for each value, by which a new ρ may move a fit that is not made again.
_SETTLED = 0.05, 0.002


class Belief(NamedTuple):
    """`state` is p₀ times what data have added. It has the stand-ins where `posterior` has p₀ itself."""

    state: Normal
    posterior: Normal
    rivals: Rivals = Rivals()

    @classmethod
    def at(cls, prior: Prior, form: str) -> "Belief":
        state = Normal(prior.mean, covariance.diagonal(form, prior.precision))
        return cls(state, state)

    def grown(self, places: np.ndarray, prior: Prior, form: str) -> "Belief":
        """With its elements at `places` of a longer vector, and the others at their prior."""
        size, like = len(prior.mean), covariance.diagonal(form, prior.precision)

        def grow(normal: Normal) -> Normal:
            mean, others = prior.mean.copy(), prior.precision.copy()
            mean[places], others[places] = normal.mean, 0
            learned = covariance.converted(normal.precision, like).embedded(places, size)
            return Normal(mean, learned.plus(others))

        state = grow(self.state)
        posterior = state if self.posterior is self.state else grow(self.posterior)
        return Belief(state, posterior, self.rivals.embedded(places, size))

    def arrays(self) -> dict[str, np.ndarray]:
        normals = {"state": self.state} | (
            {} if self.posterior is self.state else {"posterior": self.posterior}
        )
        return {f"rivals.{name}": array for name, array in self.rivals._asdict().items()} | {
            f"{part}.{name}": array
            for part, (mean, precision) in normals.items()
            for name, array in {"mean": mean, **precision.arrays()}.items()
        }

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, np.ndarray], form: str) -> "Belief":
        def normal(part: str) -> Normal:
            mean = arrays[f"{part}.mean"]
            precision: Matrix = (
                Dense(arrays[f"{part}.matrix"])
                if f"{part}.matrix" in arrays
                else LowRank(arrays[f"{part}.diagonal"], arrays[f"{part}.directions"], 0)
            )
            return Normal(mean, covariance.converted(precision, covariance.diagonal(form, mean)))

        state, rivals = normal("state"), Rivals(*(arrays[f"rivals.{name}"] for name in Rivals._fields))
        return cls(state, normal("posterior") if "posterior.mean" in arrays else state, rivals)


def absorb(kept: Normal, prior: Prior, fit: Fit, weight: float, rivals: Rivals) -> Belief:
    """p̂ times the batch's factor. p̂ need not be quite the one under which that was fitted."""
    near, unit = fit.posterior
    slope = kept.slope(near) + weight * fit.slope
    precision = (kept.precision + fit.curvature * weight).at_least(prior.precision, unit)
    posterior = state = Normal(near + precision.root.solve(slope), precision)
    if fit.prior_curvature is not None:
        precision = (precision + fit.prior_curvature).as_precision(unit, prior.precision)
        posterior = Normal(near + precision.root.solve(slope + fit.prior_slope), precision)
    if not (np.isfinite([state.mean, posterior.mean]).all() and precision.is_finite()):
        raise InputError("the fit to this batch is not finite")
    return Belief(state, posterior, rivals)


class Step(NamedTuple):
    belief: Belief
    choice: Choice
    fit: Fit
    several_optima: bool  # Only a first fit looks for more than one.


def learn(
    belief: Belief, problem: Problem, policy: Policy, site: np.ndarray, steps: int, first: bool
) -> Step:
    """Fit under p̂, choose ρ from the fit, and repeat until the new p̂ changes next to nothing."""
    prior, rows = problem.prior, problem.densities[-1].found.rows
    weight, start, several = policy.weight(rows), belief.posterior, False
    chosen = None if policy.infers else choice.scheduled(policy, belief.state, prior, site, rows)
    kept = chosen.kept if chosen else belief.state
    for attempt in range(_ROUNDS):
        if first and not attempt:
            fit, several = search(problem, kept, steps, weight)
        else:
            fit = problem.fit(kept, start, steps, weight)
        fitted = absorb(kept, prior, fit, weight, belief.rivals)
        if chosen and not policy.infers:
            return Step(fitted, chosen, fit, several)
        chosen = choice.inferred(policy, belief.state, belief.rivals, site, rows, problem, fit)
        kept, start = chosen.kept, fit.posterior
        after = absorb(kept, prior, fit, weight, chosen.rivals)
        if after.state.kl(fitted.state) < _SETTLED[0] + _SETTLED[1] * problem.size:
            break
    return Step(after, chosen, fit, several)  # type: ignore[arg-type]
