"""What a column habitually does at each time of its cycles: the band that it fills, lap after lap.

A cycle is cut into bins. A bin's edge is the median of itself and the extremes of the last two visits, so it
moves only when two laps in a row agree. It is *sure* as far as a third lap bears it out, since two faults
may fall at the same time by chance. So a nightly job is a habit after three nights.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.numerics import fill
from ...kernels.runtime.records import Array3, Array4, Ints

BINS = 96  # Quarter hours of a day. More would follow sharper habits, and cost 48 bytes a column and cycle.
_MOST_OF_A_LAP = 0.75
HIGH, LOW, _LAST_HIGH, _LAST_LOW, _SURE_HIGH, _SURE_LOW, EDGES = range(7)  # The last axis of `Bands.edges`.
_BIN, _BINS = 2, 3  # The last axis of `Bands.visits`, after `HIGH` and `LOW`. `_BIN` counts from 1.


class Bands(NamedTuple):
    edges: Array4  # [columns, cycles, BINS, 6] NaN where unknown.
    visits: Array3  # [columns, cycles, 4] The extremes of the visit under way, its bin, and the cycle's bins.


class Place(NamedTuple):
    """Where a row lies in each cycle."""

    bin: Ints  # [cycles] -1 for a cycle that is not in use.
    phases: Ints  # [cycles] As the clock has them.
    rows: Ints  # [cycles] In a lap.


def new_bands(columns: int, cycles: int) -> Bands:
    return Bands(np.full((columns, cycles, BINS, EDGES), np.nan), np.zeros((columns, cycles, 4)))


def new_place(cycles: int) -> Place:
    return Place(*(np.zeros(cycles, np.int64) for _ in Place._fields))


@kernel
def forget(b: Bands, j: int, cycle: int) -> None:
    fill(b.visits[j, cycle], 0.0)
    for at in range(BINS):
        fill(b.edges[j, cycle, at], np.nan)


@inline
def _agreed(edge: float, last: float, new: float, inner: float) -> float:
    """The median of three, or the `inner` of the two visits while there is no edge."""
    return inner if math.isnan(edge) else max(min(last, new), min(max(last, new), edge))


@kernel
def _end_visit(band: np.ndarray, high: float, low: float) -> None:
    last_high, last_low = band[_LAST_HIGH], band[_LAST_LOW]
    if not math.isnan(band[HIGH]):
        sure_high, sure_low = min(band[HIGH], high), max(band[LOW], low)
        band[_SURE_HIGH] = band[_SURE_HIGH] if band[_SURE_HIGH] > sure_high else sure_high
        band[_SURE_LOW] = band[_SURE_LOW] if band[_SURE_LOW] < sure_low else sure_low
    if not math.isnan(last_high):
        band[HIGH] = _agreed(band[HIGH], last_high, high, min(last_high, high))
        band[LOW] = _agreed(band[LOW], last_low, low, max(last_low, low))
    if not math.isnan(band[_SURE_HIGH]):
        band[_SURE_HIGH], band[_SURE_LOW] = min(band[_SURE_HIGH], band[HIGH]), max(band[_SURE_LOW], band[LOW])
    band[_LAST_HIGH], band[_LAST_LOW] = high, low


@kernel
def note(b: Bands, j: int, place: Place, value: float, away_for: float) -> None:
    """Add a value to the visits under way. A bin's band knows nothing of its present visit.

    An excursion, now `away_for` rows long, counts for less than one lap, or it would confirm itself.
    """
    for cycle in range(len(place.bin)):
        visit, at = b.visits[j, cycle], place.bin[cycle]
        if at < 0 or away_for > _MOST_OF_A_LAP * place.rows[cycle]:
            continue
        if visit[_BINS] != place.phases[cycle]:
            forget(b, j, cycle)
            visit[_BINS] = place.phases[cycle]
        if visit[_BIN] != at + 1:
            if visit[_BIN]:
                _end_visit(b.edges[j, cycle, int(visit[_BIN]) - 1], visit[HIGH], visit[LOW])
            visit[HIGH], visit[LOW], visit[_BIN] = value, value, at + 1
        visit[HIGH], visit[LOW] = max(visit[HIGH], value), min(visit[LOW], value)


@kernel
def nearest(b: Bands, j: int, place: Place, value: float) -> tuple[float, float]:
    """The signed distance of `value` from the nearest cycle's band, and that band's middle; NaN for none."""
    distance = middle = np.nan
    for cycle in range(len(place.bin)):
        if place.bin[cycle] >= 0:
            one, other = b.edges[j, cycle, place.bin[cycle], HIGH], b.edges[j, cycle, place.bin[cycle], LOW]
            outside = value - min(max(value, min(one, other)), max(one, other))
            if not (math.isnan(one) or abs(outside) >= abs(distance)):
                distance, middle = outside, 0.5 * (one + other)
    return distance, middle


@kernel
def around(b: Bands, j: int, place: Place, cycle: int) -> tuple[float, float]:
    """The sure edges of the row's bin and both neighbours, since jobs start late; NaN while unknown."""
    at, bins = place.bin[cycle], min(place.phases[cycle], BINS)
    if at < 0 or math.isnan(b.edges[j, cycle, at, _SURE_HIGH]):
        return np.nan, np.nan
    high, low = -np.inf, np.inf
    for other in (at - 1 if at else bins - 1, at, at + 1 if at + 1 < bins else 0):
        for edge in (_SURE_HIGH, _SURE_LOW):
            value = b.edges[j, cycle, other, edge]
            high, low = value if value > high else high, value if value < low else low
    return high, low
