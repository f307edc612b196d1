"""The cycles of a series, from the autocorrelation of its changes.

Changes are taken over several spans, since a slow cycle under noise shows only in long ones. At each span the
bulk of the changes and their outliers are searched apart: the first shows a weak cycle under heavy tails, the
second a spike or an edge that comes once a turn. A peak counts by the smaller correlation r of one turn and
of two, so that two outliers make no cycle. Its evidence is -n/2·log(1 - r²) for n independent pairs.

It is compiled, so that the row loop and the monitors can call it. Python calls `find_period`.
"""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.runtime.jit import entry, inline, kernel
from ..kernels.runtime.numerics import clamp, fill
from ..kernels.runtime.records import Matrix
from ..kernels.runtime.simd import LANES, absolute, clip, load, padded, splat, store, total, zeros

LEAST_TURNS = 3.2  # That a series must hold of a cycle.
_LEAST_NATS = 7.0  # Of evidence.
_SPANS = 1, 4, 16, 64  # Rows in each of the two means that a change is between.
_MOST_LAGS = 400  # Searched in the bulk, in half spans. A longer cycle is left to a longer span.
_OUTLYING = 4.0  # Mean absolute deviations: 3.2 standard deviations of a normal.
_MOST_ROUNDS = 16  # Of winsorising, which goes on while wild values move the centre or halve the reach.
_NEARLY = 0.75  # A cycle's multiples peak too, so a divisor with this share of the top peak is preferred.
_MEMORY = 24  # Rows. Peaks must last beyond twice as many, which those of an autoregression do not.
_MOST_R = 0.999  # A cycle without noise counts as one with a little.
_ROUNDING = 1e-6  # Of the changes. What is smaller, beside the outliers or a cycle, holds no other.
_MOST_TURNS = 32  # Over which a period is measured.
# A period is a whole number, unless that leaves so many times as much unexplained after so many turns.
_WHOLE_LOSS, _WHOLE_TURNS = 1.5, 8
_ALIKE = 0.02  # Periods that differ by a smaller share are one cycle.
_SUMS, _BULK, _OUTLIERS, _SAMPLED, _PRODUCTS = range(5)  # Lines of the scratch space.


class Cycle(NamedTuple):
    period: float  # In rows; 0 for none.
    nats: float


def new_scratch(rows: int) -> Matrix:
    """For series of up to so many rows."""
    return zeros(5, padded(rows) + 2 * LANES)


@inline
def alike(period: float, other: float) -> bool:
    return abs(period - other) < _ALIKE * other


@kernel
def _correlation(x: np.ndarray, lag: int) -> float:
    """Of the centred `x` with itself, over the pairs that there are."""
    cross = early = late = splat(0.0)
    pairs = len(x) - lag
    for t in range(pairs % LANES, pairs, LANES):
        a, b = load(x, t), load(x, t + lag)
        cross, early, late = cross + a * b, early + a * a, late + b * b
    size = math.sqrt(total(early) * total(late))
    return total(cross) / size if size > 0 else 0.0


@kernel
def _peak(x: np.ndarray, near: float, reach: int) -> tuple[float, float]:
    """The lag and the height of the correlation's peak within `reach` of `near`, by a parabola."""
    lag = int(near + 0.5)
    before, here, after = _correlation(x, lag - 1), _correlation(x, lag), _correlation(x, lag + 1)
    for _ in range(reach):
        if after > max(here, before):
            lag, before, here, after = lag + 1, here, after, _correlation(x, lag + 2)
        elif before > here and lag > 2:
            lag, before, here, after = lag - 1, _correlation(x, lag - 2), before, here
    if here <= max(before, after):
        return float(lag), here
    offset = (after - before) / (2 * (2 * here - before - after))
    return lag + offset, here + (after - before) * offset / 4


@kernel
def _follow(x: np.ndarray, lag: int, span: int, least: float) -> tuple[float, float]:
    """The period near `lag`, from its peaks after 1, 2, 4, ... turns; and their rise over the troughs.

    A first peak under `least` is not followed.
    """
    (period, r), turns = _peak(x, lag, span), 1
    if r < least:
        return period, 0.0
    trough = max(min(_correlation(x, int(1.25 * period + 0.5)), _correlation(x, int(1.5 * period + 0.5))), 0)
    while turns == 1 or (turns < _MOST_TURNS and 3 * turns * period < len(x) and r > trough):
        far, height = _peak(x, 2 * turns * period, span)
        if turns == 1 or turns * period < min(_MEMORY, len(x) / 4):
            r = min(r, height)
        turns, period = 2 * turns, max(far / (2 * turns), 2.0)
    whole, turns = int(period + 0.5), min(turns, _WHOLE_TURNS)
    unexplained = 1 - min(_correlation(x, int(turns * period + 0.5)), _MOST_R)
    if 1 - _correlation(x, turns * whole) <= _WHOLE_LOSS * unexplained:
        period = whole
    return period, min((r - trough) / (1 - trough), _MOST_R) if r > trough else 0.0


@kernel
def _autocovariance(x: np.ndarray, stride: int, lags: int, scratch: Matrix) -> None:
    """Σₜ x[t]·x[t + lag·stride] for `lags` lags, over every `stride`-th t. Zeros cost nothing."""
    sampled, products, n = scratch[_SAMPLED], scratch[_PRODUCTS], len(x) // stride
    for t in range(n):
        sampled[t] = x[t * stride]
    fill(sampled[n : n + 2 * LANES], 0.0)
    fill(products[: lags + LANES], 0.0)
    for t in range(0, n, 4):
        a, b, c, d = sampled[t], sampled[t + 1], sampled[t + 2], sampled[t + 3]
        for lag in range(0, min(lags, n - t) if a or b or c or d else 0, LANES):
            part = load(products, lag) + a * load(sampled, t + lag) + b * load(sampled, t + lag + 1)
            store(part + c * load(sampled, t + lag + 2) + d * load(sampled, t + lag + 3), products, lag)


@inline
def _is_peak(products: np.ndarray, lag: int) -> bool:
    return products[lag] >= max(products[lag - 1], products[lag + 1])


@kernel
def _fundamental(products: np.ndarray, first: int) -> int:
    """The lag of the highest peak from `first` on, or of its least divisor that is nearly as high; or 0."""
    top, height = 0, 0.0
    for lag in range(first, len(products) - 1):
        if products[lag] > height and _is_peak(products, lag):
            top, height = lag, products[lag]
    for lag in range(first, top):
        if products[lag] > _NEARLY * height and _is_peak(products, lag):
            turns = int(top / lag + 0.5)
            if turns > 1 and abs(top / turns - lag) < 1 + _ALIKE * lag:
                return lag
    return top


@kernel
def _search(x: np.ndarray, span: int, stride: int, most_lags: int, longest: int, scratch: Matrix) -> Cycle:
    """The clearest cycle in the changes `x`.

    Pairs count for less by Bartlett's formula over the first lobe of the autocorrelation, and by kurtosis.
    """
    products = scratch[_PRODUCTS, : min(longest // stride, most_lags) + 2]
    _autocovariance(x, stride, len(products), scratch)
    if not products[0] > 0:
        return Cycle(0.0, 0.0)
    first, dependence, dipped = 1, 1.0, False
    while first < len(products) - 1 and not (dipped and first * stride >= 2 * span):
        dependence += 2 * (products[first] / products[0]) ** 2
        first, dipped = first + 1, dipped or products[first] < 0
    lag = _fundamental(products, first)
    if not lag:
        return Cycle(0.0, 0.0)
    fourth = splat(0.0)
    for t in range(0, len(x) // stride, LANES):
        share = load(scratch, _SAMPLED, t) * load(scratch, _SAMPLED, t) / products[0]
        fourth += share * share
    pairs = min(len(x) / stride, 3 / total(fourth)) / dependence
    period, r = _follow(x, lag * stride, span, math.sqrt(1 - math.exp(-2 * _LEAST_NATS / pairs)))
    return Cycle(period, -pairs * (1 - period / len(x)) / 2 * math.log(1 - r * r))


@kernel
def _split(changes: np.ndarray, outliers: np.ndarray) -> None:
    """Centre and winsorise the `changes`. What is cut off goes to `outliers`."""
    n, centre, reach, least = len(changes) // LANES * LANES, 0.0, np.inf, 0.0
    for _ in range(_MOST_ROUNDS):
        shift = size = splat(0.0)
        for t in range(0, n, LANES):
            deviation = clip(load(changes, t) - centre, reach)
            shift, size = shift + deviation, size + absolute(deviation)
        centre, before, reach = centre + total(shift) / n, reach, _OUTLYING * total(size) / n
        least = least or _ROUNDING * reach
        if reach < least or (2 * reach >= before and 2 * abs(total(shift)) <= total(size)):
            break
    for t in range(len(changes)):
        deviation = changes[t] - centre
        changes[t] = clamp(deviation, reach)
        outliers[t] = deviation - changes[t]


@kernel
def strongest(y: np.ndarray, scratch: Matrix) -> float:
    """The period of the clearest cycle in the values `y`, none of which is missing; or 0."""
    sums, best, longest = scratch[_SUMS], Cycle(0.0, _LEAST_NATS), int(len(y) / LEAST_TURNS)
    sums[0] = 0.0
    for t in range(len(y)):
        sums[t + 1] = sums[t] + (y[t] - y[0])
    for span in _SPANS:
        n = len(y) + 1 - 2 * span
        if n < max(2 * LANES, 12 * span):
            break
        bulk, outliers = scratch[_BULK, :n], scratch[_OUTLIERS, :n]
        for t in range(n):
            bulk[t] = sums[t + 2 * span] - 2 * sums[t + span] + sums[t]
        _split(bulk, outliers)
        for found in (
            _search(bulk, span, max(span // 2, 1), _MOST_LAGS, longest, scratch),
            _search(outliers, span, max(span // 2, 1), n, longest, scratch),
        ):
            if found.nats > best.nats:
                best = found
    return best.period


@kernel
def another(y: np.ndarray, period: float, scratch: Matrix) -> float:
    """The period of a second cycle, or 0. `y` becomes its differences over one turn of the first."""
    lag, part = int(period), period % 1.0
    n, whole, left = max(len(y) - lag - 1, 0), 0.0, 0.0
    for t in range(n):
        whole += abs(y[t + 1] - y[t])
        y[t] = (1 - part) * y[t + lag] + part * y[t + lag + 1] - y[t]
        left += abs(y[t] - y[0])
    other = strongest(y[:n], scratch) if left > _ROUNDING * whole else 0.0
    turns = int(other / period + 0.5)
    if alike(other, turns * period) and abs(other / period - turns) < 1 / 8:
        return turns * period if turns > 1 else 0.0
    return other


@entry("float64(float64[::1], float64, float64[:, ::1])")
def _find(y: np.ndarray, known: float, scratch: Matrix) -> float:
    return another(y, known, scratch) if known else strongest(y, scratch)


def find_period(values: np.ndarray, known: float = 0.0) -> float:
    """The period of the clearest cycle apart from a `known` one, or 0. No value is missing."""
    return _find()(np.array(values, float), known, new_scratch(len(values)))
