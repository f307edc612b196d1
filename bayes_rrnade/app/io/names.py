"""Column names: letter case, spaces and underscores do not tell two columns apart."""

import difflib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection

from ...errors import InputError
from .notes import listed, quoted
from .options import MAX_COLUMNS


def tidy(name: str) -> str:
    """The name without stray white space or byte-order marks."""
    return " ".join(unicodedata.normalize("NFC", name).replace("\ufeff", "").split())


def fold(name: str) -> str:
    """What is left of a name when its spelling is set aside.

    >>> fold(" Oil temp") == fold("oil_temp")
    True
    """
    return re.sub(r"[ _]", "", unicodedata.normalize("NFKC", tidy(name)).casefold())


def find(name: str, among: Collection[str]) -> str | None:
    """The one of `among` that `name` means."""
    if name in among:
        return name
    folded = fold(name)
    alike = [other for other in among if fold(other) == folded]
    return alike[0] if len(alike) == 1 else None


def unknown(name: str, among: Collection[str], option: str, source: str) -> InputError:
    """The error for an option that names no column."""
    close = difflib.get_close_matches(name, among, n=1)
    hint = f"Did you mean {quoted(close[0])}? " if close else ""
    return InputError(
        f"--{option}: {source} has no column {quoted(name)}. {hint}It has {listed(list(among), 20)}"
    )


def check_width(count: int, source: str) -> None:
    if count > MAX_COLUMNS:
        raise InputError(f"{source} has {count:,} columns; the limit is {MAX_COLUMNS:,}")


def header(cells: list[str], source: str) -> list[str]:
    """Tidy, distinct names for a header's cells."""
    check_width(len(cells), source)
    names = [tidy(cell) or f"unnamed {i + 1}" for i, cell in enumerate(cells)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{source} has two columns named {quoted(twice[0])}; rename one, or give --names")
    return names
