"""A column's longer past, in means of rows, and whether it has made a move like this one before."""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.features.history import History
from ...kernels.runtime.jit import kernel
from ...kernels.runtime.records import Ints, Matrix, Singles2
from .splits import fit
from .windows import POINTS, gather, mean, place_of

BLOCK = 24  # Rows in a mean: whole turns of hours or months. A window of them spans four days of minutes.
LONG_AGO = 512  # Rows. Nearer moves are no precedents, so in a short series each change is news.
_PRECEDENTS = 2


class Blocks(NamedTuple):
    """Rings in which block b has line b % POINTS. NaN stands for one with too few values."""

    done: Ints  # [1] Blocks so far.
    means: Matrix  # [POINTS, columns] Without each block's highest and lowest of several values.
    roughness: Singles2  # The mean of √|yₜ - yₜ₋₁|.


def new_blocks(columns: int) -> Blocks:
    empty = np.full((POINTS, columns), np.nan)
    return Blocks(np.zeros(1, np.int64), empty, empty.astype(np.float32))


@kernel
def roughen(y: np.ndarray) -> None:
    for t in range(len(y) - 1, -1, -1):
        y[t] = math.sqrt(abs(y[t] - y[t - 1])) if t else y[1]


@kernel
def catch_up(b: Blocks, h: History, slots: Ints, oldest: int, row: int, y: np.ndarray, lines: Ints) -> None:
    """Add the blocks that are complete by `row`. The history begins at row `oldest`."""
    for block in range(max(b.done[0], (row + 1) // BLOCK - POINTS), (row + 1) // BLOCK):
        b.done[0], line, first = block + 1, block % POINTS, block * BLOCK
        for j, slot in enumerate(slots):
            values = y[gather(h.lines, place_of(h, slot), max(first, oldest), first + BLOCK - 1, y, lines) :]
            b.means[line, j], b.roughness[line, j] = mean(values), np.nan
            if len(values) > 2:
                low = high = values[0]
                for value in values:
                    low, high = min(low, value), max(high, value)
                b.means[line, j] = (len(values) * mean(values) - low - high) / (len(values) - 2)
                roughen(values)
                b.roughness[line, j] = mean(values)


@kernel
def recurs(means: np.ndarray, before: int, after: int, shape: int, least: float) -> bool:
    """Whether two stretches of `means`, long apart, are mostly such a split, of the size `least` or more."""
    found, stop = 0, len(means) - LONG_AGO // BLOCK
    while stop >= before + after and found < _PRECEDENTS:
        earlier = fit(means[stop - before - after : stop], before, shape)
        alike = earlier.size / least > 1 and earlier.explained > 0.5
        found, stop = found + alike, stop - (LONG_AGO // BLOCK if alike else 1)
    return found == _PRECEDENTS
