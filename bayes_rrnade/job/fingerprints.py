"""64-bit fingerprints of rows, which do not depend on the file's format or the order of its columns."""

import numpy as np
import pandas as pd

from ..io import names, numbers, typed
from ..io.block import Block, as_text, distinct


def _mixed(values: np.ndarray) -> np.ndarray:
    return pd.util.hash_array(values, categorize=False)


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
