"""Dates in a format that is declared as for Java's SimpleDateFormat, as in ARFF.

`strptime` differs from it in the century of `yy`, and in `S`, which counts milliseconds and is no fraction.
"""

import re
from datetime import datetime

from .dates import full_year

_PIECE = re.compile(r"'(?:[^']|'')*'|([A-Za-z])\1*|.")
_ZONE = "Z|UTC|GMT|(?:UTC|GMT)?[+-][0-9:]+"
_WORDS = {"b": "[A-Za-z]{3}", "a": "[A-Za-z]{3}", "p": "[AaPp][Mm]", "z": _ZONE}
_CODES = dict(zip("yMdDEaHhmsSzZX", "YmdjapHIMSfzzz", strict=True))  # Java's letters, and `strptime`'s.


def translated(pattern: str) -> re.Pattern[str] | None:
    """Its groups are named by `strptime`'s letters. None if it has other fields, or does not fix a date.

    >>> translated("HH:mm"), translated("yyyy-mm-dd")
    (None, None)
    """
    pieces, codes = [], []
    for found in _PIECE.finditer(pattern):
        if not found[1]:
            text = found[0][1:-1].replace("''", "'") or "'" if found[0][0] == "'" else found[0]
            pieces.append(re.sub(r"(\\ )+", r"\\s+", re.escape(text)))
            continue
        if found[1] not in _CODES:
            return None
        code = "y" if found[0] in ("y", "yy") else "b" if found[0].startswith("MMM") else _CODES[found[1]]
        # The number of letters matters only where another number follows at once.
        abuts = re.match("(?!MMM)[yMdDHhmsS]", pattern[found.end() :])
        digits = f"[0-9]{{{len(found[0])}}}" if abuts else "[0-9]{1,9}"
        pieces.append(f"(?P<{code}>{_WORDS.get(code, digits)})" + "[a-z]*" * (code in "ab"))
        codes.append(code)
    has_day = ("m" in codes or "b" in codes) != ("j" in codes) or len(codes) == 1
    if {"y", "Y"}.isdisjoint(codes) or not has_day or len(set(codes)) < len(codes):
        return None
    return re.compile("".join(pieces), re.IGNORECASE)


def in_iso(cell: str, form: re.Pattern[str]) -> str | None:
    """The time in a cell of the `translated` form, in ISO 8601."""
    if not (found := form.fullmatch(cell)):
        return None
    fields = found.groupdict()
    if "y" in fields:
        fields["Y"] = full_year(fields.pop("y"))
    if "I" in fields and "p" not in fields:  # It can only have been meant for a clock of 24 hours.
        fields["H"] = fields.pop("I")
    if "f" in fields:
        fields["f"] = f"{int(fields['f']):03}000"
    if "z" in fields:
        fields["z"] = re.sub("UTC|GMT", "", fields["z"]).ljust(5, "0") if fields["z"][-1].isdigit() else "Z"
    try:
        return datetime.strptime("|".join(fields.values()), "|".join(f"%{c}" for c in fields)).isoformat()
    except ValueError:
        return None
