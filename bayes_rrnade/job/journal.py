"""The requests that a checkpoint does not hold yet, on disk before they are answered.

The first line is the checksum of the checkpoint that the journal follows, so a newer or an older checkpoint
makes it void. Each other line is a CRC-32 of the rest, an operation, and its JSON.
"""

import os
import zlib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..checkpoint import sync_folder
from ..errors import CheckpointError

_CRC = 9  # Characters, with the space after it.


def journal_of(path: str | Path) -> Path:
    return Path(os.path.realpath(path) + ".journal")


def _crc(record: bytes) -> bytes:
    return b"%08x " % zlib.crc32(record)


class Journal:
    def __init__(self, path: str, checksum: str) -> None:
        self.checksum, self._head = checksum, checksum.encode() + b"\n"
        self._checkpoint, self._path = path, journal_of(path)
        self.size = 0  # Of the part that counts. What lies beyond was never answered.
        self._before = 0  # The size before the last line.

    def read(self) -> Iterator[tuple[str, bytes]]:
        """Each operation and its JSON. Only the last line can have been cut by a crash."""
        with suppress(FileNotFoundError), open(self._path, "rb") as file:
            if file.readline() != self._head:
                return
            for number, line in enumerate(file, 2):
                if line[:_CRC] != _crc(line[_CRC:]):
                    if line.endswith(b"\n") and file.read(1):
                        raise CheckpointError(
                            f"{self._path} is corrupt at line {number}. Cut it there to keep earlier lines"
                        )
                    return
                self.size = file.tell()
                operation, _, body = line[_CRC:].partition(b" ")
                yield operation.decode(), body

    def append(self, operation: str, body: bytes) -> None:
        """`body` is valid JSON, in which a line break is only white space."""
        record = b"%s %s\n" % (operation.encode(), body.replace(b"\n", b" "))
        data, self._before = (b"" if self.size else self._head) + _crc(record) + record, self.size
        try:
            with open(self._path, "ab", opener=self._open) as file:
                file.truncate(self.size)
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            if not self.size:
                sync_folder(self._path.parent)
        except OSError as error:
            self.take_back()
            raise CheckpointError(f"cannot write {self._path}: {error.strerror or error}") from None
        self.size += len(data)

    def _open(self, path: str, flags: int) -> int:
        """It holds raw rows, so it is no more open to others than the checkpoint."""
        return os.open(path, flags, os.stat(self._checkpoint).st_mode & 0o666 | 0o600)

    def take_back(self) -> None:
        """The last line. Should that fail, the next `append` cuts it off."""
        self.size = self._before
        with suppress(OSError):
            os.truncate(self._path, self.size)

    def remove(self) -> None:
        with suppress(OSError):  # It is void, and does no harm.
            self._path.unlink()
