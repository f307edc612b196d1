"""A job's model, taking requests one at a time. What it has answered is on disk."""

import copy
import hashlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...checkpoint import copies
from ...errors import CheckpointError, InputError
from ...table import Table
from ..io import names, requests
from ..io.keys import as_known
from ..io.notes import quoted
from ..io.roster import Column, Roster
from ..job import inspection, intake, settings
from ..job.account import FATES, latest
from ..job.future import quantile_table
from ..job.learner import Answer, Learner
from ..job.order import Job
from ..job.saved import Saved
from ..job.store import Store, locked
from .board import Board, as_they_are

_EARLY = 200  # Rows. Until so many are learned, all requests together are searched for several series.


class NotYet(InputError):
    """No row has been learned."""


class Unknown(InputError):
    """There is no such key."""


@contextmanager
def opened(
    job: Job, most_keys: int, keep_every: float, measured: Sequence[str], warn: Callable[[str], None]
) -> Iterator["Service"]:
    assert job.checkpoint
    with locked(job.checkpoint, warn) as store:
        yield Service(job, store, most_keys, keep_every, measured, warn)


class Service:
    """Any thread may call it. `measured` columns are modelled, whatever their first values look like."""

    def __init__(
        self,
        job: Job,
        store: Store,
        most_keys: int,
        keep_every: float,
        measured: Sequence[str],
        warn: Callable[[str], None],
    ) -> None:
        self._job, self._store, self._measured, self._warn = job, store, measured, warn
        self.most_keys, self._keep_every, self._lock = most_keys, keep_every, threading.RLock()
        self.board, self.counts = Board(), Counter[str]()  # Rows by their fate, and failures by their kind.
        self.saved_at: float | None = None
        self.keeps_closed = False  # Whether anyone will ask for the incidents that have closed.
        self.is_over = False  # Whether it is closed, or could not load the model again after a failure.
        self._saving, self._early = threading.Lock(), intake.Rows()
        self._unsaved = job.keep is not None  # Whether anything has changed that no stored request holds.
        self.in_first_history = store.learner.saved.in_first_history if store.learner else bool(measured)
        self._start()
        if self.in_first_history and not measured:
            self.end_first_history()

    def _start(self) -> None:
        job, store = self._job, self._store
        choices = settings.configured(job.choices, job.settings)
        if learner := store.learner:
            saved, before = learner.saved, (dict(learner.saved.plan.columns), learner.saved.options)
            saved.agree(store.path, choices, job.lasting_options(), job.settings)
            saved.keep = saved.keep if job.keep is None else job.keep
            for name in () if saved.plan.choices.columns else self._measured:
                if names.find(name, saved.plan.columns) is None:
                    saved.plan.columns[name] = Column("modelled", "--query")
            if (
                before != (saved.plan.columns, saved.options) or not store.database
            ):  # Requests must follow a save that knows.
                self._save()
            self.board.restore(learner, store.history)
        else:
            general = {name: v for name, v in job.settings.items() if name not in settings.BY_COLUMN}
            learner = Learner.new(Roster(choices, {}), replace(job, settings=general))
            self._begin(learner)
        learner.model.assess(pd.DataFrame())  # Compiles, so that the first request need not wait.

    def _begin(self, learner: Learner) -> None:
        learner.saved.in_first_history = self.in_first_history
        try:
            self._store.take_up(learner)
            self._store.save()
        finally:
            self._store.learner = None

    @property
    def journal_size(self) -> int:
        return self._store.unsaved_bytes

    @contextmanager
    def _learner(self) -> Iterator[Learner]:
        with self._lock:
            self._check()
            if self._store.learner is None:
                raise NotYet("no row has been learned yet")
            yield self._store.learner

    def _check(self) -> None:
        if self.is_over:
            raise CheckpointError("the server is stopping")

    def _do(
        self,
        learner: Learner,
        operation: str,
        body: bytes,
        given: Any,
        receipt: tuple[str, str] | None = None,
    ) -> Any:
        """Write the request down, and then carry it out, whole or not at all."""
        store, rows, began = self._store, learner.model.rows_seen, False
        try:
            with store.recording(operation, body, receipt):
                began = True
                return store.apply(learner, operation, given, self.most_keys)
        except Exception as error:
            refused = isinstance(error, InputError) and not isinstance(
                error, intake.HalfLearned | CheckpointError
            )
            if began and (not refused or learner.model.rows_seen != rows):
                self.is_over = True
                store.load()
                self.is_over = False
            raise
        finally:
            if not self.keeps_closed:
                learner.saved.closed = []

    def take_rows(self, body: bytes, name: str | None = None) -> tuple[Roster, Answer] | None:
        """None for a request without rows. One of the `name` of a recent one is that one again."""
        if not (rows := requests.objects(body)):
            return None
        with self._lock:
            self._check()
            store = self._store
            if (learner := store.learner) is None:
                learner = Learner.new(
                    intake.first_plan(rows, self._job, store.notes, self._measured), self._job
                )
                self._begin(learner)
            receipt, is_retry = self._receipt(learner.saved, body, rows, name)
            if is_retry:
                answer = intake.repeats(learner, rows)
            else:
                if learner.model.rows_seen < _EARLY and not self._measured:
                    intake.check_one_series(learner, self._early, rows)
                answer = self._do(learner, "rows", body, rows, receipt)
                store.learner, self._early = learner, (self._early + rows[-_EARLY:])[-_EARLY:]
                self.board.add(learner, answer, store.history.lines[-1] if answer.learned.any() else None)
            self.counts.update(dict(zip(FATES, np.bincount(answer.fates).tolist(), strict=False)))
            return learner.saved.plan, answer

    def _receipt(
        self, saved: Saved, body: bytes, rows: intake.Rows, name: str | None
    ) -> tuple[tuple[str, str], bool]:
        """The name and the digest by which a request is known again, and whether it has been taken before."""
        digest, plan = hashlib.sha256(body).hexdigest()[:32], saved.plan
        own = hashlib.sha256(name.encode()).hexdigest()[:32] if name else f"{digest} {saved.drops}"
        if (known := self._store.receipt(own)) not in (None, digest):
            raise InputError(f"the Idempotency-Key {quoted(name)} has been used for another body")
        return (own, digest), bool(known and (name or plan.time or intake.is_varied(plan, rows)))

    def take_labels(self, body: bytes) -> tuple[list[bool], intake.Rows]:
        rows = requests.objects(body)
        with self._learner() as learner:
            learned, events = self._do(learner, "labels", body, rows) if rows else ([], [])
            self.board.hear(learner, events)
        return learned, events

    def operate(self, operation: str, body: bytes) -> str:
        with self._learner() as learner:
            done = self._do(learner, operation, body, Store.parse(operation, body))
            self.board.reset(learner)
        return done

    def predict(self, body: bytes) -> pd.DataFrame | Table:
        rows = requests.objects(body)
        with self._learner() as learner:
            return intake.predict(learner, rows, self.most_keys) if rows else pd.DataFrame()

    def forecast(self, key: str | None, horizon: int, body: bytes | None = None) -> pd.DataFrame:
        """It works on a copy, so rows need not wait for it."""
        rows = requests.objects(body) if body else []
        with self._learner() as learner:
            plan = learner.saved.plan
            if plan.choices.label:
                raise InputError("forecasts are of numbers, and this model predicts classes")
            known, model = intake.future(learner, rows) if rows else None, learner.model
            self._check_key(learner, key := key and as_known(plan, key))
            model = model.snapshot(key) if plan.choices.key else copy.deepcopy(model)
        if known is not None and plan.choices.key in known:
            known = known[known[plan.choices.key] == key].drop(columns=plan.choices.key)
        drawn = model.forecast(horizon, known)
        drawn = replace(drawn, columns=[plan.choices.target]) if plan.choices.target else drawn
        return quantile_table(plan, key, drawn, known)

    @staticmethod
    def _check_key(learner: Learner, key: str | None) -> None:
        name = learner.saved.plan.choices.key
        if name and key is None:
            raise InputError(f"give the key: a value of {quoted(name)}")
        if key not in learner.model if name else key:
            raise Unknown(f"there is no key {quoted(key)}")

    @contextmanager
    def reading(self) -> Iterator[tuple[Job, Store]]:
        """Nothing changes meanwhile."""
        with self._lock:
            yield self._job, self._store

    def incidents(self) -> list[dict[str, Any]]:
        with self._lock:
            return as_they_are(self._store.learner, self.board.incidents) if self._store.learner else []

    def inspect(self) -> dict[str, Any]:
        with self._lock:
            return inspection.of_store(self._store)

    def last_time(self, before: float) -> float | None:
        """Of the rows learned, in seconds, leaving out the keys that are past `before`."""
        with self._lock:
            marks = self._store.learner.saved.marks if self._store.learner else {}
            last = latest({key: mark for key, mark in marks.items() if mark.time <= before * 10**6})
        return None if last is None else last / 10**6

    def closed(self) -> intake.Rows:
        """The incidents that have closed, are not muted, and have not been `told`."""
        with self._lock:
            if (learner := self._store.learner) is None:
                return []
            learner.saved.closed = list(filter(learner.is_heeded, learner.saved.closed))
            return learner.saved.closed

    def told(self, events: intake.Rows) -> None:
        done = set(map(id, events))
        with self._lock:
            if learner := self._store.learner:
                learner.saved.closed = [event for event in learner.saved.closed if id(event) not in done]
                self._unsaved |= bool(done)

    def end_first_history(self) -> None:
        """Its closed incidents are told to nobody. Without the save, a restart would bring them back."""
        with self._lock:
            self.in_first_history = False
            if learner := self._store.learner:
                learner.saved.closed, learner.saved.in_first_history, self._unsaved = [], False, True
        self.save()

    def close(self) -> None:
        """Save, and take nothing more."""
        self.save()
        with self._lock:
            self._store.learner, self.is_over = None, True

    def save(self, only_if_due: bool = False) -> None:
        """Requests go on meanwhile. A failure loses nothing, since they are stored."""
        with self._saving:
            if only_if_due and not self._store.is_due(self._job.save_every):
                return
            if not self._store.learner or self.is_over or not (self.journal_size or self._unsaved):
                return
            try:
                self._save()
            except (CheckpointError, OSError) as error:
                self.counts["save"] += 1
                self._warn(f"{error}. What was answered is safe")

    def _save(self) -> None:
        assert self._store.learner
        keep, earlier = self._store.learner.saved.keep, copies.kept(self._store.path)
        try:
            if not earlier or time.time() - earlier[max(earlier)].stat().st_mtime > self._keep_every:
                self._store.keep(copies.USUAL_COPIES if keep is None else keep)
        finally:  # A disk with no room for a copy may have enough for this.
            self._unsaved = False
            self._store.save(self._lock)
            self.saved_at = time.time()
