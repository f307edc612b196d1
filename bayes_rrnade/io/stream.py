"""Several sources in a row, as one stream of data frames."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..errors import InputError
from . import names, numbers, roles, text
from .block import Block, as_text, joined, mask
from .formats import read_blocks
from .notes import Notes, listed, quoted
from .options import SAMPLE_ROWS, Choices, Spelling
from .ordering import is_newest_first, oldest_first
from .profile import profile
from .roster import NUMBER_ROLES, TEXT_ROLES, Roster
from .source import Source
from .time_watch import TimeWatch
from .watch import Watch

SAMPLE_BYTES = 2**26
SAMPLE_SECONDS = 1.0  # how long a live feed's first row waits for company


class Stream:
    """Files read once, in order and in constant memory.

    Opening reads the first rows and makes the `plan`, unless one is given. Iterating gives data frames of
    the columns in use: float64 with NaN for numbers, str and None for text, one datetime64 column for the
    time (see `wall_clock`). Only the first `rows` rows are read. If the input is `growing`, its half-written
    last line waits. Rows that must be a `time_series` are turned round if a file has the newest first, and
    are refused if they mix several series without a key.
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
        self.notes = Notes(warn)
        self.sources = [Source(str(path), spelling or Spelling(), self.notes) for path in paths]
        self.sources[-1].growing = growing
        self._rows, self._parsed = rows, 0
        self._spelled: dict[str, str] = {}  # a file's name for a column -> the plan's
        self._blocks, self._time_series = self._read(), time_series
        self.plan = plan or self._make_plan(choices or Choices())
        self._source: Source | None = None
        self._numbers = numbers.NumberReader()
        self._watch = Watch(self.plan)
        self._time_watch = TimeWatch(self.plan, time_series)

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
        found = is_newest_first(*_times_and_keys(self.plan, _quiet(self._renamed(head, self.plan.columns))))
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
        """A block's cells as values, by the plan."""
        plan = self.plan
        block = self._renamed(block, plan.columns)
        if block.source is not self._source:
            self._check_columns(block)
            self._source, self._numbers = block.source, numbers.NumberReader(plan.decimal)
        self._take_up_columns(block)
        values = self._numbers.read(block, plan.having(*NUMBER_ROLES))
        plan.decimal = block.source.spelling.decimal or self._numbers.usual
        for name in plan.having(*TEXT_ROLES):
            values[name] = text.read_text(
                block, name, plan.columns[name].spellings, name == plan.choices.label
            )
        for name in plan.having("key"):
            values[name] = text.read_keys(block, name)
        reading = plan.clock.reading(block) if plan.clock else None
        if reading and plan.time:
            values[plan.time] = reading.times
        series = {
            n: pd.Series(values[n], dtype=values[n].dtype, copy=False) for n in plan.columns if n in values
        }
        frame = pd.DataFrame(series, index=pd.RangeIndex(len(block)))
        self._watch.look(block, frame)
        if reading and plan.time:
            keys = values.get(plan.choices.key or "")
            self._time_watch.look(block, reading.times, keys)
            if (wall := plan.wall.follow(reading, keys)) is not None:
                frame[plan.time], frame.index = wall, pd.DatetimeIndex(reading.times)
        return frame

    def _read(self) -> Iterator[Block]:
        for block in chain.from_iterable(map(read_blocks, self.sources)):
            self._parsed += len(block)
            yield block

    def _make_plan(self, choices: Choices) -> Roster:
        first = self._read_ahead()
        if not first:
            raise InputError(f"there are no rows in {', '.join(source.name for source in self.sources[:3])}")
        known = dict.fromkeys(first[0].cells)
        for i, block in enumerate(first):
            first[i] = self._renamed(block, known)
            known |= dict.fromkeys(first[i].cells)
        self._spelled.clear()
        names.check_width(len(known), first[0].source.name)
        # Columns that only a later file has are taken up when that file begins.
        wanted = known if not first[0].has_header else first[0].cells
        sample = joined(first)
        sample = replace(sample, cells={name: sample.column(name) for name in wanted})
        again = (replace(source, notes=Notes()) for source in self.sources if not source.live)
        later = (self._renamed(block, known) for source in again for block in read_blocks(source))
        plan = self._assign(sample[:SAMPLE_ROWS], choices, later)
        if self._time_series and plan.clock:  # Refuse a mix before any other advice is given.
            head = _quiet(sample[: self._rows][:SAMPLE_ROWS])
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

    def _renamed(self, block: Block, known: dict[str, Any]) -> Block:
        """The block, with its columns spelled as they are `known`."""
        cells: dict[str, pa.Array] = {}
        for name, column in block.cells.items():
            if name not in known and name not in self._spelled:
                self._spelled[name] = names.find(name, known) or name
            usual = name if name in known else self._spelled[name]
            if usual != name and usual in block.cells and block.has_header:
                usual = name
            cells[usual] = pc.coalesce(cells[usual], column) if usual in cells else column
        return replace(block, cells=cells, nominal=frozenset(self._spelled.get(n, n) for n in block.nominal))

    def _check_columns(self, block: Block) -> None:
        """A file may gain columns. One that lacks some is more likely the wrong file."""
        used = self.plan.having(*NUMBER_ROLES, *TEXT_ROLES, "time", "key")
        lost = [name for name in used if name not in block.cells]
        features = [name for name in lost if name != self.plan.choices.outcome]
        if features and (block.has_header or (block.cells and len(lost) == len(used))):
            raise InputError(
                f"{block.source.name} has other columns than the rows before it: it lacks {listed(lost)}. "
                "To go on without a column, give it to --ignore"
            )
        if lost and block.has_header:
            self.notes.warn(
                "no outcome", f"{block.source.name} lacks {listed(lost)}: predicting, not learning"
            )

    def _take_up_columns(self, block: Block) -> None:
        """Give a role to each column whose first value is in this block."""
        columns = self.plan.columns
        for name, cells in block.cells.items():
            if name in columns and columns[name].role != "empty":
                continue
            names.check_width(len(columns) + (name not in columns), block.source.name)
            found = profile(block, name)
            columns[name] = column = roles.role_of(name, found, self.plan.choices)
            if found.count and column.role != "ignored":
                row = int(mask(pc.not_equal(as_text(cells), "")).argmax())
                message = (
                    f"{block.at(row, name)} is the first value of {quoted(name)}, now taken as {column.role}"
                )
                self.notes.warn(("new", name), message)


def _quiet(block: Block) -> Block:
    """For a look ahead. What is wrong with its cells is told when their turn comes."""
    return replace(block, source=replace(block.source, notes=Notes()))


def _times_and_keys(plan: Roster, block: Block) -> tuple[np.ndarray, np.ndarray | None]:
    assert plan.clock
    return plan.clock.read(block), text.read_keys(block, plan.choices.key) if plan.choices.key else None
