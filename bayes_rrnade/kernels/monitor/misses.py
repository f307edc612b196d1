"""A classifier's changes: the mean probability that it withholds from the true label, its *miss*, has moved.

The cumulative sums see only ranks. Where nearly every label is foreseen, ranks move while the misses stay
next to nothing, so a report also needs a move that matters.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import kernel
from ..runtime.numerics import uniform
from ..runtime.records import Vector
from . import changes
from .alerts import CHANGE, Events, annotate, announce
from .changes import DOWN, OWN, UP, Detector
from .verdicts import LEVEL

_WATCHED = 0  # The detector's only column.
_LEAST_MOVE, _LEAST_ERRORS = 0.05, 2.0  # Of the mean miss: in probability, and in its standard errors.
_BLUR, _BLUR_DRAW = 0.01, 0  # Misses closer than this rank at random. `changes.watch` takes the next draw.
_LEARNING = 1000  # Rows. Until then, fewer misses are the model's own progress.
_COUNT, _SUM, _SQUARES, _BEST = range(4)


class Misses(NamedTuple):
    # The count, sum and squares of those since a change has been suspected, and the lowest mean
    # from which a rise was reported, or NaN.
    tally: Vector


def new_misses() -> Misses:
    return Misses(np.array([0.0, 0.0, 0.0, np.nan]))


@kernel
def _report(tally: np.ndarray, d: Detector, events: Events, row: int) -> bool:
    """Whether the misses have moved. A fall is news only below where they rose from: until then, the model
    is recovering.
    """
    before, after = 1 + changes.usual_residual(d, _WATCHED), tally[_SUM] / tally[_COUNT]
    error = math.sqrt(max(tally[_SQUARES] / tally[_COUNT] - after * after, 0.0) / tally[_COUNT])
    if not abs(after - before) > max(_LEAST_MOVE, _LEAST_ERRORS * error):
        return False
    if after > before:
        tally[_BEST] = tally[_BEST] if tally[_BEST] < before else before
    elif row < _LEARNING or after > tally[_BEST] - _LEAST_MOVE:
        return True
    evidence, since = changes.suspicion(d, _WATCHED, OWN)
    announce(events, row, CHANGE, _WATCHED, evidence, since, float(UP if after > before else DOWN))
    annotate(events, after, before, float(LEVEL))
    return True


@kernel
def watch_label(m: Misses, d: Detector, events: Events, row: int, proba: float, random: int) -> None:
    """Take in the probability that was given to the label of `row`."""
    tally, miss = m.tally, 1 - proba
    blur = _BLUR * (uniform(random, _BLUR_DRAW) - 0.5)
    changes.watch(d, _WATCHED, row, blur - proba, np.nan, random)
    if changes.calm(d, _WATCHED) and not d.sums[_WATCHED, OWN, UP]:
        tally[_COUNT] = tally[_SUM] = tally[_SQUARES] = 0.0
    else:
        tally[_COUNT] += 1
        tally[_SUM] += miss
        tally[_SQUARES] += miss * miss
    if changes.is_due(d, row):
        if changes.is_established(d, _WATCHED, OWN) and not _report(tally, d, events, row):
            changes.dismiss(d, _WATCHED)
        changes.conclude(d)
