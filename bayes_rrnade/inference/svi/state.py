"""Carried values that follow from latent ones, and so have a posterior of their own.

Given the global values θ, such a state is Gaussian: mean + (θ - at)·slope + η·root, with standard noise η.
So what a batch learns of θ reaches the state that it started from, as in an extended Kalman filter.
"""

from typing import NamedTuple

import numpy as np

from ..gaussians.dense import regression
from .draws import Balanced


class State(NamedTuple):
    mean: np.ndarray  # (K, d)
    at: np.ndarray  # (K, n)
    slope: np.ndarray  # (K, n, d)
    root: np.ndarray  # (K, d, d); or (K, 0, d) if θ alone settles the state.
    low: np.ndarray  # (K, d) Bounds, which keep a variance positive and a probability under 1.
    high: np.ndarray

    @classmethod
    def fitted(
        cls,
        draws: Balanced,
        at: np.ndarray,
        moves: np.ndarray,
        core: np.ndarray,
        ends: np.ndarray,
        noisy: bool,
    ) -> "State":
        """From the state's values `ends` (K, S, d) at balanced draws, where θ is `at` + `moves`."""
        mean, slope = ends.mean(axis=1), np.zeros((*at.shape, ends.shape[2]))
        probes = draws.odd(moves, 0)[..., core]
        if 0 < len(core) <= probes.shape[1]:
            slope[:, core] = regression(probes, draws.odd(ends, 0))
        root = np.empty((len(mean), 0, mean.shape[1]))
        if noisy:
            rest = ends - mean[:, None] - moves @ slope
            values, vectors = np.linalg.eigh(rest.mT @ rest / rest.shape[1])
            root = np.sqrt(np.maximum(values, 0))[:, :, None] * vectors.mT
        least, most = ends.min(axis=1), ends.max(axis=1)
        return cls(mean, at, slope, root, -_upper(-least, most - least), _upper(most, most - least))

    def values(self, theta: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(K, S, d) at θ (K, S, n) and η (K, S, any), and whether each lies within its bounds."""
        values = self.mean[:, None] + (theta - self.at[:, None]) @ self.slope + noise @ self.root
        bounded = values.clip(self.low[:, None], self.high[:, None])
        return bounded, bounded == values

    def embedded(self, places: np.ndarray, size: int) -> "State":
        at, slope = np.zeros((len(self.at), size)), np.zeros((len(self.at), size, self.mean.shape[1]))
        at[:, places], slope[:, places] = self.at, self.slope
        return self._replace(at=at, slope=slope)


def _upper(most: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Well above all values that the model has given, but short of -1, 0 or 1 if they all were."""
    bound = most + 2 * span
    for edge in (1, 0, -1):
        bound = np.where(most <= edge, np.minimum(bound, most + 0.9 * (edge - most)), bound)
    return bound
