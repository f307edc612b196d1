"""A job on disk: its checkpoint, and the journal of what a server has done since."""

import glob
import json
import os
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from .. import checkpoint
from ..errors import CheckpointError, InputError
from ..io.notes import Notes
from ..keyed.keyed import unbounded
from ..loading import restore
from . import copies, intake, requests
from .journal import Journal
from .learner import Learner
from .operations import OPERATIONS
from .saved import Saved

SAVE_SHARE = 0.1  # the most of its time that a job spends on checkpoints


class FromPython(CheckpointError):
    """The checkpoint is no job's."""


def next_save(began: float, every: float) -> float:
    """When to save again, after a save that `began` then and has just ended."""
    now = time.monotonic()
    return now + max(every, (now - began) / SAVE_SHARE)


class Store:
    """Whoever changes it must hold `locked`. It has no `learner` until a row has been learned."""

    def __init__(self, path: str, warn: Callable[[str], None]) -> None:
        self.path, self.notes = path, Notes(warn)
        self.learner: Learner | None = None
        self.journal = Journal(path, "")
        self.load()

    def load(self) -> None:
        """Take up what is on disk."""
        self.learner = None
        if not os.path.exists(self.path):
            return
        self.journal, found = Journal(self.path, checkpoint.peek(self.path)[0]), checkpoint.read(self.path)
        try:
            saved = Saved.from_dict(found.extra)
        except (KeyError, TypeError):
            message = f"{self.path} was saved from Python, and does not say which rows it has learned"
            raise FromPython(message) from None
        learner = Learner(restore(found, self.path), saved)
        for operation, body in self.journal.read():
            try:
                with unbounded(learner.model):  # What was answered stays learned, under any budget.
                    self.apply(learner, operation, self.parse(operation, body))
            except InputError as error:  # The server was killed as it refused this one.
                self.notes.warn(("journal", str(error)), f"a request in the journal is passed over: {error}")
        self.learner = learner if learner.model.rows_seen else None

    @staticmethod
    def parse(operation: str, body: bytes) -> Any:
        return json.loads(body) if operation in OPERATIONS else requests.objects(body)

    def apply(self, learner: Learner, operation: str, given: Any, most_keys: int | None = None) -> Any:
        """A request that is refused gives no warnings."""
        if operation in OPERATIONS:
            return OPERATIONS[operation](learner, **given)
        take, notes = partial(intake.take_rows, most_keys=most_keys), Notes()
        done = (take if operation == "rows" else intake.take_labels)(learner, given, notes)
        self.notes.adopt(notes)
        return done

    def save(self, keep: int = 0, learner: Learner | None = None) -> None:
        """Write the checkpoint, which ends the journal. The old one joins the `keep` that are kept."""
        learner = learner or self.learner
        assert learner
        if keep and os.path.exists(self.path) and rows_in(checkpoint.peek(self.path)[1]):
            copies.keep(self.path, keep)
        try:
            learner.model.save(self.path, extra=learner.saved.to_dict())
        except CheckpointError:  # It may have failed only after the new file was in place.
            if os.path.exists(self.path) and checkpoint.peek(self.path)[0] != self.journal.checksum:
                self._end_journal()
            raise
        self._end_journal()

    def _end_journal(self) -> None:
        self.journal = Journal(self.path, checkpoint.peek(self.path)[0])
        self.journal.remove()


def operate(path: str, operation: str, given: dict[str, Any], warn: Callable[[str], None]) -> str:
    """One of the `OPERATIONS` on a checkpoint that no job is using. `rollback` can undo it."""
    checkpoint.peek(path)
    with locked(path):
        store = Store(path, warn)
        if store.learner is None:
            raise CheckpointError(f"{path} has learned no rows yet")
        if store.journal.size:
            store.save()
        done, keep = OPERATIONS[operation](store.learner, **given), store.learner.saved.keep
        store.save(copies.USUAL_COPIES if keep is None else keep)
    return done


def rows_in(extra: Any) -> int:
    """That a job has learned, by the `extra` of its checkpoint."""
    return int(extra["job"]["sums"].get("rows", 0))


@contextmanager
def locked(path: str) -> Iterator[None]:
    """Keep other jobs off a checkpoint. The system frees the lock when the process ends, however it ends."""
    from filelock import FileLock, Timeout

    lock = FileLock(os.path.realpath(path) + ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise CheckpointError(f"{path} is in use by another job") from None
    try:
        file = Path(path).resolve()
        for draft in file.parent.glob(f".{glob.escape(file.name)}.{'[0-9a-f]' * 8}.tmp"):
            shutil.rmtree(draft) if draft.is_dir() else draft.unlink()  # left by a job killed as it saved
        yield
    finally:
        lock.release()
