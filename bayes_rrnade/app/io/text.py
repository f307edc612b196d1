"""Cells to labels, categories and keys."""

import re
import unicodedata
from collections.abc import Mapping
from decimal import Decimal

import numpy as np

from .block import Block, as_text, distinct
from .notes import quoted

MISSING = frozenset({"", "?", "na", "n/a", "nan", "null", "#n/a", "<na>", "\\n"})
MAX_SPELLINGS = 5_000  # remembered for each column; later values come out in lower case
_WHOLE = re.compile(r"[0-9]+\.0$")
_DECIMAL = re.compile(r"[+-]?(0|[1-9][0-9]{0,30})(\.[0-9]{0,30})?([eE][+-][0-9]{2})?")


def identity(cell: str) -> str:
    """What two spellings of one label share. Codes keep their leading zeros.

    >>> identity("1.0"), identity("New  York"), identity("007")
    ('1', 'new york', '007')
    """
    if _DECIMAL.fullmatch(cell):
        digits = format(Decimal(cell), "f")
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    return " ".join(composed(cell).casefold().split())


def read_text(block: Block, name: str, spellings: dict[str, str], is_label: bool = False) -> np.ndarray:
    """A column as str and None. Each value is spelled as at its first appearance, which `spellings` keeps."""
    spelling, notes = block.source.spelling, block.source.notes
    words, index = distinct(as_text(block.column(name)))
    absent = {"", *map(identity, spelling.missing)}
    values = np.full(len(words), None, object)
    for i, word in enumerate(words):
        same = identity(word)
        if same in absent:
            continue
        if spelling.exact_text:
            values[i] = word
        elif same in MISSING and name not in block.nominal:
            if is_label and same == "na":
                where = block.at(int(np.argmax(index == i)), name)
                notes.warn(("na", name), f"{where} is taken as no label; if it is a class, give --exact-text")
        elif name in block.verbatim:
            values[i] = word
        else:
            if len(spellings) < MAX_SPELLINGS:
                spellings.setdefault(same, word)
            values[i] = first = spellings.get(same, same)
            if first != word and same in spellings and ("case", name) not in notes:
                where = block.at(int(np.argmax(index == i)), name)
                notes.warn(("case", name), f"{where} is taken as {quoted(first)}; if not, give --exact-text")
    return values[index]


def read_keys(block: Block, name: str, spellings: Mapping[str, str] | None = None) -> np.ndarray:
    """A column of keys: trimmed text in NFC, unless it has one of the `spellings`. Letter case counts.

    7.0 is 7, and empty cells are "(none)".
    """
    words, index = distinct(as_text(block.column(name)))
    keys = [word[:-2] if _WHOLE.match(word) else composed(word) or "(none)" for word in words]
    return np.array([spellings.get(key, key) for key in keys] if spellings else keys, object)[index]


def composed(word: str) -> str:
    return unicodedata.normalize("NFC", word)
