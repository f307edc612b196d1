"""When the kept rows are fitted again.

A refit is due when the rows have grown by a factor, for as long as that gains something, and when a member
has moved far enough for its old rows to have gone stale. Refits for movement must be paid for from a budget
that the updates earn, so they take a bounded share of the time.
"""

from typing import NamedTuple

import numpy as np

from ..gaussians import Normal

_GAIN = 0.05  # Nats that a refit should gain. A member's patience follows its last gain.
_PATIENCE = 0.5, 32.0  # The least and the most movement, in squared standard deviations a value.
_LEAP = 100.0  # Times a member's patience.
_RELUCTANCE = 8.0  # Times the budget for which the next refit must wait, if one has not settled.
_SAVINGS = 4.0  # Refits for which the budget may be saved up.


class Schedule(NamedTuple):
    anchor: np.ndarray  # (K, n) Each member's mean at its last refit.
    patience: np.ndarray  # (K,) The movement that calls for the next.
    rows: int = 0  # Of the stream.
    due: float = 2  # Its rows at the next refit for growth; 0 if there is to be none.
    budget: float = 0.0  # In the units of `Problem.work`.
    cost: float = 0.0  # Of the last refit.
    several_optima: bool = False

    @classmethod
    def at(cls, posterior: Normal, rows: int, several_optima: bool = False) -> "Schedule":
        patience = np.full(len(posterior.mean), 4 * _PATIENCE[0])
        return cls(posterior.mean, patience, rows, rows + 1, several_optima=several_optima)

    def after_update(self, rows: int, earned: float) -> "Schedule":
        most = max(_SAVINGS * self.cost, self.budget if self.cost else np.inf)
        return self._replace(rows=self.rows + rows, budget=min(self.budget + earned, most))

    @property
    def has_grown(self) -> bool:
        return 0 < self.due <= self.rows

    def movement(self, posterior: Normal) -> np.ndarray:
        return posterior.distance(self.anchor) / self.anchor.shape[1]

    def has_moved(self, posterior: Normal, influential: np.ndarray) -> np.ndarray:
        """After a leap, any member is refitted, and the budget may be overdrawn."""
        moved = self.movement(posterior) / self.patience
        leapt = (moved > _LEAP) & (self.budget >= -_SAVINGS * self.cost)
        return leapt | ((moved > 1) & influential & (self.budget >= self.cost))

    def given_up(self, cost: float) -> "Schedule":
        """After a refit that did not settle."""
        return self._replace(patience=_LEAP * self.patience, due=0, cost=_RELUCTANCE * cost)

    def after_refit(
        self, members: np.ndarray, before: Normal, after: Normal, cost: float, growth: float | None
    ) -> "Schedule":
        """From those `members`' posteriors. With a factor of `growth`, refits for growth never end."""
        gain, own = after.divergence(before), self._replace(anchor=self.anchor[members])
        anchor, patience = self.anchor.copy(), self.patience.copy()
        anchor[members] = after.mean
        aimed = own.movement(before) * np.sqrt(_GAIN / np.maximum(gain, 1e-12))
        patience[members] = np.clip(np.clip(aimed, patience[members] / 16, patience[members] * 4), *_PATIENCE)
        due = self.due
        if self.has_grown:
            due = self.rows * (growth or 2 * (gain.max() > _GAIN / 2))
        budget = self.budget if self.has_grown else self.budget - cost
        return Schedule(
            anchor, patience, self.rows, float(due), budget, cost, self.several_optima and due > 0
        )
