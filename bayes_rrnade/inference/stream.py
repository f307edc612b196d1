"""What all models that learn batch by batch under a power prior have in common."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .. import checkpoint
from ..stored import Stored
from ..threads import locked
from . import arviz_export
from .checks import whole
from .forgetting import History, Info, PolicySpec, resolve

if TYPE_CHECKING:
    import pandas as pd

UPDATE, PREDICT, DRAW = range(3)  # what a random generator is for
Snapshot = tuple[dict[str, Any], dict[str, np.ndarray]]
Draws = dict[str, tuple[list[str], np.ndarray]]


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def within(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The inverse of `under`."""
    return {name.removeprefix(f"{prefix}."): a for name, a in arrays.items() if name.startswith(f"{prefix}.")}


@dataclass(frozen=True)
class Update:
    """What one update did.

    Attributes:
        rows: In the batch.
        rho: Per row, for each part of the model.
        steps: Passes over the batch.
        converged: False if the fit ran out of steps.
        element_rho: Of a `StreamingSVI`: per row, for each element of each global site, in the site's
            unconstrained shape. It is 0 for one that jumped alone, and 1 for one that the batch left be.
    """

    rows: int
    rho: dict[str, float]
    steps: int
    converged: bool
    element_rho: dict[str, np.ndarray] = field(default_factory=dict, compare=False, repr=False)


class BatchLearner(Stored):
    """Subclasses add `log_predictive(*batch)` and `update(*batch)`. Only `update` changes anything."""

    def __init__(self, forgetting: PolicySpec, seed: int) -> None:
        self._policy, self._seed, self._rows = resolve(forgetting), whole(seed, "seed", 0), 0
        self._lock, self._history = self._new_lock(), History()

    @property
    @locked
    def rows_seen(self) -> int:
        """In all the batches that have been learned."""
        return self._rows

    @property
    @abstractmethod
    def parts(self) -> list[str]:
        """The parts of the model, which can each have a ρ of their own."""

    @abstractmethod
    def _draw(self, rng: np.random.Generator, count: int) -> Draws:
        """Each parameter's axis names and its draws from the posterior, (count, ...)."""

    @abstractmethod
    def _snapshot(self) -> Snapshot:
        """JSON values, with the constructor's own keywords as "settings", and the learned arrays."""

    @abstractmethod
    def _resume(self, facts: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        """Take over what `_snapshot` returned."""

    @locked
    def posterior(self, draws: int = 1000, seed: int | None = None) -> dict[str, np.ndarray]:
        """Draws of each global parameter, (draws, ...), in its own support. A new seed gives new draws."""
        drawn = self._draw(self._rng(DRAW, seed), whole(draws, "draws", 1))
        return {name: values for name, (_, values) in drawn.items()}

    @property
    @locked
    def forgetting(self) -> "pd.DataFrame":
        """ρ per row for each part over the latest batches: row, part, mean, lower, upper, memory."""
        return self._history.frame(self.parts)

    @locked
    def to_arviz(self, draws: int = 1000) -> Any:
        """The groups `posterior` and `forgetting`, for ArviZ."""
        return self._export(self._draw(self._rng(DRAW), whole(draws, "draws", 1)), {})

    def _export(self, drawn: Draws, more: Mapping[str, Mapping[str, arviz_export.Variable]]) -> Any:
        posterior = {name: arviz_export.as_draws(values, dims) for name, (dims, values) in drawn.items()}
        forgetting = arviz_export.forgetting_group(self.forgetting)
        return arviz_export.export({"posterior": posterior, "forgetting": forgetting, **more})

    def _to_checkpoint(self) -> checkpoint.Checkpoint:
        facts, arrays = self._snapshot()
        facts |= {"forgetting": self._policy.describe(), "seed": self._seed, "rows": self._rows}
        arrays |= {"history.rows": self._history.rows, "history.values": self._history.values}
        return checkpoint.Checkpoint(self._kind().__name__, facts, arrays)

    @classmethod
    def _from_checkpoint(cls, saved: checkpoint.Checkpoint, **code: Any) -> Self:
        facts, arrays = saved.facts, saved.arrays
        self = cls._built(facts, **code)
        self._rows, self._history = facts["rows"], History(arrays["history.rows"], arrays["history.values"])
        self._resume(facts, arrays)
        return self

    @classmethod
    def _built(cls, facts: dict[str, Any], **code: Any) -> Self:
        return cls(forgetting=facts["forgetting"], seed=facts["seed"], **facts["settings"], **code)

    def _rng(self, purpose: int, seed: int | None = None) -> np.random.Generator:
        own = [] if seed is None else [1 + whole(seed, "seed", 0)]
        return np.random.default_rng([self._seed, self._rows, purpose, *own])

    def _record(self, rows: int, info: Info, steps: int, converged: bool) -> Update:
        self._history = self._history.add(self._rows + rows - 1, info)
        self._rows += rows
        return Update(rows, dict(zip(self.parts, info.mean.tolist(), strict=True)), steps, converged)
