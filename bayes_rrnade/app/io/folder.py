"""A folder of Parquet files as one table. Hive's partitions, such as `month=2/`, become columns.

Its rows come by their files' paths, in which numbers count as numbers.
"""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from ...errors import InputError
from . import names, typed
from .block import Block, joined
from .options import BLOCK_CELLS, SAMPLE_ROWS
from .packing import is_litter
from .parquet import MARK, read_parquet
from .source import Source

_ADVICE = "Move it out, or name the files to read"
_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}


def read_folder(source: Source) -> Iterator[Block]:
    partitions = _partitions(source.path)
    source.unit, source.parts = "row", [os.path.join(source.path, path) for path in partitions]
    source.position, source.size = 0, sum(map(os.path.getsize, source.parts))
    yield from _gathered(_blocks(source, partitions.values()))


def _partitions(folder: str) -> dict[str, dict[str, Any]]:
    """Each file's path in the folder, and its partitions' values. They stay text, for 007 is not 7."""
    import pyarrow.dataset as ds

    try:
        files = ds.dataset(os.path.abspath(folder), pa.schema([]), "parquet", ignore_prefixes=[]).files
        # Of several ways to one file, through links, a partition's own is kept.
        once = {os.path.realpath(f): f for f in sorted(files, key=lambda f: (f.count("="), -len(f)))}
        paths = [Path(os.path.relpath(file, folder)).as_posix() for file in once.values()]
        if log := next((_LOGS[name] for path in paths for name in path.split("/") if name in _LOGS), None):
            raise InputError(f"{folder} is a {log} table, whose files hold deleted rows too. Export Parquet")
        paths = sorted((p for p in paths if not is_litter(p)), key=lambda p: [*map(_natural, p.split("/"))])
        if not paths:
            raise InputError(f"{folder} is a folder without Parquet files; name the files in it")
        columns = (unquote(name) for path in paths for name in re.findall("([^/=]+)=[^/]*/", path))
        hive = ds.HivePartitioning(pa.schema(dict.fromkeys(columns, pa.string())))
        return {path: ds.get_partition_keys(hive.parse(path)) for path in paths}
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"cannot read {folder}: {error}") from None


def _natural(name: str) -> list[str | float]:
    """A key by which `month=2` comes before `month=10`, and `level=-2` before `level=-1.5`."""
    if found := re.fullmatch(r"(.*=)(-?[0-9]{1,15}(\.[0-9]+)?)", name := unquote(name)):
        return [found[1], float(found[2]), ""]
    return [int(piece) if i % 2 else piece for i, piece in enumerate(re.split("([0-9]+)", name))]


def _blocks(source: Source, partitions: Iterable[dict[str, Any]]) -> Iterator[Block]:
    """File by file, since they may differ in their columns and types."""
    for part, (path, values) in enumerate(zip(source.parts, partitions, strict=True)):
        file = Source(path, source.spelling, source.notes)
        with file.open() as (_, content):
            if not content.peek(4).startswith(MARK):
                raise InputError(f"{source.path} is a folder, in which {path} is not Parquet. {_ADVICE}")
            for block in filter(len, read_parquet(file, content)):
                cells = block.cells | {
                    names.tidy(name): typed.declared_numbers(pa.array([value] * len(block), pa.string()))
                    for name, value in sorted(values.items(), key=lambda pair: path.rfind(f"{pair[0]}="))
                    if names.find(name, block.cells) is None
                }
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
