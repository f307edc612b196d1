"""Choose a source's reader by what it holds, whatever it is called."""

import csv
import os
import re
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain

from ...errors import InputError
from . import last_line, parquet, workbook
from .arff import read_arff
from .block import Block
from .delimited import read_delimited
from .folder import read_folder
from .influx import is_influx, read_influx
from .jsonl import read_jsonl
from .options import MAX_LINE
from .packing import on_disk
from .source import Source

_FIRST_LINE = re.compile(r"^(?!%|#|//|```)[ \t]*(\S.*)", re.MULTILINE)


def read_blocks(source: Source) -> Iterator[Block]:
    """The source's cells from its beginning."""
    return source.reshape(source, _as_stored) if source.reshape else _as_stored(source)


def _as_stored(source: Source) -> Iterator[Block]:
    if source.kept:
        yield last_line.kept_row(source)
        return
    if not source.live and os.path.isdir(source.path):
        yield from read_folder(source)
        return
    if not source.live:
        with source.open() as (_, content):
            start = content.peek(4)[:4]
            if start == parquet.MARK or start in workbook.MARKS:
                read = parquet.read_parquet if start == parquet.MARK else workbook.read_workbook
                with on_disk(content, source.name) if source.packed else nullcontext(content) as file:
                    yield from read(source, file)
                return
    yield from last_line.held_back(_from_text(source))


def _from_text(source: Source) -> Iterator[Block]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE))
    runs, text, found = source.lines(), "", None
    for _, more in runs:
        text += more
        if found := _FIRST_LINE.search(more):
            break
        if len(text) > MAX_LINE:
            raise InputError(
                f"{source.name} has no row within the limit of its first {MAX_LINE:,} characters"
            )
        yield Block(source)
    first = found[1].lower() if found else ""
    if re.match(r"\[\s*(\{|$)", first):
        raise InputError(f"{source.name} is one JSON array; write one object a line, as `jq -c '.[]'` does")
    is_arff, is_json = first.startswith(("@relation", "@attribute")), re.match(r'\{\s*("|\}|$)', first)
    is_told = source.spelling.skip_lines is not None or source.spelling.names
    table = read_influx if not is_told and is_influx(text) else read_delimited
    reader = read_arff if is_arff else read_jsonl if is_json else table
    yield from reader(source, chain([(1, text)], runs))
