"""Frames and series of any library that narwhals knows, as those of pandas."""

from typing import Any

import numpy as np
import pandas as pd

from .errors import InputError

_PLAIN = (pd.DataFrame, pd.Series, np.ndarray, list, tuple, dict, str, int, float, type(None))


def to_pandas(given: Any) -> Any:
    """Another library's frame or series as pandas' own; a lazy one is collected. All else stays as it is."""
    if isinstance(given, _PLAIN):
        return given
    import narwhals as nw
    import pyarrow as pa

    try:
        if isinstance(given, pa.RecordBatch | pa.RecordBatchReader):
            given = pa.table(given)
        elif isinstance(given, pa.Array):
            given = pa.chunked_array([given])
        found = nw.from_native(given, pass_through=True, allow_series=True)
        if not isinstance(found, nw.DataFrame | nw.LazyFrame | nw.Series):
            return given
        if found.implementation.is_spark_like():
            raise InputError("the rows of a Spark DataFrame have no order: give it to bayes_rrnade.spark.run")
        if isinstance(found, nw.Series):
            return _of_arrow(found.to_frame()).iloc[:, 0].rename(found.name or None)
        return _of_arrow(found.collect() if isinstance(found, nw.LazyFrame) else found)
    except (pa.ArrowException, nw.exceptions.NarwhalsError) as error:
        raise InputError(f"cannot read the {type(given).__name__}: {error}") from error


def _of_arrow(frame: Any) -> pd.DataFrame:
    """Whole numbers and booleans stay so beside a null, since they may be keys, labels or codes."""
    import narwhals as nw
    import pyarrow as pa

    wide = [name for name, kind in frame.schema.items() if kind in (nw.Int128, nw.UInt128)]  # Arrow has none.
    table = (frame.with_columns(nw.col(wide).cast(nw.Int64)) if wide else frame).to_arrow()
    # The codes of polars' categories are unsigned, which older versions of Arrow cannot hand to pandas.
    fields = [
        field.with_type(pa.dictionary(pa.int32(), field.type.value_type, field.type.ordered))
        if pa.types.is_dictionary(field.type)
        else field
        for field in table.schema
    ]
    result = table.cast(pa.schema(fields, table.schema.metadata)).to_pandas(date_as_object=False)
    for name, column in zip(table.column_names, table.columns, strict=True):
        exact = pa.types.is_integer(column.type) or pa.types.is_boolean(column.type)
        if exact and column.null_count and name in result.columns:
            filled = column.fill_null(pa.scalar(0).cast(column.type)).to_numpy()
            kind = pd.arrays.BooleanArray if filled.dtype == bool else pd.arrays.IntegerArray
            result[name] = kind(filled, column.is_null().to_numpy())
    return result


def as_frame(given: Any) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return given
    if isinstance(given, dict):
        given = {name: to_pandas(column) for name, column in given.items()}
    rows = to_pandas(given)
    try:
        return pd.DataFrame(rows)
    except (ValueError, TypeError):
        raise InputError(
            f"rows must be a DataFrame, an array or a list of dicts, not {type(given).__name__}"
        ) from None


def as_outcomes(given: Any, rows: int) -> pd.Series:
    """Labels or targets, one for each of `rows` rows."""
    y = to_pandas(given)
    if np.ndim(y) != 1 or len(y) != rows:
        raise InputError(f"y must have one value for each of the {rows:,} rows, not shape {np.shape(y)}")
    return pd.Series(y, dtype=None if hasattr(y, "dtype") else object)


def to_numpy(given: Any) -> Any:
    """A frame or a series as an array, with NaN for a null among numbers. All else stays as it is."""
    found = to_pandas(given)
    if not isinstance(found, pd.DataFrame | pd.Series):
        return given
    table = pd.DataFrame(found)
    if not table.shape[1]:
        return table.to_numpy()
    array = np.column_stack([_array(column) for _, column in table.items()])
    return array if found.ndim == 2 else array[:, 0]


def _array(column: pd.Series) -> np.ndarray:
    numbers = column.dtype.kind in "fiub"
    if (numbers and column.hasnans) or pd.api.types.infer_dtype(column) == "decimal":
        return column.to_numpy(float, na_value=np.nan)
    return column.to_numpy()
