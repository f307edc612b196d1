"""Finds lasting changes, and the columns that they are in.

A model that adapts hides a change within a few rows, so the residuals watched here come from a reference
that is frozen while a change is suspected. Each residual is ranked among recent ones and turned into a
normal score: the test then holds for any noise, and one outlier is one high rank and no more. Cumulative
sums of log likelihood ratios look for a move up, a move down, more spread and less spread. They run on
the column's own residual, and on its residual given the earlier columns of the row.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import kernel
from ..runtime.numerics import clamp, probit, uniform
from ..runtime.records import Array3, Ints, Matrix
from ..runtime.simd import LANES, count_less, load, zeros
from .alerts import CHANGE, Events, announce

DIRECTIONS = ("up", "down", "wider", "narrower")
_RECENT = 256  # Residuals among which a new one is ranked.
_SETTLE = 48  # Rows ignored after a change or at the start, while the reference catches up.
_LEAST = 64  # Residuals needed to rank among.
_THRESHOLD = 24.0  # Nats.
_CONFIRM = 12  # Rows to wait for the other columns' evidence before reporting.


class Detector(NamedTuple):
    recent: Array3  # [columns, 2, _RECENT]
    seen: Ints  # [columns] Residuals since the last change.
    sums: Array3  # [columns, 2, 4]
    began: Array3  # The row at which each sum last left zero.
    due: Ints  # The row at which a suspected change will be reported; 0 for none.
    reference: Matrix  # [columns, regressors] The coefficients that give the residuals.


def new_detector(columns: int, regressors: int) -> Detector:
    counts = np.zeros(columns, np.int64)
    sums = zeros(columns, 2, 4), zeros(columns, 2, 4)
    return Detector(
        zeros(columns, 2, _RECENT), counts, *sums, np.zeros(1, np.int64), zeros(columns, regressors)
    )


@kernel
def _strongest(sums: np.ndarray) -> tuple[float, int]:
    best = 0
    for k in range(1, len(sums)):
        best = k if sums[k] > sums[best] else best
    return sums[best], best


@kernel
def calm(d: Detector, j: int) -> bool:
    return max(_strongest(d.sums[j, 0])[0], _strongest(d.sums[j, 1])[0]) < _THRESHOLD / 4


@kernel
def _normal_score(recent: np.ndarray, held: int, residual: float, u: float) -> float:
    below, above, held = 0, 0, held - held % LANES
    for v in range(0, held, LANES):
        below += count_less(load(recent, v), residual)
        above += count_less(residual, load(recent, v))
    rank = below + u * (held - above - below + 1)
    return clamp(probit(rank / (held + 1)), 2.5)


@kernel
def watch(d: Detector, j: int, row: int, own: float, given: float, random: int) -> None:
    """Take column j's two residuals, or with NaN as `given` only its own."""
    held = d.seen[j] - _SETTLE
    for kind in range(0 if held < _LEAST else 1 if math.isnan(given) else 2):
        g = _normal_score(d.recent[j, kind], min(held, _RECENT), given if kind else own, uniform(random, 1))
        # Against N(±1.3, 1), N(0, 2²) and N(0, 0.4²).
        ratios = (1.3 * g - 0.845, -1.3 * g - 0.845, 0.375 * g * g - 0.693, max(0.916 - 2.625 * g * g, -3.0))
        for k in range(4):
            if d.sums[j, kind, k] == 0:
                d.began[j, kind, k] = row
            d.sums[j, kind, k] = max(d.sums[j, kind, k] + ratios[k], 0.0)
            evidence = d.sums[j, kind, k] - _THRESHOLD
            if evidence > 0 and not d.due[0] and evidence > math.log(len(d.seen)):
                d.due[0] = row + _CONFIRM
    if calm(d, j):
        if held >= 0:
            d.recent[j, 0, held % _RECENT], d.recent[j, 1, held % _RECENT] = own, given
        d.seen[j] += 1


@kernel
def start_afresh(d: Detector, j: int) -> None:
    d.seen[j] = 0
    for k in range(4):
        d.sums[j, 0, k] = d.sums[j, 1, k] = 0.0


@kernel
def report_change(d: Detector, events: Events, row: int) -> None:
    """If a suspected change is due and still holds, announce its columns and start their tests afresh.

    A column whose own residual changed is named before, and in place of, those that only follow it.
    """
    if not d.due[0] or row < d.due[0]:
        return
    d.due[0] = 0
    own = given = 0.0
    for j in range(len(d.seen)):
        own, given = max(own, _strongest(d.sums[j, 0])[0]), max(given, _strongest(d.sums[j, 1])[0])
    kind, most = (0, own) if own > _THRESHOLD / 2 else (1, given)
    for j in range(len(d.seen) if max(own, given) > _THRESHOLD else 0):
        evidence, direction = _strongest(d.sums[j, kind])
        if evidence > max(_THRESHOLD / 2, 0.4 * most):
            announce(events, row, CHANGE, j, evidence, int(d.began[j, kind, direction]), float(direction))
        if not calm(d, j):
            start_afresh(d, j)
