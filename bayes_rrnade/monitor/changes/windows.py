"""A column's latest values, less what is no change: the inputs' effect, outliers and a cycle."""

import math

import numpy as np

from ...kernels.features.history import History
from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.numerics import clamp, fill
from ...kernels.runtime.simd import (
    LANES,
    absolute,
    if_less,
    largest,
    maximum,
    minimum,
    places,
    splat,
    take,
    total,
)

POINTS = 256  # In a window. More would find smaller changes, where a line is a worse fit.
_ROUNDING = 1e-11  # Of the values' size. A window that varies by less is constant.
_LEAST_T2 = 16.0  # The squared t statistic at which an input's effect is taken out.
_LEAST_F = 1.5  # The F statistic at which a cycle is. One of noise would blur a change of spread.
_SPARE_TURNS = 4  # Of fewer, none is left out: a phase that is seen once would seem to have no noise.
_PASSES = 2  # Over the inputs, one at a time. The second mends most of what their correlation spoils.


@inline
def place_of(h: History, slot: int) -> int:
    """The slot's place in a line of the history, or 0 if it is not kept."""
    low, high = 0, len(h.kept)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if h.kept[middle] < slot else (low, middle)
    return 1 + low if low < len(h.kept) and h.kept[low] == slot else 0


@kernel
def gather(ring: np.ndarray, place: int, first: int, last: int, y: np.ndarray, lines: np.ndarray) -> int:
    """Fill `y` from its end with the latest values of lines `first` to `last`. Returns where they begin."""
    at, line = len(y), last % len(ring)
    for number in range(last, first - 1, -1):
        value, line = ring[line, place], (line if line else len(ring)) - 1
        if not math.isnan(value):
            at -= 1
            y[at], lines[at] = value, number
            if at == 0:
                break
    return at


@kernel
def mean(y: np.ndarray) -> float:
    mass = splat(0.0)
    for t in range(0, len(y), LANES):
        mass += take(y, t)
    return total(mass) / len(y)


@kernel
def deviation(y: np.ndarray) -> float:
    centre, squares = mean(y), splat(0.0)
    for t in range(0, len(y), LANES):
        apart = if_less(places(t), len(y), take(y, t) - centre, 0.0)
        squares += apart * apart
    return math.sqrt(total(squares) / len(y))


@kernel
def is_level(y: np.ndarray, nats: float) -> bool:
    """Whether no step in `y` would have so many nats of evidence, even if its noise were white."""
    n, centre, rise, bar = len(y), mean(y), 0.0, 2 * nats * deviation(y) ** 2
    for k in range(1, n):
        rise += y[k - 1] - centre
        if rise * rise * n > bar * k * (n - k):
            return False
    return True


@kernel
def mean_move(y: np.ndarray, most: float) -> float:
    """The mean of |yₜ - yₜ₋₁|, each counted up to `most`."""
    mass, earlier = splat(0.0), y[: len(y) - 1]
    for t in range(0, len(earlier), LANES):
        mass += minimum(absolute(take(y, t + 1) - take(earlier, t)), most)
    return total(mass) / len(earlier)


@kernel
def standardise(y: np.ndarray) -> tuple[float, float]:
    """Bring `y` within ±1 of a centre, so that no square overflows. Returns the centre and the unit.

    The unit of a constant window is 0.
    """
    centre, furthest = _middle_of_five(y, len(y) // 2), splat(0.0)
    for t in range(0, len(y), LANES):
        furthest = maximum(furthest, if_less(places(t), len(y), absolute(take(y, t) - centre), 0.0))
    unit = largest(furthest)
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


@inline
def _middle_of_five(y: np.ndarray, t: int) -> float:
    a, b, c, d = y[t - 2], y[t - 1], y[t + 1], y[t + 2]
    low, high = max(min(a, b), min(c, d)), min(max(a, b), max(c, d))
    return max(min(low, high), min(max(low, high), y[t]))


@kernel
def clip_outliers(y: np.ndarray, moves: float, clipped: np.ndarray) -> None:
    """Hampel's filter, which keeps steps: each value stays within so many mean moves of a running median."""
    reach = moves * mean_move(y, moves * mean_move(y, np.inf))
    for t in range(len(y) - 4):
        clipped[t + 2] = _middle_of_five(y, t + 2)
    clipped[0] = clipped[1] = clipped[2]
    clipped[len(y) - 1] = clipped[len(y) - 2] = clipped[len(y) - 3]
    for t in range(len(y)):
        clipped[t] += clamp(y[t] - clipped[t], reach)


@kernel
def take_out_cycle(y: np.ndarray, lines: np.ndarray, period: float, cut: int, spare: np.ndarray) -> bool:
    """Subtract each phase's mean distance from the mean of the turn around it, unless that is mere noise.

    `period` is in lines. Turns that span the point `cut` are left out, since the level may have moved there.
    """
    n, phases = len(y), min(int(period + 0.5), len(y) // 2)
    phase_of, mass, count, around = spare[:n], spare[n:], spare[n + phases :], mean(y[:phases])
    fill(spare, 0.0)
    squares = explained = used = 0.0
    for t in range(n):
        start = min(max(t - phases // 2, 0), n - phases)
        if 0 < start == t - phases // 2:
            around += (y[start + phases - 1] - y[start - 1]) / phases
        phase = phase_of[t] = int((lines[t] - lines[0]) / period * phases + 0.5) % phases
        if n < _SPARE_TURNS * phases or not start < cut < start + phases:
            mass[phase], count[phase] = mass[phase] + y[t] - around, count[phase] + 1
            squares, used = squares + (y[t] - around) ** 2, used + 1
    for phase in range(phases):
        explained += mass[phase] ** 2 / max(count[phase], 1.0)
    if explained * (used - phases) < _LEAST_F * phases * (squares - explained):
        return False
    for t in range(n):
        y[t] -= mass[int(phase_of[t])] / max(count[int(phase_of[t])], 1.0)
    return True
