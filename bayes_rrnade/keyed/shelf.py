"""Every key's model, packed."""

import copy
import threading
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from .. import checkpoint
from ..engine.plan import CLASS
from ..errors import InputError
from ..estimators import values
from ..estimators.base import Estimator, Event, Row
from . import budget
from .packing import Benches, Packed, Parts, pack

Key = str | int | float
_KEPT_STARTS = 64
_COUNTING = threading.Lock()  # The threads of a run put models back, and claim room, side by side.


def as_key(value: Any, column: Any) -> Key:
    """`value` as a JSON value. 7 and 7.0 are one key, and "7" is another."""
    key = values.plain(value)
    if values.is_missing(key):
        raise InputError(f"the key {column!r} is missing")
    if not isinstance(key, str | int | float):
        raise InputError(f"the key {column!r} must be text or a number, not {type(value).__name__}")
    return int(key) if isinstance(key, float) and key.is_integer() else key


class Claim:
    """The room that one call needs on a shelf, added up before anything is put there."""

    def __init__(self, shelf: "Shelf") -> None:
        self._shelf, self._total = shelf, 0
        self._claimed: dict[Key, int] = {}
        self._keys = len(shelf.models)

    def add(self, key: Key, packed: Packed) -> None:
        """For a key that is new or has grown. Refuses the one that passes the budget."""
        shelf, size = self._shelf, budget.weight(packed)
        with _COUNTING:
            had = self._claimed[key] if key in self._claimed else shelf.weight(key)
            if size > had and shelf.held + self._total + size - had > shelf.max_memory:
                raise self._refusal(key, size, self._keys + (not had))
            self._total += size - had
            self._keys += not had
            self._claimed[key] = size

    def _refusal(self, key: Key, size: int, keys: int) -> budget.OverBudget:
        shelf, held = self._shelf, len(self._shelf.models)
        room = max(min((shelf.max_memory - shelf.held) // size, keys - held - 1), 0)
        return budget.OverBudget(
            f"the key {key!r} needs {budget.in_words(size)}, and with it {keys:,} "
            f"key{'s exceed' if keys > 1 else ' exceeds'} the budget of {budget.in_words(shelf.max_memory)} "
            f"of memory: use fewer keys, or raise the budget with max_memory or {budget.VARIABLE}",
            key,
            held + room,
        )


class Shelf:
    def __init__(self, template: Estimator, max_keys: int) -> None:
        self.template, self.max_keys, self.benches = template, max_keys, Benches(template)
        # A model read from a file stays an array of its checkpoint's bytes until it is needed.
        self.models: dict[Key, Packed | np.ndarray] = {}
        self.troubled: set[Key] = set()  # Those that had an open incident in that file.
        self.blank = pack(template)
        self._starts: dict[Parts, Packed] = {}
        self.held, self.max_memory = 0, budget.usual()  # In bytes. Only `put` and `discard` change `models`.

    def put(self, key: Key, packed: Packed | np.ndarray) -> None:
        with _COUNTING:
            self.held += budget.weight(packed) - self.weight(key)
            self.models[key] = packed

    def discard(self, key: Key) -> None:
        self.held -= self.weight(key)
        self.models.pop(key, None)

    def weight(self, key: Key) -> int:
        return budget.weight(self.models[key]) if key in self.models else 0

    def check_room(self, new: Sequence[Key]) -> None:
        if len(self.models) + len(new) > self.max_keys:
            raise InputError(
                f"{len(self.models) + len(new):,} keys exceed the limit of {self.max_keys:,}: is the key a "
                "row id or a measurement? If not, discard some keys or raise max_keys"
            )

    def frozen(self, keys: Iterable[Key]) -> "Shelf":
        """A shelf of these keys, on which a run only predicts and scores. It shares their memory."""

        def freeze(packed: Packed) -> Packed:
            return packed._replace(own=packed.own | {"_frozen": True})

        twin = copy.copy(self)
        twin.models = {key: freeze(self.get(key)) for key in keys}
        twin.held = sum(map(budget.weight, twin.models.values()))
        twin.blank, twin._starts = freeze(self.blank), {}
        return twin

    def get(self, key: Key) -> Packed:
        packed = self.models[key]
        if isinstance(packed, np.ndarray):
            with self.benches.restored(checkpoint.from_bytes(packed.tobytes())) as model:
                self.put(key, packed := pack(model))
        return packed

    def columns(self) -> list[Any]:
        """Those that any key has had a value of; none if there are keys that have not been opened."""
        structures = {packed.parts if isinstance(packed, Packed) else None for packed in self.models.values()}
        own = len(self.template._own_parts)
        names = {part.name for parts in structures for part in (parts or ())[own:] if part.role != CLASS}
        return [] if None in structures else sorted(names, key=str)

    def incidents(self) -> dict[Key, list[Event]]:
        found = {}
        for key, packed in self.models.items() if hasattr(self.template, "incidents") else ():
            if isinstance(packed, Packed) or key in self.troubled:
                with self.benches.opened(self.get(key)) as model:
                    if incidents := model.incidents:
                        found[key] = incidents
        return found

    def start(self, x: Row) -> Packed:
        """The template, with room for a key's first row. It is shared, so it must not be repacked."""
        new = tuple(self.template._schema.encode(x)[1])
        if not new:
            return self.blank
        if new not in self._starts:
            if len(self._starts) == _KEPT_STARTS:
                del self._starts[next(iter(self._starts))]
            with self.benches.opened(self.blank) as model:
                model._grow(new)
                self._starts[new] = pack(model)
        return self._starts[new]

    def all_saved(self) -> list[np.ndarray]:
        """In the keys' order, as views on one buffer: the system gets that back, unlike many small ones."""
        buffer, edges = bytearray(), [0]
        for key in self.models:
            buffer += self.saved(key).data
            edges.append(len(buffer))
        return [np.frombuffer(buffer, np.uint8, stop - start, start) for start, stop in pairwise(edges)]

    def saved(self, key: Key) -> np.ndarray:
        """The bytes of the checkpoint that this key's model would write alone."""
        packed = self.models[key]
        if isinstance(packed, np.ndarray):
            return packed
        with self.benches.opened(packed) as model:
            return np.frombuffer(checkpoint.to_bytes(model._to_checkpoint()), np.uint8)
