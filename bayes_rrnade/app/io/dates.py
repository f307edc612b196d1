"""Dates and times of day written as text.

Arrow reads ISO 8601, and dateutil the names of months. Ours is what they and pandas cannot do: holding
to one order of day and month, where they swap the two in any cell that does not fit; and times of day
such as 18.30 and 24:00, a column at a time and with each cell's offset.
"""

import re
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from .block import distinct, mask

ORDERS = ("dmy", "mdy", "ymd")
TIME = "datetime64[us]"
_TRIPLE = re.compile(r"([0-9]{1,4})([-/.])([0-9]{1,2})\2([0-9]{1,4})\.?")
_MONTH = re.compile(r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)", re.IGNORECASE)
_CLOCK = (
    r"(?P<hour>[0-9]{1,2})[:.](?P<minute>[0-5][0-9])(?:[:.](?P<second>[0-6][0-9](?:[.,][0-9]+)?))?"
    r" ?(?P<half>[AaPp][Mm])? ?(?P<utc>Z|UTC|GMT)?"
    r"(?:(?P<sign>[+-])(?P<hours>[0-9]{2}):?(?P<minutes>[0-9]{2})?)?"
)
_STAMP = rf"^(?P<date>.*?[0-9].*?)(?:(?:,? +|[T_:]){_CLOCK})?$"


def full_year(digits: str) -> str:
    """Two digits are within 80 years before this one and 20 after, as in Java. To `strptime`, 60 is 2060."""
    first = date.today().year - 80
    return str(first + (int(digits) - first) % 100) if len(digits) == 2 else digits


@lru_cache(maxsize=4096)
def day(text: str, order: str) -> date | None:
    """The date in `text`. `order` settles only what the text leaves open.

    >>> day("3/4/11", "dmy"), day("2011-04-03", "mdy"), day("3 Apr 2011", "mdy"), day("13/4/11", "mdy")
    (datetime.date(2011, 4, 3), datetime.date(2011, 4, 3), datetime.date(2011, 4, 3), None)
    """
    with suppress(ValueError, OverflowError):
        if triple := _TRIPLE.fullmatch(text):
            fields = dict(zip("ymd" if len(triple[1]) == 4 else order, triple.group(1, 3, 4), strict=True))
            year = datetime.strptime(full_year(fields["y"]), "%Y").year
            return date(year, int(fields["m"]), int(fields["d"]))
        if re.fullmatch(r"[12][0-9]{3}([-/]|[0-9]{2})[0-9]{2}", text):
            return parser.isoparse(text.replace("/", "-")).date()
        if quarter := re.fullmatch(r"([12][0-9]{3})[- ]?Q([1-4])", text):
            return date(int(quarter[1]), 3 * int(quarter[2]) - 2, 1)
        if re.fullmatch(r"[0-9-]{10}/[0-9-]{10}", text):  # An interval, as pandas writes a week.
            return date.fromisoformat(text[:10])
        if len(text) < 40 and _MONTH.search(text) and ":" not in text:
            found = parser.parse(text, default=datetime(4, 1, 1), yearfirst=order == "ymd", ignoretz=True)
            year = found.year if str(found.year) in text else int(full_year(f"{found.year % 100:02}"))
            return found.date().replace(year) if found.year != 4 else None
    return None


def date_part(cell: str) -> str:
    found = re.match(_STAMP, cell[:80])
    return found["date"] if found else ""


def is_date(cell: str) -> bool:
    return not cell.isdigit() and any(day(date_part(cell), order) for order in ORDERS)


def is_clock(cell: str) -> bool:
    """Whether a cell is a time of day; 18.30 alone is a number."""
    return bool(re.fullmatch(_CLOCK, cell)) and (":" in cell or cell.count(".") > 1)


def date_parts(text: pa.Array) -> list[str]:
    """The distinct dates of a column as they are written, without their times of day."""
    return [word for word in distinct(_field(pc.extract_regex(text, _STAMP), "date"))[0] if word]


def stamps(text: pa.Array, order: str) -> np.ndarray:
    """Dates with or without a time of day; NaT for other cells. Times with an offset come out in UTC."""
    return stamps_and_offsets(text, order)[0]


def in_iso(text: pa.Array) -> tuple[np.ndarray, np.ndarray | None] | None:
    """`stamps_and_offsets`, if all cells are ISO 8601 without an offset, or all in UTC."""
    utc = len(text) > 0 and str(text[0]).endswith("Z") and mask(pc.ends_with(text, "Z")).all()
    with suppress(pa.ArrowInvalid):
        text[:1].cast(kind := pa.timestamp("us", "UTC" if utc else None))  # Arrow is slow to fail on many.
        times = text.cast(kind)
        return times.to_numpy(zero_copy_only=False, writable=True), np.zeros(len(text)) if utc else None
    return None


def stamps_and_offsets(text: pa.Array, order: str) -> tuple[np.ndarray, np.ndarray | None]:
    """With the `stamps`, each one's offset in seconds or NaN; None if there is none at all."""
    if found := in_iso(text):
        return found
    parts = pc.extract_regex(text, _STAMP)
    words, index = distinct(_field(parts, "date"))
    days = np.array([day(word, order) for word in words], "datetime64[D]")[index]
    seconds, offsets = _seconds(parts)
    return days.astype(TIME) + duration(seconds), offsets


def clock_seconds(text: pa.Array) -> tuple[np.ndarray, np.ndarray | None]:
    """Seconds since midnight, NaN for cells that are no time of day; and offsets, as for stamps."""
    parts = pc.extract_regex(text, f"^{_CLOCK}$")
    seconds, offsets = _seconds(parts)
    return np.where(mask(parts.is_valid()), seconds, np.nan), offsets


def duration(seconds: np.ndarray) -> np.ndarray:
    """Seconds as timedelta64; NaT for NaN and for more than some 8,000 years."""
    return np.round(np.where(np.abs(seconds) < 2.5e11, seconds, np.nan) * 1e6).astype("timedelta64[us]")


def _field(parts: pa.StructArray, name: str) -> pa.Array:
    return pc.struct_field(parts, name).fill_null("")


def _seconds(parts: pa.StructArray) -> tuple[np.ndarray, np.ndarray | None]:
    def number(name: str) -> np.ndarray:
        digits = pc.utf8_lpad(pc.replace_substring(_field(parts, name), ",", "."), 1, "0")
        return digits.cast(pa.float64()).to_numpy()

    hour, half = number("hour"), pc.utf8_lower(_field(parts, "half"))
    hour = np.where(mask(pc.equal(half, "")), hour, hour % 12 + 12 * mask(pc.equal(half, "pm")))
    sign = np.where(mask(pc.equal(_field(parts, "sign"), "-")), -1, 1)
    offset = sign * (3600 * number("hours") + 60 * number("minutes"))
    seconds = np.where(hour <= 24, 3600 * hour + 60 * number("minute") + number("second") - offset, np.nan)
    stated = mask(pc.not_equal(_field(parts, "sign"), "")) | mask(pc.not_equal(_field(parts, "utc"), ""))
    return seconds, np.where(stated, offset, np.nan) if stated.any() else None
