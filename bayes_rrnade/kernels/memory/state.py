"""The state of a bounded memory of labelled rows. `storing` fills it, and `neighbours` searches it.

A *slot* holds one row. The first half of the slots is the *ring*: the latest rows, newest first from HEAD on,
wrapping around. The second half is the *archive* of older rows.

The slots form a table 32 wide. A line of it, 32 consecutive slots, is a *block*, which a search reads at
once. A column of it, every 32nd slot, is a *pile*: rows go to the piles in turn, as cards are dealt.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import inline
from ..runtime.piles import PILES
from ..runtime.records import Ints, Shorts, Shorts4, Shorts5, Singles2, Vector
from ..runtime.simd import padded, zeros

# Rows from which a column's median and median deviation are taken. Few, since `median` costs their square.
SAMPLE = 64
HEAD, SERIAL, CURSOR, ARCHIVED = range(4)  # Entries of `Memory.counters`.
LOW, HIGH = range(2)  # The two corners of a box.


class MemoryScratch(NamedTuple):
    codes: Shorts  # [columns] Of one row.
    sample: Vector  # Of one column.


class Memory(NamedTuple):
    size: int  # Of the ring, which has the first slots, and of the archive, which has the next.
    values: Singles2  # [slots, columns] In stored units: see `codes`.
    codes: Shorts4  # [blocks, columns / 2, piles, 2] Columns go in pairs, which one instruction sums.
    boxes: Shorts5  # [blocks / 32, columns / 2, LOW or HIGH, 32 blocks, 2] Bounds on each block's codes.
    label: Shorts  # [slots]
    hard: Shorts  # [slots] Whether the memory was unsure of this row's label.
    row: Ints  # [slots] The row's number in the stream.
    serial: Ints  # [slots] How many rows had been stored when the slot was last written.
    archived: Ints  # [classes] How many rows of each the archive has.
    centre: Vector  # [columns] The scaler's, when the column was last rewritten.
    spread: Vector
    origin: Vector  # [columns]
    unit: Vector  # [columns] 0 until the column has moved.
    counters: Ints  # The ring's newest slot, rows ever stored, the archive's next slot, rows in the archive.
    work: MemoryScratch


def new_memory(rows: int, columns: int, classes: int) -> Memory:
    """An empty memory for `rows` rows, rounded up so that ring and archive are whole blocks."""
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
    """How many rows the ring holds."""
    return min(m.counters[SERIAL], m.size)


@inline
def slot_at(m: Memory, age: int) -> int:
    """The slot of the ring's `age`-th newest row."""
    slot = m.counters[HEAD] + age
    return slot - m.size if slot >= m.size else slot
