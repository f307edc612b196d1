"""Intervals for the difference between two methods' mean scores."""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from ..report.bins import Bins

_RESAMPLES = 2000
_MOST_BLOCKS = 40
LEAST_ROWS = 100  # Scored rows, under which no interval is given.
LEAST_BATCHES = 10  # Likewise, where the rows are scored a batch at a time.


class Estimate(NamedTuple):
    mean: float
    lower: float  # The 95% interval; NaN where there is too little evidence for one.
    upper: float


class Bootstrap:
    """A circular block bootstrap that resamples the same blocks of rows for every method.

    Of n scored rows a block holds √n, or n/40 if that is more: one method can stay ahead for long after a
    change, and short blocks would take that for many separate wins.

    Where each score is that of a `batch` of rows, the bins must hold whole batches. A block then has at
    least the cube root of their number. That can leave few blocks, whose spread is itself unsure, so the
    interval is widened as Student's t is wider than the normal.
    """

    def __init__(self, series: Bins, reference: str, sign: int, batch: int | None = None) -> None:
        self._series, self._sign, self.batch = series, sign, batch
        counts = series.count(reference)
        self._used, self.rows = counts > 0, int(counts.sum())
        self._counts = counts[self._used]
        bins = max(len(self._counts), 1)
        self._length = math.ceil(bins / min(math.sqrt(max(self.rows, 1)), _MOST_BLOCKS))
        self.batches = -(-self.rows // (batch or 1))
        self.enough = self.rows >= LEAST_ROWS and self.batches >= LEAST_BATCHES
        if batch:
            self._length = max(self._length, round(self.batches ** (1 / 3) * batch / series.width))
        self._starts = np.random.default_rng(0).integers(bins, size=(_RESAMPLES, round(bins / self._length)))

    def _resampled(self, values: np.ndarray) -> np.ndarray:
        running = np.cumsum(np.concatenate([[0], values, values[: self._length]]))
        return (running[self._starts + self._length] - running[self._starts]).sum(axis=1)

    def _widening(self) -> float:
        blocks = len(self._counts) / self._length
        shrinkage = math.sqrt((blocks - 1) / self._starts.shape[1])  # Of the resampled means' spread.
        return special.stdtrit(blocks - 1, 0.975) / special.ndtri(0.975) / shrinkage

    def gain(self, method: str, over: str) -> Estimate:
        """By how much `method` is better than `over`, per row."""
        differences = self._sign * (self._series.sum(method) - self._series.sum(over))[self._used]
        mean = float(differences.sum() / self.rows) + 0.0 if self.rows else math.nan
        if not self.enough:
            return Estimate(mean, math.nan, math.nan)
        means = self._resampled(differences) / self._resampled(self._counts)
        ends = np.quantile(means, (0.025, 0.975))
        if self.batch:
            ends = mean + self._widening() * (ends - mean)
        return Estimate(mean, *(ends + 0.0).tolist())
