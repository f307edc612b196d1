"""A job on disk: its last save, and the requests that a server has answered since."""

import glob
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from ... import checkpoint
from ...checkpoint import copies
from ...checkpoint.database import Database, is_database
from ...checkpoint.journal2 import PlainJob
from ...checkpoint.migrations import is_job
from ...errors import CheckpointError, InputError
from ...keyed import Keyed
from ...loading import restore
from ..io import requests
from ..io.notes import Notes
from ..io.ordering import NO_TIME
from . import intake
from .account import Seen
from .history import DROPPED, History
from .learner import Learner
from .operations import OPERATIONS, known_keys
from .saved import Saved

SAVE_SHARE = 0.1  # The most of its time that a job spends on saves,
_MOST_UNSAVED = 2**27  # unless so many bytes of recent rows are waiting for one.
MOST_RECEIPTS = 100_000  # Requests that are known again.
_FOLDED = "UPDATE requests SET body = NULL WHERE body NOT NULL AND number <= ?"


class Store:
    """Whoever changes it must hold `locked`; any other takes a `snapshot`. Its `learner` may be None."""

    def __init__(self, path: str, warn: Callable[[str], None], snapshot: bool = False) -> None:
        self.path, self.notes, self.positions = path, Notes(warn), dict[str, Any]()
        self.database = Database(path, snapshot=snapshot) if is_database(path) else None
        self.learner: Learner | None = None
        self._folder, self._took = None if snapshot else str(Path(path).resolve().parent), 0.0
        with ExitStack() as stack:
            stack.callback(self.close)
            self.load()
            stack.pop_all()

    def load(self) -> None:
        """Take up what is on disk."""
        database, self.learner, self.unsaved_bytes = self.database, None, 0
        self.seen, self.history, self._saved_at = Seen(database), History(database), time.monotonic()
        if not os.path.exists(self.path):
            return
        found = (source := database or PlainJob(self.path)).head()
        if not is_job(found.extra):
            raise CheckpointError(f"{self.path} was saved from Python, and is no job's checkpoint")
        if len(prints := source.undated_prints):
            any_time = np.resize([NO_TIME, -NO_TIME - 1], len(prints))
            self.seen.add(any_time, "null", np.array(prints, np.uint64))
        lazily = database and found.kind == "Keyed"
        model = Keyed._from_head(found, self._model_of) if lazily else restore(found, self.path)
        learner = self.take_up(Learner(model, Saved.from_dict(found.extra)), changed=not lazily)
        for operation, body in source.unsaved_requests():
            try:
                self.unsaved_bytes += len(body)
                self.apply(learner, operation, self.parse(operation, body))
            except CheckpointError:
                raise
            except InputError as error:  # The server was killed as it refused this one.
                self.notes.warn(("journal", str(error)), f"a stored request is passed over: {error}")
        self.opened, self.positions = learner, learner.saved.positions  # Even if it has no rows.
        self.learner = learner if learner.model.rows_seen else None

    def take_up(self, learner: Learner, changed: bool = True) -> Learner:
        if isinstance(model := learner.model, Keyed):
            model._rest(self._folder)
            if changed:
                model._read_from(self._model_of)
        self.learner, learner.saved.positions = learner, learner.saved.positions or self.positions
        return learner

    def _model_of(self, key: Any) -> bytes:
        if self.database is None or (data := self.database.blob("model", key)) is None:
            raise CheckpointError(f"{self.path} lacks the model of the key {key!r}")
        return data

    @staticmethod
    def parse(operation: str, body: bytes) -> Any:
        return json.loads(body) if operation in OPERATIONS else requests.objects(body)

    def apply(self, learner: Learner, operation: str, given: Any, most_keys: int | None = None) -> Any:
        """A request that is refused gives no warnings."""
        if operation == "drop":
            self.history.events += [{"kind": DROPPED, "key": key} for key in known_keys(learner, **given)]
        if operation in OPERATIONS:
            return OPERATIONS[operation](learner, **given)
        if operation == "rows":
            done = intake.take_rows(learner, given, notes := Notes(), self.seen, most_keys)
            self.history.add(learner.saved.plan, done)
        else:
            done = intake.take_labels(learner, given, notes := Notes())  # type: ignore[assignment]
            self.history.events += done[1]
        self.notes.adopt(notes)
        return done

    def receipt(self, name: str) -> str | None:
        """The digest of the recent request of this name, if there was one."""
        found = self.database and self.database.select("SELECT digest FROM requests WHERE name = ?", name)
        return found[0][0] if found else None

    @contextmanager
    def recording(self, operation: str, body: bytes, receipt: tuple[str, str] | None) -> Iterator[None]:
        """Force a request to disk before it is carried out, and take it back if it fails."""
        assert self.database
        with self.database.transaction() as connection:
            values = *(receipt or (None, None)), operation, body
            number = connection.execute("INSERT INTO requests VALUES (NULL, ?, ?, ?, ?)", values).lastrowid
        try:
            yield
        except Exception:
            with self.database.transaction() as connection:
                connection.execute("DELETE FROM requests WHERE number = ?", [number])
            raise
        self.unsaved_bytes += len(body)

    def is_due(self, every: float) -> bool:
        waited = time.monotonic() - self._saved_at
        return waited >= max(every, self._took / SAVE_SHARE) or self.history.size > _MOST_UNSAVED

    def keep(self, most: int) -> None:
        """The last save joins the copies, unless it had no rows."""
        if most and os.path.exists(self.path) and (not self.database or rows_in(self.database.head())):
            copies.keep(self.path, most, self.database is not None)

    def save(self, lock: AbstractContextManager[Any] | None = None) -> None:
        """Write what has changed. The `lock` on the learner is held only as that begins and ends."""
        began = time.monotonic()
        try:
            if self.database:
                return self._write(self.database, lock or nullcontext())
            with lock or nullcontext(), ExitStack() as ending:
                with Database.replacing(self.path) as database:
                    self._write(database, nullcontext(), ending)
                self.database = self.seen.database = self.history.database = Database(self.path)
        finally:
            self._saved_at, self._took = time.monotonic(), time.monotonic() - began

    def _write(
        self, database: Database, lock: AbstractContextManager[Any], ending: ExitStack | None = None
    ) -> None:
        """What is saved is struck off as soon as it is committed, or else when `ending` ends well."""
        with lock:
            learner, seen, history, size = self.learner, self.seen, self.history, self.unsaved_bytes
            assert learner
            seen.raise_floors(learner.saved.marks)
            changes = learner.model._changes() if isinstance(learner.model, Keyed) else None
            head = changes.head if changes else learner.model._to_checkpoint()
            data = checkpoint.to_bytes(head._replace(extra=learner.saved.to_dict()))
            chunks, lines, events = len(seen.unsaved), len(history.lines), len(history.events)
            ((number,),) = database.select("SELECT coalesce(max(number), 0) FROM requests")

        def strike_off(failure: Any, *_: Any) -> None:
            if changes:
                changes.failed() if failure else changes.done()
            if not failure:
                del seen.unsaved[:chunks], history.lines[:lines], history.events[:events]
                history.size, self.unsaved_bytes = 0, self.unsaved_bytes - size

        with ExitStack() as stack:
            (ending or stack).push(strike_off)
            models = (("model", *pair) for pair in (changes.models() if changes else ()))
            database.stage(chain(models, history.blobs(lines)))
            with lock:
                if self.learner is not learner:
                    raise CheckpointError(f"{self.path} was loaded again while it was being saved")
                with database.commit(data) as connection:
                    seen.write(connection, chunks)
                    history.write(connection, events)
                    connection.execute("DELETE FROM requests WHERE number <= ?", [number - MOST_RECEIPTS])
                    connection.execute(_FOLDED, [number])
                stack.close()
        database.sweep(changes.keys if changes else [""])

    def close(self) -> None:
        if self.database:
            self.database.close()


def rows_in(head: checkpoint.Checkpoint) -> int:
    return int(head.extra["job"]["sums"].get("rows", 0))


@contextmanager
def locked(path: str, warn: Callable[[str], None] | None = None) -> Iterator[Any]:
    """Keep other jobs off a checkpoint, and with `warn` open it. The lock ends with the process."""
    from filelock import FileLock, Timeout

    file = Path(path).resolve()
    try:
        lock = FileLock(f"{file}.lock", timeout=0).acquire()
    except Timeout:
        raise CheckpointError(f"{path} is in use by another job") from None
    with lock:
        for draft in file.parent.glob(f".{glob.escape(file.name)}.*{'[0-9a-f]' * 8}.tmp"):
            if draft.name[len(file.name) + 2 : -12].rstrip("0123456789.") in ("", "kept-", "undone"):
                shutil.rmtree(draft) if draft.is_dir() else draft.unlink()  # Of a job killed as it saved.
        with closing(Store(path, warn)) if warn else nullcontext() as store:
            yield store
