"""A bounded store of labelled rows: a ring of the latest, and an archive of those that were hard to predict.

Values are float32, column by column, so that a search is a few long vector loops. Each column is stored
from an origin and in a unit of its own, which follow the scaler from a distance.
"""

import math
from typing import NamedTuple

import numpy as np

from .jit import inline, kernel
from .numerics import clamp
from .records import Ints, Singles2, Vector
from .scaling import Scaler
from .simd import zeros

NEIGHBOURS = 32  # Rows found by a search; the ring and the archive each hold a multiple of it.
_FAR = 1e5  # Stored values are clipped here, in units.
_SLACK = 4.0  # A column is rewritten when its centre or spread is off by so much.
_KEPT = 16  # The archive keeps so many rows of each class for good, if half of it can hold them.
HEAD, SERIAL, CURSOR, ARCHIVED = range(4)


class Memory(NamedTuple):
    size: int  # Of the ring, which has the first slots, and of the archive, which has the next.
    values: Singles2  # [columns, slots]
    label: Ints  # [slots]
    row: Ints  # [slots]
    hard: Ints  # [slots] Whether the memory was unsure of this row's label.
    serial: Ints  # [slots] How many rows had been stored when the slot was last written.
    archived: Ints  # [classes]
    origin: Vector  # [columns]
    unit: Vector  # [columns] 0 until the column has moved.
    counters: Ints  # The ring's newest slot, rows ever stored, the archive's next slot, rows in the archive.


def new_memory(rows: int, columns: int, classes: int) -> Memory:
    size = -(-rows // (2 * NEIGHBOURS)) * NEIGHBOURS
    slots = 2 * size + 16 * (size > 0)  # Columns a power of two apart would evict each other from the cache.
    label, row, hard, serial = (np.zeros(2 * size, np.int64) for _ in range(4))
    values, archived = zeros(columns, slots // 2).view(np.float32), np.zeros(classes, np.int64)
    origin, unit, counters = np.zeros(columns), np.zeros(columns), np.zeros(4, np.int64)
    return Memory(size, values, label, row, hard, serial, archived, origin, unit, counters)


@inline
def stored(m: Memory, j: int, value: float) -> float:
    """A value as column j stores it."""
    return np.float32(clamp((value - m.origin[j]) / m.unit[j], _FAR) if m.unit[j] else 0.0)  # type: ignore[return-value]


@inline
def slot_at(m: Memory, age: int) -> int:
    """The slot of the ring's `age`-th newest row; from `size` on, of the archive."""
    if age >= m.size:
        return age
    slot = m.counters[HEAD] + age
    return slot - m.size if slot >= m.size else slot


@kernel
def follow(m: Memory, s: Scaler) -> None:
    """Keep each column's origin and unit near the scaler's, so that float32 loses nothing."""
    for j in range(len(m.unit)):
        centre, spread, unit = s.centre[j], s.spread[j], m.unit[j]
        if unit == 0 and s.resolution[j] == 0:
            m.origin[j] = centre
        elif unit == 0:
            m.unit[j] = spread
        elif abs(centre - m.origin[j]) > _SLACK * spread or not unit / _SLACK < spread < unit * _SLACK:
            values, shift = m.values[j], m.origin[j] - centre
            for slot in range(len(values)):
                values[slot] = clamp((values[slot] * unit + shift) / spread, _FAR)
            m.origin[j], m.unit[j] = centre, spread


@kernel
def _move(m: Memory, source: int, target: int) -> None:
    for j in range(len(m.values)):
        m.values[j, target] = m.values[j, source]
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
    m.archived[m.label[slot]] += 1
    counters[CURSOR] = (counters[CURSOR] + 1) % m.size


@kernel
def store_row(m: Memory, s: Scaler, x: np.ndarray, row: int, label: int, hard: bool) -> None:
    """The ring stays in the order of the rows, whatever that of their labels. Missing values are centres."""
    m.counters[HEAD] = slot_at(m, m.size - 1)
    m.counters[SERIAL] += 1
    if m.counters[SERIAL] > m.size:
        _retire(m, m.counters[HEAD])
    age = 0
    while age + 1 < min(m.counters[SERIAL], m.size) and m.row[slot_at(m, age + 1)] > row:
        _move(m, slot_at(m, age + 1), slot_at(m, age))
        age += 1
    slot = slot_at(m, age)
    for j in range(len(m.values)):
        m.values[j, slot] = stored(m, j, s.centre[j] if math.isnan(x[j]) else x[j])
    m.label[slot], m.row[slot], m.hard[slot], m.serial[slot] = label, row, hard, m.counters[SERIAL]
