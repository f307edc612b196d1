"""One segment against two: where a window is best split by a step or a bend, and what the two sides are.

Unsplit, the values are a constant or a line, plus AR(1) noise. What looks like a step in white noise is
everyday in a random walk, so each of the eight lanes has one persistence φ, and either side of the comparison
takes the one that suits it best. The fits are least squares on zₜ = yₜ - φ·yₜ₋₁ (Cochrane and Orcutt 1949).
There a step at k is 1 at k and 1 - φ after it, and a bend at k is the sum of the steps from k on, so one
backward pass tries every split.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.simd import LANES, Lanes, if_equal, if_less, largest, load, minimum, smallest, splat
from .windows import mean

STEP, STEP_ON_LINE, BEND = range(3)
PERSISTENCES = 1 - np.linspace(1, 0, LANES) ** 1.5  # Each lane's φ, as a share of the highest.


class Split(NamedTuple):
    evidence: float  # The log likelihood ratio to the unsplit values, for each point.
    at: int  # The first point of the second part.
    shape: int


class Fit(NamedTuple):
    """Of a split, by ordinary least squares."""

    level: float  # At the last point before it.
    slope: float  # Before it, for each point.
    size: float  # Of the step, or of the slope's change.
    explained: float  # The share that it takes of the unsplit squares.


@inline
def _keep_least(best: tuple[Lanes, Lanes], squares: Lanes, k: int) -> tuple[Lanes, Lanes]:
    return minimum(best[0], squares), if_less(squares, best[0], float(k), best[1])


@inline
def _least(best: tuple[Lanes, Lanes]) -> tuple[float, int]:
    squares = smallest(best[0])
    return squares, int(largest(if_equal(best[0], squares, best[1], 0.0)))


@kernel
def best_split(y: np.ndarray, persistence: float, floor: float, cost: float) -> Split:
    """The likeliest split, with φ at most `persistence`, as if `y` had white noise of variance `floor` added.

    With the variance fitted, the log likelihood ratio is log(unsplit squares/split squares)/2 a point. A line
    pays `cost` nats, and a step on a line twice that: one odd increment of a wandering series looks like one.
    """
    n, phi, zero = len(y) - 1, persistence * load(PERSISTENCES, 0), splat(0.0)
    middle, tt, price, rest = (n + 1) / 2, n * (n * n - 1) / 12, math.exp(2 * cost / n), 1 - phi
    centre = zt = zz = zero
    for t in range(1, n + 1):
        z = y[t] - phi * y[t - 1]
        centre, zt, zz = centre + z * (1 / n), zt + z * (t - middle), zz + z * z
    flat = zz - n * centre * centre + n * floor * (1 + phi * phi)
    slope, sloped = zt / tt, flat - zt * zt / tt

    # Products of the step s and the bend b with the centred z, with 1, with centred time, and with itself.
    later_z = bz = b1 = bt = bb = zero
    steps = steps_on_line = bends = (splat(np.inf), zero)
    for k in range(n, 2, -1):
        z, later = y[k] - phi * y[k - 1] - centre, n - k
        sz, s1, st = z + rest * later_z, 1 + rest * later, k - middle + rest * (later * k / 2)
        later_z, bz, b1, bt, bb = later_z + z, bz + sz, b1 + s1, bt + st, bb + s1 * s1
        ss = 1 + rest * rest * later - s1 * s1 * (1 / n)
        step, bend = sz - slope * st, bz - slope * bt
        steps = _keep_least(steps, flat - sz * sz / ss, k)
        steps_on_line = _keep_least(steps_on_line, sloped - step * step / (ss - st * st * (1 / tt)), k)
        bends = _keep_least(bends, sloped - bend * bend / (bb - b1 * b1 * (1 / n) - bt * bt * (1 / tt)), k)

    (left, at), shape = _least(steps), STEP
    if _least(bends)[0] < left:  # Before its price, or the first rows of a bend would pass for a step.
        left, at, shape = price * _least(bends)[0], _least(bends)[1], BEND
    if price * price * _least(steps_on_line)[0] < left:
        left, at, shape = price * price * _least(steps_on_line)[0], _least(steps_on_line)[1], STEP_ON_LINE
    return Split(math.log(smallest(minimum(flat, price * sloped)) / left) / 2, at, shape)


@inline
def rise(t: int, at: int, shape: int) -> float:
    """A split of size 1, at point t."""
    return 0.0 if t < at else t - at + 1.0 if shape == BEND else 1.0


@kernel
def fit(y: np.ndarray, at: int, shape: int) -> Fit:
    n, centre, middle = len(y), mean(y), (len(y) - 1) / 2
    s1 = ss = st = sy = ty = yy = 0.0
    for t in range(n):
        s, value = rise(t, at, shape), y[t] - centre
        s1, ss, st, sy = s1 + s, ss + s * s, st + s * (t - middle), sy + s * value
        ty, yy = ty + (t - middle) * value, yy + value * value
    per_tt = 0.0 if shape == STEP else 12 / (n * (n * n - 1))
    product = sy - st * ty * per_tt
    size = product / (ss - s1 * s1 / n - st * st * per_tt)
    slope = (ty - size * st) * per_tt
    level = centre - size * s1 / n + slope * (at - 1 - middle)
    return Fit(level, slope, size, size * product / (yy - ty * ty * per_tt))
