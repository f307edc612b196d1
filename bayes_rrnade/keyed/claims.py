"""What one call would put on a shelf, kept apart until all its input has been accepted."""

import threading
from collections.abc import Iterable
from typing import Self

from ..errors import InputError
from ..threads import locked
from . import budget
from .entries import Entry
from .packing import Packed
from .shelf import Key, Shelf


class Claim:
    """Where keys may rest, room is made. Elsewhere the key that passes the budget is refused."""

    def __init__(self, shelf: Shelf) -> None:
        self._shelf, self._keys, self._total = shelf, len(shelf.entries), 0
        self._entries: dict[Key, Entry] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for entry in self._entries.values():
            self._shelf.release(entry)

    @locked
    def add(self, key: Key, packed: Packed, grows: bool = True, shared: bool = False) -> None:
        """`grows` says that the key is new, or has a new part: no other is refused."""
        shelf, entry = self._shelf, Entry(shared=shared).hold(packed)
        if grows and not shelf.scratch:
            had = self._entries[key].weight if key in self._entries else shelf.weight(key)
            self._total += entry.weight - had
            self._keys += not had
            if entry.weight > had and shelf.held + self._total > shelf.max_memory:
                raise self._refusal(key, entry.weight)
        self._entries[key] = entry
        if shelf.scratch and not shared:
            shelf.count(entry)
            shelf.trim()

    def settle(self, keys: Iterable[Key]) -> None:
        """New keys take their places in this order."""
        for key in keys:
            if key in self._entries:
                self._shelf.place(key, self._entries.pop(key))

    def _refusal(self, key: Key, size: int) -> InputError:
        keys, most = self._keys, budget.in_words(self._shelf.max_memory)
        return InputError(
            f"the key {key!r} needs {budget.in_words(size)}, and with it {keys:,} "
            f"key{'s exceed' if keys > 1 else ' exceeds'} the budget of {most} "
            f"of memory: use fewer keys, or raise the budget with max_memory or {budget.VARIABLE}"
        )
