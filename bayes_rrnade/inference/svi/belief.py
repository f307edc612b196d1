"""All that a `StreamingSVI` believes, and how one batch changes it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ..forgetting import Info, Outcome, Policy, Record
from ..gaussians import Dense, Matrix, Normal, joined, replaced, taken
from . import choice, covariance, jumps
from .choice import Reach
from .elbo import Guess
from .fit import Fit, fit
from .outline import Outline
from .predictive import MANY_ROWS, row_densities
from .problem import Prior, Problem
from .search import search
from .state import State

_ROUNDS = 5  # At most this many fits of one batch, while a member's ρ settles.
# Nats, in all and for each value, by which a new ρ may move a fit that is not made again.
_SETTLED = 0.05, 0.002
_NEAR, _FAR = 2.0, 1e4  # By how much a precision may fall short of a fit's: its own, or another member's.
# Values held whole, up to which each member has a fit of its own, and each that has a say. Between the two,
# or with many rows, the others take the nearest of those fits, unless the batch proves far from quadratic.
_ALL_APART, _MOST_APART, _QUADRATIC = 48, 200, 3
_SAY = 0.05  # A share in predictions. It is also a member's slack, in nats, times its share,
_SLACK = 0.3, 3.0  # within these bounds. At the upper one it has
_FEW_STEPS = 3  # only so many evaluations.


class Members(NamedTuple):
    """Each member's belief."""

    state: Normal  # p₀ times what data have added, with stand-ins for the priors that are not Gaussian.
    corrected: Normal | None  # With those priors themselves, if there are any.
    carried: State | None
    response: np.ndarray  # See `response.group_response`.

    @property
    def posterior(self) -> Normal:
        return self.corrected or self.state

    def absorbed(self, kept: Normal, prior: Prior, fitted: Fit, own: bool = True) -> "Members":
        """p̂ times the batch's factor. p̂ need not be quite the one under which that was fitted.

        Where the fit is the member's `own`, the ELBO has checked its spread, so the result stays near that.
        """
        near, unit = fitted.posterior
        slope = kept.slope(near) + fitted.slope
        precision = (kept.precision + fitted.curvature).at_least(prior.precision, unit)
        state, corrected = Normal(near + precision.root.solve(slope), precision), None
        if fitted.prior_curvature is not None:
            precision = (precision + fitted.prior_curvature).as_precision(
                unit, prior.precision, _NEAR if own else _FAR
            )
            corrected = Normal(near + precision.root.solve(slope + fitted.prior_slope), precision)
        return self._replace(state=state, corrected=corrected)

    def is_finite(self) -> np.ndarray:
        means = self.state.mean + self.posterior.mean
        return np.isfinite(means.sum(axis=1)) & self.posterior.precision.is_finite()


class Belief(NamedTuple):
    members: Members
    record: Record
    runs: np.ndarray  # (any, n) The signs so far that an element has moved alone: see `jumps`.

    @classmethod
    def at_prior(cls, structure: Outline, form: str, policy: Policy) -> "Belief":
        record, shared = policy.start(len(structure.layout.shapes)), len(structure.shared)
        one = Members(structure.normal(form), None, None, np.zeros((1, shared, shared)))
        runs = np.zeros((jumps.RUNS, len(structure.prior.mean)))
        return cls(taken(one, np.zeros(len(record.shares), int)), record, runs)

    @property
    def leader(self) -> Members:
        return taken(self.members, [self.record.leader])

    def grown(self, places: np.ndarray, prior: Normal) -> "Belief":
        """With its elements at `places` of a longer vector, and the others at their `prior`."""
        (state, corrected, carried, response), size = self.members, prior.mean.shape[1]
        runs = np.zeros((len(self.runs), size))
        runs[..., places] = self.runs
        normals = grown(state, places, prior), corrected and grown(corrected, places, prior)
        return Belief(
            Members(*normals, carried and carried.embedded(places, size), response), self.record, runs
        )


def grown(normal: Normal, places: np.ndarray, prior: Normal) -> Normal:
    mean, others = prior.mean.repeat(len(normal.mean), axis=0), prior.precision.diagonal().copy()
    mean[:, places], others[:, places] = normal.mean, 0
    learned: Matrix = normal.precision.embedded(places, mean.shape[1])
    return Normal(mean, covariance.converted(learned.plus(others), prior.precision))


class Step(NamedTuple):
    belief: Belief
    kept: Normal  # Each member's p̂,
    rho: np.ndarray  # and its ρ (K, n) for the whole batch.
    info: Info  # The leader's, by site.
    fit: Fit
    several_optima: bool  # Only a first fit looks for more than one.


def _is_affordable(problem: Problem, most: int = _MOST_APART) -> bool:
    return isinstance(problem.like, Dense) and problem.size + problem.locals * problem.coupled <= most


class Lesson(NamedTuple):
    """One batch for all members."""

    belief: Belief
    problem: Problem
    policy: Policy
    structure: Outline
    reach: Reach
    steps: int

    def learn(self, first: bool) -> Step:
        """Forget and fit, let the first member choose its ρ in the light of that, and judge them all."""
        (members, record, runs), prior, reach = self.belief, self.structure.prior, self.reach
        expected = self.policy.expected(record, reach.rows_by_site)
        rho = reach.by_element(expected.rho)
        kept = members.state.forget(prior, rho, reach.order())
        ahead = members.corrected.forget(prior, rho, reach.order()) if members.corrected else kept
        fitted, several = self._fitted(kept, first)
        after = members.absorbed(kept, prior, fitted, first or len(rho) == 1 or _is_affordable(self.problem))
        sound = after.is_finite() & np.isfinite(fitted.value)
        if not sound.any():
            raise InputError("the fit to this batch is not finite")
        if not sound.all():  # Those that have failed start again from the best of the others.
            source = np.where(sound, np.arange(len(sound)), np.where(sound, record.odds, -1).argmax())
            after, kept, fitted = taken((after, kept, fitted), source)
        outcome = Outcome.even(record, expected.rho.shape[1])
        if self.policy.infers and not first:
            outcome, own = self._scored(ahead, fitted) or outcome, np.arange(len(rho)) == 0
            chose, settled = self._settled(taken((after, fitted), own), rho[own])
            outcome, runs = outcome._replace(choice=chose.choice), chose.runs
            if settled and sound[0]:
                rho[own] = chose.rho
                kept, after, fitted = replaced((kept, after, fitted), own, (chose.prior, *settled))
        record = self.policy.judged(record, outcome, reach.rows_by_site)
        return Step(
            Belief(after, record, runs), kept, rho, outcome.info(record.leader, expected), fitted, several
        )

    def _fitted(self, kept: Normal, first: bool) -> tuple[Fit, bool]:
        """Each member's fit, which may be another's, and whether a search has found several optima."""
        (members, record, _), problem, shared = self.belief, self.problem, self.structure.shared
        if first:
            leader = [record.leader]
            fitted, several = search(problem[leader], taken(kept, leader), self.steps, shared)
            return taken(fitted, np.zeros(problem.members, int)), several
        slack = (_SAY / record.shares).clip(*_SLACK)
        slack[[0, record.leader]] = _SLACK[0]
        steps = np.where(slack < _SLACK[1], self.steps, min(self.steps, _FEW_STEPS))
        apart = _is_affordable(problem, _ALL_APART) and self.reach.rows < MANY_ROWS
        start, own = Guess(members.posterior), np.full(problem.members, apart)
        if _is_affordable(problem):
            own[0], own[record.shares >= _SAY] = True, True
        own[record.leader] = True
        if own.all():
            return fit(problem, kept, start, steps, shared, slack), False
        fitted = fit(problem[own], *taken((kept, start), own), steps[own], shared, slack[own])
        if problem.effort.evaluations > _QUADRATIC and _is_affordable(problem):
            few = np.minimum(steps[~own], _FEW_STEPS)
            others = fit(problem[~own], *taken((kept, start), ~own), few, shared, slack[~own])
            return taken(joined([fitted, others]), np.argsort(np.argsort(~own, kind="stable"))), False
        means = members.posterior.mean
        nearest = ((means[:, None] - means[own]) ** 2).sum(axis=2).argmin(axis=1)
        nearest[own] = range(own.sum())
        return taken(fitted, nearest), False

    def _scored(self, ahead: Normal, fitted: Fit) -> Outcome | None:
        """How each member predicted the rows that count. None if there is nothing to compare."""
        counted, leader = self.problem.weights[-1][0] > 1e-9, self.belief.record.leader
        counted = counted if self.structure.plate else counted.all(keepdims=True)
        if self.problem.members == 1 or not counted.any():
            return None
        scores = row_densities(self.problem, ahead, fitted.guess, self.structure.fix_points)[:, counted]
        return Outcome(scores, choice.by_site(ahead, leader, taken(fitted, [leader]), self.reach.site))

    def _settled(
        self, provisional: tuple[Members, Fit], expected: np.ndarray
    ) -> tuple[choice.Kept, tuple[Members, Fit] | None]:
        """Choose the first member's ρ from its fit, and fit under the new p̂, until that changes little.

        Its belief and its fit are None if the provisional ones stand.
        """
        (before, fitted), (members, record, runs), prior = provisional, self.belief, self.structure.prior
        for _ in range(_ROUNDS):
            chose = choice.inferred(
                self.policy, record, taken(members.state, [0]), prior, fitted, self.reach, runs
            )
            if fitted is provisional[1] and np.array_equal(chose.rho, expected):
                return chose, None
            after = before.absorbed(chose.prior, prior, fitted)
            if before.state.divergence(after.state)[0] < _SETTLED[0] + _SETTLED[1] * self.problem.size:
                break
            fitted = fit(
                self.problem[[0]], chose.prior, fitted.guess, self.steps, self.structure.shared, _SETTLED[0]
            )
            before = after = before.absorbed(chose.prior, prior, fitted)
        return chose, (after, fitted) if after.is_finite()[0] else None


def carried_state(problem: Problem, guess: Guess, names: Sequence[str]) -> State | None:
    """The posterior of these carried values at the end of the problem's last batch."""
    if not names:
        return None
    (mean, precision), draws = guess.globals, problem.draws
    noise = draws.noise[None]
    moves = precision.root.colour(noise[..., : problem.size])
    inputs = problem.inputs(guess.points(moves, noise[..., problem.size :]))
    ends = problem.unvectorised_if_need_be(lambda: problem.densities[-1].ends(inputs, names))
    ends = ends.reshape(*moves.shape[:2], -1)
    if not np.isfinite(ends).all():
        finite = np.isfinite(ends).all(axis=2, keepdims=True)
        if not finite.any():
            raise InputError(f"the carried value {names[0]!r} is not finite at the end of this batch")
        ends = np.where(finite, ends, np.median(ends[finite[..., 0]], axis=0))
    return State.fitted(draws, mean, moves, precision.core, ends, noisy=problem.coupled)
