"""Which rows without a time a checkpoint has learned. They are known by their order in a file."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, field, replace
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...errors import CheckpointError, InputError
from ..io.block import Block
from ..io.fingerprints import row_prints, running_digests
from ..io.formats import read_blocks
from ..io.notes import Notes
from ..io.source import Source
from ..io.stream import Stream

MAX_FILES = 5_000
HEAD = 32  # the rows by which a file is seen to begin like another
TAIL = 32  # the last rows learned, by which a file is seen to overlap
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
    tail: list[int] = field(default_factory=list)
    skipped: int = 0  # in this run

    def to_dict(self) -> dict[str, Any]:
        return {"files": [astuple(entry) for entry in self.entries], "tail": self.tail}

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Ledger":
        return cls([Entry(*entry) for entry in saved["files"]], saved["tail"])

    def new_rows(
        self, stream: Stream, learned: Callable[[], int], size: Callable[[], int]
    ) -> Iterator[pd.DataFrame]:
        """The rows beyond the `learned` ones, at most `size()` at a time; none if there is nothing to do.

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
            entry, known = self._enter(comparison, source, position, learned())
            self.skipped += position
            yield from self._read(stream, blocks, entry, known, position, size)

    def _enter(self, seen: Comparison, source: Source, lost: int, learned: int) -> tuple[Entry, range]:
        """The source's entry, and which of its rows are known to have been learned."""
        name, found = Path(source.path).name, seen.found
        number = max((entry.number for entry in self.entries), default=0) + 1
        entry = replace(found, name=name) if found else Entry(number, name)
        known = range(entry.rows)
        if not found and not source.live:
            end = rows_through_tail(map(row_prints, _reread(source)), self.tail)
            known = range(
                max(end - max([learned, *(other.rows for other in self.entries)]), 0), end
            )  # An export may grow at its top.
        if seen.alike and (lost > known.stop or not known):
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
        known: range,
        row: int,
        size: Callable[[], int],
    ) -> Iterator[pd.DataFrame]:
        for block in blocks:
            first, row = row, row + len(block)
            cuts = sorted({first, row, *(min(max(edge, first), row) for edge in (known.start, known.stop))})
            for start, stop in pairwise(cuts):
                part = block[start - first : stop - first]
                if start in known:
                    self.skipped += len(part)
                    if stop > entry.rows:
                        self._note(entry, row_prints(part[max(entry.rows - start, 0) :]))
                    continue
                frame, prints = stream.convert(part), row_prints(part)
                while len(frame):
                    self._note(entry, prints[: (count := size())])
                    yield frame[:count]
                    frame, prints = frame[count:], prints[count:]
            yield pd.DataFrame()

    def _note(self, entry: Entry, prints: np.ndarray) -> None:
        entry.extend(prints)
        self.tail = (self.tail + prints[-TAIL:].tolist())[-TAIL:]


def rows_through_tail(chunks: Iterable[np.ndarray], tail: list[int]) -> int:
    """How many of a file's rows lead up to the end of `tail`; 0 if it is not there, or could be by chance."""
    if len(set(tail)) < TAIL // 2:
        return 0
    wanted, before, rows = np.array(tail, np.uint64), np.empty(0, np.uint64), 0
    for chunk in chunks:
        window = np.concatenate([before, chunk])
        for end in np.flatnonzero(chunk == wanted[-1]) + len(before) + 1:
            found = window[max(0, end - len(tail)) : end]
            enough = len(found) >= (2 if len(set(tail)) == len(tail) else TAIL // 2)
            if enough and np.array_equal(found, wanted[-len(found) :]):
                return int(rows + end - len(before))
        before, rows = window[-TAIL:], rows + len(chunk)
    return 0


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
