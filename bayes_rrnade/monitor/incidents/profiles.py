"""A column's seasonal profile: its mean and its spread at each time of each cycle."""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.features.clock import ROUNDING
from ...kernels.features.scaling import NEGLIGIBLE
from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.numerics import clamp, fill
from ...kernels.runtime.records import Array3, Ints, Singles3, Vector

BINS = 96  # Quarter hours of a day.
_FEWEST_LAPS, _MEMORY_LAPS = 1.99, 14  # A bin is used after two visits, and remembers at least the second.
_HUBER = 4.0  # Spreads. An ordinary value counts as no further from its bin's mean.


class Place(NamedTuple):
    """Where a row lies in each cycle. All are [cycles]."""

    turn: Vector  # From 0 to 1; NaN for a cycle that is not in use.
    period: Vector  # In rows.
    phases: Ints


class Profiles(NamedTuple):
    mean: Array3  # [columns, cycles, BINS]
    spread: Array3  # The mean absolute deviation.
    laps: Singles3  # The visits that they rest on.


class Usual(NamedTuple):
    """What the profiles say of one value. All NaN while they know nothing of its time."""

    mean: float  # By the cycle that explains the value best.
    z: float  # The value's distance from the means of that bin and its neighbours, in spreads.
    low: float  # The lowest and highest mean of any cycle, in this bin or the next on either side.
    high: float


@inline
def _bins(place: Place, cycle: int) -> tuple[int, int]:
    """The row's bin, and how many the cycle has."""
    bins = min(place.phases[cycle], BINS)
    return int((place.turn[cycle] + ROUNDING / place.phases[cycle]) * bins) % bins, bins


@inline
def _deviation(value: float, mean: float, offset: float) -> float:
    """value - mean, but a fall towards zero counts by its ratio: 0 is further from 100 than 200 is."""
    if 0 <= value < mean:
        return (mean + offset) * math.log((value + offset) / (mean + offset))
    return value - mean


@kernel
def look_up(p: Profiles, j: int, place: Place, value: float, unit: float) -> Usual:
    """`unit` is the column's usual move. It stands in for the spread of a bin that has seen little."""
    mean = z = low = high = np.nan
    for cycle, turn in enumerate(place.turn):
        if math.isnan(turn):
            continue
        (at, bins), means, laps = _bins(place, cycle), p.mean[j, cycle], p.laps[j, cycle]
        if laps[at] < _FEWEST_LAPS:
            continue
        spread = unit * bins / (laps[at] * place.period[cycle]) + NEGLIGIBLE
        lowest = highest = means[at]
        for near in (at - 1 if at else bins - 1, at, at + 1 if at + 1 < bins else 0):
            near = near if laps[near] else at
            lowest, highest = min(lowest, means[near]), max(highest, means[near])
            spread += p.spread[j, cycle, near] / 3
        low, high = low if low < lowest else lowest, high if high > highest else highest
        distance = _deviation(value, min(max(value, lowest), highest), unit / 4 + NEGLIGIBLE) / spread
        if not abs(distance) >= abs(z):
            mean, z = means[at], distance
    return Usual(mean, z, low, high)


@kernel
def learn(
    p: Profiles, j: int, place: Place, value: float, unit: float, away: bool, habitual: bool, memory: float
) -> None:
    """A bin in use learns no value that is `away`, unless it is `habitual`: that counts in full.

    A short cycle remembers as many laps as there are in `memory` rows.
    """
    for cycle, turn in enumerate(place.turn):
        if math.isnan(turn):
            continue
        (at, bins), means, spreads = _bins(place, cycle), p.mean[j, cycle], p.spread[j, cycle]
        laps, share = p.laps[j, cycle, at], min(bins / place.period[cycle], 1.0)
        if not laps:
            means[at], spreads[at] = value, 0.0
        step = value - means[at]
        if laps >= _FEWEST_LAPS and not habitual:
            if away:
                continue
            step = clamp(step, _HUBER * (spreads[at] + unit))
        rate, p.laps[j, cycle, at] = (
            share / min(laps + share, max(_MEMORY_LAPS, memory / place.period[cycle])),
            laps + share,
        )
        means[at] += rate * step
        spreads[at] += rate * (abs(step) - spreads[at])


@kernel
def forget(p: Profiles, j: int) -> None:
    for laps in p.laps[j]:
        fill(laps, 0.0)
