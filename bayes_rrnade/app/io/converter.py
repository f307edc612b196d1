"""Raw cells to data frames, by a plan that grows with the columns that appear."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ...table import Table
from . import keys, names, revision, roles, text, typed
from .block import Block, as_text, mask
from .notes import listed, quoted
from .profile import profile
from .quantities import QuantityReader
from .roster import NUMBER_ROLES, TEXT_ROLES, Roster
from .source import Source
from .timing import Timing
from .watch import warn_of_sentinels


class Renamer:
    """Gives blocks the columns that a plan knows: spelled as before, and with one column for the key."""

    def __init__(self, key_parts: Sequence[str]) -> None:
        self._key_parts = key_parts
        self._spelled: dict[str, str] = {}  # a file's name for a column -> the plan's

    def __call__(self, block: Block, known: Collection[str]) -> Block:
        """The block, with its columns spelled as they are `known`."""
        cells: dict[str, pa.Array] = {}
        for name, column in block.cells.items():
            if name not in known and name not in self._spelled:
                self._spelled[name] = names.find(name, known) or name
            usual = name if name in known else self._spelled[name]
            if usual != name and usual in block.cells and block.has_header:
                usual = name
            cells[usual] = pc.coalesce(*typed.alike([cells[usual], column])) if usual in cells else column
        nominal, verbatim, aside = (
            frozenset(self._spelled.get(name, name) for name in declared)
            for declared in (block.nominal, block.verbatim, block.aside)
        )
        block = replace(block, cells=cells, nominal=nominal, verbatim=verbatim, aside=aside)
        return keys.with_key(block, self._key_parts)


class Converter:
    """Its frames have the columns in use: float64 with NaN for numbers, str and None for text, and one
    datetime64 column for the time (see `wall_clock`).
    """

    def __init__(self, plan: Roster) -> None:
        self.plan, self._timing = plan, Timing(plan)
        self._renamer, self._numbers = Renamer(plan.key_parts), QuantityReader()
        self._source: Source | None = None

    def renamed(self, block: Block) -> Block:
        return self._renamer(block, self.plan.columns)

    def convert(self, block: Block) -> pd.DataFrame:
        return self.table(block).frame()

    def table(self, block: Block) -> Table:
        """A block's cells as values, by the plan."""
        plan, label = self.plan, self.plan.choices.label
        block = self.renamed(block)
        if block.source is not self._source:
            self._check_columns(block)
            self._source, self._numbers = block.source, QuantityReader(plan.decimal)
        self._take_up_columns(block)
        revision.revise(plan, block)
        values = self._numbers.read(block, {name: plan.columns[name] for name in plan.having(*NUMBER_ROLES)})
        plan.decimal = block.source.spelling.decimal or self._numbers.marks.usual
        for name in plan.having(*TEXT_ROLES):
            values[name] = text.read_text(block, name, plan.columns[name].spellings, name == label)
        for name in plan.having("key"):
            values[name] = text.read_keys(block, name, plan.columns[name].spellings)
        if (reading := self._timing.read(block)) and plan.time:
            values[plan.time] = reading.times
        in_use = {name: values[name] for name in plan.columns if name in values}
        frame = Table(in_use, pd.RangeIndex(len(block)))
        warn_of_sentinels(plan, block, frame)
        return self._timing.follow(block, frame, reading) if reading else frame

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
            message = f"{block.source.name} lacks {listed(lost)}: predicting, not learning"
            block.source.notes.warn("no outcome", message)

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
                message = f"{block.at(row, name)} is the first value of {quoted(name)}"
                block.source.notes.warn(("new", name), f"{message}, now taken as {column.role}")
