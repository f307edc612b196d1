"""Finds two cycles where there is no clock, from the running autocorrelation of the stream's steps."""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import kernel
from ..runtime.records import Vector
from ..runtime.simd import LANES, load, store, zeros

SHORT, LONG = range(2)  # The two cycles, as the clock numbers them.

LONGEST = 400  # Rows. Every row costs a product for each lag; this holds a week of half hours, or 365 days.
EVERY = 256  # Rows between two decisions. Fewer would find a cycle sooner, and give noise more tries.
_RING = LONGEST + LANES  # Lags 0 to LONGEST, in whole vectors.
_DECAY = 0.95  # Of the products at each decision: a memory of 20 decisions.
_FLUSH = 1e-200  # Adding and removing it rounds a fading product to 0 before it turns subnormal, and slow.
_LEAST_REPEATS = 3  # A cycle must fit so many times into the rows seen.

# Thresholds on the autocorrelation. Higher ones admit fewer false cycles, and miss more weak ones.
# Standard errors are those of white noise, 1/√rows.
_LEAST_PEAK, _PEAK_ERRORS = 0.15, 5  # The short cycle must pass this value, and so many standard errors.
_LEAST_RECOVERY, _RECOVERY_ERRORS = 0.03, 2  # Likewise the long cycle's rise, for which fewer lags compete.
_NEARLY = 0.8  # A cycle's multiples peak too, so a divisor with this share of the top peak is preferred.
# A new length loses the phases' means, so it must beat the one in use by a factor and a margin.
_BETTER_FACTOR, _BETTER_MARGIN = 1.1, 0.02


class Finder(NamedTuple):
    """Both arrays are empty if no cycle is sought."""

    steps: Vector  # [2·_RING] A ring, newest first, written twice so that every window of it is contiguous.
    products: Vector  # [_RING] Σₜ step[t]·step[t - lag]. Over that at lag 0, it is the autocorrelation.


def new_finder(sought: bool) -> Finder:
    return Finder(zeros(2 * _RING * sought), zeros(_RING * sought))


@kernel
def note(f: Finder, row: int, step: float) -> None:
    """Record the row's step: products[lag] += step[row]·step[row - lag] for every lag."""
    at = -row % _RING
    f.steps[at] = f.steps[at + _RING] = step
    for lag in range(0, _RING if step else 0, LANES):
        store(load(f.products, lag) + step * load(f.steps, at + lag), f.products, lag)


@kernel
def _short(products: np.ndarray, rows: int, present: int) -> int:
    """The lag of the highest peak after the products first turn negative, or `present` if it is too weak.

    The least divisor of that lag that is nearly as high is taken in its place.
    """
    best, dipped = 0, False
    for lag in range(1, len(products)):
        if dipped and (best == 0 or products[lag] > products[best]):
            best = lag
        dipped |= products[lag] < 0
    for lag in range(2, best):
        if best % lag == 0 and products[lag] > _NEARLY * products[best]:
            best = lag
            break
    needed = max(_LEAST_PEAK, _PEAK_ERRORS / math.sqrt(rows)) * products[0]
    if present:
        needed = max(needed, _BETTER_FACTOR * products[present] + _BETTER_MARGIN * products[0])
    return best if best and products[best] > needed else present


@kernel
def _long(products: np.ndarray, rows: int, short: int, present: int) -> int:
    """The multiple of `short` at which the correlation recovers most: a week, if `short` is a day."""
    margin = max(_LEAST_RECOVERY, _RECOVERY_ERRORS / math.sqrt(rows)) * products[0]
    best = present if present % short == 0 else 0
    lowest, needed = products[short], products[best] + margin if best else 0.0
    for lag in range(2 * short, len(products), short):
        if products[lag] > max(lowest + margin, needed):
            best, needed = lag, products[lag]
        lowest = min(lowest, products[lag])
    return best


@kernel
def choose(f: Finder, rows: int, present: np.ndarray) -> tuple[int, int]:
    """The lengths of the short and the long cycle after so many `rows`, 0 for none. Also ages the products.

    `present` [2] holds the lengths in use, which give way only to ones that are clearly better.
    """
    products = f.products[: min(LONGEST, rows // _LEAST_REPEATS) + 1]
    short = _short(products, rows, present[SHORT])
    long = _long(products, rows, short, present[LONG]) if short else 0
    for lag in range(_RING):
        f.products[lag] = _DECAY * f.products[lag] + _FLUSH - _FLUSH
    return short, long
