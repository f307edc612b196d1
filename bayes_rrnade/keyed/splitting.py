"""Whose rows a frame holds."""

from itertools import pairwise

import numpy as np
import pandas as pd

from ..errors import InputError
from ..settings import Name
from ..table import Table, Values
from .models import Key, as_key


def take_keys(frame: Table, name: Name) -> tuple[Values, Table]:
    """The keys, from a column or a level of the index, and the rest of the frame."""
    index = frame.index
    if name in frame:
        return frame[name], frame.without([name])
    if name in index.names:
        rest = index.droplevel(name) if isinstance(index, pd.MultiIndex) and index.nlevels > 1 else index
        return index.get_level_values(name).array, Table(frame.columns, rest)
    if len(frame):
        raise InputError(f"there is no key column {name!r}; the columns are {list(frame.columns)}")
    return np.empty(0, object), frame


def read_keys(keys: Values, name: Name) -> dict[Key, np.ndarray]:
    """The positions of each key's rows, in the order of the keys' first appearance."""
    try:
        codes, found = pd.factorize(keys)
    except TypeError:
        raise InputError(f"the key {name!r} must be text or a number") from None
    if (codes < 0).any():
        raise InputError(f"the key {name!r} is missing in row {np.argmax(codes < 0)} of the frame")
    places: dict[Key, int] = {}  # pandas tells apart some values that are one key, such as 1 and True.
    named = found.tolist() if keys.dtype.kind in "iu" else [as_key(key, name) for key in found.tolist()]
    codes = np.array([places.setdefault(key, len(places)) for key in named], int)[codes]
    order, edges = np.argsort(codes, kind="stable"), [0, *np.cumsum(np.bincount(codes)).tolist()]
    return {key: order[start:stop] for key, (start, stop) in zip(places, pairwise(edges), strict=True)}
