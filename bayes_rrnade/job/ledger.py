"""Which rows of which files a checkpoint has learned, so that each is learned once."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, field, replace
from itertools import chain, groupby, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import CheckpointError, InputError
from ..io.block import Block
from ..io.formats import read_blocks
from ..io.notes import Notes
from ..io.source import Source
from ..io.stream import Stream
from ..io.wall_clock import file_times
from .fingerprints import row_prints, running_digests
from .overlap import TAIL, Mark, keep_new, rows_through_tail

MAX_FILES = 5_000
HEAD = 32  # the rows by which a file is seen to begin like another
HELD_ROWS = 100_000  # of a pipe, while it is not clear whether it repeats an earlier one


@dataclass
class Entry:
    """The part of one file that has been dealt with."""

    number: int
    name: str
    rows: int = 0
    digest: int = 0  # of those rows
    head: int = 0  # the digest of the first HEAD of them
    first: list[int] = field(default_factory=list)  # up to three different fingerprints from the head

    @property
    def varied(self) -> bool:
        """Whether another file is unlikely to begin with the same rows by chance."""
        return len(self.first) == 3

    def extend(self, prints: np.ndarray) -> None:
        if not len(prints):
            return
        digests = running_digests(prints, self.rows, self.digest)
        if self.rows < HEAD:
            self.head = int(digests[: HEAD - self.rows][-1])
            self.first = list(dict.fromkeys(self.first + prints[: HEAD - self.rows].tolist()))[:3]
        self.rows, self.digest = self.rows + len(prints), int(digests[-1])


class Comparison:
    """Follows a source from its first row, to find the longest entry that it begins with."""

    def __init__(self, entries: list[Entry], source: Source) -> None:
        name = None if source.live else Path(source.path).name
        self.open = [entry for entry in entries if entry.rows and (entry.varied or entry.name == name)]
        self.found: Entry | None = None
        self.alike: Entry | None = None  # begins the same, and then differs or stops short
        self.rows = self._digest = 0

    def feed(self, prints: np.ndarray) -> None:
        if not len(prints):
            return
        start, digests = self.rows, running_digests(prints, self.rows, self._digest)
        self.rows, self._digest = start + len(prints), int(digests[-1])
        candidates, self.open = self.open, []
        for entry in candidates:
            if start == 0 and entry.first[0] != int(prints[0]):
                continue
            if start < HEAD <= min(entry.rows, self.rows):
                if entry.head != int(digests[HEAD - start - 1]):
                    continue
                self.alike = entry if entry.varied else self.alike
            if entry.rows > self.rows:
                self.open.append(entry)
            elif entry.digest == int(digests[entry.rows - start - 1]):
                self.found = entry if not self.found or entry.rows >= self.found.rows else self.found


@dataclass
class Ledger:
    entries: list[Entry] = field(default_factory=list)
    marks: dict[str, Mark] = field(default_factory=dict)  # by key
    tail: list[int] = field(default_factory=list)
    skipped: int = 0  # in this run

    def to_dict(self) -> dict[str, Any]:
        marks = {key: list(vars(mark).values()) for key, mark in self.marks.items()}
        return {"files": [astuple(entry) for entry in self.entries], "marks": marks, "tail": self.tail}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Ledger":
        marks = {key: Mark(*mark) for key, mark in saved["marks"].items()}
        return cls([Entry(*entry) for entry in saved["files"]], marks, saved["tail"])

    def new_rows(self, stream: Stream, size: Callable[[], int]) -> Iterator[pd.DataFrame]:
        """The rows not yet learned, at most `size()` at a time; no rows when there is nothing to do.

        At every yield the ledger covers exactly the rows handed out so far.
        """
        for _, group in groupby(stream.blocks(), key=lambda block: id(block.source)):
            blocks: Iterator[Block] = group
            first = next(blocks)
            source, blocks = first.source, chain([first], blocks)
            comparison, position = Comparison(self.entries, source), 0
            if source.live:
                held: deque[Block] = deque()
                yield from _compare_pipe(comparison, blocks, held)
                position, blocks = comparison.rows - sum(map(len, held)), chain(held, blocks)
            else:
                _compare_file(comparison, source)
            entry, known = self._enter(comparison, stream, source, position)
            self.skipped += position
            yield from self._read(stream, blocks, entry, known, position, size)

    def _enter(self, seen: Comparison, stream: Stream, source: Source, lost: int) -> tuple[Entry, int]:
        """The source's entry, and how many of its first rows are known to have been learned."""
        name, found = Path(source.path).name, seen.found
        number = max((entry.number for entry in self.entries), default=0) + 1
        entry = replace(found, name=name) if found else Entry(number, name)
        known = entry.rows
        if not found and not source.live and not stream.plan.time and not stream.plan.choices.key:
            known = rows_through_tail(map(row_prints, _reread(source)), self.tail)
        if seen.alike and (lost > known or not (known or stream.plan.time)):
            raise CheckpointError(
                f"{source.name} begins like {seen.alike.name}, of which {seen.alike.rows:,} rows are "
                "learned, but then differs or stops short. Give only the new rows, or a new checkpoint"
            )
        others = [other for other in self.entries if other is not found or other.name != name]
        self.entries = [*others[1 - MAX_FILES :], entry]
        return entry, known

    def _read(
        self,
        stream: Stream,
        blocks: Iterable[Block],
        entry: Entry,
        known: int,
        row: int,
        size: Callable[[], int],
    ) -> Iterator[pd.DataFrame]:
        for block in blocks:
            old = min(len(block), max(0, known - row))
            if row + len(block) <= entry.rows or not len(block):
                row, self.skipped = row + old, self.skipped + old
                yield pd.DataFrame()
                continue
            prints = row_prints(block)
            frame = stream.convert(block[old:]) if old < len(block) else pd.DataFrame()
            entry.extend(prints[max(0, entry.rows - row) : old])
            row, self.skipped, prints = row + len(block), self.skipped + old, prints[old:]
            while len(frame):
                count = size()
                part, own, frame, prints = frame[:count], prints[:count], frame[count:], prints[count:]
                entry.extend(own)
                part = self._after_marks(stream, block.source, part, own, entry.number)
                self.tail = (self.tail + own[-TAIL:].tolist())[-TAIL:]
                yield part

    def _after_marks(
        self, stream: Stream, source: Source, frame: pd.DataFrame, prints: np.ndarray, number: int
    ) -> pd.DataFrame:
        """The rows that do not overlap earlier files in time."""
        time, key = stream.plan.time, stream.plan.choices.key
        if not time:
            return frame
        times = file_times(frame, time)
        new = keep_new(self.marks, frame[key] if key else repeat(""), times.to_numpy(), prints, number)
        if not new.all():
            self.skipped += int((~new).sum())
            stream.notes.warn(
                ("overlap", source.path),
                f"{source.name} goes back to {times[~new].iloc[0]}, which the checkpoint is past: "
                "its rows are skipped up to the first new one",
            )
        return frame[new]


def _reread(source: Source) -> Iterator[Block]:
    """A second, quiet pass over a file. A bad line ends it, and is reported by the real pass."""
    try:
        yield from read_blocks(replace(source, notes=Notes()))
    except InputError:
        return


def _compare_file(comparison: Comparison, source: Source) -> None:
    for block in _reread(source) if comparison.open else ():
        comparison.feed(row_prints(block))
        if not comparison.open:
            return


def _compare_pipe(
    comparison: Comparison, blocks: Iterator[Block], held: deque[Block]
) -> Iterator[pd.DataFrame]:
    """Read on while the pipe may be repeating an earlier source. Its latest blocks are kept in `held`."""
    while comparison.open and (block := next(blocks, None)) is not None:
        if len(block):
            comparison.feed(row_prints(block))
            while sum(map(len, held)) > HELD_ROWS:
                held.popleft()
            held.append(block)
        yield pd.DataFrame()
