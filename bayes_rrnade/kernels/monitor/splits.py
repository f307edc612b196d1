"""Where a stretch of values is best split in two: by a step, or by a bend.

Unsplit, the values are a constant or a line, plus noise. What looks like a step in white noise is everyday
in a random walk, so each of the eight lanes holds one kind of noise, and either side of the comparison takes
the kind that suits it best. A kind is the filter F that would make it white:

    eₜ = yₜ - a₁·yₜ₋₁ - a₂·yₜ₋₂ + b₁·eₜ₋₁ + b₂·eₜ₋₂

Every split is tried in one backward pass, since ⟨e, F·step at k⟩ is the sum of Fᵀe from k on, and
⟨e, F·bend at k⟩ is the sum of those sums.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import inline, kernel
from ..runtime.simd import LANES, Lanes, if_equal, if_less, largest, load, minimum, smallest, splat, store

POINTS = 256  # The longest stretch. More would find smaller changes, where a line is a worse fit.
# a₁, a₂, b₁, b₂ of each kind of noise.
NOISES = (
    (0.0, 0.0, 0.0, 0.0),  # White.
    (0.45, 0.0, 0.0, 0.0),  # Two autoregressions.
    (0.8, 0.0, 0.0, 0.0),
    (1.0, 0.0, 0.0, 0.0),  # A random walk,
    (1.0, 0.0, 0.65, 0.0),  # and one under white noise.
    (1.6, -0.6, 0.0, 0.0),  # A walk whose steps persist.
    (2.0, -1.0, 0.0, 0.0),  # A slope that walks,
    (2.0, -1.0, 1.8, -0.81),  # and one under white noise: any smooth curve.
)
_FIRST_WALK = 2  # The kinds from this one on stray far from their line.
_EXACT = 1e-9  # Of the unsplit squares: the least that a split leaves, so that a perfect one stays finite.
_FILTERS = np.array(NOISES).T.copy().ravel()
_LANE = np.arange(float(LANES))


def _responses() -> tuple[np.ndarray, np.ndarray]:
    """F·step and F·bend at lags 0 to POINTS - 1, each [POINTS·8]."""
    (a1, a2, b1, b2), step = np.array(NOISES).T, np.zeros((POINTS + 2, LANES))
    for t in range(POINTS):
        step[t + 2] = 1 - a1 * (t > 0) - a2 * (t > 1) + b1 * step[t + 1] + b2 * step[t]
    step[np.abs(step) < 1e-30] = 0.0  # Or their squares would be subnormal.
    return step[2:].ravel(), step[2:].cumsum(axis=0).ravel()


_STEP, _BEND = _responses()


class Split(NamedTuple):
    evidence: float  # The log of the likelihood ratio to the unsplit values.
    at: int  # The first point of the second part.
    size: float  # Of the step, or of the slope's change.
    slope: float  # Before it.
    wanders: bool  # Whether the noise that is left is of a kind that strays far.


@inline
def _filters() -> tuple[Lanes, Lanes, Lanes, Lanes]:
    return load(_FILTERS, 0), load(_FILTERS, LANES), load(_FILTERS, 2 * LANES), load(_FILTERS, 3 * LANES)


@kernel
def whiten(y: np.ndarray, e: np.ndarray) -> tuple[Lanes, Lanes, Lanes, Lanes, Lanes]:
    """Fill `e` [points·8] with what a constant and a line leave of F·y.

    With u = F·constant, and v = F·line - overlap·u at a right angle to it, returns ⟨u, u⟩, ⟨v, v⟩, the
    overlap, the line's slope, and ⟨e, e⟩.
    """
    a1, a2, b1, b2 = _filters()
    e1 = e2 = uu = uv = vv = eu = ev = squares = splat(0.0)
    y1 = y2 = 0.0
    for t in range(len(y)):
        u, v = load(_STEP, t * LANES), load(_BEND, t * LANES)
        e1, e2 = y[t] - a1 * y1 - a2 * y2 + b2 * e2 + b1 * e1, e1
        y1, y2 = y[t], y1
        store(e1, e, t * LANES)
        uu, uv, vv, eu, ev = uu + u * u, uv + u * v, vv + v * v, eu + e1 * u, ev + e1 * v
    overlap = uv / uu
    vv = vv - overlap * uv
    slope = (ev - overlap * eu) / vv
    level = eu / uu - slope * overlap
    for at in range(0, len(y) * LANES, LANES):
        left = load(e, at) - level * load(_STEP, at) - slope * load(_BEND, at)
        store(left, e, at)
        squares = squares + left * left
    return uu, vv, overlap, slope, squares


@inline
def _in_best_lane(squares: Lanes, values: Lanes) -> float:
    return largest(if_equal(squares, smallest(squares), values, -np.inf))


@kernel
def _chosen(unsplit: float, points: float, left: Lanes, at: Lanes, size: Lanes, slope: Lanes) -> Split:
    """The split of the lane that leaves the least squares. With the variance fitted, the likelihood ratio is
    (unsplit/left)^(points/2).
    """
    if not smallest(left) < unsplit:
        return Split(0.0, 0, 0.0, 0.0, False)
    evidence = 0.5 * points * math.log(unsplit / max(smallest(left), _EXACT * unsplit))
    k = int(_in_best_lane(left, at))
    wanders = _in_best_lane(left, load(_LANE, 0)) >= _FIRST_WALK
    return Split(evidence, k, _in_best_lane(left, size), _in_best_lane(left, slope), wanders)


@kernel
def _ruled_out(y: np.ndarray, doubt: float, e: np.ndarray) -> Lanes:
    """Infinite for the kinds of noise that fit `y` worse than the best by over `doubt` nats, and else 0."""
    squares = whiten(y, e)[-1]
    return if_less(smallest(squares) * math.exp(2 * doubt / len(y)) + _EXACT, squares, np.inf, 0.0)


@kernel
def best_splits(
    y: np.ndarray, spent: int, least: int, cost: float, doubt: float, e: np.ndarray
) -> tuple[Split, Split, int]:
    """The best step and the best bend with `least` points before them, and the likeliest kind of noise.

    `spent` parameters have been fitted to `y` already, and a line pays `cost` nats. `e` is scratch space.
    With a `doubt`, the noise must be of a kind that fits the older half to within so many nats. Otherwise
    a gradual shift would pass for a walk, in values that never walked before.
    """
    n, (a1, a2, b1, b2) = len(y), _filters()
    barred = _ruled_out(y[: n // 2], doubt, e) if doubt else splat(0.0)
    uu, vv, overlap, slope, sloped = whiten(y, e)
    sloped = sloped + barred
    flat, price = sloped + slope * slope * vv, math.exp(2 * cost / (n - spent))
    per_u, per_v, zero = 1 / uu, 1 / vv, splat(0.0)
    # For each of e, u and v: two states of Fᵀ's recursion, and the products with a step and with a bend.
    e1 = e2 = u1 = u2 = v1 = v2 = es = us = vs = eb = ub = vb = ss = bb = zero
    step_left = bend_left = splat(np.inf)
    step_at = step_size = step_slope = bend_at = bend_size = bend_slope = zero
    for k in range(n - 1, least - 1, -1):
        u = load(_STEP, k * LANES)
        e0 = load(e, k * LANES) + b2 * e2 + b1 * e1
        u0 = u + b2 * u2 + b1 * u1
        v0 = load(_BEND, k * LANES) - overlap * u + b2 * v2 + b1 * v1
        es, us, vs = (
            es + (e0 - a1 * e1 - a2 * e2),
            us + (u0 - a1 * u1 - a2 * u2),
            vs + (v0 - a1 * v1 - a2 * v2),
        )
        e1, e2, u1, u2, v1, v2 = e0, e1, u0, u1, v0, v1
        eb, ub, vb = eb + es, ub + us, vb + vs
        step, bend = load(_STEP, (n - 1 - k) * LANES), load(_BEND, (n - 1 - k) * LANES)
        ss, bb = ss + step * step, bb + bend * bend

        on_flat, product = ss - us * us * per_u, es + slope * vs
        level, tilted = product / on_flat, es / (on_flat - vs * vs * per_v)
        without, with_line = flat - level * product, price * (sloped - tilted * es)
        left = minimum(without, with_line)
        step_at = if_less(left, step_left, float(k), step_at)
        step_size = if_less(left, step_left, if_less(with_line, without, tilted, level), step_size)
        tilt = if_less(with_line, without, slope - tilted * vs * per_v, 0.0)
        step_slope, step_left = if_less(left, step_left, tilt, step_slope), minimum(left, step_left)

        on_flat, product = bb - ub * ub * per_u, eb + slope * vb
        level, tilted = product / on_flat, eb / (on_flat - vb * vb * per_v)
        without, with_line = flat - level * product, price * (sloped - tilted * eb)
        left = minimum(without, with_line)
        bend_at = if_less(left, bend_left, float(k), bend_at)
        bend_size = if_less(left, bend_left, if_less(with_line, without, tilted, level), bend_size)
        tilt = if_less(with_line, without, slope - tilted * vb * per_v, 0.0)
        bend_slope, bend_left = if_less(left, bend_left, tilt, bend_slope), minimum(left, bend_left)
    unsplit = minimum(flat, price * sloped)
    noise = int(max(_in_best_lane(unsplit, load(_LANE, 0)), 0.0))
    return (
        _chosen(smallest(unsplit), n - spent, step_left, step_at, step_size, step_slope),
        _chosen(smallest(unsplit), n - spent, bend_left, bend_at, bend_size, bend_slope),
        noise,
    )
