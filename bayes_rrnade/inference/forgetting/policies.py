"""The policies that Masegosa et al. (2017) compare: a fixed ρ, population VB, hierarchical power priors."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...errors import InputError
from .base import TAIL, Family, Info, Policy, Rows, State, power_prior, rows_by_group


@dataclass(frozen=True)
class Fixed(Policy):
    """The same ρ for ever, `per` "row" or "batch". ρ = 1 is streaming variational Bayes."""

    rho: float = 1.0
    per: str = "row"
    name: ClassVar[str] = "fixed"

    def __post_init__(self) -> None:
        self._check("rho", 0, 1)
        if self.per not in ("row", "batch"):
            raise InputError(f"forgetting: per must be 'row' or 'batch', not {self.per!r}")

    def _factor(self, rows: np.ndarray) -> np.ndarray:
        return self.rho ** (rows if self.per == "row" else np.sign(rows))

    def expect(self, family: Family, state: State, rows: Rows) -> np.ndarray:
        return power_prior(family, state.natural, self._factor(rows_by_group(family, rows)))

    def step(self, family: Family, state: State, delta: np.ndarray, rows: Rows) -> tuple[State, Info]:
        rows = rows_by_group(family, rows)
        rho, each = self._factor(rows), np.where(rows > 0, self.rho, 1.0)
        info = Info(rho, each, each, each) if self.per == "row" else Info.of_batch(rho, rho, rho, rows)
        return State(self.expect(family, state, rows) + delta), info


@dataclass(frozen=True)
class PVB(Policy):
    """Population VB: λ_t = (1-ν)·λ_{t-1} + ν·(λ_0 + M/B·Δλ) for a batch of B rows.

    ν is `rate`, per batch. M is `population`, in rows; None stands for B.
    """

    rate: float = 0.01
    population: float | None = 10_000.0
    name: ClassVar[str] = "pvb"

    def __post_init__(self) -> None:
        self._check("rate", 1e-12, 1)
        if self.population is not None:
            self._check("population", 1, 1e18)

    def weight(self, rows: float) -> float:
        return self.rate * (1.0 if self.population is None or rows == 0 else self.population / rows)

    def expect(self, family: Family, state: State, rows: Rows) -> np.ndarray:
        return Fixed(1 - self.rate, "batch").expect(family, state, rows)

    def step(self, family: Family, state: State, delta: np.ndarray, rows: Rows) -> tuple[State, Info]:
        weights = np.array([self.weight(count) for count in rows_by_group(family, rows)])
        return Fixed(1 - self.rate, "batch").step(family, state, weights[family.group] * delta, rows)


@dataclass(frozen=True)
class HPP(Policy):
    """The hierarchical power prior: q(ρ) ∝ exp(ωρ) on [0, 1], with one ρ per group if `multiple`.

    From ω = -γ, repeat up to `iterations` times:

        λ_t = λ̂(E[ρ]) + Δλ,        ω = KL(q_t ‖ p_0) - KL(q_t ‖ q_{t-1}) - γ
    """

    multiple: bool = False
    gamma: float = 0.1
    iterations: int = 10
    name: ClassVar[str] = "hpp"
    infers: ClassVar[bool] = True

    @property
    def by_part(self) -> bool:
        return self.multiple

    def __post_init__(self) -> None:
        self._check("gamma", -1e12, 1e12)
        if not isinstance(self.multiple, bool):
            raise InputError(f"forgetting: multiple must be True or False, not {self.multiple!r}")
        if not isinstance(self.iterations, int) or self.iterations < 1:
            raise InputError(f"forgetting: iterations must be a positive integer, not {self.iterations!r}")

    def step(self, family: Family, state: State, delta: np.ndarray, rows: Rows) -> tuple[State, Info]:
        rows = rows_by_group(family, rows)
        omega = np.full(family.groups, -self.gamma)
        rho = np.where(rows > 0, expected_rho(omega), 1.0)
        for _ in range(self.iterations):
            natural = power_prior(family, state.natural, rho) + delta
            gain = (family.kl(natural, family.prior) - family.kl(natural, state.natural)) * (rows > 0)
            omega = (gain if self.multiple else np.full(family.groups, gain.sum())) - self.gamma
            last, rho = rho, np.where(rows > 0, expected_rho(omega), 1.0)
            if np.all(np.abs(rho - last) <= 1e-3 * np.minimum(rho, 1 - rho)):
                break
        info = Info.of_batch(rho, rho_quantile(omega, TAIL), rho_quantile(omega, 1 - TAIL), rows)
        return State(power_prior(family, state.natural, rho) + delta), info


def expected_rho(omega: np.ndarray | float) -> np.ndarray:
    """E[ρ] = 1/(1 - e^-ω) - 1/ω under q(ρ) ∝ exp(ωρ) on [0, 1], without overflow or cancellation."""
    size = np.abs(omega)
    far, near = np.maximum(size, 0.01), np.minimum(size, 0.01)
    low = np.where(size < 0.01, 0.5 - near / 12 + near**3 / 720, 1 / far + np.exp(-far) / np.expm1(-far))
    return np.where(np.asarray(omega) > 0, 1 - low, low)


def rho_quantile(omega: np.ndarray, level: float) -> np.ndarray:
    """The quantile of q(ρ) ∝ exp(ωρ), measured from the end at which the mass lies."""
    size = np.maximum(np.abs(omega), 1e-12)
    distance = -np.log1p(np.where(omega > 0, 1 - level, level) * np.expm1(-size)) / size
    return np.where(omega > 0, 1 - distance, distance)
