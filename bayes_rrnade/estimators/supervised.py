"""What the classifier and the regressor share: labels that come late, out of order, or never."""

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
from ..threads import locked
from . import values
from .base import WAIT, Estimator, Event, Row, Run
from .schema import Encoded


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

    def _outcomes(self, frame: pd.DataFrame, y: Any) -> tuple[Any, ...]:
        return ([None] * len(frame) if y is None else y,)

    def _holds_labels(self, delay: int) -> bool:
        return bool(delay or self._delayed) and not self._frozen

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

    def _split(self, frame: Any, y: Any, delay: int) -> tuple[pd.DataFrame, pd.Series]:
        """The features, and the labels in the same order. `y` may name a column of `frame`."""
        frame = as_frame(frame)
        if whole(delay, "delay", 0) >= self.settings.max_waiting:
            raise InputError(
                f"a delay of {delay:,} rows needs a max_waiting above {self.settings.max_waiting:,}"
            )
        if isinstance(y, str | int):
            if y not in frame.columns:
                raise InputError(f"there is no column {y!r}; the columns are {list(frame.columns)}")
            return frame.drop(columns=y), frame[y]
        return frame, as_outcomes(y, len(frame))

    def _play_delayed(
        self, run: Run, todo: int, encoded: Encoded, out: np.ndarray, labels: Sequence[Any], delay: int
    ) -> None:
        """Each row's label is learned once the row `delay` later has been predicted."""
        for i, label in enumerate(labels):
            if i in encoded.new:
                self._grow(encoded.new[i])
            machine = self._machine
            machine.step(todo & ~WAIT, encoded.rows[i : i + 1], out[i : i + 1])
            self._collect(run)
            if label is not None:
                self._delayed.append((machine.put_aside(), label))
            elif todo & WAIT:
                machine.put_aside()
            while self._delayed and self._delayed[0][0] <= run.first_row + i - delay:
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
