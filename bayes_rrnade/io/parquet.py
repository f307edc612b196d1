"""Parquet, a batch at a time."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack

import numpy as np
import pyarrow as pa

from ..errors import InputError
from . import names, typed
from .block import Block
from .source import Source


def read_parquet(source: Source) -> Iterator[Block]:
    import pyarrow.parquet

    source.unit = "row"
    with source.open() as (_, content), ExitStack() as stack:
        if source.packed:  # Parquet is read from its end, which gzip cannot seek to
            unpacked = stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(content, unpacked)
            content = unpacked
        try:
            file = pyarrow.parquet.ParquetFile(content, buffer_size=2**16, pre_buffer=False)
            size, done = max(64, 200_000 // max(1, file.metadata.num_columns)), 0
            for batch in file.iter_batches(size, use_threads=False):
                table = pa.Table.from_batches([batch]).flatten()
                columns = [column.combine_chunks() for column in table.columns]
                named = dict(zip(names.header(table.column_names, source.name), columns, strict=True))
                nominal = frozenset(name for name, c in named.items() if pa.types.is_dictionary(c.type))
                cells = {name: _cells(column) for name, column in named.items()}
                source.position = source.size * (done + len(table)) // file.metadata.num_rows
                yield Block(source, cells, done + 1 + np.arange(len(table)), nominal)
                done += len(table)
        except (pa.ArrowException, OSError) as error:
            raise InputError(f"{source.name} is cut short or damaged Parquet: {error}") from None


def _cells(column: pa.Array) -> pa.Array:
    """Numbers stay numbers. Times are put in ISO 8601, which has one reading and keeps their offsets."""
    if pa.types.is_dictionary(column.type):
        return _cells(column.dictionary_decode())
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
