"""Bytes to whole lines of text, from a file or a pipe, packed or not."""

import codecs
import hashlib
import io
import math
import os
import queue
import re
import stat
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import charset_normalizer
import numpy as np

from ...errors import InputError
from . import packing
from .notes import Notes
from .options import MAX_LINE, Spelling

READ_BYTES = 2**20
IDLE_SECONDS = 0.1

Runs = Iterator[tuple[int, str]]  # Runs of whole lines, each with the number of its first.

_PART_ROWS = 2**40  # A folder's rows are numbered so far apart from file to file.
_NO_PIPE = "which cannot be read from a pipe: give the file's name"
_FOREIGN = {
    rb"PK\x03\x04": f"a zip archive or a workbook, {_NO_PIPE}",
    rb"\xd0\xcf\x11\xe0": f"a workbook, {_NO_PIPE}",
    rb"PAR1": f"Parquet, {_NO_PIPE}",
    rb"(?s).{257}ustar(\x00| {2}\x00)": "a tar archive: unpack it",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive: unpack it",
}
_WIDE = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_UNDECODED = "\udc80"  # Stands for bytes that the encoding lacks, until their line is known.
codecs.register_error(__name__, lambda error: (_UNDECODED, error.end))  # type: ignore[attr-defined]


@dataclass
class Source:
    """One input: the path of a file or a folder, or "-" for standard input.

    If it is `growing`, a last line without a line break may be half written (see `last_line`).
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
    parts: Sequence[str] = ()  # a folder's files
    unfinished: float = math.inf  # the line on which a row begins that may be half written
    digest: str = ""  # of the `position` bytes up to the end of that row
    last_row: Any = None  # that row as a block, if it has all its cells
    kept: dict[str, Any] | None = None  # such a row from an earlier run, which is all that this source holds

    def __post_init__(self) -> None:
        if self.path == "-" or self.kept:
            return
        try:
            status = os.stat(self.path)
        except OSError as error:
            raise InputError(f"cannot read {self.path}: {error.strerror}") from None
        self.size = status.st_size
        self.live = not (stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode))

    @property
    def name(self) -> str:
        return "standard input" if self.path == "-" else self.path

    def at(self, line: int) -> str:
        part, line = divmod(line, _PART_ROWS)
        return f"{self.parts[part] if self.parts else self.name}, {self.unit} {line}"

    def place(self, part: int, lines: np.ndarray) -> np.ndarray:
        """The numbers by which `at` knows these rows of one of a folder's files."""
        return part * _PART_ROWS + lines

    def bad_line(self, line: int, problem: str) -> InputError | None:
        """The error for a line that is not a row, or None where the user asked to skip such lines."""
        if self.strict:
            return InputError(f"{self.at(line)} {problem}")
        if not self.spelling.skip_bad_lines:
            return InputError(f"{self.at(line)} {problem}. Mend it, or give --skip-bad-lines")
        self.notes.bad_lines += 1
        self.notes.warn("bad line", f"{self.at(line)} {problem}. Such lines are skipped")
        return None

    @contextmanager
    def open(self) -> Iterator[tuple[Any, Any]]:
        """The file as it is stored, and its unpacked content."""
        try:
            with (
                _standard_input() if self.path == "-" else open(self.path, "rb") as raw,
                packing.unpacked(raw, self.name, self.live) as content,
            ):
                self.packed = content is not raw
                yield raw, content
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror or error}") from None

    def lines(self) -> Runs:
        """The text. An empty run means that a pipe is idle."""
        line, rest = 1, ""
        for piece in self._decoded():
            text = rest + piece
            end = text.rfind("\n") + 1
            if len(text) > MAX_LINE and not 0 <= text.find("\n") <= MAX_LINE:
                raise InputError(f"{self.at(line)} is longer than the limit of {MAX_LINE:,} characters")
            if end or not piece:
                yield from self._checked(line, text[:end])
            line, rest = line + text.count("\n"), text[end:]
        if not rest.strip(" \t\0\x1a"):
            return
        if self.growing and not self.packed and not self.live:
            self.unfinished, rest = line, rest.removesuffix(_UNDECODED)  # It may end inside a character.
        yield from self._checked(line, rest + "\n")

    def _bytes(self) -> Iterator[bytes]:
        digest = hashlib.sha256()
        with self.open() as (raw, content):
            read = content.read1 if self.live else content.read
            while data := read(READ_BYTES):
                self.position = 0 if self.live else raw.tell()
                if self.growing:
                    digest.update(data)
                yield data
        self.digest = digest.hexdigest()

    def _decoded(self) -> Iterator[str]:
        """Without NULs and byte-order marks, which files have where they were joined."""
        decoder = None
        for data in _without_blocking(self._bytes()) if self.live else self._bytes():
            if data and decoder is None:
                decode = codecs.getincrementaldecoder(self._encoding(data))(__name__)
                decoder = io.IncrementalNewlineDecoder(decode, translate=True)
            yield decoder.decode(data).replace("\0", "").replace("\ufeff", "") if decoder else ""
        if decoder:
            yield decoder.decode(b"", final=True)

    def _encoding(self, start: bytes) -> str:
        for magic, what in _FOREIGN.items():
            if re.match(magic, start):
                raise InputError(f"{self.name} is {what}")
        if self.spelling.encoding:
            return self.spelling.encoding
        # Left to choose among all, the library takes some UTF-8 for Windows-1252, and either for UTF-16.
        others = (
            _WIDE if b"\0" in start[:200] else ["cp1252"] if start.decode(errors="ignore").isascii() else []
        )
        found = charset_normalizer.from_bytes(
            start, threshold=math.inf, cp_isolation=["utf_8", *others]
        ).best()
        encoding = found.encoding if found else "utf_8"
        if re.search("[\x01-\x08]", start[:1024].decode(encoding, "ignore")):
            raise InputError(
                f"{self.name} is not CSV, JSON Lines, ARFF, Parquet or a workbook: it is not text"
            )
        if encoding == "cp1252":
            self.notes.warn("encoding", f"{self.name} is read as Windows-1252. If wrong, give --encoding")
        return encoding

    def _checked(self, first: int, text: str) -> Runs:
        lines = text.split("\n") if _UNDECODED in text else []
        for i in (i for i, line in enumerate(lines) if _UNDECODED in line):
            if error := self.bad_line(first + i, "cannot be decoded (see --encoding, such as cp1252)"):
                yield first, "".join(f"{line}\n" for line in lines[:i])
                raise error
            lines[i] = ""
        yield first, "\n".join(lines) if lines else text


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
