"""The keys' models on their way to a file: all of them, or those that have changed."""

import mmap
import tempfile
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any, cast

import numpy as np

from ..checkpoint import Checkpoint
from .entries import Model, as_saved
from .models import Key, KeyModels
from .scratch import Scratch

_YIELD = 0.004  # Seconds for each key that a save leaves to a call under way, since they share the GIL.


class Changes:
    """The keys as they are at one moment. Another thread may save them while they go on learning."""

    def __init__(self, head: Checkpoint, held: KeyModels, lock: Any) -> None:
        self.head, self.keys = head, list(held.entries)
        self._held, self._unpackers, self._lock = held, held.unpackers, lock
        self._changed = {key: entry for key, entry in held.entries.items() if not entry.stored}
        for entry in self._changed.values():
            entry.shared = entry.saving = True

    def models(self) -> Iterator[tuple[Key, bytes]]:
        """The checkpoint of each key that has changed since the last save that was `done`."""
        for key, entry in self._changed.items():
            if self._lock.acquire(timeout=_YIELD):
                self._lock.release()
            yield key, as_saved(cast(Model, entry.fetch()), self._unpackers)
            entry.saving = False

    def done(self) -> None:
        """The store has them now. Like `failed`, it waits for no lock."""
        for entry in self._changed.values() if self._held.read else ():
            entry.stored = True
            entry.record = None
        self._changed = {}

    def failed(self) -> None:
        for entry in self._changed.values():
            entry.saving = False
        self._changed = {}


def all_saved(held: KeyModels) -> list[np.ndarray]:
    """In the keys' order, as views on one buffer: the system gets that back, unlike many small ones.

    If some keys are not in memory, the buffer is a file.
    """
    saved = (as_saved(held.fetch(key), held.unpackers) for key in held.entries)
    buffer: bytearray | mmap.mmap
    if all(entry.model is not None for entry in held.entries.values()):
        buffer, sizes = bytearray(), []
        for data in saved:
            buffer += data
            sizes.append(len(data))
    else:
        folder = held.scratch.folder if held.scratch else None
        with Scratch(folder).in_use(), tempfile.TemporaryFile(dir=folder) as file:
            sizes = [file.write(data) for data in saved]
            file.flush()
            buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    edges = accumulate(sizes, initial=0)
    return [np.frombuffer(buffer, np.uint8, stop - start, start) for start, stop in pairwise(edges)]
