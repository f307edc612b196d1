"""A row loop on learned arrays that stay where they are stored.

A model of three columns has 300 kB in over a hundred arrays. Copying them into a machine and back takes four
times as long as learning one row; pointing the kernels' table at them takes two microseconds.
"""

from ctypes import addressof, c_char
from typing import Any

import numpy as np

from ..kernels.network.updates import REFUSED
from ..kernels.runtime.records import Pinned, address_of
from ..kernels.runtime.stages import ROW
from ..monitor.incidents import open_ids
from .machine import Machine

_WORD = 8


def _moved(record: Any, places: dict[int, int], buffer: np.ndarray) -> Any:
    """The record, with the arrays that have a place, by their `id`, as views on the buffer."""
    if isinstance(record, np.ndarray) and id(record) in places:
        return np.ndarray(record.shape, record.dtype, buffer, places[id(record)])
    if hasattr(record, "_fields"):
        return type(record)(*(_moved(value, places, buffer) for value in record))
    return record


def incident_words(machine: Machine) -> range:
    """Where the ids of a machine's incidents lie among the words of its learned arrays."""
    if machine.labelled:
        return range(0)
    start, ids = 0, open_ids(machine.monitor.incidents)
    for array in machine.stored_arrays()[1]:
        if np.may_share_memory(array, ids):
            first, step = start + (ids.ctypes.data - array.ctypes.data) // _WORD, ids.strides[0] // _WORD
            return range(first, first + step * (len(ids) - 1) + 1, step)
        start += array.nbytes // _WORD
    return range(0)


class Lodging:
    """For a machine that `runs_alone`. Its prior and its scratch space serve every lodger."""

    def __init__(self, host: Machine) -> None:
        _, learned = host.stored_arrays()
        edges = np.cumsum([0, *(array.nbytes for array in learned)]).tolist()
        places = {id(array): start for array, start in zip(learned, edges, strict=False)}
        buffers = [np.empty(edges[-1], np.uint8) for _ in range(2)]
        self._pinned, other = (
            Pinned(_moved(host.state, places, buffer), _moved(host.monitor, places, buffer))
            for buffer in buffers
        )
        self._words = np.flatnonzero(self._pinned.table != other.table)
        self._offsets, self._size = self._pinned.table[self._words] - address_of(buffers[0]), edges[-1]
        self._counters = places[id(host.state.counters)] // _WORD
        self._refused = places[id(host.state.network.weights.counts)] // _WORD + REFUSED
        self._machine = host.borrow()
        self._machine._address, self._machine._monitor_address = self._pinned.addresses

    def run(self, learned: bytearray, todo: int, rows: np.ndarray, out: np.ndarray) -> tuple[int, int]:
        """`learned` is laid out as by `Machine.memory`. Returns the first row's number, and the refusals."""
        if len(learned) != self._size:
            raise ValueError("the model has another structure")
        counts = memoryview(learned)[: self._size - self._size % _WORD].cast("q")
        self._machine._counters = counts[self._counters :]
        self._pinned.table[self._words] = self._offsets + addressof(c_char.from_buffer(learned))
        first_row, refused = self._machine._counters[ROW], counts[self._refused]
        self._machine.run(todo, rows, out)
        return first_row, counts[self._refused] - refused

    @property
    def has_news(self) -> bool:
        return self._machine.has_news

    def hand_news_to(self, machine: Machine) -> None:
        own = self._machine
        machine._events, machine._reports, machine.has_news = own._events, own._reports, True
        own._events, own._reports, own.has_news = [], [], False
