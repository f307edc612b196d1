"""CSV and JSON text for results."""

import json
import math
from datetime import date
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from ...table import Table, Values


def csv_header(names: list[str]) -> bytes:
    return (",".join(_text(pa.array(names, pa.string())).to_pylist()) + "\n").encode()


def csv_rows(frame: pd.DataFrame) -> bytes:
    """One line a row. Numbers read back exactly, and no text is a formula to a spreadsheet.

    >>> csv_rows(pd.DataFrame({"x": [0.1, None], "label": ["=1+1", "a,b"]}))
    b'0.1,\\'=1+1\\n,"a,b"\\n'
    """
    if not len(frame):
        return b""
    lines = pc.binary_join_element_wise(*(_cells(column) for _, column in frame.items()), ",")
    return ("\n".join(lines.to_pylist()) + "\n").encode()


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "fiub":
        cells = pa.array(column.to_numpy(), from_pandas=True).cast(pa.string())
    elif column.dtype.kind == "M":
        stamps = pa.array(column.to_numpy("datetime64[us]"), from_pandas=True).cast(pa.string())
        cells = pc.replace_substring(stamps, ".000000", "")
    else:
        codes, values = pd.factorize(column)
        cells = _text(pa.array([*map(str, values), ""], pa.string())).take(codes % (len(values) + 1))
    return cells.fill_null("")


def _text(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before what a spreadsheet would run, and quotes where CSV needs them."""
    formula = pc.match_substring_regex(cells, r"^(\s*[=+@-]|[\t\r])")
    number = pc.match_substring_regex(cells, r"^[+-][0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?$")
    cells = pc.if_else(pc.and_not(formula, number), pc.binary_join_element_wise("'", cells, ""), cells)
    in_quotes = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(cells, '[",;\t\r\n]'), in_quotes, cells)


def json_values(column: Values) -> list[Any]:
    """Plain values, with times as ISO text."""
    if isinstance(column, np.ndarray) and column.dtype.kind != "M":
        return column.tolist()
    found: list[Any] = pd.array(column).to_numpy(object, na_value=None).tolist()
    return [value.isoformat() if isinstance(value, pd.Timestamp) else value for value in found]


def json_rows(frame: pd.DataFrame) -> bytes:
    """One object a line, without its missing values.

    >>> json_rows(pd.DataFrame({"x": [0.1, None], "y": [np.inf, 2]}))
    b'{"x":0.1,"y":null}\\n{"y":2.0}\\n'
    """
    names, columns = list(map(str, frame)), map(json_values, Table.of(frame).columns.values())
    rows = zip(zip(*columns, strict=True), frame.notna().to_numpy().tolist(), strict=True)
    objects = (dict(compress(zip(names, row, strict=True), known)) for row, known in rows)
    return b"".join(to_json(one, inf_nan_mode="null") + b"\n" for one in objects)


def strict_json(value: Any) -> str:
    """JSON that every parser takes: null stands for NaN and infinity.

    >>> strict_json({"a": [np.float64("nan"), np.int64(2)]})
    '{"a": [null, 2]}'
    """
    return json.dumps(_plain(value), allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    if isinstance(value, date | np.datetime64):
        return None if pd.isna(value) else pd.Timestamp(value).isoformat()
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
