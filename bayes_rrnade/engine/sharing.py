"""One machine that serves many models of the same structure, whose learned arrays stay where they are stored.

A model of three columns has 300 kB in over a hundred arrays. Copying them into a machine and back takes four
times as long as learning one row; pointing the kernels' table at them takes two microseconds. So they are
copied only if Python looks at them.
"""

from collections.abc import Iterator
from ctypes import addressof, c_char
from itertools import accumulate

import numpy as np

from ..kernels.runtime.records import address_of
from ..monitor.incidents import open_ids
from .machine import Machine

_WORD = 8


def _stored_arrays(machine: Machine) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Those of the prior, and the other learned ones. Wider items come first, so each stays aligned."""
    found = [
        named for named in sorted(machine.learned(), key=lambda named: -named[1].itemsize) if named[1].size
    ]
    return [a for path, a in found if ".prior_" in path], [a for path, a in found if ".prior_" not in path]


def _views(arrays: list[np.ndarray]) -> list[memoryview]:
    """Unlike arrays, they keep the GIL while they are copied."""
    return [array.data.cast("B") for array in arrays]


def _places(views: list[memoryview], data: bytes | bytearray) -> Iterator[tuple[memoryview, memoryview]]:
    """Each view, with its part of the `data`."""
    whole, start = memoryview(data), 0
    for view in views:
        yield view, whole[start : (start := start + len(view))]


def as_bytes(machine: Machine) -> tuple[bytes, bytearray, range]:
    """The prior, the other learned arrays, and their words that are all 0 unless an incident is open."""
    prior, learned = _stored_arrays(machine)
    words, ids = range(0), np.empty(0) if machine.labelled else open_ids(machine.monitor.incidents)
    for array, start in zip(learned, accumulate((a.nbytes for a in learned), initial=0), strict=False):
        if np.may_share_memory(array, ids):
            first, step = (start + ids.ctypes.data - array.ctypes.data) // _WORD, ids.strides[0] // _WORD
            words = range(first, first + step * (len(ids) - 1) + 1, step)
    return b"".join(_views(prior)), bytearray().join(_views(learned)), words


class SharedMachine:
    """Each machine that it gives out is good until the next. One that grows builds arrays of its own."""

    def __init__(self, machine: Machine) -> None:
        prior, learned = _stored_arrays(machine)
        *starts, self._size = accumulate((array.nbytes for array in learned), initial=0)
        start_of = dict(zip(map(address_of, learned), starts, strict=True))
        self._table = machine._pinned.table
        self._words = np.flatnonzero(np.isin(self._table, list(start_of)))  # Those that point at the arrays.
        self._home = self._table[self._words]
        self._starts = np.array([start_of[address] for address in self._home.tolist()])
        counts = machine.state.counters, machine.state.network.weights.counts
        self._counters, self._updates = (start_of[address_of(array)] // _WORD for array in counts)
        self._prior, self._learned = _views(prior), _views(learned)
        self._prior_held: bytes | None = None  # If it is known what the prior's arrays hold.
        self._attached = bytearray()
        machine.legend()  # Made once, for all.
        self._kind, self._fields = type(machine), dict(vars(machine))
        self._arrays = {
            name: self._fields.pop(name) for name in ("state", "monitor", "_counters", "_updates")
        }
        # These have pointers of their own to the arrays.
        self._always_copies = bool(machine._pyro or machine.settings.published)

    def _new(self, **fields: object) -> Machine:
        machine = object.__new__(self._kind)
        machine.__dict__ = {**self._fields, "_events": [], "_reports": [], **fields}
        return machine

    def _point_home(self) -> dict[str, object]:
        self._table[self._words], self._prior_held = self._home, None
        return self._arrays

    def _copy_in(self) -> dict[str, object]:
        for view, stored in _places(self._learned, self._attached):
            view[:] = stored
        return self._point_home()

    def to_overwrite(self) -> Machine:
        """A machine whose arrays hold anything."""
        return self._new(**self._point_home())

    def attach(self, prior: bytes, learned: bytearray) -> Machine:
        """The machine with these arrays, from `as_bytes`. What it learns may change `learned` at once."""
        if len(learned) != self._size:
            raise ValueError("the model has another structure")
        if prior is not self._prior_held:
            for view, stored in _places(self._prior, prior):
                view[:] = stored
        self._prior_held, self._attached = prior, learned
        if self._always_copies:
            return self._new(**self._copy_in())
        self._table[self._words] = self._starts + addressof(c_char.from_buffer(learned))
        words = memoryview(learned)[: self._size - self._size % _WORD].cast("q")
        return self._new(
            _counters=words[self._counters :], _updates=words[self._updates :], _fetch=self._copy_in
        )

    def detach(self, machine: Machine) -> bool:
        """Bring the attached bytes up to date. Returns False if they cannot hold it, since it has grown."""
        state = vars(machine).get("state")
        if state is self._arrays["state"]:
            for view, stored in _places(self._learned, self._attached):
                stored[:] = view
        return state is None or state is self._arrays["state"]
