"""ARFF, dense and sparse, as Weka reads it.

Files that Weka would refuse are read where their commas leave no doubt: a cell may be empty, or hold spaces
or a per cent sign without quotes.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from . import java_dates, names, text, typed
from .block import Block, distinct, from_rows, mask
from .notes import quoted
from .options import MAX_CELLS
from .source import Runs, Source

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_WORD = re.compile(rf"{_QUOTED}|[^\s,]+")
_CELL = re.compile(rf"((?:(?:{_QUOTED})(?=[\s,])|[^\s,]+|\s+)*+),")
# A quote opens only at the start of a word, and a % outside quotes begins a comment.
_CODE = re.compile(rf"(?:{_QUOTED}|[^\s,{{}}%]+|[\s,{{}}]+)*+")
_BRACED = rf"\{{((?:{_QUOTED}|[^\s,}}]+|[\s,]+)*+)\}}"
_ENTRY = re.compile(rf"[\s,]*+([0-9]{{1,9}})\s+({_QUOTED}|[^,]+)")
_ATTRIBUTE = re.compile(
    rf"@attribute\s+({_QUOTED}|[^\s{{%]++|[^\s{{]++)\s*(?:{_BRACED}|([a-z]\w*)(.*)).*", re.IGNORECASE
)
_WEIGHT = re.compile(r"(?<=[\s,}])\{\s*([0-9.eE+-]+)\s*\}$")
_SPECIAL = re.compile("['\"%{]")
_NO_WEIGHTS = "Each row counts once: delete the weights, or repeat the rows"
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


@dataclass(frozen=True)
class _Attribute:
    name: str
    kind: str  # In lower case: nominal, numeric, date, string and so on.
    values: tuple[str, ...] = ()  # Of a nominal one.
    pattern: str = ""  # Of a date, if declared.


def read_arff(source: Source, runs: Runs) -> Iterator[Block]:
    declared: list[_Attribute] = []
    for first, run in runs:
        lines = run.split("\n")
        for i, line in enumerate(map(str.strip, lines)):
            if line.lower().startswith("@data") and declared:
                body = first + i + 1, "\n".join(lines[i + 1 :])
                yield from _blocks(source, declared, chain([body], runs))
                return
            if (attribute := _attribute(line)) and attribute.kind != "relational":
                declared.append(attribute)
                names.check_width(len(declared), source.name)
            elif line and not line.lower().startswith(("%", "@relation")):
                raise InputError(f"{source.at(first + i)}: {quoted(line)} is not a flat ARFF attribute")
        yield Block(source)
    raise InputError(f"{source.name} begins as ARFF but has no @data line")


def _attribute(line: str) -> _Attribute | None:
    if not (found := _ATTRIBUTE.fullmatch(line)):
        return None
    name, values, kind, rest = _unquoted(found[1]), *found.group(2, 3, 4)
    if values is not None:
        cells = _cells(values)
        if len(cells) == 1 or any(re.search(r"^[^'\"].*\s['\"]|['\"]\s+['\"]", cell) for cell in cells):
            cells = _WORD.findall(values)
        return _Attribute(name, "nominal", tuple(map(_unquoted, cells)))
    words = _WORD.findall(_without_comment(rest)) if kind.lower() == "date" else []
    return _Attribute(name, kind.lower(), pattern=_unquoted(words[0]) if words and words[0][0] != "{" else "")


def _blocks(source: Source, declared: list[_Attribute], runs: Runs) -> Iterator[Block]:
    columns = names.header([attribute.name for attribute in declared], source.name)
    attributes = dict(zip(columns, declared, strict=True))
    nominal = frozenset(name for name, attribute in attributes.items() if attribute.kind == "nominal")
    verbatim = frozenset(name for name in nominal if _has_twins(attributes[name].values))
    # What a sparse row leaves out is zero, or the first of the declared values.
    zeros = [attribute.values[0] if attribute.values else "0" for attribute in declared]
    problem = f"is not a row of the {len(columns)} declared attributes"
    percents = {value for value in declared[-1].values if "%" in value}

    def block_of(rows: list[list[str]], lines: list[int]) -> Block:
        block = from_rows(source, columns, rows, lines)
        cells = {name: _typed(block, name, attribute) for name, attribute in attributes.items()}
        return replace(block, cells=cells, nominal=nominal, verbatim=verbatim)

    for first, run in runs:
        rows, lines, error = [], [], None
        for number, line in enumerate(map(str.strip, run.split("\n")), first):
            if not line or line.startswith("%"):
                continue
            cells, weight = _row(line, zeros, percents)
            if cells and text.identity(weight) != "1":
                error = InputError(f"{source.at(number)} has the weight {weight}. {_NO_WEIGHTS}")
                break
            if cells:
                rows.append(cells)
                lines.append(number)
            elif number >= source.unfinished or (error := source.bad_line(number, problem)):
                break
            if len(rows) * len(columns) >= MAX_CELLS:
                yield block_of(rows, lines)
                rows, lines = [], []
        yield block_of(rows, lines)
        if error:
            raise error


def _has_twins(values: tuple[str, ...]) -> bool:
    return len(set(map(text.identity, values))) < len(set(values))


def _row(line: str, zeros: list[str], percents: set[str]) -> tuple[list[str], str]:
    """A line's cells, or none if it is malformed; and its weight. `percents` are last cells with a %."""
    width, weight, code = len(zeros), "1", line
    if _SPECIAL.search(line):
        code = line if line.rpartition(",")[2].strip() in percents else _without_comment(line)
        if found := _WEIGHT.search(code):
            code, weight = code[: found.start()].rstrip().removesuffix(",").rstrip(), found[1]
        if code.startswith("{"):
            return _sparse(code, zeros), weight
    cells = _cells(code)
    if len(cells) < width and len(words := _WORD.findall(code)) == width:
        cells = words
    elif len(cells) < width and code != line and not line[len(code)].isspace():
        cells = _cells(line)
    elif any(cells[width:]):
        cells = list(filter(None, cells))
    fits = len(cells) >= width and not any(cells[width:])
    return list(map(_unquoted, cells[:width])) if fits else [], weight


def _without_comment(line: str) -> str:
    return _CODE.match(line)[0].rstrip() if "%" in line else line  # type: ignore[index]


def _cells(line: str) -> list[str]:
    """What stands between commas."""
    cells = _CELL.findall(line + ",") if "'" in line or '"' in line else line.split(",")
    return list(map(str.strip, cells))


def _unquoted(cell: str) -> str:
    if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"":
        return re.sub(r"\\(.)", lambda found: _ESCAPES.get(found[1], found[1]), cell[1:-1])
    return "" if cell == "?" else cell


def _sparse(line: str, zeros: list[str]) -> list[str]:
    """The cells of `{index value, ...}`; none if it is malformed."""
    cells, inner, end = list(zeros), line[1:-1], 0
    words = _WORD.findall(inner)
    entries = list(zip(words[::2], words[1::2], strict=False))
    if len(words) % 2 or not all(index.isdecimal() and len(index) < 10 for index, _ in entries):
        entries = []
        while found := _ENTRY.match(inner, end):
            entries.append((found[1], found[2].strip()))
            end = found.end()
        if inner[end:].strip(", \t"):
            return []
    for index, value in entries:
        if int(index) >= len(cells):
            return []
        cells[int(index)] = _unquoted(value)
    return cells if line.endswith("}") else []


def _typed(block: Block, name: str, attribute: _Attribute) -> pa.Array:
    """A column as it is declared. A cell that does not fit is read as in CSV, with a warning."""
    cells = block.cells[name]
    if attribute.kind in ("numeric", "real", "integer"):
        return typed.declared_numbers(cells)
    if attribute.kind == "nominal":
        # To Weka, a space in the declaration sets two values apart.
        known = pa.array([*attribute.values, *" ".join(attribute.values).split()], pa.string())
        _warn(block, name, pc.is_in(cells, known), "is not among the declared values, but is taken as one")
    elif form := java_dates.translated(attribute.pattern):
        words, index = distinct(cells)
        times = pa.array([java_dates.in_iso(word, form) for word in words], pa.string()).take(index)
        _warn(block, name, times.is_valid(), f"is not in the declared format, {quoted(attribute.pattern)}")
        return typed.pairs(cells, times)
    return cells


def _warn(block: Block, name: str, fitting: pa.Array, problem: str) -> None:
    if (odd := ~mask(fitting) & mask(pc.not_equal(block.cells[name], ""))).any():
        block.source.notes.warn(("undeclared", name), f"{block.at(odd.argmax(), name)} {problem}")
