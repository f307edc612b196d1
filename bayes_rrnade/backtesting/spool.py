"""Rows that were read once, kept on disk: origins can be spread only over series of known lengths."""

import pickle
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import IO, Any

import numpy as np
import pandas as pd

from ..keyed.shelf import as_key
from .order import Order

_CELLS, _LEAST_ROWS = 200_000, 5_000  # In a piece. Each piece has a cost for each key in it.


class Spool:
    """Iterating gives a few rows of one series at a time, oldest first, with their key or None."""

    def __init__(self, frames: Iterable[pd.DataFrame], key: Any, order: Order, file: IO[bytes]) -> None:
        self.lengths: Counter[Any] = Counter()
        self.columns: set[Any] = set()
        self._key, self._order, self._file, self._starts = key, order, file, []
        for piece in _pieces(frames):
            self.lengths.update({name: len(rows) for name, rows in self._places(piece).items()})
            self.columns |= set(piece.columns)
            order.look(piece)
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
        way = -1 if self._order.newest_first else 1
        for start in self._starts[::way]:
            self._file.seek(start)
            piece = pickle.load(self._file).iloc[::way]
            rest = piece if self._key is None else piece.drop(columns=self._key)
            yield from ((key, rest.take(rows)) for key, rows in self._places(piece).items())


def joined(frames: list[pd.DataFrame]) -> pd.DataFrame:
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
