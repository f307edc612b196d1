"""Idle models as bytes, and the few real machines that they take turns on.

Building a machine takes milliseconds, and half of its memory is scratch space and array headers. Copying a
model's learned arrays into a machine of the same structure takes microseconds.
"""

import copy
import threading
from collections import OrderedDict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from .. import checkpoint
from ..engine.lodging import Lodging, incident_words
from ..engine.plan import Part
from ..estimators.base import WAIT, Estimator
from ..estimators.schema import Encoded

Parts = tuple[Part, ...]
_KEPT_STRUCTURES = 32
_WORD = 8


class Structure(NamedTuple):
    """What models must have in common to run together."""

    parts: Parts
    labels: tuple[tuple[type, Any], ...]
    holds_labels: bool


class Outline(NamedTuple):
    parts: Parts
    incidents: range  # The words of `learned` that hold the number of each column's open incident, or 0.


class Packed(NamedTuple):
    """Pickles of format 1 name this class, and give it six fields."""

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
        return Structure(self.parts, labels, bool(self.own.get("_delayed")))

    def troubled(self) -> bool:
        at = self.outline.incidents
        return any(memoryview(self.learned)[at.start * _WORD : at.stop * _WORD].cast("d")[:: at.step])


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


def with_attributes_of(model: Estimator, packed: Packed) -> Packed:
    return packed._replace(own=_own(vars(model)))


def with_shared_prior(packed: Packed) -> Packed:
    return packed._replace(outline=_shared(packed.outline), prior=_shared(packed.prior))


def pack(model: Estimator) -> Packed:
    machine = model._machine
    prior, learned = machine.memory()
    return Packed(
        _shared(Outline(machine.plan.parts, incident_words(machine))),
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
        self._prior_held: bytes | None = None  # If it is known what the prior's arrays hold.

    @cached_property
    def _lodging(self) -> Lodging:
        return Lodging(self._blank._machine)

    def can_play(self, packed: Packed, todo: int, encoded: Encoded) -> bool:
        """Whether `play` would do all that the model's own `_play` does."""
        machine, own = self._blank._machine, packed.own
        waits = todo & WAIT and np.isnan(encoded.rows[:, machine.label_at]).any()
        moves = encoded.zones is not None and any(zone != own["_zone"] for zone in encoded.zones)
        return machine.runs_alone and not (waits or moves or "_frozen" in own)

    def play(self, packed: Packed, todo: int, rows: np.ndarray, out: np.ndarray) -> tuple[int, int, Any]:
        """In place. Returns the first row's number, the refused updates, and the model if it has news."""
        if packed.prior is not self._prior_held:
            _fill(self._prior, packed.prior)
            self._prior_held = packed.prior
        first_row, refused = self._lodging.run(packed.learned, todo & ~WAIT, rows, out)
        if not self._lodging.has_news:
            return first_row, refused, None
        model = self.unpack(packed)
        self._lodging.hand_news_to(model._machine)
        return first_row, refused, model

    def _borrow(self, own: dict[str, Any]) -> Any:
        model, self._prior_held = object.__new__(type(self._blank)), None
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
        return old._replace(prior=prior, own=_own(vars(model)), waiting=machine.waiting, batch=machine.batch)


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
