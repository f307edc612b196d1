"""The body of a request as raw cells, within limits. Rows are counted from 0, as in the list."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain
from typing import Any

import pyarrow.compute as pc

from ...errors import InputError
from . import jsonl, keys, names, typed
from .block import Block, as_text, joined
from .long_form import LongForm
from .notes import Notes, quoted
from .options import MAX_CELLS, Choices, Spelling
from .source import Source

MAX_BODY = 16 * 2**20  # Bytes.
MAX_ROWS, MAX_COLUMNS = 20_000, 1_000
MAX_TEXT = 1_000  # Characters in a name, a key or any other value that is used.


class TooLarge(InputError):
    """A request that would do if it were split."""


class _Request(Source):
    @property
    def name(self) -> str:
        return "the request"


def objects(body: bytes) -> list[dict[str, Any]]:
    """The rows, with nested objects flattened and numbers as they were written."""
    try:
        rows = jsonl.decode(body.decode("utf-8-sig"))
        if not isinstance(rows, list):
            raise InputError("the request must be a JSON list of objects, one for each row")
        if len(rows) > MAX_ROWS:
            raise TooLarge(f"the request has {len(rows):,} rows; the limit is {MAX_ROWS:,}")
        return [_checked(row, number) for number, row in enumerate(rows)]
    except InputError:
        raise
    except RecursionError:
        raise InputError("the request is nested too deeply") from None
    except ValueError as error:
        raise InputError(f"the request is not JSON: {error}") from None


def _checked(row: Any, number: int) -> dict[str, Any]:
    if not isinstance(row, dict):
        raise InputError(f"the request, row {number} is not a JSON object")
    if {dict, list}.isdisjoint(map(type, row.values())):
        return row
    _check_nesting(row, number, 0)
    return jsonl.flat(row)


def _check_nesting(row: dict[str, Any], number: int, prefix: int) -> None:
    """Before flattening, which repeats a name for each field under it."""
    for name, value in row.items():
        if prefix + len(name) > MAX_TEXT:
            raise _too_long(f"the request, row {number}: the name {quoted(name)}")
        if isinstance(value, dict):
            _check_nesting(value, number, prefix + len(name) + 1)


def _too_long(what: str) -> InputError:
    return InputError(f"{what} is longer than the limit of {MAX_TEXT:,} characters")


def _check_size(rows: int, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"the request has {columns:,} columns; the limit is {MAX_COLUMNS:,}")
    if rows * columns > MAX_CELLS:
        raise TooLarge(
            f"the request has {rows:,} rows of {columns:,} columns; the limit is {MAX_CELLS:,} cells"
        )


def block_of(rows: list[dict[str, Any]], spelling: Spelling, notes: Notes) -> Block:
    found = dict.fromkeys(chain.from_iterable(rows))
    _check_size(len(rows), len(found))
    for name in (name for name in found if len(name) > MAX_TEXT):
        number = next(i for i, row in enumerate(rows) if name in row)
        raise _too_long(f"the request, row {number}: the name {quoted(name)}")
    source = _Request("-", replace(spelling, decimal="."), notes, strict=True, unit="row")
    return jsonl.block_of(source, rows, list(range(len(rows))))


def widened(block: Block, choices: Choices) -> Block:
    """In long format, the lines of one time and key become a row."""
    if not (long := block.source.spelling.long):
        return block
    form, parts = LongForm(long, choices, None), []
    lines = form.needed(block)
    check_lengths(lines, long[:1])
    for part in form.widen(lines):
        parts.append(part)
        _check_size(sum(map(len, parts)), len(part.cells))
    return joined(parts)


def check_lengths(block: Block, columns: Iterable[str]) -> None:
    for name in filter(block.cells.__contains__, columns):
        if (long := pc.utf8_length(typed.strings(block.cells[name])).to_numpy(False) > MAX_TEXT).any():
            raise _too_long(block.at(long.argmax(), name))


def check_no_lists(rows: list[dict[str, Any]], ignored: Iterable[str]) -> None:
    for number, row in enumerate(rows):
        if list in map(type, row.values()):
            for name in (name for name, value in row.items() if isinstance(value, list)):
                if names.find(name, list(ignored)) is None:
                    raise InputError(f"the request, row {number}, column {quoted(name)} holds a list")


def require(block: Block, columns: Iterable[str], role: str) -> None:
    """Refuse a row that has no value in one of these columns."""
    for name in columns:
        if "" in (cells := as_text(block.column(names.find(name, block.cells) or name)).to_pylist()):
            where = block.source.at(block.lines[cells.index("")])
            raise InputError(f"{where}, column {quoted(name)}: the {role} is missing")


def require_key(block: Block, key: str | None) -> None:
    """Of a key made of several columns, one will do."""
    parts = keys.parts_of(key, block.cells)
    own = [as_text(block.column(names.find(name, block.cells) or name)) for name in parts]
    if key and own:
        block = replace(block, cells={key: pc.binary_join_element_wise(*own, "")})
    require(block, [key] if key else [], "key")
