"""A time whose year, month, day and hour stand in separate columns."""

import calendar
import re
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from ...errors import InputError
from ...series.calendar import years
from . import names, numbers
from .block import Block, as_text, distinct
from .notes import listed

_NAMES = {
    "quarter": "quarter|qtr",
    "month": "month|mnth|mon|mo|mm|monat|mois|mes",
    "day": "day|dy|dd|dayofmonth|tag|jour|d[ií]a",
    "hour": "hour|hr|hh|hourofday|stunde|heure|hora",
    "minute": "minute|min",
    "second": "second|sec",
}
_IN_TURN = ("year", "month", "day", "hour", "minute", "second")
_QUARTERLY = ("year", "quarter")
_WORDS = {
    "month": {
        name.casefold(): float(number)
        for spelled in (calendar.month_name, calendar.month_abbr)
        for number, name in enumerate(spelled)
        if name
    }
    | {"sept": 9.0},
    "quarter": {f"q{number}": float(number) for number in range(1, 5)},
}


def part_named(name: str) -> str | None:
    if years.names_years(name):
        return "year"
    return next((part for part, pattern in _NAMES.items() if re.fullmatch(pattern, names.fold(name))), None)


def candidates(among: Iterable[str]) -> list[dict[str, str]]:
    """The columns, by part, that their names would make a time of; the finest first."""
    found = {part_named(name): name for name in reversed(list(among))}
    ways = [_IN_TURN[:count] for count in range(len(_IN_TURN), 1, -1)] + [_QUARTERLY, _IN_TURN[:1]]
    return [{part: found[part] for part in way} for way in ways if found.keys() >= set(way)]


def as_given(columns: list[str]) -> dict[str, str]:
    """The parts in the columns of `--time`: by their names, or else from the year down."""
    for way in candidates(columns):
        if len(way) == len(columns):
            return way
    if any(part_named(name) not in (None, part) for part, name in zip(_IN_TURN, columns, strict=False)):
        raise InputError(
            f"--time: {listed(columns)} make no time. Give a date and a time of day; or the year and "
            "the quarter; or the year, month, day, hour, minute and second, as far as there are any"
        )
    return dict(zip(_IN_TURN, columns, strict=False))


def read(block: Block, columns: Mapping[str, str]) -> np.ndarray:
    return years.from_parts({part: _values(block.column(name), part) for part, name in columns.items()})


def _values(cells: pa.Array, part: str) -> np.ndarray:
    text = as_text(cells)
    values = numbers.plain(text)
    if part not in _WORDS or not np.isnan(values).any():
        return values
    words, index = distinct(text)
    named = np.array([_WORDS[part].get(word.casefold().rstrip("."), np.nan) for word in words])
    return np.where(np.isnan(values), named[index], values)
