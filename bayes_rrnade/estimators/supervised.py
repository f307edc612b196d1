"""What the classifier and the regressor share: labels that come late, out of order, or never."""

import math
from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import checkpoint
from ..engine import stages
from ..engine.plan import Part
from ..errors import InputError
from ..frames import as_frame, as_outcomes
from ..inference.checks import whole
from ..settings import Settings
from ..table import Table, Values
from ..threads import locked
from . import values
from .base import Estimator, Event, Row
from .batch import Batch, Run


class Supervised(Estimator):
    def _start(self, settings: Settings, parts: Sequence[Part]) -> None:
        super()._start(settings, parts)
        self._delayed: deque[tuple[int, Any]] = deque()  # Tickets and labels that `run` is holding back.

    @abstractmethod
    def _read_label(self, y: Any) -> Any:
        """`y` as it will be learned, or None if it is missing. Changes nothing."""

    @abstractmethod
    def _put_label(self, label: Any) -> None:
        """Write a label into the machine's row, making room for it if need be."""

    @property
    @locked
    def tickets(self) -> dict[int, pd.Timestamp]:
        """Those that `learn_label` can take, oldest first, each with its row's time or `NaT`."""
        held, times = dict(self._delayed), self._machine.waiting_times()
        return {ticket: values.timestamp(time) for ticket, time in times.items() if ticket not in held}

    @locked
    def observe_one(self, x: Row) -> int:
        """Let time pass by one row whose label may come later. Returns the ticket for `learn_label`."""
        machine, observe = self._to_learn(x)
        machine.step(observe)
        self._collect()
        return machine.put_aside()

    @locked
    def learn_label(self, ticket: int, y: Any) -> list[Event]:
        """Learn a row's label in the context of its own time, and return the events that this raises.

        A missing `y` gives the ticket up.

        Raises:
            InputError: The ticket is unknown, used, or older than the latest `max_waiting`.
        """
        if not isinstance(ticket, int | np.integer) or ticket not in self._machine.waiting:
            raise InputError(
                f"ticket {ticket!r} is not waiting: it is unknown, its label was learned already, or it "
                f"expired (max_waiting is {self.settings.max_waiting:,})"
            )
        return self._learn_late(int(ticket), self._read_label(y))

    def _learn_late(self, ticket: int, label: Any, run: Run | None = None) -> list[Event]:
        if label is None:
            del self._machine.waiting[ticket]
            return []
        self._put_label(label)
        machine = self._machine
        machine.take_up(ticket)
        machine.step(stages.LABEL | stages.REPLAY)
        return self._collect(run)

    def _split(self, frame: Any, y: Any, optional: bool = False) -> tuple[pd.DataFrame, pd.Series]:
        """`y` may name a column of `frame`."""
        frame = as_frame(frame)
        if isinstance(y, str | int):
            if y not in frame.columns:
                raise InputError(f"there is no column {y!r}; the columns are {list(frame.columns)}")
            return frame.drop(columns=y), frame[y]
        return frame, as_outcomes([None] * len(frame) if optional and y is None else y, len(frame))

    @abstractmethod
    def _read_labelled(self, frame: Table, y: Values) -> Batch: ...

    def _read(self, frame: Table, y: Values, delay: int = 0, tickets: bool = False) -> Batch:
        if whole(delay, "delay", 0) >= (most := self.settings.max_waiting):
            raise InputError(f"a delay of {delay:,} rows needs a max_waiting above {most:,}")
        return self._read_labelled(frame, y)._replace(delay=delay, tickets=bool(tickets))

    def _play_all(self, run: Run, batch: Batch, out: np.ndarray, start: int, stop: int) -> None:
        holds_labels = (batch.delay or self._delayed) and batch.todo & stages.LEARN
        (self._play_delayed if holds_labels else self._play)(run, batch, out, start, stop)

    def _play_delayed(self, run: Run, batch: Batch, out: np.ndarray, start: int, stop: int) -> None:
        """Each row's label is learned once the row `delay` later has been predicted."""
        machine, todo = self._machine, batch.todo & ~(stages.LEARN | stages.TRAIN)
        for i, label in enumerate(batch.rows[start:stop, machine.label_at].tolist(), start):
            if i in batch.new:
                self._grow(batch.new[i])
            machine.step(todo, batch.rows[i : i + 1], out[i : i + 1])
            self._collect(run)
            if not math.isnan(label):
                self._delayed.append(
                    (machine.put_aside(), batch.classes[int(label)] if batch.classes else label)
                )
            elif batch.tickets:
                machine.put_aside()
            while self._delayed and self._delayed[0][0] <= run.offset + i - batch.delay:
                ticket, due = self._delayed.popleft()
                if ticket in machine.waiting:
                    self._learn_late(ticket, due, run)

    def _to_checkpoint(self) -> checkpoint.Checkpoint:
        saved = super()._to_checkpoint()
        saved.facts["delayed"] = list(self._delayed)
        return saved

    def _restore(self, saved: checkpoint.Checkpoint) -> None:
        super()._restore(saved)
        self._delayed.extend((ticket, label) for ticket, label in saved.facts["delayed"])
