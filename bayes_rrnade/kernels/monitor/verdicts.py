"""Whether a stretch of values holds a lasting change, and of what: its level, its trend or its spread."""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import kernel
from ..runtime.records import Vector
from ..runtime.simd import LANES, zeros
from .splits import POINTS, Split, best_splits, whiten
from .stretches import deviation, mean, take_out_cycle, tame

WHATS = ("level", "trend", "spread")
LEVEL, TREND, SPREAD = range(3)

_PARTS = 3  # Of the points since a step. Each must be on the far side, or it was a burst.
_BEYOND = 0.75  # The share of the earlier points that each part's mean must pass.
_LOOK_BACK = 2  # Those earlier points go back so many times the wait.
_LEAST_BEND = 0.5  # Of the steeper slope. A line that bends by less has kept its trend.
_LEAST_RATIO = 1.8  # Of the wider spread to the narrower.
_WIDE_SLACK = 4.0  # Outliers are tamed so much less for the spread, which would otherwise be tamed with them.
_SD_OF_DISTANCE = math.sqrt(math.pi / 2)  # The standard deviation of normal noise, in mean distances.
_NOISELESS = 1e-9  # Of the stretch's range. Less noise than this is rounding.


class Verdict(NamedTuple):
    evidence: float  # In nats; 0 for no change.
    what: int
    at: int  # The first point after it.
    before: float  # A level, a slope for each point, or the noise's standard deviation.
    after: float
    is_jump: bool = False  # A step in values that wander anyway.


class Bench(NamedTuple):
    """Scratch space."""

    tamed: Vector  # [POINTS]
    sizes: Vector  # [POINTS] Of the noise.
    lanes: Vector  # [POINTS·8]


def new_bench() -> Bench:
    return Bench(zeros(POINTS), zeros(POINTS), zeros(POINTS * LANES))


@kernel
def _mean_at(y: np.ndarray, start: int, stop: int, split: Split) -> float:
    """The mean of y[start:stop], carried along the earlier slope to the split."""
    return mean(y[start:stop]) - split.slope * ((start + stop - 1) / 2 - split.at)


@kernel
def _is_beyond(y: np.ndarray, start: int, stop: int, split: Split, wait: int) -> bool:
    """Whether y[start:stop] has moved, on average, half the way and past most points before the split."""
    level, first, passed = _mean_at(y, start, stop, split), max(split.at - _LOOK_BACK * wait, 0), 0
    for t in range(first, split.at):
        passed += (level - y[t] + split.slope * (t - split.at)) * split.size > 0
    moved = (level - _mean_at(y, max(split.at - wait, 0), split.at, split)) / split.size
    return passed >= _BEYOND * (split.at - first) and moved > _LEAST_MOVE


_LEAST_MOVE = 0.5
_LEAST_STEP = 0.9
_WALK_STEP = 2.0
_LEAST_DEPARTURE = 2.0
_FALLBACK = 1


@kernel
def _has_lasted(y: np.ndarray, step: Split, wait: int) -> bool:
    since = len(y) - step.at
    if since < wait or not step.evidence:
        return False
    for part in range(_PARTS):
        start, stop = step.at + part * since // _PARTS, step.at + (part + 1) * since // _PARTS
        if not _is_beyond(y, start, stop, step, wait):
            return False
    return _is_beyond(y, len(y) - max(wait // (2 * _PARTS), 2), len(y), step, wait)


@kernel
def _of_level(y: np.ndarray, step: Split, wait: int) -> Verdict:
    if not _has_lasted(y, step, wait):
        return Verdict(0.0, LEVEL, 0, 0.0, 0.0, False)
    before = _mean_at(y, max(step.at - wait, 0), step.at, step)
    after = _mean_at(y, step.at, step.at + wait, step)
    varied = deviation(y[max(step.at - _LOOK_BACK * wait, 0) : step.at])
    large = min(abs(after - before), abs(step.size)) > varied * (_WALK_STEP if step.wanders else _LEAST_STEP)
    return Verdict(step.evidence * large, LEVEL, step.at, before, after, step.wanders)


@kernel
def _of_trend(y: np.ndarray, bend: Split, wait: int) -> Verdict:
    """The values must have kept leaving the old line, part after part: after a step they would not."""
    since, after = len(y) - bend.at, bend.slope + bend.size
    lasted = since >= wait and bend.at >= wait // 2 and abs(bend.size) > _LEAST_BEND * max(abs(bend.slope), abs(after))
    lasted &= abs(bend.size) * since > _LEAST_DEPARTURE * deviation(y[: max(bend.at, 1)])
    level = 0.0
    for part in range(_PARTS if lasted else 0):
        start, stop = bend.at + part * since // _PARTS, bend.at + (part + 1) * since // _PARTS
        level, last = _mean_at(y, start, stop, bend), level
        lasted &= part == 0 or (level - last) / bend.size > _LEAST_MOVE * since / _PARTS
    return Verdict(bend.evidence * lasted, TREND, bend.at, bend.slope, after, False)


@kernel
def _of_spread(y: np.ndarray, noise: int, spent: int, least: int, wait: int, b: Bench) -> Verdict:
    """A step in √|e|, where e is the whitened noise. The root is near normal even if e has heavy tails."""
    n = len(y)
    tamed, sizes = b.tamed[:n], b.sizes[:n]
    tame(y, tamed, _WIDE_SLACK)
    whiten(tamed, b.lanes)
    for t in range(n):
        sizes[t] = abs(b.lanes[max(t, 2) * LANES + noise])  # The first two went into fitting the line.
        tamed[t] = math.sqrt(sizes[t] + _NOISELESS)
    step, _, _ = best_splits(tamed, spent, least, b.lanes)
    if not _has_lasted_spread(tamed, step, wait):
        return Verdict(0.0, SPREAD, 0, 0.0, 0.0, False)
    before, after = _SD_OF_DISTANCE * mean(sizes[: step.at]), _SD_OF_DISTANCE * mean(sizes[step.at :])
    large = max(before, after) > _LEAST_RATIO * min(before, after) + _NOISELESS and (after - before) * step.size > 0
    return Verdict(step.evidence * large, SPREAD, step.at, before, after, False)


@kernel
def _has_lasted_spread(y: np.ndarray, step: Split, wait: int) -> bool:
    since = len(y) - step.at
    if since < wait or not step.evidence:
        return False
    before = mean(y[: step.at])
    for part in range(_PARTS):
        start, stop = step.at + part * since // _PARTS, step.at + (part + 1) * since // _PARTS
        if (mean(y[start:stop]) - before) / step.size < _LEAST_MOVE:
            return False
    return True


@kernel
def judge(y: np.ndarray, least: int, wait: int, with_spread: bool, b: Bench) -> Verdict:
    """The best supported change in `y` that has `least` points before it, if it has lasted for `wait`."""
    spent, tamed = take_out_cycle(y, b.lanes), b.tamed[: len(y)]
    tame(y, tamed, 1.0)
    step, bend, noise = best_splits(tamed, spent, least, b.lanes)
    moved = _of_level(tamed, step, wait) if step.evidence >= bend.evidence else _of_trend(tamed, bend, wait)
    if _FALLBACK and not moved.evidence and step.evidence >= bend.evidence and len(y) - step.at >= wait:
        moved = _of_trend(tamed, bend, wait)
    if not with_spread:
        return moved
    spread = _of_spread(y, noise, spent, least, wait, b)
    return spread if spread.evidence > max(step.evidence, bend.evidence) or not moved.evidence else moved
