"""A bounded store of labelled rows: a ring of the latest, and an archive of those that were hard to predict.

Each column is stored from an origin and in a unit of its own, which follow the scaler from a distance, and on
a logarithmic scale far from that origin. A search reads a coarser copy, 16-bit *codes* in blocks of 32 rows.
The codes are made afresh from the float32 values when a unit changes, so their rounding does not add up. Each
block has a *box* around its rows, by which a search can tell that none of them is near.
"""

import math
from typing import NamedTuple

import numpy as np

from .jit import inline, kernel
from .numerics import copy, median
from .piles import PILES
from .records import Ints, Shorts, Shorts4, Shorts5, Singles2, Vector
from .scaling import Scaler
from .simd import (
    LANES,
    Lanes,
    absolute,
    clip,
    exp,
    first,
    if_less,
    if_missing,
    log,
    maximum,
    padded,
    put,
    rounded,
    splat,
    store,
    take,
    where_less,
    zeros,
)

STEPS = 512  # Codes in a unit.
_KNEE = 5.0  # Units from the origin at which the scale turns logarithmic.
_SAMPLE, _WIDTHS = 64, 3.0  # A unit is at most so many median deviations, as found in so many rows.
_SLACK = 2.0  # A column is rewritten when its centre or spread is off by so much.
_KEPT = 16  # The archive keeps so many rows of each class for good, if half of it can hold them.
HEAD, SERIAL, CURSOR, ARCHIVED = range(4)


class Work(NamedTuple):
    codes: Shorts  # [columns] Of one row.
    sample: Vector  # Of one column.


class Memory(NamedTuple):
    size: int  # Of the ring, which has the first slots, and of the archive, which has the next.
    values: Singles2  # [slots, columns]
    codes: Shorts4  # [slots / 32, columns / 2, 32, 2]
    boxes: Shorts5  # [blocks / 32, columns / 2, 2, 32, 2] Bounds on a block's codes, from below and above.
    label: Shorts  # [slots]
    hard: Shorts  # [slots] Whether the memory was unsure of this row's label.
    row: Ints  # [slots]
    serial: Ints  # [slots] How many rows had been stored when the slot was last written.
    archived: Ints  # [classes]
    centre: Vector  # [columns] The scaler's, when the column was last rewritten.
    spread: Vector
    origin: Vector  # [columns]
    unit: Vector  # [columns] 0 until the column has moved.
    counters: Ints  # The ring's newest slot, rows ever stored, the archive's next slot, rows in the archive.
    work: Work


def new_memory(rows: int, columns: int, classes: int) -> Memory:
    size = -(-rows // (2 * PILES)) * PILES
    slots = 2 * size
    return Memory(
        size,
        values=zeros(slots, columns, dtype=np.float32),
        codes=zeros(slots // PILES, -(-columns // 2), PILES, 2, dtype=np.int16),
        boxes=zeros(-(-slots // PILES**2), -(-columns // 2), 2, PILES, 2, dtype=np.int16),
        label=np.zeros(slots, np.int16),
        hard=np.zeros(slots, np.int16),
        row=np.zeros(slots, np.int64),
        serial=np.zeros(slots, np.int64),
        archived=np.zeros(classes, np.int64),
        centre=zeros(columns),
        spread=zeros(columns),
        origin=zeros(columns),
        unit=zeros(columns),
        counters=np.zeros(4, np.int64),
        work=Work(zeros(padded(columns), dtype=np.int16), zeros(_SAMPLE)),
    )


@inline
def _compressed(units: Lanes) -> Lanes:
    if where_less(_KNEE, absolute(units)):
        beyond = _KNEE * log(maximum(absolute(units) * (1 / _KNEE), 1.0))
        return clip(units, _KNEE) + if_less(units, 0.0, -beyond, beyond)
    return units


@kernel
def _raw(m: Memory, slot: int, j: int) -> float:
    """A stored value in the units of the data."""
    value = float(m.values[slot, j])
    if abs(value) > _KNEE:
        value = math.copysign(_KNEE * first(exp(splat(abs(value) / _KNEE - 1))), value)
    return m.origin[j] + m.unit[j] * value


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
def _encode(m: Memory, slot: int) -> None:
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
def _fit_boxes(m: Memory, slot: int) -> None:
    for j in range(len(m.unit)):
        _fit_box(m, slot // PILES, j)


@inline
def in_ring(m: Memory) -> int:
    return min(m.counters[SERIAL], m.size)


@inline
def _slot_at(m: Memory, age: int) -> int:
    """The slot of the ring's `age`-th newest row."""
    slot = m.counters[HEAD] + age
    return slot - m.size if slot >= m.size else slot


@kernel
def _bulk(m: Memory, j: int) -> tuple[float, float]:
    """The median of a sample of column j, and the median deviation of the values that differ from it."""
    sample, differing = m.work.sample, 0
    for i in range(_SAMPLE):
        sample[i] = _raw(m, _slot_at(m, i * in_ring(m) // _SAMPLE), j)
    middle = median(sample)
    for i in range(_SAMPLE):
        sample[differing] = abs(sample[i] - middle)
        differing += sample[differing] > 1e-5 * m.unit[j]
    return middle, median(sample[:differing]) if differing else np.inf


@kernel
def _rewrite(m: Memory, j: int, centre: float, spread: float) -> None:
    """Where a long tail makes the spread, the codes would not tell the bulk apart: measure from that."""
    origin, unit = _bulk(m, j) if in_ring(m) >= _SAMPLE // 2 else (centre, np.inf)
    origin, unit = (origin, _WIDTHS * unit) if _WIDTHS * unit < spread else (centre, spread)
    for i in range(in_ring(m) + m.counters[ARCHIVED]):
        slot = _slot_at(m, i) if i < m.size else i
        m.values[slot, j] = first(_compressed(splat((_raw(m, slot, j) - origin) / unit)))
        m.codes[slot // PILES, j // 2, slot % PILES, j % 2] = first(coded(splat(m.values[slot, j])))
    for block in range(len(m.codes)):
        _fit_box(m, block, j)
    m.centre[j], m.spread[j], m.origin[j], m.unit[j] = centre, spread, origin, unit


@kernel
def follow(m: Memory, s: Scaler) -> None:
    for j in range(len(m.unit)):
        centre, spread, before = s.centre[j], s.spread[j], m.spread[j]
        if before == 0 and s.resolution[j] == 0:
            m.origin[j] = m.centre[j] = centre
        elif before == 0:
            m.unit[j] = m.spread[j] = spread
        elif abs(centre - m.centre[j]) > _SLACK * spread or not before / _SLACK < spread < before * _SLACK:
            _rewrite(m, j, centre, spread)


@kernel
def _move(m: Memory, source: int, target: int) -> None:
    copy(m.values[source], m.values[target])
    _encode(m, target)
    m.label[target], m.row[target], m.hard[target] = m.label[source], m.row[source], m.hard[source]
    m.serial[target] = m.counters[SERIAL]


@kernel
def _retire(m: Memory, slot: int) -> None:
    """A row that leaves the ring is archived if it was hard, or if its class has few rows there."""
    kept, counters = min(_KEPT, m.size // (2 * len(m.archived))), m.counters
    if not m.hard[slot] and m.archived[m.label[slot]] >= kept:
        return
    if counters[ARCHIVED] < m.size:
        counters[ARCHIVED] += 1
    else:
        while m.archived[m.label[m.size + counters[CURSOR]]] <= kept:
            counters[CURSOR] = (counters[CURSOR] + 1) % m.size
        m.archived[m.label[m.size + counters[CURSOR]]] -= 1
    _move(m, slot, m.size + counters[CURSOR])
    if counters[CURSOR] % 8 == 7:  # Not only at a block's end, which the cursor may skip.
        _fit_boxes(m, m.size + counters[CURSOR])
    m.archived[m.label[slot]] += 1
    counters[CURSOR] = (counters[CURSOR] + 1) % m.size


@kernel
def store_row(m: Memory, s: Scaler, x: np.ndarray, row: int, label: int, hard: bool) -> None:
    """The ring stays in the order of the rows, whatever that of their labels. Missing values are centres."""
    m.counters[HEAD] = _slot_at(m, m.size - 1)
    m.counters[SERIAL] += 1
    if m.counters[SERIAL] > m.size:
        _retire(m, m.counters[HEAD])
    age = 0
    while age + 1 < in_ring(m) and m.row[_slot_at(m, age + 1)] > row:
        _move(m, _slot_at(m, age + 1), _slot_at(m, age))
        age += 1
    slot = _slot_at(m, age)
    for j in range(0, len(m.unit), LANES):
        put(stored(m, j, if_missing(take(x, j), take(s.centre, j), take(x, j))), m.values[slot], j)
    _encode(m, slot)
    if m.counters[HEAD] % PILES == 0:
        _fit_boxes(m, m.counters[HEAD])
    m.label[slot], m.row[slot], m.hard[slot], m.serial[slot] = label, row, hard, m.counters[SERIAL]
