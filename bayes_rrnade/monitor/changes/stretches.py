"""A column's latest values, less what is no change: the inputs' effect, a short cycle, and outliers."""

import math

import numpy as np

from ...kernels.features.history import History
from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.numerics import clamp, fill
from ...kernels.runtime.simd import LANES, absolute, load, splat, total

_ROUNDING = 1e-11  # Of the values' size. A stretch that varies by less is constant.
_LEAST_T2 = 16.0  # The squared t statistic at which an input's effect is taken out.
_LEVEL_NATS = 5.0  # White noise has a step with more evidence in about one stretch of twenty.
_PASSES = 2  # Over the inputs, one at a time. The second mends most of what their correlation spoils.
_LEAST_REPEATS = 3  # Of a cycle within the stretch.
_DIP = 0.75  # Values one cycle apart differ by at most this share of what nearer ones do,
_DEEPER = 0.85  # and a longer cycle must dip by this factor more: it may be a mere multiple.
_REACH = 6.0  # Mean distances from the running median: four standard deviations of normal noise.


@inline
def place_of(h: History, slot: int) -> int:
    """The slot's place in a line of the history, or 0 if it is not kept."""
    low, high = 0, len(h.kept)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if h.kept[middle] < slot else (low, middle)
    return 1 + low if low < len(h.kept) and h.kept[low] == slot else 0


@kernel
def gather(
    h: History, place: int, first: int, last: int, stride: int, y: np.ndarray, rows: np.ndarray
) -> int:
    """Fill `y` from its end with the latest values of rows `first` to `last`. Returns where they begin.

    A point is the mean of `stride` values, of which the extremes are left out if there are several. `rows`
    gets each point's first row.
    """
    at, line, count, mass, low, high = len(y), last % len(h.lines), 0, 0.0, np.inf, -np.inf
    for row in range(last, first - 1, -1):
        value, line = h.lines[line, place], (line if line else len(h.lines)) - 1
        if math.isnan(value):
            continue
        count, mass, low, high = count + 1, mass + value, min(low, value), max(high, value)
        if count == stride:
            at -= 1
            y[at], rows[at] = (mass - low - high) / (stride - 2) if stride > 2 else mass / stride, row
            count, mass, low, high = 0, 0.0, np.inf, -np.inf
            if at == 0:
                break
    return at


@kernel
def mean(y: np.ndarray) -> float:
    mass = 0.0
    for value in y:
        mass += value
    return mass / len(y)


@kernel
def deviation(y: np.ndarray) -> float:
    centre, squares = mean(y), 0.0
    for value in y:
        squares += (value - centre) ** 2
    return math.sqrt(squares / len(y))


@kernel
def is_level(y: np.ndarray) -> bool:
    """Whether no step in `y` would have much evidence, even if its noise were white. A quick test."""
    n, centre, rise, bar = len(y), mean(y), 0.0, 2 * _LEVEL_NATS * deviation(y) ** 2
    for k in range(1, n):
        rise += y[k - 1] - centre
        if rise * rise * n > bar * k * (n - k):
            return False
    return True


@kernel
def slope_of(y: np.ndarray) -> float:
    """By least squares, for each point."""
    n, product = len(y), 0.0
    for t in range(n):
        product += (t - (n - 1) / 2) * y[t]
    return product / (n * (n * n - 1) / 12)


@kernel
def standardise(y: np.ndarray) -> tuple[float, float]:
    """Bring `y` within ±1 of a centre, so that no square overflows. Returns the centre and the unit.

    The unit of a constant stretch is 0.
    """
    centre, unit = _middle_of_five(y, len(y) // 2), 0.0
    for value in y:
        unit = max(unit, abs(value - centre))
    if not _ROUNDING * abs(centre) < unit < np.inf:
        return centre, 0.0
    for t in range(len(y)):
        y[t] = (y[t] - centre) * (1 / unit)
    return centre, unit


@kernel
def _take_out_input(h: History, place: int, rows: np.ndarray, y: np.ndarray, x: np.ndarray) -> None:
    """y ← y - b·(x - its usual value), with b fitted to the steps of the older half, if they show one.

    Fitted to levels, any two columns that wander would seem related. Fitted to all, b would hide a change.
    """
    half, held = len(y) // 2, np.nan
    for t in range(len(y)):
        value = h.lines[rows[t] % len(h.lines), place]
        x[t] = held = held if math.isnan(value) else value
    for t in range(len(y) - 2, -1, -1):
        x[t] = x[t + 1] if math.isnan(x[t]) else x[t]
    if math.isnan(held) or not standardise(x)[1]:
        return
    xx = xy = yy = 0.0
    for t in range(1, half):
        dx, dy = x[t] - x[t - 1], y[t] - y[t - 1]
        xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
    if half * xy * xy > _LEAST_T2 * (xx * yy - xy * xy) and xx > 0:
        usual = mean(x[:half])
        for t in range(len(y)):
            y[t] -= xy / xx * (x[t] - usual)


@kernel
def take_out_inputs(
    h: History, slots: np.ndarray, rows: np.ndarray, y: np.ndarray, spare: np.ndarray
) -> None:
    for _ in range(_PASSES):
        for slot in slots:
            if place_of(h, slot):
                _take_out_input(h, place_of(h, slot), rows, y, spare[: len(y)])


@kernel
def _period(y: np.ndarray) -> int:
    """The lag at which the mean of |yₜ - yₜ₋lag| dips furthest under that of shorter lags; 0 for none."""
    period, needed, highest = 0, _DIP, 0.0
    for lag in range(1, len(y) // _LEAST_REPEATS + 1):
        pairs, distance = (len(y) - lag) // LANES * LANES, splat(0.0)
        for t in range(len(y) - pairs, len(y), LANES):
            distance = distance + absolute(load(y, t) - load(y, t - lag))
        apart = total(distance) / pairs
        if apart < needed * highest and apart < (1 - 2 / math.sqrt(pairs)) * highest:
            period, needed = lag, _DEEPER * apart / highest
        highest = max(highest, apart)
    return period


@kernel
def take_out_cycle(y: np.ndarray, spare: np.ndarray) -> int:
    """Subtract each phase's mean distance from the mean of the cycle around it. Returns the period, or 0."""
    n, third = len(y), len(y) // 3
    level, drift = spare[:n], (mean(y[n - third :]) - mean(y[:third])) / (n - third)
    for t in range(n):
        level[t] = y[t] - drift * t
    period = _period(level)
    if not period:
        return 0
    profile, around = spare[n : n + period], mean(level[:period])
    fill(profile, 0.0)
    for t in range(n):
        leaves = t - period // 2 - 1
        if 0 <= leaves < n - period:
            around += (level[leaves + period] - level[leaves]) / period
        profile[t % period] += (level[t] - around) / ((n - 1 - t % period) // period + 1)
    for t in range(n):
        y[t] -= profile[t % period]
    return period


@inline
def _middle_of_five(y: np.ndarray, t: int) -> float:
    a, b, c, d = y[t - 2], y[t - 1], y[t + 1], y[t + 2]
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return max(min(low, high), min(max(low, high), y[t]))


@kernel
def tame(y: np.ndarray, tamed: np.ndarray, slack: float) -> None:
    """Pull each value to within `slack` times reach of the median of the five around it, which keeps steps.

    The reach is no less than the smallest distance, or a count that is mostly 0 would be pulled to nothing,
    nor than the medians' own move, or a steep line would be bent at its ends.
    """
    n, usual, finest = len(y), 0.0, np.inf
    for t in range(n):
        tamed[t] = _middle_of_five(y, min(max(t, 2), n - 3))
        distance = abs(y[t] - tamed[t])
        usual, finest = usual + distance, min(finest, distance if distance else np.inf)
    reach, usual = _REACH * usual / n, 0.0
    for t in range(n):
        usual += min(abs(y[t] - tamed[t]), reach)
    reach = slack * max(_REACH * usual / n, finest)
    first, last = _REACH * abs(tamed[3] - tamed[2]), _REACH * abs(tamed[n - 3] - tamed[n - 4])
    for t in range(n):
        tamed[t] += clamp(y[t] - tamed[t], reach + first * (t < 2) + last * (t > n - 3))
