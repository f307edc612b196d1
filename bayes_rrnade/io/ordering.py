"""Files that have the newest row first, turned round."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby

import numpy as np
import pandas as pd

from .block import Block, joined
from .options import SAMPLE_ROWS

_FALLING = 0.8  # The share of steps in time that go back. In shuffled rows it is a half.


def steps_in_time(times: np.ndarray, keys: np.ndarray | None) -> np.ndarray:
    """From each row to the next of its key."""
    timed = ~np.isnat(times)
    series = np.zeros(timed.sum(), int) if keys is None else pd.factorize(keys[timed])[0]
    order = np.argsort(series, kind="stable")
    return np.diff(times[timed][order]).astype(np.int64)[np.diff(series[order]) == 0]


def is_newest_first(times: np.ndarray, keys: np.ndarray | None) -> bool:
    steps = steps_in_time(times, keys)
    return bool(np.sum(steps < 0) > _FALLING * np.sum(steps != 0))


def oldest_first(blocks: Iterable[Block], newest_first: Callable[[Block], bool]) -> Iterator[Block]:
    """The blocks, with those of each source backwards if `newest_first` says so of its first rows."""
    for _, group in groupby(blocks, key=lambda block: id(block.source)):
        head: list[Block] = []
        rows = 0
        while rows < SAMPLE_ROWS and (block := next(group, None)) is not None:
            if len(block):
                head.append(block)
                rows += len(block)
            else:
                yield block
        whole = chain(head, group)
        yield from _backwards(whole) if head and newest_first(joined(head)[:SAMPLE_ROWS]) else whole


def _backwards(blocks: Iterable[Block]) -> Iterator[Block]:
    """They wait in a temporary file, so that memory stays flat."""
    with tempfile.TemporaryFile() as file:
        waiting = []
        for block in blocks:
            bare = replace(block, cells={}, lines=np.empty(0, np.int64))
            if len(block):
                waiting.append((file.tell(), bare))
                pickle.dump(({name: c[::-1] for name, c in block.cells.items()}, block.lines[::-1]), file)
            yield bare  # As from an idle pipe: the reader may heed a signal.
        for position, bare in reversed(waiting):
            file.seek(position)
            cells, lines = pickle.load(file)
            yield replace(bare, cells=cells, lines=lines)
