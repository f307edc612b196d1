"""Cells whose value the file's format fixes, so that no option and no other cell can change it.

A column is one of three things. Strings are text, whose numbers and dates are yet to be made out. Integers
and floats are values. `PAIRS` hold each cell as `written`, and where the format fixes its value, that as
`meant`: a number with a decimal point and all its digits, or a time in ISO 8601.
"""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

PAIRS = pa.struct([("written", pa.string()), ("meant", pa.string())])
_LITERAL = r"^[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?$"


class Number(str):
    """The digits of a number that is stored as one."""

    __slots__ = ()


def pairs(written: pa.Array, meant: pa.Array) -> pa.Array:
    absent = written.is_null() if written.null_count else None
    return pa.StructArray.from_arrays([written, meant], ["written", "meant"], mask=absent)


def of_values(values: Sequence[str | None]) -> pa.Array:
    """A column of text and `Number`s."""
    kinds, cells = set(map(type, values)), pa.array(values, pa.string())
    if Number not in kinds:
        return cells
    if str not in kinds:
        return pairs(cells, cells)
    return pairs(cells, pc.if_else(pa.array([type(value) is Number for value in values]), cells, None))


def declared_numbers(cells: pa.Array) -> pa.Array:
    """Text that its file declares to be numbers. Cells that are not plainly so stay text."""
    return pairs(cells, pc.if_else(pc.match_substring_regex(cells, _LITERAL), cells, None))


def written(cells: pa.Array) -> pa.Array:
    """The cells as the file has them."""
    return cells.flatten()[0] if cells.type == PAIRS else cells


def meant(cells: pa.Array) -> pa.Array:
    """The values that are fixed, as strings; null for the other cells."""
    if cells.type == PAIRS:
        return cells.flatten()[1]
    return pa.nulls(len(cells), pa.string()) if cells.type == pa.string() else cells.cast(pa.string())


def _is_mixed(cells: pa.Array) -> bool:
    return cells.type == PAIRS and meant(cells).null_count > cells.null_count


def loose(cells: pa.Array) -> pa.Array:
    """The text that is yet to be made out; null for the other cells."""
    if _is_mixed(cells):
        return pc.if_else(meant(cells).is_null(), written(cells), None)
    return cells if cells.type == pa.string() else pa.nulls(len(cells), pa.string())


def strings(cells: pa.Array) -> pa.Array:
    if _is_mixed(cells):
        return pc.coalesce(meant(cells), written(cells))
    return cells if cells.type == pa.string() else meant(cells)


def alike(parts: Sequence[pa.Array]) -> Sequence[pa.Array]:
    """The same cells, in columns of one type."""
    if len({part.type for part in parts}) == 1:
        return parts
    return [pairs(written(part).cast(pa.string()), meant(part)) for part in parts]
