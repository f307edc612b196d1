"""64-bit fingerprints of rows, which do not depend on the file's format or the order of its columns."""

import zlib
from collections.abc import Iterable

import numpy as np
import pandas as pd

from . import names, numbers, typed
from .block import Block, as_text, distinct
from .roster import Roster

PLACE = np.uint64(2**64 - 2**24)  # The bits that stand for a row's key and time. The others are its values'.


def _mixed(values: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(values, categorize=False)


def place_prints(keys: list[str], codes: np.ndarray, times: np.ndarray) -> np.ndarray:
    return _mixed(_mixed(times) + _mixed(np.array(keys, object))[codes]) & PLACE


def kinds_of(plan: Roster, frame: pd.DataFrame) -> dict[str, str]:
    """The columns that hold a row's values: "f" for numbers, and "O" for text."""
    kinds = zip(frame.columns, frame.dtypes, strict=True)
    return {name: dtype.kind for name, dtype in kinds if name not in (plan.time, plan.choices.key)}


def value_prints(frame: pd.DataFrame, columns: Iterable[str]) -> np.ndarray:
    """A value that is missing counts as one that is absent."""
    total = np.zeros(len(frame), np.uint64)
    for name in columns:
        values = frame[name].to_numpy()
        prints = pd.util.hash_array(values + 0.0 if values.dtype.kind == "f" else values)
        total += _mixed(prints ^ np.uint64(zlib.crc32(name.encode(errors="replace")))) * pd.notna(values)
    return total & ~PLACE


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
