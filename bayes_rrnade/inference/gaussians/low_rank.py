"""A symmetric matrix diag(d) + UUᵀ, whose time and memory grow linearly in n. At rank 0 it is diagonal.

It has the methods of `Dense`, which documents them. Sums keep all directions; `at_least` and `as_precision`
cut them back to `rank`, and keep the diagonal of those that they drop.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from .dense import RIDGE, Dense

_NEGLIGIBLE = 1e-6  # A direction that adds less than this share to the diagonal's precision is dropped.
# The most and the narrowest gaps in ρ that part groups. Each costs a set of directions.
_CUTS, _GAP = 3, 0.01


class SymmetricRoot:
    """Λ = TᵀT with T = (I + B·diag(c)·Bᵀ)·√d, for orthonormal B. Row i of T stays close to element i."""

    def __init__(self, precision: "LowRank") -> None:
        self._scales = np.sqrt(precision.d)
        self.basis, self.gains = _principal(precision.u / self._scales[:, None])
        self.log_det = float(np.log(precision.d).sum() + np.log1p(self.gains).sum())

    def _power(self, x: np.ndarray, power: float) -> np.ndarray:
        return x + ((x @ self.basis) * ((1 + self.gains) ** power - 1)) @ self.basis.T

    def whiten(self, x: np.ndarray) -> np.ndarray:
        return self._power(x * self._scales, 0.5)

    def colour(self, noise: np.ndarray) -> np.ndarray:
        return self._power(noise, -0.5) / self._scales

    def solve(self, x: np.ndarray) -> np.ndarray:
        return self._power(x / self._scales, -1) / self._scales

    def variances(self, other: "LowRank", power: float = 0.5) -> np.ndarray:
        """From other⁻¹ = diag(1/d) - WWᵀ."""
        root, ratio = other.root, self._scales**2 / other.d
        lifted = self.basis * ((1 + self.gains) ** power - 1)
        crossed = (lifted @ ((self.basis.T * ratio) @ self.basis) * lifted).sum(axis=1)
        w = root.basis * np.sqrt(root.gains / (1 + root.gains)) * np.sqrt(ratio)[:, None]
        plain = ratio * (1 + 2 * (lifted * self.basis).sum(axis=1)) + crossed
        return np.maximum(plain - (self._power(w.T, power) ** 2).sum(axis=0), 1e-12 * plain)


def _principal(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The orthonormal directions (n, k) and the eigenvalues (k,) of columns·columnsᵀ, the largest first."""
    values, vectors = np.linalg.eigh(columns.T @ columns)
    kept = np.flatnonzero(values > max(_NEGLIGIBLE, 1e-13 * values.max(initial=0)))[::-1]
    return columns @ (vectors[:, kept] / np.sqrt(values[kept])), values[kept]


def _cuts(rho: np.ndarray) -> np.ndarray:
    """The tops of all groups but the last: below those that keep everything, and at the widest gaps."""
    levels = np.unique(rho[rho < 1])
    widest = np.argsort(np.diff(levels))[-_CUTS:]
    widest = np.sort(widest[np.diff(levels)[widest] > _GAP])
    return np.append(levels[widest], levels[-1:] if rho.max() >= 1 else [])


@dataclass(frozen=True, eq=False)
class LowRank:
    d: np.ndarray  # (n,)
    u: np.ndarray  # (n, any)
    rank: int

    @classmethod
    def of_dense(cls, dense: Dense, rank: int) -> Self:
        """Its positive part, with as much on the diagonal as a share of that allows."""
        diagonal = np.maximum(dense.diagonal(), 0)
        scales = np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
        values, vectors = np.linalg.eigh(dense.matrix / scales / scales[:, None] + np.diag(diagonal == 0))
        share = max(values.min(initial=1), 0)
        kept = values > share + _NEGLIGIBLE
        return cls(
            share * diagonal,
            np.sqrt(diagonal)[:, None] * vectors[:, kept] * np.sqrt(values[kept] - share),
            rank,
        )

    def dense(self) -> Dense:
        return Dense(np.diag(self.d) + self.u @ self.u.T)

    def of_diagonal(self, values: np.ndarray) -> Self:
        return replace(self, d=values, u=np.empty((len(values), 0)))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"diagonal": self.d, "directions": self.u}

    def __add__(self, other: Self) -> Self:
        return replace(self, d=self.d + other.d, u=np.hstack([self.u, other.u]))

    def __mul__(self, factor: float) -> Self:
        return replace(self, d=factor * self.d, u=np.sqrt(factor) * self.u)

    def plus(self, diagonal: np.ndarray) -> Self:
        return replace(self, d=self.d + diagonal)

    def times(self, x: np.ndarray) -> np.ndarray:
        return x * self.d + (x @ self.u) @ self.u.T

    def diagonal(self) -> np.ndarray:
        return self.d + (self.u**2).sum(axis=1)

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.diagonal()).all())

    def embedded(self, places: np.ndarray, size: int) -> Self:
        d, u = np.zeros(size), np.zeros((size, self.u.shape[1]))
        d[places], u[places] = self.d, self.u
        return replace(self, d=d, u=u)

    @cached_property
    def root(self) -> SymmetricRoot:
        return SymmetricRoot(self)

    def root_in(self, order: np.ndarray) -> SymmetricRoot:
        return self.root

    def sandwich(self, other: Self) -> np.ndarray:
        return self.d * self.root.variances(other, power=1)

    def _cut(self, d: np.ndarray) -> Self:
        if self.u.shape[1] <= self.rank:
            return replace(self, d=d)
        scales = np.sqrt(d)[:, None]
        basis, gains = _principal(self.u / scales)
        u = scales * basis * np.sqrt(gains)
        return replace(
            self, d=d + (u[:, self.rank :] ** 2).sum(axis=1), u=np.ascontiguousarray(u[:, : self.rank])
        )

    def trimmed(self) -> Self:
        return self._cut(self.d)

    def as_precision(self, near: Self, least: np.ndarray) -> Self:
        """The diagonal is noisy, so it is held to `least`, and to an eighth of `near`'s spread."""
        return self._cut(np.maximum(self.d, np.maximum(least, near.d / 64)))

    def at_least(self, least: np.ndarray, unit: Self) -> Self:
        return self._cut(np.maximum(self.d, least))

    def concave(self, slope: np.ndarray, unit: Self) -> Self:
        return replace(self, d=np.maximum(self.d, np.minimum(slope**2, -self.d)))

    def faded(
        self, rho: np.ndarray, order: np.ndarray, slope: np.ndarray, unit: Self
    ) -> tuple[Self, np.ndarray]:
        """A chain of single elements would not keep the rank, so its links are groups with much the same ρ.

        Those that keep most come first. The result is a sum of marginals: each adds what its last group keeps
        beyond the next one.
        """
        directions, pull, below, spent = [], np.zeros(len(rho)), 0.0, np.zeros(len(rho))
        own = np.maximum(self.d, 0) + RIDGE * unit.diagonal()
        for low, high in pairwise([-np.inf, *_cuts(rho), np.inf]):
            inside, level = rho > low, rho[(rho > low) & (rho <= high)].max()
            scaled = self.u[~inside] / own[~inside, None]
            values, vectors = np.linalg.eigh(self.u[~inside].T @ scaled)
            shrink = vectors / np.sqrt(1 + np.maximum(values, 0))
            u = self.u @ shrink * inside[:, None]
            directions.append(np.sqrt(max(level - below, 0)) * u)
            pull += (level - below) * (slope * inside - u @ (slope[~inside] @ scaled @ shrink))
            spent[inside], below = level, level
        return replace(self, d=rho * self.d, u=np.hstack(directions)), pull + (rho - spent) * slope

    def without(self, element: int) -> Self:
        row, own = self.u[element], self.d[element]
        whole = own + row @ row
        d, u = self.d.copy(), self.u - np.outer(self.u @ row, row) / (whole + np.sqrt(own * whole))
        d[element] = u[element] = 0
        return replace(self, d=d, u=u)

    def fitted(self, moves: np.ndarray, changes: np.ndarray) -> Self:
        """From (S, n) with S < n. It is exact for a rank up to 3S/4, and for a diagonal.

        Nearly low rank and nearly diagonal are both tried, and the one that leaves less unexplained is taken.
        """
        scales = np.sqrt((moves**2).mean(axis=0))
        x, y, count = moves / scales, changes * scales, len(moves)
        d = (x * y).mean(axis=0)
        if self.rank == 0:
            return self.of_diagonal(d / scales**2)
        fits = [_alternate(x, y, 0 * d, 3 * count // 4, 1), _alternate(x, y, d, count // 6, 3)]
        _, d, probes = min(fits, key=lambda fit: fit[0])
        rest = y - x * d
        basis = _principal((probes.T @ rest).T / np.sqrt((y**2).sum() + 1e-300) * 1e3)[0]
        core = np.linalg.lstsq(x @ basis, rest @ basis)[0]
        values, vectors = np.linalg.eigh(core + core.T)
        u = basis @ (vectors[:, values > 0] * np.sqrt(values[values > 0] / 2))
        return replace(self, d=d / scales**2, u=u / scales[:, None])


def _alternate(
    x: np.ndarray, y: np.ndarray, d: np.ndarray, rank: int, rounds: int
) -> tuple[float, np.ndarray, np.ndarray]:
    """Fit y = x·d + (low rank) in turns: the error, d, and the blends of probes (S, rank) for the rest."""
    for _ in range(rounds):
        rest = y - x * d
        quiet, loud = np.hsplit(np.linalg.eigh(rest @ rest.T)[1], [len(x) - rank])
        a, b = quiet.T @ x, quiet.T @ y
        d = (a * b).sum(axis=0) / ((a**2).sum(axis=0) + 1e-3)
    return ((b - a * d) ** 2).sum() / max(len(a) - 1, 1), d, loud
