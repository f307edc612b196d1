"""One run of a job: open the checkpoint and the files, learn the new rows, keep everything in step."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from .. import checkpoint
from ..errors import CheckpointError, InputError
from ..estimators.result import Totals
from ..io.options import Choices, Spelling
from ..io.stream import Stream
from ..loading import restore
from ..settings import storable
from . import results, settings
from .incidents import Incidents
from .outputs import Output
from .saved import Saved, locked
from .signals import deferred_signals

STEP_SECONDS = 0.5  # how long the model works before results are written and signals are heeded
KEYED_STEP_SECONDS = 4.0  # each step has a cost for each key in it
SAVE_SHARE = 0.1  # the most of its time that a job spends on checkpoints


@dataclass
class Job:
    """What the user asked for."""

    files: list[str]
    choices: Choices = field(default_factory=Choices)
    spelling: Spelling = field(default_factory=Spelling)
    settings: dict[str, Any] = field(default_factory=dict)
    rows: int | None = None
    delay: int | None = None
    out: str | None = None
    events: str | None = None
    checkpoint: str | None = None
    save_every: float = 30.0
    # Whether to turn round a file with the newest row first, and to refuse several series without a key.
    time_series: bool = False

    def lasting_options(self) -> dict[str, Any]:
        """The options given, the estimator's apart, that shape what a checkpoint has learned."""
        spelling = self.spelling
        given = {"missing": list(spelling.missing), "exact_text": spelling.exact_text, "zone": spelling.zone}
        given = {name: value for name, value in given.items() if value}
        delay = {} if self.delay is None else {"delay": self.delay}
        return given | delay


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
        self.resumed = bool(job.checkpoint and os.path.exists(job.checkpoint))
        self.totals = Totals()  # of this run
        self.signal: int | None = None  # that stopped it
        self.rows = 0
        self._incidents = Incidents()
        self._outputs: dict[str, Output] = {}
        self._step, self._next_save, self._unsaved = 32, time.monotonic() + job.save_every, False
        choices = settings.configured(job.choices, job.settings)
        read = partial(Stream, job.files, rows=job.rows, time_series=job.time_series, warn=warn)
        if job.checkpoint and self.resumed:
            self.model, self.saved = _load(job, job.checkpoint, choices)
            self.stream = read(None, self.saved.spelling(job.spelling), plan=self.saved.plan, growing=True)
        else:
            self.stream = read(choices, job.spelling, growing=bool(job.checkpoint))
            self.model = settings.build(self.stream.plan, job.settings)
            self.saved = Saved(self.stream.plan, job.lasting_options(), storable(self.model.settings))
        self.plan = self.saved.plan
        self._before = Totals(self.saved.sums)
        self._delay = self.saved.options.get("delay", 0)
        if self._delay and not self.plan.choices.outcome:
            raise InputError("--delay needs --label or --target")

    def run(self, watch: Callable[[pd.DataFrame, Any], None] = lambda frame, result: None) -> None:
        """Learn until the input ends or a signal comes. `watch` sees each frame with its result."""
        for option, path in (("out", self.job.out), ("events", self.job.events)):
            if path:
                self._outputs[option] = Output(path, self.saved.positions.get(option, []))
                self._stack.callback(self._outputs[option].close)
        frames = self._frames()
        with deferred_signals() as signals:
            while not signals and (frame := self._next(frames)) is not None:
                if len(frame):
                    watch(frame, self._learn(frame))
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
            total = (self._before + self.totals).summary()
            del total["changes"], total["unreadable_values"]
            summary |= {"rows_skipped": self.saved.ledger.skipped, "total": total}
        return summary | self._incidents.summary(self.plan, self.model) | self.stream.summary()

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

    def _learn(self, frame: pd.DataFrame) -> Any:
        began = time.monotonic()
        shown = results.with_file_times(self.plan, frame)
        frame, first_row = frame.reset_index(drop=True), self.model.rows_seen
        late = {"delay": self._delay} if self.plan.choices.outcome else {}
        with self.stream.notes.taking_warnings():
            result = self.model.run(*settings.arguments(self.plan, frame), **late)
        if self.plan.time:
            results.date_events(result.events, shown[self.plan.time], first_row)
        self.totals, self.rows = self.totals + result.totals, self.rows + len(frame)
        self._incidents.add(result.events)
        if out := self._outputs.get("out"):
            out.write_rows(*results.out_table(self.plan, shown, result.rows, out.columns))
        if "events" in self._outputs:
            self._outputs["events"].write_objects(results.named_events(self.plan, result.events))
        self._unsaved = True
        pace = len(frame) / max(time.monotonic() - began, 1e-3)
        fitting = pace * (KEYED_STEP_SECONDS if self.plan.choices.key else STEP_SECONDS)
        if len(frame) == self._step or fitting > self._step:
            self._step = int(min(max(fitting, 32), 8 * self._step))
        return result

    def _save(self) -> None:
        """Results reach the disk first, so a checkpoint never claims a row whose result could be lost."""
        began = time.monotonic()
        if self.job.checkpoint and self._unsaved:
            for option, output in self._outputs.items():
                if position := output.position():
                    self.saved.remember(option, position)
            self.saved.sums = dict((self._before + self.totals).sums)
            self.model.save(self.job.checkpoint, extra=self.saved.to_dict())
            self._unsaved = False
        now = time.monotonic()
        self._next_save = now + max(self.job.save_every, (now - began) / SAVE_SHARE)


def _load(job: Job, path: str, choices: Choices) -> tuple[Any, Saved]:
    found = checkpoint.read(path)
    try:
        saved = Saved.from_dict(found.extra)
    except (KeyError, TypeError):
        message = f"{path} was saved from Python, and does not say which rows it has learned"
        raise CheckpointError(message) from None
    saved.agree(path, choices, job.lasting_options(), job.settings)
    return restore(found, path), saved
