"""Idle models as bytes, and the few real machines that they take turns on.

Building a machine takes milliseconds, and half of its memory is scratch space and array headers.
"""

import threading
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from .. import checkpoint
from ..engine.plan import Part
from ..engine.sharing import SharedMachine, as_bytes
from ..estimators.base import Estimator

Parts = tuple[Part, ...]
_KEPT_STRUCTURES = 32
_WORD = 8


class Structure(NamedTuple):
    """What models must have in common for one of them to read the rows of all."""

    parts: Parts
    labels: tuple[tuple[type, Any], ...]
    holds_labels: bool


class Outline(NamedTuple):
    parts: Parts
    incidents: range  # The words of `learned` that are all 0 unless an incident is open.


class Packed(NamedTuple):
    outline: Outline
    prior: bytes  # Keys that grew in the same way share one.
    learned: bytearray
    own: dict[str, Any]  # The estimator's attributes, apart from its machine, schema and lock.
    waiting: dict[int, Any]
    batch: list[Any]

    @property
    def parts(self) -> Parts:
        return self.outline.parts

    def structure(self) -> Structure:
        labels = tuple((type(label), label) for label in self.own["_codes"]) if "_codes" in self.own else ()
        return Structure(self.outline.parts, labels, bool(self.own.get("_delayed")))

    def troubled(self) -> bool:
        at = self.outline.incidents
        return any(memoryview(self.learned)[at.start * _WORD : at.stop * _WORD].cast("d")[:: at.step])

    def copy(self) -> "Packed":
        """One that may learn, and leave this one as it is."""
        own = self.learned.copy(), _copied(self.own), dict(self.waiting), list(self.batch)
        return Packed(self.outline, self.prior, *own)


@lru_cache(2 * _KEPT_STRUCTURES)
def _shared(value: Any) -> Any:
    """The first of the equal values seen lately."""
    return value


def _own(model: Estimator) -> dict[str, Any]:
    own = vars(model).copy()
    del own["_machine"], own["_schema"], own["_lock"]
    return own


def _copied(own: dict[str, Any]) -> dict[str, Any]:
    return {name: value.copy() if isinstance(value, deque | dict) else value for name, value in own.items()}


def with_shared_prior(packed: Packed) -> Packed:
    return packed._replace(outline=_shared(packed.outline), prior=_shared(packed.prior))


def pack(model: Estimator) -> Packed:
    machine = model._machine
    prior, learned, incidents = as_bytes(machine)
    outline, own = _shared(Outline(machine.plan.parts, incidents)), _copied(_own(model))
    return Packed(outline, _shared(prior), learned, own, dict(machine.waiting), list(machine.batch))


class Unpacker:
    """Makes estimators of packed models with the same parts. Each is good until the next."""

    def __init__(self, template: Estimator, parts: Parts) -> None:
        self._blank = object.__new__(type(template))
        self._blank._start(template.settings, parts)
        self._shared = SharedMachine(self._blank._machine)

    def _estimator(self, own: dict[str, Any], machine: Any) -> Any:
        model = object.__new__(type(self._blank))
        model.__dict__ = {
            **own,
            "_machine": machine,
            "_schema": self._blank._schema,
            "_lock": self._blank._lock,
        }
        return model

    def unpack(self, packed: Packed) -> Any:
        """What it learns changes `packed`, which is whole again only as `repack` returns it."""
        machine = self._shared.attach(packed.prior, packed.learned)
        machine.waiting, machine.batch = packed.waiting, packed.batch
        return self._estimator(packed.own, machine)

    def repack(self, model: Estimator, old: Packed) -> Packed:
        machine = model._machine
        if not self._shared.detach(machine):
            return pack(model)
        return Packed(old.outline, old.prior, old.learned, _own(model), machine.waiting, machine.batch)

    def restore(self, saved: checkpoint.Checkpoint) -> Any:
        model = self._estimator(_copied(_own(self._blank)), self._shared.to_overwrite())
        model._restore(saved)
        return model


class Unpackers:
    """Those of the structures used lately. Threads may share it."""

    def __init__(self, template: Estimator) -> None:
        self._template = template
        self._free: OrderedDict[Parts, list[Unpacker]] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Estimator]]:
        return Unpackers, (self._template,)

    @contextmanager
    def lend(self, parts: Parts) -> Iterator[Unpacker]:
        with self._lock:
            unpacker = free.pop() if (free := self._free.get(parts)) else None
        unpacker = unpacker or Unpacker(self._template, parts)
        try:
            yield unpacker
        finally:
            with self._lock:
                self._free.setdefault(parts, []).append(unpacker)
                self._free.move_to_end(parts)
                if len(self._free) > _KEPT_STRUCTURES:
                    self._free.popitem(last=False)

    @contextmanager
    def opened(self, packed: Packed) -> Iterator[Any]:
        """The model, until the block ends. If it is to learn, open a copy."""
        with self.lend(packed.parts) as unpacker:
            yield unpacker.unpack(packed)

    @contextmanager
    def restored(self, saved: checkpoint.Checkpoint) -> Iterator[Any]:
        """The model in a checkpoint with the template's settings, until the block ends."""
        with self.lend(tuple(Part(*part) for part in saved.facts["parts"])) as unpacker:
            yield unpacker.restore(saved)
