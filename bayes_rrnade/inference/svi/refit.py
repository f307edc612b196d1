"""Fitting a young stream's batches again, together, when its `Replay` says that this is due."""

from collections.abc import Callable

from ...errors import InputError
from ..forgetting import Policy
from .belief import Belief, Step, absorb
from .density import Density
from .fit import Problem
from .handler import Program
from .progress import Progress
from .search import LARGE, search
from .survey import Survey

_ALIKE = 0.8  # An inferred ρ is no more exact than this, so batches that it parts by less may be joined.
_SEARCHED = 256  # Rows. Beyond, no new start is tried: each costs a whole fit to all the rows.
_QUICK = 10  # Evaluations. A model whose refits take more is refitted only as its rows double.
_LARGE_REPLAY = 128  # Rows. A large model's refits are slow, and always gain something.


def refit(
    learned: Progress,
    latest: Problem,
    step: Step,
    survey: Callable[[Program, Progress], Survey],
    policy: Policy,
    covariance: str,
    steps: int,
) -> Progress:
    """Keep the batch that `step` has just learned, and fit all that were kept if it is time to."""
    structure, belief, replay, density = (
        learned.structure,
        learned.belief,
        learned.replay,
        latest.densities[0],
    )
    if replay is None:
        return learned

    def checked(program: Program) -> Density:
        made = Density(program, survey(program, learned))
        made.vectorised = density.vectorised
        return made

    rho, weight = step.choice.rho, policy.weight(density.found.rows)
    alike = rho.min() >= (_ALIKE if policy.infers else 1) and not density.found.carried
    replay = replay._replace(several_optima=replay.several_optima or step.several_optima)
    replay = replay.add(density, weight, rho, checked if alike else None)
    if replay is None or not replay.is_due(belief.posterior):
        return learned._replace(replay=None if replay is None or replay.is_full else replay)
    prior = Belief.at(structure.prior, covariance).state
    try:
        densities = list(map(checked, replay.programs))
        if not replay.is_as_it_was(densities):
            return learned._replace(replay=None)
        problem = Problem(
            densities, structure.layout, structure.prior, prior.precision, latest.rng, replay.shares
        )
        fit = problem.fit(prior, belief.posterior, steps)
        quick = problem.evaluations <= _QUICK and problem.size <= LARGE and not density.found.locals
        if replay.several_optima and replay.due <= replay.rows <= _SEARCHED:
            fit, several = search(problem, prior, steps, 1.0, fit)
            replay = replay._replace(several_optima=several)
        better = absorb(prior, structure.prior, fit, 1.0, belief.rivals)
    except InputError:  # The batch itself was sound, so it is kept as it was learned.
        return learned._replace(replay=None)
    gain = better.posterior.kl(belief.posterior)
    enough = problem.size > LARGE and replay.rows >= _LARGE_REPLAY
    replay = replay.refitted(better.posterior.mean, gain, quick and not policy.infers)
    return learned._replace(belief=better, carried=problem.carry(fit), replay=None if enough else replay)
