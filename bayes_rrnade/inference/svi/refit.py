"""Fitting a stream's kept rows again, together, in the light of all that has come since."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..gaussians import Normal, chosen, taken
from . import hierarchy
from .belief import Members, carried_state
from .density import Density
from .elbo import Guess, Objective, evaluate
from .fit import Fit, fit
from .outline import Outline
from .problem import Problem
from .search import LARGE, search
from .state import State

_SEARCHED = 256  # Rows. Beyond, no new start is tried: each costs a whole fit to all the rows.
# Evaluations. A small model may take many: after an outage, its noise has far to go. A large one must
# converge in few. A network never does, and predicts worse for its refits, so they are dropped.
_SMALL_STEPS, _STEPS, _LARGE_STEPS = 60, 12, 6
_SLACK = 0.3
_PASSES, _FARTHEST = 6, 3.0  # Of the filter, and the standard deviations that one may move a typical value.


class Refit(NamedTuple):
    members: Members
    settled: bool  # If not, the next refit should wait.
    several_optima: bool = False


class Refitter(NamedTuple):
    """For some members at once. Use it inside `isolated`."""

    structure: Outline
    latest: Problem  # That of the batch just learned.
    densities: Sequence[Density]  # Of the blocks,
    weights: Sequence[np.ndarray]  # and the members' weights on their rows.
    steps: int

    def problem(self, blocks: slice = slice(None), state: State | None = None) -> Problem:
        latest, weights = self.latest, self.weights[blocks]
        if latest.coupled:  # Weights that differ from row to row would bend the ties between rows.
            weights = [each.mean(axis=1, keepdims=True) + 0 * each for each in weights]
        sites, prior = self.structure.layout, self.structure.prior
        problem = Problem(
            self.densities[blocks], weights, sites, prior, latest.like, latest.rng, state, latest.ceiling
        )
        problem.effort = latest.effort
        return problem

    @property
    def _carried(self) -> Sequence[str]:
        return self.latest.densities[-1].found.uncertain

    def young(self, members: Members, base: Normal, searching: bool) -> Refit:
        """The member with the most rows takes all the steps it needs. The others may start from its fit."""
        if self._carried and len(self.densities) > 1:
            return self._filtered(members, base)
        problem, shared = self.problem(), self.structure.shared
        lead = [int(np.hstack(self.weights).sum(axis=1).argmax())]
        fitted = fit(
            problem[lead], taken(base, lead), Guess(taken(members.posterior, lead)), self.steps, shared
        )
        if searching and sum(each.shape[1] for each in self.weights) <= _SEARCHED:
            fitted, searching = search(problem[lead], taken(base, lead), self.steps, shared, fitted)
        if problem.members > 1:
            led = taken(fitted.guess, np.zeros(problem.members, int))
            own = led._replace(globals=members.posterior)
            objective = Objective(problem, base)
            start = chosen(evaluate(objective, own).value > evaluate(objective, led).value, own, led)
            fitted = fit(
                problem, base, start, min(self.steps, _STEPS if problem.size <= LARGE else 2), shared
            )
        return Refit(self._absorbed(members, base, problem, fitted), True, searching)

    def later(self, members: Members, base: Normal) -> Refit:
        if self._carried and len(self.densities) > 1:
            return self._filtered(members, base)
        problem, is_hierarchy = self.problem(), self.structure.is_hierarchy
        steps = _SMALL_STEPS if problem.size <= LARGE else _STEPS if is_hierarchy else _LARGE_STEPS
        fitted = fit(
            problem, base, Guess(members.posterior), min(self.steps, steps), self.structure.shared, _SLACK
        )
        settled = is_hierarchy or bool(fitted.converged.any())
        if problem.size > LARGE and not settled:
            return Refit(members, False)
        return Refit(self._absorbed(members, base, problem, fitted), settled)

    def _absorbed(self, members: Members, base: Normal, problem: Problem, fitted: Fit) -> Members:
        after, structure = members, self.structure
        if structure.is_hierarchy and problem.vectorised:
            fitted, response = hierarchy.profiled(
                problem, base, fitted, structure.shared, min(self.steps, _STEPS)
            )
            after = after._replace(response=response)
        after = after.absorbed(base, structure.prior, fitted)
        after = after._replace(carried=carried_state(problem, fitted.guess, self._carried))
        return chosen(np.isfinite(fitted.value) & after.is_finite(), after, members)

    def _filtered(self, members: Members, base: Normal) -> Refit:
        """Filter the state through the blocks with θ held, and take Newton's step on their factors."""
        for density in self.densities[1:]:
            density.begin_with(self._carried)
        before, steps = members, min(self.steps, _STEPS)
        for _ in range(_PASSES):
            state, slope, curvature = None, 0.0, None
            for i in range(len(self.densities)):
                problem = self.problem(slice(i, i + 1), state).holding(np.arange(self.latest.size))
                one = fit(problem, before.state, Guess(before.posterior), steps, self.structure.shared)
                state = carried_state(problem, one.guess, self._carried)
                slope = slope + one.slope
                curvature = one.curvature + curvature if curvature else one.curvature
            whole = one._replace(slope=slope, curvature=curvature)  # type: ignore[arg-type]
            after = before.absorbed(base, self.structure.prior, whole)._replace(carried=state)
            moved = before.posterior.distance(after.posterior.mean) / self.latest.size
            if moved.max() < 1:
                return Refit(chosen(after.is_finite(), after, members), True)
            share = np.minimum(_FARTHEST / np.sqrt(moved), 1)[:, None]
            mean = before.posterior.mean + share * (after.posterior.mean - before.posterior.mean)
            corrected = before.corrected and before.corrected._replace(mean=mean)
            before = before._replace(state=before.state._replace(mean=mean), corrected=corrected)
        return Refit(members, False)
