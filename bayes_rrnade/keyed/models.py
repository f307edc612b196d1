"""Every key's model, packed. In a job, those beyond the budget rest on disk, least recently used first."""

import copy
import threading
from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np

from .. import checkpoint
from ..engine.plan import CLASS
from ..errors import CheckpointError, InputError
from ..estimators import values
from ..estimators.base import Estimator, Event, Row
from ..threads import locked
from . import budget
from .entries import Entry, Model
from .packed import Packed, Parts, Structure, Unpackers, pack
from .scratch import Scratch

Key = str | int | float
Read = Callable[[Key], bytes]
_KEPT_STARTS = 64


def as_key(value: Any, column: Any) -> Key:
    """`value` as a JSON value. 7 and 7.0 are one key, and "7" is another."""
    key = values.plain(value)
    if values.is_missing(key):
        raise InputError(f"the key {column!r} is missing")
    if not isinstance(key, str | int | float):
        raise InputError(f"the key {column!r} must be text or a number, not {type(value).__name__}")
    return int(key) if isinstance(key, float) and key.is_integer() else key


class KeyModels:
    """The threads of one run may share it, if each has keys of its own."""

    def __init__(self, template: Estimator, max_keys: int) -> None:
        self.template, self.max_keys, self.unpackers = template, max_keys, Unpackers(template)
        self.entries: dict[Key, Entry] = {}
        self.blank = pack(template)
        self.held, self.max_memory = 0, budget.usual()  # In bytes.
        self.scratch: Scratch | None = None  # Without one, nothing leaves memory.
        self.read: Read | None = None  # Gives the checkpoint of a key that is stored.
        self._counted: OrderedDict[Entry, int] = OrderedDict()  # The terms of `held`, the latest used last.
        self._changing: set[Entry] = set()
        self._starts: dict[Parts, Packed] = {}
        self._lock = threading.RLock()

    def __deepcopy__(self, memo: dict[int, Any]) -> "KeyModels":
        """The copy needs no store."""
        twin = KeyModels(copy.deepcopy(self.template, memo), self.max_keys)
        twin.max_memory, twin.scratch = self.max_memory, self.scratch and Scratch(self.scratch.folder)
        for key, entry in self.entries.items():
            twin.place(key, Entry(troubled=entry.troubled).hold(copy.deepcopy(self.fetch(key))))
            twin.trim()
        return twin

    def use(self, template: Estimator) -> None:
        """Take a template whose settings differ only in what shapes no learned array."""
        self.template, self.unpackers = template, Unpackers(template)

    def count(self, entry: Entry) -> None:
        """As in memory, and used just now."""
        with self._lock:
            self.held += entry.weight - self._counted.pop(entry, 0)
            self._counted[entry] = entry.weight

    @locked
    def release(self, entry: Entry) -> None:
        """For one that is no key's any more. A save may still need it."""
        self.held -= self._counted.pop(entry, 0)
        self._changing.discard(entry)
        if entry.record is not None:
            entry.model = None

    @locked
    def trim(self) -> None:
        """Let models rest until the others fit. The latest stays, whatever its size."""
        while self.scratch and self.held > self.max_memory:
            idle = (entry for entry in self._counted if entry not in self._changing)
            if (oldest := next(idle, None)) is None or oldest is next(reversed(self._counted)):
                return
            oldest.rest(self.scratch)
            self.held -= self._counted.pop(oldest)

    @locked
    def place(self, key: Key, entry: Entry) -> None:
        """One that is shared takes no memory until it is used."""
        if key in self.entries:
            self.release(self.entries[key])
        self.entries[key] = entry
        if entry.model is not None and not entry.shared:
            self.count(entry)

    def discard(self, key: Key) -> None:
        if key in self.entries:
            self.release(self.entries.pop(key))

    def weight(self, key: Key) -> int:
        return self.entries[key].weight if key in self.entries else 0

    def fetch(self, key: Key) -> Model:
        """From wherever it is, and it stays there."""
        model = self.entries[key].fetch()
        return np.frombuffer(cast(Read, self.read)(key), np.uint8) if model is None else model

    @locked
    def get(self, key: Key) -> Packed:
        """To read."""
        entry = self.entries[key]
        if not isinstance(packed := entry.model, Packed):
            if isinstance(packed := self.fetch(key), np.ndarray):
                saved = checkpoint.from_bytes(packed.tobytes(), f"the model of the key {key!r}")
                with self.unpackers.restored(saved) as model:
                    packed = pack(model._trust_names())
            entry.hold(packed)
        self.count(entry)
        if self.held > self.max_memory:
            self.trim()
        return packed

    @locked
    def take(self, key: Key) -> Packed:
        """To change in place. It stays in memory until `put`."""
        entry = self.entries[key]
        packed = entry.model if isinstance(entry.model, Packed) and not entry.shared else self.get(key)
        if entry.shared:
            packed = packed.copy()
            if entry.saving and self.scratch:
                with suppress(CheckpointError):  # On a full disk it stays in memory.
                    entry.rest(self.scratch)
            self.place(key, entry := Entry().hold(packed))
        entry.stored, entry.record = False, None
        self._changing.add(entry)
        return packed

    def put(self, key: Key, packed: Packed) -> None:
        self.count(entry := self.entries[key].hold(packed))
        self._changing.discard(entry)

    def structure(self, key: Key) -> Structure:
        return self.entries[key].structure or self.get(key).structure()

    def detach(self) -> None:
        """Take over the models that only the store has. If they do not fit, keys rest from now on."""
        for key, entry in self.entries.items():
            if entry.model is None and entry.record is None:
                self.count(entry.hold(self.fetch(key)))
            entry.stored = False
            if self.read and self.held > self.max_memory:
                self.scratch = self.scratch or Scratch(None)
                self.trim()
        self.read = None

    def check_room(self, new: Sequence[Key]) -> None:
        if len(self.entries) + len(new) > self.max_keys:
            raise InputError(
                f"{len(self.entries) + len(new):,} keys exceed the limit of {self.max_keys:,}: is the key a "
                "row id or a measurement? If not, discard some keys or raise max_keys"
            )

    def columns(self) -> list[Any]:
        """Those that any key has had a value of; none if there are keys that have not been opened."""
        structures = {entry.structure and entry.structure.parts for entry in self.entries.values()}
        own = len(self.template._own_parts)
        names = {part.name for parts in structures for part in (parts or ())[own:] if part.role != CLASS}
        return [] if None in structures else sorted(names, key=str)

    def troubled(self) -> list[Key]:
        return [key for key, entry in self.entries.items() if entry.troubled]

    def incidents(self) -> dict[Key, list[Event]]:
        found = {}
        for key in self.troubled():
            with self.unpackers.opened(self.get(key)) as model:
                found[key] = model.incidents
        return found

    def start(self, x: Row) -> Packed:
        """The template, with room for a key's first row. It is shared, so only a copy may learn."""
        new = tuple(self.template._schema.encode(x)[1])
        if not new:
            return self.blank
        if new not in self._starts:
            if len(self._starts) == _KEPT_STARTS:
                del self._starts[next(iter(self._starts))]
            with self.unpackers.opened(self.blank.copy()) as model:
                model._grow(new)
                self._starts[new] = pack(model)
        return self._starts[new]
