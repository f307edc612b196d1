"""A classifier's changes: the mean probability that it withholds from the true label, its *miss*, has moved.

The cumulative sums see only ranks. Where nearly every label is foreseen, ranks move while the misses stay
next to nothing, so a report also needs a move that matters.
"""

import math
from typing import NamedTuple

import numpy as np

from ..kernels import cusum
from ..kernels.classifier.scored import ScoredLabels
from ..kernels.cusum import DOWN, OWN, UP, Detector
from ..kernels.runtime import stages, subnormals
from ..kernels.runtime.jit import entry, kernel
from ..kernels.runtime.numerics import FOR_TIES, key, uniform
from ..kernels.runtime.records import Vector, view
from .events import CHANGE, LEVEL, Events, announce, is_crowded, new_events

_WATCHED = 0  # The detector's only column.
_LEAST_MOVE, _LEAST_ERRORS = 0.05, 2.0  # Of the mean miss: in probability, and in its standard errors.
_BLUR, _BLUR_DRAW = 0.01, 0  # Misses closer than this rank at random. `cusum.watch` takes the next draw.
_LEARNING = 1000  # Rows. Until then, fewer misses are the model's own progress.


class Misses(NamedTuple):
    scored: ScoredLabels
    events: Events
    seed: int
    detector: Detector
    labels: Vector  # [1] Since a change has been suspected: their number,
    total: Vector  # the sum of their misses,
    squares: Vector  # and that of the squares.
    best: Vector  # [1] The lowest mean from which a rise was reported, or NaN.


def new_misses(scored: ScoredLabels, seed: int) -> Misses:
    sums = np.zeros(1), np.zeros(1), np.zeros(1)
    return Misses(scored, new_events(1), seed, cusum.new_detector(1, 0), *sums, np.full(1, np.nan))


@kernel
def _report(m: Misses, row: int) -> bool:
    """Whether the misses have moved. A fall is news only below where they rose from: until then, the model
    is recovering.
    """
    before, after = 1 + cusum.usual_residual(m.detector, _WATCHED), m.total[0] / m.labels[0]
    error = math.sqrt(max(m.squares[0] / m.labels[0] - after * after, 0.0) / m.labels[0])
    if not abs(after - before) > max(_LEAST_MOVE, _LEAST_ERRORS * error):
        return False
    if after > before:
        m.best[0] = m.best[0] if m.best[0] < before else before
    elif row < _LEARNING or after > m.best[0] - _LEAST_MOVE:
        return True
    evidence, since = cusum.suspicion(m.detector, _WATCHED, OWN)
    direction = float(UP if after > before else DOWN)
    announce(
        m.events, row, CHANGE, _WATCHED, (evidence, float(since), direction, after, before, float(LEVEL))
    )
    return True


@kernel
def _observe(m: Misses, row: int, proba: float) -> None:
    """Take in the probability that was given to the label of `row`."""
    d, miss, random = m.detector, 1 - proba, key(key(m.seed, FOR_TIES), row)
    blur = _BLUR * (uniform(random, _BLUR_DRAW) - 0.5)
    cusum.watch(d, _WATCHED, row, blur - proba, np.nan, random)
    if cusum.calm(d, _WATCHED) and not d.sums[_WATCHED, OWN, UP]:
        m.labels[0] = m.total[0] = m.squares[0] = 0.0
    else:
        m.labels[0] += 1
        m.total[0] += miss
        m.squares[0] += miss * miss
    if cusum.is_due(d, row):
        if cusum.is_established(d, _WATCHED, OWN) and not _report(m, row):
            cusum.dismiss(d, _WATCHED)
        cusum.conclude(d)


@entry("int64(int64, int64, int64, float64[:, ::1])")
def watch(address: int, todo: int, first: int, out: np.ndarray) -> int:
    """As `rows.watch`, for a pinned `Misses`."""
    m, mode, i = view(Misses, address), subnormals.flush(), first
    while i < len(out) and not is_crowded(m.events):
        if todo & stages.LEARN and m.scored.labelled[i]:
            _observe(m, m.scored.row[i], m.scored.proba[i])
        i += 1
    subnormals.restore(mode)
    return i
