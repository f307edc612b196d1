"""The stream's time: how it is written, found out once, and then read block by block."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from ...series.calendar import years
from . import dates, numbers, parts, typed
from .block import Block, as_text, distinct, mask
from .dates import ORDERS, TIME
from .wall_clock import Reading

EPOCH = np.datetime64(0, "us")
COUNT = "plain numbers, taken as seconds"
YEARS = "years"
SERIAL = "spreadsheet day numbers"
_DIGITS = {"yyyymmdd": "%Y%m%d", "yyyymmddhh": "%Y%m%d%H", "yyyymmddhhmm": "%Y%m%d%H%M"}
_DIGITS |= {"yyyymmddhhmmss": "%Y%m%d%H%M%S", "yyyy": "%Y", "yyyymm": "%Y%m"}
_SINCE_1970 = {f"{unit}seconds since 1970": 1000**i for i, unit in enumerate(["", "milli", "micro", "nano"])}
_ORDER_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


@dataclass
class Clock:
    """The time's columns, and their spelling."""

    columns: list[str]
    unit: str | None = None  # for numbers; None for dates in text
    order: str | None = None  # None until a date has needed one
    hours: bool = False  # the second column holds hours, not a time of day in text
    parts: list[str] = field(default_factory=list)  # what the columns hold, if year, month and so on

    def describe(self) -> str:
        if self.parts:
            return ", ".join(self.parts)
        return self.unit or "dates" + (f", {_ORDER_WORDS[self.order]}" if self.order else "")

    def read(self, block: Block) -> np.ndarray:
        """The rows' times, NaT where there is none. Those with an offset are in UTC."""
        return self.reading(block).times

    def reading(self, block: Block) -> Reading:
        name = self.columns[0]
        text = as_text(block.column(name))
        if self.parts:
            times, offsets = parts.read(block, dict(zip(self.parts, self.columns, strict=True))), None
        elif self.unit:
            times = _from_numbers(_numbers(as_text(typed.written(block.column(name)))), self.unit)
            offsets = np.zeros(len(times)) if self.unit in _SINCE_1970 else None
        else:
            times, offsets = self._from_text(block, text)
        block.unreadable(name, _unread(block, text, np.isnat(times)), f"a time ({self.describe()})")
        for name in () if self.parts else self.columns[1:]:
            text = as_text(block.column(name))
            seconds, own = (3600 * _numbers(text), None) if self.hours else dates.clock_seconds(text)
            if self.hours:
                seconds[(seconds < 0) | (seconds > 86_400)] = np.nan
            block.unreadable(name, _unread(block, text, np.isnan(seconds)), "a time of day")
            times, offsets = times + dates.duration(seconds), offsets if own is None else own
        return Reading(times, offsets)

    def _from_text(self, block: Block, text: pa.Array) -> Reading:
        name = self.columns[0]
        self.order = block.source.spelling.dates or self.order
        if found := dates.in_iso(text):
            return Reading(*found)
        if self.order is None and not mask(pc.match_substring_regex(text, "^([0-9]{4}|$)")).all():
            self.order = settle_order(block, name, len(self.columns) > 1)
        times, offsets = dates.stamps_and_offsets(text, self.order or "dmy")
        if self.order and np.isnat(times).any():
            other = "dmy" if self.order == "mdy" else "mdy"
            if (clash := np.isnat(times) & ~np.isnat(dates.stamps(text, other))).any():
                raise InputError(
                    f"{block.at(int(clash.argmax()), name)} has the {_ORDER_WORDS[other]}, but dates were "
                    f"being read with the {_ORDER_WORDS[self.order]}. "
                    f"If all do, start again with --dates {other}"
                )
        return Reading(times, offsets)


def find_clock(sample: Block, columns: list[str], later: Iterable[Block]) -> Clock:
    """How `columns` spell the time. `later` blocks are read only while the order of day and month is open."""
    clock, text = Clock(columns), as_text(sample.column(columns[0]))
    if len(columns) > 1 and _are_parts(sample, columns):
        return _clock_of_parts(sample, columns)
    words = [word for word in distinct(text)[0][:200] if word.casefold() not in numbers.NO_NUMBER]
    if sum(map(dates.is_date, words)) >= len(words) / 2:
        clock.order = sample.source.spelling.dates or settle_order(
            sample, columns[0], len(columns) > 1, later
        )
    elif sum(map(numbers.is_number, words)) >= len(words) / 2:
        clock.unit = unit_of(_numbers(text), columns[0])
    else:
        raise InputError(
            f"--time: {sample.at(0, columns[0])} is not a date such as 2024-01-31 18:00, nor a number. "
            "For a date and a time of day in two columns, give --time DATE,CLOCK"
        )
    for name in columns[1:]:
        text = as_text(sample.column(name))
        hours = _numbers(text)
        clock.hours = bool(np.isfinite(hours).mean() > 0.5 and np.mean(hours > 24) < 0.05)
        if not clock.hours and np.isnan(dates.clock_seconds(text)[0]).mean() > 0.5:
            raise InputError(f"--time: {sample.at(0, name)} is not a time of day, nor an hour from 0 to 24")
    return clock


def _are_parts(sample: Block, columns: list[str]) -> bool:
    first = unit_of(_numbers(as_text(sample.column(columns[0]))), columns[0])
    return len(columns) > 2 or first in (YEARS, "yyyy") or years.names_years(columns[1])


def _clock_of_parts(sample: Block, columns: list[str]) -> Clock:
    named = parts.as_given(columns)
    if (unread := np.isnat(parts.read(sample, named))).mean() > 0.5:
        raise InputError(
            f"--time: {sample.at(unread.argmax(), named['year'])} and the cells beside it are not the "
            f"{', '.join(named)} of a time. A year has four digits"
        )
    return Clock(list(named.values()), parts=list(named))


def unit_of(values: np.ndarray, name: str = "") -> str:
    """What a column of numbers counts, judged by their size, and years by its name too."""
    values = values[np.isfinite(values)]
    if not len(values):
        return COUNT
    middle = float(np.median(values))
    if years.names_years(name) and years.FIRST_YEAR <= middle <= years.LAST_YEAR:
        return YEARS
    for unit in _DIGITS:
        if 1.7 < middle / 10 ** (len(unit) - 1) < 2.2 and np.isnat(_from_numbers(values, unit)).mean() < 0.01:
            return unit
    for unit, per_second in _SINCE_1970.items():
        if 1e8 <= middle / per_second < 1e11:
            return unit
    return SERIAL if values.min() > 20_000 and values.max() < 60_000 else COUNT


def settle_order(block: Block, name: str, has_clock: bool, later: Iterable[Block] = ()) -> str | None:
    """The order of day, month and year; None if no date depends on it. Refuses what stays ambiguous."""
    text = as_text(block.column(name))
    words = dates.date_parts(text)
    open_words = [word for word in words if len({dates.day(word, order) for order in ORDERS}) > 1]
    if not open_words:
        return None
    orders = _fitting(open_words, ORDERS)
    if "ymd" in orders[1:] and _step(words, "ymd") >= min(_step(words, order) for order in orders[:-1]):
        orders.remove("ymd")
    if len(orders) > 1 and all(len({dates.day(word, order) for order in orders}) == 1 for word in words):
        return None
    if orders == ["dmy", "mdy"] and "." in open_words[0]:
        return "dmy"
    for other in later:
        if len(orders) == 1:
            break
        orders = _fitting(dates.date_parts(as_text(other.column(name))), orders)
    times = dates.stamps(text, orders[0])
    if len(orders) > 1 and (has_clock or len(np.unique(times)) > 2 * len(words)):
        # Several rows a day: a reading that makes the days follow one another is the right one.
        orders = [order for order in orders if _step(words, order) == 1] or orders
    if len(orders) > 1:
        row = next(i for i, cell in enumerate(text.to_pylist()) if cell.startswith(open_words[0]))
        ways = " or the ".join(f"{_ORDER_WORDS[order]} (--dates {order})" for order in orders)
        raise InputError(f"{block.at(row, name)} may have the {ways}: say which")
    return orders[0]


def _fitting(words: list[str], orders: Iterable[str]) -> list[str]:
    """The orders under which most of the words are dates."""
    counts = {order: sum(dates.day(word, order) is not None for word in words) for order in orders}
    return [order for order, count in counts.items() if count == max(counts.values())]


def _step(words: list[str], order: str) -> float:
    """The usual number of days from one date to the next."""
    days = [day.toordinal() for word in words if (day := dates.day(word, order))]
    return float(np.median(np.abs(np.diff(days)))) if len(days) > 1 else np.inf


def _numbers(text: pa.Array) -> np.ndarray:
    values = numbers.plain(text)
    return np.where(np.isnan(values), numbers.plain(text, ","), values) if np.isnan(values).any() else values


def _from_numbers(values: np.ndarray, unit: str) -> np.ndarray:
    if unit in _DIGITS:
        digits = [f"{v:.0f}" if v.is_integer() and len(f"{v:.0f}") == len(unit) else None for v in values]
        return pd.to_datetime(pd.Series(digits), format=_DIGITS[unit], errors="coerce").to_numpy(TIME)
    if unit == YEARS:
        return years.from_years(values)
    if unit == SERIAL:
        return np.datetime64("1899-12-30", "us") + dates.duration(np.round(values * 86_400))
    return EPOCH + dates.duration(values / _SINCE_1970.get(unit, 1))


def _unread(block: Block, text: pa.Array, failed: np.ndarray) -> np.ndarray:
    """Of the cells that `failed`, those that do not simply say "missing"."""
    if not failed.any():
        return failed
    words, index = distinct(text)
    absent = numbers.NO_NUMBER | {word.casefold() for word in block.source.spelling.missing}
    return failed & ~np.array([word.casefold() in absent for word in words])[index]
