"""JSON Lines: one object a line. Nested objects become columns such as `gps.lat`."""

import json
import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from . import names, typed
from .block import Block
from .options import MAX_CELLS
from .source import Runs, Source

_NO_OBJECT = "is not one whole JSON object, as JSON Lines requires"
# Numbers keep their digits, for they may be keys or labels. No decimal mark can change a whole one.
decode = json.JSONDecoder(parse_float=typed.Number, parse_int=str, parse_constant=str).decode


def read_jsonl(source: Source, runs: Runs) -> Iterator[Block]:
    for first, text in runs:
        rows, lines, error = [], [], None
        for number, line in enumerate(text.split("\n"), first):
            if not line.strip() or line.startswith(("#", "//", "```")):
                continue
            try:
                row = decode(line)
                row = flat(row) if isinstance(row, dict) and line.count("{") > 1 else row
            except (ValueError, RecursionError):
                row = None
            if isinstance(row, dict):
                rows.append(row)
                lines.append(number)
                if number == source.unfinished:
                    source.unfinished = math.inf  # Its brace has closed it.
            elif number == source.unfinished or (error := source.bad_line(number, _NO_OBJECT)):
                break
        width = len(set(chain.from_iterable(rows)))
        names.check_width(width, source.name)
        step = MAX_CELLS // max(width, 1)
        for start in range(0, max(len(rows), 1), step):
            yield block_of(source, rows[start : start + step], lines[start : start + step])
        if error:
            raise error


def flat(row: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for key, value in row.items():
        cells |= flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return cells


def block_of(source: Source, rows: list[dict[str, Any]], lines: list[int]) -> Block:
    cells: dict[str, pa.Array] = {}
    for key in dict.fromkeys(chain.from_iterable(rows)):
        values = [row.get(key) for row in rows]
        try:
            column = typed.of_values(values)
        except (pa.ArrowException, UnicodeError):
            column = typed.of_values([_text(value) for value in values])
        name = names.tidy(_text(key) or "") or "unnamed"
        cells[name] = pc.coalesce(*typed.alike([column, cells[name]])) if name in cells else column
    return Block(source, cells, np.array(lines, np.int64), has_header=False)


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return type(value)(value.encode(errors="replace").decode())
    return None if value is None else json.dumps(value)
