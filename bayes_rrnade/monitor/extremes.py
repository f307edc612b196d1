"""How rare it is for a column to go where it has never been.

A model that adapts finds each step of a slow excursion unsurprising. So eight running means of each column
are also held against their own past ranges: of the value, over 1, 3, 10 and 30 rows; of its distance from
the usual for the time of day, over 1, 3 and 10; and of the size of its residual, over 30. Each counts how
often it sets a record, so that a trending column, which sets many, gets no credit for them.
"""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.density.scored import ScoredRows
from ..kernels.runtime.jit import inline, kernel
from ..kernels.runtime.records import Matrix, Vector
from ..kernels.runtime.simd import (
    LANES,
    Lanes,
    if_less,
    largest,
    load,
    maximum,
    minimum,
    pack,
    store,
    total,
    zeros,
)

# The lanes hold four means of the value, three of its distance from the usual, and one of |residual|.
_WEIGHTS = (1, 0.3, 0.1, 0.03, 1, 0.3, 0.1, 0.03)

_LEAST = 30  # Values before a record counts: about the span of the slowest mean.
_MEMORY = 50_000  # Rows over which a range shrinks back, so that one old excursion does not hide all others.
_OVERLAP = 0.5  # The means move together, so the sum of their rates overstates the rate of any record.
_MOST = 0.01  # Records commoner than this are ignored: they are how the column behaves.
# A record ranks with a one-step tail probability this many times smaller. More gives slow excursions a
# larger share of the alarms, and spikes a smaller one.
_FAVOUR = 100.0
_LEAST_MARGIN = 0.003  # Of the range. Ranges shrink, so a mere return to an old extreme passes by a little.
_MARGIN_SCALE = 0.08  # Of the range: an empirical scale for how far records pass it. See `assess`.
_MOST_GROWTH = 10  # Ranges that one row may add. One wild value must not hide all later ones.
# A young mean is noisy, so its range starts only after 2.5 values plus 0.3 of its span.
_SETTLING_ROWS, _SETTLING_SPANS = 2.5, 0.3
_RECENCY = 3.0  # The rate of records weighs row n by n², since records are common at first in any stream.
# These keep a range of 0, and a tail of 10⁻ˢᶜᵒʳᵉ, within float64.
_TINY, _MOST_MARGIN, _MOST_SCORE = 1e-300, 1e30, 300.0


class Extremes(NamedTuple):
    """Each is [columns, 8], with a lane for each running mean."""

    mean: Matrix
    high: Matrix  # Its range.
    low: Matrix
    values: Matrix  # Seen so far.
    records: Matrix  # A row.
    grid: Vector  # [8] The weight of the latest value in each mean.


def new_extremes(columns: int) -> Extremes:
    return Extremes(*(zeros(columns, LANES) for _ in range(5)), np.array(_WEIGHTS))  # type: ignore[call-arg]


@kernel
def clear(x: Extremes, j: int) -> None:
    for field in (x.mean, x.high, x.low, x.values, x.records):
        store(0.0, field[j], 0)


@inline
def inputs_of(r: ScoredRows, i: int, j: int) -> Lanes:
    """What each of column j's running means takes from line i."""
    value, residual = r.news[i, j], r.values[i, r.modelled[j]] - r.expected[i, j]
    apart = value - r.usual[i, j]
    return pack(value, value, value, value, apart, apart, apart, abs(residual))


@inline
def _next(x: Extremes, j: int, value: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The counts, means and margins that `value` would give, without storing them. NaN moves no mean.

        mean += max(weight, 1/count)·(value - mean)        margin = max(mean - high, low - mean)/(high - low)

    A positive margin is a record.
    """
    mean = load(x.mean[j], 0)
    count = load(x.values[j], 0) + if_less(value, math.inf, 1.0, 0.0)  # NaN is not less.
    mean = if_less(value, math.inf, mean + maximum(load(x.grid, 0), 1 / count) * (value - mean), mean)
    high, low = load(x.high[j], 0), load(x.low[j], 0)
    return count, mean, minimum(maximum(mean - high, low - mean) / (high - low + _TINY), _MOST_MARGIN)


@kernel
def assess(x: Extremes, j: int, value: Lanes) -> tuple[float, float, float]:
    """How rare column j's records in this row are. Each mean that sets one, by a margin m, has

        chance = rate·(1 + m/_MARGIN_SCALE)⁻⁴

    where `rate` is its records a row. Returns the least chance (1 for no record), the sum of the rates, and
    the number of means in use.
    """
    count, _, margin = _next(x, j, value)
    active = if_less(_LEAST, count, 1.0, 0.0)
    rate = load(x.records[j], 0) + 1 / minimum(maximum(count, 1.0), _MEMORY)
    fall = 1 / (1 + maximum(margin, 0.0) / _MARGIN_SCALE)
    chance = if_less(_LEAST_MARGIN, margin * active, rate * fall * fall * fall * fall, 1.0)
    return -largest(-chance), total(rate * active), total(active)


@kernel
def pool(score: float, chance: float, rate: float, means: float) -> float:
    """-log₁₀ of the chance of a row that ranks as high, by its one-step `score` or by a record.

    The other arguments are those of `assess`, over all columns. Ranked by its score, the row is matched by
    a share 10^-score of rows, and by records up to `_FAVOUR` times as common. Ranked by its record, it is
    matched by as clear a record in any mean, and by scores `_FAVOUR` times rarer. The smaller share counts.
    """
    tail = 10.0 ** -min(score, _MOST_SCORE)
    tail += (1 - tail) * min(_FAVOUR * tail, _OVERLAP * rate, _MOST)
    record = _OVERLAP * means * chance
    return -math.log10(min(tail, record * (1 + 1 / _FAVOUR)) if chance < 1 and record < _MOST else tail) + 0.0


@kernel
def extend(x: Extremes, j: int, value: Lanes) -> None:
    """Learn the row: move column j's means, stretch or shrink their ranges, and count the records."""
    count, mean, margin = _next(x, j, value)
    high, low, records = load(x.high[j], 0), load(x.low[j], 0), load(x.records[j], 0)
    reach = if_less(0.0, high - low, if_less(_LEAST, count, _MOST_GROWTH * (high - low), math.inf), math.inf)
    mean = minimum(maximum(mean, low - reach), high + reach)
    settling = _SETTLING_ROWS + _SETTLING_SPANS / load(x.grid, 0)
    store(if_less(count, settling, mean, maximum(high + (mean - high) / _MEMORY, mean)), x.high[j], 0)
    store(if_less(count, settling, mean, minimum(low + (mean - low) / _MEMORY, mean)), x.low[j], 0)
    pace = _RECENCY / minimum(maximum(count, _RECENCY), _MEMORY)
    store(records + pace * (if_less(_LEAST_MARGIN, margin, 1.0, 0.0) - records), x.records[j], 0)
    store(mean, x.mean[j], 0)
    store(count, x.values[j], 0)
