"""The latest rows as they came, from which forecasts are made."""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import inline
from ..runtime.records import Ints, Matrix


class History(NamedTuple):
    """A ring in which row r has line r % rows. NaN stands for a value that is missing, or was never kept."""

    kept: Ints  # [kept] The slots that it holds.
    lines: Matrix  # [rows, 1 + kept] The time, then the slots.


def new_history(rows: int, kept: list[int]) -> History:
    return History(np.array(kept, np.int64), np.full((rows, 1 + len(kept)), np.nan))


@inline
def keep_row(h: History, row: int, time: float, x: np.ndarray, has_target: bool) -> None:
    """A regressor's target, which has the first slot, stays missing until `keep_target` brings it."""
    if len(h.lines):
        line = h.lines[row % len(h.lines)]
        line[0] = time
        for k in range(len(h.kept)):
            line[1 + k] = x[h.kept[k]]
        if has_target:
            line[1] = np.nan


@inline
def keep_target(h: History, row: int, rows_seen: int, target: float) -> None:
    if rows_seen - row <= len(h.lines):
        h.lines[row % len(h.lines), 1] = target


def in_order(h: History, rows_seen: int) -> np.ndarray:
    """A copy of the lines of the latest rows, oldest first."""
    rows = np.arange(max(rows_seen - len(h.lines), 0), rows_seen)
    return h.lines[rows % max(len(h.lines), 1)]


def hand_on(old: History, new: History, rows_seen: int) -> None:
    """Fill a ring that may be shorter, and may have more slots."""
    lines = in_order(old, rows_seen)[-len(new.lines) :]
    new.lines[:] = np.nan
    new.lines[np.arange(rows_seen - len(lines), rows_seen) % len(new.lines), : lines.shape[1]] = lines
