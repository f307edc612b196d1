"""A classifier's changes: the mean probability that it withholds from the true label, its *miss*, has moved.

The cumulative sums see only ranks. Where nearly every label is foreseen, ranks move while the misses stay
next to nothing, so a report also needs a move that matters.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import kernel
from ..runtime.records import Vector
from . import changes
from .alerts import CHANGE, Events, annotate, announce
from .changes import DOWN, OWN, UP, Detector
from .verdicts import LEVEL

_WATCHED = 0  # The detector's only column.
_LEAST_MOVE, _LEAST_ERRORS = 0.05, 2.0  # Of the mean miss: in probability, and in its standard errors.
_LEARNING = 1000  # Rows. Until then, fewer misses are the model's own progress.
_COUNT, _SUM, _SQUARES, _BEST = range(4)


class Misses(NamedTuple):
    # The count, sum and squares of those since a change has been suspected, and the lowest mean
    # from which a rise was reported, or NaN.
    tally: Vector


def new_misses() -> Misses:
    return Misses(np.array([0.0, 0.0, 0.0, np.nan]))


@kernel
def _report(tally: np.ndarray, d: Detector, events: Events, row: int) -> None:
    """A fall is news only below where the misses rose from: until then, the model is recovering."""
    before, after = 1 + changes.usual_residual(d, _WATCHED), tally[_SUM] / tally[_COUNT]
    error = math.sqrt(max(tally[_SQUARES] / tally[_COUNT] - after * after, 0.0) / tally[_COUNT])
    if not abs(after - before) > max(_LEAST_MOVE, _LEAST_ERRORS * error):
        return
    if after > before:
        tally[_BEST] = tally[_BEST] if tally[_BEST] < before else before
    elif row < _LEARNING or after > tally[_BEST] - _LEAST_MOVE:
        return
    evidence, since = changes.suspicion(d, _WATCHED, OWN)
    announce(events, row, CHANGE, _WATCHED, evidence, since, float(UP if after > before else DOWN))
    annotate(events, after, before, float(LEVEL))


@kernel
def watch_label(m: Misses, d: Detector, events: Events, row: int, proba: float, random: int) -> None:
    """Take in the probability that was given to the label of `row`."""
    tally, miss = m.tally, 1 - proba
    changes.watch(d, _WATCHED, row, -proba, np.nan, random)
    if changes.calm(d, _WATCHED) and not d.sums[_WATCHED, OWN, UP]:
        tally[_COUNT] = tally[_SUM] = tally[_SQUARES] = 0.0
    else:
        tally[_COUNT] += 1
        tally[_SUM] += miss
        tally[_SQUARES] += miss * miss
    if changes.is_due(d, row):
        if changes.is_established(d, _WATCHED, OWN):
            _report(tally, d, events, row)
        changes.conclude(d)
