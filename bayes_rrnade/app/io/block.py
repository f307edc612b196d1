"""Raw cells, as every format's reader hands them over."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from . import typed
from .notes import Notes, quoted
from .source import Source


@dataclass(frozen=True)
class Block:
    """Consecutive rows of one source. A block of no rows means that a pipe is idle."""

    source: Source
    cells: dict[str, pa.Array] = field(default_factory=dict)  # see `typed`
    lines: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    nominal: frozenset[str] = frozenset()  # columns that the file declares to be categories
    verbatim: frozenset[str] = frozenset()  # those in which it declares every spelling a value of its own
    aside: frozenset[str] = frozenset()  # those that are the format's bookkeeping
    has_header: bool = True  # False where each row names its own columns

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: slice) -> "Block":
        return replace(self, cells={name: c[rows] for name, c in self.cells.items()}, lines=self.lines[rows])

    def take(self, rows: np.ndarray) -> "Block":
        return replace(self, cells={n: c.take(rows) for n, c in self.cells.items()}, lines=self.lines[rows])

    def column(self, name: str) -> pa.Array:
        """A column's cells; all null if the block does not have it."""
        return self.cells[name] if name in self.cells else pa.nulls(len(self), pa.string())

    def at(self, row: int | np.integer, name: str) -> str:
        """A cell's place and content, to begin a message with."""
        cell = typed.written(self.column(name))[int(row)].as_py()
        return f"{self.source.at(self.lines[row])}, column {quoted(name)}: {quoted(cell)}"

    def unreadable(self, name: str, rows: np.ndarray, wanted: str, advice: str = "") -> None:
        """Count the cells in the mask `rows` as unreadable, and warn of a column's first."""
        if rows.any() and self.source.strict:
            raise InputError(f"{self.at(int(rows.argmax()), name)} is not {wanted}")
        if rows.any():
            self.source.notes.unreadable[name] += int(rows.sum())
            message = f"{self.at(int(rows.argmax()), name)} is not {wanted}. Such cells are taken as missing"
            self.source.notes.warn(("unreadable", name), message + advice)


def from_rows(source: Source, names: list[str], rows: Sequence[Sequence[str]], lines: list[int]) -> Block:
    columns = zip(*rows, strict=True) if rows else [()] * len(names)
    cells = {name: pa.array(column, pa.string()) for name, column in zip(names, columns, strict=True)}
    return Block(source, cells, np.array(lines, np.int64))


def quiet(block: Block) -> Block:
    """For a look ahead. What is wrong with its cells is told when their turn comes."""
    return replace(block, source=replace(block.source, notes=Notes()))


def joined(blocks: Sequence[Block]) -> Block:
    """The rows of all, as if from the first one's source."""
    names = dict.fromkeys(name for block in blocks for name in block.cells)
    cells = {name: pa.concat_arrays(typed.alike([block.column(name) for block in blocks])) for name in names}
    return replace(blocks[0], cells=cells, lines=np.concatenate([block.lines for block in blocks]))


def as_text(cells: pa.Array) -> pa.Array:
    """Cells as trimmed text, with "" for null."""
    text = pc.utf8_trim_whitespace(typed.strings(cells))
    return text.fill_null("") if text.null_count else text


def mask(flags: pa.Array) -> np.ndarray:
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def distinct(text: pa.Array) -> tuple[list[str], np.ndarray]:
    """The distinct values in order of appearance, and each cell's index among them."""
    encoded = text.dictionary_encode()
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
