"""One row's predictive distribution, detached from the machine that made it."""

import threading
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..kernels.density import marginals
from ..kernels.density.predictive import Predictive, new_chain
from ..kernels.runtime.records import Pinned
from ..kernels.runtime.simd import padded


class Prediction:
    """Answers questions about columns by their place in the chain. Threads may share it.

    Args:
        arrays: The fields of a `Predictive`, by name.
        tame: Whether the mixtures are over 2·asinh(e/2), and not over the residual e itself.
        joint: Whether the row has one mixture, or each column its own.
    """

    def __init__(self, arrays: Mapping[str, np.ndarray], tame: bool, joint: bool) -> None:
        self._predictive = Predictive(**{name: np.array(array) for name, array in arrays.items()})
        self._tame, self._joint = tame, joint
        self._columns, _, components = self._predictive.mixture.shape
        chain = new_chain(self._columns, components, tame, joint, len(self._predictive.coupling) > 0)
        self._pinned = Pinned(marginals.Query(self._predictive, chain))
        self._lock = threading.Lock()  # The chain is scratch space.

    def describe(self) -> dict[str, Any]:
        """The constructor's keywords."""
        return {"arrays": self._predictive._asdict(), "tame": self._tame, "joint": self._joint}

    def _ask(self, question: int, table: np.ndarray, uniforms: np.ndarray | None = None) -> np.ndarray:
        with self._lock:
            marginals.ask()(self._pinned.address, question, table, table if uniforms is None else uniforms)
        return table

    def _marginal(self, question: int, column: int, points: Any) -> np.ndarray:
        points = np.asarray(points, float)
        table = np.full((column + 1, points.size), np.nan)
        table[column] = points.ravel()
        return self._ask(question, table)[column].reshape(points.shape)

    def quantile(self, column: int, levels: Any) -> np.ndarray:
        return self._marginal(marginals.QUANTILE, column, levels)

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

    def epistemic_variance(self, column: int) -> float:
        return float(self._predictive.epistemic[column])
