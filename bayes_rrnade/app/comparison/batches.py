"""Frames of any lengths, as batches of one length that hold the arrays a Pyro model takes."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...errors import InputError
from ...estimators import values
from ..io.model_stream import PLACE, TRUTH, are_truths, doubt_about_text
from ..io.notes import quoted
from ..io.options import SAMPLE_ROWS
from ..io.parameters import Parameters

_DAY = 86400
_EXACT = 2**53  # Beyond it, every float is whole.


class Batch(NamedTuple):
    first: int  # The number of rows before it.
    numbers: dict[str, np.ndarray]  # By parameter: floats, with NaN for what is missing.
    whole: frozenset[str]  # The parameters whose columns have held only whole numbers.
    places: np.ndarray  # Each row's line in its file, or else None.

    @property
    def rows(self) -> int:
        return len(self.places)

    def arrays(self) -> dict[str, np.ndarray]:
        """Fresh copies. Whole numbers are integers, so that they can index, unless one is missing."""
        return {
            name: column.astype(np.int64 if name in self.whole and not np.isnan(column).any() else float)
            for name, column in self.numbers.items()
        }

    def at(self, row: int) -> str:
        return self.places[row] or f"row {self.first + row:,}"

    def __str__(self) -> str:
        return f"the batch of {self.rows:,} row{'s' * (self.rows > 1)} from {self.at(0)}"


class _Column:
    """Turns one column into floats. The first rows settle whether it holds numbers, text or datetimes."""

    def __init__(self, name: str, sample: list[pd.Series]) -> None:
        self.name, self.unreadable = name, 0
        seen = [value for part in sample for value in part.tolist() if not values.is_missing(value)]
        declared = any(isinstance(part.dtype, pd.CategoricalDtype) for part in sample)
        words = [value.strip() for value in seen if values.is_word(value)]
        self._truths = not declared and len(words) > 0.2 * len(seen) and are_truths(words)
        self.text = declared or (len(words) > 0.2 * len(seen) and not self._truths)
        self.example = str(next(iter(words or seen), ""))
        if self.text and not declared:
            numbers = sum(not np.isnan(values.number(value, name)[0]) for value in seen)
            if doubt := doubt_about_text(numbers, len(words), len(set(words))):
                raise InputError(
                    f"column {quoted(name)}: {quoted(self.example)} is not a number, and {doubt}. "
                    'Convert the column to numbers or datetimes, or with astype("category")'
                )
        self._dated = not self.text and any(hasattr(value, "timetuple") for value in seen[:1])
        self._origin = values.seconds(seen[0], name) if self._dated else 0.0
        self.codes: dict[str, int] = {}
        self.whole = not self._dated and all(_is_whole(self.read(part)) for part in sample)
        self.unreadable = 0  # The sample is read again.

    def read(self, cells: pd.Series) -> np.ndarray:
        if self._dated:
            return (values.times(cells, self.name) - self._origin) / _DAY
        if self.text:
            words, codes = (values.category(value, self.name) for value in cells.tolist()), self.codes
            return np.array([np.nan if w is None else codes.setdefault(w, len(codes)) for w in words], float)
        if self._truths:
            cells = cells.astype(object).map(lambda cell: TRUTH.get(str(cell).strip().casefold(), cell))
        numbers, unreadable = values.numbers(cells, self.name)
        self.unreadable += unreadable
        return numbers


def _is_whole(numbers: np.ndarray) -> bool:
    seen = numbers[~np.isnan(numbers)]
    return bool(np.all((seen == np.round(seen)) & (np.abs(seen) <= _EXACT)))


class Batches:
    """Nothing in a batch depends on where one frame ends and the next begins."""

    def __init__(self, frames: Iterable[pd.DataFrame], parameters: Parameters, size: int) -> None:
        self._size, self._frames = size, (frame for frame in frames if len(frame))
        self._columns: dict[str, _Column] = {}
        ahead, sample, left = [], [], SAMPLE_ROWS
        for frame in self._frames:
            ahead.append(frame)
            sample.append(frame.iloc[:left])
            if (left := left - len(frame)) <= 0:
                break
        if not ahead:
            raise InputError("there are no rows to compare on")
        self._ahead = ahead
        self.names = parameters.match(list(dict.fromkeys(map(str, ahead[0].columns))), "the frame")
        for parameter, name in self.names.items():
            self._columns[parameter] = _Column(name, [_cells(frame, name) for frame in sample])
        # By parameter, a value of each column that comes as codes.
        self.text = {parameter: c.example for parameter, c in self._columns.items() if c.text}

    @property
    def unreadable(self) -> int:
        """How many values so far were infinite, or words among numbers."""
        return sum(column.unreadable for column in self._columns.values())

    def coded(self) -> dict[str, list[str]]:
        """The values so far of each column of text, in the order of their codes."""
        return {column.name: list(column.codes) for column in self._columns.values() if column.text}

    def __iter__(self) -> Iterator[Batch]:
        first, whole = 0, frozenset(name for name, column in self._columns.items() if column.whole)
        for table, places in self._cut():
            numbers = dict(zip(self._columns, table, strict=True))
            whole = frozenset(name for name in whole if _is_whole(numbers[name]))
            yield Batch(first, numbers, whole, places)
            first += len(places)

    def _cut(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Numbers [parameters, rows] and places [rows], `size` rows at a time and then the rest."""
        size, table, places = self._size, np.empty((len(self._columns), 0)), np.empty(0, object)
        for frame in chain(self._ahead, self._frames):
            table = np.hstack([table, [c.read(_cells(frame, c.name)) for c in self._columns.values()]])
            known: Any = frame.index if frame.index.name == PLACE else np.full(len(frame), None)
            places = np.append(places, known)
            while len(places) >= size:
                yield table[:, :size], places[:size]
                table, places = table[:, size:], places[size:]
        if len(places):
            yield table, places


def _cells(frame: pd.DataFrame, name: str) -> pd.Series:
    found = [i for i, column in enumerate(frame.columns) if str(column) == name]
    if len(found) != 1:
        raise InputError(f"every frame must have one column {name!r}, and one has {len(found) or 'none'}")
    return frame.iloc[:, found[0]]
