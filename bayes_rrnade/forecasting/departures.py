"""A series that has just gone where it has never been. No trial says that it will come back, so it stays."""

import numpy as np

_LEAST_RUN = 2  # Values. One alone is a spike.
_LEAST_BEFORE = 0.75  # Of the history, which shows where the series has been.
_RANGES = 0.5, 1.0  # Beyond the earlier values, from which a departure counts at all, and in full.
_COMING_BACK = 0.1, 0.35  # The levels between which quantiles go over from the old place to the new.


def _departure(values: np.ndarray) -> tuple[float, float]:
    """How far the latest values count as a departure upwards, from 0 to 1, and the lowest of them."""
    starts = np.arange(int(_LEAST_BEFORE * len(values)), len(values) - _LEAST_RUN + 1)
    if not len(starts):
        return 0.0, 0.0
    low, high = np.minimum.accumulate(values)[starts - 1], np.maximum.accumulate(values)[starts - 1]
    floor = np.minimum.accumulate(values[::-1])[::-1][starts]
    beyond = (floor - high) / (high - low + 1e-12)
    counts = np.interp(beyond, _RANGES, (0, 1))
    latest = len(counts) - 1 - counts[::-1].argmax()
    return float(counts[latest]), float(values[starts[latest] + 1 :].min())  # The first may be half-way.


def held(values: np.ndarray, quantiles: np.ndarray, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`quantiles` [horizon, levels] with medians kept from falling back, and by what share [horizon]."""
    for side in (1, -1):
        counts, floor = _departure(side * values[~np.isnan(values)])
        if counts:
            short = (floor - side * quantiles[:, len(levels) // 2]).clip(0)
            moved = np.interp(levels[::side], _COMING_BACK, (0, 1))
            return quantiles + side * counts * np.outer(short, moved), counts * (short > 0)
    return quantiles, np.zeros(len(quantiles))
