"""What all models that learn batch by batch under a power prior have in common."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from .. import checkpoint
from ..errors import CheckpointError
from . import arviz_export
from .checks import whole
from .forgetting import History, Info, PolicySpec, resolve

if TYPE_CHECKING:
    import pandas as pd

UPDATE, PREDICT, DRAW = range(3)  # what a random generator is for
Snapshot = tuple[dict[str, Any], dict[str, np.ndarray]]


class Update(NamedTuple):
    """What one update did."""

    rows: int
    rho: dict[str, float]  # per row, for each part of the model
    steps: int  # passes over the batch
    converged: bool


class Stream(ABC):
    """Subclasses add `log_predictive(*batch)` and `update(*batch)`. Only `update` changes anything."""

    def __init__(self, forgetting: PolicySpec, seed: int) -> None:
        self.policy, self.seed, self.rows = resolve(forgetting), whole(seed, "seed", 0), 0
        self._history = History()

    @property
    @abstractmethod
    def parts(self) -> list[str]:
        """The parts of the model, which can each have a ρ of their own."""

    @abstractmethod
    def _draw(self, rng: np.random.Generator, count: int) -> dict[str, tuple[list[str], np.ndarray]]:
        """Each parameter's axis names and its draws from the posterior, (count, ...)."""

    @abstractmethod
    def _snapshot(self) -> Snapshot:
        """JSON values, with the constructor's own keywords as "settings", and the learned arrays."""

    @abstractmethod
    def _resume(self, facts: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        """Take over what `_snapshot` returned."""

    def posterior(self, draws: int = 1000) -> dict[str, np.ndarray]:
        """Draws of each global parameter, (draws, ...), in its own support."""
        drawn = self._draw(self._rng(DRAW), whole(draws, "draws", 1))
        return {name: values for name, (_, values) in drawn.items()}

    @property
    def forgetting(self) -> "pd.DataFrame":
        """ρ per row for each part over the latest batches: row, part, mean, lower, upper, memory."""
        return self._history.frame(self.parts)

    def to_arviz(self, draws: int = 1000) -> Any:
        """The groups `posterior` and `forgetting`, for ArviZ."""
        drawn = self._draw(self._rng(DRAW), whole(draws, "draws", 1))
        posterior = {name: arviz_export.as_draws(values, dims) for name, (dims, values) in drawn.items()}
        return arviz_export.export(
            {"posterior": posterior, "forgetting": arviz_export.forgetting_group(self.forgetting)}
        )

    def save(self, path: checkpoint.StrPath) -> None:
        """Write a checkpoint, atomically and without pickle. The class's `load` resumes it exactly."""
        facts, arrays = self._snapshot()
        facts |= {"forgetting": self.policy.describe(), "seed": self.seed, "rows": self.rows}
        arrays |= {"history.rows": self._history.rows, "history.values": self._history.values}
        checkpoint.write(path, checkpoint.Checkpoint(type(self).__name__, facts, arrays))

    @classmethod
    def _load(cls, path: checkpoint.StrPath, **code: Any) -> Self:
        kind, facts, arrays, _ = checkpoint.read(path)
        if kind != cls.__name__:
            raise CheckpointError(f"{path} holds a {kind}, not a {cls.__name__}")
        try:
            stream = cls(forgetting=facts["forgetting"], seed=facts["seed"], **facts["settings"], **code)
            stream.rows, stream._history = (
                facts["rows"],
                History(arrays["history.rows"], arrays["history.values"]),
            )
            stream._resume(facts, arrays)
        except (KeyError, TypeError) as error:
            raise CheckpointError(f"{path} does not hold a whole {kind}: {error}") from None
        return stream

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.rows, purpose])

    def _record(self, rows: int, info: Info, steps: int, converged: bool) -> Update:
        self._history = self._history.add(self.rows + rows - 1, info)
        self.rows += rows
        return Update(rows, dict(zip(self.parts, info.mean.tolist(), strict=True)), steps, converged)
