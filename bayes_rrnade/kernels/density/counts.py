"""Columns of whole numbers. They keep their density; quantiles and draws are rounded from it.

The floor on a density's width spills mass from 0 over to 1. So for a count, the cut between those two is not
at ½, but where the mass below it matches the share of zeros.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import inline, kernel
from ..runtime.records import Ints, Vector

LEAST = 8  # Whole values, and no other, before a column counts as whole.
_PRIOR_INFORMATION = 8.0  # The precision of the cut around ½, and the least that it keeps.
_KEPT = 0.998  # Of what the rows have said, each row.
_LEAST_VARIANCE = 0.005  # Of a row's being zero. It bounds the step after a zero that seemed impossible.
_LOWEST_CUT, _MOST_STEP = 0.02, 0.1


class Counts(NamedTuple):
    """Every array has one entry for each modelled column."""

    whole: Ints  # The values seen; -1 after the first that was not whole.
    cut: Vector  # Below it a count is 0, and above it at least 1.
    information: Vector  # About the cut, from the rows.


def new_counts(columns: int) -> Counts:
    return Counts(np.zeros(columns, np.int64), np.full(columns, 0.5), np.zeros(columns))


@inline
def is_whole(c: Counts, j: int) -> bool:
    return c.whole[j] >= LEAST


@inline
def note(c: Counts, j: int, value: float) -> None:
    c.whole[j] = c.whole[j] + 1 if c.whole[j] >= 0 and value == np.floor(value) else -1
    if value < 0:
        c.cut[j] = 0.5


@kernel
def move_cut(c: Counts, j: int, zero: bool, below: float, density: float) -> None:
    """A step of Fisher scoring on P(zero) = F(cut), given F(cut) = `below` and F′(cut) = `density`.

    information ← kept·information + F′²/(F(1 - F))        cut += F′·(zero - F)/(F(1 - F))/information
    """
    slope = density / (below * (1 - below) + _LEAST_VARIANCE)
    c.information[j] = _KEPT * c.information[j] + slope * density
    step = slope * (zero - below) / (_PRIOR_INFORMATION + c.information[j])
    c.cut[j] = max(c.cut[j] + min(max(step, -_MOST_STEP), _MOST_STEP), _LOWEST_CUT)


@inline
def rounded(c: Counts, j: int, x: float) -> float:
    """The value that a draw `x` from the density stands for. `engine.outcomes` is its twin in NumPy."""
    if not is_whole(c, j):
        return x
    nearest = np.floor(x + 0.5)
    return nearest if nearest < 0 else 0.0 if x < c.cut[j] else max(nearest, 1.0)


@inline
def upper_edge(c: Counts, j: int, value: float) -> float:
    """The x at which draws stop being rounded to the whole `value` or less."""
    return value + 0.5 if value < 0 else c.cut[j] if value == 0 else max(value + 0.5, c.cut[j])


@inline
def has_zeros(c: Counts, j: int, low: float) -> bool:
    """Whether it is a count whose least value, `low`, is 0."""
    return is_whole(c, j) and low == 0
