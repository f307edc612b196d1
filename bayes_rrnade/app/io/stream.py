"""Several sources in a row, as one stream of data frames."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, groupby
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from . import keys, last_line, names, roles
from .block import Block, joined
from .converter import Converter, Renamer
from .formats import read_blocks
from .long_form import LongForm
from .notes import Notes
from .options import SAMPLE_ROWS, Choices, Spelling
from .roster import Roster
from .sequence import Frames, Sequencer, idle
from .source import Source
from .time_watch import refuse_mixed

SAMPLE_BYTES = 2**26
SAMPLE_SECONDS = 1.0  # how long a live feed's first row waits for company


class Stream:
    """Files read once, in constant memory.

    Opening reads the first rows and makes the `plan`, unless one is given. Only the first `rows` rows are
    read. Several series without a key are refused. If the last file is `growing`, its last line waits for a
    line break: pass `waiting`, as it is after the reading, to the next stream.
    """

    def __init__(
        self,
        paths: Sequence[str],
        choices: Choices | None = None,
        spelling: Spelling | None = None,
        *,
        rows: int | None = None,
        plan: Roster | None = None,
        growing: bool = False,
        waiting: dict[str, Any] | None = None,
        sort_pipes: bool = False,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self.notes, spelling = Notes(warn), spelling or Spelling()
        choices = plan.choices if plan else choices or Choices()
        reshape = (
            LongForm(spelling.long, choices, plan.clock if plan else None).read if spelling.long else None
        )
        self.sources = [Source(str(path), spelling, self.notes, reshape=reshape) for path in paths]
        self.sources[-1].growing = growing
        self.sources[:0] = last_line.left_over(waiting, self.sources)
        self.waiting, self._sort_pipes, self._resumed = waiting, sort_pipes, plan is not None
        self._rows, self._parsed, self._whole = rows, 0, False
        self._blocks = self._read()
        self.plan = plan or self._make_plan(choices)
        self._converter = Converter(self.plan)

    @property
    def expected_rows(self) -> float | None:
        """How many rows there seem to be in all, by the share of the bytes read so far; None if unknown."""
        read = sum(source.position for source in self.sources)
        if not read or any(source.live for source in self.sources):
            return self._rows
        return min(self._parsed * sum(source.size for source in self.sources) / read, self._rows or math.inf)

    def summary(self) -> dict[str, Any]:
        """What `--json` says of the reading."""
        roles = {name: column.role for name, column in self.plan.columns.items()}
        return {"bad_lines": self.notes.bad_lines, "roles": roles, "warnings": self.notes.warnings}

    def __iter__(self) -> Iterator[pd.DataFrame]:
        return (frame for frame, _ in self.frames() if len(frame))

    def frames(self) -> Frames:
        """The frames of a `Converter`, each with its rows' indices in `sources`.

        With a time, the rows of files come in its order, and those of a pipe as they arrive. An empty frame
        comes now and then while files are sorted or a pipe is idle.
        """
        if not self.plan.clock:
            places = {id(source): i for i, source in enumerate(self.sources)}
            for block in self.blocks():
                place = np.full(len(block), places[id(block.source)])
                yield (self.convert(block), place) if len(block) else idle()
            return
        rows = Sequencer(self._converter, self.sources, self._last_row, self._resumed)
        for live, blocks in groupby(self._first_rows(), lambda b: b.source.live and not self._sort_pipes):
            yield from (rows.as_they_come if live else rows.in_order)(blocks)
        self._finish()

    def blocks(self) -> Iterator[Block]:
        """The raw cells as they are written, with an empty block whenever a pipe is idle."""
        yield from self._first_rows()
        self._finish()

    def _first_rows(self) -> Iterator[Block]:
        left = self._rows
        for block in self._blocks:
            yield block[:left]
            if left is not None and (left := left - len(block)) <= 0:
                return
        self._whole = True

    def _last_row(self, source: Source) -> Iterator[Block]:
        if self._whole and source.last_row is not None and not source.reshape:
            source.unfinished = math.inf
            yield source.last_row

    def _finish(self) -> None:
        if self._whole:
            self.waiting = last_line.waiting(self.sources[-1])

    def convert(self, block: Block) -> pd.DataFrame:
        return self._converter.convert(block)

    def _read(self) -> Iterator[Block]:
        for block in chain.from_iterable(map(read_blocks, self.sources)):
            self._parsed += len(block)
            yield block

    def _make_plan(self, choices: Choices) -> Roster:
        first = self._read_ahead()
        if not first:
            raise InputError(f"there are no rows in {', '.join(source.name for source in self.sources[:3])}")
        key_parts = keys.parts_of(choices.key, first[0].cells)
        renamed = Renamer(key_parts)
        known = dict.fromkeys(keys.with_key(first[0], key_parts).cells)
        for i, block in enumerate(first):
            first[i] = renamed(block, known)
            known |= dict.fromkeys(first[i].cells)
        names.check_width(len(known), first[0].source.name)
        # Columns that only a later file has are taken up when that file begins.
        wanted = known if not first[0].has_header else first[0].cells
        sample = joined(first)
        sample = replace(sample, cells={name: sample.column(name) for name in wanted})
        again = (replace(source, notes=Notes()) for source in self.sources if not source.live)
        later = (renamed(block, known) for source in again for block in read_blocks(source))
        plan = self._assign(sample[:SAMPLE_ROWS], keys.chosen(choices, key_parts), later)
        plan.key_parts = key_parts
        refuse_mixed(plan, sample[: self._rows][:SAMPLE_ROWS])  # Before any other advice is given.
        return plan

    def _assign(self, sample: Block, choices: Choices, later: Iterable[Block]) -> Roster:
        return roles.make_plan(sample, choices, later)

    def _read_ahead(self) -> list[Block]:
        """The first blocks, which are put back. A bad line beyond the rows asked for is no error."""
        first: deque[Block] = deque()
        rest, size, deadline = self._blocks, 0, float("inf")
        try:
            for block in rest:
                if len(block):
                    first.append(block)
                    size += sum(cells.nbytes for cells in block.cells.values())
                    deadline = min(deadline, time.monotonic() + SAMPLE_SECONDS)
                waited = block.source.live and time.monotonic() > deadline
                if waited or size > SAMPLE_BYTES or sum(map(len, first)) >= SAMPLE_ROWS:
                    break
        except InputError:
            if self._rows is None or self._rows > sum(map(len, first)):
                raise
        self._blocks = chain((first.popleft() for _ in range(len(first))), rest)
        return list(first)
