"""Symmetric matrices diag(d) + UUᵀ, whose time and memory grow linearly in n. At rank 0 they are diagonal.

`Dense` documents the methods. Sums keep all directions; `trimmed` cuts them back to `rank`, and keeps the
diagonal of those that it drops.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .dense import BLIND_WIDENING, MOST_WIDENING, Dense, Probes
from .stacks import applied, beside

_NEGLIGIBLE = 1e-6  # A direction that adds less than this share to the diagonal's precision is dropped.


class SymmetricRoot:
    """Λ = TᵀT with T = (I + B·diag(c)·Bᵀ)·√d, for orthonormal B. Row i of T stays close to element i."""

    def __init__(self, precision: "LowRank") -> None:
        self._scales, self.scales = np.sqrt(precision.d), np.sqrt(precision.diagonal())
        self.basis, self.gains = _principal(precision.u / self._scales[:, :, None])
        self.log_det = np.log(precision.d).sum(axis=1) + np.log1p(self.gains).sum(axis=1)

    def _power(self, x: np.ndarray, power: float) -> np.ndarray:
        if not self.gains.size:
            return x
        return x + applied(applied(x, self.basis) * beside((1 + self.gains) ** power - 1, x), self.basis.mT)

    def whiten(self, x: np.ndarray) -> np.ndarray:
        return self._power(x * beside(self._scales, x), 0.5)

    def colour(self, noise: np.ndarray) -> np.ndarray:
        return self._power(noise, -0.5) / beside(self._scales, noise)

    def whiten_slope(self, slope: np.ndarray) -> np.ndarray:
        return self._power(slope / beside(self._scales, slope), -0.5)

    def solve(self, x: np.ndarray) -> np.ndarray:
        scales = beside(self._scales, x)
        return self._power(x / scales, -1) / scales

    def explained(self) -> np.ndarray:
        """The rows W (K, rank, n) of Λ⁻¹ = diag(1/d) - WᵀW."""
        return (self.basis * np.sqrt(self.gains / (1 + self.gains))[:, None]).mT / self._scales[:, None]


def _principal(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The orthonormal directions (K, n, k) and eigenvalues (K, k) of columns·columnsᵀ, the largest first.

    A member with fewer than k has zeros for the rest.
    """
    if not columns.shape[2]:
        return columns, np.empty((len(columns), 0))
    values, vectors = np.linalg.eigh(np.nan_to_num(columns.mT @ columns, posinf=0, neginf=0))
    kept = values > np.maximum(_NEGLIGIBLE, 1e-13 * values[:, -1:])
    any_kept = np.flatnonzero(kept.any(axis=0))[::-1]
    unit = vectors / np.sqrt(np.where(kept, values, np.inf))[:, None]
    return columns @ unit[:, :, any_kept], (values * kept)[:, any_kept]


@dataclass(frozen=True, eq=False)
class LowRank:
    d: np.ndarray  # (K, n)
    u: np.ndarray  # (K, n, any)
    rank: int

    def __getitem__(self, members: Any) -> Self:
        return replace(self, d=self.d[members], u=self.u[members])

    @classmethod
    def joined(cls, stacks: Sequence[Self]) -> Self:
        width = max(stack.u.shape[2] for stack in stacks)
        padded = [np.pad(stack.u, [(0, 0), (0, 0), (0, width - stack.u.shape[2])]) for stack in stacks]
        return cls(np.concatenate([stack.d for stack in stacks]), np.concatenate(padded), stacks[0].rank)

    @classmethod
    def of_dense(cls, dense: Dense, rank: int) -> Self:
        """Its positive part, with as much on the diagonal as a share of that allows."""
        diagonal = np.maximum(dense.diagonal(), 0)
        units = 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))
        values, vectors = np.linalg.eigh(np.nan_to_num(dense.scaled(units).plus(diagonal == 0).matrix))
        share = np.maximum(values.min(axis=1, initial=1, keepdims=True), 0)
        gains = np.where(values > share + _NEGLIGIBLE, values - share, 0)
        u = np.sqrt(diagonal)[:, :, None] * vectors * np.sqrt(gains)[:, None]
        return cls(share * diagonal, u[:, :, gains.any(axis=0)], rank)

    def dense(self) -> Dense:
        return Dense(self.u @ self.u.mT).plus(self.d)

    @property
    def core(self) -> np.ndarray:
        return np.empty(0, np.intp)

    @property
    def blocks(self) -> list[np.ndarray]:
        return [np.arange(self.d.shape[1])]

    @property
    def probes(self) -> int:
        return min(self.d.shape[1], self.rank)

    def of_diagonal(self, values: np.ndarray) -> Self:
        return replace(self, d=values, u=np.empty((*values.shape, 0)))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"diagonal": self.d, "directions": self.u}

    def __add__(self, other: Self) -> Self:
        return replace(self, d=self.d + other.d, u=np.concatenate([self.u, other.u], axis=2))

    def __mul__(self, factor: float | np.ndarray) -> Self:
        return self.scaled(np.sqrt(np.reshape(factor, (-1, 1))))

    def scaled(self, scales: np.ndarray) -> Self:
        return replace(self, d=scales**2 * self.d, u=scales[:, :, None] * self.u)

    def plus(self, diagonal: np.ndarray) -> Self:
        return replace(self, d=self.d + diagonal)

    def plus_core(self, block: np.ndarray) -> Self:
        return self

    def times(self, x: np.ndarray) -> np.ndarray:
        plain = x * beside(self.d, x)
        return plain + applied(applied(x, self.u), self.u.mT) if self.u.size else plain

    def diagonal(self) -> np.ndarray:
        return self.d + np.vecdot(self.u, self.u)

    def is_finite(self) -> np.ndarray:
        return np.isfinite(self.diagonal().sum(axis=1))

    def embedded(self, places: np.ndarray, size: int) -> Self:
        d, u = np.zeros((len(self.d), size)), np.zeros((len(self.d), size, self.u.shape[2]))
        d[:, places], u[:, places] = self.d, self.u
        return replace(self, d=d, u=u)

    def marginal(self, places: np.ndarray) -> Self:
        rest = np.setdiff1d(np.arange(self.d.shape[1]), places)
        hidden = self.u[:, rest].mT / self.d[:, None, rest] @ self.u[:, rest]
        return replace(
            self, d=self.d[:, places], u=self.u[:, places] @ Dense(hidden).plus(np.ones(1)).root.inverse
        )

    @cached_property
    def root(self) -> SymmetricRoot:
        return SymmetricRoot(self)

    def root_in(self, order: np.ndarray) -> SymmetricRoot:
        return self.root

    def squares(self, weights: np.ndarray) -> np.ndarray:
        """diag(Λ·diag(weights)·Λ)"""
        crossed = (self.u @ (self.u.mT * weights[:, None] @ self.u) * self.u).sum(axis=2)
        return self.d * (2 * self.diagonal() - self.d) * weights + crossed

    def sandwich(self, other: Self) -> np.ndarray:
        return self.squares(1 / other.d) - (self.times(other.root.explained()) ** 2).sum(axis=1)

    def trimmed(self) -> Self:
        if self.u.shape[2] <= self.rank:
            return self
        scales = np.sqrt(self.d)[:, :, None]
        basis, gains = _principal(self.u / scales)
        basis *= np.sqrt(gains)[:, None]
        kept, rest = basis[:, :, : self.rank], basis[:, :, self.rank :]
        return replace(self, d=self.d * (1 + np.vecdot(rest, rest)), u=scales * kept)

    def floored(self, least: np.ndarray) -> Self:
        return replace(self, d=np.maximum(self.d, least))

    def floor_near(self, near: Self, least: np.ndarray | float, most: float) -> np.ndarray:
        """The diagonal is noisy, so a step holds it to `least`, and to a share of `near`'s."""
        return np.maximum(least, near.d / np.where(self.diagonal() > 0, most, BLIND_WIDENING))

    def as_precision(self, near: Self, least: np.ndarray | float = 0.0, most: float = MOST_WIDENING) -> Self:
        return self.floored(self.floor_near(near, least, most)).trimmed()

    def at_least(self, least: np.ndarray, unit: Self) -> Self:
        return self.floored(least).trimmed()

    def concave(self, slope: np.ndarray, unit: Self) -> Self:
        return self.floored(np.minimum(slope**2, -self.d))

    def faded(self, rho: np.ndarray, order: np.ndarray) -> Self:
        """A chain would not keep the rank, so the rows and columns are scaled."""
        return self.scaled(np.sqrt(rho))

    def without(self, element: int) -> Self:
        row, own = self.u[:, [element]], self.d[:, element, None, None]
        whole = own + row @ row.mT
        d, u = self.d.copy(), self.u - self.u @ row.mT @ row / (whole + np.sqrt(own * whole))
        d[:, element] = u[:, element] = 0
        return replace(self, d=d, u=u)

    def fitted(self, probes: Probes) -> Self:
        """From fewer moves than elements. It is exact for a diagonal, and up to a rank of 3/4 of them."""
        ((moves, falls),) = probes
        scales = np.sqrt((moves**2).mean(axis=1, keepdims=True))
        x, y = moves / scales, falls * scales
        if self.rank == 0:
            return self.of_diagonal((x * y).mean(axis=1) / scales[:, 0] ** 2)
        members = [type(self)(*_sketch(*pair), self.rank) for pair in zip(x, y, strict=True)]
        return self.joined(members).scaled(1 / scales[:, 0])


def _sketch(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """d and U of one member. Nearly low rank and nearly diagonal are tried, and the closer is taken."""
    d, count = (x * y).mean(axis=0), len(x)
    fits = [_alternate(x, y, 0 * d, 3 * count // 4, 1), _alternate(x, y, d, count // 6, 3)]
    _, d, probes = min(fits, key=lambda fit: fit[0])
    rest = y - x * d
    basis = _principal((probes.T @ rest).T[None] / np.sqrt((y**2).sum() + 1e-300) * 1e3)[0][0]
    core = np.linalg.lstsq(x @ basis, rest @ basis)[0]
    values, vectors = np.linalg.eigh(core + core.T)
    return d[None], (basis @ (vectors[:, values > 0] * np.sqrt(values[values > 0] / 2)))[None]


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
