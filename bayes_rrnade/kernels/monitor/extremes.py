"""How rare it is for a column to go where it has never been.

A model that adapts finds each step of a slow excursion unsurprising. So eight running means of each column
are also held against their own past ranges: of the value, over 1, 3, 10 and 30 rows; of its distance from
the usual for the time of day, over 1, 3 and 10; and of the size of its residual, over 30. Each counts how
often it sets a record, so that a trending column, which sets many, gets no credit for them.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import inline, kernel
from ..runtime.records import Array3, Vector
from ..runtime.simd import LANES, Lanes, if_less, largest, load, maximum, minimum, store, total, zeros

_MEAN, _HIGH, _LOW, _COUNT, _RECORDS = range(5)
_LEAST = 30  # Values before a record counts.
_MEMORY = 50_000  # Rows over which a range shrinks back.
_OVERLAP = 0.5  # The means move together, so the sum of their rates overstates the rate of any record.
_MOST = 0.01  # Records commoner than this are ignored.
_FAVOUR = 100.0  # A record ranks with a one-step tail probability this many times smaller.


class Extremes(NamedTuple):
    ranges: Array3  # [columns, 5, 8]
    grid: Vector  # [8] The weight of the latest value in each mean.


def new_extremes(columns: int) -> Extremes:
    return Extremes(zeros(columns, 5, LANES), np.array([1, 0.3, 0.1, 0.03, 1, 0.3, 0.1, 0.03]))


@inline
def describe(watched: np.ndarray, value: float, usual: float, residual: float) -> None:
    for k in range(LANES - 1):
        watched[k] = value if k < 4 else value - usual
    watched[-1] = abs(residual)


@inline
def _next(x: Extremes, j: int, watched: np.ndarray) -> tuple[Lanes, Lanes, Lanes]:
    """The counts and means after this row, and by what share of its range each mean then lies outside it."""
    value, mean = load(watched, 0), load(x.ranges, j, _MEAN)
    count = load(x.ranges, j, _COUNT) + if_less(value, math.inf, 1.0, 0.0)  # NaN is not less.
    mean = if_less(value, math.inf, mean + maximum(load(x.grid, 0), 1 / count) * (value - mean), mean)
    high, low = load(x.ranges, j, _HIGH), load(x.ranges, j, _LOW)
    return count, mean, minimum(maximum(mean - high, low - mean) / (high - low + 1e-300), 1e30)


@kernel
def assess(x: Extremes, j: int, watched: np.ndarray) -> tuple[float, float, float]:
    """The least chance of a record as clear as this row's (1 for none); the summed rates; the means in use.

    A record passes its range by more than a share m with probability about (1 + m/0.08)⁻⁴.
    """
    count, _, margin = _next(x, j, watched)
    active = if_less(_LEAST, count, 1.0, 0.0)
    rate = load(x.ranges, j, _RECORDS) + 1 / minimum(maximum(count, 1.0), _MEMORY)
    fall = 1 / (1 + maximum(margin, 0.0) / 0.08)
    chance = if_less(0.003, margin * active, rate * fall * fall * fall * fall, 1.0)
    return -largest(-chance), total(rate * active), total(active)


@kernel
def pool(score: float, chance: float, rate: float, means: float) -> float:
    """-log₁₀ of the chance of a row that ranks as high, by its one-step `score` or by a record."""
    tail = 10.0 ** -min(score, 300.0)
    tail += (1 - tail) * min(_FAVOUR * tail, _OVERLAP * rate, _MOST)
    record = _OVERLAP * means * chance
    return -math.log10(min(tail, record * (1 + 1 / _FAVOUR)) if chance < 1 and record < _MOST else tail) + 0.0


@kernel
def extend(x: Extremes, j: int, watched: np.ndarray) -> None:
    count, mean, margin = _next(x, j, watched)
    high, low, records = load(x.ranges, j, _HIGH), load(x.ranges, j, _LOW), load(x.ranges, j, _RECORDS)
    reach = if_less(0.0, high - low, if_less(_LEAST, count, 10 * (high - low), math.inf), math.inf)
    mean = minimum(maximum(mean, low - reach), high + reach)  # One wild value must not hide all later ones.
    settling = 2.5 + 0.3 / load(x.grid, 0)
    store(if_less(count, settling, mean, maximum(high + (mean - high) / _MEMORY, mean)), x.ranges, j, _HIGH)
    store(if_less(count, settling, mean, minimum(low + (mean - low) / _MEMORY, mean)), x.ranges, j, _LOW)
    pace = 3 / minimum(maximum(count, 3.0), _MEMORY)
    store(records + pace * (if_less(0.003, margin, 1.0, 0.0) - records), x.ranges, j, _RECORDS)
    store(mean, x.ranges, j, _MEAN)
    store(count, x.ranges, j, _COUNT)
