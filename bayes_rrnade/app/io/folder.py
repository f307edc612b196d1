"""A folder of Parquet files as one table. Hive's partitions, such as `month=2/`, become columns.

Its rows come by their files' paths, in which numbers count as numbers.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ...errors import InputError
from . import names, typed
from .block import Block, joined
from .options import BLOCK_CELLS, SAMPLE_ROWS
from .packing import is_litter
from .parquet import MARK, read_parquet
from .source import Source

_NULL = "__HIVE_DEFAULT_PARTITION__"
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


def read_folder(source: Source) -> Iterator[Block]:
    source.unit, source.parts = "row", _paths(source)
    source.position, source.size = 0, sum(map(os.path.getsize, source.parts))
    yield from _gathered(_blocks(source))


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


def _blocks(source: Source) -> Iterator[Block]:
    for part, path in enumerate(source.parts):
        folders = (folder.partition("=") for folder in Path(path).relative_to(source.path).parts[:-1])
        values = {names.tidy(unquote(name)): unquote(value) for name, sign, value in folders if name and sign}
        file = Source(path, source.spelling, source.notes)
        with file.open() as (_, content):
            for block in filter(len, read_parquet(file, content)):
                cells = dict(block.cells)
                for name, value in values.items():
                    if names.find(name, block.cells) is None:
                        one = typed.declared_numbers(
                            pa.array([None if value == _NULL else value], pa.string())
                        )
                        cells[name] = one.take(np.zeros(len(block), np.int64))
                yield replace(block, source=source, cells=cells, lines=source.place(part, block.lines))
        source.position += file.size


def _gathered(blocks: Iterable[Block]) -> Iterator[Block]:
    """Small blocks joined, since each has a cost of its own."""
    held: list[Block] = []
    rows = 0
    for block in blocks:
        held.append(block)
        if (rows := rows + len(block)) >= SAMPLE_ROWS or rows * len(block.cells) >= 10 * BLOCK_CELLS:
            yield joined(held)
            held, rows = [], 0
    if held:
        yield joined(held)
