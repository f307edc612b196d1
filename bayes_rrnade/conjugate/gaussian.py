"""Gaussians and a linear regression, with unknown means and variances."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..inference.checks import whole
from ..inference.forgetting import PolicySpec, Product
from ..inference.stream import Draws
from . import normal
from .base import Conjugate, Statistics, expect_arguments, matrix


class Gaussians(Conjugate):
    """Independent Gaussian columns, each a part. A batch is `x`: (rows, columns).

    `scale` is a first guess at the standard deviations, and counts as two rows.
    """

    def __init__(
        self, columns: int, forgetting: PolicySpec = "learned", seed: int = 0, *, scale: float = 1.0
    ) -> None:
        self._normals = normal.vague(whole(columns, "columns", 1), 1, scale)
        parts = [f"x{i}" for i in range(columns)]
        super().__init__(self._normals, parts, forgetting, seed, columns=columns, scale=scale)

    def _read(self, *batch: Any) -> np.ndarray:
        return matrix(expect_arguments(batch, "x")[0], "x", len(self.parts))

    def _log_densities(self, data: np.ndarray, natural: np.ndarray) -> np.ndarray:
        return normal.log_predictive(self._normals, natural, normal.levels(data)).sum(axis=0)

    def _statistics(self, data: np.ndarray, prior: np.ndarray, weight: float, local: None) -> Statistics:
        return Statistics(normal.statistics(normal.levels(data)))

    def _draw(self, rng: np.random.Generator, count: int) -> Draws:
        mean, scale = normal.draw(self._normals, self._natural, rng, count)
        return {"mean": (["feature"], mean[..., 0]), "scale": (["feature"], scale)}


class LinearRegression(Conjugate):
    """y ~ N(intercept + weights·x, noise²). A batch is `x` (rows, columns) and `y` (rows,).

    With `joint`, the columns of x are independent Gaussians too, and are scored with y.
    `scale` is a first guess at the standard deviations, and counts as two rows.
    """

    def __init__(
        self,
        columns: int,
        forgetting: PolicySpec = "learned",
        seed: int = 0,
        *,
        joint: bool = False,
        scale: float = 1.0,
    ) -> None:
        self._columns = whole(columns, "columns", 1)
        if not isinstance(joint, bool | np.bool_):
            raise InputError(f"joint must be True or False, not {joint!r}")
        self._factors = [normal.vague(1, columns + 1, scale)]
        if joint:
            self._factors.append(normal.vague(columns, 1, scale))
        self._product = Product(*self._factors)
        parts = ["y"] + [f"x{i}" for i in range(columns) if joint]
        super().__init__(self._product, parts, forgetting, seed, columns=columns, joint=joint, scale=scale)

    def _read(self, *batch: Any) -> np.ndarray:
        x, y = expect_arguments(batch, "x", "y")
        x, y = matrix(x, "x", self._columns), matrix(y, "y", 1)
        if len(x) != len(y):
            raise InputError(f"x has {len(x)} rows, but y has {len(y)}")
        return np.hstack([np.ones_like(y), x, y])

    def _designs(self, data: np.ndarray) -> list[np.ndarray]:
        return [data[None], normal.levels(data[:, 1:-1])][: len(self._factors)]

    def _log_densities(self, data: np.ndarray, natural: np.ndarray) -> np.ndarray:
        pieces = self._product.unpack(natural)
        densities = map(normal.log_predictive, self._factors, pieces, self._designs(data))
        return np.vstack(list(densities)).sum(axis=0)

    def _statistics(self, data: np.ndarray, prior: np.ndarray, weight: float, local: None) -> Statistics:
        return Statistics(np.concatenate([normal.statistics(z) for z in self._designs(data)]))

    def _draw(self, rng: np.random.Generator, count: int) -> Draws:
        pieces = self._product.unpack(self._natural)
        w, noise = normal.draw(self._factors[0], pieces[0], rng, count)
        draws: Draws = {
            "intercept": ([], w[:, 0, 0]),
            "weights": (["feature"], w[:, 0, 1:]),
            "noise": ([], noise[:, 0]),
        }
        if len(pieces) > 1:
            mean, scale = normal.draw(self._factors[1], pieces[1], rng, count)
            draws |= {"mean": (["feature"], mean[..., 0]), "scale": (["feature"], scale)}
        return draws
