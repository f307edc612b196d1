"""Whether a segment holds a change of level, trend or spread: a split that is likely and lasting."""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.simd import LANES, put, sqrt, take
from ..events import LEVEL, SPREAD, TREND
from .splits import BEND, STEP, best_split, fit, rise
from .windows import POINTS, deviation, mean, mean_move

_NOISELESS = 1e-7  # Of the window's range. Less noise than this is rounding.
_SD_OF_DISTANCE = math.sqrt(math.pi / 2)  # The standard deviation of normal noise, in mean distances.


class Tuning(NamedTuple):
    """The constants that were chosen on data. `experiments.changes` varies them."""

    threshold: float = 5.5  # Nats, to which the log of the number of values seen is added.
    line_cost: float = 7.0  # Nats. Less would let a line pass for a step, which is then found later.
    # Noise is taken to fade within 1/memory of the rows so far, so a short series' turns are changes.
    memory: float = 40.0
    resolution: float = 0.33  # Of a short series' standard deviation: finer detail counts as noise.
    restless: float = 3.0  # Nats for each recent report, once there are many values: some never keep still.
    least_wait: int = 10  # Points for which a change must last.
    outlier: float = 3.0  # Mean moves, or standard errors, past which a value or a mean is no noise.
    alike: float = 2 / 3  # An earlier move of this share of a change's size is a precedent for it.


class Demands(NamedTuple):
    """What a change needs in the segment at hand."""

    threshold: float  # Nats.
    wait: int  # Points on either side.
    points: float  # Those of the segment, less what was fitted to them already.
    seen: int  # Values of the stream so far.
    scale: float  # The standard deviation of the segment, with its cycle.


class Verdict(NamedTuple):
    evidence: float  # In nats.
    is_change: bool
    what: int
    shape: int
    at: int  # The first point after it.
    before: float  # A level, a slope for each point, or the noise's standard deviation.
    after: float


@inline
def no_change(evidence: float) -> Verdict:
    return Verdict(evidence, False, LEVEL, STEP, 0, 0.0, 0.0)


@kernel
def _has_lasted(misfit: np.ndarray, at: int, shape: int, size: float, wait: int, outlier: float) -> bool:
    """Whether the running mean keeps within half a step of the fit, before the split and since: a burst's
    does not. Of a bend, the latest mean must have come half of the way.
    """
    n, width = len(misfit), max(wait // 4, 1)
    if shape == BEND:
        return mean(misfit[n - width :]) / size > -rise(n - 1 - width // 2, at, shape) / 2
    limit = abs(size) / 2 + outlier * mean_move(misfit, np.inf) / math.sqrt(width)
    for start in range(max(at - 2 * wait, 0), n - width + 1):
        if abs(mean(misfit[start : start + width])) > limit:
            return False
    return True


@kernel
def _judge(y: np.ndarray, floor: float, d: Demands, u: Tuning, misfit: np.ndarray) -> Verdict:
    split = best_split(y, math.exp(-u.memory / d.seen), floor + _NOISELESS**2, u.line_cost)
    evidence, at, shape, n = d.points * split.evidence, split.at, split.shape, len(y)
    if not (evidence > d.threshold and min(at, n - at) >= d.wait):
        return no_change(evidence)
    f = fit(y, at, shape)
    for t in range(n):
        misfit[t] = y[t] - f.level - f.slope * (t - at + 1) - f.size * rise(t, at, shape)
    what, before = (TREND, f.slope) if shape == BEND else (LEVEL, f.level)
    lasting = _has_lasted(misfit[:n], at, shape, f.size, d.wait, u.outlier)
    return Verdict(evidence, lasting, what, shape, at, before, before + f.size)


@kernel
def of_mean(y: np.ndarray, d: Demands, u: Tuning, spare: np.ndarray) -> Verdict:
    return _judge(y, (u.resolution * d.scale) ** 2 * math.sqrt(min(POINTS / d.seen, 1.0)), d, u, spare)


@kernel
def of_spread(y: np.ndarray, clipped: np.ndarray, d: Demands, u: Tuning, spare: np.ndarray) -> Verdict:
    """A step in √|e|, where e is the AR(1) noise of `y`. The root is near normal even if e has heavy tails.

    The noise's persistence and centre come from the `clipped` values. Overwrites both.
    """
    n, centre = len(y), mean(clipped)
    for t in range(n - 1):
        spare[t] = (clipped[t + 1] - centre) * (clipped[t] - centre)
    phi = (n - 1) * mean(spare[: n - 1]) / (n * deviation(clipped) ** 2 + _NOISELESS**2)
    drift, roots = mean(clipped[1:]) - phi * mean(clipped[: n - 1]), clipped
    for t in range(n - 1):
        spare[t + 1] = abs(y[t + 1] - phi * y[t] - drift)
    spare[0] = spare[1]
    for t in range(0, n, LANES):
        put(take(spare, t), y, t)
        put(sqrt(take(spare[:n], t) + _NOISELESS), roots, t)
    most = mean(roots) + u.outlier * deviation(roots)
    for t in range(n):
        roots[t] = min(roots[t], most)
    v = _judge(roots, 0.0, d, u, spare)
    if not v.is_change or v.shape != STEP:
        return no_change(0.0)
    before, after = _SD_OF_DISTANCE * mean(y[: v.at]), _SD_OF_DISTANCE * mean(y[v.at :])
    return Verdict(v.evidence, True, SPREAD, STEP, v.at, before, after)
