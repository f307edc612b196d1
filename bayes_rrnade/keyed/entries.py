"""One state of one key's model, wherever it is: in memory, in the scratch file, or in a job's store."""

import pickle
from dataclasses import dataclass
from typing import Self

import numpy as np

from .. import checkpoint
from . import budget
from .packed import Packed, Structure, Unpackers, with_shared_prior
from .scratch import Record, Scratch

Model = Packed | np.ndarray  # One that was read from a file stays its checkpoint's bytes until it is needed.


@dataclass(slots=True, eq=False)
class Entry:
    """A save reads it without a lock, so a place is filled before the one that it replaces is emptied."""

    model: Model | None = None
    record: Record | None = None
    stored: bool = False
    shared: bool = False  # With a save, or with other new keys. It is then copied before it is changed.
    saving: bool = False  # Whether a save under way has yet to read it.
    troubled: bool = False  # Whether it has an open incident.
    structure: Structure | None = None  # Unknown until it has been opened.
    weight: int = 0

    def hold(self, model: Model) -> Self:
        self.model, self.weight = model, budget.weight(model)
        if isinstance(model, Packed):
            self.troubled, self.structure = model.troubled(), model.structure()
        return self

    def rest(self, scratch: Scratch) -> None:
        """Leave memory. A pickle takes a fifth of a checkpoint's time, and only this process can reach it."""
        if self.record is None and not self.stored:
            self.record = scratch.write(pickle.dumps(self.model, 5))
        self.model = None

    def fetch(self) -> Model | None:
        """None if only the store has it."""
        if (model := self.model) is not None or (record := self.record) is None:
            return model
        model = pickle.loads(record.scratch.read(record))
        return with_shared_prior(model) if isinstance(model, Packed) else model


def as_saved(model: Model, unpackers: Unpackers) -> bytes:
    """The checkpoint that this model would write alone."""
    if isinstance(model, np.ndarray):
        return model.tobytes()
    with unpackers.opened(model) as opened:
        return checkpoint.to_bytes(opened._to_checkpoint())
