"""Learned forgetting for networks: a few members, each with a γ for hidden layers and one for the output."""

from dataclasses import dataclass

import numpy as np

from ..forgetting import Info, Outcome, Policy, Record
from ..forgetting.learned import MOST_SWITCHING, NEVER, prior_rho
from ..forgetting.weighing import Shares

# Features take long to learn, and what they mean may change quickly. A large network has the first two.
GAMMAS = np.array([(NEVER, NEVER), (600, 40), (200, 200), (60, 10)])


@dataclass(frozen=True)
class Layered(Policy):
    is_output: tuple[bool, ...]  # For each site.
    members: int
    switching: float

    def start(self, groups: int) -> Record:
        return _record(Shares.favouring_the_first(self.members))

    def expected(self, record: Record, rows: np.ndarray) -> Info:
        return prior_rho(GAMMAS[: self.members, np.array(self.is_output, int)], rows)

    def judged(self, record: Record, outcome: Outcome, rows: np.ndarray) -> Record:
        chance = min(1 - (1 - self.switching) ** rows.max(), MOST_SWITCHING)
        return _record(Shares(**record.notes).after(outcome.scores, chance))


def _record(shares: Shares) -> Record:
    return Record(shares.mixed, shares.mixed, shares._asdict())
