"""The range of values that each slot has shown. It fences predictions in, and says which inputs are new."""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import inline, kernel
from ..runtime.records import Ints, Vector
from .scaling import Scaler, ready

# A prediction stays within 1 + 4/√values ranges of the range, and at most 1.9. Under a tail as heavy as a
# Cauchy's, one value in 2n lies beyond; under a normal's, none. So a size is never predicted to triple.
_SLACK, _EARLY_SLACK, _MOST_SLACK = 1.0, 4.0, 1.9
_USUAL_REACH = 6  # Spreads from the centre, which stand in for the range of a model that did not record it.
_NEAR = 0.5  # Spreads beyond its range within which an input is nothing new: records are set by so little.


class Extent(NamedTuple):
    """Every array has one entry for each slot of the row."""

    low: Vector
    high: Vector
    values: Ints  # How many it has been shown.


def new_extent(slots: int) -> Extent:
    return Extent(np.zeros(slots), np.zeros(slots), np.zeros(slots, np.int64))


@kernel
def extend(e: Extent, s: Scaler, i: int, value: float) -> None:
    """Stretch slot i's range over `value`."""
    if not e.values[i]:
        e.low[i], e.high[i] = ends(e, s, i) if ready(s, i) else (value, value)
    e.low[i], e.high[i], e.values[i] = min(e.low[i], value), max(e.high[i], value), e.values[i] + 1


@inline
def ends(e: Extent, s: Scaler, i: int) -> tuple[float, float]:
    """The least and the greatest value."""
    if e.values[i] or not ready(s, i):
        return e.low[i], e.high[i]
    return s.centre[i] - _USUAL_REACH * s.spread[i], s.centre[i] + _USUAL_REACH * s.spread[i]


@inline
def beyond(e: Extent, s: Scaler, i: int, value: float) -> float:
    """How far `value` lies outside the range; 0 inside it."""
    low, high = ends(e, s, i)
    return max(value - high, low - value, 0.0)


@inline
def novelty(e: Extent, s: Scaler, i: int, value: float) -> float:
    """The squared distance of an input from all that were seen, in spreads."""
    return max(beyond(e, s, i, value) / s.spread[i] - _NEAR, 0.0) ** 2


@kernel
def fence(e: Extent, s: Scaler, i: int) -> tuple[float, float]:
    """The limits of any sensible prediction. A cold slot's range says little, so its size counts as well."""
    low, high = ends(e, s, i)
    low, high = min(low, s.raw[i]), max(high, s.raw[i])
    width = high - low if ready(s, i) else max(high - low, abs(low), abs(high))
    if width == 0:
        return -math.inf, math.inf
    slack = width * min(_SLACK + _EARLY_SLACK / math.sqrt(e.values[i] + 1.0), _MOST_SLACK)
    return low - slack, high + slack
