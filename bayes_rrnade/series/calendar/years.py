"""Times that are given as numbers of the calendar: a year, and perhaps its month, day and hour."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

_YEAR = re.compile(r"(calendar|fiscal|financial)?(years?|yr|yyyy|jahr|ann[eé]e|a[nñ]o|anno|jaar|år|rok)")
FIRST_YEAR, LAST_YEAR = 1000, 2999
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_RANGES = {"year": (FIRST_YEAR, LAST_YEAR), "quarter": (1, 4), "month": (1, 12), "day": (1, 31)}
_RANGES |= {"hour": (0, 24), "minute": (0, 59), "second": (0, 60)}


def names_years(name: Any) -> bool:
    """Only its name tells a column of years from a count that passes through the same numbers.

    >>> names_years("Fiscal Year"), names_years("yearly_total")
    (True, False)
    """
    return isinstance(name, str) and bool(_YEAR.fullmatch(re.sub(r"[ _]", "", name.casefold())))


def from_years(years: np.ndarray) -> np.ndarray:
    """A fraction counts to the nearest day, or if it is in twelfths, as from R, to the month."""
    whole = np.floor(years)
    start, twelfths = from_parts({"year": whole}), 12 * (years - whole)
    by_month = from_parts({"year": whole, "month": np.round(twelfths) + 1})
    by_day = start + np.round(365 * (years - whole)).astype("timedelta64[D]")
    return np.where((np.abs(twelfths - np.round(twelfths)) < 0.01) & ~np.isnat(by_month), by_month, by_day)


def from_parts(parts: Mapping[str, np.ndarray]) -> np.ndarray:
    """From the year and any of quarter, month, day, hour, minute and second. NaT where they make no time."""
    valid = np.ones(len(parts["year"]), bool)
    for part, values in parts.items():
        low, high = _RANGES[part]
        valid &= (low <= values) & (values <= high) & ((values == np.floor(values)) | (part in _SECONDS))
    given = {part: np.where(valid, values, 1) for part, values in parts.items()}
    months = 12 * (given["year"] - 1970) + 3 * (given.get("quarter", 1) - 1) + given.get("month", 1) - 1
    months = months.astype(np.int64).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + np.asarray(given.get("day", 1) - 1).astype("timedelta64[D]")
    seconds = sum(length * given.get(part, 0) for part, length in _SECONDS.items())
    times = days + np.round(seconds * 1e6).astype("timedelta64[us]")
    return np.where(valid & (days.astype("datetime64[M]") == months), times, np.datetime64("NaT", "us"))
