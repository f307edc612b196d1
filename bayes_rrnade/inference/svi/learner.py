"""One batch's way through a stream: checked, guarded, learned, carried on, and kept."""

from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ..forgetting import Info, Policy
from ..gaussians import taken
from . import programs
from .belief import Belief, Lesson, Step, carried_state
from .choice import Reach
from .density import Density
from .handler import Program
from .outline import Outline, discover
from .problem import Problem
from .progress import Last, Progress, Start
from .replay import Replay
from .schedule import Schedule
from .search import search
from .survey import check_globals, survey
from .upkeep import Upkeep

# The time that refits may take, as a share of the updates'. Several members have earned it between them.
_REFITTING, _REFITTING_SEVERAL = 1.0, 0.3
_MOST_REACH = 1e12


class Report(NamedTuple):
    rows: int
    info: Info
    rho: np.ndarray  # (n,) The leader's, for the whole batch.
    evaluations: int
    converged: bool
    set_aside: np.ndarray  # The numbers of the rows that were not learned.


class Learner(NamedTuple):
    """A stream's settings, and the generator of one call. Use it inside `isolated`."""

    policy: Policy
    plate: str | None
    steps: int
    covariance: str
    rng: np.random.Generator

    def prepare(self, learned: Progress | None, program: Program) -> tuple[Progress, Problem, Reach]:
        """Check the batch, and make room for its groups. Before the first update, the belief is the prior."""
        if learned is None:
            found = survey(program, {}, self.plate)
            initial = {name: found.sites[name]["initial"] for name in found.points}
            learned = self._at_prior(discover(program._replace(initial=initial), found))
            density = Density(learned.program(program), found)
        else:
            density = _surveyed(learned.program(program), learned)
            if (
                structure := learned.structure.grown(density.program, density.found)
            ) is not learned.structure:
                learned = learned.grown(structure, self.covariance)
        layout, found = learned.structure.layout, density.found
        reach = Reach.everything(layout, found.rows)
        if self.policy.by_part:
            seen = np.zeros(len(reach.site), bool)
            shown = layout.places({name: found.touched[name].shape for name in found.globals})
            seen[shown] = np.concatenate([found.touched[name].ravel() for name in found.globals])
            reach = reach._replace(seen=seen)
        return learned, self._problem(learned, density), reach

    def update(self, before: Progress | None, program: Program) -> tuple[Progress, Report]:
        learned, problem, reach = self.prepare(before, program)
        if before is None and learned.structure.initial:
            learned, problem = self._in_their_units(learned, problem)
        (density,) = problem.densities
        wild = learned.guard.wild_rows(problem, learned.belief.members.posterior)
        aside = wild & learned.guard.sets_aside(wild)
        problem = problem.weighted([problem.weights[0] * self.policy.weight(reach.rows) * ~aside])
        step = Lesson(learned.belief, problem, self.policy, learned.structure, reach, self.steps).learn(
            before is None
        )
        leader = [step.belief.record.leader]
        report = Report(
            reach.rows,
            step.info,
            step.rho[leader[0]],
            problem.effort.evaluations,
            bool(step.fit.converged[leader[0]]),
            np.flatnonzero(aside),
        )
        guard = learned.guard.after(step.fit.best_row[leader[0]], wild)
        after = self._carried_on(learned, problem, step)._replace(guard=guard).with_derived(density, before)
        return self._kept(after, problem, step, before is None), report

    def _at_prior(self, structure: Outline) -> Progress:
        belief = Belief.at_prior(structure, self.covariance, self.policy)
        return Progress(
            structure, belief, Schedule.at(belief.members.state, 0), Replay.empty(belief.members.state)
        )

    def _problem(self, learned: Progress, density: Density) -> Problem:
        structure, members = learned.structure, learned.belief.members
        weights = np.ones((len(members.state.mean), len(density.found.scores)))
        ceiling = learned.guard.ceiling(density.found)
        return Problem(
            [density],
            [weights],
            structure.layout,
            structure.prior,
            members.state.precision,
            self.rng,
            members.carried,
            ceiling,
        )

    def _in_their_units(self, learned: Progress, problem: Problem) -> tuple[Progress, Problem]:
        """Widen each parameter's prior to what one row would leave of it, so that it pulls on none."""
        (density,), structure = problem.densities, learned.structure
        fitted, _ = search(
            problem[[0]], taken(learned.belief.members.state, [0]), self.steps, np.empty(0, int)
        )
        curvature = fitted.curvature.diagonal()[0] / density.found.rows
        spreads = np.where(curvature > _MOST_REACH**-2, np.abs(curvature) + 1e-300, 1) ** -0.5
        learned = self._at_prior(structure.reaching(spreads))
        widened = Density(learned.program(density.program), density.found._replace(signature=None))
        widened.vectorised = density.vectorised
        return learned, self._problem(learned, widened)

    def _carried_on(self, learned: Progress, problem: Problem, step: Step) -> Progress:
        """With the step's belief, and the carried values with which the batch ends."""
        (density,), belief, leader = problem.densities, step.belief, [step.belief.record.leader]
        if not density.found.carried:
            return learned._replace(belief=belief)
        guess = taken(step.fit.guess, leader)
        mean = guess.points(np.zeros((1, 1, problem.size)), np.zeros((1, 1, problem.locals)))
        values = density.carry(problem[leader].inputs(mean)[0])
        for name, value in values.items():
            if not np.isfinite(value).all():
                raise InputError(f"the carried value {name!r} is not finite at the end of this batch")
        members = belief.members._replace(
            carried=carried_state(problem, step.fit.guess, density.found.uncertain)
        )
        last = Last(programs.fingerprint(density.program), learned.start, taken(problem.state, leader))
        return learned._replace(
            belief=belief._replace(members=members),
            start=Start(values, tuple(density.found.uncertain)),
            last=last,
        )

    def _kept(self, learned: Progress, problem: Problem, step: Step, first: bool) -> Progress:
        """With the batch among the kept rows, and those fitted again if it is time to."""
        (density,), replay = problem.densities, learned.replay
        if replay is None or not programs.is_storable(density.program):
            return learned._replace(replay=None)
        upkeep = Upkeep(problem, lambda program: _surveyed(program, learned), self.steps)
        if first:
            schedule = Schedule.at(learned.belief.members.posterior, density.found.rows, step.several_optima)
            schedule = schedule._replace(due=1) if learned.structure.is_hierarchy else schedule
        else:
            share = _REFITTING if problem.members == 1 else _REFITTING_SEVERAL
            schedule = learned.schedule.after_update(density.found.rows, share * problem.effort.work)
        replay = replay.add(density, problem.weights[0], step.rho, step.kept, upkeep.check)
        return upkeep.run(learned._replace(schedule=schedule), replay)


def _surveyed(program: Program, learned: Progress) -> Density:
    layout = learned.structure.layout
    found = survey(program, layout.split(learned.mean), learned.structure.plate)
    check_globals(found, layout.shapes)
    return Density(program, found._replace(globals=list(layout.shapes)))
