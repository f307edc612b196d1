"""What every policy shares. Shapes: N natural parameters in G groups; M members."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from ...checkpoint.aliases import old_names
from ...errors import InputError

__getattr__ = old_names(__name__)
TAIL = 0.05  # intervals of ρ leave this much out on each side
Rows = float | np.ndarray  # rows in a batch: one number, or one per group (G,)


class Family(Protocol):
    """An exponential family whose natural parameters fall into independent groups."""

    prior: np.ndarray  # λ_0, (N,) float64
    group: np.ndarray  # each entry's group, (N,) integers from 0
    groups: int

    @abstractmethod
    def log_normaliser(self, natural: np.ndarray) -> np.ndarray:
        """A(λ) per group, up to a constant: (..., N) -> (..., G)."""

    @abstractmethod
    def kl(self, natural: np.ndarray, other: np.ndarray) -> np.ndarray:
        """KL(q_natural ‖ q_other) per group: (N,), (N,) -> (G,)."""

    def evidence(self, natural: np.ndarray, delta: np.ndarray, rho: np.ndarray) -> np.ndarray:
        """log p(batch | ρ) = A(λ̂ + Δλ) - A(λ̂) + constant, at each ρ of a grid: (J, G) -> (J, G)."""
        priors = power_prior(self, natural, rho)
        return self.log_normaliser(priors + delta) - self.log_normaliser(priors)


class Record(NamedTuple):
    """What a policy has learned of a stream. Only `Learned` has more than one member."""

    shares: np.ndarray  # (M,) The members' weights in predictions.
    odds: np.ndarray  # (M,) The probability that each is the one that predicts best.
    notes: dict[str, np.ndarray]  # The policy's own.

    @property
    def leader(self) -> int:
        """The member whose belief is the posterior."""
        return int(self.odds.argmax())

    def arrays(self) -> dict[str, np.ndarray]:
        return {"shares": self.shares, "odds": self.odds, **self.notes}

    @classmethod
    def of_arrays(cls, arrays: Mapping[str, np.ndarray]) -> "Record":
        notes = dict(arrays)
        return cls(notes.pop("shares"), notes.pop("odds"), notes)


class Info(NamedTuple):
    """ρ per group, (G,) or for each member (M, G). `rho` is for the whole batch; the others are per row."""

    rho: np.ndarray
    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @property
    def memory(self) -> np.ndarray:
        """1 / (1-ρ), in rows; infinite where nothing is forgotten."""
        with np.errstate(divide="ignore"):
            return 1 / (1 - self.mean)

    @classmethod
    def of_batch(cls, rho: np.ndarray, lower: np.ndarray, upper: np.ndarray, rows: np.ndarray) -> "Info":
        """Spread a batch's factors over its rows: ρ_row = ρ^(1/rows). Groups without rows report 1."""
        root = np.divide(1, rows, out=np.zeros(rows.shape), where=rows > 0)
        return cls(rho, rho**root, np.minimum(lower, rho) ** root, np.maximum(upper, rho) ** root)


class Choice(NamedTuple):
    """What the first member has inferred from a batch, per group (G,)."""

    info: Info
    jumped: np.ndarray  # Whether the batch shows a break with the past.
    surprise: np.ndarray  # Nats by which some ρ would explain it better than keeping everything.


class Outcome(NamedTuple):
    """How the members fared on a batch."""

    scores: np.ndarray  # (M, rows) Each row's log density, predicted before the batch was learned.
    by_group: np.ndarray  # (M, G) Each group's part in that, up to a constant for the group.
    choice: Choice | None = None  # None if the first member has kept what it expected to.

    @classmethod
    def even(cls, record: Record, groups: int) -> "Outcome":
        """Of a batch that says nothing of who predicts best."""
        return cls(np.zeros((len(record.odds), 1)), np.zeros((len(record.odds), groups)))

    def info(self, member: int, expected: Info) -> Info:
        """The ρ that one member has used, given what all had `expected`."""
        return self.choice.info if self.choice and member == 0 else Info(*(each[member] for each in expected))


@dataclass(frozen=True)
class Policy(ABC):
    """An immutable rule for ρ, for each of the members that it keeps. All that changes is in the `Record`.

    A learner predicts under `expected`, lets the first member `infer` its ρ from the batch, and
    updates each member under its own ρ. Then the record is `judged`. A group without rows forgets nothing.
    """

    name: ClassVar[str]
    infers: ClassVar[bool] = False  # Whether the first member's ρ depends on the batch.

    @property
    def by_part(self) -> bool:
        """Whether each part has a ρ of its own."""
        return False

    def temperature(self, record: Record) -> np.ndarray:
        """(G,) or (1,): by how much `infer` divides a batch's evidence."""
        return np.ones(1)

    def start(self, groups: int) -> Record:
        return Record(np.ones(1), np.ones(1), {})

    def adopt(self, groups: int) -> Record:
        """The record of members that all begin from one belief, which has been learned without them."""
        return self.start(groups)

    @abstractmethod
    def expected(self, record: Record, rows: np.ndarray) -> Info:
        """ρ (M, G) for a batch with so many rows in each group, before it is seen."""

    def infer(
        self, record: Record, family: Family, natural: np.ndarray, delta: np.ndarray, rows: np.ndarray
    ) -> Choice:
        """The first member's ρ in the light of a batch whose Δλ is `delta` (N,). Its belief is `natural`."""
        info = Info(*(each[0] for each in self.expected(record, rows)))
        return Choice(info, np.zeros(len(rows), bool), np.zeros(len(rows)))

    def judged(self, record: Record, outcome: Outcome, rows: np.ndarray) -> Record:
        return record

    def step(
        self, family: Family, natural: np.ndarray, delta: np.ndarray, rows: Rows
    ) -> tuple[np.ndarray, Info]:
        """Forget, then add a batch, for a policy whose choice rests on no record."""
        rows = np.broadcast_to(np.asarray(rows, dtype=float), (family.groups,))
        info = self.infer(self.start(family.groups), family, natural, delta, rows).info
        weights = np.array([self.weight(count) for count in rows])
        return power_prior(family, natural, info.rho) + weights[family.group] * delta, info

    def weight(self, rows: float) -> float:
        """How many times a batch counts: λ_t = λ̂ + weight·Δλ."""
        return 1.0

    def describe(self) -> dict[str, Any]:
        """The policy as JSON values, which `resolve` reads back."""
        settings = {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}
        return {"policy": self.name, **settings}

    def _check(self, field: str, low: float, high: float) -> None:
        """Refuse a setting outside [low, high], and keep it as a plain float."""
        object.__setattr__(self, field, number(getattr(self, field), field, low, high))


def number(value: Any, name: str, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high:
        raise InputError(f"forgetting: {name} must be a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def power_prior(family: Family, natural: np.ndarray, rho: np.ndarray) -> np.ndarray:
    """λ̂ = ρ·λ + (1-ρ)·λ_0 with one ρ a group: (..., N), (..., G) -> (..., N)."""
    kept = rho[..., family.group]
    return kept * natural + (1 - kept) * family.prior
