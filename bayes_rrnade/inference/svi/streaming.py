"""Any Pyro model on a stream: each batch's posterior, partly forgotten, is the next batch's prior."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from ...checkpoint import Checkpoint, StrPath
from ...errors import CheckpointError, InputError
from ...threads import PYRO, locked
from ..checks import whole
from ..forgetting import Info, PolicySpec, State
from ..stream import PREDICT, UPDATE, BatchLearner, Draws, Snapshot, Update
from .evidence import SampledGaussian, needs_sampling
from .fit import Fit, Problem, check_globals
from .handler import Program, isolated
from .predictive import log_predictive
from .sites import Gaussian
from .structure import Structure, discover
from .supports import encode
from .survey import survey

ROUNDS = 5  # at most this many fits of one batch, while ρ settles


class Belief(NamedTuple):
    """All that has been learned. `state` has the stand-in for p_0 where `posterior` has p_0 itself."""

    structure: Structure
    state: State
    posterior: Gaussian


class StreamingSVI(BatchLearner):
    """Streaming variational inference with forgetting, for a Pyro model with continuous latents.

    Latent sites inside the data plate are local: fitted afresh for each batch. The others are global:
    they keep a mean-field Gaussian posterior in unconstrained space, and each has its own ρ.

    Args:
        model: A Pyro model that takes one batch as its arguments.
        forgetting: "learned", "none", ρ per row, "pvb", "hpp", "mhpp" or a policy object.
        seed: Keys all randomness, together with the number of rows seen.
        plate: The name of the data plate, if it cannot be told from the batch's length.
        steps: The most evaluations of the ELBO in one fit. A fit stops when it has converged.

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
    ) -> None:
        if not callable(model):
            raise InputError(f"model must be a Pyro model, which is a function, not {type(model).__name__}")
        if not isinstance(plate, str | None):
            raise InputError(f"plate must be the name of a plate, not {plate!r}")
        super().__init__(forgetting, seed)
        self._model, self._plate, self._steps = model, plate, whole(steps, "steps", 2)
        self._belief: Belief | None = None

    @staticmethod
    def _new_lock() -> Any:
        """A lock of its own beside Pyro's could deadlock, where one stream's model reads another stream."""
        return PYRO

    @property
    @locked
    def parts(self) -> list[str]:
        """The global sites. Like `posterior()`, it is empty until a first batch has shown them."""
        return list(self._belief.structure.layout.shapes) if self._belief else []

    @locked
    def log_predictive(self, *batch: Any, **keywords: Any) -> float:
        """The log predictive density of a batch: the sum over its rows, each given earlier batches alone."""
        rng = self._rng(PREDICT)
        with isolated(rng):
            belief, problem = self._prepare(Program.bind(self._model, batch, keywords), rng)
            return log_predictive(problem, belief.posterior, self._start(belief, rng), self._steps)

    @locked
    def update(self, *batch: Any, **keywords: Any) -> Update:
        """Forget, then learn from `model(*batch, **keywords)`. If that fails, nothing has changed."""
        rng = self._rng(UPDATE)
        with isolated(rng):
            belief, problem = self._prepare(Program.bind(self._model, batch, keywords), rng)
            self._belief, info, fit = self._learn(belief, problem, self._start(belief, rng))
        return self._record(problem.density.found.rows, info, problem.evaluations, fit.converged)

    def _draw(self, rng: np.random.Generator, count: int) -> Draws:
        if self._belief is None:
            return {}
        structure, _, (mean, precision) = self._belief
        noise = rng.standard_normal((count, len(mean)))
        if count >= 100:  # remove the Monte Carlo error of the first two moments
            noise = (noise - noise.mean(axis=0)) / noise.std(axis=0)
        values = structure.constrain(mean + noise / np.sqrt(precision))
        return {name: (structure.dims[name], values[name]) for name in values}

    def _prepare(self, program: Program, rng: np.random.Generator) -> tuple[Belief, Problem]:
        """Check the batch. Before the first update, the belief is the model's own prior."""
        if self._belief is None:
            found = survey(program, {}, self._plate)
            structure = discover(program, found)
            belief = Belief(structure, State(structure.family.prior), structure.prior)
            return belief, Problem(program, found, rng)
        structure = self._belief.structure
        found = survey(program, structure.layout.split(self._belief.posterior.mean), structure.plate)
        check_globals(found, self.parts)
        return self._belief, Problem(program, found._replace(globals=self.parts), rng)

    def _learn(self, belief: Belief, problem: Problem, start: Gaussian) -> tuple[Belief, Info, Fit]:
        """Fit under λ̂, choose ρ from the fit's Δλ, and repeat until the new λ̂ changes next to nothing."""
        family, rows = belief.structure.family, problem.density.found.rows
        weight, correction = self._policy.weight(rows), belief.structure.correction
        prior = self._policy.expect(family, belief.state, rows)
        precisions = slice(problem.size, None)
        for _ in range(ROUNDS):
            fit = problem.fit(Gaussian(*family.unpack(prior)), start, self._steps, weight, correction)
            delta, start = np.append(fit.shift, fit.curvature), fit.posterior
            judge = SampledGaussian(family, problem, fit) if needs_sampling(problem) else family
            state, info = self._policy.step(judge, belief.state, delta, rows)
            fitted, prior = prior + weight * delta, state.natural - weight * delta
            prior[precisions] = np.maximum(prior[precisions], family.prior[precisions])  # rounding
            if family.kl(state.natural, fitted).sum() < 0.05 + 0.002 * problem.size:
                break
        if not np.isfinite(state.natural).all():
            raise InputError("the fit to this batch is not finite")
        # Carry the last small change of λ̂ over to the fit, unless it would take much of a precision.
        natural = family.pack(*fit.posterior) + state.natural - fitted
        usable = (natural[precisions] > fit.posterior.precision / 2).all() or correction is None
        posterior = Gaussian(*family.unpack(natural)) if usable else fit.posterior
        return Belief(belief.structure, state, posterior), info, fit

    def _start(self, belief: Belief, rng: np.random.Generator) -> Gaussian:
        """The first fit starts narrow and off the prior's centre, a saddle point of mixtures and factors."""
        if self._belief:
            return belief.posterior
        mean, scale = belief.posterior.mean, np.minimum(belief.posterior.precision**-0.5, 1)
        return Gaussian(mean + 0.3 * scale * rng.standard_normal(len(scale)), (0.1 * scale) ** -2)

    def _snapshot(self) -> Snapshot:
        facts: dict[str, Any] = {"settings": {"plate": self._plate, "steps": self._steps}}
        if self._belief is None:
            return facts, {}
        structure, state, posterior = self._belief
        arrays = state._asdict() | {"prior": np.stack(structure.prior), "posterior": np.stack(posterior)}
        return facts | {"structure": structure.describe()}, arrays

    def _code(self) -> dict[str, Any]:
        supports = self._belief.structure.supports if self._belief else {}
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
        if self._belief:
            self._belief.structure.supports.update(code.get("supports", {}))
        return self

    def _resume(self, facts: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        if "structure" in facts:
            structure = Structure.described(facts["structure"], Gaussian(*arrays["prior"]))
            state = State(*(arrays[name] for name in State._fields))
            self._belief = Belief(structure, state, Gaussian(*arrays["posterior"]))
