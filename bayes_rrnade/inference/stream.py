"""What all models that learn batch by batch under a power prior have in common."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from . import arviz_export
from .checks import whole
from .forgetting import History, Info, PolicySpec, resolve

if TYPE_CHECKING:
    import pandas as pd

UPDATE, PREDICT, DRAW = range(3)  # what a random generator is for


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

    def _rng(self, purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.rows, purpose])

    def _record(self, rows: int, info: Info, steps: int, converged: bool) -> Update:
        self._history = self._history.add(self.rows + rows - 1, info)
        self.rows += rows
        return Update(rows, dict(zip(self.parts, info.mean.tolist(), strict=True)), steps, converged)
