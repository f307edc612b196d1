"""Cells to float64, exactly, however the numbers are spelled."""

import math
import re
import unicodedata
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from . import typed
from .block import Block, as_text, distinct, mask
from .text import MISSING

NO_NUMBER = MISSING | {"none", "nil", "missing", "-", "--", ".", "n.a.", "nat", "-nan", "\u2013", "\u2014"}
_NO_PART = re.compile(r"[:/]|[0-9]-[0-9]")  # Of any number. Dates and times are turned away quickly.
_OTHER = {".": ",", ",": "."}
_PLAIN = {mark: rf"[+-]?([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)([eE][+-]?[0-9]+)?" for mark in _OTHER}
_GAP = {mark: f"[{other} '\u2019]" for mark, other in _OTHER.items()}  # between groups of digits
_GROUPED = {
    mark: rf"[+-]?[1-9][0-9]{{0,2}}({gap}[0-9]{{2,3}})*{gap}[0-9]{{3}}([{mark}][0-9]*)?"
    for mark, gap in _GAP.items()
}


def spelled(cell: str, mark: str) -> float | None:
    """The number in a cell whose decimal mark is `mark`, or None.

    >>> spelled("(1,234.50)", "."), spelled("1 234,5 €", ","), spelled("12 apples", ".")
    (-1234.5, 1234.5, None)
    """
    if _NO_PART.search(cell):
        return None
    cell = re.sub(r"[$€£¥%]", "", unicodedata.normalize("NFKC", cell)).replace("\u2212", "-").strip()
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", cell):
        cell = "-" + (negative[1] or negative[2]).strip()
    if re.fullmatch(_GROUPED[mark], cell):
        cell = re.sub(_GAP[mark], "", cell)
    if re.fullmatch(_PLAIN[mark], cell) or re.fullmatch(r"[+-]?inf(inity)?", cell.lower()):
        return float(cell.replace(",", "."))
    return None


def is_number(cell: str) -> bool:
    return spelled(cell, ".") is not None or spelled(cell, ",") is not None


def not_plain(cells: pa.Array) -> pa.Array:
    """The cells with more than digits, marks and signs. Trimming is five times as fast as a pattern."""
    text = typed.loose(cells)
    if text.null_count == len(text):
        return text[:0]
    return text.filter(pc.not_equal(pc.ascii_ltrim(text, "-+0123456789., "), ""))


def plain(cells: pa.Array, mark: str = ".") -> np.ndarray:
    """The cells that are plainly numbers, and NaN for the others."""
    if cells.type == typed.PAIRS:
        fixed = typed.meant(cells)
        if mark == "." or fixed.null_count == cells.null_count:
            return plain(typed.strings(cells))
        return np.where(mask(fixed.is_valid()), plain(fixed), plain(typed.loose(cells), mark))
    if mark == "." or not pa.types.is_string(cells.type):
        with suppress(pa.ArrowInvalid):
            return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False, writable=True)
    text = as_text(cells)
    text = pc.if_else(pc.match_substring_regex(text, f"^{_PLAIN[mark]}$"), text, None)
    numbers = pc.replace_substring(text, ",", ".").cast(pa.float64())
    return numbers.to_numpy(zero_copy_only=False, writable=True)


def parse(cells: pa.Array, mark: str, missing: tuple[str, ...] = ()) -> tuple[np.ndarray, np.ndarray]:
    """The values, NaN where missing, and a mask of the cells that hold a word or infinity instead."""
    values = plain(cells, mark)
    stray = np.zeros(len(values), bool)
    rest = np.flatnonzero(~np.isfinite(values))
    if len(rest):
        words, index = distinct(as_text(cells.take(rest)))
        absent = NO_NUMBER | {word.casefold() for word in missing}
        values[rest] = np.array([spelled(word, mark) for word in words], float)[index]
        expected = np.array([word.casefold() in absent for word in words])[index]
        stray[rest] = ~np.isfinite(values[rest]) & ~expected
        values[np.isinf(values)] = np.nan
    for word in missing:
        number = spelled(word, ".")
        values[values == (spelled(word, ",") if number is None else number)] = math.nan
    return values, stray


def _marked(cells: pa.Array) -> np.ndarray:
    """The rows of text with a point or a comma."""
    text = typed.loose(cells)
    if text.null_count == len(text):
        return np.empty(0, int)
    return np.flatnonzero(mask(pc.match_substring(text, ".")) | mask(pc.match_substring(text, ",")))


def proven_mark(cells: pa.Array) -> str | None:
    """The decimal mark that most cells can only be read with: "1,5" proves a comma, "1,500" nothing."""
    votes = {".": 0, ",": 0}
    for cell in typed.written(cells).take(_marked(cells)).to_pylist():
        readings = [mark for mark in votes if spelled(cell, mark) is not None]
        if len(readings) == 1:
            votes[readings[0]] += 1
            if votes[readings[0]] == 10:
                break
    return max(votes, key=lambda mark: votes[mark]) if any(votes.values()) else None


class DecimalMarks:
    """Settles the decimal mark of each number column of one source, as evidence arrives.

    A column's own cells count first, then the other columns' and earlier files' (`usual`). With neither,
    1.234 is assumed to have a decimal point, and 1,234 is refused.
    """

    def __init__(self, usual: str | None = None) -> None:
        self.usual = usual
        self._proven: dict[str, str] = {}
        self._assumed: dict[str, str] = {}

    def of(self, block: Block, names: list[str]) -> dict[str, str]:
        if given := block.source.spelling.decimal:
            return dict.fromkeys(names, given)
        self._weigh(block, names)
        return {name: self._proven.get(name) or self._assume(block, name) for name in names}

    def _weigh(self, block: Block, names: list[str]) -> None:
        for name in names:
            if name in self._proven or not (mark := proven_mark(block.column(name))):
                continue
            if self._assumed.get(name, mark) != mark:
                cells = as_text(typed.loose(block.column(name))).to_pylist()
                row = next(
                    i for i, c in enumerate(cells) if is_number(c) and spelled(c, _OTHER[mark]) is None
                )
                raise InputError(
                    f"{block.at(row, name)} has the decimal mark {mark!r}, but earlier rows were read with "
                    f"{_OTHER[mark]!r}. Start again with --decimal {mark}"
                )
            self._proven[name] = mark
        if marks := set(self._proven.values()):
            self.usual = marks.pop() if len(marks) == 1 else None

    def _assume(self, block: Block, name: str) -> str:
        cells = typed.loose(block.column(name))
        rows = _marked(cells)
        if not len(rows):
            return "."
        mark = self._assumed.get(name) or self.usual
        if self.usual is None and mark != ",":
            for row in np.flatnonzero(mask(pc.match_substring(cells, ","))):
                if is_number(cells[int(row)].as_py()):
                    raise InputError(
                        f"{block.at(row, name)} may have a decimal comma or a thousands comma. "
                        "Give the decimal mark: --decimal , or --decimal ."
                    )
        if any(is_number(cells[int(row)].as_py()) for row in rows):
            self._assumed[name] = mark or "."
            _warn_of_thousands(block, name, rows, mark or ".")
        return mark or "."


def _warn_of_thousands(block: Block, name: str, marked: np.ndarray, mark: str) -> None:
    """Values such as 955 beside 1.360 suggest that the mark sets off thousands after all."""
    whole = np.delete(np.abs(plain(block.column(name))), marked)
    if (whole >= 100).any() and not (whole >= 1000).any():
        message = f"{block.at(marked[0], name)} is read with the decimal mark {mark!r}"
        block.source.notes.warn(
            "thousands", f"{message}. If it marks thousands, give --decimal {_OTHER[mark]}"
        )
