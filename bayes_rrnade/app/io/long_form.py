"""Long format: each line holds one metric's name and value. The lines of one time and key become one row."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import InputError
from . import keys, names, times
from .block import Block, as_text, distinct, joined, quiet
from .notes import Notes, listed, quoted
from .options import MAX_CELLS, Choices
from .sorting import by_time
from .source import Source

Reader = Callable[[Source], Iterator[Block]]


@dataclass
class LongForm:
    long: Sequence[str]  # The columns with the metric's name and its value.
    choices: Choices
    clock: times.Clock | None  # If it is known from earlier files.

    def __post_init__(self) -> None:
        if not self.choices.time:
            raise InputError("--long needs --time, which says what lines belong together")

    def read(self, source: Source, reader: Reader) -> Iterator[Block]:
        """A file may be in any order. In a pipe, the lines of one time must come together."""
        blocks: Iterator[Block] = map(self.needed, reader(source))
        for block in self._whole_times(blocks if source.live else self._by_time(blocks, source, reader)):
            yield from self.widen(block)

    def needed(self, block: Block) -> Block:
        """The time, the key, any other column that an option names, the metric and the value."""
        if not len(block):
            return block
        required = [("time", name) for name in self.choices.time] + [("long", name) for name in self.long]
        for option, name in required:
            if names.find(name, block.cells) is None:
                raise names.unknown(name, block.cells, option, block.source.name)
        named = [name for option, name in self.choices.named() if option != "ignore"]
        named += keys.parts_of(self.choices.key, block.cells)
        found = {names.find(name, block.cells): name for name in [*named, *self.long]}
        ignored = {names.find(name, block.cells) for name in self.choices.ignore} | block.aside
        if spare := [name for name in block.cells if name not in found and name not in ignored]:
            block.source.notes.warn("long", f"--long: {listed(spare)} left out, since no option names them")
        cells = {name: block.cells[own] for own, name in found.items() if own}
        return replace(block, cells=cells | {self.long[0]: as_text(cells[self.long[0]])})

    def _by_time(self, blocks: Iterable[Block], source: Source, reader: Reader) -> Iterator[Block]:
        clock = copy.copy(self.clock)
        later = (self.needed(block) for block in reader(replace(source, notes=Notes())))

        def times_of(block: Block) -> np.ndarray:
            nonlocal clock
            clock = clock or times.find_clock(quiet(block), list(self.choices.time), later)
            return clock.read(quiet(block)).astype(np.int64)

        return by_time(blocks, times_of)

    def _whole_times(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """The lines of a block's last time wait for the next block, or until a pipe is idle."""
        held: list[Block] = []
        for block in blocks:
            if not len(block):
                yield joined(held) if held else block
                held = []
                continue
            block = joined([*held, block])
            stamps = (distinct(as_text(block.cells[name]))[1] for name in self.choices.time)
            same = [index == index[-1] for index in stamps]
            last = max(np.flatnonzero(~np.all(same, axis=0))[-1:] + 1, default=0)
            held = [block[last:]]
            yield block[:last]
        yield from held

    def widen(self, block: Block) -> Iterator[Block]:
        """Rows in the order of their first lines, from a block of the `needed` columns."""
        if not len(block):
            yield Block(block.source)
            return
        metric, value = self.long
        shared = {name: cells for name, cells in block.cells.items() if name not in self.long}
        codes = pd.DataFrame({i: distinct(as_text(cells))[1] for i, cells in enumerate(shared.values())})
        row = codes.groupby(list(codes.columns), sort=False).ngroup().to_numpy()
        metrics, column = _metrics(block, metric, shared)
        lines = _first_values(block, value, metrics, row, column)
        firsts, step = np.unique(row, return_index=True)[1], MAX_CELLS // max(len(metrics), 1)
        for start in range(0, len(firsts), step):
            own, inside = firsts[start : start + step], lines[row[lines] // step == start // step]
            places = np.full((len(metrics), len(own)), -1)
            places[column[inside], row[inside] - start] = inside
            cells = {name: cells.take(own) for name, cells in shared.items()}
            for name, at in zip(metrics, places, strict=True):
                cells[name] = block.cells[value].take(pa.array(at, mask=at < 0))
            yield Block(block.source, cells, block.lines[own], has_header=False)


def _metrics(block: Block, name: str, taken: Iterable[str]) -> tuple[list[str], np.ndarray]:
    """The metrics' names, and each line's number among them; -1 for a line that is skipped."""
    words, index = distinct(block.cells[name])
    names.check_width(len(words), f"{block.source.name}, with a column for each {quoted(name)},")
    metrics: dict[str, tuple[int, str]] = {}
    numbers, reserved = np.full(len(words), -1), {"", *map(names.fold, taken)}
    for i, word in enumerate(words):
        if names.fold(word) not in reserved:
            numbers[i] = metrics.setdefault(names.fold(word), (len(metrics), names.tidy(word)))[0]
            continue
        problem = f"has a metric named like the column {quoted(word)}" if word else f"has no {quoted(name)}"
        for line in block.lines[index == i].tolist():
            if error := block.source.bad_line(line, problem):
                raise error
    return [spelled for _, spelled in metrics.values()], numbers[index]


def _first_values(
    block: Block, value: str, metrics: list[str], row: np.ndarray, column: np.ndarray
) -> np.ndarray:
    """The lines that fill a cell. A later line for the same cell must agree with the first."""
    _, firsts, cell = np.unique(row * (len(metrics) + 1) + column + 1, return_index=True, return_inverse=True)
    values = distinct(as_text(block.cells[value]))[1]
    for i in np.flatnonzero((values != values[firsts[cell]]) & (column >= 0)):
        earlier = block.source.at(block.lines[firsts[cell[i]]]).removeprefix(f"{block.source.name}, ")
        problem = (
            f"has another {quoted(metrics[column[i]])} for the time of {earlier} "
            "(if they are different streams, give --key)"
        )
        if error := block.source.bad_line(int(block.lines[i]), problem):
            raise error
    return firsts[column[firsts] >= 0]
