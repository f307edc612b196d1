"""Result files that a restarted job continues from where its checkpoint was taken."""

import gzip
import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import pandas as pd

from ...checkpoint.disk import sync
from ...errors import CheckpointError, InputError
from .writer import csv_header, csv_rows, json_rows, strict_json

_CHECKED_BYTES = 4096
_NOT_WRITTEN = ".parquet", ".xlsx", ".xls", ".tsv", ".arff", ".json"


def _format(path: str) -> str:
    return os.path.splitext(path.lower().removesuffix(".gz"))[1]


def check_files(read: list[str], written: dict[str, str | None]) -> None:
    """Refuse result files that cannot be written, or that would overwrite an input or one another."""
    taken = {os.path.realpath(path): "an input" for path in read if path != "-"}
    for option, path in written.items():
        if path is None:
            continue
        place = "-" if path == "-" else os.path.realpath(path)
        if place in taken and (path == "-" or not os.path.exists(path) or os.path.isfile(path)):
            raise InputError(f"{option}: {'standard output' if path == '-' else path} is {taken[place]} too")
        if folder := next((f for f in read if os.path.isdir(f) and _is_inside(place, f)), None):
            raise InputError(f"{option}: {path} is inside the input folder {folder}")
        if not path or (path == "-" and option in ("--checkpoint", "--report")):
            raise InputError(f"{option} needs a file's name")
        if option == "--out" and _format(path) in _NOT_WRITTEN:
            raise InputError(f"--out writes CSV or JSON Lines: end the name in .csv or .jsonl, not {path}")
        if path != "-":
            _check_writable(path, option)
        taken[place] = f"used by {option}"


def _is_inside(place: str, folder: str) -> bool:
    return Path(os.path.realpath(folder)) in Path(place).parents


def _check_writable(path: str, option: str) -> None:
    """Refuse before any work is done a file that could not be written after it."""
    file = Path(path)
    if file.is_dir():
        raise InputError(f"{option}: {path} is a folder")
    if not file.parent.is_dir():
        raise InputError(f"{option}: there is no folder {file.parent}")
    if not os.access(file if file.exists() else file.parent, os.W_OK):
        raise InputError(f"{option}: {path} may not be written")


class Output:
    """A file, or "-" for standard output, written in whole lines.

    A *position* is the file's length with a digest of its last bytes. If the file still has one of the
    `positions`, whatever follows it is cut off and writing goes on from there. What another has written is
    only ever overwritten with the same bytes. Without positions, the file is replaced at the first write.
    """

    def __init__(self, path: str, positions: list[dict[str, Any]] | None = None) -> None:
        self.path = path
        self.columns: list[str] | None = None  # of the header, once it is written
        self._file: BinaryIO | None = None
        self._foreign = 0  # The length of what was in the file before this job.
        self._plain_file = path != "-" and (not os.path.exists(path) or os.path.isfile(path))
        with self._reporting():
            if self._plain_file:
                open(path, "ab").close()
                if positions is not None:
                    self._resume(positions)

    def write_rows(self, frame: pd.DataFrame, columns: list[str]) -> None:
        """JSON Lines if the name says so, without missing values. Else CSV, of the `columns` first given."""
        if _format(self.path) in (".jsonl", ".ndjson"):
            self._write(json_rows(frame))
            return
        header = b"" if self.columns else csv_header(columns)
        self.columns = self.columns or columns
        self._write(header + csv_rows(frame.reindex(columns=self.columns)))

    def write_objects(self, objects: list[Any]) -> None:
        self._write("".join(strict_json(item) + "\n" for item in objects).encode())

    def position(self) -> dict[str, Any] | None:
        """Force what has been written to disk, and say how far that is."""
        if self._file is None or not self._plain_file:
            return None
        with self._reporting():
            sync(self._file.fileno())
            length = self._file.tell()
            mark = {"length": length, "digest": self._digest(length), "columns": self.columns}
        return {"path": os.path.abspath(self.path), "foreign": self._foreign, **mark}

    def close(self) -> None:
        if self._file and self.path != "-":
            with suppress(OSError):  # every write was flushed, and any failure reported then
                self._file.close()

    def _resume(self, positions: list[dict[str, Any]]) -> None:
        own = [p for p in positions if p["path"] == os.path.abspath(self.path)]
        size = os.path.getsize(self.path)
        likely = (own or [p for p in positions if p["length"]]) if size else []
        found = next((p for p in likely if self._digest(p["length"]) == p["digest"]), None)
        if own and size and not found:
            raise CheckpointError(f"{self.path} has changed since the checkpoint was saved: move it away")
        self._file = open(self.path, "r+b")  # noqa: SIM115
        if found:
            self._file.truncate(max(self._file.seek(found["length"]), min(found.get("foreign", 0), size)))
            self.columns = found["columns"]
        self._foreign = min(found.get("foreign", 0), size) if found else size

    def _digest(self, length: int) -> str:
        with open(self.path, "rb") as file:
            start = file.seek(max(0, length - _CHECKED_BYTES))
            return hashlib.sha256(file.read(length - start)).hexdigest()[:16]

    def _write(self, data: bytes) -> None:
        with self._reporting():
            if self._file is None:
                self._file = sys.stdout.buffer if self.path == "-" else open(self.path, "wb")  # noqa: SIM115
            packed = data and self.path.lower().endswith(".gz")
            data = gzip.compress(data, 4, mtime=0) if packed else data
            foreign = self._foreign - self._file.tell() if self._foreign else 0
            same = self._file.read(min(len(data), foreign)) if foreign > 0 else b""
            if not data.startswith(same):
                raise CheckpointError(
                    f"{self.path} holds other results: move it away, or check the name of --checkpoint"
                )
            self._file.write(data[len(same) :])
            self._file.flush()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except BrokenPipeError:
            raise
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror or error}") from None
