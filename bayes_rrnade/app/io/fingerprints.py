"""64-bit fingerprints of rows, which do not depend on the file's format or the order of its columns."""

import zlib
from collections.abc import Collection

import numpy as np
import pandas as pd

from ...table import Table
from . import names, numbers, typed
from .block import Block, as_text, distinct
from .roster import Roster

PLACE = np.uint64(2**64 - 2**24)  # The bits that stand for a row's key and time. The others are its values'.


def _mixed(values: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(values, categorize=False)


def place_prints(keys: list[str], codes: np.ndarray, times: np.ndarray) -> np.ndarray:
    return _mixed(_mixed(times) + _mixed(np.array(keys, object))[codes]) & PLACE


def kinds_of(plan: Roster, frame: Table) -> dict[str, str]:
    """The columns that hold a row's values: "f" for numbers, and "O" for text."""
    return {n: own.dtype.kind for n, own in frame.columns.items() if n not in (plan.time, plan.choices.key)}


def value_prints(frame: Table, columns: Collection[str]) -> np.ndarray:
    """A value that is missing counts as one that is absent."""
    prints = np.empty((len(columns), len(frame)), np.uint64)
    present = np.empty(prints.shape, bool)
    for i, name in enumerate(columns):
        values = np.asarray(frame[name])
        prints[i], present[i] = _mixed(values + 0.0 if values.dtype.kind == "f" else values), pd.notna(values)
        prints[i] ^= np.uint64(zlib.crc32(name.encode(errors="replace")))
    return (_mixed(prints.ravel()).reshape(prints.shape) * present).sum(axis=0) & ~PLACE


def row_prints(block: Block) -> np.ndarray:
    """One uint64 a row, from all its cells, used or not. 1 and 1.0 are alike, as are empty and absent."""
    total = np.zeros(len(block), np.uint64)
    for name, column in block.cells.items():
        cells = typed.written(column)
        values = numbers.plain(cells)
        prints, rest = _mixed(values + 0.0), np.flatnonzero(~np.isfinite(values))
        present = np.ones(len(block), bool)
        if len(rest):
            words, index = distinct(as_text(cells.take(rest)))
            prints[rest] = _mixed(np.array(words, object))[index]
            present[rest] = np.array([word.casefold() not in numbers.NO_NUMBER for word in words])[index]
        total += _mixed(prints ^ _mixed(np.array([names.fold(name)], object))) * present
    return total


def running_digests(prints: np.ndarray, rows: int, digest: int) -> np.ndarray:
    """A source's digest after each of `prints`, given that after the `rows` rows before them."""
    places = np.arange(rows + 1, rows + 1 + len(prints), dtype=np.uint64)
    return np.uint64(digest) + np.cumsum(_mixed(prints ^ _mixed(places)), dtype=np.uint64)
