"""Finds a cycle where there is no clock, from the running autocorrelation of the stream's steps."""

import math
from typing import NamedTuple

from .jit import kernel
from .records import Vector
from .simd import LANES, load, store, zeros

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
def choose(f: Finder, rows: int, present: int) -> int:
    """The lag of the highest peak past the first trough, if it is clear, and clearly beats `present`."""
    best, dipped = 0, False
    for lag in range(1, min(LONGEST, rows // 3) + 1):
        if dipped and (best == 0 or f.products[lag] > f.products[best]):
            best = lag
        dipped |= f.products[lag] < 0
    needed = max(0.15, 5 / math.sqrt(rows)) * f.products[0]
    if present:
        needed = max(needed, 1.1 * f.products[present] + 0.02 * f.products[0])
    chosen = best if best and f.products[best] > needed else present
    for lag in range(_RING):
        f.products[lag] = _DECAY * f.products[lag] + 1e-200 - 1e-200  # No subnormal numbers.
    return chosen
