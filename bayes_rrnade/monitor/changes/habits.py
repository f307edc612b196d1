"""What a stream has done in its last few thousand rows, and so is no news when it does it again."""

from typing import NamedTuple

import numpy as np

from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.records import Array3, Ints
from ...kernels.runtime.simd import zeros
from ..events import WHATS
from .stretches import mean

# Records are kept for a ring of epochs. It spans four days of minutes, so that Monday knows Thursday and
# Friday. The latest rows never count: in a short series, each change is news.
_EPOCH, _EPOCHS = 512, 13
_PRECEDENTS, _ALIKE = 2, 0.5  # A move is a habit after so many earlier ones of this share of its size.
LEVEL_POINTS = 8  # A level is the mean of so many points.
_MARGIN = 0.2  # Of an epoch's range of levels. One day's peak may pass the others' by so much.
_LOWEST, _HIGHEST = range(2)


class Habits(NamedTuple):
    epoch: Ints  # [1] The present one.
    moves: Array3  # [columns, 2·whats, _EPOCHS] The largest rise and the largest fall.
    levels: Array3  # [columns, _EPOCHS, 2] The lowest and the highest; NaN for none.
    reports: Ints  # [_EPOCHS] Of changes in any column.


def new_habits(columns: int) -> Habits:
    moves, levels = zeros(columns, 2 * len(WHATS), _EPOCHS), np.full((columns, _EPOCHS, 2), np.nan)
    return Habits(np.zeros(1, np.int64), moves, levels, np.zeros(_EPOCHS, np.int64))


@inline
def _oldest(h: Habits) -> int:
    return max(h.epoch[0] - _EPOCHS + 1, 0)


@kernel
def move_on(h: Habits, row: int) -> None:
    """Clear the places of the epochs that have begun by `row`."""
    for epoch in range(max(h.epoch[0], row // _EPOCH - _EPOCHS) + 1, row // _EPOCH + 1):
        h.epoch[0], place = epoch, epoch % _EPOCHS
        h.reports[place] = 0
        for j in range(len(h.moves)):
            h.levels[j, place, _LOWEST] = h.levels[j, place, _HIGHEST] = np.nan
            for kind in range(h.moves.shape[1]):
                h.moves[j, kind, place] = 0.0


@kernel
def is_habit(h: Habits, j: int, what: int, since: int, move: float) -> bool:
    """Note a move that began at row `since`, and tell whether column j has made its like before."""
    moves, epoch, alike = h.moves[j, 2 * what + (move < 0)], since // _EPOCH, 0
    for earlier in range(_oldest(h), epoch - 1):
        alike += moves[earlier % _EPOCHS] > _ALIKE * abs(move)
    if epoch >= _oldest(h):
        moves[epoch % _EPOCHS] = max(moves[epoch % _EPOCHS], abs(move))
    return alike >= _PRECEDENTS


@kernel
def note_levels(h: Habits, j: int, y: np.ndarray, rows: np.ndarray) -> None:
    for stop in range(len(y), LEVEL_POINTS - 1, -LEVEL_POINTS // 2):
        level, known = mean(y[stop - LEVEL_POINTS : stop]), h.levels[j, rows[stop - 1] // _EPOCH % _EPOCHS]
        known[_LOWEST] = known[_LOWEST] if known[_LOWEST] < level else level
        known[_HIGHEST] = known[_HIGHEST] if known[_HIGHEST] > level else level


@kernel
def is_usual_level(h: Habits, j: int, since: int, level: float) -> bool:
    """Whether column j has been at `level` in two epochs before that of row `since`, which do not touch.

    So a cycle's levels are usual, and those that a trend has passed once are not.
    """
    first = -1
    for earlier in range(_oldest(h), since // _EPOCH):
        low, high = h.levels[j, earlier % _EPOCHS, _LOWEST], h.levels[j, earlier % _EPOCHS, _HIGHEST]
        if low - _MARGIN * (high - low) <= level <= high + _MARGIN * (high - low):
            first = earlier if first < 0 else first
            if earlier > first + 1:
                return True
    return False


@inline
def note_report(h: Habits) -> None:
    h.reports[h.epoch[0] % _EPOCHS] += 1


@kernel
def earlier_reports(h: Habits) -> int:
    reports = 0
    for epoch in range(_oldest(h), h.epoch[0] - 1):
        reports += h.reports[epoch % _EPOCHS]
    return reports
