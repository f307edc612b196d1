"""Up to format 2, a job had a plain checkpoint, and a server's latest requests in a journal beside it.

The journal's first line is the checksum of the checkpoint that it follows. Each other line is a CRC-32 of
the rest, an operation, and its JSON.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..errors import CheckpointError
from .contents import Checkpoint
from .format import StrPath, peek, read

_CRC = 9  # Characters, with the space after it.


def journal_of(path: StrPath) -> Path:
    return Path(os.path.realpath(path) + ".journal")


def _requests(path: StrPath) -> Iterator[tuple[str, bytes]]:
    """Each operation and its JSON. Only the last line can have been cut by a crash."""
    with suppress(FileNotFoundError), open(journal_of(path), "rb") as file:
        if file.readline() != peek(path)[0].encode() + b"\n":
            return
        for number, line in enumerate(file, 2):
            if line[:_CRC] != b"%08x " % zlib.crc32(line[_CRC:]):
                if line.endswith(b"\n") and file.read(1):
                    message = f"{file.name} is corrupt at line {number}. Cut it there to keep earlier lines"
                    raise CheckpointError(message)
                return
            operation, _, body = line[_CRC:].partition(b" ")
            yield operation.decode(), body


class PlainJob:
    """Answers as a `Database` does, until the first save puts one in its place."""

    def __init__(self, path: StrPath) -> None:
        self._path, self.undated_prints = path, np.empty(0, np.uint64)

    def head(self) -> Checkpoint:
        saved = read(self._path)
        self.undated_prints = saved.arrays.get("arrivals", self.undated_prints)
        return saved

    def unsaved_requests(self) -> Iterator[tuple[str, bytes]]:
        return _requests(self._path)
