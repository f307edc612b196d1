"""A symmetric matrix (n, n), held whole. Vectors lie along the last axis: (..., n)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.linalg import solve_triangular

RIDGE = 1e-10  # Of the diagonal: above rounding error, and under any precision that data can give.
# Where a would-be precision has a negative or tiny eigenvalue, a step widens by so much at most.
_MOST_WIDENING, _BLIND_WIDENING = 64.0, 4.0


class Cholesky:
    """Λ = TᵀT, where row i of T whitens θᵢ given the elements that come before it in `order`."""

    def __init__(self, precision: np.ndarray, order: np.ndarray | None = None) -> None:
        self._last_first = (np.arange(len(precision)) if order is None else order)[::-1]
        self._back = np.argsort(self._last_first)
        self._lower = np.linalg.cholesky(precision[self._last_first][:, self._last_first])
        self.matrix = self._lower.T[self._back][:, self._back]
        self.log_det = 2 * float(np.log(self._lower.diagonal()).sum())

    @cached_property
    def inverse(self) -> np.ndarray:
        inverse = solve_triangular(self._lower, np.eye(len(self._lower)), lower=True, check_finite=False)
        return inverse.T[self._back][:, self._back]

    def whiten(self, x: np.ndarray) -> np.ndarray:
        """Tx"""
        return x @ self.matrix.T

    def colour(self, noise: np.ndarray) -> np.ndarray:
        """T⁻¹ε"""
        return noise @ self.inverse.T

    def solve(self, x: np.ndarray) -> np.ndarray:
        """Λ⁻¹x"""
        return self.colour(x @ self.inverse)

    def variances(self, other: "Dense") -> np.ndarray:
        """diag(T·other⁻¹·Tᵀ): the variances of the whitened elements under the precision `other`."""
        return ((self.matrix @ other.root.inverse) ** 2).sum(axis=1)


@dataclass(frozen=True, eq=False)
class Dense:
    matrix: np.ndarray

    def of_diagonal(self, values: np.ndarray) -> Self:
        return type(self)(np.diag(values))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"matrix": self.matrix}

    def __add__(self, other: Self) -> Self:
        return type(self)(self.matrix + other.matrix)

    def __mul__(self, factor: float) -> Self:
        return type(self)(factor * self.matrix)

    def plus(self, diagonal: np.ndarray) -> Self:
        return type(self)(self.matrix + np.diag(diagonal))

    def times(self, x: np.ndarray) -> np.ndarray:
        return x @ self.matrix

    def diagonal(self) -> np.ndarray:
        return self.matrix.diagonal()

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.matrix).all())

    def embedded(self, places: np.ndarray, size: int) -> Self:
        """Within a matrix of zeros, at these rows and columns."""
        matrix = np.zeros((size, size))
        matrix[np.ix_(places, places)] = self.matrix
        return type(self)(matrix)

    @cached_property
    def root(self) -> Cholesky:
        return Cholesky(self.matrix)

    def root_in(self, order: np.ndarray) -> Cholesky:
        return Cholesky(self.matrix, order)

    def sandwich(self, other: Self) -> np.ndarray:
        """diag(Λ·other⁻¹·Λ)"""
        return ((self.matrix @ other.root.inverse) ** 2).sum(axis=1)

    def _respectred(self, unit: Self, change: Any) -> Self:
        """With its eigenvalues w relative to the precision `unit` replaced by change(w, their covectors)."""
        root = unit.root
        values, vectors = np.linalg.eigh(root.inverse.T @ self.matrix @ root.inverse)
        covectors = root.matrix.T @ vectors
        added = (covectors * (change(values, root.inverse @ vectors) - values)) @ covectors.T
        return type(self)(self.matrix + (added + added.T) / 2)

    def trimmed(self) -> Self:
        """In the size in which it is kept."""
        return self

    def as_precision(self, near: Self, least: np.ndarray) -> Self:
        """Made positive definite, and not much wider than `near` in any direction."""
        return self._respectred(
            near,
            lambda w, _: np.where(
                w > 0, np.maximum(w, 1 / _MOST_WIDENING), np.maximum(-w, 1 / _BLIND_WIDENING)
            ),
        )

    def at_least(self, least: np.ndarray, unit: Self) -> Self:
        """The nearest matrix, as measured by the precision `unit`, that is no less than diag(`least`)."""
        return self.plus(-least)._respectred(unit, lambda w, _: np.maximum(w, 0)).plus(least)

    def concave(self, slope: np.ndarray, unit: Self) -> Self:
        """A curvature with no negative part. Where it had one, a flat slope would promise endless gains."""
        return self._respectred(unit, lambda w, v: np.maximum(w, np.minimum((slope @ v) ** 2, -w)))

    def faded(
        self, rho: np.ndarray, order: np.ndarray, slope: np.ndarray, unit: Self
    ) -> tuple[Self, np.ndarray]:
        """The factor exp(slope·x - xᵀJx/2) as a chain in `order`, with link i raised to the power ρᵢ."""
        ridge = RIDGE * unit.diagonal()
        chain = Cholesky(self.matrix + np.diag(ridge), order)
        links = np.sqrt(rho)[:, None] * chain.matrix
        return type(self)(links.T @ links), (rho * (slope @ chain.inverse)) @ chain.matrix

    def without(self, element: int) -> Self:
        """The Schur complement that integrates one element out of a factor. Its row and column are zero."""
        column = self.matrix[element] / np.sqrt(self.matrix[element, element])
        matrix = self.matrix - np.outer(column, column)
        matrix[element] = matrix[:, element] = 0
        return type(self)(matrix)

    def fitted(self, moves: np.ndarray, changes: np.ndarray) -> Self:
        """The symmetric H for which moves·H is nearest to `changes`. Both are (S, n), with S ≥ n."""
        scales = np.sqrt((moves**2).sum(axis=0))
        basis, triangle = np.linalg.qr(moves / scales)
        matrix = solve_triangular(triangle, basis.T @ changes, check_finite=False) / scales[:, None]
        return type(self)((matrix + matrix.T) / 2)
