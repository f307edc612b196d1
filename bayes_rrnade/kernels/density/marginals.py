"""Each column's own distribution, and the questions that Python asks of a `Predictive`.

A marginal is the average of the column's conditionals over fixed quasi-random values of the earlier
columns (`lattice`). For the first column, and for a mixture with no linear path, one conditional is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import entry, inline, kernel
from ..runtime.numerics import HALF_LOG_2PI, fill, probit
from ..runtime.records import view
from ..runtime.simd import LANES, exp, first, largest, load, splat, store, total
from . import sketch
from .lattice import COORDINATES, LAPS
from .predictive import (
    MEAN,
    NARROW,
    SCALE,
    SKETCHED,
    SPREAD,
    TINY,
    WEIGHT,
    Chain,
    Predictive,
    condition,
    draw,
    log_density,
    observe,
    skip,
    start,
    tails,
)

QUANTILE, CDF, MARGINAL_LOG_DENSITY, CONDITIONAL_LOG_DENSITY, SAMPLE = range(5)  # Questions to `ask`.

_SKETCH_TAIL = 1e-3  # In a smaller tail, the sketch's error of up to 1e-4 could be over a tenth of the mass.
_LEAST_VARIANCE = 1e-12  # In scales². A difference of two moments may round to 0, or below.

# The search for a quantile. Its width starts as the marginal's standard deviation.
_FIRST_GUESS = 0.95  # Of a normal's quantile. Heavy tails draw the inner quantiles in; it only saves steps.
_NEAR = 0.03  # In Φ⁻¹(cdf). Newton's method squares the error, so one last step leaves the order of 0.001.
_CLOSE = 2e-3  # Widths. A narrower bracket ends the search, with an error of the same order.
_LEAST_STEP = 1e-3  # Of the width, or of the bracket. Every step makes at least this progress.
_MOST_STEPS = 200  # A backstop, for a search that meets neither end.


class Query(NamedTuple):
    predictive: Predictive
    chain: Chain


@inline
def _needs_draws(p: Predictive, chain: Chain) -> bool:
    """Whether a marginal needs an average over earlier columns. One diagonal mixture for the row does not."""
    return len(p.location) > 1 and (chain.tame or not chain.joint or len(p.coupling) > 0)


@inline
def _table(p: Predictive, j: int) -> int:
    """The line of the fixed draws that column j takes."""
    return (j + 1 + int(p.turn[0])) % COORDINATES + COORDINATES * (j // COORDINATES % LAPS)


@inline
def _in_singles(chain: Chain) -> bool:
    """Whether `sketch` can take the walk."""
    return chain.tame and not chain.joint


@kernel
def _leave_column(p: Predictive, chain: Chain, j: int, draws: int) -> None:
    """Each draw takes a value of column j from its own conditional. A cold column moves no other."""
    if draws == LANES or not p.warm[j]:
        chain.unknown[j] = p.warm[j] * chain.status[SCALE] ** 2
        fill(chain.deviation[j], 0.0)
        for c in range(len(chain.error)):
            fill(chain.error[c, j], 0.0)
    elif _in_singles(chain):
        sketch.observe(p, chain, j, draws)
    else:
        for v in range(0, draws, LANES):
            u, normal = load(chain.uniforms, _table(p, j), v), load(chain.normals, _table(p, j), v)
            observe(p, chain, j, v, draw(p, chain, j, v, u, normal))


@kernel
def reach_column(p: Predictive, chain: Chain, j: int) -> int:
    """Walk on from column j - 1 to column j, and return the number of conditionals to average.

    Call it for j = 0, 1, ... in turn.
    """
    draws = len(chain.location) if _needs_draws(p, chain) else LANES
    if j == 0:
        start(chain, draws)
    else:
        _leave_column(p, chain, j - 1, draws)
    chain.status[SKETCHED] = chain.status[NARROW] = 0.0
    if draws > LANES and p.warm[j]:
        if _in_singles(chain):
            fine = sketch.condition(p, chain, j, draws)
            sketch.draw(p, chain, j, draws, _table(p, j))
        else:
            condition(p, chain, j, draws)
            fine = sketch.narrow(p, chain, j, draws)
        if j:
            chain.status[SKETCHED], chain.status[NARROW] = fine, _in_singles(chain)
            sketch.summarise(p, chain, j, draws)
            return draws
    condition(p, chain, j, LANES)
    return LANES


@inline
def _widen(chain: Chain, draws: int) -> None:
    if chain.status[NARROW]:
        sketch.widen(chain, draws)
        chain.status[NARROW] = 0.0


@kernel
def cdf(p: Predictive, chain: Chain, j: int, draws: int, x: float) -> tuple[float, float]:
    """The marginal's mass below x, and its density: F(x) = mean over the draws of F(x | earlier columns)."""
    _widen(chain, draws)
    mass, density = splat(0.0), splat(0.0)
    for v in range(0, draws, LANES):
        below, _, height = tails(p, chain, j, v, splat(x))
        mass, density = mass + below, density + height
    return total(mass) / draws, total(density) / draws


@kernel
def quick_cdf(p: Predictive, chain: Chain, j: int, draws: int, x: float) -> tuple[float, float]:
    """`cdf`, from the sketch where there is one, except in the tails."""
    if chain.status[SKETCHED]:
        mass, density = sketch.cdf(p, chain, j, draws, x)
        if _SKETCH_TAIL < mass < 1 - _SKETCH_TAIL:
            return mass, density
    return cdf(p, chain, j, draws, x)


@kernel
def _moments(p: Predictive, chain: Chain, j: int, draws: int) -> tuple[float, float]:
    """Roughly the marginal's mean and standard deviation, taking z for e."""
    _widen(chain, draws)
    mean, square = splat(0.0), splat(0.0)
    for v in range(0, draws, LANES):
        z, z_square = splat(0.0), splat(0.0)
        for c in range(chain.parts.shape[1]):
            weight = (1 - p.plain[j]) * load(chain.parts, WEIGHT, c, v)
            centre, spread = load(chain.parts, MEAN, c, v), load(chain.parts, SPREAD, c, v)
            z, z_square = z + weight * centre, z_square + weight * (centre * centre + spread * spread)
        moved = (load(chain.location, v) - p.location[j]) / chain.status[SCALE]
        mean += moved + z
        square += moved * (moved + 2 * z) + z_square + p.plain[j]
    shift = total(mean) / draws
    spread = math.sqrt(max(total(square) / draws - shift * shift, _LEAST_VARIANCE))
    return p.location[j] + chain.status[SCALE] * shift, chain.status[SCALE] * spread


@inline
def _first_guess(p: Predictive, chain: Chain, j: int, draws: int, level: float) -> tuple[float, float]:
    """Of a quantile, and of how far it may lie from there."""
    if chain.status[SKETCHED] and _in_singles(chain):
        moved, width = sketch.drawn_quantile(chain, draws, level)
        return p.location[j] + chain.status[SCALE] * moved, chain.status[SCALE] * width
    mean, width = _moments(p, chain, j, draws)
    return mean + _FIRST_GUESS * probit(level) * width, width


@kernel
def quantile(p: Predictive, chain: Chain, j: int, draws: int, level: float) -> float:
    """The x at which the marginal's cdf F reaches `level`.

    Newton's method on u(x) = Φ⁻¹(F(x)), which is nearly straight: x += (Φ⁻¹(level) - u)·φ(u)/F′(x). Until the
    answer is bracketed, steps are limited to a width that doubles. After that, one that would leave the
    bracket gives way to bisection.
    """
    target, (x, width) = probit(level), _first_guess(p, chain, j, draws, level)
    close = _CLOSE * width
    low, high = -np.inf, np.inf
    for _ in range(_MOST_STEPS):
        mass, density = quick_cdf(p, chain, j, draws, x)
        reached = probit(mass)
        low, high = (x, high) if mass < level else (low, x)
        step = (target - reached) * math.exp(-0.5 * reached * reached - HALF_LOG_2PI) / max(density, TINY)
        if abs(target - reached) < _NEAR and abs(step) < width and low <= x + step <= high:
            return x + step
        if high - low < close:  # The cdf jumps here, at a repeated value.
            return 0.5 * (low + high)
        if math.isinf(high - low):
            width *= 2
            least = _LEAST_STEP * width
            x += min(max(step, least), width) if mass < level else max(min(step, -least), -width)
        else:
            margin = _LEAST_STEP * (high - low)
            x = x + step if low + margin < x + step < high - margin else 0.5 * (low + high)
    return x


@kernel
def _marginal_log_density(p: Predictive, chain: Chain, j: int, draws: int, x: float) -> float:
    """log of the mean over the draws of p(x | earlier columns), by a running log-sum-exp."""
    _widen(chain, draws)
    top, mass = -np.inf, 0.0
    for v in range(0, draws, LANES):
        terms, _ = log_density(p, chain, j, v, splat(x))
        higher = max(top, largest(terms))
        mass, top = mass * math.exp(top - higher) + total(exp(terms - higher)), higher
    return top + math.log(mass / draws)


@kernel
def _marginals(p: Predictive, chain: Chain, question: int, values: np.ndarray) -> None:
    """Replace `values` [columns, n] by each marginal's quantile, cdf or log density there. NaN stays."""
    for j in range(len(values)):
        draws = reach_column(p, chain, j)
        for i in range(values.shape[1]):
            if math.isnan(values[j, i]):
                continue
            if question == QUANTILE:
                values[j, i] = quantile(p, chain, j, draws, values[j, i])
            elif question == CDF:
                values[j, i], _ = cdf(p, chain, j, draws, values[j, i])
            else:
                values[j, i] = _marginal_log_density(p, chain, j, draws, values[j, i])


@kernel
def _conditionals(p: Predictive, chain: Chain, values: np.ndarray) -> None:
    """Replace each of the n rows in `values` [columns, n] by its terms log p(xⱼ | earlier columns)."""
    for i in range(values.shape[1]):
        start(chain, LANES)
        for j in range(len(values)):
            condition(p, chain, j, LANES)
            if math.isnan(values[j, i]):
                skip(p, chain, j, LANES)
            else:
                x = splat(values[j, i])
                term, _ = log_density(p, chain, j, 0, x)
                values[j, i] = first(term)
                observe(p, chain, j, 0, x)


@kernel
def _sample(p: Predictive, chain: Chain, values: np.ndarray, uniforms: np.ndarray) -> None:
    """Ancestral sampling: turn standard normal `values` and `uniforms`, both [columns, n], into n rows."""
    for i in range(0, values.shape[1], LANES):
        start(chain, LANES)
        for j in range(len(values)):
            condition(p, chain, j, LANES)
            x = draw(p, chain, j, 0, load(uniforms, j, i), load(values, j, i))
            store(x, values, j, i)
            observe(p, chain, j, 0, x)


@entry("void(int64, int64, float64[:, ::1], float64[:, ::1])")
def ask(address: int, question: int, values: np.ndarray, uniforms: np.ndarray) -> None:
    """Replace `values` [columns, n] by the answers. To `SAMPLE`, give standard normals, n a multiple of 8."""
    query = view(Query, address)
    if question == SAMPLE:
        _sample(query.predictive, query.chain, values, uniforms)
    elif question == CONDITIONAL_LOG_DENSITY:
        _conditionals(query.predictive, query.chain, values)
    else:
        _marginals(query.predictive, query.chain, question, values)
