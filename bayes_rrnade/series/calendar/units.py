"""Inside the calendar a time is whole microseconds since 1970, so that steps add up exactly."""

import numpy as np
import pandas as pd

SECOND = 1_000_000
MINUTE, HOUR, DAY = 60 * SECOND, 3600 * SECOND, 86_400 * SECOND
WEEK, YEAR = 7 * DAY, 1461 * DAY // 4
MONTH = 146_097 * DAY // 4800  # The mean over the 400 years in which the calendar repeats.
MONDAY = 4 * DAY  # 1970 began on a Thursday.


def from_seconds(seconds: np.ndarray) -> np.ndarray:
    whole = np.floor(seconds)
    return whole.astype(np.int64) * SECOND + np.rint((seconds - whole) * SECOND).astype(np.int64)


def as_index(times: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(times.astype("datetime64[us]"))


def from_index(index: pd.DatetimeIndex) -> np.ndarray:
    return index.to_numpy("datetime64[us]").astype(np.int64)


def nearest(lengths: np.ndarray, step: float) -> np.ndarray:
    """Each length as a whole number of steps."""
    return np.floor(lengths / step + 0.5).astype(np.int64)


def middle(values: np.ndarray) -> int:
    """The median, as one of the values: the lower of two."""
    return int(np.sort(values)[(len(values) - 1) // 2])
