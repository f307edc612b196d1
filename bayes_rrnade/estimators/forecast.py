"""Sampled futures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..forecasting import FORECASTERS


@dataclass(frozen=True, eq=False)
class Forecast:
    """What `forecast` returns.

    Attributes:
        paths: Draws, shaped [paths, steps, columns].
        columns: The modelled columns.
        index: Each step's time, or without a clock its row.
    """

    paths: np.ndarray
    columns: list[Any]
    index: pd.Index
    _shares: np.ndarray | None = None  # [steps, columns, forecasters]

    @property
    def weights(self) -> pd.DataFrame:
        """Which forecasters carry the weight: one line for each column and step ahead, which adds up to 1."""
        lines = pd.MultiIndex.from_product([self.columns, range(1, len(self) + 1)], names=["column", "step"])
        shares = None if self._shares is None else np.concatenate(self._shares.transpose(1, 0, 2))
        return pd.DataFrame(shares, lines, FORECASTERS[: None if shares is None else shares.shape[1]], float)

    def _like_paths(self, table: np.ndarray) -> np.ndarray:
        """Rounded in the columns whose draws are all whole. The last axis is the columns."""
        return np.where((self.paths == self.paths.round()).all(axis=(0, 1)), table.round(), table)

    def quantiles(self, levels: Sequence[float] = (0.05, 0.25, 0.5, 0.75, 0.95)) -> pd.DataFrame:
        """One line a step, under `index`, with columns such as ``price_q05`` and ``price_q50``."""
        table = self._like_paths(np.quantile(self.paths, levels, axis=0, method="weibull")).transpose(1, 2, 0)
        names = [f"{column}_q{round(100 * level, 9):02g}" for column in self.columns for level in levels]
        return pd.DataFrame(table.reshape(len(self.index), len(names)), self.index, names)

    def median(self) -> pd.DataFrame:
        return pd.DataFrame(self._like_paths(np.median(self.paths, axis=0)), self.index, self.columns)

    def __len__(self) -> int:
        return len(self.index)

    def __repr__(self) -> str:
        return f"Forecast({len(self.paths)} paths, {len(self)} steps, columns {self.columns})"
