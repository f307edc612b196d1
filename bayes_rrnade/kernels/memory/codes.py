"""How the memory holds values.

Each column is stored from an origin and in a unit of its own, which follow the scaler from a distance, and on
a logarithmic scale far from that origin. A search reads a coarser copy, 16-bit *codes* in blocks of 32 rows.
The codes are made afresh from the float32 values when a unit changes, so their rounding does not add up. Each
block has a *box* around its rows, by which a search can tell that none of them is near.
"""

import numpy as np

from ..features.scaling import Scaler
from ..runtime.jit import inline, kernel
from ..runtime.numerics import median
from ..runtime.piles import PILES
from ..runtime.simd import (
    LANES,
    Lanes,
    absolute,
    clip,
    exp,
    if_less,
    load,
    log,
    maximum,
    rounded,
    store,
    take,
    where_less,
)
from .state import ARCHIVED, SAMPLE, Memory, in_ring, slot_at

STEPS = 512  # Codes in a unit.
_KNEE = 5.0  # Units from the origin at which the scale turns logarithmic.
_WIDTHS = 3.0  # A unit is at most so many median deviations.
_FINEST = 1 / 32  # And at least so many spreads, or the tail would lie past the last code.
_SLACK = 2.0  # A column is rewritten when its centre, spread or unit is off by so much.


@inline
def _compressed(units: Lanes) -> Lanes:
    if where_less(_KNEE, absolute(units)):
        beyond = _KNEE * log(maximum(absolute(units) * (1 / _KNEE), 1.0))
        return clip(units, _KNEE) + if_less(units, 0.0, -beyond, beyond)
    return units


@inline
def _raw(m: Memory, j: int, values: Lanes) -> Lanes:
    """Stored values of column j in the units of the data."""
    if where_less(_KNEE, absolute(values)):
        far = _KNEE * exp(absolute(values) / _KNEE - 1)
        values = if_less(_KNEE, absolute(values), if_less(values, 0.0, -far, far), values)
    return m.origin[j] + m.unit[j] * values


@inline
def stored(m: Memory, j: int, values: Lanes) -> Lanes:
    """Values as the columns from j on store them."""
    unit = take(m.unit, j)
    return _compressed(if_less(0.0, unit, (values - take(m.origin, j)) / unit, 0.0))


@inline
def coded(values: Lanes) -> Lanes:
    """Stored values as codes: within ±2¹⁴, so that the difference of two fits 16 bits."""
    return rounded(clip(STEPS * values, 2**14 - 1))


@kernel
def encode(m: Memory, slot: int) -> None:
    for j in range(0, len(m.unit), LANES):
        store(coded(take(m.values[slot], j)), m.work.codes, j)
    block, pile = slot // PILES, slot % PILES
    codes, boxes, box = m.codes[block], m.boxes[block // PILES], block % PILES
    for pair in range(len(codes)):
        for k in range(2):
            code = codes[pair, pile, k] = m.work.codes[2 * pair + k]
            boxes[pair, 0, box, k] = min(boxes[pair, 0, box, k], code)
            boxes[pair, 1, box, k] = max(boxes[pair, 1, box, k], code)


@kernel
def _fit_box(m: Memory, block: int, j: int) -> None:
    """A box widens with each row that is written, and shrinks only here."""
    codes, box = m.codes[block, j // 2, :, j % 2], m.boxes[block // PILES, j // 2, :, block % PILES, j % 2]
    low = high = codes[0]
    for pile in range(PILES):
        low, high = min(low, codes[pile]), max(high, codes[pile])
    box[0], box[1] = low, high


@kernel
def fit_boxes(m: Memory, slot: int) -> None:
    for j in range(len(m.unit)):
        _fit_box(m, slot // PILES, j)


@kernel
def _bulk(m: Memory, j: int) -> tuple[float, float]:
    """The median of a sample of column j, and the median deviation of the values that differ from it."""
    sample, differing = m.work.sample, 0
    for i in range(SAMPLE):
        sample[i] = m.values[slot_at(m, i * in_ring(m) // SAMPLE), j]
    for i in range(0, SAMPLE, LANES):
        store(_raw(m, j, load(sample, i)), sample, i)
    middle = median(sample)
    for i in range(SAMPLE):
        sample[differing] = abs(sample[i] - middle)
        differing += sample[differing] > 1e-5 * m.unit[j]
    return middle, median(sample[:differing]) if differing else np.inf


@kernel
def _scale(m: Memory, j: int) -> tuple[float, float]:
    """An origin and a unit. Where a long tail makes the spread, that would blur the bulk of the column."""
    middle, width = _bulk(m, j) if in_ring(m) >= SAMPLE // 2 else (0.0, np.inf)
    if _WIDTHS * width < m.spread[j]:
        return middle, max(_WIDTHS * width, _FINEST * m.spread[j])
    return m.centre[j], m.spread[j]


@kernel
def _rewrite(m: Memory, j: int, origin: float, unit: float) -> None:
    """The ring fills from its end, and the archive follows it, so the slots in use lie in one stretch."""
    column, stop = m.work.sample, m.size + m.counters[ARCHIVED]
    for start in range(m.size - in_ring(m), stop, SAMPLE):
        values, count = m.values[start:, j], min(SAMPLE, stop - start)
        for i in range(count):
            column[i] = values[i]
        for i in range(0, count, LANES):
            store(_compressed((_raw(m, j, load(column, i)) - origin) / unit), column, i)
        for i in range(count):
            values[i] = column[i]
            column[i] = values[i]  # Rounded, as `encode` would find it.
        for i in range(0, count, LANES):
            store(coded(load(column, i)), column, i)
        for slot in range(start, start + count):
            m.codes[slot // PILES, j // 2, slot % PILES, j % 2] = column[slot - start]
    for block in range(len(m.codes)):
        _fit_box(m, block, j)
    m.origin[j], m.unit[j] = origin, unit


@kernel
def follow(m: Memory, s: Scaler) -> None:
    for j in range(len(m.unit)):
        centre, spread, before = s.centre[j], s.spread[j], m.spread[j]
        if before == 0 and s.resolution[j] == 0:
            m.origin[j] = m.centre[j] = centre
        elif before == 0:
            m.unit[j] = m.spread[j] = spread
        elif abs(centre - m.centre[j]) > _SLACK * spread or not before / _SLACK < spread < before * _SLACK:
            m.centre[j], m.spread[j] = centre, spread
            _rewrite(m, j, *_scale(m, j))


@kernel
def review(m: Memory) -> None:
    """A column's bulk may narrow or widen while its spread stays."""
    for j in range(len(m.unit)):
        origin, unit = _scale(m, j) if m.unit[j] else (0.0, 0.0)
        if unit > m.unit[j] * _SLACK or unit < m.unit[j] / _SLACK:
            _rewrite(m, j, origin, unit)
