"""How the memory holds values.

A value x is *stored* as f((x - origin)/unit), where f is linear near 0 and logarithmic far from it. Each
column has its own origin and unit, which follow the scaler's centre and spread, but only in large steps.

A search reads a coarser copy, the *codes*: stored values × STEPS, rounded to 16 bits. They are made afresh
from the float32 values when a unit changes, so their rounding does not add up. A block's *box* bounds its
codes in each column from below and above. No row of the block is nearer than its box.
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
from .state import ARCHIVED, HIGH, LOW, SAMPLE, Memory, in_ring, slot_at

STEPS = 512  # Codes in a unit. More would resolve finer gaps, but reach less far than these 32 stored units.
_LAST_CODE = 2**14 - 1  # So that the difference of two codes fits 16 bits.
_KNEE = 5.0  # Units from the origin at which the scale turns logarithmic: past the bulk, to tame outliers.
_WIDTHS = 3.0  # A unit is at most so many median deviations. For a normal, that is two spreads: no limit.
_FINEST = 1 / 32  # And at least so many spreads, or the tail would lie past the last code.
# A column is rewritten when its centre is off by so many spreads, or its spread or unit by this factor. Less
# slack would keep the codes better fitted, but each rewrite reads the whole memory.
_SLACK = 2.0
_SAME = 1e-5  # Values within so many units count as equal, since float32 has rounded them.


@inline
def _compressed(units: Lanes) -> Lanes:
    """f(u) = u up to the knee k, and ±k·(1 + log(|u|/k)) beyond it."""
    if where_less(_KNEE, absolute(units)):
        beyond = _KNEE * log(maximum(absolute(units) * (1 / _KNEE), 1.0))
        return clip(units, _KNEE) + if_less(units, 0.0, -beyond, beyond)
    return units


@inline
def _raw(m: Memory, j: int, values: Lanes) -> Lanes:
    """origin + unit·f⁻¹(values): eight stored values of column j, in the units of the data."""
    if where_less(_KNEE, absolute(values)):
        far = _KNEE * exp(absolute(values) / _KNEE - 1)
        values = if_less(_KNEE, absolute(values), if_less(values, 0.0, -far, far), values)
    return m.origin[j] + m.unit[j] * values


@inline
def stored(m: Memory, j: int, values: Lanes) -> Lanes:
    """f((values - origin)/unit), for the eight columns from j on. 0 for a column that has no unit yet."""
    unit = take(m.unit, j)
    return _compressed(if_less(0.0, unit, (values - take(m.origin, j)) / unit, 0.0))


@inline
def coded(values: Lanes) -> Lanes:
    """Stored values as codes."""
    return rounded(clip(STEPS * values, _LAST_CODE))


@kernel
def encode(m: Memory, slot: int) -> None:
    """Write the codes of the row in `slot`, and widen its block's box to hold them."""
    for j in range(0, len(m.unit), LANES):
        store(coded(take(m.values[slot], j)), m.work.codes, j)
    block, pile = slot // PILES, slot % PILES
    codes, boxes, box = m.codes[block], m.boxes[block // PILES], block % PILES
    for pair in range(len(codes)):
        for k in range(2):
            code = codes[pair, pile, k] = m.work.codes[2 * pair + k]
            boxes[pair, LOW, box, k] = min(boxes[pair, LOW, box, k], code)
            boxes[pair, HIGH, box, k] = max(boxes[pair, HIGH, box, k], code)


@kernel
def _fit_box(m: Memory, block: int, j: int) -> None:
    """Make a block's box tight in column j. A box widens with each row written, and shrinks only here."""
    codes, box = m.codes[block, j // 2, :, j % 2], m.boxes[block // PILES, j // 2, :, block % PILES, j % 2]
    low = high = codes[0]
    for pile in range(PILES):
        low, high = min(low, codes[pile]), max(high, codes[pile])
    box[LOW], box[HIGH] = low, high


@kernel
def fit_boxes(m: Memory, slot: int) -> None:
    """Make the box of the block that holds `slot` tight in all columns."""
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
        differing += sample[differing] > _SAME * m.unit[j]
    return middle, median(sample[:differing]) if differing else np.inf


@kernel
def _scale(m: Memory, j: int) -> tuple[float, float]:
    """An origin and a unit for column j: as a rule, its centre and spread.

    Where a long tail makes the spread, that would blur the bulk of the column, so `_bulk` sets them.
    """
    middle, width = _bulk(m, j) if in_ring(m) >= SAMPLE // 2 else (0.0, np.inf)
    if _WIDTHS * width < m.spread[j]:
        return middle, max(_WIDTHS * width, _FINEST * m.spread[j])
    return m.centre[j], m.spread[j]


@kernel
def _rewrite(m: Memory, j: int, origin: float, unit: float) -> None:
    """Store column j from a new origin and in a new unit: its values, codes and boxes.

    The ring fills from its end, and the archive follows it, so the slots in use lie in one stretch.
    """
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
    """Give a column its unit when it first moves, and rewrite it once the scaler has drifted far away."""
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
    """Rewrite the columns whose unit no longer fits: a bulk may narrow or widen while the spread stays."""
    for j in range(len(m.unit)):
        origin, unit = _scale(m, j) if m.unit[j] else (0.0, 0.0)
        if unit > m.unit[j] * _SLACK or unit < m.unit[j] / _SLACK:
            _rewrite(m, j, origin, unit)
