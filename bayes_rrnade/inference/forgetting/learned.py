"""Learned forgetting: a hierarchical power prior whose top level is learned from prediction.

For each group of parameters, and each batch of B rows:

    1 - ρ ~ TruncatedExponential(γ) on [0, 1], and the batch keeps ρ^B;   or, with a small chance, it jumps:
    what it keeps is uniform on [0, 1], or nothing

The evidence of one batch cannot choose γ. Real rows miss a model together, so wiping the memory explains the
batch in hand best, and predicts the next one badly. So each γ is a *member* with a belief of its own, and
the members are weighed by how they predict rows that they have not seen:

- The first, *adaptive* member gives each group the γ under which that group has predicted best. It infers ρ
  from the batch's evidence, A(λ̂ + Δλ) - A(λ̂), tempered by how surprising batches usually are, and may jump.
- The *steady* members, one for each γ, keep the prior mean of ρ^B.

Shapes: M members, G groups, J values of ρ.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...errors import InputError
from .base import TAIL, Choice, Family, Info, Outcome, Policy, Record, number
from .weighing import Odds, Shares, running_mean, to_the_first

BLOCK = 16  # γ is stated for so many rows. A steady member remembers about BLOCK·γ rows, and the last batch.
NEVER = 1e9  # The γ at which nothing is forgotten.
_LONG = 1024.0  # What a longer memory counts as, in a geometric mean of γ.
MOST_SWITCHING = 0.1  # a batch, however long
_LEVELS = (np.arange(8) + 0.5) / 8  # The quantiles of ρ that stand for its prior.
# What a jump keeps, with its chance: one time in ten nothing, and else uniform, in cells that narrow to 0.
_EDGES = np.append(0, np.geomspace(1e-4, 1, 9))
_KEPT, _KEPT_CHANCE = np.append(0, (_EDGES[1:] + _EDGES[:-1]) / 2), np.append(0.1, 0.9 * np.diff(_EDGES))
_ADOPTED = 0.9  # Of the shares, what moves to the first member if the belief is its own.
_USUAL_SURPRISE = 0.5  # Nats, of a batch from a model that is true.
_SURPRISE_RATE = 0.1  # a batch


@dataclass(frozen=True)
class Learned(Policy):
    """ρ and its prior are inferred per group. `switching` is the chance per row of a jump, and of a new γ."""

    gammas: tuple[float, ...] = (0.06, 0.2, 0.6, 1.7, 5.0, 16.0, 64.0, 256.0, NEVER)
    switching: float = 0.0001
    name: ClassVar[str] = "learned"
    infers: ClassVar[bool] = True

    @property
    def by_part(self) -> bool:
        return True

    def __post_init__(self) -> None:
        self._check("switching", 1e-12, 1)
        if not isinstance(self.gammas, tuple | list) or not self.gammas:
            raise InputError(f"forgetting: gammas must be a list of numbers, not {self.gammas!r}")
        object.__setattr__(self, "gammas", tuple(number(g, "each gamma", 1e-3, NEVER) for g in self.gammas))

    def start(self, groups: int) -> Record:
        members = 1 + len(self.gammas)
        odds = Odds.favouring_the_first(members, 1), Odds.favouring_the_first(len(self.gammas), groups)
        return _record(Shares.favouring_the_first(members), *odds, np.zeros(groups), False)

    def adopt(self, groups: int) -> Record:
        record = self.start(groups)
        shares = Shares(to_the_first(record.notes["by_expert"], _ADOPTED), record.notes["experts"])
        return record._replace(shares=shares.mixed, notes=record.notes | shares._asdict())

    def _gammas(self, record: Record) -> np.ndarray:
        """(M, G). The adaptive member's is the largest while that is likely, and else a geometric mean."""
        steady, odds = np.sort(self.gammas)[::-1, None], record.notes["gammas"]
        mean = np.exp((odds * np.log(np.minimum(steady, _LONG))).sum(axis=0))
        return np.vstack([np.where(odds[0] > 0.5, steady[0], mean), steady + 0 * mean])

    def _chance(self, rows: np.ndarray) -> np.ndarray:
        return np.minimum(1 - (1 - self.switching) ** rows, MOST_SWITCHING)

    def temperature(self, record: Record) -> np.ndarray:
        return np.maximum(record.notes["surprise"] / _USUAL_SURPRISE, 1)

    def expected(self, record: Record, rows: np.ndarray) -> Info:
        return prior_rho(self._gammas(record), rows)

    def infer(
        self, record: Record, family: Family, natural: np.ndarray, delta: np.ndarray, rows: np.ndarray
    ) -> Choice:
        """Whichever is likelier decides: a jump, with the median of what it keeps, or none, with the mean."""
        count, chance = len(_LEVELS), self._chance(rows)
        usual = rho_quantiles(self._gammas(record)[0], rows, _LEVELS)
        grid = np.concatenate([usual, _KEPT[:, None] + 0 * rows])
        prior = np.concatenate(
            [(1 - chance[None]).repeat(count, axis=0) / count, _KEPT_CHANCE[:, None] * chance]
        )
        evidence = np.minimum(np.fmax(family.evidence(natural, delta, grid), -1e300), 1e300) * (rows > 0)
        mass = prior * np.exp((evidence - evidence.max(axis=0)) / self.temperature(record))
        mass /= mass.sum(axis=0)
        staying, jumping = mass[:count], mass[count:]
        mean = 1 - (staying * (1 - usual)).sum(axis=0) / (staying.sum(axis=0) + 1e-300)
        median = _KEPT[(jumping.cumsum(axis=0) < jumping.sum(axis=0) / 2).sum(axis=0)]
        jumped, (lower, upper) = (jumping.sum(axis=0) > 0.5) & (median < mean), _interval(grid, mass)
        info = Info.of_batch(np.where(jumped, median, mean), lower, upper, rows)
        return Choice(info, jumped, evidence.max(axis=0) - evidence[count - 1])

    def judged(self, record: Record, outcome: Outcome, rows: np.ndarray) -> Record:
        if outcome.choice is None:
            return record
        notes, jumped, most = record.notes, bool(outcome.choice.jumped.any()), rows.max(keepdims=True)
        shares = Shares(notes["by_expert"], notes["experts"]).after(outcome.scores, self._chance(most)[0])
        odds, gammas = Odds(record.odds[:, None], notes["lag"]), Odds(notes["gammas"], notes["gammas_lag"])
        if notes["jumped"][0] or not jumped:  # No member could foresee a jump. The next batch judges it.
            odds = odds.after(outcome.scores.sum(axis=1, keepdims=True), most, self._chance(most))
            gammas = gammas.after(
                _by_gamma(outcome, gammas.odds.argmax(axis=0), rows), rows, self._chance(rows)
            )
        if jumped:
            odds, shares = odds._replace(odds=to_the_first(odds.odds.T, shares.trust).T), shares.after_jump()
        rate = _SURPRISE_RATE * (rows > 0)
        surprise = running_mean(notes["surprise"], outcome.choice.surprise, rate, _USUAL_SURPRISE)
        return _record(shares, odds, gammas, surprise, jumped)


def _by_gamma(outcome: Outcome, likeliest: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """(γ, G): what each group would have gained under each steady member, over the adaptive one.

    Where the groups' gains do not add up to the member's, they mean little, so the gap counts against each.
    A group's `likeliest` γ loses nothing: the adaptive member has it, and may be ahead only by its jumps.
    """
    gains, totals = outcome.by_group[1:] - outcome.by_group[0], outcome.scores.sum(axis=1)
    gap = np.abs(totals[1:] - totals[0] - gains @ (rows > 0))
    gains = gains - gap[:, None] / max(np.count_nonzero(rows), 1)
    return np.where(np.arange(len(gains))[:, None] == likeliest, np.maximum(gains, 0), gains)


def _record(shares: Shares, odds: Odds, gammas: Odds, surprise: np.ndarray, jumped: bool) -> Record:
    notes = {"lag": odds.lag, "gammas": gammas.odds, "gammas_lag": gammas.lag, "surprise": surprise}
    return Record(shares.mixed, odds.odds[:, 0], notes | shares._asdict() | {"jumped": np.array([jumped])})


def prior_rho(gammas: np.ndarray, rows: np.ndarray) -> Info:
    """What a batch is expected to keep, under each γ (M, G)."""
    rho = rho_quantiles(gammas, rows, np.append([TAIL, 1 - TAIL], _LEVELS))
    return Info.of_batch(rho[2:].mean(axis=0), rho[0], rho[1], rows)


def rho_quantiles(gammas: np.ndarray, rows: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Of what a batch of so many rows keeps, under each γ: (..., G) -> (levels, ..., G)."""
    lost = -np.log1p(np.multiply.outer(1 - levels, np.expm1(-BLOCK * gammas))) / (BLOCK * gammas)
    return np.where(gammas < NEVER, (1 - lost) ** rows, 1.0)


def _interval(grid: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Lower and upper quantiles of ρ from the masses at its grid: (J, G) -> (2, G)."""
    order, groups = grid.argsort(axis=0), np.arange(grid.shape[1])
    below = mass[order, groups].cumsum(axis=0) < np.array([TAIL, 1 - TAIL])[:, None, None]
    return grid[order[below.sum(axis=1), groups], groups]
