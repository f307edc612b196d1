"""Bytes to whole lines of text, from a file or a pipe, gzipped or not."""

import codecs
import gzip
import io
import os
import queue
import re
import stat
import sys
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from .notes import Notes
from .options import MAX_LINE, Spelling

READ_BYTES = 2**20
IDLE_SECONDS = 0.1

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_FOREIGN = {
    b"PK\x03\x04": "a zip archive or a spreadsheet: unpack it, or save it as CSV",
    b"\xd0\xcf\x11\xe0": "an old spreadsheet: save it as CSV",
    b"BZh91AY": "packed with bzip2: unpack it into a pipe",
    b"\xfd7zXZ": "packed with xz: unpack it into a pipe",
    b"\x28\xb5\x2f\xfd": "packed with zstd: unpack it into a pipe",
    b"PAR1": "Parquet, which cannot be read from a pipe: give the file's name",
}
_UNDECODED = re.compile("[\udc80-\udcff]")
_WINDOWS = {0xDC00 + byte: bytes([byte]).decode("cp1252", "replace") for byte in range(128, 256)}


@dataclass
class Source:
    """One input: a path, or "-" for standard input.

    If it is `growing`, a last line without a line break is taken as half written, and left unread.
    """

    path: str
    spelling: Spelling
    notes: Notes
    growing: bool = False
    size: int = 0
    position: int = 0  # bytes read so far
    live: bool = True  # a pipe: it can be read only once, and may keep us waiting
    packed: bool = False
    unit: str = "line"  # what its reader counts
    strict: bool = False  # an unreadable cell is an error, and not a missing value
    reshape: Callable[..., Any] | None = None  # takes the source and its reader, and gives other blocks

    def __post_init__(self) -> None:
        if self.path == "-":
            return
        try:
            status = os.stat(self.path)
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None
        if stat.S_ISDIR(status.st_mode):
            raise InputError(f"{self.path} is a folder; name the files in it")
        self.size, self.live = status.st_size, not stat.S_ISREG(status.st_mode)

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    def at(self, line: int) -> str:
        return f"{self.name}, {self.unit} {line}"

    @contextmanager
    def open(self) -> Iterator[tuple[Any, Any]]:
        """The file as it is stored, and its unpacked content."""
        try:
            with _standard_input() if self.path == "-" else open(self.path, "rb") as raw:
                self.packed = raw.peek(2)[:2] == b"\x1f\x8b"
                yield raw, gzip.GzipFile(fileobj=raw) if self.packed else raw
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(f"{self.name}: the gzip data is cut short or damaged") from None
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror or error}") from None

    def lines(self) -> Iterator[tuple[int, str]]:
        """Runs of whole lines, each with the number of its first. An empty run means that a pipe is idle."""
        line, rest = 1, ""
        for piece in self._decoded():
            text = rest + piece
            end = text.rfind("\n") + 1
            if len(text) > MAX_LINE and not 0 <= text.find("\n") <= MAX_LINE:
                raise InputError(f"{self.at(line)} is longer than the limit of {MAX_LINE:,} characters")
            if end or not piece:
                yield line, self._repaired(text[:end], line)
            line, rest = line + text.count("\n"), text[end:]
        if not rest.strip(" \t\0\x1a"):
            return
        if self.growing and not self.packed and not rest.rstrip().endswith("}"):
            message = f"{self.at(line)} has no line break yet and may be half written: it waits until it has"
            self.notes.warn(("half", self.path), message)
        else:
            yield line, self._repaired(rest + "\n", line)

    def _bytes(self) -> Iterator[bytes]:
        with self.open() as (raw, content):
            read = content.read1 if self.live else content.read
            while data := read(READ_BYTES):
                self.position = 0 if self.live else raw.tell()
                yield data

    def _decoded(self) -> Iterator[str]:
        decoder = None
        try:
            for data in _without_blocking(self._bytes()) if self.live else self._bytes():
                if data and decoder is None:
                    decoder = self._decoder(data)
                yield decoder.decode(data) if decoder else ""
            if decoder:
                yield decoder.decode(b"", final=True)
        except UnicodeError as error:
            raise InputError(f"{self.name} cannot be decoded ({error}); give its --encoding") from None

    def _decoder(self, start: bytes) -> io.IncrementalNewlineDecoder:
        for magic, what in _FOREIGN.items():
            if start.startswith(magic):
                raise InputError(f"{self.name} is {what}")
        encoding = self.spelling.encoding or _wide_encoding(start)
        if not encoding and re.search(rb"[\x01-\x08]", start[:1024]):
            raise InputError(f"{self.name} is not CSV, TSV, JSON Lines, ARFF or Parquet: it is not text")
        errors = "strict" if encoding else "surrogateescape"
        return io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding or "utf-8")(errors), True)

    def _repaired(self, text: str, line: int) -> str:
        """Drop NULs and byte-order marks, and read bytes that are not UTF-8 as Windows-1252."""
        text = text.replace("\0", "").replace("\ufeff", "")
        if text.isascii() or not (found := _UNDECODED.search(text)):
            return text
        where = self.at(line + text.count("\n", 0, found.start()))
        self.notes.warn("encoding", f"{where} is not UTF-8: read as Windows-1252. If wrong, give --encoding")
        return text.translate(_WINDOWS)


def _wide_encoding(start: bytes) -> str | None:
    """UTF-16 or UTF-32, known by a byte-order mark or by every other byte being zero."""
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    even, odd = start[:200:2], start[1:200:2]
    if odd.count(0) > len(odd) / 2:
        return "utf-16-le"
    return "utf-16-be" if even.count(0) > len(even) / 2 else None


def _standard_input() -> Any:
    """A reader of our own: a thread that waits inside `sys.stdin` would abort the interpreter's exit."""
    try:
        return open(sys.stdin.fileno(), "rb", closefd=False)
    except io.UnsupportedOperation:
        return io.BufferedReader(sys.stdin.buffer)  # type: ignore[type-var]


def _without_blocking(pieces: Iterator[bytes]) -> Iterator[bytes]:
    """The same bytes, read by a thread, with b"" whenever nothing has come for a moment."""
    inbox: queue.Queue[bytes | Exception | None] = queue.Queue(maxsize=16)

    def pump() -> None:
        try:
            for piece in pieces:
                inbox.put(piece)
            inbox.put(None)
        except Exception as error:
            inbox.put(error)

    threading.Thread(target=pump, daemon=True).start()
    gathered = bytearray()
    while True:
        try:
            item = inbox.get(block=not gathered, timeout=IDLE_SECONDS)
        except queue.Empty:
            item = b""
        gathered += item if isinstance(item, bytes) else b""
        if not isinstance(item, bytes) or not item or len(gathered) >= READ_BYTES:
            yield bytes(gathered)
            gathered.clear()
        if item is None:
            return
        if isinstance(item, Exception):
            raise item
