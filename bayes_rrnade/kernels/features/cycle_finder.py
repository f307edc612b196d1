"""Finds two cycles where there is no clock, from the running autocorrelation of the stream's steps."""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import kernel
from ..runtime.records import Vector
from ..runtime.simd import LANES, load, store, zeros

LONGEST = 400  # Rows.
EVERY = 256  # Rows between two decisions.
_RING = LONGEST + LANES
_DECAY = 0.95  # Of the correlations, at each decision.


class Finder(NamedTuple):
    """Both arrays are empty if no cycle is sought."""

    steps: Vector  # A ring, newest first, written twice so that every window of it is contiguous.
    products: Vector  # Σ step · the step so many rows before.


def new_finder(sought: bool) -> Finder:
    return Finder(zeros(2 * _RING * sought), zeros(_RING * sought))


@kernel
def note(f: Finder, row: int, step: float) -> None:
    at = -row % _RING
    f.steps[at] = f.steps[at + _RING] = step
    for lag in range(0, _RING if step else 0, LANES):
        store(load(f.products, lag) + step * load(f.steps, at + lag), f.products, lag)


@kernel
def _short(products: np.ndarray, rows: int, present: int) -> int:
    """The highest peak past the first trough, or its least divisor that is nearly as high."""
    best, dipped = 0, False
    for lag in range(1, len(products)):
        if dipped and (best == 0 or products[lag] > products[best]):
            best = lag
        dipped |= products[lag] < 0
    for lag in range(2, best):
        if best % lag == 0 and products[lag] > 0.8 * products[best]:
            best = lag
            break
    needed = max(0.15, 5 / math.sqrt(rows)) * products[0]
    if present:
        needed = max(needed, 1.1 * products[present] + 0.02 * products[0])
    return best if best and products[best] > needed else present


@kernel
def _long(products: np.ndarray, rows: int, short: int, present: int) -> int:
    """The multiple of `short` at which the correlation recovers most: a week, if `short` is a day."""
    margin = max(0.03, 2 / math.sqrt(rows)) * products[0]
    best = present if present % short == 0 else 0
    lowest, needed = products[short], products[best] + margin if best else 0.0
    for lag in range(2 * short, len(products), short):
        if products[lag] > max(lowest + margin, needed):
            best, needed = lag, products[lag]
        lowest = min(lowest, products[lag])
    return best


@kernel
def choose(f: Finder, rows: int, present: np.ndarray) -> tuple[int, int]:
    """The two cycles' lengths, 0 for none. One in use gives way only to one that is clearly better."""
    products = f.products[: min(LONGEST, rows // 3) + 1]
    short = _short(products, rows, present[0])
    long = _long(products, rows, short, present[1]) if short else 0
    for lag in range(_RING):
        f.products[lag] = _DECAY * f.products[lag] + 1e-200 - 1e-200  # No subnormal numbers.
    return short, long
