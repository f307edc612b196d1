"""Suspects changes, from a model's residuals.

A model restarts its slowest regression on a shift. The monitor is told what is suspected, and runs the same
test on a classifier's misses.

A model that adapts hides a change within a few rows, so the residuals watched here come from a reference
that is frozen while a change is suspected. Each residual is ranked among recent ones and turned into a
normal score: the test then holds for any noise, and one outlier is one high rank and no more. Cumulative
sums of log likelihood ratios look for a move up, a move down, more spread and less spread. They run on
the column's own residual, and on its residual given the earlier columns of the row.
"""

import math
from typing import NamedTuple

import numpy as np

from .runtime.jit import inline, kernel
from .runtime.numerics import clamp, probit, uniform
from .runtime.records import Array3, Ints, Matrix
from .runtime.simd import LANES, count_less, if_equal, load, maximum, pack, put, take, zeros

DIRECTIONS = ("up", "down", "wider", "narrower")  # The last axis of `Detector.sums`.
UP, DOWN, WIDER, NARROWER, _TESTS = range(5)
OWN, GIVEN = range(2)  # A column's two residuals: on its own, and given the earlier columns of the row.

_RECENT = 256  # Residuals among which a new one is ranked. More give finer ranks, from a staler past.
_SETTLE = 48  # Rows ignored after a change or at the start: three blocks for the reference to catch up.
_LEAST = 64  # Residuals needed to rank among. Fewer would watch sooner, with coarser normal scores.
_CONFIRM = 12  # Rows to wait for the other columns' evidence, before a case is closed.
_TIE_DRAW = 1  # Which of the caller's random numbers breaks ties.

# Evidence, in nats. In an ideal test, each nat of threshold makes false reports e times rarer, and adds a
# fixed delay. Real residuals are dependent, so this is far above what independent ones would need.
_THRESHOLD = 24.0
_SUSPECTED = _THRESHOLD / 4  # Freezes the reference, early enough that it has learned little of the change.
_INVOLVED = _THRESHOLD / 2  # Once a change is established, less will do to put it down to a column.

# log N(g; μ, σ²) - log N(g; 0, 1) for each direction. Alternatives nearer to N(0, 1) would find smaller
# changes, and take longer over large ones.
_SHIFT, _SHIFT_COST = 1.3, 0.845  # μ = ±1.3 gives ±μ·g - μ²/2.
_WIDER_GAIN, _WIDER_COST = 0.375, 0.693  # σ = 2 gives (1 - 1/σ²)/2·g² - log σ.
_NARROWER_GAIN, _NARROWER_COST = 0.916, 2.625  # σ = 0.4 gives -log σ - (1/σ² - 1)/2·g².
_NARROWER_FLOOR = -3.0  # Otherwise one large residual would erase up to 15 nats of evidence for less spread.
_MOST_SCORE = 2.5  # Clips g, so that a row adds at most about 2.4 nats, and a change takes ten rows or more.


class Detector(NamedTuple):
    recent: Array3  # [columns, 2, _RECENT] A ring for each of the two residuals.
    seen: Ints  # [columns] Residuals since the last change.
    sums: Array3  # [columns, 2, 4] The cumulative sum for each residual and direction.
    began: Array3  # The row at which each sum last left zero.
    due: Ints  # [1] The row at which a suspected change falls due; 0 for none.
    reference: Matrix  # [columns, regressors] The coefficients that give the residuals.


def new_detector(columns: int, regressors: int) -> Detector:
    counts = np.zeros(columns, np.int64)
    sums = zeros(columns, 2, _TESTS), zeros(columns, 2, _TESTS)
    return Detector(
        zeros(columns, 2, _RECENT), counts, *sums, np.zeros(1, np.int64), zeros(columns, regressors)
    )


@kernel
def _strongest(sums: np.ndarray) -> tuple[float, int]:
    """The largest of `sums` [4], and its direction."""
    best = 0
    for k in range(1, len(sums)):
        best = k if sums[k] > sums[best] else best
    return sums[best], best


@inline
def _evidence(d: Detector, j: int, kind: int) -> float:
    """The largest sum on column j's `OWN` or `GIVEN` residual."""
    sums = d.sums[j, kind]
    return max(max(sums[UP], sums[DOWN]), max(sums[WIDER], sums[NARROWER]))


@kernel
def calm(d: Detector, j: int) -> bool:
    """Whether no change is suspected in column j."""
    return max(_evidence(d, j, OWN), _evidence(d, j, GIVEN)) < _SUSPECTED


@kernel
def _quantile(recent: np.ndarray, held: int, residual: float, u: float) -> float:
    """rank/(n + 1) among the first n of `recent`, n being `held` rounded down to whole vectors.

    The uniform `u` spreads the rank over ties, so that it is uniform whatever the residuals' distribution.
    """
    below, above, held = 0, 0, held - held % LANES
    for v in range(0, held, LANES):
        below += count_less(load(recent, v), residual)
        above += count_less(residual, load(recent, v))
    return (below + u * (held - above - below + 1)) / (held + 1)


@inline
def _add_evidence(d: Detector, j: int, kind: int, row: int, quantile: float) -> None:
    """In lanes, since no branch on the sums could be foreseen."""
    g, sums, began = clamp(probit(quantile), _MOST_SCORE), d.sums[j, kind], d.began[j, kind]
    ratios = pack(
        _SHIFT * g - _SHIFT_COST,
        -_SHIFT * g - _SHIFT_COST,
        _WIDER_GAIN * g * g - _WIDER_COST,
        max(_NARROWER_GAIN - _NARROWER_COST * g * g, _NARROWER_FLOOR),
    )
    put(if_equal(take(sums, 0), 0.0, float(row), take(began, 0)), began, 0)
    put(maximum(take(sums, 0) + ratios, 0.0), sums, 0)


@kernel
def watch(d: Detector, j: int, row: int, own: float, given: float, random: int) -> None:
    """One step of Page's CUSUM on column j's two residuals, or with NaN as `given` only on its own.

        S ← max(S + log p₁(g) - log p₀(g), 0)

    g is the residual's normal score, p₀ is N(0, 1), and each direction has its p₁. A case falls due when
    an S passes the threshold plus log(columns), which allows for testing them all. While a change is
    suspected, residuals do not join those that are ranked among.
    """
    held, u = d.seen[j] - _SETTLE, uniform(random, _TIE_DRAW)
    if held >= _LEAST:
        quantile = _quantile(d.recent[j, OWN], min(held, _RECENT), own, u)
        if not math.isnan(given):  # Between the two steps for `own`, so that the processor overlaps them.
            _add_evidence(d, j, GIVEN, row, _quantile(d.recent[j, GIVEN], min(held, _RECENT), given, u))
        _add_evidence(d, j, OWN, row, quantile)
        evidence = (
            max(_evidence(d, j, OWN), 0.0 if math.isnan(given) else _evidence(d, j, GIVEN)) - _THRESHOLD
        )
        if evidence > 0 and not d.due[0] and evidence > math.log(len(d.seen)):
            d.due[0] = row + _CONFIRM
    if calm(d, j):
        if held >= 0:
            d.recent[j, OWN, held % _RECENT], d.recent[j, GIVEN, held % _RECENT] = own, given
        d.seen[j] += 1


@kernel
def start_afresh(d: Detector, j: int) -> None:
    """Drop column j's evidence and its past residuals."""
    d.seen[j] = 0
    for k in range(_TESTS):
        d.sums[j, OWN, k] = d.sums[j, GIVEN, k] = 0.0


@kernel
def dismiss(d: Detector, j: int) -> None:
    """Drop what is established on column j's own residual. Unlike `start_afresh`, it goes on watching."""
    for k in range(_TESTS):
        if d.sums[j, OWN, k] > _THRESHOLD:
            d.sums[j, OWN, k] = 0.0


@kernel
def settle(d: Detector, j: int, row: int) -> None:
    """Column j has left its range for good: what is suspected is due now, since its residuals start anew."""
    evidence, direction = _strongest(d.sums[j, OWN])
    if evidence > _INVOLVED:
        d.sums[j, OWN, direction], d.due[0] = max(evidence, _THRESHOLD + 1), row


@kernel
def has_shifted(d: Detector, j: int, row: int) -> bool:
    """Whether the case that is due at this row is of a move up or down in column j."""
    return is_due(d, row) and max(d.sums[j, OWN, UP], d.sums[j, OWN, DOWN]) > _THRESHOLD


@inline
def is_watching(d: Detector, j: int) -> bool:
    """Whether column j has residuals enough to rank among."""
    return d.seen[j] - _SETTLE >= _LEAST


@inline
def is_due(d: Detector, row: int) -> bool:
    return 0 < d.due[0] <= row


@kernel
def is_established(d: Detector, j: int, kind: int) -> bool:
    return _evidence(d, j, kind) > _THRESHOLD


@kernel
def has_changed_alone(d: Detector, j: int) -> bool:
    return _evidence(d, j, OWN) > _INVOLVED


@kernel
def are_usual_alone(d: Detector) -> bool:
    """Whether no column's own residual has changed, so that only their relations can have."""
    own = 0.0
    for j in range(len(d.seen)):
        own = max(own, _evidence(d, j, OWN))
    return own <= _INVOLVED


@kernel
def suspicion(d: Detector, j: int, kind: int) -> tuple[float, int]:
    """The largest sum on a residual of column j, and the row at which it began."""
    evidence, direction = _strongest(d.sums[j, kind])
    return evidence, int(d.began[j, kind, direction])


@kernel
def usual_residual(d: Detector, j: int) -> float:
    """The mean of column j's own residuals from before the suspicion."""
    held, mass = min(d.seen[j] - _SETTLE, _RECENT), 0.0
    for t in range(held):
        mass += d.recent[j, OWN, t]
    return mass / held


@kernel
def conclude(d: Detector) -> None:
    """Close the case that is due. If the suspicion still holds, the suspected columns' tests start afresh."""
    d.due[0], holds = 0, False
    for j in range(len(d.seen)):
        holds |= is_established(d, j, OWN) or is_established(d, j, GIVEN)
    for j in range(len(d.seen) if holds else 0):
        if not calm(d, j):
            start_afresh(d, j)
