"""Any Pyro model on a stream: each batch's posterior, partly forgotten, is the next batch's prior."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from ...aliases import old_names
from ...checkpoint import Checkpoint, StrPath
from ...errors import CheckpointError, InputError
from ...threads import PYRO, locked
from ..checks import whole
from ..forgetting import PolicySpec
from ..stream import PREDICT, UPDATE, BatchLearner, Draws, Snapshot, Update
from . import belief as beliefs
from . import covariance as forms
from .belief import Step, absorb, learn
from .density import Density
from .fit import Problem, check_globals
from .handler import Program, isolated
from .outline import Outline, discover
from .predictive import log_predictive
from .replay import Replay
from .search import LARGE, search, starts
from .supports import encode
from .survey import Survey, survey

__getattr__ = old_names(__name__)

_ALIKE = 0.8  # An inferred ρ is no more exact than this, so batches that it parts by less may be joined.
_SEARCHED = 256  # Rows. Beyond, a new start was never seen to beat the fit in hand.
_QUICK = 10  # Evaluations. A model whose refits take more is refitted only as its rows double.
_LARGE_REPLAY = 128  # Rows. A large model's refits are slow, and always gain something.
_MATCHED = 100  # From so many draws on, their mean and spread are made the posterior's own.


class Progress(NamedTuple):
    """All that the batches so far have left."""

    structure: Outline
    belief: beliefs.Belief
    carried: Mapping[str, np.ndarray]
    replay: Replay | None


class StreamingSVI(BatchLearner):
    """Streaming variational inference with forgetting, for a Pyro model.

    Latent sites inside the data plate are local: fitted afresh for each batch. The others are global:
    they keep one Gaussian posterior in unconstrained space, and each has its own ρ.

    Args:
        model: A Pyro model that takes one batch as its arguments.
        forgetting: "learned", "none", ρ per row, "pvb", "hpp", "mhpp" or a policy object.
        seed: Keys all randomness, together with the number of rows seen.
        plate: The name of the data plate, if it cannot be told from the batch's length.
        steps: The most evaluations of the ELBO in one fit. A fit stops when it has converged.
        covariance: "full", "low-rank" or "diagonal". "auto" is full up to 300 values, and low rank beyond.

    >>> import pyro, pyro.distributions as dist, torch
    >>> def model(x):
    ...     level = pyro.sample("level", dist.Normal(0.0, 10.0))
    ...     with pyro.plate("rows", len(x)):
    ...         pyro.sample("x", dist.Normal(level, 1.0), obs=x)
    >>> stream = StreamingSVI(model)
    >>> for level in [0.0] * 10 + [5.0]:
    ...     info = stream.update(torch.full((20,), level))
    >>> round(float(stream.posterior()["level"].mean()))
    5
    """

    def __init__(
        self,
        model: Callable[..., Any],
        forgetting: PolicySpec = "learned",
        seed: int = 0,
        *,
        plate: str | None = None,
        steps: int = 200,
        covariance: str = "auto",
    ) -> None:
        if not callable(model):
            raise InputError(f"model must be a Pyro model, which is a function, not {type(model).__name__}")
        if not isinstance(plate, str | None):
            raise InputError(f"plate must be the name of a plate, not {plate!r}")
        super().__init__(forgetting, seed)
        self._model, self._plate, self._steps = model, plate, whole(steps, "steps", 2)
        self._covariance = forms.check(covariance)
        self._learned: Progress | None = None

    @staticmethod
    def _new_lock() -> Any:
        """A lock of its own beside Pyro's could deadlock, where one stream's model reads another stream."""
        return PYRO

    @property
    @locked
    def parts(self) -> list[str]:
        """The global sites. Like `posterior()`, it is empty until a first batch has shown them."""
        return list(self._learned.structure.layout.shapes) if self._learned else []

    @locked
    def log_predictive(self, *batch: Any, **keywords: Any) -> float:
        """The log predictive density of a batch: the sum over its rows, each given earlier batches alone."""
        rng = self._rng(PREDICT)
        with isolated(rng):
            learned, problem = self._prepare(batch, keywords, rng)
            posterior = learned.belief.posterior
            start = posterior if self._learned else starts(posterior, rng)
            return log_predictive(problem, posterior, start, self._steps, learned.structure.fix_points)

    @locked
    def update(self, *batch: Any, **keywords: Any) -> Update:
        """Forget, then learn from `model(*batch, **keywords)`. If that fails, nothing has changed."""
        rng = self._rng(UPDATE)
        with isolated(rng):
            learned, problem = self._prepare(batch, keywords, rng)
            structure, rows = learned.structure, problem.densities[0].found.rows
            site, first = structure.layout.owners, self._learned is None
            step = learn(learned.belief, problem, self._policy, site, self._steps, first)
            self._learned = self._replayed(
                learned._replace(belief=step.belief, carried=problem.carry(step.fit)), problem, step
            )
        update = self._record(rows, step.choice.info, problem.evaluations, step.fit.converged)
        return replace(update, element_rho=structure.layout.split(step.choice.rho ** (1 / rows)))

    def _draw(self, rng: np.random.Generator, count: int) -> Draws:
        if self._learned is None:
            return {}
        structure = self._learned.structure
        values = structure.constrain(self._free_draws(self._learned, rng, count))
        return {name: (structure.dims[name], values[name]) for name in values}

    @staticmethod
    def _free_draws(learned: Progress, rng: np.random.Generator, count: int) -> np.ndarray:
        """(count, n), in unconstrained space."""
        posterior = learned.belief.posterior
        noise = rng.standard_normal((count, len(posterior.mean)))
        if count >= _MATCHED:
            noise = (noise - noise.mean(axis=0)) / noise.std(axis=0)
        return learned.structure.fix_points(posterior.draw(noise), posterior.mean)

    def _program(self, batch: tuple[Any, ...], keywords: Mapping[str, Any]) -> Program:
        program = Program.bind(self._model, batch, keywords)
        if self._learned is None:
            return program
        return program._replace(initial=self._learned.structure.initial, carried=self._learned.carried)

    @staticmethod
    def _survey(program: Program, learned: Progress) -> Survey:
        layout = learned.structure.layout
        found = survey(program, layout.split(learned.belief.posterior.mean), learned.structure.plate)
        check_globals(found, layout.shapes)
        return found._replace(globals=list(layout.shapes))

    def _prepare(
        self, batch: tuple[Any, ...], keywords: Mapping[str, Any], rng: np.random.Generator
    ) -> tuple[Progress, Problem]:
        """Check the batch, and make room for its groups. Before the first update, the belief is the prior."""
        program, learned = self._program(batch, keywords), self._learned
        if learned is None:
            found = survey(program, {}, self._plate)
            program = program._replace(initial={name: found.sites[name]["initial"] for name in found.points})
            structure = discover(program, found)
            learned = Progress(structure, beliefs.Belief.at(structure.prior, self._covariance), {}, Replay())
        else:
            found = self._survey(program, learned)
            if (structure := learned.structure.grown(program, found)) is not learned.structure:
                places = structure.layout.places(learned.structure.layout.shapes)
                belief = learned.belief.grown(places, structure.prior, self._covariance)
                learned = learned._replace(structure=structure, belief=belief)
        like = learned.belief.state.precision
        return learned, Problem([Density(program, found)], structure.layout, structure.prior, like, rng)

    def _replayed(self, learned: Progress, latest: Problem, step: Step) -> Progress:
        """Keep the batch while the stream is young, and fit all that were kept again when that is due."""
        (structure, belief, _, replay), density = learned, latest.densities[0]
        if replay is None:
            return learned

        def checked(program: Program) -> Density:
            made = Density(program, self._survey(program, learned))
            made.vectorised = density.vectorised
            return made

        rho, weight = step.choice.rho, self._policy.weight(density.found.rows)
        alike = rho.min() >= (_ALIKE if self._policy.infers else 1) and not density.found.carried
        replay = replay._replace(several_optima=replay.several_optima or step.several_optima)
        replay = replay.add(density, weight, rho, checked if alike else None)
        if replay is None or not replay.is_due(belief.posterior):
            return learned._replace(replay=None if replay is None or replay.is_full else replay)
        prior = beliefs.Belief.at(structure.prior, self._covariance).state
        try:
            densities = list(map(checked, replay.programs))
            if not replay.is_as_it_was(densities):
                return learned._replace(replay=None)
            problem = Problem(
                densities, structure.layout, structure.prior, prior.precision, latest.rng, replay.shares
            )
            fit = problem.fit(prior, belief.posterior, self._steps)
            quick = problem.evaluations <= _QUICK and problem.size <= LARGE and not density.found.locals
            if replay.several_optima and replay.due <= replay.rows <= _SEARCHED:
                fit, several = search(problem, prior, self._steps, 1.0, fit)
                replay = replay._replace(several_optima=several)
            better = absorb(prior, structure.prior, fit, 1.0, belief.rivals)
        except InputError:  # The batch itself was sound, so it is kept as it was learned.
            return learned._replace(replay=None)
        gain = better.posterior.kl(belief.posterior)
        enough = problem.size > LARGE and replay.rows >= _LARGE_REPLAY
        replay = replay.refitted(better.posterior.mean, gain, quick and not self._policy.infers)
        return Progress(structure, better, problem.carry(fit), None if enough else replay)

    def _snapshot(self) -> Snapshot:
        settings = {"plate": self._plate, "steps": self._steps, "covariance": self._covariance}
        if self._learned is None:
            return {"settings": settings}, {}
        structure, belief, carried, replay = self._learned
        facts = {
            "settings": settings,
            "structure": structure.describe(),
            "carried": {name: state.shape for name, state in carried.items()},
            "replay": None if replay is None else replay.describe(),
        }
        arrays = structure.arrays() | belief.arrays() | ({} if replay is None else replay.arrays())
        return facts, arrays | {f"carried.{name}": state.ravel() for name, state in carried.items()}

    def _code(self) -> dict[str, Any]:
        supports = self._learned.structure.supports if self._learned else {}
        own = {name: support for name, support in supports.items() if encode(support) is None}
        return {"model": self._model} | ({"supports": own} if own else {})

    def save(self, path: StrPath, extra: Any = None) -> None:
        """Write a checkpoint atomically, with any JSON values of your own as `extra`. `load` opens it."""
        with self._lock:
            for support in self._code().get("supports", {}).values():
                raise CheckpointError(f"cannot save a site whose support is {support}: use pickle")
            super().save(path, extra)

    @classmethod
    def _from_checkpoint(cls, saved: Checkpoint, **code: Any) -> Self:
        if "model" not in code:
            raise InputError("a StreamingSVI is saved without its Pyro model: call load(path, model=...)")
        self = super()._from_checkpoint(saved, model=code["model"])
        if self._learned:
            self._learned.structure.supports.update(code.get("supports", {}))
        return self

    def _resume(self, facts: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        if "structure" not in facts:
            return
        structure, replay = Outline.described(facts["structure"], arrays), facts["replay"]
        carried = {name: arrays[f"carried.{name}"].reshape(shape) for name, shape in facts["carried"].items()}
        blank = Program(self._model, (), {}, initial=structure.initial)
        replay = None if replay is None else Replay.described(replay, arrays, blank)
        self._learned = Progress(
            structure, beliefs.Belief.of_arrays(arrays, self._covariance), carried, replay
        )
