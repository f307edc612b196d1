"""Dates in a format that is declared as for Java's SimpleDateFormat, as in ARFF."""

import re
from datetime import datetime

_PIECE = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.")
_CODES = {"yy": "%y", "y": "%Y", "MMMM": "%B", "MMM": "%b", "M": "%m", "d": "%d", "D": "%j", "EEEE": "%A"}
_CODES |= {"E": "%a", "a": "%p", "H": "%H", "h": "%I", "m": "%M", "s": "%S", "S": "%f"}
_CODES |= dict.fromkeys("zZX", "%z")


def translated(pattern: str) -> str | None:
    """The format for `strptime`. None if it has no counterpart, or does not fix a date.

    >>> translated("dd/MM/yy'T'h:mm a"), translated("HH:mm"), translated("yyyy-mm-dd")
    ('%d/%m/%yT%I:%M %p', None, None)
    """
    pieces = []
    for found in _PIECE.finditer(pattern):
        if not found[1]:
            text = found[0][1:-1].replace("''", "'") or "'" if found[0][0] == "'" else found[0]
            pieces.append(text.replace("%", "%%"))
        elif code := _CODES.get(found[0]) or _CODES.get(found[1]):
            pieces.append(code)
        else:
            return None
    codes = [piece for piece in pieces if piece in _CODES.values()]
    has_month = not {"%m", "%b", "%B"}.isdisjoint(codes)
    has_day = has_month != ("%j" in codes) or len(codes) == 1
    if {"%y", "%Y"}.isdisjoint(codes) or not has_day or len(set(codes)) < len(codes):
        return None
    # Without AM or PM, hh can only have been meant for a clock of 24 hours.
    return "".join("%H" if piece == "%I" and "%p" not in codes else piece for piece in pieces)


def in_iso(cell: str, form: str) -> str | None:
    """The time in a cell of the `translated` form, in ISO 8601."""
    if "%z" in form:
        cell = re.sub(r"(?:UTC|GMT)([+-])?", lambda found: found[1] or "Z", cell)
    try:
        return datetime.strptime(cell, form).isoformat()
    except ValueError:
        return None
