"""What every policy shares. Shapes: N natural parameters in G groups; K filters."""

from abc import ABC, abstractmethod
from dataclasses import asdict, dataclass
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np

from ...errors import InputError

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


class State(NamedTuple):
    """A belief. `State(family.prior)` starts a stream; only `Learned` fills the last three fields."""

    natural: np.ndarray  # (N,)
    filters: np.ndarray = np.empty((0, 0))  # one belief for each γ, (K, N)
    sizes: np.ndarray = np.empty((0, 0))  # the discounted number of rows that each holds, (K, G)
    weights: np.ndarray = np.empty((0, 0))  # the posterior of γ, (K, G)


class Info(NamedTuple):
    """What a step chose, per group (G,). `rho` is for the whole batch; the others are per row."""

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
        root = np.divide(1, rows, out=np.zeros(len(rows)), where=rows > 0)
        return cls(rho, rho**root, np.minimum(lower, rho) ** root, np.maximum(upper, rho) ** root)


@dataclass(frozen=True)
class Policy(ABC):
    """An immutable rule for ρ. All that changes over a stream is in the `State`."""

    name: ClassVar[str]
    infers: ClassVar[bool] = False  # Whether ρ depends on the batch.

    @property
    def by_part(self) -> bool:
        """Whether each part has a ρ of its own."""
        return False

    @abstractmethod
    def step(self, family: Family, state: State, delta: np.ndarray, rows: Rows) -> tuple[State, Info]:
        """Forget, then add a batch whose Δλ is `delta` (N,). A group without rows forgets nothing.

        The step is pure. Where Δλ depends on the result, as with latent variables, call it again
        from the same state until the two agree.
        """

    def expect(self, family: Family, state: State, rows: Rows) -> np.ndarray:
        """A first guess at λ̂, before the batch is seen: (N,)."""
        return state.natural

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


def rows_by_group(family: Family, rows: Rows) -> np.ndarray:
    return np.broadcast_to(np.asarray(rows, dtype=float), (family.groups,))
