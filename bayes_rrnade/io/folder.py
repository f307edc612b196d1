"""A folder of Parquet files as one table. Hive's partitions, such as `month=2/`, become columns.

Such a table has no order of its own, so its rows come by their time. Without one, and among rows of one
time, they come by their files' paths, in which numbers count as numbers.
"""

import copy
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ..errors import InputError
from . import names, roles, times, typed
from .block import Block, joined, quiet
from .notes import Notes
from .options import BLOCK_CELLS, SAMPLE_ROWS, Choices
from .packing import is_litter
from .parquet import MARK, read_parquet
from .sorting import by_time
from .source import Source

_NULL = "__HIVE_DEFAULT_PARTITION__"
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}
_NO_TIME = np.iinfo(np.int64).max  # Such rows come last.


@dataclass
class Folder:
    choices: Choices
    clock: times.Clock | None  # If it is known from earlier files.

    def read(self, source: Source) -> Iterator[Block]:
        paths = _paths(source)
        source.unit, source.parts = "row", paths
        source.size = sum(os.path.getsize(path) for path in paths)
        source.position, everything = 0, range(len(paths))
        if (clock := self._find_clock(source)) is None:
            yield from _gathered(_blocks(source, everything))
            return

        def times_of(block: Block) -> np.ndarray:
            found = clock.read(quiet(block))
            return np.where(np.isnat(found), _NO_TIME, found.astype(np.int64))

        spans = []
        for part in everything:
            ends = [(t.min(), t.max()) for t in map(times_of, _blocks(_aside(source), [part], clock.columns))]
            spans += [(min(low for low, _ in ends), max(high for _, high in ends), part)] if ends else []
            yield Block(source)  # As from an idle pipe: the reader may heed a signal.
        groups = (by_time(_gathered(_blocks(source, parts)), times_of) for parts in _overlapping(spans))
        yield from _gathered(chain.from_iterable(groups))

    def _find_clock(self, source: Source) -> times.Clock | None:
        blocks = _gathered(_blocks(_aside(source), range(len(source.parts))))
        if (first := next(blocks, None)) is None:
            return None
        wanted = tuple(self.clock.columns) if self.clock else self.choices.time
        choices = roles.resolve(replace(self.choices, time=wanted), first.cells, None)
        if not set(choices.time) <= set(first.cells):
            return None  # The stream says which column is lacking.
        if self.clock:
            return replace(self.clock, columns=list(choices.time))
        columns = roles.find_time(first[:SAMPLE_ROWS], choices)
        return times.find_clock(first[:SAMPLE_ROWS], columns, chain([first], blocks)) if columns else None


def _aside(source: Source) -> Source:
    """For a look ahead, which gives no warning and counts as no progress."""
    other = copy.copy(source)
    other.notes = Notes()
    return other


def _paths(source: Source) -> list[str]:
    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    found, seen = [], set()
    for folder, inner, files in os.walk(source.path, onerror=refuse, followlinks=True):
        if logs := [kind for name, kind in _LOGS.items() if name in inner]:
            raise InputError(
                f"{folder} is a {logs[0]} table, whose files hold deleted rows too. Export plain Parquet"
            )
        seen.add(os.path.realpath(folder))
        inner[:] = [name for name in inner if not is_litter(f"{name}/rows")]
        inner[:] = [name for name in inner if os.path.realpath(os.path.join(folder, name)) not in seen]
        found += [os.path.join(folder, name) for name in files if not is_litter(name)]
    others = [path for path in found if not _is_parquet(path, refuse)]
    if len(others) == len(found):
        raise InputError(f"{source.path} is a folder without Parquet files; name the files in it")
    if others:
        raise InputError(
            f"{min(others)} is not Parquet, as the other files in {source.path} are; move it out"
        )
    return sorted(found, key=lambda path: (list(map(_natural, Path(path).parts)), path))


def _is_parquet(path: str, refuse: Callable[[OSError], None]) -> bool:
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(4) == MARK
    except OSError as error:
        refuse(error)
    return False


def _natural(name: str) -> list[str | float]:
    """A key by which `month=2` comes before `month=10`, and `level=-2` before `level=-1.5`."""
    if found := re.fullmatch(r"(.*=)(-?[0-9]{1,15}(\.[0-9]+)?)", name := unquote(name)):
        return [found[1], float(found[2]), ""]
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split("([0-9]+)", name))]


def _blocks(source: Source, parts: Iterable[int], only: Collection[str] | None = None) -> Iterator[Block]:
    for part in parts:
        path = source.parts[part]
        folders = (folder.partition("=") for folder in Path(path).relative_to(source.path).parts[:-1])
        values = {names.tidy(unquote(name)): unquote(value) for name, sign, value in folders if name and sign}
        file = Source(path, source.spelling, source.notes)
        with file.open() as (_, content):
            for block in filter(len, read_parquet(file, content, only)):
                cells = dict(block.cells)
                for name, value in values.items():
                    if names.find(name, block.cells) is None:
                        one = typed.declared_numbers(
                            pa.array([None if value == _NULL else value], pa.string())
                        )
                        cells[name] = one.take(np.zeros(len(block), np.int64))
                yield replace(block, source=source, cells=cells, lines=source.place(part, block.lines))
        source.position += file.size


def _overlapping(spans: Sequence[tuple[int, int, int]]) -> Iterator[list[int]]:
    """The files, in groups whose times follow one another. A span is a first time, a last, and a file."""
    group: list[int] = []
    end = 0
    for low, high, part in sorted(spans):
        if group and low > end:
            yield sorted(group)
            group = []
        end = max(end, high) if group else high
        group.append(part)
    yield sorted(group)


def _gathered(blocks: Iterable[Block]) -> Iterator[Block]:
    """Small blocks joined, since each has a cost of its own."""
    held: list[Block] = []
    rows = 0
    for block in blocks:
        if not len(block):
            yield block
            continue
        held.append(block)
        if (rows := rows + len(block)) >= SAMPLE_ROWS or rows * len(block.cells) >= 10 * BLOCK_CELLS:
            yield joined(held)
            held, rows = [], 0
    if held:
        yield joined(held)
