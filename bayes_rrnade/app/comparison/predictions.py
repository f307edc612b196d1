"""One method's predictions for a chunk of rows, and the scores that follow from them."""

from collections.abc import Container, Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...estimators.result import WARM_UP, Result, mean_of
from ..report.outcomes import Band, bands, correct


class Predictions(NamedTuple):
    log_score: np.ndarray  # [rows] Log density or log probability of what came; NaN if nothing did.
    bands: dict[Any, Band]  # Empty for labels.
    right: np.ndarray | None = None  # For labels: 1, 0, or NaN where there is none.

    @classmethod
    def of(cls, frame: pd.DataFrame, result: Result, outcome: Hashable | None) -> "Predictions":
        if "log_loss" in result.rows:
            right = correct(frame[outcome], result.rows["prediction"])
            return cls(-result.rows["log_loss"].to_numpy(float), {}, right)
        return cls(result.rows["log_density"].to_numpy(float), bands(frame, result, outcome))

    def scores(self, first_row: int, shown: Container[Any]) -> dict[str, np.ndarray]:
        """The terms of each mean in a summary, [rows] or [columns, rows]. NaN does not count.

        Args:
            first_row: Of the chunk.
            shown: The columns that had a value before it. Another's first value has no error.
        """
        if self.right is not None:
            return {"accuracy": self.right, "log_loss": -self.log_score}
        warm = np.where(first_row + np.arange(len(self.log_score)) >= WARM_UP, 1, np.nan)
        shape = len(self.bands), len(warm)
        errors = np.reshape([np.abs(band.actual - band.median) for band in self.bands.values()], shape)
        for line, (column, band) in zip(errors, self.bands.items(), strict=True):
            if column not in shown:
                line[np.flatnonzero(~np.isnan(band.actual))[:1]] = np.nan
        return {
            "mean_log_density": self.log_score * warm,
            "coverage_90": np.reshape([band.inside() for band in self.bands.values()], shape) * warm,
            "mae": errors,
        }

    def sums(self, first_row: int, shown: Container[Any]) -> dict[str, float]:
        sums: dict[str, float] = {"rows": len(self.log_score)}
        for name, terms in self.scores(first_row, shown).items():
            sums |= mean_of(name, terms)
        return sums
