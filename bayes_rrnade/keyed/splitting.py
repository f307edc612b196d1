"""Whose rows a frame holds."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import pandas as pd

from ..errors import InputError
from ..estimators import values
from ..settings import Name
from .merging import Piece
from .shelf import Key, as_key


def take_keys(frame: pd.DataFrame, name: Name) -> tuple[pd.Series, pd.DataFrame]:
    """The keys, from a column or a level of the index, and the rest of the frame."""
    index = frame.index
    if frame.columns.has_duplicates:
        raise InputError(f"column {frame.columns[frame.columns.duplicated()][0]!r} appears twice")
    if name in frame.columns:
        return frame[name], frame.drop(columns=name)
    if name in index.names:
        rest = frame.droplevel(name) if index.nlevels > 1 else frame
        return pd.Series(index.get_level_values(name), index), rest
    if len(frame):
        raise InputError(f"there is no key column {name!r}; the columns are {list(frame.columns)}")
    return pd.Series([], index, object), frame


def read_keys(keys: pd.Series, name: Name) -> dict[Key, np.ndarray]:
    """The positions of each key's rows, in the order of the keys' first appearance."""
    try:
        codes, found = pd.factorize(keys)
    except TypeError:
        raise InputError(f"the key {name!r} must be text or a number") from None
    if (codes < 0).any():
        raise InputError(f"the key {name!r} is missing in row {np.argmax(codes < 0)} of the frame")
    places: dict[Key, int] = {}  # pandas tells apart some values that are one key, such as 1 and True.
    codes = np.array([places.setdefault(as_key(key, name), len(places)) for key in found.tolist()], int)[
        codes
    ]
    order, edges = np.argsort(codes, kind="stable"), [0, *np.cumsum(np.bincount(codes)).tolist()]
    return {key: order[start:stop] for key, (start, stop) in zip(places, pairwise(edges), strict=True)}


def timed_rows(
    pieces: list[Piece], frame: pd.DataFrame, name: Name | None
) -> Iterable[tuple[Key, int, float]]:
    """Each row's key, its number among that key's rows, and its time. Without a time's `name`, nothing."""
    if name is None or not len(frame):
        return ()
    times = values.times(frame[name] if name in frame.columns else frame.index.to_series(), name)
    keys, rows = np.empty(len(frame), object), np.empty(len(frame), int)
    tracks = [track for piece in pieces for track in piece.tracks]
    positions, counts = np.concatenate([t.positions for t in tracks]), [len(t.positions) for t in tracks]
    keys[positions] = np.array([track.key for track in tracks], object).repeat(counts)
    offsets = np.array([track.first_row for track in tracks]) - np.cumsum([0, *counts[:-1]])
    rows[positions] = np.arange(len(positions)) + offsets.repeat(counts)
    return zip(keys.tolist(), rows.tolist(), times.tolist(), strict=True)
