"""Whether a stretch of values holds a lasting change, and of what: its level, its trend or its spread.

Evidence says that a split is no accident. To be a change, it must also be large, and must have lasted.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.records import Vector
from ...kernels.runtime.simd import LANES, zeros
from ..events import LEVEL, SPREAD, TREND
from .splits import POINTS, Shapes, Split, best_splits, new_shapes, whiten
from .stretches import deviation, mean, slope_of, take_out_cycle, tame

# Nats that a line pays against a constant. Less would let a line pass for a step, which is then found later.
_SLOPE_COST, _SPREAD_SLOPE_COST = 6.0, 8.0
_DOUBT = 6.0  # Nats: see `best_splits`. On plain values, it would make a change of every passing swell.
_CLEAR = 2.0  # Nats. While a step and a bend are nearer than this, the verdict waits up to twice as long.
_PARTS, _LEAST_MOVE = 3, 0.5  # Each part of the points since a change must show this share of it.
_BEYOND = 0.75  # After a step, each part's mean must also pass this share of the earlier points,
_LOOK_BACK = 2  # which go back so many times the wait.
_EDGE, _HOLD = 3, 0.7  # A walk's last few points must keep this share of its jump, or it is a saw's tooth.
_LEAST_STEP = 1.2  # Standard deviations of the earlier points, their trend included.
_LEAST_DEPARTURE = 5.0  # Likewise, how far a bend must have led from the old line.
_LEAST_BEND = 0.5  # Of the steeper slope. A line that bends by less has kept its trend.
_LEAST_RATIO = 1.8  # Of the wider spread to the narrower.
_FEWEST_FOR_SPREAD = 15  # Points before its change. In fewer, two outliers are a spread.
_WIDE_SLACK = 3.0  # Outliers are tamed so much less for the spread, which would otherwise be tamed with them.
_SD_OF_DISTANCE = math.sqrt(math.pi / 2)  # The standard deviation of normal noise, in mean distances.
_NOISELESS = 1e-9  # Of the stretch's range. Less noise than this is rounding.
_FITTED = 2  # The first so many points of a walk's noise go into fitting its line.


class Verdict(NamedTuple):
    evidence: float  # In nats; 0 for no change.
    what: int
    at: int  # The first point after it.
    before: float  # A level, a slope for each point, or the noise's standard deviation.
    after: float


class Bench(NamedTuple):
    """Scratch space."""

    tamed: Vector  # [POINTS]
    sizes: Vector  # [POINTS] Of the noise.
    lanes: Vector  # [POINTS·8]
    shapes: Shapes


def new_bench() -> Bench:
    return Bench(zeros(POINTS), zeros(POINTS), zeros(POINTS * LANES), new_shapes())


@inline
def _no_change() -> Verdict:
    return Verdict(0.0, LEVEL, 0, 0.0, 0.0)


@inline
def _is_ripe(y: np.ndarray, split: Split, wait: int) -> bool:
    return split.evidence > 0 and len(y) - split.at >= wait


@inline
def _part(y: np.ndarray, split: Split, part: int) -> tuple[int, int]:
    since = len(y) - split.at
    return split.at + part * since // _PARTS, split.at + (part + 1) * since // _PARTS


@inline
def _look_back(split: Split, wait: int) -> int:
    return max(split.at - _LOOK_BACK * wait, 0)


@kernel
def _carried(y: np.ndarray, start: int, stop: int, at: int, slope: float) -> float:
    """The mean of y[start:stop], carried along `slope` to the point `at`."""
    return mean(y[start:stop]) - slope * ((start + stop - 1) / 2 - at)


@kernel
def _of_level(y: np.ndarray, step: Split, wait: int) -> Verdict:
    if not _is_ripe(y, step, wait):
        return _no_change()
    n, at, earlier = len(y), step.at, y[_look_back(step, wait) : step.at]
    slope = slope_of(earlier) if step.wanders and step.slope else step.slope  # A walk's is its first.
    before, after = _carried(y, max(at - wait, 0), at, at, slope), _carried(y, at, at + wait, at, slope)
    if min(abs(after - before), abs(step.size)) <= _LEAST_STEP * deviation(earlier):
        return _no_change()
    if step.wanders and (mean(y[n - _EDGE :]) - mean(y[at - 1 - _EDGE : at - 1])) / step.size < _HOLD:
        return _no_change()
    for part in range(_PARTS + 1):  # And the very last points, in case a burst has just ended.
        start, stop = _part(y, step, part) if part < _PARTS else (n - max(wait // (2 * _PARTS), 2), n)
        level, passed = _carried(y, start, stop, at, slope), 0
        for t in range(at - len(earlier), at):
            passed += (level - y[t] + slope * (t - at)) * step.size > 0
        if passed < _BEYOND * len(earlier) or (level - before) / step.size < _LEAST_MOVE:
            return _no_change()
    return Verdict(step.evidence, LEVEL, at, before, after)


@kernel
def _of_trend(y: np.ndarray, bend: Split, wait: int) -> Verdict:
    """The values must have kept leaving the old line, part after part: after a step they would not."""
    if not _is_ripe(y, bend, wait):
        return _no_change()
    before, after, since = bend.slope, bend.slope + bend.size, len(y) - bend.at
    if bend.wanders:
        before, after = slope_of(y[_look_back(bend, wait) : bend.at]), slope_of(y[bend.at - 1 :])
    size, level = abs(after - before), 0.0
    if size <= _LEAST_BEND * max(abs(before), abs(after)):
        return _no_change()
    if size * since <= _LEAST_DEPARTURE * deviation(y[: bend.at]):
        return _no_change()
    for part in range(_PARTS):
        start, stop = _part(y, bend, part)
        level, last = _carried(y, start, stop, bend.at, before), level
        if part and (level - last) / (after - before) < _LEAST_MOVE * since / _PARTS:
            return _no_change()
    return Verdict(bend.evidence, TREND, bend.at, before, after)


@kernel
def _of_spread(y: np.ndarray, noise: int, spent: int, least: int, wait: int, b: Bench) -> Verdict:
    """A step in √|e|, where e is the whitened noise. The root is near normal even if e has heavy tails."""
    roots, sizes = b.tamed[: len(y)], b.sizes[: len(y)]
    tame(y, roots, _WIDE_SLACK)
    whiten(roots, b.lanes)
    for t in range(len(y)):
        sizes[t] = abs(b.lanes[max(t, _FITTED) * LANES + noise])
        roots[t] = math.sqrt(sizes[t] + _NOISELESS)
    step, _, _ = best_splits(roots, spent, least, _SPREAD_SLOPE_COST, 0.0, b.lanes, b.shapes)
    if step.at < _FEWEST_FOR_SPREAD or not _is_ripe(y, step, wait):
        return _no_change()
    usual = mean(roots[: step.at])
    for part in range(_PARTS):
        start, stop = _part(y, step, part)
        if (mean(roots[start:stop]) - usual) / step.size < _LEAST_MOVE:
            return _no_change()
    before, after = _SD_OF_DISTANCE * mean(sizes[: step.at]), _SD_OF_DISTANCE * mean(sizes[step.at :])
    wide, narrow = (after, before) if step.size > 0 else (before, after)
    if wide <= _LEAST_RATIO * narrow + _NOISELESS:
        return _no_change()
    return Verdict(step.evidence, SPREAD, step.at, before, after)


@kernel
def judge(y: np.ndarray, least: int, wait: int, fine: bool, strict: bool, b: Bench) -> Verdict:
    """The best supported change in `y` that has `least` points before it, if it has lasted for `wait`.

    Only `fine` points, which are single values, show a spread. If `strict`, the noise is of a kind that fits
    the older half. `y` loses its cycle.
    """
    spent, tamed = take_out_cycle(y, b.lanes), b.tamed[: len(y)]
    tame(y, tamed, 1.0)
    step, bend, noise = best_splits(tamed, spent, least, _SLOPE_COST, _DOUBT * strict, b.lanes, b.shapes)
    stepped = step.evidence >= bend.evidence
    moved = _of_level(tamed, step, wait) if stepped else _no_change()
    if not moved.evidence and (not stepped or _is_ripe(y, step, wait)):
        moved = _of_trend(tamed, bend, wait)
    if not (moved.evidence or stepped or fine):  # A gradual shift: a bend fits best, but it has levelled off.
        moved = _of_level(tamed, step, wait)
    if abs(step.evidence - bend.evidence) < _CLEAR and len(y) - moved.at < 2 * wait:
        moved = _no_change()
    if not fine:
        return moved
    spread = _of_spread(y, noise, spent, least, wait, b)
    return spread if spread.evidence > max(step.evidence, bend.evidence) or not moved.evidence else moved
