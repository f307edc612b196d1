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
_ROUNDING = 1e-14  # Of a correlation matrix's eigenvalues.
Probes = Sequence[tuple[np.ndarray, np.ndarray]]  # For each block: moves, and the falls of the gradient.


def _lower(matrix: np.ndarray) -> np.ndarray:
    """Cholesky's factor of one matrix, or of the nearest definite one where rounding has made it singular."""
    lower, failed = lapack.dpotrf(matrix, lower=True, clean=True)
    if not failed or not np.isfinite(matrix).all():
        return lower
    scales = np.sqrt(np.maximum(np.abs(matrix.diagonal()), 1e-300))
    values, vectors = np.linalg.eigh(matrix / scales / scales[:, None])
    values = np.maximum(np.abs(values), _ROUNDING * max(values[-1], 1))
    upper = np.linalg.qr((vectors * np.sqrt(values)).T).R
    return scales[:, None] * upper.T * np.sign(upper.diagonal())


class Cholesky:
    """Λ = TᵀT, where row i of T whitens θᵢ given the elements that come before it in `order`."""

    def __init__(self, precision: np.ndarray, order: np.ndarray | None = None) -> None:
        last_first = slice(None, None, -1) if order is None else order[::-1]
        self._back = last_first if order is None else np.argsort(order[::-1])
        self._lowers = [_lower(each) for each in precision[:, last_first][:, :, last_first]]
        self.matrix = self._unsorted(self._lowers)
        self.scales = self.matrix.diagonal(axis1=1, axis2=2)  # Each element's root precision in the chain.
        self.log_det = 2 * np.log(self.scales).sum(axis=1)

    def _unsorted(self, lowers: list[np.ndarray]) -> np.ndarray:
        return np.ascontiguousarray(np.array(lowers).mT[:, self._back][:, :, self._back])

    @cached_property
    def inverse(self) -> np.ndarray:
        return self._unsorted(
            [lapack.dtrtri(each, lower=True)[0] if each.size else each for each in self._lowers]
        )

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
        return type(self)(np.reshape(factor, (-1, 1, 1)) * self.matrix)

    def scaled(self, scales: np.ndarray) -> Self:
        """With rows and columns multiplied by `scales` (K, n)."""
        return type(self)(self.matrix * scales[:, None] * scales[:, :, None])

    def plus(self, diagonal: np.ndarray) -> Self:
        matrix = self.matrix.copy()
        matrix[:, self.core, self.core] += diagonal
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
        order = np.append(places, np.setdiff1d(self.core, places))
        links = self.root_in(order).matrix[:, places[:, None], places]
        return type(self)(links.mT @ links)

    @cached_property
    def root(self) -> Cholesky:
        return Cholesky(self.matrix)

    def root_in(self, order: np.ndarray) -> Cholesky:
        return Cholesky(self.matrix, order)

    def sandwich(self, other: Self) -> np.ndarray:
        """diag(Λ·other⁻¹·Λ)"""
        return ((self.matrix @ other.root.inverse) ** 2).sum(axis=2)

    def _raised(self, unit: Self, floor: float, change: Callable[..., np.ndarray]) -> Self:
        """With its eigenvalues w, relative to the precision `unit`, replaced by change(w, vectors, member).

        A member whose eigenvalues all exceed `floor` stays as it is.
        """
        if not self.matrix.size:
            return self
        root, result = unit.root, self.matrix
        whitened = root.inverse.mT @ self.matrix @ root.inverse
        for k, above in enumerate(whitened - floor * np.eye(len(self.core))):
            if lapack.dpotrf(above, lower=True, clean=False)[1] and np.isfinite(above).all():
                values, vectors = np.linalg.eigh(whitened[k])
                covectors = root.matrix[k].T @ vectors
                added = (covectors * (change(values, root.inverse[k] @ vectors, k) - values)) @ covectors.T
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
        """The nearest matrix, as measured by the precision `unit`, that is no less than diag(`least`)."""
        return self.plus(-least)._raised(unit, -1e-9, lambda w, *_: np.maximum(w, 0)).plus(least)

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
