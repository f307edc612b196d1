"""One column on a regular grid, as the forecasters see it, and a few operations on such arrays."""

from typing import NamedTuple

import numpy as np

from ..kernels.runtime.jit import entry

LEAST_TURNS = 1.6  # Of a cycle, before anything is said of its shape.


class Season(NamedTuple):
    """A cycle that need not have a fixed number of places, such as a month. Arrays are [n + horizon]."""

    length: int  # The number of phases.
    phase: np.ndarray
    turn: np.ndarray  # Which repeat of the cycle a place is in, from 0.

    @classmethod
    def of(cls, length: int, size: int) -> "Season":
        turn, phase = np.divmod(np.arange(size), length)
        return cls(length, phase, turn)


class Series(NamedTuple):
    values: np.ndarray  # [n] NaN where missing, but not the first.
    horizon: int
    periods: tuple[int, ...]  # At most two cycles of so many places, the shorter first.
    dated: tuple[Season, ...]  # The month and the year, where they are no whole number of places.
    inputs: np.ndarray  # [n + horizon, inputs] None is missing.
    others: np.ndarray  # [n, others] Columns whose past may tell of this one's future. None is missing.
    profiles: list[np.ndarray]  # [n + horizon] The usual values over each cycle too long for the history.
    year: int = 0  # In places; without a calendar, the period that was named.

    @property
    def size(self) -> int:
        return len(self.values) + self.horizon

    @property
    def seasons(self) -> list[Season]:
        return [*(Season.of(period, self.size) for period in self.periods), *self.dated]


def filled(values: np.ndarray) -> np.ndarray:
    """Along the first axis, each missing value becomes the last known one, or else the first, or else 0."""
    known = ~np.isnan(values)
    if known.all():
        return values
    places = np.arange(len(values)).reshape(-1, *[1] * (values.ndim - 1))
    source = np.maximum.accumulate(np.where(known, places, known.argmax(axis=0)), axis=0)
    return np.nan_to_num(np.take_along_axis(values, source, axis=0))


def trailing_mean(values: np.ndarray, width: int) -> np.ndarray:
    """The mean of each value and the `width` - 1 before it, along the first axis."""
    sums = np.cumsum(values, axis=0)
    sums[width:] -= sums[:-width].copy()
    return (sums.T / np.minimum(np.arange(1, len(values) + 1), width)).T


@entry("void(float64[:, ::1], float64)")
def _discount(table: np.ndarray, rho: float) -> None:
    for t in range(1, table.shape[0]):
        for j in range(table.shape[1]):
            table[t, j] += rho * table[t - 1, j]


def discounted_sums(values: np.ndarray, rho: float) -> np.ndarray:
    """Σᵢ ρⁱ·values[t - i], along the first axis. SciPy's `lfilter` takes half a second to import.

    >>> discounted_sums(np.array([4, 0, 1]), 0.5).tolist()
    [4.0, 2.0, 2.0]
    """
    sums = np.array(values, float, order="C")
    _discount()(sums.reshape(len(sums), -1), rho)
    return sums


def discounted_mean(values: np.ndarray, rho: float, period: int = 1) -> np.ndarray:
    """Σᵢ ρⁱ·values[t - i·period] / Σᵢ ρⁱ, along the first axis."""
    n, turns = len(values), -(-len(values) // period)
    table = np.zeros((turns * period, *values.shape[1:]))
    table[:n] = values
    sums = discounted_sums(table.reshape(turns, -1), rho)
    return (sums / np.cumsum(rho ** np.arange(turns))[:, None]).reshape(table.shape)[:n]


def phase_means(values: np.ndarray, phase: np.ndarray, known: np.ndarray) -> np.ndarray:
    """For each place of `values` [n, k], the mean of the `known` places in its phase."""
    sums = np.column_stack([np.bincount(phase, np.where(known, column, 0)) for column in values.T])
    return (sums / np.bincount(phase, known).clip(1)[:, None])[phase]
