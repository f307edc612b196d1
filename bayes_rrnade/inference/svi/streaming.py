"""Any Pyro model on a stream: each batch's posterior, partly forgotten, is the next batch's prior."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np

from ...checkpoint import Checkpoint, StrPath
from ...checkpoint.aliases import old_names
from ...errors import CheckpointError, InputError
from ...models.rrnade import RRNADE
from ...threads import PYRO, locked
from ..checks import whole
from ..forgetting import Fixed, PolicySpec
from ..gaussians import taken
from ..networks.network import Network, is_network
from ..networks.progress import as_progress
from ..stream import DRAW, PREDICT, UPDATE, BatchLearner, Draws, Snapshot, Update
from . import checking, programs, storage
from . import covariance as forms
from .choice import Reach
from .handler import Program, isolated
from .in_pyro import Posterior, PowerPrior
from .learner import Learner
from .predictive import log_predictive
from .progress import Progress, state_draws
from .search import starts
from .simulation import Simulation, values
from .supports import encode
from .survey import survey

__getattr__ = old_names(__name__)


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

    _kind_of_network = Network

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
        self._network: Network | None = None  # In its place, if the model's updates are linearised.

    @staticmethod
    def _new_lock() -> Any:
        """A lock of its own beside Pyro's could deadlock, where one stream's model reads another stream."""
        return PYRO

    def _network_for(self, program: Program) -> Network | None:
        """Before the first update, one at its prior if the model is a network. Use it inside `isolated`."""
        if self._network or self._learned or self._covariance != "auto":
            return self._network
        with warnings.catch_warnings(), isolated(self._rng(UPDATE)):
            warnings.simplefilter("ignore")  # They come again.
            found = survey(program, {}, self._plate)
            return Network.at_prior(program, found, self._policy) if is_network(found) else None

    @property
    def _progress(self) -> Progress | None:
        return as_progress(self._network) if self._network else self._learned

    @property
    @locked
    def parts(self) -> list[str]:
        """The global sites. Like `posterior()`, it is empty until a first batch has shown them."""
        return list(learned.structure.layout.shapes) if (learned := self._network or self._learned) else []

    @locked
    def log_predictive(self, *batch: Any, **keywords: Any) -> float:
        """The log predictive density of a batch: the sum over its rows, each given earlier batches alone."""
        rng, program = self._rng(PREDICT), self._program(batch, keywords)
        if network := self._network_for(program):
            with isolated(rng):
                return network.log_predictive(program)
        with isolated(rng):
            learned, problem, reach = self._learner(rng).prepare(self._learned, program)
            ahead, shares = learned.ahead(self._policy, reach), learned.belief.record.shares
            start = learned.belief.members.posterior if self._learned else starts(ahead, rng).globals
            return log_predictive(problem, ahead, shares, start, self._steps, learned.structure.fix_points)

    @locked
    def update(self, *batch: Any, **keywords: Any) -> Update:
        """Forget, then learn from `model(*batch, **keywords)`. If that fails, nothing has changed."""
        rng, program = self._rng(UPDATE), self._program(batch, keywords)
        if network := self._network_for(program):
            with isolated(rng):
                self._network, info = network.update(program)
            shapes = zip(network.structure.layout.shapes.items(), info.mean, strict=True)
            rho = {name: np.broadcast_to(own, shape) for (name, shape), own in shapes}
            return replace(self._record(program.rows, info, 1, True), element_rho=rho)
        with isolated(rng):
            learned, report = self._learner(rng).update(self._learned, program)
        if len(report.set_aside):
            aside = ", ".join(map(str, report.set_aside))
            message = f"row {aside} of this batch is hundreds of standard deviations out, and was not learned"
            warnings.warn(message, UserWarning, stacklevel=3)
        self._learned = learned
        update = self._record(report.rows, report.info, report.evaluations, report.converged)
        return replace(update, element_rho=learned.structure.layout.split(report.rho ** (1 / report.rows)))

    @locked
    def predict(
        self, *batch: Any, draws: int = 1000, seed: int | None = None, **keywords: Any
    ) -> dict[str, np.ndarray]:
        """Draws of every site of `model(*batch, **keywords)`, (draws, ...). A new seed gives new draws.

        Observed sites are drawn afresh: pass any placeholder of the right shape. Local sites and new groups
        come from their priors, and the global sites from the prior that the next update will use.
        """
        rng, count = self._rng(DRAW, seed), whole(draws, "draws", 1)
        program, learned = self._program(batch, keywords), self._network or self._learned
        with isolated(self._rng(PREDICT, seed)):
            if learned is None:
                return Simulation(program, {}, count, plate=self._plate, redraw=True).collect(values)
            program, (layout, plate) = learned.program(program), learned.structure[:2]
            mean = layout.split(learned.mean[None])
            rows = Simulation(program, mean, 1, plate=plate, redraw=True).rows(plate)
            if isinstance(learned, Network):
                free, state = learned.draws(rows, count)
            else:
                ahead = learned.ahead(self._policy, Reach.everything(layout, rows))
                free, member = learned.free_draws(ahead, rng, count, learned.belief.record.shares)
                state = state_draws(learned.start, learned.belief.members.carried, free, member, rng)
            return Simulation(program, layout.split(free), count, state, plate, redraw=True).collect(values)

    @locked
    def to_arviz(self, draws: int = 1000, *, batch: Any = None) -> Any:
        """The groups `posterior` and `forgetting`, for ArviZ. A "/" in a site's name becomes ".".

        A `batch` adds `posterior_predictive`, `observed_data` and `log_likelihood`, from the same draws.
        It is a tuple of the model's arguments, a dict of its keywords, or its only argument.
        """
        if batch is None:
            return super().to_arviz(draws)
        if (learned := self._progress) is None:
            raise InputError(
                "there is no posterior to check before the first update: predict() draws from the prior"
            )
        rng, count = self._rng(DRAW), whole(draws, "draws", 1)
        program = self._program(*checking.arguments(batch))
        free, member = learned.free_draws(learned.posterior(), rng, count)
        drawn, known = learned.sites(free, rng), learned.structure.layout.split(free)
        start, carried = learned.start, learned.belief.leader.carried
        if learned.last and learned.last.fingerprint == programs.fingerprint(program):
            _, start, carried = learned.last
        state = state_draws(start, carried, free, member, rng)
        with isolated(rng):
            members = learned.belief.members._replace(
                carried=taken(carried, [0] * len(learned.belief.record.odds))
            )
            learned = learned._replace(start=start, belief=learned.belief._replace(members=members))
            learned, problem, _ = self._learner(rng).prepare(learned, program)
            problem = problem[[learned.belief.record.leader]]
            groups = checking.groups(problem, learned.posterior(), known, state, count, self._steps)
        return self._export(drawn, groups)

    @locked
    def guide(self, *batch: Any, **keywords: Any) -> None:
        """The current posterior as a Pyro guide. It has no parameters; local sites follow their priors."""
        try:
            with Posterior(self._progress):
                self._model(*batch, **keywords)
        except ZeroDivisionError as error:  # Pyro's word for a plate of no rows.
            raise InputError(f"the model fails on this batch: {error}") from error

    @locked
    def power_prior(self, rho: float) -> Any:
        """A Pyro handler that gives a model the prior q^ρ · p₀^(1-ρ), for q the posterior of this moment.

        Write `stream.power_prior(0.9)(model)`, or use it in a `with`. ρ is for one batch, not for a row.
        """
        if isinstance(rho, bool) or not isinstance(rho, Real) or not 0 <= float(rho) <= 1:
            raise InputError(f"rho must be a number from 0 to 1, not {rho!r}")
        return PowerPrior(self._progress, float(rho))

    def _draw(self, rng: np.random.Generator, count: int) -> Draws:
        if network := self._network:
            with isolated(rng):
                free = network.points(network.beliefs[[network.record.leader]], count)[0].numpy()
            structure = network.structure
            return {name: (structure.dims[name], v) for name, v in structure.constrain(free).items()}
        if (learned := self._learned) is None:
            return {}
        return learned.sites(learned.free_draws(learned.posterior(), rng, count)[0], rng)

    def _program(self, batch: tuple[Any, ...], keywords: Mapping[str, Any]) -> Program:
        return Program.bind(self._model, batch, keywords)

    def _learner(self, rng: np.random.Generator) -> Learner:
        return Learner(
            Fixed() if self._network else self._policy, self._plate, self._steps, self._covariance, rng
        )

    def _snapshot(self) -> Snapshot:
        settings = {"plate": self._plate, "steps": self._steps, "covariance": self._covariance}
        facts, arrays = storage.snapshot(self._learned) if self._learned else ({}, {})
        facts, arrays = self._network.snapshot() if self._network else (facts, arrays)
        return {"settings": settings} | facts, arrays

    def _code(self) -> dict[str, Any]:
        supports = learned.structure.supports if (learned := self._network or self._learned) else {}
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
        if learned := self._network or self._learned:
            learned.structure.supports.update(code.get("supports", {}))
        return self

    def _resume(self, facts: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        if isinstance(self._model, RRNADE):
            self._model = self._model.with_sites(
                (facts.get("structure") or facts.get("network", {})).get("shapes")
            )
        if "network" in facts:
            self._network = self._kind_of_network.resumed(facts["network"], arrays, self._policy)
        elif "structure" in facts:
            self._learned = storage.resumed(facts, arrays, self._model, self._covariance, self._policy)
