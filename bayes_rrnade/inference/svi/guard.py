"""What keeps one absurd row, or an outage of constant rows, from wrecking a stream.

Both are measured from the best log density that a row has had, for each of its values.
"""

from typing import NamedTuple

import numpy as np

from ..gaussians import Normal
from .findings import Survey
from .problem import Problem

# Nats above that: a scale may shrink a millionfold. Constant rows would take it to zero.
_CEILING = 14.0
_RISE = 3.0  # The best rises by at most so many nats as the batches grow by a factor of e.
_WILD = 5e4  # Nats below it: 300 standard deviations.
_MOST_WILD = 4  # Rows, in batches that follow each other. More are a change.
_DRAWS, _EXPLAINED = 64, 0.01  # A row is not wild if one of so many draws leaves only this share of its loss.


class Guard(NamedTuple):
    best: float = 0.0
    batches: int = 0
    wild: int = 0  # Rows since the last batch that had none.

    def ceiling(self, found: Survey) -> float:
        return self.best + _CEILING if self.batches and not found.bounded else np.inf

    def wild_rows(self, problem: Problem, posterior: Normal) -> np.ndarray:
        """Flags for the rows that no value near any member's `posterior` comes near explaining."""
        found = problem.densities[-1].found
        widths = np.maximum(found.widths, 1)
        loss = self.best * widths - found.scores
        if not self.batches or not (wild := loss > _WILD * widths).any():
            return np.zeros(len(loss), bool)
        noise = problem.rng.standard_normal((_DRAWS, problem.size + problem.locals))
        local = np.broadcast_to(noise[:, problem.size :], (problem.members, _DRAWS, problem.locals))
        points = np.concatenate([posterior.draw(noise[:, : problem.size]), local], axis=2)
        drawn = problem.unvectorised_if_need_be(lambda: problem.by_row(points, forwards=True))
        explained = self.best * widths - drawn < np.maximum(_EXPLAINED * loss, _WILD * widths)
        return wild & ~explained.any(axis=(0, 1))

    def sets_aside(self, wild: np.ndarray) -> bool:
        return 0 < wild.sum() <= _MOST_WILD - self.wild

    def after(self, best_row: float, wild: np.ndarray) -> "Guard":
        run = self.wild + int(wild.sum()) if wild.any() else 0
        if not np.isfinite(best_row):
            return self._replace(wild=run)
        best = min(max(self.best, best_row), self.best + _RISE / self.batches) if self.batches else best_row
        return Guard(float(best), self.batches + 1, run)
