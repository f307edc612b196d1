"""The number columns of one source: each in one unit, and with few cells that cannot be read."""

import re
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...errors import InputError
from . import numbers, typed, units
from .block import Block, as_text, distinct, mask
from .notes import quoted
from .roster import Column
from .tally import ENOUGH_ROWS, digest

_SPAN = 400  # Rows. `ENOUGH_ROWS` spoiled numbers within so many are no accidents.
_SIGNS = "[$€£¥%]"
_ADVICE = "Mend the column, or give it to --categories or --ignore"


class QuantityReader:
    def __init__(self, usual_mark: str | None = None) -> None:
        self.marks = numbers.DecimalMarks(usual_mark)
        self._rows = 0
        self._spoiled: dict[str, list[int]] = defaultdict(list)  # the latest rows of such cells
        self._numbers: Counter[str] = Counter()
        self._words: Counter[str] = Counter()

    def read(self, block: Block, columns: dict[str, Column]) -> dict[str, np.ndarray]:
        odd = {name: numbers.not_plain(block.column(name)) for name in columns}
        bare = {n: _without_unit(block, n, c, odd[n]) for n, c in columns.items() if c.unit or len(odd[n])}
        block = replace(block, cells=block.cells | bare)
        found = {}
        for name, mark in self.marks.of(block, list(columns)).items():
            found[name], stray = numbers.parse(block.column(name), mark, block.source.spelling.missing)
            self._numbers[name] += int(np.isfinite(found[name]).sum())
            if columns[name].unit is None and np.any(np.abs(found[name]) > 0):
                columns[name].unit = ""
            if stray.any():
                self._report(block, name, columns[name], stray)
        self._rows += len(block)
        return found

    def _report(self, block: Block, name: str, column: Column, stray: np.ndarray) -> None:
        words, index = distinct(as_text(block.column(name)))
        known = stray & np.isin([digest(word) for word in words], column.words)[index]
        replace(block, source=replace(block.source, strict=False)).unreadable(name, known, "a finite number")
        stray = stray & ~known
        block.unreadable(name, stray, "a finite number", "; if the column is text, give --categories")
        spoiled = stray & np.array([bool(re.search(r"\d", word)) for word in words])[index]
        rows = np.r_[self._spoiled[name], self._rows + np.flatnonzero(spoiled)]
        self._spoiled[name] = rows[1 - ENOUGH_ROWS :].tolist()
        self._words[name] += int(stray.sum())
        close = np.any(rows[ENOUGH_ROWS - 1 :] - rows[: 1 - ENOUGH_ROWS] < _SPAN)
        # In a live feed, a word such as "timeout" is an outage: it raises an event, and the job goes on.
        most = self._words[name] > self._numbers[name] and not block.source.live
        if close or (most and spoiled.any()):
            where = block.at(int(spoiled.argmax()), name)
            raise InputError(f"{where} is not a plain number, nor are many more cells. {_ADVICE}")
        if most and self._words[name] >= ENOUGH_ROWS:
            raise InputError(
                f"{block.at(int(stray.argmax()), name)} is not a number, nor are most of the column's cells. "
                "If it means missing, give it to --missing; if the column is text, give --categories"
            )


def _without_unit(block: Block, name: str, column: Column, not_plain: pa.Array) -> pa.Array:
    """The cells, less the unit that the column's first values had. Another unit is an error."""
    cells = block.column(name)
    if column.unit is not None and "#" not in column.unit:
        _check_signs(block, name, column, not_plain)
        return cells
    words, index = distinct(as_text(cells))
    absent = {word.casefold() for word in block.source.spelling.missing}
    plain = np.isfinite(numbers.plain(pa.array(words, pa.string()))).tolist()
    bare = [
        (p or numbers.is_number(w)) and w.casefold() not in absent for w, p in zip(words, plain, strict=True)
    ]
    parts = [
        None if is_bare or w.casefold() in absent else units.split(w)
        for w, is_bare in zip(words, bare, strict=True)
    ]
    if column.unit is None:
        own = {word: part[1] for word, part in zip(words, parts, strict=True) if part}
        if len(own) < sum(bare) or not units.measurements(own):
            _check_signs(block, name, column, not_plain)
            return cells
        column.unit = Counter(own.values()).most_common(1)[0][0]
    for i, (word, part) in enumerate(zip(words, parts, strict=True)):
        other = (
            part[1] != column.unit and (part[1][0] == "#" or units.measurements([word])) if part else False
        )
        if other or (bare[i] and re.search("[1-9]", word)):
            raise _mixed(block, int(np.argmax(index == i)), name, column.unit)
    read = [part[0] if part and part[1] == column.unit else w for w, part in zip(words, parts, strict=True)]
    return pa.array(read, pa.string()).take(index)


def _check_signs(block: Block, name: str, column: Column, not_plain: pa.Array) -> None:
    """A currency or a percent sign may be left out, but it must not change."""
    if mask(pc.match_substring_regex(not_plain, _SIGNS)).any():
        text = typed.strings(block.column(name))
        signs = pc.struct_field(pc.extract_regex(text, f"(?P<sign>{_SIGNS})"), "sign")
        column.unit = column.unit or signs.drop_null()[0].as_py()
        if (other := mask(pc.not_equal(signs, column.unit))).any():
            raise _mixed(block, int(other.argmax()), name, str(column.unit))


def _mixed(block: Block, row: int, name: str, unit: str) -> InputError:
    shown = quoted(unit.replace("#", " ").strip())
    return InputError(f"{block.at(row, name)} is not in {shown}, as others of the column are. {_ADVICE}")
