"""A job's store: one SQLite file. docs/architecture.md describes its tables.

A save writes each changed *blob*, such as a key's model, under the next generation, in short transactions
between which requests go on. Then one transaction makes that generation current.
"""

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from ..errors import CheckpointError
from .contents import Checkpoint
from .format import StrPath, from_bytes, peek, read, replacing
from .journal2 import journal_of
from .migrations import is_job

_MAGIC, _APPLICATION, _PAGE = b"SQLite format 3\0", b"RRNA", 16384
_SCHEMA = f"""
    PRAGMA page_size = {_PAGE};
    PRAGMA application_id = {int.from_bytes(_APPLICATION)};
    CREATE TABLE job (generation INTEGER, head BLOB);
    INSERT INTO job VALUES (0, NULL);
    CREATE TABLE blobs (kind TEXT, key TEXT, generation INTEGER, data BLOB, UNIQUE (kind, key, generation));
    CREATE TABLE requests (number INTEGER PRIMARY KEY, name TEXT, digest TEXT, operation TEXT, body BLOB);
    CREATE INDEX requests_by_name ON requests (name);
    CREATE TABLE seen (number INTEGER PRIMARY KEY, first INTEGER, last INTEGER, columns TEXT, prints BLOB);
    CREATE INDEX seen_by_time ON seen (last, first);
    CREATE TABLE events (number INTEGER PRIMARY KEY, key TEXT, kind TEXT, event TEXT);
    CREATE INDEX events_by_key ON events (key, kind);
    CREATE INDEX events_by_kind ON events (kind);
"""
_TRANSACTION_BYTES, _TRANSACTION_DELETES, _WAIT_SECONDS = 2**22, 16, 60


def is_database(path: StrPath) -> bool:
    with suppress(OSError), open(path, "rb") as file:
        header = file.read(72)
        return header.startswith(_MAGIC) and header.endswith(_APPLICATION)
    return False


def is_of_job(path: StrPath) -> bool:
    """Whether `run` or `serve` wrote it, in any release."""
    with suppress(CheckpointError):
        return Path(path).is_file() and (is_database(path) or is_job(peek(path)[1]))
    return False


def last_saved(path: StrPath) -> Checkpoint:
    """A job's last save, of which the keys' models may be left out."""
    if not is_database(path):
        return read(path)
    with closing(Database(path)) as database:
        return database.head()


def _is_cut(path: Path) -> bool:
    """SQLite would fill a last page with zeros. One that a crash left unfinished is in its log."""
    with suppress(OSError):
        return path.stat().st_size % _PAGE > 0 and not Path(f"{path}-wal").exists()
    return False


class Database:
    """Any thread may call it. Opening changes nothing; a `snapshot` sees no later writes of others."""

    undated_prints = ()  # Of rows that were taken, beyond those in the table `seen`.

    def __init__(self, path: StrPath, name: str = "", snapshot: bool = False) -> None:
        self.name, self._lock, self._has_written = name or str(path), threading.RLock(), False
        if _is_cut(Path(path).resolve()):
            raise CheckpointError(f"{self.name} is cut short")
        with self._reporting("read"):
            address = f"{Path(path).resolve().as_uri()}?mode=rw"
            self._connection = sqlite3.connect(
                address, _WAIT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
            )
            self._connection.execute("PRAGMA fullfsync = ON")  # A reader too may fold the log in.
        if snapshot:
            self.select("BEGIN")

    @classmethod
    @contextmanager
    def replacing(cls, path: StrPath) -> Iterator["Database"]:
        """An empty one, which takes the place of `path` once it is filled."""
        with replacing(path) as draft, closing(cls(draft, str(path))) as database:
            with database._reporting("write"):
                database._connection.executescript(f"PRAGMA journal_mode = OFF; {_SCHEMA}")
            database._has_written = True
            yield database
        journal_of(path).unlink(missing_ok=True)

    @contextmanager
    def _reporting(self, verb: str) -> Iterator[None]:
        with self._lock:
            try:
                yield
            except sqlite3.Error as error:
                raise CheckpointError(f"cannot {verb} {self.name}: {error}") from None

    def select(self, query: str, *values: Any) -> list[Any]:
        with self._reporting("read"):
            return self._connection.execute(query, values).fetchall()

    @contextmanager
    def transaction(self, durable: bool = True) -> Iterator[sqlite3.Connection]:
        """One that is not `durable` reaches the disk with the next that is."""
        with self._reporting("write"), self._connection as connection:
            if not self._has_written:
                settings = "journal_mode = WAL", "secure_delete = FAST"
                for setting in (*settings, f"journal_size_limit = {16 * _TRANSACTION_BYTES}"):
                    connection.execute(f"PRAGMA {setting}").fetchall()
                self._has_written = True
            connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def head(self) -> Checkpoint:
        return from_bytes(self.select("SELECT head FROM job")[0][0], self.name)

    def unsaved_requests(self) -> Iterator[tuple[str, bytes]]:
        """The operation and the JSON of each that came after the last save."""
        for (number,) in self.select("SELECT number FROM requests WHERE body NOT NULL ORDER BY 1"):
            yield self.select("SELECT operation, body FROM requests WHERE number = ?", number)[0]

    def blob(self, kind: str, key: Any) -> bytes | None:
        found = self.select(
            "SELECT data FROM blobs WHERE kind = ? AND key = ? AND generation <= (SELECT generation FROM job)"
            " ORDER BY generation DESC LIMIT 1",
            *(kind, json.dumps(key)),
        )
        return found[0][0] if found else None

    def stage(self, blobs: Iterable[tuple[str, Any, bytes]]) -> None:
        """Write these kinds, keys and data. They count from the next `commit` on."""
        self._delete(self.select("SELECT rowid FROM blobs WHERE generation > (SELECT generation FROM job)"))
        held, size = [], 0
        for kind, key, data in blobs:
            held.append((kind, json.dumps(key), data))
            if (size := size + len(data)) > _TRANSACTION_BYTES:
                self._insert(held)
                held, size = [], 0
        self._insert(held)

    def _insert(self, blobs: Sequence[tuple[str, str, bytes]]) -> None:
        with self.transaction(durable=False) as connection:
            connection.executemany("INSERT INTO blobs SELECT ?, ?, generation + 1, ? FROM job", blobs)

    @contextmanager
    def commit(self, head: bytes) -> Iterator[sqlite3.Connection]:
        with self.transaction() as connection:
            connection.execute("UPDATE job SET generation = generation + 1, head = ?", [head])
            yield connection

    def sweep(self, keys: Iterable[Any]) -> None:
        """After a `commit`: delete the blobs that have been replaced, and those of other keys than these."""
        found = self.select("SELECT rowid, kind, key FROM blobs ORDER BY kind, key, generation")
        wanted = set(map(json.dumps, keys))
        live = {(kind, key): row for row, kind, key in found if key in wanted}
        self._delete([(row,) for row, kind, key in found if live.get((kind, key)) != row])

    def _delete(self, rows: Sequence[tuple[int]]) -> None:
        for start in range(0, len(rows), _TRANSACTION_DELETES):
            with self.transaction(durable=False) as connection:
                some = rows[start : start + _TRANSACTION_DELETES]
                connection.executemany("DELETE FROM blobs WHERE rowid = ?", some)
            time.sleep(0.001)  # The lock is not fair: without this, a request would wait for them all.

    def copy_to(self, path: Path, like: Path) -> None:
        """Of a snapshot's last save. The copy gets the mode and the owner of the file `like`.

        It is forced to disk bit by bit, since a request's write may have to wait for all that is unwritten.
        """
        self.select("SELECT generation FROM job")
        with (
            replacing(path, like) as draft,
            open(draft, "r+b") as file,
            closing(Database(draft, str(path))) as copy,
        ):
            with copy._reporting("write"):
                pages = _TRANSACTION_BYTES // _PAGE
                self._connection.backup(copy._connection, pages=pages, progress=lambda *_: os.fsync(file))
            with copy.transaction() as connection:
                connection.execute("DELETE FROM requests WHERE body IS NOT NULL")

    def close(self) -> None:
        """Unless another is reading, this leaves one plain file, which opens in a read-only folder too."""
        with self._lock, closing(self._connection), suppress(sqlite3.Error):
            if self._has_written:
                self._connection.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
