"""ARFF, dense and sparse."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

from ..errors import InputError
from . import names
from .block import Block, bad_line, from_rows
from .notes import quoted
from .source import Source

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(.+)", re.IGNORECASE)
_CELL = re.compile(rf"\s*((?:[0-9]+\s+)?(?:{_QUOTED})|[^,]*?)\s*(?:,|$)")


def read_arff(source: Source, runs: Iterator[tuple[int, str]]) -> Iterator[Block]:
    declared: list[tuple[str, str]] = []
    for first, text in runs:
        lines = text.split("\n")
        for i, line in enumerate(map(str.strip, lines)):
            if line.lower().startswith("@data") and declared:
                body = first + i + 1, "\n".join(lines[i + 1 :])
                yield from _rows(source, declared, chain([body], runs))
                return
            if (found := _ATTRIBUTE.fullmatch(line)) and found[2].lower() != "relational":
                declared.append((_unquoted(found[1]), found[2]))
                names.check_width(len(declared), source.name)
            elif line and not line.lower().startswith(("%", "@relation")):
                raise InputError(f"{source.at(first + i)}: {quoted(line)} is not a flat ARFF attribute")
        yield Block(source)
    raise InputError(f"{source.name} begins as ARFF but has no @data line")


def _rows(
    source: Source, declared: list[tuple[str, str]], runs: Iterator[tuple[int, str]]
) -> Iterator[Block]:
    columns = names.header([name for name, _ in declared], source.name)
    kinds = [kind for _, kind in declared]
    nominal = frozenset(name for name, kind in zip(columns, kinds, strict=True) if kind.startswith("{"))
    # What a sparse row leaves out is zero, or the first of the declared values.
    zeros = [_unquoted(_split(kind[1:].rstrip("} "))[0]) if kind.startswith("{") else "0" for kind in kinds]
    for first, text in runs:
        rows, lines, error = [], [], None
        for number, line in enumerate(map(str.strip, text.split("\n")), first):
            if not line or line.startswith("%"):
                continue
            cells = _sparse(line, zeros) if line.startswith("{") else list(map(_unquoted, _split(line)))
            if len(cells) >= len(columns) and not any(cells[len(columns) :]):
                rows.append(cells[: len(columns)])
                lines.append(number)
            elif error := bad_line(source, number, f"is not a row of the {len(columns)} declared attributes"):
                break
        yield replace(from_rows(source, columns, rows, lines), nominal=nominal)
        if error:
            raise error


def _split(line: str) -> list[str]:
    return _CELL.findall(line + ",")[:-1] if "'" in line or '"' in line else line.split(",")


def _unquoted(cell: str) -> str:
    cell = cell.strip()
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"\\(.)", r"\1", cell[1:-1])
    return "" if cell == "?" else cell


def _sparse(line: str, zeros: list[str]) -> list[str]:
    """The cells of `{index value, ...}`; none if it is malformed."""
    cells = list(zeros)
    for entry in filter(str.strip, _split(line[1:-1])):
        found = re.fullmatch(r"\s*([0-9]{1,9})\s+(.+)", entry)
        if not found or int(found[1]) >= len(cells):
            return []
        cells[int(found[1])] = _unquoted(found[2])
    return cells if line.endswith("}") else []
