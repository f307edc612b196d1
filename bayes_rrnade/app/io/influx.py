"""InfluxDB's CSV: tables end to end, each with its own header and, above that, any annotations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

import pyarrow.compute as pc

from ...errors import InputError
from . import names, typed
from .block import Block, as_text
from .delimited import read_rows
from .dialect import Dialect, Heading, split
from .notes import quoted
from .source import Runs, Source

# The first line of a heading, with the separator.
_HEADING = re.compile(
    r'^(?:"?#(?:group|datatype|default)|(?:(?:"")?[,;\t] ?)?"?result(?="?. ?"?table"?[,;\t]))"?([,;\t])',
    re.MULTILINE,
)
_TYPES = re.compile(r'#datatype"?. ?"?string"?. ?"?long|"?result"?. ?"?table"?.*\b_(time|value)\b')
_NUMBERS = "double", "long", "unsignedLong"
_BOOKKEEPING = frozenset({"result", "table", "_start", "_stop"})


@dataclass(eq=False)
class _Table:
    separator: str
    annotations: dict[str, list[str]] = field(default_factory=dict)
    header: list[str] = field(default_factory=list)


def is_influx(start: str) -> bool:
    """Whether text begins so, but for a title."""
    lines = "\n".join(start.split("\n", 12)[:12])
    return any(_TYPES.search(lines, found.start()) for found in _HEADING.finditer(lines))


def read_influx(source: Source, runs: Runs) -> Iterator[Block]:
    for table, parts in groupby(_parts(source, runs), key=lambda part: part[0]):
        if table is None:
            yield from (Block(source) for _ in parts)
            continue
        columns = names.header(table.header, source.name)
        dialect = Dialect(table.separator, Heading(columns, 0, [], comments=not table.header[0]))
        for block in read_rows(source, dialect, (run for _, run in parts)):
            if len(block) and columns[-2:] == ["error", "reference"] and len(columns) <= 3:
                raise InputError(f"the query failed, and its export stops short: {block.at(0, 'error')}")
            yield _annotated(block, table)


def _parts(source: Source, runs: Runs) -> Iterator[tuple[_Table | None, tuple[int, str]]]:
    """Runs of rows, each with its table. Where a pipe is idle within a heading, there is none."""
    table: _Table | None = None
    for line, text in runs:
        if not text:
            yield table if table and table.header else None, (line, "")
        at = 0
        while at < len(text):
            if table is None or table.header:
                found = _HEADING.search(text, at)
                end = found.start() if found else len(text)
                if table and text[at:end].strip():
                    yield table, (line, text[at:end].rstrip("\n") + "\n")
                elif title := text[at:end].strip(",; \t\n"):
                    source.notes.warn("title", f"{source.at(line)}: {quoted(title)} is skipped as a title")
                table = _Table(found[1]) if found else table
            else:
                end = text.index("\n", at) + 1
                cells = split(text[at : end - 1], table.separator)
                if any(cells) and cells[0].startswith("#"):
                    table.annotations[cells[0]] = cells
                elif any(cells):
                    table.header = cells[: max(j for j, cell in enumerate(cells) if cell) + 1]
            line, at = line + text.count("\n", at, end), end


def _annotated(block: Block, table: _Table) -> Block:
    """The rows with their defaults and types, and without the annotations' own column."""
    kinds, defaults = (
        dict(zip(list(block.cells)[1:], table.annotations.get(name, [])[1:], strict=False))
        for name in ("#datatype", "#default")
    )
    cells = {}
    for name, column in list(block.cells.items())[bool(table.annotations) and not table.header[0] :]:
        if defaults.get(name):
            column = pc.if_else(pc.equal(as_text(column), ""), defaults[name], column)
        cells[name] = typed.declared_numbers(column) if kinds.get(name) in _NUMBERS else column
    tags = frozenset(name for name, kind in kinds.items() if kind == "string" and name != "_value")
    aside = _BOOKKEEPING if "_time" in cells else _BOOKKEEPING - {"_start", "_stop"}
    return replace(block, cells=cells, nominal=tags, aside=aside, has_header=False)
