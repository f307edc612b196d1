"""The chain of `predictive`, walked along one real row. The lanes hold a mixture's components, not draws.

With m components, lane m is the plain normal.
"""

import math
from typing import NamedTuple

import numpy as np

from ...models.layout import LOG_SCALE_LIMIT, WITHIN_ROW
from ..features.scaling import REACH
from ..runtime.jit import inline, kernel
from ..runtime.numerics import HALF_LOG_2PI, clamp, normal_tail, times_square
from ..runtime.records import Matrix, Vector
from ..runtime.simd import (
    LANES,
    Lanes,
    clip,
    exp,
    if_equal,
    if_less,
    largest,
    load,
    log,
    pack,
    padded,
    places,
    splat,
    sqrt,
    store,
    take,
    total,
    unpack,
    zeros,
)
from .predictive import (
    DOUBT,
    LEAST_MASS,
    LOG_SCALE,
    LOG_ZERO,
    LOGIT,
    MEAN,
    MOST_E,
    PARENTS,
    PARTS,
    SIZE_BEFORE,
    SPREAD,
    TINY,
    USUAL_SIZE,
    WEIGHT,
    Z_BEFORE,
    Z_OF_REPEAT,
    Predictive,
)

INVERSE = PARTS  # The last row of `Trail.parts`.
LOCATION, SCALE, SEEN = range(3)  # Entries of `Trail.status`.
LOCATION_SLOPE, SCALE_SLOPE, ROW_WEIGHT = range(3)  # Entries of what `feedback` writes.

# Bounds on one row's feedback. Wider ones follow the gradient more truly, and give an outlier more say.
_MOST_LOCATION_SLOPE, _MOST_SCALE_SLOPE = 4.0, 6.0
_MOST_WEIGHT = 10.0  # In rows, however narrow the component that explains the value.
_OUTLIER_SQUARED = 16.0  # Beyond 4 scales the weight falls as 1/e², so weight·e² is bounded.
_FAINT = 1e-200  # A smaller density is worked out in logarithms.


class Trail(NamedTuple):
    """The fields are those of a `Chain`, for one draw."""

    tame: bool
    joint: bool
    deviation: Vector  # [columns]
    unknown: Vector
    error: Matrix  # [m, columns]
    within: Vector  # [3]
    evidence: Vector  # [m + 1, padded]
    status: Vector  # [3] This column's location and scale, and the warm columns observed so far.
    parts: Matrix  # [4, m + 1, padded] With the inverses of the standard deviations.


def new_trail(columns: int, m: int, tame: bool, joint: bool, coupled: bool) -> Trail:
    per_column = zeros(columns), zeros(columns), zeros(m * coupled, columns)
    return Trail(
        tame, joint, *per_column, zeros(WITHIN_ROW), zeros(padded(m + 1)), zeros(3), zeros(4, padded(m + 1))
    )


@kernel
def start(t: Trail) -> None:
    t.status[SEEN] = t.within[Z_BEFORE] = t.within[SIZE_BEFORE] = 0.0
    for v in range(0, len(t.evidence), LANES):
        store(0.0, t.evidence, v)


@inline
def locate(p: Predictive, t: Trail, j: int) -> tuple[float, float]:
    """Set and return column j's location and scale, given the earlier columns."""
    location, variance = p.location[j], p.scale[j] ** 2
    for i in range(min(j, PARENTS) - 1, -1, -1):
        location += p.slope[j, i] * t.deviation[j - 1 - i]
        variance += times_square(t.unknown[j - 1 - i], p.slope[j, i])
    t.status[LOCATION], t.status[SCALE] = location, math.sqrt(variance)
    return location, t.status[SCALE]


@inline
def standardise(t: Trail, x: Lanes) -> Lanes:
    """e = (x - location)/scale."""
    return clip((x - t.status[LOCATION]) * (1 / t.status[SCALE]), MOST_E)


@inline
def whiten(p: Predictive, t: Trail, j: int, e: Lanes, squashed: Lanes) -> tuple[Lanes, Lanes]:
    """z and dz/de, given ``squash(e)``."""
    if t.tame or not p.warm[j]:
        return squashed, 1 / sqrt(1 + 0.25 * e * e)
    return e, splat(1.0)


@inline
def _tilted(p: Predictive, t: Trail, j: int, part: int, v: int) -> Lanes:
    result = take(p.mixture[j, part], v)
    for k in range(WITHIN_ROW):
        result += t.within[k] * take(p.tilt[j, k, part], v)
    return result


@kernel
def condition(p: Predictive, t: Trail, j: int, z_of_repeat: float) -> None:
    """Set column j's mixture, as `predictive.condition` does. Follows `locate`."""
    parts, m, floor, top = t.parts, p.mixture.shape[2], (p.floor[j] / t.status[SCALE]) ** 2, -np.inf
    t.within[Z_OF_REPEAT] = clamp(z_of_repeat, REACH)
    joint, mass = t.joint and p.warm[j] > 0, 0.0
    for v in range(0, m + 1, LANES):
        logit = _tilted(p, t, j, LOGIT, v) + (load(t.evidence, v) if joint else splat(0.0))
        logit = if_less(places(v), m, logit, LOG_ZERO)
        own = exp(2 * clip(_tilted(p, t, j, LOG_SCALE, v), LOG_SCALE_LIMIT))
        spread = if_less(places(v), m, sqrt(own + take(p.mixture[j, DOUBT], v) + floor), 1.0)
        top = max(top, largest(logit))
        store(logit, parts, WEIGHT, v)
        store(_tilted(p, t, j, MEAN, v), parts, MEAN, v)
        store(spread, parts, SPREAD, v)
        store(1 / spread, parts, INVERSE, v)
    for c in range(len(p.coupling) if joint else 0):
        for i in range(j):
            parts[MEAN, c] += p.coupling[c, j, i] * t.error[c, i]
    for v in range(0, m + 1, LANES):
        weight = if_less(places(v), m, exp(load(parts, WEIGHT, v) - top), 0.0)
        store(weight, parts, WEIGHT, v)
        mass += total(weight)
    for v in range(0, m + 1, LANES):
        store(load(parts, WEIGHT, v) * (1 / mass), parts, WEIGHT, v)


@inline
def _terms(p: Predictive, t: Trail, j: int, v: int, e: float, z: float, jacobian: float) -> tuple[Lanes, ...]:
    """Each component's weight in the conditional, the value's distance u from it, and du/de."""
    m, inverse = p.mixture.shape[2], load(t.parts, INVERSE, v)
    weight = if_equal(places(v), m, p.plain[j], (1 - p.plain[j]) * load(t.parts, WEIGHT, v))
    distance = if_less(places(v), m, (z - load(t.parts, MEAN, v)) * inverse, e)
    return weight, distance, if_less(places(v), m, jacobian * inverse, 1.0)


@inline
def tails(p: Predictive, t: Trail, j: int, e: float, z: float, jacobian: float) -> tuple[float, ...]:
    """The conditional's mass below e and above it, its density per scale, and the plain normal's part."""
    m = p.mixture.shape[2]
    below = above = density = plain = splat(0.0)
    for v in range(0, m + 1, LANES):
        weight, distance, slope = _terms(p, t, j, v, e, z, jacobian)
        tail, height = normal_tail(distance)
        below += weight * if_less(distance, 0.0, tail, 1 - tail)
        above += weight * if_less(distance, 0.0, 1 - tail, tail)
        density, plain = density + weight * slope * height, if_equal(places(v), m, weight * height, 0.0)
    return total(below), total(above), total(density), total(plain)


@kernel
def _faint_density(p: Predictive, t: Trail, j: int, e: float, z: float, jacobian: float) -> tuple[float, ...]:
    """The two densities of `tails` over a common factor, and the log of that factor."""
    m, top, density, plain = p.mixture.shape[2], LOG_ZERO, LEAST_MASS, 0.0
    for again in range(2):
        for v in range(0, m + 1, LANES):
            weight, distance, slope = _terms(p, t, j, v, e, z, jacobian)
            term = if_less(0.0, weight, log(weight) + log(slope) - 0.5 * distance * distance, LOG_ZERO)
            top, share = max(top, largest(term)), if_less(0.0, weight, exp(term - top), 0.0)
            if again:
                density, plain = density + total(share), total(if_equal(places(v), m, share, 0.0))
    return density, plain, top - HALF_LOG_2PI


@inline
def assess(p: Predictive, t: Trail, j: int, e: float, z: float, jacobian: float) -> tuple[float, ...]:
    """The value's log density, two-sided tail and surprise, and the chance that the plain normal gave it."""
    (below, above, density, plain), shift = tails(p, t, j, e, z, jacobian), 0.0
    if density < _FAINT:
        density, plain, shift = _faint_density(p, t, j, e, z, jacobian)
    tail = min(max(2 * min(below, above), TINY), 1.0)
    logs = unpack(log(pack(density, t.status[SCALE], tail, 1, 1, 1, 1, 1)))
    return logs[0] + shift - logs[1], tail, -logs[2] * (1 / math.log(10)) + 0.0, plain / density


@kernel
def feedback(t: Trail, e: float, z: float, plain: float, repeats: bool, out: np.ndarray) -> None:
    """What the value says to the linear path, given that it was `plain` with that probability.

    With r each component's responsibility for the value, `out` [3] gets, each within bounds:

        LOCATION_SLOPE    g = -∂ log p/∂e, the slope of the log density in the location, per scale
        SCALE_SLOPE       g·e - 1, its slope in the log scale
        ROW_WEIGHT        plain + (1 - plain)·(dz/de)²·Σ r/σ², the value's weight in a least-squares fit

    If the first component `repeats` the last value, it says nothing of the location, and is left out of sums.
    """
    mass, pull, precision, squared_jacobian = TINY, 0.0, 0.0, 1 / (1 + 0.25 * e * e)
    for v in range(0, t.parts.shape[1], LANES):
        inverse = load(t.parts, INVERSE, v)
        error = (z - load(t.parts, MEAN, v)) * inverse
        share = load(t.parts, WEIGHT, v) * inverse * exp(-0.5 * error * error)
        telling = if_less(places(v), 1.0 * repeats, 0.0, share * inverse)
        mass, pull = mass + total(share), pull + total(telling * error)
        precision += total(telling * inverse)
    pull = pull / mass * math.sqrt(squared_jacobian) + 0.25 * e * squared_jacobian
    pull = (1 - plain) * pull + plain * e
    out[LOCATION_SLOPE] = clamp(pull, _MOST_LOCATION_SLOPE)
    out[SCALE_SLOPE] = clamp(pull * e - 1, _MOST_SCALE_SLOPE)
    weight = min((1 - plain) * precision / mass * squared_jacobian + plain, _MOST_WEIGHT)
    out[ROW_WEIGHT] = weight * _OUTLIER_SQUARED / max(e * e, _OUTLIER_SQUARED)


@inline
def within_reach(p: Predictive, t: Trail, j: int, x: float) -> float:
    location, reach = t.status[LOCATION], max(p.reach[j], REACH * t.status[SCALE])
    return x if abs(x - location) < reach else location + clamp(x - location, reach)


@kernel
def observe(p: Predictive, t: Trail, j: int, kept: float, z: float) -> None:
    """Move past column j, with a value and its z that are both within reach."""
    t.unknown[j], t.deviation[j] = 0.0, (kept - p.location[j]) * p.warm[j]
    for c in range(len(t.error)):
        t.error[c, j] = (z - p.mixture[j, MEAN, c]) * p.warm[j]
    if p.warm[j]:
        t.status[SEEN] += 1
        t.within[Z_BEFORE] = z
        t.within[SIZE_BEFORE] += (abs(z) - USUAL_SIZE - t.within[SIZE_BEFORE]) * (1 / t.status[SEEN])
        for v in range(0, len(t.evidence) if t.joint else 0, LANES):
            error = (z - load(t.parts, MEAN, v)) * load(t.parts, INVERSE, v)
            store(load(t.evidence, v) - 0.5 * error * error - log(load(t.parts, SPREAD, v)), t.evidence, v)


@kernel
def skip(p: Predictive, t: Trail, j: int) -> None:
    """Move past a missing column, as `predictive.skip` does."""
    t.unknown[j], t.deviation[j] = p.warm[j] * t.status[SCALE] ** 2, t.status[LOCATION] - p.location[j]
    t.within[Z_BEFORE] = 0.0
    for c in range(len(t.error)):
        t.error[c, j] = 0.0
