"""From a point of a density to the value that it stands for: within limits, and whole for a count."""

from typing import NamedTuple

import numpy as np


class Outcomes(NamedTuple):
    """The twin of `kernels.density.counts.rounded`, and of the row loop's limits."""

    bounds: np.ndarray  # [columns, 2] The user's, or 0 below a column that was never negative.
    fence: np.ndarray  # [columns, 2] What the values seen make sensible.
    cuts: np.ndarray  # [columns] Between 0 and 1 for a column of whole numbers; else NaN.

    def value(self, column: int | slice, x: np.ndarray) -> np.ndarray:
        """For a slice, the columns are the last axis of `x`."""
        x, cut = np.asarray(x).clip(*self.fence[column].T), self.cuts[column]
        if (whole := ~np.isnan(cut)).any():
            nearest = np.floor(x + 0.5)
            count = np.where(nearest < 0, nearest, np.where(x < cut, 0.0, np.maximum(nearest, 1)))
            x = np.where(whole, count, x)
        return x.clip(*self.bounds[column].T)

    def edge(self, column: int, value: np.ndarray) -> np.ndarray:
        """The point up to which the density's mass stands for `value` or less; infinite beyond the limits."""
        cut, x = self.cuts[column], value
        if not np.isnan(cut):
            x = np.floor(value) + 0.5
            x = np.where(x < 0, x, np.where(x < 1, cut, np.maximum(x, cut)))
        low, high = self.value(column, np.array([-np.inf, np.inf]))
        return np.where(value < low, -np.inf, np.where(value >= high, np.inf, x))
