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

from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.records import Array3, Array4, Ints
from ...kernels.runtime.simd import (
    LANES,
    Lanes,
    if_equal,
    if_less,
    largest,
    load,
    minimum,
    smallest,
    splat,
    store,
    zeros,
)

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
# Of F·shape: its product with v, and the inverse of its square once a constant, or a line, is taken out.
_ALONG, _PER_FLAT, _PER_SLOPED = range(3)
_STEPPED, _BENT = range(2)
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


class Fit(NamedTuple):
    """Of the unsplit values."""

    flat: Lanes  # The squares that a constant leaves,
    sloped: Lanes  # and a line, before they are multiplied by its price.
    price: float
    slope: Lanes
    vv: Lanes


class Shapes(NamedTuple):
    """What a split at each point is, whatever the values. Most stretches are as long as the last."""

    points: Ints  # [1] For which `table` was made.
    table: Array4  # [POINTS, 2, 3, 8] For a step and for a bend, the entries named above.
    products: Array3  # [POINTS, 2, 8] Scratch: each one's product with e.


def new_shapes() -> Shapes:
    return Shapes(np.zeros(1, np.int64), zeros(POINTS, 2, 3, LANES), zeros(POINTS, 2, LANES))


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


@inline
def _back(given: Lanes, past: tuple[Lanes, Lanes, Lanes, Lanes]) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """One step backwards: two states of Fᵀ's recursion, and the products with a step and a bend."""
    (a1, a2, b1, b2), (last, before, step, bend) = _filters(), past
    state = given + b2 * before + b1 * last
    step += state - a1 * last - a2 * before
    return state, last, step, bend + step


@inline
def _tabulate(line: np.ndarray, square: Lanes, with_u: Lanes, with_v: Lanes, uu: Lanes, vv: Lanes) -> None:
    on_flat = square - with_u * with_u / uu
    store(with_v, line, _ALONG)
    store(1 / on_flat, line, _PER_FLAT)
    store(1 / (on_flat - with_v * with_v / vv), line, _PER_SLOPED)


@kernel
def _shape(shapes: Shapes, n: int, uu: Lanes, vv: Lanes, overlap: Lanes) -> None:
    steps = bends = zero = splat(0.0)
    u = v = (zero, zero, zero, zero)
    for k in range(n - 1, 0, -1):
        u = _back(load(_STEP, k * LANES), u)
        v = _back(load(_BEND, k * LANES) - overlap * load(_STEP, k * LANES), v)
        step, bend = load(_STEP, (n - 1 - k) * LANES), load(_BEND, (n - 1 - k) * LANES)
        steps, bends = steps + step * step, bends + bend * bend
        _tabulate(shapes.table[k, _STEPPED], steps, u[2], v[2], uu, vv)
        _tabulate(shapes.table[k, _BENT], bends, u[3], v[3], uu, vv)
    shapes.points[0] = n


@inline
def _left(line: np.ndarray, product: Lanes, fit: Fit) -> tuple[Lanes, Lanes]:
    """The squares that a split leaves without a line, and with one, given its `product` with e."""
    whole = product + fit.slope * load(line, _ALONG)
    with_line = fit.price * (fit.sloped - product * product * load(line, _PER_SLOPED))
    return fit.flat - whole * whole * load(line, _PER_FLAT), with_line


@kernel
def _best(table: np.ndarray, shape: int, products: np.ndarray, least: int, spent: int, fit: Fit) -> Split:
    """The split that leaves the least squares. With the variance fitted, the likelihood ratio is
    (unsplit/left)^(points/2).
    """
    n, left, at = len(products), splat(np.inf), splat(0.0)
    for k in range(n - 1, least - 1, -1):
        without, with_line = _left(table[k, shape], load(products, k, shape), fit)
        less = minimum(without, with_line)
        left, at = minimum(left, less), if_less(less, left, float(k), at)
    unsplit = smallest(minimum(fit.flat, fit.price * fit.sloped))
    if not smallest(left) < unsplit:
        return Split(0.0, 0, 0.0, 0.0, False)
    evidence = 0.5 * (n - spent) * math.log(unsplit / max(smallest(left), _EXACT * unsplit))
    k = int(_in_best_lane(left, at))
    line, product = table[k, shape], load(products, k, shape)
    (without, with_line), tilted = _left(line, product, fit), product * load(line, _PER_SLOPED)
    level = (product + fit.slope * load(line, _ALONG)) * load(line, _PER_FLAT)
    size = _in_best_lane(left, if_less(with_line, without, tilted, level))
    slope = if_less(with_line, without, fit.slope - tilted * load(line, _ALONG) / fit.vv, 0.0)
    return Split(
        evidence, k, size, _in_best_lane(left, slope), _in_best_lane(left, load(_LANE, 0)) >= _FIRST_WALK
    )


@kernel
def _ruled_out(y: np.ndarray, doubt: float, e: np.ndarray) -> Lanes:
    """Infinite for the kinds of noise that fit `y` worse than the best by over `doubt` nats, and else 0."""
    squares = whiten(y, e)[-1]
    return if_less(smallest(squares) * math.exp(2 * doubt / len(y)) + _EXACT, squares, np.inf, 0.0)


@kernel
def best_splits(
    y: np.ndarray, spent: int, least: int, cost: float, doubt: float, e: np.ndarray, shapes: Shapes
) -> tuple[Split, Split, int]:
    """The best step and the best bend with `least` points before them, and the likeliest kind of noise.

    `spent` parameters have been fitted to `y` already, and a line pays `cost` nats. `e` is scratch space.
    With a `doubt`, the noise must be of a kind that fits the older half to within so many nats. Otherwise
    a gradual shift would pass for a walk, in values that never walked before.
    """
    n, zero = len(y), splat(0.0)
    barred = _ruled_out(y[: n // 2], doubt, e) if doubt else zero
    uu, vv, overlap, slope, sloped = whiten(y, e)
    if shapes.points[0] != n:
        _shape(shapes, n, uu, vv, overlap)
    fit = Fit(
        sloped + barred + slope * slope * vv, sloped + barred, math.exp(2 * cost / (n - spent)), slope, vv
    )
    past, products = (zero, zero, zero, zero), shapes.products[:n]
    for k in range(n - 1, least - 1, -1):
        past = _back(load(e, k * LANES), past)
        store(past[2], products, k, _STEPPED)
        store(past[3], products, k, _BENT)
    return (
        _best(shapes.table, _STEPPED, products, least, spent, fit),
        _best(shapes.table, _BENT, products, least, spent, fit),
        int(max(_in_best_lane(minimum(fit.flat, fit.price * fit.sloped), load(_LANE, 0)), 0.0)),
    )
