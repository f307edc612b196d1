"""Rows that were read once, kept on disk: origins can be spread only over series of known lengths."""

import pickle
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import IO, Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...estimators import values
from ...keyed.models import as_key
from ..io.dates import TIME
from ..io.notes import listed
from ..io.options import SAMPLE_ROWS
from ..io.ordering import SortTimes, is_newest_first
from ..io.sorting import Sorter
from ..io.time_watch import TimeWatch

_CELLS, _LEAST_ROWS = 200_000, 5_000  # In a piece. Each piece has a cost for each key in it.


class Spool:
    """Iterating gives a few rows of one series at a time, oldest first, with their key or None."""

    def __init__(self, frames: Iterable[pd.DataFrame], key: Any, file: IO[bytes]) -> None:
        self.lengths: Counter[Any] = Counter()
        self.columns: set[Any] = set()
        self._key, self._file, self._starts = key, file, []
        for piece in _pieces(frames):
            self.lengths.update({name: len(rows) for name, rows in self._places(piece).items()})
            self.columns |= set(piece.columns)
            self._starts.append(file.tell())
            pickle.dump(piece, file)

    def _places(self, piece: pd.DataFrame) -> dict[Any, Any]:
        if self._key is None:
            return {None: np.arange(len(piece))}
        places: dict[Any, list[int]] = {}
        for row, value in enumerate(piece[self._key].tolist()):
            places.setdefault(as_key(value, self._key), []).append(row)
        return places

    def __iter__(self) -> Iterator[tuple[Any, pd.DataFrame]]:
        for start in self._starts:
            self._file.seek(start)
            piece = pickle.load(self._file)
            rest = piece if self._key is None else piece.drop(columns=self._key)
            yield from ((key, rest.take(rows)) for key, rows in self._places(piece).items())


def in_order(
    frames: Iterable[pd.DataFrame], time: Any, key: Any, meant: Collection[Any]
) -> Iterator[pd.DataFrame]:
    """The rows as those of a file are ordered. The `meant` columns are not suspected of naming series."""
    pieces, sort_times = _pieces(frames), SortTimes()
    if (first := next(pieces, None)) is None:
        return
    head, pieces = first.iloc[:SAMPLE_ROWS], chain([first], pieces)
    turned = is_newest_first(_times(head, time), _keys(head, key))
    with closing(Sorter(joined)) as sorter, closing(Sorter(joined)) as backwards:
        for piece in pieces if turned else ():
            backwards.add(piece, -backwards.count - np.arange(len(piece)), piece.shape[1])
        for piece in (part.rows for part in backwards) if turned else pieces:
            sorter.add(piece, sort_times(_times(piece, time), _keys(piece, key)), piece.shape[1])
        watch = TimeWatch(key, meant, in_order=True)
        for part in sorter:
            if found := watch.look(part._replace(times=part.times.astype(TIME))):
                raise _several_series(key, found)
            yield part.rows


def _keys(rows: pd.DataFrame, key: Any) -> np.ndarray | None:
    return None if key is None else rows[key].to_numpy(object)


def _times(rows: pd.DataFrame, time: Any) -> np.ndarray:
    """In UTC if they have a zone or an offset, so that the hour that autumn repeats stays in its place."""
    column = rows[time]
    wall = (values.times(column, time) * 1e6).round().astype(TIME)
    if column.dtype.kind in "fiu":
        return wall
    instants = pd.to_datetime(column, utc=True, errors="coerce", format="ISO8601").dt.tz_localize(None)
    return np.where(instants.isna(), wall, instants.to_numpy(TIME))


def _several_series(key: Any, found: list[Any]) -> InputError:
    names = found if key is None else [key, *found]
    advice = "Join these columns into one, and give that as key" if names[1:] else f"Give key={names[0]!r}"
    return InputError(
        f"the rows hold several series, told apart by {listed(names)}. {advice}. "
        f"If they are one series, name {listed(found)} in inputs"
    )


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    frames = [frame for frame in frames if len(frame)] or frames[-1:]
    return frames[0] if len(frames) == 1 else pd.concat(frames, ignore_index=True)


def _pieces(frames: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """The same rows, in pieces that do not depend on how they were handed over."""
    held: list[pd.DataFrame] = []
    room = 0
    for frame in frames:
        while len(frame):
            room = room or max(_CELLS // max(frame.shape[1], 1), _LEAST_ROWS)
            held.append(frame.iloc[:room])
            frame, room = frame.iloc[room:], room - len(held[-1])
            if not room:
                yield joined(held)
                held = []
    if held:
        yield joined(held)
