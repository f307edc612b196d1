"""Parquet, a batch at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import InputError
from . import names, typed
from .block import Block
from .options import BLOCK_CELLS
from .source import Source

MARK = b"PAR1"


def read_parquet(source: Source, content: Any) -> Iterator[Block]:
    import pyarrow.parquet

    source.unit = "row"
    pa.array(pd.PeriodIndex([], freq="D"))  # From here on, Arrow knows pandas' periods from whole numbers.
    try:
        file = pyarrow.parquet.ParquetFile(content, buffer_size=2**16, pre_buffer=False)
        size, done = max(64, BLOCK_CELLS // max(1, file.metadata.num_columns)), 0
        for batch in file.iter_batches(size, use_threads=False):
            table = pa.Table.from_batches([batch])
            while any(map(pa.types.is_struct, table.schema.types)):
                table = table.flatten()
            columns = [column.combine_chunks() for column in table.columns]
            named = dict(zip(names.header(table.column_names, source.name), columns, strict=True))
            nominal = frozenset(name for name, c in named.items() if pa.types.is_dictionary(c.type))
            cells = {name: _cells(column) for name, column in named.items()}
            source.position = source.size * (done + len(table)) // max(1, file.metadata.num_rows)
            yield Block(source, cells, done + 1 + np.arange(len(table)), nominal)
            done += len(table)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"{source.name} is cut short or damaged Parquet: {error}") from None


def _cells(column: pa.Array) -> pa.Array:
    """Numbers stay numbers. Times are put in ISO 8601, which has one reading and keeps their offsets."""
    if pa.types.is_dictionary(column.type):
        return _cells(column.dictionary_decode())
    if getattr(column.type, "extension_name", "") == "pandas.period":
        return _cells(pa.array(column.to_pandas().dt.to_timestamp()))
    if pa.types.is_decimal(column.type):  # Arrow's own cast to float is not always the nearest.
        digits = column.cast(pa.string())
        return typed.pairs(digits, digits)
    if pa.types.is_floating(column.type):
        return column.cast(pa.float64())
    if pa.types.is_integer(column.type):
        return column
    try:
        return column.cast(pa.string())
    except pa.ArrowException:
        return pa.array([None if v is None else str(v) for v in column.to_pylist()], pa.string())
