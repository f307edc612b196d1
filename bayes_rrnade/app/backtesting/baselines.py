"""The last value and seasonal naive, with quantiles from their own past errors; and MASE's scale."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...series.calendar import lay_out

LEVELS = np.arange(1, 10) / 10
LEAST_ERRORS = 8  # From which deciles are taken.
ROUNDING = 1e-9  # A change or an error of this share of the usual one is none.
_MOST_ERRORS = 1024  # The latest, so that the spread follows a stream that drifts.


class Guess(NamedTuple):
    point: np.ndarray  # [steps, columns]
    quantiles: np.ndarray  # [levels, steps, columns]


class Past:
    """The values before an origin, at their places on the calendar: a missing row does not shift a season."""

    def __init__(self, values: np.ndarray, times: np.ndarray, coming: np.ndarray) -> None:
        """`values` is [rows, columns]. `times` and those `coming` are seconds, or NaN."""
        grid = lay_out(times, coming)
        placed = grid.places >= 0
        self.values = np.full((grid.places.max() + 1, values.shape[1]), np.nan)
        self.values[grid.places[placed]] = values[placed]
        self._distances = np.maximum(grid.ahead - len(self.values) + 1, 1)
        self.cycle = round(min(grid.cycles)) if grid.cycles else None

    def holds(self, season: int) -> bool:
        """Whether seasonal naive has enough past errors at every step."""
        return len(self.values) - _lags(len(self._distances), season) >= LEAST_ERRORS

    def scale(self, season: int) -> np.ndarray:
        """Each column's mean absolute change in a season; if it had none, in a step; failing that, NaN."""
        seasonal, single = (
            pd.DataFrame(self.values).diff(lag).abs().mean().to_numpy() for lag in (season, 1)
        )
        change = np.where(seasonal > ROUNDING * np.nan_to_num(single), seasonal, single)
        return np.where(change > 0, change, np.nan)

    def repeat(self, season: int) -> Guess:
        """Each step is the latest value at the same place in the season. A season of 1 is the last value."""
        frame, size = pd.DataFrame(self.values), len(self.values)
        latest = frame.groupby(np.arange(size) % season).ffill().fillna(frame.ffill()).to_numpy()
        lags = _lags(self._distances, season)
        point = latest[size - 1 + self._distances - lags]
        distinct, which = np.unique(lags, return_inverse=True)
        errors = (self.values[lag:][-_MOST_ERRORS:] - latest[:-lag][-_MOST_ERRORS:] for lag in distinct)
        return Guess(point, point + np.stack(list(map(_deciles, errors)), axis=1)[:, which])


def _lags(distances: np.ndarray | int, season: int) -> np.ndarray:
    return -(-np.asarray(distances) // season) * season


def _deciles(errors: np.ndarray) -> np.ndarray:
    """Of each column, without its NaN. The i-th of n errors is at i/(n + 1), where a new one expects it."""
    deciles = np.full((len(LEVELS), errors.shape[1]), np.nan)
    for j, column in enumerate(errors.T):
        if len(known := np.sort(column[~np.isnan(column)])):
            deciles[:, j] = np.interp(LEVELS * (len(known) + 1) - 1, np.arange(len(known)), known)
    return deciles
