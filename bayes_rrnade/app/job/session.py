"""One run of a job: open the checkpoint and the files, learn the new rows, keep everything in step."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...estimators.result import Totals
from ...table import Table
from ..io.outputs import Output
from ..io.stream import Stream
from . import results, settings
from .account import FATES, REPEATED, Delivery
from .incidents import Incidents
from .learner import Answer, Learner
from .order import Job
from .signals import deferred_signals
from .store import Store, locked

Step = tuple[pd.DataFrame, np.ndarray | None]  # Rows, and their fates unless all are new.
STEP_SECONDS = 0.5  # how long the model works before results are written and signals are heeded
KEYED_STEP_SECONDS = 4.0  # each step has a cost for each key in it


@contextmanager
def opened(job: Job, warn: Callable[[str], None]) -> Iterator["Session"]:
    with ExitStack() as stack:
        store = stack.enter_context(locked(job.checkpoint, warn)) if job.checkpoint else None
        yield Session(job, store, warn, stack)


class Session:
    """A job's model, input and result files. Get one from `opened`."""

    def __init__(self, job: Job, store: Store | None, warn: Callable[[str], None], stack: ExitStack) -> None:
        self.job, self._store, self._stack = job, store, stack
        self.totals, self._fates = Totals(), np.zeros(len(FATES), int)  # of this run
        self.signal: int | None = None  # that stopped it
        self._incidents = Incidents()
        self._outputs: dict[str, Output] = {}
        self._step, self._unsaved, self._copied = 32, False, False
        choices = settings.configured(job.choices, job.settings)
        read = partial(
            Stream, job.files, rows=job.rows, growing=bool(store), sort_pipes=job.sort_pipes, warn=warn
        )
        self.resumed = bool(store and store.learner)
        if store and store.learner:
            self._learner, saved = store.learner, store.learner.saved
            saved.agree(store.path, choices, job.lasting_options(), job.settings)
            self.stream = read(None, saved.spelling(job.spelling), plan=saved.plan, waiting=saved.waiting)
        else:
            self.stream = read(choices, job.spelling)
            self._learner = Learner.new(self.stream.plan, job)
            if store:
                store.take_up(self._learner)
        self.saved, self.plan = self._learner.saved, self.stream.plan
        if job.keep is not None:
            self.saved.keep = job.keep

    @property
    def model(self) -> Any:
        return self._learner.model

    @property
    def rows(self) -> int:
        """That have been read."""
        return int(self._fates.sum()) + self.saved.ledger.skipped + self.stream.notes.bad_lines

    def run(self, watch: Callable[[pd.DataFrame, Any], None] = lambda frame, result: None) -> None:
        """Learn until the input ends or a signal comes. `watch` sees each frame with its result."""
        self._open_outputs()
        frames = self._timed() if self.plan.time else self._untimed()
        with deferred_signals() as signals:
            while not signals and (found := self._next(frames)) is not None:
                if len(found[0]) and (answer := self._learn(*found)).learned.any():
                    watch(found[0][answer.learned], answer.outcome.result())
                if self._store and self._store.is_due(self.job.save_every):
                    self._save()
            if not signals and self.saved.waiting != self.stream.waiting:
                self.saved.waiting, self._unsaved = self.stream.waiting, True
            self._save()
        self.signal = signals[0] if signals else None

    def _open_outputs(self) -> None:
        """The checkpoint learns of a new file before anything is written to it."""
        known = {(option, p["path"]) for option, own in self.saved.positions.items() for p in own}
        for option, path in (("out", self.job.out), ("events", self.job.events)):
            if path:
                output = Output(path, self.saved.positions.get(option, []) if self._store else None)
                self._outputs[option] = self._stack.enter_context(closing(output))
                if (position := output.position()) and not position["foreign"]:
                    self._unsaved |= (option, position["path"]) not in known
        self._save(copying=False)

    def summary(self) -> dict[str, Any]:
        """This run's figures; with a checkpoint, also those of its whole life under `total`."""
        summary, (_, repeated, late, muted) = self.totals.summary(), self._fates.tolist()
        summary["changes"] = results.named_events(self.plan, summary["changes"])
        summary["unreadable_values"] += self.stream.notes.unreadable.total()
        summary |= {"rows_read": self.rows, "rows_skipped": repeated + self.saved.ledger.skipped}
        summary |= {"rows_late": late, "rows_muted": muted}
        if self.job.checkpoint:
            summary["total"] = Totals(self.saved.sums).summary()
            del summary["total"]["changes"], summary["total"]["unreadable_values"]
        return summary | self._incidents.summary(self._learner) | self.stream.summary()

    def _timed(self) -> Iterator[Step]:
        """At every yield, the account covers exactly the rows handed out so far."""
        seen = self._store.seen if self._store else None
        delivery = Delivery(self.saved.marks, self.saved.drops, seen, files=True)
        for frame, origins in self.stream.frames():
            size = 0  # It grows while all rows are repeats.
            yield frame[:0], None
            while len(frame):
                part = frame[: max(size, self._step)]
                fates, note = delivery.sort(self.plan, Table.of(part), origins[: len(part)])
                taken = fates != REPEATED
                if (size := 8 * len(part) * (not taken.any())) or taken.sum() <= self._step:
                    note()
                    self._fates[REPEATED] += len(part) - taken.sum()
                    frame, origins = frame[len(part) :], origins[len(part) :]
                    yield part if taken.all() else part[taken], fates[taken]

    def _untimed(self) -> Iterator[Step]:
        if self._store:
            new = self.saved.ledger.new_rows(self.stream, lambda: self.model.rows_seen, lambda: self._step)
            yield from ((frame, None) for frame in new)
            return
        for frame, _ in self.stream.frames():
            while len(frame) > (step := self._step):
                yield frame[:step], None
                frame = frame[step:]
            yield frame, None

    def _next(self, frames: Iterator[Step]) -> Step | None:
        try:
            return next(frames, None)
        except InputError:
            self._save()  # what came before the bad line need not be learned again
            raise

    def _learn(self, frame: pd.DataFrame, fates: np.ndarray | None) -> Answer:
        began = time.monotonic()
        with self.stream.notes.taking_warnings():
            answer = self._learner.learn(Table.of(frame), fates)
        self.totals += answer.outcome.totals
        self._fates += np.bincount(answer.fates, minlength=len(FATES))
        self._incidents.add(answer.outcome.events)
        if self._store:
            self._store.history.add(self.plan, answer)
        if out := self._outputs.get("out"):
            lines, usual = results.out_table(self.plan, answer.shown, answer.rows, out.columns)
            out.write_rows(lines.frame(), usual)
        if "events" in self._outputs:
            self._outputs["events"].write_objects(answer.events)
        self._unsaved = True
        pace = len(frame) / max(time.monotonic() - began, 1e-3)
        fitting = pace * (KEYED_STEP_SECONDS if self.plan.choices.key else STEP_SECONDS)
        if len(frame) == self._step or fitting > self._step:
            self._step = int(min(max(fitting, 32), 8 * self._step))
        return answer

    def _save(self, copying: bool = True) -> None:
        """Results reach the disk first, so a checkpoint never claims a row whose result could be lost."""
        if self._store and self._unsaved:
            for option, output in self._outputs.items():
                if position := output.position():
                    self.saved.remember(option, position)
            if copying and not self._copied:
                self._store.keep(self.saved.keep or 0)
            self._store.save()
            self._unsaved, self._copied = False, copying
