"""Gaussians over a flat vector, and the power prior on them."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from .stacks import beside, chosen

Matrix = Any  # `Dense`, `LowRank` or `Bordered`. One computation never mixes them.
_TRACE_PROBES = 32


@lru_cache(4)
def _probes(size: int) -> np.ndarray:
    if size <= _TRACE_PROBES:
        return np.eye(size)
    return np.random.default_rng(0).choice([-1, 1], (_TRACE_PROBES, size)) / np.sqrt(_TRACE_PROBES)


class Normal(NamedTuple):
    mean: np.ndarray  # (K, n)
    precision: Matrix

    def draw(self, noise: np.ndarray) -> np.ndarray:
        """(K, S, n) from standard `noise` (K, S, n); or (S, n), which all members share."""
        return self.mean[:, None] + self.precision.root.colour(noise if noise.ndim == 3 else noise[None])

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Up to a constant that depends on n alone."""
        root = self.precision.root
        squares = (root.whiten(points - beside(self.mean, points)) ** 2).sum(axis=-1)
        return (beside(root.log_det, points) - squares) / 2

    def distance(self, mean: np.ndarray) -> np.ndarray:
        """(K,): the squared Mahalanobis distance of another mean."""
        return (self.precision.root.whiten(mean - self.mean) ** 2).sum(axis=-1)

    def divergence(self, other: "Normal") -> np.ndarray:
        """(K,): near the KL divergence, either way round, while that is small."""
        probes, root = _probes(self.mean.shape[1]), self.precision.root
        ratios = root.whiten_slope(other.precision.times(root.colour(probes[None])))
        return self.distance(other.mean) / 2 + ((ratios - probes) ** 2).sum(axis=(1, 2)) / 4

    def slope(self, point: np.ndarray) -> np.ndarray:
        """The gradient of the log density."""
        return self.precision.times(self.mean - point)

    def forget(self, prior: Any, rho: np.ndarray, order: np.ndarray | None = None) -> "Normal":
        """Πᵢ q(θᵢ | the elements before i in `order`)^ρᵢ · p₀(θᵢ)^(1-ρᵢ)

        With one ρ for all, (K, 1), that is the power prior, and needs no order. `prior` is p₀: means and
        precisions (n,).
        """
        if (rho == 1).all():
            return self
        alike = (rho == rho[:, :1]).all()
        kept = self.precision * rho[:, 0] if alike else self.precision.faded(rho, order)
        if not alike:
            kept = chosen((rho == 1).all(axis=1), self.precision, kept)
        return self._with_prior(kept, prior.mean, (1 - rho) * prior.precision)

    def reset(self, prior: Any, element: int) -> "Normal":
        """One element has jumped: it goes back to p₀, and the others keep their joint distribution."""
        own = prior.precision * (np.arange(self.mean.shape[1]) == element)
        return self._with_prior(self.precision.without(element), prior.mean, own)

    def _with_prior(self, kept: Matrix, mean: np.ndarray, precision: np.ndarray) -> "Normal":
        total = kept.plus(precision)
        return Normal(self.mean + total.root.solve(precision * (mean - self.mean)), total)
