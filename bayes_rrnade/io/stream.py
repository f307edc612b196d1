"""Several sources in a row, as one stream of data frames."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from . import keys, names, roles, text
from .block import Block, joined, quiet
from .converter import Converter, Renamer
from .folder import Folder
from .formats import read_blocks
from .long_form import LongForm
from .notes import Notes
from .options import SAMPLE_ROWS, Choices, Spelling
from .ordering import is_newest_first, oldest_first
from .roster import Roster
from .source import Source
from .time_watch import TimeWatch
from .timing import Timing

SAMPLE_BYTES = 2**26
SAMPLE_SECONDS = 1.0  # how long a live feed's first row waits for company


class Stream:
    """Files read once, in order and in constant memory.

    Opening reads the first rows and makes the `plan`, unless one is given. Iterating gives the frames of a
    `Converter`. Only the first `rows` rows are read. If the input is `growing`, its half-written last line
    waits. Rows that must be a `time_series` are turned round if a file has the newest first, and are refused
    if they mix several series without a key.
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
        time_series: bool = False,
        warn: Callable[[str], None] | None = None,
    ) -> None:
        self.notes, spelling = Notes(warn), spelling or Spelling()
        choices = plan.choices if plan else choices or Choices()
        reshape = (
            LongForm(spelling.long, choices, plan.clock if plan else None).read if spelling.long else None
        )
        self.sources = [Source(str(path), spelling, self.notes, reshape=reshape) for path in paths]
        for source in self.sources:
            if not source.live and os.path.isdir(source.path):
                source.read_folder = Folder(choices, plan.clock if plan else None).read
        self.sources[-1].growing = growing
        self._rows, self._parsed = rows, 0
        self._blocks, self._time_series = self._read(), time_series
        self.plan = plan or self._make_plan(choices)
        self._converter = Converter(self.plan, Timing(self.plan, TimeWatch(self.plan, time_series)))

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
        return (self.convert(block) for block in self.blocks() if len(block))

    def blocks(self) -> Iterator[Block]:
        """The raw cells, with an empty block whenever a pipe is idle."""
        if self._time_series and self.plan.clock:
            return oldest_first(self._first_rows(), self._newest_first)
        return self._first_rows()

    def _newest_first(self, head: Block) -> bool:
        found = is_newest_first(*_times_and_keys(self.plan, quiet(self._converter.renamed(head))))
        if found:
            self.notes.warn("turned", f"{head.source.name} has the newest row first: it is read from its end")
        return found

    def _first_rows(self) -> Iterator[Block]:
        left = self._rows
        for block in self._blocks:
            yield block[:left]
            if left is not None and (left := left - len(block)) <= 0:
                return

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
        if self._time_series and plan.clock:  # Refuse a mix before any other advice is given.
            head = quiet(sample[: self._rows][:SAMPLE_ROWS])
            TimeWatch(plan, one_series=True).look(head, *_times_and_keys(plan, head))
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


def _times_and_keys(plan: Roster, block: Block) -> tuple[np.ndarray, np.ndarray | None]:
    assert plan.clock
    return plan.clock.read(block), text.read_keys(block, plan.choices.key) if plan.choices.key else None
