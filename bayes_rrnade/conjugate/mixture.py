"""A mixture of K diagonal Gaussians by variational message passing. Responsibilities are (K, rows)."""

from typing import Any

import numpy as np
from scipy.special import logsumexp, softmax

from ..inference.checks import whole
from ..inference.forgetting import Dirichlet, PolicySpec, Product, expected_log
from ..inference.stream import UPDATE, Draws
from . import normal
from .base import Conjugate, Statistics, expect_arguments, matrix

PASSES = 100


class GaussianMixture(Conjugate):
    """A batch is `x`: (rows, columns). The weights are one part, and each component is another.

    `scale` is a first guess at a component's standard deviations, and counts as two rows.
    """

    _rounds, _fits_each = 10, True

    def __init__(
        self,
        components: int,
        columns: int,
        forgetting: PolicySpec = "learned",
        seed: int = 0,
        *,
        scale: float = 1.0,
    ) -> None:
        self._shape = whole(components, "components", 1), whole(columns, "columns", 1)
        self._normals = normal.vague(
            components * columns, 1, scale, np.repeat(np.arange(components), columns)
        )
        self._product = Product(Dirichlet(np.ones((1, components))), self._normals)
        parts = ["weights", *(f"component {k}" for k in range(components))]
        super().__init__(
            self._product, parts, forgetting, seed, components=components, columns=columns, scale=scale
        )

    def _read(self, *batch: Any) -> np.ndarray:
        return matrix(expect_arguments(batch, "x")[0], "x", self._shape[1])

    def _design(self, data: np.ndarray) -> np.ndarray:
        return normal.levels(np.tile(data, self._shape[0]))

    def _log_joint(self, data: np.ndarray, natural: np.ndarray) -> np.ndarray:
        """The predictive log p(component, row): (K, rows)."""
        alpha, normals = self._product.unpack(natural)
        densities = normal.log_predictive(self._normals, normals, self._design(data))
        return np.log(alpha / alpha.sum())[:, None] + densities.reshape(*self._shape, -1).sum(axis=1)

    def _log_densities(self, data: np.ndarray, natural: np.ndarray) -> np.ndarray:
        return logsumexp(self._log_joint(data, natural), axis=0)

    def _statistics(self, data: np.ndarray, prior: np.ndarray, weight: float, local: Any) -> Statistics:
        z, shares = self._design(data), self._first_shares(data, prior) if local is None else local
        for step in range(1, PASSES + 1):
            delta = np.append(shares.sum(axis=1), normal.statistics(z, shares.repeat(self._shape[1], axis=0)))
            alpha, normals = self._product.unpack(prior + weight * delta)
            fits = normal.expected_log_likelihood(self._normals, normals, z).reshape(*self._shape, -1)
            last, shares = shares, softmax(expected_log(alpha)[:, None] + fits.sum(axis=1), axis=0)
            if np.abs(shares - last).sum(axis=0).mean() < 1e-4:
                return Statistics(delta, shares, step)
        return Statistics(delta, shares, PASSES, converged=False)

    def _first_shares(self, data: np.ndarray, prior: np.ndarray) -> np.ndarray:
        """Empty components are all alike, so the rows that they claim are dealt out among them."""
        shares = softmax(self._log_joint(data, prior), axis=0)
        counts = self._normals.unpack(self._product.unpack(prior - self._product.prior)[1])[1]
        empty = np.flatnonzero(counts[:: self._shape[1]] < 0.5)
        claimed = np.flatnonzero(shares[empty].sum(axis=0) > 0.5)
        if len(claimed):
            shares[:, claimed] = 0
            shares[empty[_clusters(data[claimed], len(empty), self._rng(UPDATE))], claimed] = 1
        return shares

    def _draw(self, rng: np.random.Generator, count: int) -> Draws:
        alpha, normals = self._product.unpack(self._natural)
        mean, scale = normal.draw(self._normals, normals, rng, count)
        return {
            "weights": (["component"], rng.dirichlet(alpha, count)),
            "mean": (["component", "feature"], mean.reshape(count, *self._shape)),
            "scale": (["component", "feature"], scale.reshape(count, *self._shape)),
        }


def _clusters(x: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's nearest of `count` rows, picked far apart by greedy k-means++."""
    distances = [((x - x[rng.integers(len(x))]) ** 2).sum(axis=1)]
    while len(distances) < count and (nearest := np.min(distances, axis=0)).any():
        trials = ((x - x[rng.choice(len(x), 5, p=nearest / nearest.sum()), None]) ** 2).sum(axis=2)
        distances.append(trials[np.minimum(trials, nearest).sum(axis=1).argmin()])
    return np.argmin(distances, axis=0)
