"""The rules by which one value of a row is read."""

import datetime
import math
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..frames import to_pandas
from ..series.calendar import years, zones
from ..table import Values

LARGEST = 1e100  # Squares of anything larger would overflow.
_SPELLINGS_OF_MISSING = frozenset({"", "?", "-", "na", "n/a", "nan", "null", "none"})
_EPOCH = datetime.datetime(1970, 1, 1)


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, Decimal):
        return value.is_nan()
    return value is None or value is pd.NA or value is pd.NaT or (isinstance(value, Real) and value != value)


def plain(value: Any) -> Any:
    """NumPy's scalars and decimals as Python's own numbers and text. A whole decimal keeps every digit."""
    if isinstance(value, Decimal):
        return math.nan if value.is_nan() else int(value) if _is_whole(value) else float(value)
    return value.item() if isinstance(value, np.generic) else value


def _is_whole(value: Decimal) -> bool:
    return math.isfinite(value) and value == value.to_integral_value()


def _refuse(value: Any, name: Any) -> InputError:
    hint = f": pass time={name!r}" if isinstance(value, datetime.date | np.datetime64) else ""
    return InputError(f"column {name!r} holds a {type(value).__name__}, not a number or text{hint}")


def number(value: Any, name: Any) -> tuple[float, bool]:
    """The value of a number column, and whether it was unreadable: infinite or a word, and so missing."""
    if is_missing(value) or (isinstance(value, str) and value.strip().lower() in _SPELLINGS_OF_MISSING):
        return math.nan, False
    if not isinstance(value, Real | str | Decimal | np.bool_):
        raise _refuse(value, name)
    try:
        result = float(value)
    except (ValueError, OverflowError):
        return math.nan, True
    return (result, False) if abs(result) <= LARGEST else (math.nan, result == result)


def is_word(value: Any) -> bool:
    """Whether a column that starts with `value` is a category."""
    if not isinstance(value, str) or value.strip().lower() in _SPELLINGS_OF_MISSING:
        return False
    try:
        float(value)
    except ValueError:
        return True
    return False


def category(value: Any, name: Any) -> str | None:
    if is_missing(value):
        return None
    if isinstance(value, str):
        return value.strip()
    if not isinstance(value, Real | np.bool_ | Decimal):
        raise _refuse(value, name)
    return str(int(value)) if float(value).is_integer() else str(float(value))  # type: ignore[arg-type]


def seconds(value: Any, name: Any) -> float:
    """Seconds since 1970 by the wall clock, which is what daily cycles follow.

    Numbers are taken as such, except in a column that is named for years.
    """
    if is_missing(value):
        return math.nan
    value = float(value) if isinstance(value, Decimal) else value
    try:
        if isinstance(value, Real | str) and _is_year(value, name):
            return years.from_years(np.array([float(value)])).astype(np.int64).item() / 1e6
        if isinstance(value, Real):
            return (_EPOCH + datetime.timedelta(seconds=float(value)) - _EPOCH).total_seconds()
        value = value.start_time if isinstance(value, pd.Period) else value
        stamp = pd.Timestamp(
            datetime.datetime.fromisoformat(value.strip()) if isinstance(value, str) else value
        )
        if stamp is pd.NaT:
            return math.nan
        return int(stamp.tz_localize(None).to_datetime64().astype("datetime64[us]").astype(np.int64)) / 1e6
    except (ValueError, TypeError, OverflowError):
        raise InputError(
            f"column {name!r}: {value!r} is not a time; give datetimes, ISO 8601 text or seconds since 1970"
        ) from None


def _is_year(value: Real | str, name: Any) -> bool:
    if isinstance(value, str) and not (len(value) < 8 and value.strip().isdecimal()):
        return False
    return years.FIRST_YEAR <= float(value) <= years.LAST_YEAR and years.names_years(name)


def zone(value: Any) -> str | None:
    """The name of a time's zone, if it has one."""
    tzinfo = getattr(value, "tzinfo", None)
    return None if tzinfo is None else zones.name_of(tzinfo)


def _out_of_arrow(column: Values) -> Values:
    """Dates and times that pandas keeps in Arrow's types, in its own."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "M":
        return to_pandas(pd.Series(column).array.__arrow_array__())  # type: ignore[attr-defined]
    return column


def zones_of(column: Values) -> np.ndarray | None:
    """`zone` on a whole column, or None if no row has one."""
    column = _out_of_arrow(column)
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        return np.where(pd.isna(column), None, np.array(zones.name_of(column.dtype.tz), object))  # type: ignore[call-overload]
    found = [zone(value) for value in column.tolist()] if column.dtype == object else []
    return np.array(found, object) if any(found) else None


def timestamp(time: float) -> pd.Timestamp:
    return pd.Timestamp(_EPOCH + datetime.timedelta(seconds=time)) if time == time else pd.NaT  # type: ignore[return-value]


def numbers(column: Values, name: Any) -> tuple[np.ndarray, int]:
    """`number` on a whole column: the values, and how many were unreadable."""
    if column.dtype.kind in "fiub":
        is_plain = isinstance(column.dtype, np.dtype)
        values = np.asarray(column, float) if is_plain else column.to_numpy(float, na_value=np.nan)
        if np.fmin.reduce(values, initial=0) >= -LARGEST and np.fmax.reduce(values, initial=0) <= LARGEST:
            return values, 0
        wild = np.abs(values) > LARGEST
        return np.where(wild, np.nan, values), int(wild.sum())
    pairs = np.array([number(value, name) for value in column.tolist()]).reshape(-1, 2)
    return pairs[:, 0], int(pairs[:, 1].sum())


def times(column: Values, name: Any) -> np.ndarray:
    """`seconds` on a whole column."""
    column = _out_of_arrow(column)
    if column.dtype.kind != "M":
        return np.array([seconds(value, name) for value in column.tolist()], float)
    wall = column if isinstance(column.dtype, np.dtype) else pd.DatetimeIndex(column).tz_localize(None)
    stamps = np.asarray(wall, "datetime64[us]")
    return np.where(np.isnat(stamps), np.nan, stamps.astype(np.int64) / 1e6)
