"""The fixed draws' walk and a marginal's cdf in float32, which is good to 1e-4 and several times as fast.

Locations stay in float64: a column may follow its parents by millions of its own scales.
"""

import math

import numpy as np

from ...models.layout import LOG_SCALE_LIMIT
from ..features.scaling import REACH
from ..runtime.jit import inline, kernel
from ..runtime.simd import (
    LANES,
    absolute,
    clip,
    if_less,
    largest,
    load,
    maximum,
    minimum,
    smallest,
    splat,
    sqrt,
    store,
    total,
)
from ..runtime.singles import SINGLES, Singles, exp, load_singles, log, with_sign
from . import predictive
from .lattice import FEW_COLUMNS
from .predictive import (
    DOUBT,
    LOG_SCALE,
    LOGIT,
    MEAN,
    SCALE,
    SEEN,
    SIZE_BEFORE,
    SPREAD,
    USUAL_SIZE,
    WEIGHT,
    Z_BEFORE,
    Z_OF_REPEAT,
    Chain,
    Predictive,
)

# Rows of `Chain.singles`, after the features of the row so far. All are in scales: the location less
# `Predictive.location`, the last value less the location, and the drawn value less the location.
# `SLOPE` is scratch. `_RANKED` has how many drawn values lie below each of the first sixteen, or else -1.
MOVED, REPEAT, DRAWN, SLOPE, _RANKED = range(2, 7)
_FROM, _TO, _FACTOR = range(3)  # Entries of `Chain.spans`. Draws are counted round and round.
# Past `FEW_COLUMNS`, the draws' own error is several times what light components add by taking fewer.
_DRAWS_PER_WEIGHT = 96
_NO_RUN = 1e-3  # A component that earns less of a run of sixteen, at a weight under 1e-4, gets none.
_LEAST_WIDTH = 1e-6  # Scales. Drawn values may tie, and a search must be able to move.
_GRID = np.arange(1, SINGLES + 1, dtype=np.float32) / (SINGLES + 1)

_WIDEST = 1e3  # Scales. Conditionals that lie further apart are lost to rounding.
_LEAST_WEIGHT = 1e-15  # Keeps products with a weight clear of float32's subnormal numbers, which are slow.
_FAR_TAIL = 7.0  # Standard deviations. The tail is under the error of `_normal` here, and not yet subnormal.
_MOST_E = 1e9  # So that e² is finite in float32.


@inline
def _squash(e: Singles) -> tuple[Singles, Singles]:
    """z = 2·asinh(e/2), and de/dz."""
    root = sqrt(1 + 0.25 * e * e)
    return with_sign(2 * log(0.5 * absolute(e) + root), e), root


@kernel
def _round_locations(p: Predictive, chain: Chain, j: int, draws: int) -> bool:
    """Returns whether float32 will do for the cdf."""
    furthest, inverse = splat(0.0), 1 / chain.status[SCALE]
    for v in range(0, draws, LANES):
        moved = clip((load(chain.location, v) - p.location[j]) * inverse, _MOST_E)
        furthest = maximum(furthest, absolute(moved))
        store(moved, chain.singles, MOVED, v)
        store(clip((p.last[j] - load(chain.location, v)) * inverse, _MOST_E), chain.singles, REPEAT, v)
    return largest(furthest) < _WIDEST


@inline
def _line(p: Predictive, j: int, part: int, c: int) -> tuple[float, float, float, float]:
    """A head's output for component c, and its slopes on the features of the row so far."""
    tilt = p.tilt[j]
    return (
        p.mixture[j, part, c],
        tilt[Z_BEFORE, part, c],
        tilt[SIZE_BEFORE, part, c],
        tilt[Z_OF_REPEAT, part, c],
    )


@inline
def _along(line: tuple[float, float, float, float], singles: np.ndarray, v: int) -> Singles:
    z, size = load_singles(singles, Z_BEFORE, v), load_singles(singles, SIZE_BEFORE, v)
    return line[0] + line[1] * z + line[2] * size + line[3] * load_singles(singles, REPEAT, v)


@kernel
def condition(p: Predictive, chain: Chain, j: int, draws: int) -> bool:
    """`predictive.condition` for a column with its own mixture. Returns whether `cdf` will do.

    Logits are measured from that of the component which is the heaviest before any tilt.
    """
    floor, heaviest = predictive.locate(p, chain, j, draws), 0
    fine, singles, parts = _round_locations(p, chain, j, draws), chain.singles, chain.sketch
    for v in range(0, draws, SINGLES):
        repeat = clip(_squash(load_singles(singles, REPEAT, v))[0], REACH)
        store(repeat, singles, REPEAT, v)
        store(0 * repeat, singles, SLOPE, v)
    for c in range(parts.shape[1]):
        heaviest = c if p.mixture[j, LOGIT, c] > p.mixture[j, LOGIT, heaviest] else heaviest
    for c in range(parts.shape[1]):
        own, top = _line(p, j, LOGIT, c), _line(p, j, LOGIT, heaviest)
        logit, mean = (
            (own[0] - top[0], own[1] - top[1], own[2] - top[2], own[3] - top[3]),
            _line(p, j, MEAN, c),
        )
        for v in range(0, draws, SINGLES):
            weight = exp(_along(logit, singles, v))
            store(weight, parts, WEIGHT, c, v)
            store(weight + load_singles(singles, SLOPE, v), singles, SLOPE, v)
            store(_along(mean, singles, v), parts, MEAN, c, v)
        log_scale, least = _line(p, j, LOG_SCALE, c), min(p.mixture[j, DOUBT, c] + floor, _MOST_E**2)
        for v in range(0, draws, SINGLES):
            store(exp(2 * clip(_along(log_scale, singles, v), LOG_SCALE_LIMIT)) + least, parts, SPREAD, c, v)
    for v in range(0, draws, SINGLES):
        inverse = 1 / load_singles(singles, SLOPE, v)
        for c in range(parts.shape[1]):
            store(load_singles(parts, WEIGHT, c, v) * inverse, parts, WEIGHT, c, v)
            store(1 / sqrt(load_singles(parts, SPREAD, c, v)), parts, SPREAD, c, v)
    return fine


@kernel
def draw(p: Predictive, chain: Chain, j: int, draws: int, table: int) -> None:
    """`predictive.draw` for a warm column, with that line of the fixed draws. Leaves e in row `DRAWN`."""
    parts, plain = chain.sketch, p.plain[j]
    for v in range(0, draws, SINGLES):
        u, normal = load_singles(chain.uniforms, table, v), load_singles(chain.normals, table, v)
        mean, inverse, passed = 0 * u, 0 * u + 1, 0 * u + plain
        for c in range(parts.shape[1]):
            mean = if_less(u, passed, mean, load_singles(parts, MEAN, c, v))
            inverse = if_less(u, passed, inverse, load_singles(parts, SPREAD, c, v))
            passed += (1 - plain) * load_singles(parts, WEIGHT, c, v)
        grown = exp(0.5 * (mean + normal / inverse))
        store(if_less(u, plain, normal, grown - 1 / grown), chain.singles, DRAWN, v)


@kernel
def observe(p: Predictive, chain: Chain, j: int, draws: int) -> None:
    """`predictive.observe` for what `draw` left."""
    scale, singles = chain.status[SCALE], chain.singles
    chain.status[SEEN] += 1
    reach, rate, chain.unknown[j] = min(max(p.reach[j] / scale, REACH), _MOST_E), 1 / chain.status[SEEN], 0.0
    for v in range(0, draws, LANES):
        deviation = load(chain.location, v) - p.location[j] + scale * clip(load(singles, DRAWN, v), reach)
        store(deviation, chain.deviation, j, v)
    for v in range(0, draws, SINGLES):
        z = clip(_squash(clip(load_singles(singles, DRAWN, v), reach))[0], REACH)
        size = load_singles(singles, SIZE_BEFORE, v)
        store(z, singles, Z_BEFORE, v)
        store(size + (absolute(z) - USUAL_SIZE - size) * rate, singles, SIZE_BEFORE, v)


@kernel
def narrow(p: Predictive, chain: Chain, j: int, draws: int) -> bool:
    """Round what `predictive.condition` found. Returns whether `cdf` will do."""
    for c in range(chain.parts.shape[1]):
        for v in range(0, draws, LANES):
            store(load(chain.parts, WEIGHT, c, v) + _LEAST_WEIGHT, chain.sketch, WEIGHT, c, v)
            store(load(chain.parts, MEAN, c, v), chain.sketch, MEAN, c, v)
            store(1 / load(chain.parts, SPREAD, c, v), chain.sketch, SPREAD, c, v)
    return _round_locations(p, chain, j, draws)


@kernel
def widen(chain: Chain, draws: int) -> None:
    """Hand what `condition` found to the functions of `predictive`."""
    for c in range(chain.parts.shape[1]):
        for v in range(0, draws, LANES):
            store(load(chain.sketch, WEIGHT, c, v), chain.parts, WEIGHT, c, v)
            store(load(chain.sketch, MEAN, c, v), chain.parts, MEAN, c, v)
            store(1 / load(chain.sketch, SPREAD, c, v), chain.parts, SPREAD, c, v)


@inline
def _normal(x: Singles) -> tuple[Singles, Singles]:
    """2·Φ(x) - 1, and roughly φ(x), with no exponential. Abramowitz and Stegun 26.2.19: error 1.5e-7.

    Φ(-|x|) = ½·P(|x|)⁻¹⁶ for a polynomial P. φ is the derivative of that, with a cubic for P′.
    """
    a, b, c, d, e, f = 0.0498673470, 0.0211410061, 0.0032776263, 0.0000380036, 0.0000488906, 0.0000053830
    t = minimum(absolute(x), _FAR_TAIL)
    root = 1 / (1 + t * a + t * t * (b + t * c + t * t * (d + t * e + t * t * f)))
    slope = 8 * a + t * (0.3505 + t * (0.0512 + t * 0.0171))
    tails = root * root
    tails *= tails
    tails *= tails
    tails *= tails
    return with_sign(1 - tails, x), tails * (root * slope)


@kernel
def summarise(p: Predictive, chain: Chain, j: int, draws: int) -> None:
    """Give each component draws in proportion to the root mean square of its weight, and the factor that
    makes up for the others. The components take different draws as far as they can.
    """
    m, at, chain.singles[_RANKED, 0] = chain.parts.shape[1], 0, -1
    for c in range(m + 1):
        mass = square = 0 * load_singles(chain.singles, MOVED)
        for v in range(0, draws if c < m else 0, SINGLES):
            weight = load_singles(chain.sketch, WEIGHT, c, v)
            mass, square = mass + weight, square + weight * weight
        share = (1 - p.plain[j]) * total(mass) / draws if c < m else p.plain[j]
        size = (1 - p.plain[j]) * math.sqrt(total(square) / draws) if c < m else share
        runs = int(size * _DRAWS_PER_WEIGHT / SINGLES + 1 - _NO_RUN)
        end = at + (min(SINGLES * runs, draws) if len(p.location) > FEW_COLUMNS else draws)
        mass = 0 * mass
        for v in range(at, end if c < m else at, SINGLES):
            mass += load_singles(chain.sketch, WEIGHT, c, v & draws - 1)
        taken = total(mass) if c < m else float(end - at)
        chain.spans[c, _FROM], chain.spans[c, _TO] = at, end
        chain.spans[c, _FACTOR], at = share / max(taken, _LEAST_WEIGHT**2), end


@kernel
def cdf(p: Predictive, chain: Chain, j: int, draws: int, x: float) -> tuple[float, float]:
    """The marginal's mass below x, and its density: `predictive.tails`, averaged over the draws."""
    scaled = min(max((x - p.location[j]) / chain.status[SCALE], -_MOST_E), _MOST_E)
    singles, parts, spans = chain.singles, chain.sketch, chain.spans
    mass = density = 0 * load_singles(singles, MOVED)
    for v in range(0, draws, SINGLES):
        e = scaled - load_singles(singles, MOVED, v)
        z, root = _squash(e) if chain.tame else (e, 0 * e + 1)
        store(z, singles, REPEAT, v)
        store(1 / root, singles, SLOPE, v)
    for v in range(int(spans[-1, _FROM]), int(spans[-1, _TO]), SINGLES):
        below, height = _normal(scaled - load_singles(singles, MOVED, v & draws - 1))
        mass, density = mass + spans[-1, _FACTOR] * below, density + spans[-1, _FACTOR] * height
    for c in range(parts.shape[1]):
        for at in range(int(spans[c, _FROM]), int(spans[c, _TO]), SINGLES):
            v = at & draws - 1
            weight, inverse = (
                spans[c, _FACTOR] * load_singles(parts, WEIGHT, c, v),
                load_singles(parts, SPREAD, c, v),
            )
            below, height = _normal(
                (load_singles(singles, REPEAT, v) - load_singles(parts, MEAN, c, v)) * inverse
            )
            mass += weight * below
            density += weight * inverse * load_singles(singles, SLOPE, v) * height
    return 0.5 + 0.5 * total(mass), total(density) / chain.status[SCALE]


@inline
def _count_below(singles: np.ndarray, draws: int, points: Singles) -> Singles:
    """Of the values in row `SLOPE`. Two sums, so that neither waits for the last addition."""
    even = odd = 0 * points
    for i in range(0, draws, 2):
        even += if_less(singles[SLOPE, i], points, 1.0, 0.0)
        odd += if_less(singles[SLOPE, i + 1], points, 1.0, 0.0)
    return even + odd


@kernel
def drawn_quantile(chain: Chain, draws: int, level: float) -> tuple[float, float]:
    """Roughly where the drawn values reach `level`, and a width: both in scales, from `Predictive.location`.

    The first sixteen values are ranked, which brackets it. Then sixteen points within the bracket are.
    """
    singles, wanted = chain.singles, level * draws
    low = high = points = load_singles(singles, MOVED) + load_singles(singles, DRAWN)
    for v in range(0, draws, SINGLES):
        values = load_singles(singles, MOVED, v) + load_singles(singles, DRAWN, v)
        low, high = minimum(low, values), maximum(high, values)
        store(values, singles, SLOPE, v)
    if singles[_RANKED, 0] < 0:
        store(_count_below(singles, draws, points), singles, _RANKED)
    below = load_singles(singles, _RANKED)
    left = largest(if_less(below, wanted, points, smallest(low)))
    right = smallest(if_less(below, wanted, largest(high), points))
    points = left + (right - left) * load_singles(_GRID, 0)
    below = _count_below(singles, draws, points)
    ends = largest(if_less(below, wanted, points, left)) + smallest(if_less(below, wanted, right, points))
    return 0.5 * ends, max(right - left, _LEAST_WIDTH)
