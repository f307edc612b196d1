"""Idle models as bytes, and the few real machines that they take turns on.

Building a machine takes milliseconds, and half of its memory is scratch space and array headers. Copying a
model's learned arrays into a machine of the same structure takes microseconds.
"""

import copy
import threading
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

from .. import checkpoint
from ..engine.plan import Part
from ..estimators.base import Estimator

Parts = tuple[Part, ...]
_KEPT_STRUCTURES = 32


class Packed(NamedTuple):
    parts: Parts
    prior: bytes  # Keys that grew in the same way share one.
    learned: bytearray
    own: dict[str, Any]  # The estimator's attributes, apart from its machine, schema and lock.
    waiting: dict[int, Any]
    batch: list[Any]


@lru_cache(2 * _KEPT_STRUCTURES)
def _shared(value: Any) -> Any:
    """The first of the equal values seen lately."""
    return value


def _own(attributes: dict[str, Any]) -> dict[str, Any]:
    return {
        name: value.copy() if isinstance(value, deque | dict) else value
        for name, value in attributes.items()
        if name not in ("_machine", "_schema", "_lock")
    }


def _fill(views: list[memoryview], data: bytes | bytearray) -> None:
    source, start = memoryview(data), 0
    for view in views:
        stop = start + len(view)
        view[:] = source[start:stop]
        start = stop


def pack(model: Estimator) -> Packed:
    machine = model._machine
    prior, learned = machine.memory()
    return Packed(
        _shared(machine.plan.parts),
        _shared(b"".join(prior)),
        bytearray().join(learned),
        _own(vars(model)),
        dict(machine.waiting),
        list(machine.batch),
    )


class Bench:
    """One machine, lent to one model at a time."""

    def __init__(self, template: Estimator, parts: Parts) -> None:
        self._blank = object.__new__(type(template))
        self._blank._start(template.settings, parts)
        self._prior, self._learned = self._blank._machine.memory()

    def _borrow(self, own: dict[str, Any]) -> Any:
        model = object.__new__(type(self._blank))
        vars(model).update(vars(self._blank), **_own(own), _machine=self._blank._machine.borrow())
        return model

    def unpack(self, packed: Packed) -> Any:
        _fill(self._prior, packed.prior)
        _fill(self._learned, packed.learned)
        model = self._borrow(packed.own)
        model._machine.waiting, model._machine.batch = dict(packed.waiting), list(packed.batch)
        return model

    def restore(self, saved: checkpoint.Checkpoint) -> Any:
        model = self._borrow(vars(self._blank))
        model._restore(saved)
        return model

    def repack(self, model: Estimator, old: Packed) -> Packed:
        """As `pack`, but into the memory of `old`, which is not to be used again."""
        machine = model._machine
        if not machine.shares_arrays_with(self._blank._machine):
            return pack(model)
        prior = b"".join(self._prior)
        target, start = memoryview(old.learned), 0
        for view in self._learned:
            target[start : start + len(view)] = view
            start += len(view)
        prior = old.prior if prior == old.prior else prior
        return Packed(old.parts, prior, old.learned, _own(vars(model)), machine.waiting, machine.batch)


class Benches:
    """The benches of the structures used lately. Threads may share it."""

    def __init__(self, template: Estimator) -> None:
        self._template = template
        self._free: OrderedDict[Parts, list[Bench]] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Estimator]]:
        return Benches, (self._template,)

    @contextmanager
    def lend(self, parts: Parts) -> Iterator[Bench]:
        with self._lock:
            bench = free.pop() if (free := self._free.get(parts)) else None
        bench = bench or Bench(self._template, parts)
        try:
            yield bench
        finally:
            with self._lock:
                self._free.setdefault(parts, []).append(bench)
                self._free.move_to_end(parts)
                if len(self._free) > _KEPT_STRUCTURES:
                    self._free.popitem(last=False)

    @contextmanager
    def opened(self, packed: Packed) -> Iterator[Any]:
        """The model, until the block ends. Nothing that it does changes `packed`."""
        with self.lend(packed.parts) as bench:
            yield bench.unpack(packed)

    @contextmanager
    def restored(self, saved: checkpoint.Checkpoint) -> Iterator[Any]:
        """The model in a checkpoint with the template's settings, until the block ends."""
        with self.lend(tuple(Part(*part) for part in saved.facts["parts"])) as bench:
            yield bench.restore(saved)

    def copy_of(self, packed: Packed) -> Any:
        with self.opened(packed) as model:
            return copy.deepcopy(model)
