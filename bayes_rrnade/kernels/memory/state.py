"""The state of a bounded memory of labelled rows. `storing` fills it, and `neighbours` searches it."""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import inline
from ..runtime.piles import PILES
from ..runtime.records import Ints, Shorts, Shorts4, Shorts5, Singles2, Vector
from ..runtime.simd import padded, zeros

SAMPLE = 64  # Rows in which the bulk of a column is sought.
HEAD, SERIAL, CURSOR, ARCHIVED = range(4)


class MemoryScratch(NamedTuple):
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
    work: MemoryScratch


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
        work=MemoryScratch(zeros(padded(columns), dtype=np.int16), zeros(SAMPLE)),
    )


@inline
def in_ring(m: Memory) -> int:
    return min(m.counters[SERIAL], m.size)


@inline
def slot_at(m: Memory, age: int) -> int:
    """The slot of the ring's `age`-th newest row."""
    slot = m.counters[HEAD] + age
    return slot - m.size if slot >= m.size else slot
