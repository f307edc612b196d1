"""A growing file's last line, without a line break, waits: for the file to grow, or for another file."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from . import typed
from .block import Block
from .source import READ_BYTES, Source


def held_back(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if len(block) and block.lines[-1] >= block.source.unfinished:
            block, block.source.last_row = block[:-1], block[-1:]
        yield block


def waiting(source: Source) -> dict[str, Any] | None:
    """What the next run must know of a source that has been read, as JSON."""
    if not np.isfinite(source.unfinished):
        return None
    place = source.at(int(source.unfinished))
    message = f"{place} has no line break or is not whole yet: it waits for that, or for the next file"
    source.notes.warn(("half", source.path), message)
    if (row := source.last_row) is None:
        return None
    cells = [
        [name, typed.written(cell)[0].as_py(), typed.meant(cell)[0].as_py()]
        for name, cell in row.cells.items()
    ]
    declared = [sorted(names) for names in (row.nominal, row.verbatim, row.aside)]
    file = {"path": source.path, "size": source.position, "digest": source.digest}
    return file | {"line": int(row.lines[0]), "cells": cells, "declared": declared, "header": row.has_header}


def left_over(row: dict[str, Any] | None, sources: Sequence[Source]) -> list[Source]:
    """A source for the `waiting` row, unless its file is among these, as it was or grown."""
    if row is None or any(_begins_with(source, row["size"], row["digest"]) for source in sources):
        return []
    like = sources[0]
    return [Source(row["path"], like.spelling, like.notes, live=False, reshape=like.reshape, kept=row)]


def kept_row(source: Source) -> Block:
    row = source.kept or {}
    cells = {}
    for name, *forms in row["cells"]:
        written, meant = (pa.array([form], pa.string()) for form in forms)
        cells[name] = written if forms[1] is None else typed.pairs(written, meant)
    nominal, verbatim, aside = map(frozenset, row["declared"])
    return Block(source, cells, np.array([row["line"]]), nominal, verbatim, aside, row["header"])


def _begins_with(source: Source, size: int, digest: str) -> bool:
    if source.live or os.path.isdir(source.path):
        return False
    found = hashlib.sha256()
    with source.open() as (_, content):
        while size and (data := content.read(min(size, READ_BYTES))):
            found.update(data)
            size -= len(data)
    return found.hexdigest() == digest
