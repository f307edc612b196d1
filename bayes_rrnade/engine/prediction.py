"""One row's predictive distribution, detached from the machine that made it."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy  # It loads `special` when that is first used.

from ..kernels.density import marginals
from ..kernels.density.predictive import LOG_SCALE, LOGIT, MEAN, PARENTS, TINY, Predictive, new_chain
from ..kernels.runtime.records import Pinned
from ..kernels.runtime.simd import padded
from ..models.layout import LOG_SCALE_LIMIT


class Prediction:
    """Answers questions about columns by their place in the chain. Threads may share it.

    Args:
        arrays: The fields of a `Predictive`, by name.
        tame: Whether the mixtures are over 2·asinh(e/2), and not over the residual e itself.
        joint: Whether the row has one mixture, or each column its own.
        noise: [columns] The part of each squared scale that no more data would remove; by default all of it.
    """

    def __init__(
        self, arrays: Mapping[str, np.ndarray], tame: bool, joint: bool, noise: np.ndarray | None = None
    ) -> None:
        self._predictive = Predictive(**{name: np.array(array) for name, array in arrays.items()})
        self._tame, self._joint = tame, joint
        self._noise = self._predictive.scale**2 if noise is None else np.array(noise)
        self._columns, _, components = self._predictive.mixture.shape
        chain = new_chain(self._columns, components, tame, joint, len(self._predictive.coupling) > 0)
        self._pinned = Pinned(marginals.Query(self._predictive, chain))
        self._lock = threading.Lock()  # The chain is scratch space.

    def describe(self) -> dict[str, Any]:
        """The constructor's keywords."""
        arrays = self._predictive._asdict()
        return {"arrays": arrays, "tame": self._tame, "joint": self._joint, "noise": self._noise}

    def _ask(self, question: int, table: np.ndarray, uniforms: np.ndarray | None = None) -> np.ndarray:
        with self._lock:
            marginals.ask()(self._pinned.address, question, table, table if uniforms is None else uniforms)
        return table

    def _marginal(self, question: int, column: int | slice, points: Any) -> np.ndarray:
        """The answers have the shape of `points`; for a slice, with a last axis of columns."""
        points = np.asarray(points, float)
        table = np.full((column + 1 if isinstance(column, int) else self._columns, points.size), np.nan)
        table[column] = points.ravel()
        found = self._ask(question, table)[column].T
        return found.reshape(points.shape + found.shape[1:])

    def quantile(self, column: int | slice, levels: Any) -> np.ndarray:
        """They rise with their levels, though each is found to a tolerance."""
        levels = np.asarray(levels, float)
        found, order = self._marginal(marginals.QUANTILE, column, levels.ravel()), levels.argsort(axis=None)
        found[order] = np.sort(found[order], axis=0)
        return found.reshape(levels.shape + found.shape[1:])

    def cdf(self, column: int, points: Any) -> np.ndarray:
        return self._marginal(marginals.CDF, column, points)

    def log_density(self, column: int, points: Any) -> np.ndarray:
        return self._marginal(marginals.MARGINAL_LOG_DENSITY, column, points)

    def conditional_log_densities(self, rows: np.ndarray) -> np.ndarray:
        """Of each value given the earlier columns: [columns, n] -> [columns, n], NaN where missing."""
        return self._ask(marginals.CONDITIONAL_LOG_DENSITY, np.array(rows, float, order="C"))

    def sample(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """[count, columns]"""
        shape = self._columns, padded(count)
        return self._ask(marginals.SAMPLE, rng.standard_normal(shape), rng.random(shape))[:, :count].T

    def epistemic_share(self, column: int) -> float:
        """Of the marginal's variance: the weights' part, over that and the noise. Both take z for e.

        noiseⱼ = its own·(plain + (1 - plain)·Var[z]) + Σᵢ slopeᵢ²·noiseᵢ        i over the parents
        """
        p = self._predictive
        weights, means = scipy.special.softmax(p.mixture[:, LOGIT], axis=1), p.mixture[:, MEAN]
        spread = np.exp(2 * np.clip(p.mixture[:, LOG_SCALE], -LOG_SCALE_LIMIT, LOG_SCALE_LIMIT))
        within = (weights * (spread + (means - (weights * means).sum(axis=1, keepdims=True)) ** 2)).sum(
            axis=1
        )
        noise = np.maximum(self._noise * np.where(p.warm, p.plain + (1 - p.plain) * within, 1), p.floor**2)
        for j in range(1, column + 1):
            parents = noise[max(j - PARENTS, 0) : j][::-1]
            noise[j] += ((np.sqrt(parents) * p.slope[j, : len(parents)]) ** 2).sum()
        return float(p.epistemic[column] / max(p.epistemic[column] + noise[column], TINY))
