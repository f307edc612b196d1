"""The predictive distribution of a row, as a chain: each column given the earlier ones.

Column j is x = location + scale·e, where the location moves with the earlier columns. e is standard normal
with probability `plain`. Otherwise z = 2·asinh(e/2) follows the network's Gaussian mixture.

A `Chain` walks through the columns for many hypothetical rows at once, eight at a time from index `v`.
Sampling and marginalising are that one walk. `trail` takes it for the real row.
"""

import math
from typing import NamedTuple

import numpy as np

from ...models.layout import LOG_SCALE_LIMIT, SIDE_FEATURES, WITHIN_ROW
from ..features.scaling import REACH
from ..runtime.jit import inline, kernel
from ..runtime.numerics import HALF_LOG_2PI, normal_tail, times_square
from ..runtime.records import Array3, Array4, Matrix, Singles2, Singles3, Vector
from ..runtime.simd import (
    LANES,
    Lanes,
    absolute,
    clip,
    exp,
    if_less,
    load,
    log,
    maximum,
    splat,
    sqrt,
    store,
    zeros,
)
from . import lattice

PARENTS = 7  # A column's location follows at most so many earlier columns, so cost is linear in the width.
USUAL_SIZE = 0.7  # About E|z|. Taking it off centres the features that measure size.

LOGIT, MEAN, LOG_SCALE, DOUBT = range(4)  # Entries of `Predictive.mixture`.
WEIGHT, SPREAD = 0, 2  # With MEAN, those of `Chain.parts`.
PARTS = 3  # Numbers that define a component.
# Entries of `Chain.status`: the warm columns observed before this one; this column's scale; those observed
# so far, this one included; whether `sketch.cdf` will do; and whether `Chain.parts` is yet to be filled.
SEEN_BEFORE, SCALE, SEEN, SKETCHED, NARROW = range(5)
# Entries of `Chain.within` and of `Predictive.tilt`: the heads' last side features, in their order.
Z_BEFORE, SIZE_BEFORE, Z_OF_REPEAT = (
    SIDE_FEATURES[-WITHIN_ROW:].index(name)
    for name in ("z of the column before", "size of the columns before", "z of a repeat")
)

# These only keep the arithmetic within float64.
TINY = 1e-300  # Stands in for 0 in a logarithm or a divisor.
LEAST_MASS = 1e-305  # Likewise for a mixture's density.
LOG_ZERO = -1e300  # Stands in for -∞, whose difference from itself is NaN.
MOST_E = 1e100  # So that e² is finite.
_MOST_Z = 200.0  # Likewise for a draw, in which e grows as exp(z/2).


class Predictive(NamedTuple):
    """One row's distribution, with m components to a mixture. Vectors are [columns] unless marked."""

    location: Vector  # With every earlier column at its own `location`.
    scale: Vector  # Given every earlier column.
    floor: Vector  # The least standard deviation, in the units of the data.
    reach: Vector  # How far from its prediction a value can pull later columns.
    warm: Vector  # 1 once the column has a scale of its own.
    plain: Vector  # The weight of the plain normal.
    last: Vector  # The column's last value.
    slope: Matrix  # [columns, PARENTS] On the columns 1, 2, ... places earlier.
    epistemic: Vector  # The part of the marginal variance that comes from the weights.
    mixture: Array3  # [columns, 4, m] Logits, means, log scales, and the variance of the means.
    tilt: Array4  # [columns, WITHIN_ROW, 3, m] How the first three move with the row so far.
    turn: Vector  # [1] The row. Rows take the fixed draws in turns, so that their errors average out.
    coupling: Array3  # [m, columns, columns] Of a full-covariance head; otherwise empty.


class Chain(NamedTuple):
    """The walk so far, and the conditional of the column that it has reached."""

    tame: bool  # Whether z = 2·asinh(e/2), or z = e.
    joint: bool  # Whether the row has one mixture, or each column its own.
    normals: Matrix  # [LAPS·COORDINATES, draws] The fixed draws that `draw` takes, here and below.
    uniforms: Matrix
    deviation: Matrix  # [columns, draws] From `location`.
    unknown: Vector  # [columns] Variance of a column that was skipped.
    error: Array3  # [m, columns, draws] z less each component's mean, if there is a coupling.
    within: Matrix  # [3, draws] The last z; the mean |z| less the usual; the z of a repeated value.
    evidence: Matrix  # [m, draws] Each component's log likelihood so far, if `joint`.
    status: Vector  # [5] Named above.
    location: Vector  # [draws]
    parts: Array3  # [3, m, draws] Weights, means and standard deviations.
    singles: Singles2  # [7, draws] In float32, for `sketch`, which names the rows.
    spans: Matrix  # [m + 1, 3] The draws on which `sketch.cdf` takes each component, and the plain normal.
    sketch: Singles3  # And `parts`, with inverse deviations.


def predictive_shapes(columns: int, m: int, coupled: bool) -> Predictive:
    """A `Predictive` that holds the shape of each array in its place."""
    one = (columns,)
    shapes = (*[one] * 7, (columns, PARENTS), one, (columns, 4, m), (columns, WITHIN_ROW, PARTS, m))
    return Predictive(*shapes, (1,), (m * coupled, columns, columns))  # type: ignore[arg-type,call-arg]


def new_chain(columns: int, m: int, tame: bool, joint: bool, coupled: bool) -> Chain:
    draws = lattice.WIDE_DRAWS if columns > lattice.FEW_COLUMNS and tame and not joint else lattice.DRAWS
    return Chain(
        tame,
        joint,
        *lattice.fixed_draws(draws),
        deviation=zeros(columns, draws),
        unknown=zeros(columns),
        error=zeros(m * coupled, columns, draws),
        within=zeros(WITHIN_ROW, draws),
        evidence=zeros(m, draws),
        status=zeros(5),
        location=zeros(draws),
        parts=zeros(PARTS, m, draws),
        singles=zeros(7, draws, dtype=np.float32),
        spans=zeros(m + 1, 3),
        sketch=zeros(PARTS, m, draws, dtype=np.float32),
    )


@inline
def squash(e: Lanes) -> Lanes:
    """z = 2·asinh(e/2): close to e near 0, and logarithmic in the tails."""
    size = 2 * log(0.5 * absolute(e) + sqrt(1 + 0.25 * e * e))
    return if_less(e, 0.0, -size, size)


@kernel
def start(chain: Chain, draws: int) -> None:
    """Put the chain before the first column, for so many `draws`."""
    chain.status[SEEN] = 0
    for v in range(0, draws, LANES):
        for k in range(WITHIN_ROW):
            store(0.0, chain.within, k, v)
            store(0.0, chain.singles, k, v)
        for c in range(len(chain.evidence)):
            store(0.0, chain.evidence, c, v)


@inline
def _tilted(
    mixture: np.ndarray, tilt: np.ndarray, part: int, c: int, row: tuple[Lanes, Lanes, Lanes]
) -> Lanes:
    """A head's output for component c, plus its linear terms in the features of the `row` so far."""
    return (
        mixture[part, c]
        + tilt[Z_BEFORE, part, c] * row[Z_BEFORE]
        + tilt[SIZE_BEFORE, part, c] * row[SIZE_BEFORE]
        + tilt[Z_OF_REPEAT, part, c] * row[Z_OF_REPEAT]
    )


@kernel
def locate(p: Predictive, chain: Chain, j: int, draws: int) -> float:
    """Set the chain's location and scale to those of column j given the walk so far. Returns (floor/scale)².

    location = p.location + Σᵢ slopeᵢ·deviationᵢ        scale² = p.scale² + Σᵢ slopeᵢ²·unknownᵢ
    """
    parents, variance = min(j, PARENTS), p.scale[j] ** 2
    chain.status[SEEN_BEFORE] = chain.status[SEEN]
    for i in range(parents):
        variance += times_square(chain.unknown[j - 1 - i], p.slope[j, i])
    chain.status[SCALE] = math.sqrt(variance)
    for v in range(0, draws, LANES):
        location = splat(p.location[j])
        for i in range(parents):
            location += p.slope[j, i] * load(chain.deviation, j - 1 - i, v)
        store(location, chain.location, v)
    return p.floor[j] ** 2 / variance


@kernel
def condition(p: Predictive, chain: Chain, j: int, draws: int) -> None:
    """`locate` column j, and set its mixture.

        w = softmax(logits)        σ² = exp(2·log scale) + doubt + (floor/scale)²

    Where the row has one mixture, the logits gain each component's log likelihood of the earlier columns, and
    a coupling moves its mean by their errors.
    """
    mixture, tilt, parts, floor = p.mixture[j], p.tilt[j], chain.parts, locate(p, chain, j, draws)
    for v in range(0, draws, LANES):
        location = load(chain.location, v)
        repeat = clip(squash(clip((p.last[j] - location) / chain.status[SCALE], MOST_E)), REACH)
        store(repeat, chain.within, Z_OF_REPEAT, v)
        row = (load(chain.within, Z_BEFORE, v), load(chain.within, SIZE_BEFORE, v), repeat)
        top = splat(-np.inf)
        for c in range(parts.shape[1]):
            logit, mean = _tilted(mixture, tilt, LOGIT, c, row), _tilted(mixture, tilt, MEAN, c, row)
            log_scale = _tilted(mixture, tilt, LOG_SCALE, c, row)
            if chain.joint and p.warm[j]:
                logit += load(chain.evidence, c, v)
                for i in range(j if len(p.coupling) else 0):
                    mean += p.coupling[c, j, i] * load(chain.error[c], i, v)
            top = maximum(top, logit)
            store(logit, parts, WEIGHT, c, v)
            store(mean, parts, MEAN, c, v)
            spread = sqrt(exp(2 * clip(log_scale, LOG_SCALE_LIMIT)) + mixture[DOUBT, c] + floor)
            store(spread, parts, SPREAD, c, v)
        mass = splat(0.0)
        for c in range(parts.shape[1]):
            weight = exp(load(parts, WEIGHT, c, v) - top)
            store(weight, parts, WEIGHT, c, v)
            mass += weight
        for c in range(parts.shape[1]):
            store(load(parts, WEIGHT, c, v) / mass, parts, WEIGHT, c, v)


@inline
def whiten(p: Predictive, chain: Chain, j: int, v: int, x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """e = (x - location)/scale, z and dz/de. Unless the chain is `tame`, a warm column has z = e."""
    e = clip((x - load(chain.location, v)) * (1 / chain.status[SCALE]), MOST_E)
    if chain.tame or not p.warm[j]:
        return e, squash(e), 1 / sqrt(1 + 0.25 * e * e)
    return e, e, splat(1.0)


@inline
def _component(chain: Chain, c: int, v: int, z: Lanes) -> Lanes:
    """log N(z; μ, σ²) of component c, without its -½ log 2π."""
    spread = load(chain.parts, SPREAD, c, v)
    error = (z - load(chain.parts, MEAN, c, v)) / spread
    return -0.5 * error * error - log(spread)


@kernel
def log_density(p: Predictive, chain: Chain, j: int, v: int, x: Lanes) -> tuple[Lanes, Lanes]:
    """The conditional's log density at x; and the probability, given x, that it came from the plain normal.

    p(x) = (plain·φ(e) + (1 - plain)·dz/de·Σ w·N(z; μ, σ²)) / scale
    """
    e, z, jacobian = whiten(p, chain, j, v, x)
    top, mass = splat(LOG_ZERO), splat(0.0)
    for c in range(chain.parts.shape[1]):
        term = _component(chain, c, v, z)
        higher = maximum(top, term)
        mass = mass * exp(top - higher) + load(chain.parts, WEIGHT, c, v) * exp(term - higher)
        top = higher
    network = top + log(mass + LEAST_MASS) + log((1 - p.plain[j]) * jacobian)
    plain = -0.5 * e * e + math.log(p.plain[j]) if p.plain[j] else splat(LOG_ZERO)
    top = maximum(network, plain)
    share = exp(plain - top)
    mass = exp(network - top) + share
    return top + log(mass) - (math.log(chain.status[SCALE]) + HALF_LOG_2PI), share / mass


@kernel
def tails(p: Predictive, chain: Chain, j: int, v: int, x: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The conditional's mass below x, its mass above x, and its density.

        below = plain·Φ(e) + (1 - plain)·Σ w·Φ((z - μ)/σ)

    The mass above is summed on its own, since 1 - below would round a far tail to 0.
    """
    e, z, jacobian = whiten(p, chain, j, v, x)
    below, above, density = splat(0.0), splat(0.0), splat(0.0)
    for c in range(chain.parts.shape[1]):
        weight, inverse = load(chain.parts, WEIGHT, c, v), 1 / load(chain.parts, SPREAD, c, v)
        error = (z - load(chain.parts, MEAN, c, v)) * inverse
        tail, height = normal_tail(error)
        below += weight * if_less(error, 0.0, tail, 1 - tail)
        above += weight * if_less(error, 0.0, 1 - tail, tail)
        density += weight * height * inverse
    tail, height = normal_tail(e)
    plain, rest = p.plain[j], 1 - p.plain[j]
    return (
        rest * below + plain * if_less(e, 0.0, tail, 1 - tail),
        rest * above + plain * if_less(e, 0.0, 1 - tail, tail),
        (rest * density * jacobian + plain * height) * (1 / chain.status[SCALE]),
    )


@kernel
def draw(p: Predictive, chain: Chain, j: int, v: int, u: Lanes, normal: Lanes) -> Lanes:
    """A value from the conditional: the uniform `u` picks the component, and `normal` the place in it.

    x = location + scale·e, where e is `normal` itself for the plain normal, and otherwise unwhitens
    z = μ + σ·normal: e = 2·sinh(z/2).
    """
    z, passed = splat(0.0), splat(p.plain[j])
    for c in range(chain.parts.shape[1]):
        z = if_less(u, passed, z, load(chain.parts, MEAN, c, v) + load(chain.parts, SPREAD, c, v) * normal)
        passed += (1 - p.plain[j]) * load(chain.parts, WEIGHT, c, v)
    if chain.tame or not p.warm[j]:
        grown = exp(0.5 * clip(z, _MOST_Z))
        z = grown - 1 / grown
    return load(chain.location, v) + chain.status[SCALE] * if_less(u, p.plain[j], normal, z)


@kernel
def observe(p: Predictive, chain: Chain, j: int, v: int, x: Lanes) -> tuple[Lanes, Lanes]:
    """Move past column j with the value x. Returns x and z, both brought within reach."""
    location, reach = load(chain.location, v), max(p.reach[j], REACH * chain.status[SCALE])
    kept = if_less(absolute(x - location), reach, x, location + clip(x - location, reach))
    _, z, _ = whiten(p, chain, j, v, kept)
    z = clip(z, REACH)
    chain.unknown[j] = 0.0
    store((kept - p.location[j]) * p.warm[j], chain.deviation, j, v)
    for c in range(len(chain.error)):
        store((z - p.mixture[j, MEAN, c]) * p.warm[j], chain.error[c], j, v)
    if p.warm[j]:
        size, chain.status[SEEN] = load(chain.within, SIZE_BEFORE, v), chain.status[SEEN_BEFORE] + 1
        store(z, chain.within, Z_BEFORE, v)
        rate = 1 / (chain.status[SEEN_BEFORE] + 1)
        store(size + (absolute(z) - USUAL_SIZE - size) * rate, chain.within, SIZE_BEFORE, v)
        for c in range(chain.parts.shape[1] if chain.joint else 0):
            store(load(chain.evidence, c, v) + _component(chain, c, v, z), chain.evidence, c, v)
    return kept, z


@kernel
def skip(p: Predictive, chain: Chain, j: int, draws: int) -> None:
    """Move past a missing column: it takes its predicted value, and later columns inherit its variance."""
    chain.unknown[j] = p.warm[j] * chain.status[SCALE] ** 2
    for v in range(0, draws, LANES):
        store(load(chain.location, v) - p.location[j], chain.deviation, j, v)
        store(0.0, chain.within, Z_BEFORE, v)
        for c in range(len(chain.error)):
            store(0.0, chain.error[c], j, v)
