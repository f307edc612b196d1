"""Symmetric matrices (K, n, n), held whole. The other forms have the same methods."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import lapack

from .stacks import applied

# Where a would-be precision has a negative or tiny eigenvalue, a step widens by so much at most.
MOST_WIDENING, BLIND_WIDENING = 64.0, 4.0
_SHORTFALL = 0.1  # The share of a least precision whose lack is not worth an eigendecomposition.
_ROUNDING = 1e-14  # Of a correlation matrix's eigenvalues.
Probes = Sequence[tuple[np.ndarray, np.ndarray]]  # For each block: moves, and the falls of the gradient.


def _lower(matrix: np.ndarray) -> np.ndarray:
    """Cholesky's factor of one matrix, or of the nearest definite one where rounding has made it singular."""
    lower, failed = lapack.dpotrf(matrix, True)
    if not failed or not np.isfinite(matrix).all():
        return lower
    scales = np.sqrt(np.maximum(np.abs(matrix.diagonal()), 1e-300))
    values, vectors = np.linalg.eigh(matrix / scales / scales[:, None])
    values = np.maximum(np.abs(values), _ROUNDING * max(values[-1], 1))
    upper = np.linalg.qr((vectors * np.sqrt(values)).T).R
    return scales[:, None] * upper.T * np.sign(upper.diagonal())


def _ordered(matrices: np.ndarray, order: np.ndarray | slice) -> np.ndarray:
    if isinstance(order, slice):
        return matrices[:, order, order].copy()
    return matrices.take(order, axis=1).take(order, axis=2)


def first(places: np.ndarray, size: int) -> np.ndarray:
    """An order of all elements that begins with these."""
    others = np.ones(size, bool)
    others[places] = False
    return np.concatenate([places, others.nonzero()[0]])


class Cholesky:
    """Λ = TᵀT, where row i of T whitens θᵢ given the elements that come before it in `order`."""

    def __init__(self, precision: np.ndarray, order: np.ndarray | None = None) -> None:
        last_first = slice(None, None, -1) if order is None else order[::-1]
        self._back = last_first if order is None else np.argsort(order[::-1])
        self._lowers = np.array([_lower(each) for each in _ordered(precision, last_first)])
        self.matrix = _ordered(self._lowers.mT, self._back)
        self.scales = self.matrix.diagonal(axis1=1, axis2=2)  # Each element's root precision in the chain.

    @cached_property
    def log_det(self) -> np.ndarray:
        return 2 * np.log(self.scales).sum(axis=1)

    @cached_property
    def inverse(self) -> np.ndarray:
        if not self.matrix.size:
            return self.matrix
        return _ordered(np.array([lapack.dtrtri(each.T)[0] for each in self._lowers]), self._back)

    def whiten(self, x: np.ndarray) -> np.ndarray:
        """Tx"""
        return applied(x, self.matrix.mT)

    def colour(self, noise: np.ndarray) -> np.ndarray:
        """T⁻¹ε"""
        return applied(noise, self.inverse.mT)

    def whiten_slope(self, slope: np.ndarray) -> np.ndarray:
        """T⁻ᵀg: a gradient in the whitened coordinates."""
        return applied(slope, self.inverse)

    def solve(self, x: np.ndarray) -> np.ndarray:
        """Λ⁻¹x"""
        return self.colour(self.whiten_slope(x))


@dataclass(frozen=True, eq=False)
class Dense:
    matrix: np.ndarray

    def __getitem__(self, members: Any) -> Self:
        return type(self)(self.matrix[members])

    @classmethod
    def joined(cls, stacks: Sequence[Self]) -> Self:
        return cls(np.concatenate([stack.matrix for stack in stacks]))

    @cached_property
    def core(self) -> np.ndarray:
        """The elements whose every correlation is held."""
        return np.arange(self.matrix.shape[-1])

    @property
    def blocks(self) -> list[np.ndarray]:
        """The whitened elements that `fitted` needs to see moved apart."""
        return [self.core]

    @property
    def probes(self) -> int:
        """How many moves `fitted` needs."""
        return self.matrix.shape[-1]

    def of_diagonal(self, values: np.ndarray) -> Self:
        """diag(`values`) in this form, for `values` (K, n)."""
        return type(self)(values[:, None] * np.eye(values.shape[1]))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"matrix": self.matrix}

    def __add__(self, other: Self) -> Self:
        return type(self)(self.matrix + other.matrix)

    def __mul__(self, factor: float | np.ndarray) -> Self:
        """By one factor, or one for each member."""
        if isinstance(factor, np.ndarray):
            return type(self)(factor.reshape(-1, 1, 1) * self.matrix)
        return self if factor == 1 else type(self)(factor * self.matrix)

    def scaled(self, scales: np.ndarray) -> Self:
        """With rows and columns multiplied by `scales` (K, n)."""
        return type(self)(self.matrix * scales[:, None] * scales[:, :, None])

    def plus(self, diagonal: np.ndarray) -> Self:
        matrix = self.matrix.copy()
        matrix.reshape(len(matrix), -1)[:, :: matrix.shape[1] + 1] += diagonal
        return type(self)(matrix)

    def plus_core(self, block: np.ndarray) -> Self:
        return type(self)(self.matrix + block)

    def times(self, x: np.ndarray) -> np.ndarray:
        return applied(x, self.matrix)

    def diagonal(self) -> np.ndarray:
        return self.matrix.diagonal(axis1=1, axis2=2)

    def is_finite(self) -> np.ndarray:
        return np.isfinite(self.matrix.sum(axis=(1, 2)))

    def dense(self) -> Self:
        return self

    def embedded(self, places: np.ndarray, size: int) -> Self:
        """Within a matrix of zeros, at these rows and columns."""
        matrix = np.zeros((len(self.matrix), size, size))
        matrix[:, places[:, None], places] = self.matrix
        return type(self)(matrix)

    def marginal(self, places: np.ndarray) -> Self:
        """The precision of these elements, with all others integrated out."""
        links = _ordered(self.root_in(first(places, len(self.core))).matrix, places)
        return type(self)(links.mT @ links)

    @cached_property
    def root(self) -> Cholesky:
        return Cholesky(self.matrix)

    def root_in(self, order: np.ndarray) -> Cholesky:
        return Cholesky(self.matrix, order)

    def sandwich(self, other: Self) -> np.ndarray:
        """diag(Λ·other⁻¹·Λ)"""
        return ((self.matrix @ other.root.inverse) ** 2).sum(axis=2)

    def _raised(self, unit: Self, floor: float, change: Callable[..., np.ndarray], spared: Any = 0.0) -> Self:
        """With its eigenvalues w under `floor`, relative to the precision `unit`, made change(w, vectors, k).

        A member stays as it is if adding the matrix `spared` would lift them all above the floor.
        """
        if not self.matrix.size:
            return self
        result = self.matrix
        for k, above in enumerate(self.matrix - floor * unit.matrix + spared):
            if lapack.dpotrf(above.T, True, False, True)[1]:
                inverse = unit.root.inverse[k]
                if not np.isfinite(whitened := inverse.T @ self.matrix[k] @ inverse).all():
                    continue
                values, vectors, _ = lapack.dsyevd(whitened)
                values, vectors = values[values < floor], vectors[:, values < floor]
                covectors = unit.root.matrix[k].T @ vectors
                added = (covectors * (change(values, inverse @ vectors, k) - values)) @ covectors.T
                result = result.copy() if result is self.matrix else result
                result[k] += (added + added.T) / 2
        return self if result is self.matrix else type(self)(result)

    def trimmed(self) -> Self:
        """In the size in which it is kept."""
        return self

    def as_precision(self, near: Self, least: np.ndarray | float = 0.0, most: float = MOST_WIDENING) -> Self:
        """Made positive definite, and in no direction more than `most` times smaller than `near`."""

        def change(w: np.ndarray, *_: Any) -> np.ndarray:
            return np.where(w > 0, np.maximum(w, 1 / most), np.maximum(-w, 1 / BLIND_WIDENING))

        return self._raised(near, 1 / most, change)

    def at_least(self, least: np.ndarray, unit: Self) -> Self:
        """The nearest matrix, as measured by the precision `unit`, that is hardly less than diag(`least`)."""
        spared = _SHORTFALL * least[..., None] * np.eye(len(self.core))
        return self.plus(-least)._raised(unit, -1e-9, lambda w, *_: 0 * w, spared).plus(least)

    def concave(self, slope: np.ndarray, unit: Self) -> Self:
        """A curvature with no negative part. Where it had one, a flat slope would promise endless gains."""
        return self._raised(unit, -1e-9, lambda w, v, k: np.maximum(w, np.minimum((slope[k] @ v) ** 2, -w)))

    def faded(self, rho: np.ndarray, order: np.ndarray) -> Self:
        """As a chain in `order`, each element given those before it, with link i raised to the power ρᵢ."""
        links = np.sqrt(rho)[:, :, None] * self.root_in(order).matrix
        return type(self)(links.mT @ links)

    def without(self, element: int) -> Self:
        """The Schur complement that integrates one element out. Its row and column are zero."""
        column = self.matrix[:, element] / np.sqrt(self.matrix[:, element, element, None])
        matrix = self.matrix - column[:, None] * column[:, :, None]
        matrix[:, element] = matrix[:, :, element] = 0
        return type(self)(matrix)

    def fitted(self, probes: Probes) -> Self:
        """The symmetric H for which moves·H is nearest to the falls. Both are (K, S, n), with S ≥ n."""
        matrix = regression(*probes[0])
        return type(self)((matrix + matrix.mT) / 2)


def regression(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The least-squares coefficients (K, n, m) of y (K, S, m) on x (K, S, n)."""
    scales = np.sqrt((x**2).sum(axis=1, keepdims=True)) + 1e-300
    basis, triangle = np.linalg.qr(x / scales)
    return np.array([lapack.dtrtri(each)[0] for each in triangle]) @ (basis.mT @ y) / scales.mT
