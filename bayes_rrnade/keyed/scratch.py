"""A file without a name, for the models that do not fit in memory."""

import os
import tempfile
import threading
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from io import FileIO

from ..errors import CheckpointError

_BLOCK = 16384  # Bytes. Space is handed out in multiples of it, so that what is freed can be used again.


class Record:
    """Bytes in a scratch file. Their space is free once nothing refers to the record."""

    __slots__ = ("extents", "scratch", "size")

    def __init__(self, scratch: "Scratch", extents: list[range], size: int) -> None:
        self.scratch, self.extents, self.size = scratch, extents, size

    def __del__(self) -> None:
        self.scratch.free.extend(reversed(self.extents))


class Scratch:
    """Threads may share it. Only its owner can open the file, which goes when the process ends."""

    def __init__(self, folder: str | None) -> None:
        self.folder, self.size = folder, 0
        self.free: deque[range] = deque()
        self._lock, self._process = threading.Lock(), os.getpid()

    @cached_property
    def _file(self) -> FileIO:
        file = tempfile.TemporaryFile(buffering=0, dir=self.folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    @contextmanager
    def in_use(self) -> Iterator[None]:
        if os.getpid() != self._process:
            raise CheckpointError("keys that rest on disk cannot be used after a fork: load the model again")
        try:
            with self._lock:
                yield
        except OSError as error:
            folder = self.folder or tempfile.gettempdir()
            raise CheckpointError(f"cannot keep keys in {folder}: {error.strerror or error}") from error

    def _allocate(self, size: int) -> Iterator[range]:
        size += -size % _BLOCK
        while size and self.free:
            extent = self.free.pop()
            if len(extent) > size:
                self.free.append(extent[size:])
            yield extent[:size]
            size -= len(extent[:size])
        if size:
            self.size += size
            yield range(self.size - size, self.size)

    def write(self, data: bytes) -> Record:
        with self.in_use():
            record, rest = Record(self, list(self._allocate(len(data))), len(data)), memoryview(data)
            for extent in record.extents:
                self._file.seek(extent.start)
                part, rest = rest[: len(extent)], rest[len(extent) :]
                while part:
                    part = part[self._file.write(part) :]
        return record

    def read(self, record: Record) -> bytearray:
        rest = memoryview(data := bytearray(record.size))
        with self.in_use():
            for extent in record.extents:
                self._file.seek(extent.start)
                part, rest = rest[: len(extent)], rest[len(extent) :]
                while part:
                    if not (count := self._file.readinto(part)):
                        raise OSError("the file is cut short")
                    part = part[count:]
        return data
