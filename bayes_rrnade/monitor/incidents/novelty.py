"""The incident score: how unlike its past the stream is, in all columns together.

    nearest  the distance from this row to the nearest earlier one
    stretch  that from the latest stretch of rows to the nearest earlier stretch
    jump     that from the mean of the last few rows

A distance is a root mean square over the columns, each in its own standard deviations. The second is the
left matrix profile (Yeh et al. 2016), with a fading window. The score adds the row's one-step score, smoothed
over a few rows and over a few hundred, and the share of columns that are in an incident.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.features.scaling import NEGLIGIBLE
from ...kernels.runtime.jit import kernel
from ...kernels.runtime.numerics import clamp, fill
from ...kernels.runtime.records import Ints, Matrix, Vector
from ...kernels.runtime.simd import LANES, load, minimum, smallest, splat, store
from .excursions import Excursions, is_wanted
from .normal import IGNORED, WARM_UP, earlier
from .tuning import Tuning

KEPT, _STRIDE = 256, 8  # Every eighth row is kept, of the last 2,048.
_STRETCH = 8  # Strides. Nor is a stretch compared with one that ended less long ago.
_MOST_Z = 50.0
# A z² beyond the first counts less in a column's mean and variance, and beyond the second in its jumps'.
_GUARD, _JUMP_GUARD = 9.0, 100.0
_LINGERING, _MOST_SURPRISE = 200.0, 6.0


class Moments(NamedTuple):
    mean: Vector  # [columns]
    variance: Vector


class Novelty(NamedTuple):
    seen: Ints  # [columns] Values so far.
    slow: Moments
    quick: Moments  # Of the last few values, but the variance of their jumps is a slow one too.
    smoothed: Vector  # Each column, over about two values.
    past: Matrix  # [columns, KEPT] A ring of that.
    by_lag: Vector  # [KEPT] The fading squared distance to the row so many strides earlier.
    rows: Ints  # [1], as are the rest but `work`.
    stretch: Vector
    jump: Vector  # Over about two rows.
    present: Vector  # The score's quick parts, smoothed.
    lingering: Vector
    score: Vector
    work: Vector  # [KEPT + 2] Σ z² to each row of `past`; then Σ jump², and the columns in these sums.


@kernel
def _standardise(
    m: Moments, j: int, value: float, unit: float, rates: tuple[float, float], guard: float
) -> tuple[float, float]:
    """The value's z and the scale of it. Then the mean and the variance learn it, at their `rates`."""
    scale = math.sqrt(m.variance[j] + unit * unit * rates[1]) + NEGLIGIBLE
    z = clamp((value - m.mean[j]) / scale, _MOST_Z)
    weight = guard / max(z * z, guard)
    m.mean[j] += rates[0] * math.sqrt(weight) * z * scale
    m.variance[j] += rates[1] * (weight * (z * scale) ** 2 - m.variance[j])
    return z, scale


@kernel
def add(v: Novelty, t: Tuning, e: Excursions, j: int, span: float) -> None:
    """Add the latest value of column j to the row's distances, as far as the user's rules let it count."""
    value, unit, count = earlier(e.normal, j, 0), e.normal.unit[j], v.seen[j] + 1 - IGNORED
    v.seen[j] += 1
    if count <= 1:
        v.slow.mean[j] = v.quick.mean[j] = v.smoothed[j] = value
        v.slow.variance[j] = v.quick.variance[j] = 0.0
        fill(v.past[j], value)
        return
    rate, young = 1 / min(count, t.far), _MOST_Z**2 * (count < WARM_UP)
    z, scale = _standardise(v.slow, j, value, unit, (rate, rate), max(_GUARD, young))
    rates = max(rate, 2 / t.near), rate
    jump, jump_scale = _standardise(v.quick, j, value, unit, rates, max(_JUMP_GUARD, young))
    v.smoothed[j] += (value - v.smoothed[j]) / 2
    v.work[KEPT] += jump * jump * is_wanted(e, j, span * jump * jump_scale)
    v.work[KEPT + 1] += 1
    past, sums, latest, inverse = v.past[j], v.work, v.smoothed[j], 1 / scale
    for at in range(0, KEPT if is_wanted(e, j, span * z * scale) else 0, LANES):
        apart = (load(past, at) - latest) * inverse
        store(load(sums, at) + minimum(apart * apart, splat(_MOST_Z**2)), sums, at)


@kernel
def _end_stride(v: Novelty, strides: int, columns: float) -> None:
    least = np.inf
    for lag in range(_STRETCH + 1, min(strides, KEPT) + 1):
        seen, square = strides - lag + 1, v.work[(strides - lag) % KEPT] / columns
        v.by_lag[lag - 1] += (square - v.by_lag[lag - 1]) / min(seen, _STRETCH)
        least = min(least, v.by_lag[lag - 1]) if seen >= _STRETCH else least
    v.stretch[0] = math.sqrt(least) if least < np.inf else 0.0
    for j in range(len(v.past)):
        v.past[j, strides % KEPT] = v.smoothed[j]


@kernel
def conclude(v: Novelty, t: Tuning, surprise: float, away: float) -> None:
    """Score the row, once its values are added. `away` is the share of columns that are in an incident."""
    strides, columns, jumps = (v.rows[0] + _STRIDE - 1) // _STRIDE, max(v.work[KEPT + 1], 1.0), v.work[KEPT]
    v.work[(strides - 1) % KEPT], least = np.inf, splat(np.inf)  # The latest is too near to count.
    for at in range(0, KEPT, LANES):
        least = minimum(least, load(v.work, at))
    if v.rows[0] % _STRIDE == 0:
        _end_stride(v, strides, columns)
    v.rows[0], surprise = v.rows[0] + 1, min(surprise, _MOST_SURPRISE)
    fill(v.work, 0.0)
    present = math.sqrt(smallest(least) / columns) + t.surprise_weight * surprise + t.open_weight * away
    v.present[0] += (present + t.jump_weight * math.sqrt(jumps / columns) - v.present[0]) / t.smoothing
    v.jump[0] += (math.sqrt(jumps / columns) - v.jump[0]) / 2
    v.lingering[0] += (surprise - v.lingering[0]) / _LINGERING
    slow = t.stretch_weight * math.sqrt(v.stretch[0]) + t.lingering_weight * v.lingering[0]
    v.score[0] = v.present[0] + slow
