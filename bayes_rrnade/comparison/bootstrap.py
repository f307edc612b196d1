"""Intervals for the difference between two methods' mean scores."""

import math
from typing import NamedTuple

import numpy as np

from ..report.bins import Bins

_RESAMPLES = 2000
_MOST_BLOCKS = 40
LEAST_ROWS = 100  # Scored rows, under which no interval is given.


class Gain(NamedTuple):
    mean: float
    lower: float  # The 95% interval; NaN where there are too few rows for one.
    upper: float


class Bootstrap:
    """A circular block bootstrap that resamples the same blocks of rows for every method.

    Of n scored rows a block holds √n, or n/40 if that is more: one method can stay ahead for long after a
    change, and short blocks would take that for many separate wins.
    """

    def __init__(self, series: Bins, reference: str, sign: int) -> None:
        self._series, self._sign = series, sign
        counts = series.count(reference)
        self._used, self.rows = counts > 0, int(counts.sum())
        self._counts = counts[self._used]
        bins = max(len(self._counts), 1)
        self._length = math.ceil(bins / min(math.sqrt(max(self.rows, 1)), _MOST_BLOCKS))
        self._starts = np.random.default_rng(0).integers(bins, size=(_RESAMPLES, round(bins / self._length)))

    def _resampled(self, values: np.ndarray) -> np.ndarray:
        running = np.cumsum(np.concatenate([[0], values, values[: self._length]]))
        return (running[self._starts + self._length] - running[self._starts]).sum(axis=1)

    def gain(self, method: str, over: str) -> Gain:
        """By how much `method` is better than `over`, per row."""
        differences = self._sign * (self._series.sum(method) - self._series.sum(over))[self._used]
        mean = float(differences.sum() / self.rows) + 0.0 if self.rows else math.nan
        if self.rows < LEAST_ROWS:
            return Gain(mean, math.nan, math.nan)
        means = self._resampled(differences) / self._resampled(self._counts)
        return Gain(mean, *(np.quantile(means, (0.025, 0.975)) + 0.0).tolist())
