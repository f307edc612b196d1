"""One run of a job: open the checkpoint and the files, learn the new rows, keep everything in step."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import pandas as pd

from ..errors import InputError
from ..estimators.result import Totals
from ..io.stream import Stream
from . import results, settings
from .incidents import Incidents
from .learner import Answer, Learner
from .order import Job
from .outputs import Output
from .signals import deferred_signals
from .store import Store, locked, next_save

STEP_SECONDS = 0.5  # how long the model works before results are written and signals are heeded
KEYED_STEP_SECONDS = 4.0  # each step has a cost for each key in it


@contextmanager
def opened(job: Job, warn: Callable[[str], None]) -> Iterator["Session"]:
    with ExitStack() as stack:
        if job.checkpoint:
            stack.enter_context(locked(job.checkpoint))
        yield Session(job, warn, stack)


class Session:
    """A job's model, input and result files. Get one from `opened`."""

    def __init__(self, job: Job, warn: Callable[[str], None], stack: ExitStack) -> None:
        self.job, self._stack = job, stack
        self.totals = Totals()  # of this run
        self.signal: int | None = None  # that stopped it
        self.rows = 0
        self._incidents = Incidents()
        self._outputs: dict[str, Output] = {}
        self._step, self._next_save, self._unsaved = 32, time.monotonic() + job.save_every, False
        choices = settings.configured(job.choices, job.settings)
        read = partial(Stream, job.files, rows=job.rows, time_series=job.time_series, warn=warn)
        self._store = store = Store(job.checkpoint, warn) if job.checkpoint else None
        self.resumed = bool(store and store.learner)
        if store and store.learner:
            self._learner, saved = store.learner, store.learner.saved
            saved.agree(store.path, choices, job.lasting_options(), job.settings)
            self.stream = read(None, saved.spelling(job.spelling), plan=saved.plan, growing=True)
        else:
            self.stream = read(choices, job.spelling, growing=bool(job.checkpoint))
            self._learner = Learner.new(self.stream.plan, job)
        self.model, self.saved, self.plan = self._learner.model, self._learner.saved, self.stream.plan
        self._copied = False  # Whether the checkpoint that this run began with has been kept.
        if job.keep is not None:
            self.saved.keep = job.keep
        if store:
            store.learner = self._learner

    def run(self, watch: Callable[[pd.DataFrame, Any], None] = lambda frame, result: None) -> None:
        """Learn until the input ends or a signal comes. `watch` sees each frame with its result."""
        for option, path in (("out", self.job.out), ("events", self.job.events)):
            if path:
                self._outputs[option] = Output(path, self.saved.positions.get(option, []))
                self._stack.callback(self._outputs[option].close)
        frames = self._frames()
        with deferred_signals() as signals:
            while not signals and (frame := self._next(frames)) is not None:
                if len(frame) and (answer := self._learn(frame)).learned.any():
                    watch(frame[answer.learned], answer.result)
                if time.monotonic() >= self._next_save:
                    self._save()
            self._save()
        self.signal = signals[0] if signals else None

    def summary(self) -> dict[str, Any]:
        """This run's figures; with a checkpoint, also those of its whole life under `total`."""
        summary = self.totals.summary()
        summary["changes"] = results.named_events(self.plan, summary["changes"])
        summary["unreadable_values"] += self.stream.notes.unreadable.total()
        if self.job.checkpoint:
            total = Totals(self.saved.sums).summary()
            del total["changes"], total["unreadable_values"]
            summary |= {"rows_skipped": self.saved.ledger.skipped, "total": total}
        return summary | self._incidents.summary(self._learner) | self.stream.summary()

    def _frames(self) -> Iterator[pd.DataFrame]:
        if self.job.checkpoint:
            yield from self.saved.ledger.new_rows(self.stream, lambda: self._step)
            return
        for block in self.stream.blocks():
            frame = self.stream.convert(block) if len(block) else pd.DataFrame()
            while len(frame) > (step := self._step):
                yield frame[:step]
                frame = frame[step:]
            yield frame

    def _next(self, frames: Iterator[pd.DataFrame]) -> pd.DataFrame | None:
        try:
            return next(frames, None)
        except InputError:
            self._save()  # what came before the bad line need not be learned again
            raise

    def _learn(self, frame: pd.DataFrame) -> Answer:
        began = time.monotonic()
        with self.stream.notes.taking_warnings():
            answer = self._learner.learn(frame)
        self.totals, self.rows = self.totals + answer.result.totals, self.rows + len(frame)
        self._incidents.add(answer.result.events)
        if out := self._outputs.get("out"):
            out.write_rows(*results.out_table(self.plan, answer.shown, answer.rows, out.columns))
        if "events" in self._outputs:
            self._outputs["events"].write_objects(results.named_events(self.plan, answer.result.events))
        self._unsaved = True
        pace = len(frame) / max(time.monotonic() - began, 1e-3)
        fitting = pace * (KEYED_STEP_SECONDS if self.plan.choices.key else STEP_SECONDS)
        if len(frame) == self._step or fitting > self._step:
            self._step = int(min(max(fitting, 32), 8 * self._step))
        return answer

    def _save(self) -> None:
        """Results reach the disk first, so a checkpoint never claims a row whose result could be lost."""
        began = time.monotonic()
        if self._store and self._unsaved:
            for option, output in self._outputs.items():
                if position := output.position():
                    self.saved.remember(option, position)
            self._store.save(keep=0 if self._copied else self.saved.keep or 0)
            self._unsaved, self._copied = False, True
        self._next_save = next_save(began, self.job.save_every)
