"""Which rows the memory keeps: a ring of the latest, and an archive of those that were hard to predict."""

import numpy as np

from ..features.scaling import Scaler
from ..runtime.jit import kernel
from ..runtime.numerics import copy
from ..runtime.piles import PILES
from ..runtime.simd import LANES, if_missing, put, take
from .codes import encode, fit_boxes, review, stored
from .state import ARCHIVED, CURSOR, HEAD, SAMPLE, SERIAL, Memory, in_ring, slot_at

# The archive keeps so many rows of each class for good, if half of it can hold them, so that a class which
# returns is recognised. More would leave less room for hard rows.
_KEPT = 16
_REVIEW = 1024  # Rows between two reviews of the columns' units, each of which takes two medians a column.
_REFIT = 8  # Slots of the archive between two fits of a box. Tight boxes speed a search, but cost a pass.


@kernel
def _move(m: Memory, source: int, target: int) -> None:
    """Copy a row to another slot."""
    copy(m.values[source], m.values[target])
    encode(m, target)
    m.label[target], m.row[target], m.hard[target] = m.label[source], m.row[source], m.hard[source]
    m.serial[target] = m.counters[SERIAL]


@kernel
def _retire(m: Memory, slot: int) -> None:
    """A row that leaves the ring is archived if it was hard, or if its class has few rows there.

    In a full archive it replaces the next row from the cursor on whose class can spare one.
    """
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
    if counters[CURSOR] % _REFIT == _REFIT - 1:  # Not only at a block's end, which the cursor may skip.
        fit_boxes(m, m.size + counters[CURSOR])
    m.archived[m.label[slot]] += 1
    counters[CURSOR] = (counters[CURSOR] + 1) % m.size


@kernel
def store_row(m: Memory, s: Scaler, x: np.ndarray, row: int, label: int, hard: bool) -> None:
    """Put x [columns] in the ring, and retire the oldest row. A missing value is stored as its centre.

    The ring stays in the order of the rows, whatever that of their labels: a late one is moved into place.
    """
    m.counters[HEAD] = slot_at(m, m.size - 1)
    m.counters[SERIAL] += 1
    if m.counters[SERIAL] > m.size:
        _retire(m, m.counters[HEAD])
    age = 0
    while age + 1 < in_ring(m) and m.row[slot_at(m, age + 1)] > row:
        _move(m, slot_at(m, age + 1), slot_at(m, age))
        age += 1
    slot = slot_at(m, age)
    for j in range(0, len(m.unit), LANES):
        put(stored(m, j, if_missing(take(x, j), take(s.centre, j), take(x, j))), m.values[slot], j)
    encode(m, slot)
    if m.counters[HEAD] % PILES == 0:
        fit_boxes(m, m.counters[HEAD])
    m.label[slot], m.row[slot], m.hard[slot], m.serial[slot] = label, row, hard, m.counters[SERIAL]
    if m.counters[SERIAL] % _REVIEW == SAMPLE:
        review(m)
