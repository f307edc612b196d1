"""The policies that Masegosa et al. (2017) compare: a fixed ρ, population VB, hierarchical power priors."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...errors import InputError
from .base import TAIL, Choice, Family, Info, Outcome, Policy, Record, power_prior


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

    def expected(self, record: Record, rows: np.ndarray) -> Info:
        rows, each = rows[None], np.where(rows[None] > 0, self.rho, 1.0)
        return (
            Info(self.rho**rows, each, each, each)
            if self.per == "row"
            else Info.of_batch(each, each, each, rows)
        )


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

    def expected(self, record: Record, rows: np.ndarray) -> Info:
        return Fixed(1 - self.rate, "batch").expected(record, rows)


@dataclass(frozen=True)
class HPP(Policy):
    """The hierarchical power prior: q(ρ) ∝ exp(ωρ) on [0, 1], with one ρ per group if `multiple`.

    From ω = -γ, repeat up to `iterations` times:

        λ_t = λ̂(E[ρ]) + Δλ,        ω = KL(q_t ‖ p_0) - KL(q_t ‖ q_{t-1}) - γ

    Before a batch is seen, it expects the median ρ of the last three, which one jump does not move.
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

    def start(self, groups: int) -> Record:
        return super().start(groups)._replace(notes={"recent": np.ones((3, groups))})

    def expected(self, record: Record, rows: np.ndarray) -> Info:
        each = np.where(rows > 0, np.median(record.notes["recent"], axis=0), 1.0)[None]
        return Info(each**rows, each, each, each)

    def judged(self, record: Record, outcome: Outcome, rows: np.ndarray) -> Record:
        if outcome.choice is None:
            return record
        recent = record.notes["recent"]
        later = np.vstack([recent[1:], outcome.choice.info.mean])
        return record._replace(notes={"recent": np.where(rows > 0, later, recent)})

    def infer(
        self, record: Record, family: Family, natural: np.ndarray, delta: np.ndarray, rows: np.ndarray
    ) -> Choice:
        omega = np.full(family.groups, -self.gamma)
        rho = np.where(rows > 0, expected_rho(omega), 1.0)
        for _ in range(self.iterations):
            after = power_prior(family, natural, rho) + delta
            gain = (family.kl(after, family.prior) - family.kl(after, natural)) * (rows > 0)
            omega = (gain if self.multiple else np.full(family.groups, gain.sum())) - self.gamma
            last, rho = rho, np.where(rows > 0, expected_rho(omega), 1.0)
            if np.all(np.abs(rho - last) <= 1e-3 * np.minimum(rho, 1 - rho)):
                break
        info = Info.of_batch(rho, rho_quantile(omega, TAIL), rho_quantile(omega, 1 - TAIL), rows)
        return Choice(info, rho < 0.5, np.zeros(len(rows)))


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
