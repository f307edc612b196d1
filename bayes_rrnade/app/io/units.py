"""Numbers that are written with a unit, such as "48.65 kW". A unit is a cell with # for its number."""

import re
import unicodedata
from collections.abc import Iterable

_NUMBER = r"[+-]?(?:\d+(?:[.,'\u2019]\d+| \d{3})*|[.,]\d+)(?:[eE][+-]?\d+)?"
_QUANTITY = re.compile(rf"([A-Za-z.]{{1,8}} |[~≈<>$€£¥₹] ?|)({_NUMBER})((?:[^\d#]|(?<=[ms])[23]){{0,20}})")
_COMMON = re.compile(
    r"#([nμumkKMGT]?(Wh?|V|Hz|Pa|bar|s|m|g|l|bps)|m[AL]|[kKMGT]i?B|°[CF]?|dBm?|rpm|ppm|psi|sec|min|cm)(/\w+)?"
)
_PLURAL = re.compile(r"(?<=[a-z]{3})s$")
_MANY_VALUES = 20  # Fewer may be names: "4G", "2 TDI", "TLS 1.2".
_FEW_UNITS = 6


def split(cell: str) -> tuple[str, str] | None:
    """The number and the unit of a cell that has one of each.

    >>> split("48.65 kW"), split("EUR 9.50"), split("12:30")
    (('48.65', '#kW'), ('9.50', 'EUR #'), None)
    """
    found = _QUANTITY.fullmatch(unicodedata.normalize("NFKC", cell).replace("\u2212", "-"))
    if not found or not (found[1] or found[3]):
        return None
    if found[1][:1].isalpha() and not _has_fraction(found[2]):  # Such as "Room 12".
        return None
    return found[2], f"{found[1]}#{_PLURAL.sub('', found[3].strip())}"


def measurements(words: Iterable[str]) -> list[str]:
    """Those of the distinct `words` that are numbers with a unit. Names such as "web-01" and "12A" are not.

    >>> measurements(["48 kW", "1.2 MW", "off"]), measurements(["12A", "14C"]), measurements(["v1.2"])
    (['48 kW', '1.2 MW'], [], [])
    """
    parts = {word: found for word in words if (found := split(word))}
    values, units = {number for number, _ in parts.values()}, {unit for _, unit in parts.values()}
    rare = {unit for unit in units if not _COMMON.fullmatch(unit)}
    spaced, alike = all(" " in word for word in parts), len(units) == 1
    plainly = rare < units or any(unit[0] == "#" and _has_fraction(n) for n, unit in parts.values())
    counted = spaced and alike and len(values) > 2 and min(units)[0] == "#"
    many = len(values) >= _MANY_VALUES and (spaced or alike)
    return list(parts) if len(rare) <= _FEW_UNITS and (plainly or counted or many) else []


def _has_fraction(number: str) -> bool:
    return bool(re.search(r"^[^.]*[.,]\d+$|,\d+$", number))
