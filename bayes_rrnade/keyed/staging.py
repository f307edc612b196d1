"""The models that one call would leave, kept apart until all its input has been accepted."""

import threading
from collections.abc import Iterable
from typing import Self, cast

from ..errors import InputError
from ..threads import locked
from . import budget
from .entries import Entry
from .models import Key, KeyModels
from .packed import Packed, Structure


class Staging:
    """Where keys may rest, room is made. Elsewhere the key that passes the budget is refused."""

    def __init__(self, models: KeyModels) -> None:
        self._models, self._keys, self._total = models, len(models.entries), 0
        self._entries: dict[Key, Entry] = {}
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for entry in self._entries.values():
            self._models.release(entry)

    @locked
    def add(self, key: Key, packed: Packed, grows: bool = True, shared: bool = False) -> None:
        """`grows` says that the key is new, or has a new part: no other is refused."""
        models, entry = self._models, Entry(shared=shared).hold(packed)
        if grows and not models.scratch:
            had = self._entries[key].weight if key in self._entries else models.weight(key)
            self._total += entry.weight - had
            self._keys += not had
            if entry.weight > had and models.held + self._total > models.max_memory:
                raise self._refusal(key, entry.weight)
        self._entries[key] = entry
        if models.scratch and not shared:
            models.count(entry)
            models.trim()

    def take(self, key: Key) -> Packed:
        """A copy of the key's model, to change and `put` back."""
        return cast(
            Packed, self._entries[key].model if key in self._entries else self._models.get(key)
        ).copy()

    def put(self, key: Key, packed: Packed) -> None:
        before = self._entries[key].structure if key in self._entries else self._models.structure(key)
        self.add(key, packed, grows=packed.parts != cast(Structure, before).parts)

    def commit(self, keys: Iterable[Key]) -> None:
        """New keys take their places in this order."""
        for key in keys:
            if key in self._entries:
                self._models.place(key, self._entries.pop(key))

    def _refusal(self, key: Key, size: int) -> InputError:
        keys, most = self._keys, budget.in_words(self._models.max_memory)
        return InputError(
            f"the key {key!r} needs {budget.in_words(size)}, and with it {keys:,} "
            f"key{'s exceed' if keys > 1 else ' exceeds'} the budget of {most} "
            f"of memory: use fewer keys, or raise the budget with max_memory or {budget.VARIABLE}"
        )
