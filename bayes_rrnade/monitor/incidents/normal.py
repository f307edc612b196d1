"""A column's normal: what it has done in quiet times. It has no lags, so it does not follow a fault.

Four tests compare the latest values with it:

    spike  one value against the mean of the last few
    shift  four in a row against that of the last thousand, or since the last excursion
    level  four in a row against that of the last few thousand
    cycle  four in a row against the column's `profiles`, in spreads

A test's limit is a multiple of its record on that side, so it assumes no distribution. Its *severity* is
deviation / limit. Records wait a block or two before they count, so that a fault that creeps sets none.
"""

import math
from typing import NamedTuple

import numpy as np

from ...kernels.features.scaling import NEGLIGIBLE
from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.numerics import clamp, fill
from ...kernels.runtime.records import Array3, Ints, Ints2, Matrix, Vector
from .profiles import Usual
from .tuning import Tuning

SPIKE, SHIFT, LEVEL, CYCLE, TESTS = range(5)
UP, DOWN = range(2)  # Sides.
RUN, KEPT = 4, 32  # The values in a row that a test reads, and those that are kept to date an excursion.
IGNORED, WARM_UP = 8, 100  # A column's first values are often a device starting up. Then tests only learn.
_WARM_UP_MOVES = 50.0  # A value of the warm-up counts as no further out than so many usual moves.
_UNIT_MOVES, _MOST_MOVE = 200, 4.0  # The usual move is a mean of so many, each at most so many usual ones.
# A spike's least limit, in usual moves, which is also about a normal's record. Shared out over a run, it lets
# a lone count pass, and not a flag that stays flipped.
_LEAST_MOVES = 3.5
_SLACK, _HEAVIEST = 0.3, 4.0  # A share of the least limit is added to any. A tail counts as no heavier.
_LONGEST_BLOCK, _MOST_SEVERITY = 256, 1e6


class Normal(NamedTuple):
    seen: Ints  # [columns] Values so far.
    unit: Vector  # The usual size of a move that is not 0,
    moves: Ints  # and how many it rests on.
    values: Matrix  # [columns, KEPT] Rings of the latest values,
    rows: Ints2  # and of their rows.
    seasonal: Matrix  # [columns, RUN] A ring of their `Usual.z`.
    age: Ints2  # [columns, TESTS] The values that each test has learned,
    waited: Ints2  # and those of its present block.
    baseline: Matrix  # The cycle's is `Usual.mean`.
    typical: Matrix  # The mean deviation.
    this_block: Array3  # [columns, TESTS, 2] By side, the largest deviation of this block,
    last_block: Array3  # of the last,
    record: Array3  # and of all before.
    limit: Array3
    work: Matrix  # [TESTS, 2] The deviations of the value in hand; -inf if the profile accounts for it.


@inline
def sign(side: int) -> int:
    return 1 - 2 * side


@inline
def earlier(n: Normal, j: int, back: int) -> float:
    """The value so many before the latest."""
    return n.values[j, (n.seen[j] - back) % KEPT]


@kernel
def extent(n: Normal, j: int, back: int, length: int) -> tuple[float, float]:
    """The lowest and highest of `length` values, the last of which is `back` before the latest."""
    low, high = np.inf, -np.inf
    for i in range(back, back + length):
        low, high = min(low, earlier(n, j, i)), max(high, earlier(n, j, i))
    return low, high


@inline
def few_moves(n: Normal, j: int) -> float:
    return _LEAST_MOVES * n.unit[j] + NEGLIGIBLE


@inline
def severity(n: Normal, j: int, test: int, side: int) -> float:
    warm = n.age[j, test] > WARM_UP
    return min(n.work[test, side] / n.limit[j, test, side], _MOST_SEVERITY) if warm else 0.0


@kernel
def worst(n: Normal, j: int, first: int) -> tuple[float, int, int]:
    """The highest severity of the tests from `first` on, with its test and side."""
    found = 0.0, first + 0, int(UP)
    for test in range(first, TESTS):
        for side in range(2):
            if severity(n, j, test, side) > found[0]:
                found = severity(n, j, test, side), test, side
    return found


@inline
def _memory(t: Tuning, test: int) -> float:
    return t.near if test == SPIKE else t.middle if test == SHIFT else t.far


@kernel
def _set_limits(n: Normal, t: Tuning, j: int) -> None:
    """Where a spike's record is far beyond a normal's, the next may be further still."""
    for side in range(2):
        for test in range(TESTS):
            record, least, youth = n.record[j, test, side], few_moves(n, j), t.youth
            if test == SPIKE:
                record *= min(max(record / least, 1.0), _HEAVIEST) ** t.tail
            else:
                least, youth = t.spreads if test == CYCLE else n.limit[j, SPIKE, side] / RUN, 2 * youth
            limit = max(
                t.margin * record + (_SLACK if test in (SPIKE, CYCLE) else 2 * _SLACK) * least,
                t.floor * n.typical[j, test],
            )
            n.limit[j, test, side] = max(limit * (1 + youth / max(n.age[j, test], 1)), least)


@kernel
def keep(n: Normal, t: Tuning, j: int, row: int, value: float, quiet: bool) -> float:
    """Make `value` the latest, as it counts. A constant's first move sets its unit: 1, if both are whole."""
    if n.moves[j] > IGNORED and n.seen[j] < WARM_UP:
        value = n.baseline[j, SPIKE] + clamp(value - n.baseline[j, SPIKE], _WARM_UP_MOVES * n.unit[j])
    move = abs(value - earlier(n, j, 0)) if n.seen[j] > IGNORED else 0.0
    n.seen[j] += 1
    n.values[j, n.seen[j] % KEPT], n.rows[j, n.seen[j] % KEPT] = value, row
    if move > NEGLIGIBLE and not n.moves[j]:
        whole = n.seen[j] > WARM_UP and value == np.floor(value) and move == np.floor(move)
        n.unit[j], n.moves[j] = 1.0 if whole else move, 1
        _set_limits(n, t, j)
    elif move > NEGLIGIBLE and quiet:
        n.moves[j] = min(n.moves[j] + 1, _UNIT_MOVES)
        n.unit[j] += (min(move, _MOST_MOVE * n.unit[j]) - n.unit[j]) / n.moves[j]
    return value


@kernel
def compare(n: Normal, j: int, usual: Usual) -> None:
    """Fill `work`. The profile accounts for a value that is nearer to it than to the baseline."""
    run = extent(n, j, 0, RUN)
    for test in range(CYCLE):
        low, high = extent(n, j, 0, 1) if test == SPIKE else run
        base = n.baseline[j, test] if n.age[j, test] else low
        up, down = low - base, base - high
        seasonal = 2 * (low - usual.high) < up if up > 0 else 2 * (usual.low - high) < down
        out = max(up - n.limit[j, test, UP], down - n.limit[j, test, DOWN]) > 0 and n.age[j, test] > WARM_UP
        n.work[test, UP], n.work[test, DOWN] = (-np.inf, -np.inf) if out and seasonal else (up, down)
    n.seasonal[j, n.seen[j] % RUN] = 0.0 if math.isnan(usual.z) else usual.z
    n.work[CYCLE, UP], n.work[CYCLE, DOWN], n.baseline[j, CYCLE] = np.inf, np.inf, usual.mean
    for z in n.seasonal[j]:
        n.work[CYCLE, UP], n.work[CYCLE, DOWN] = min(n.work[CYCLE, UP], z), min(n.work[CYCLE, DOWN], -z)


@kernel
def _end_block(n: Normal, t: Tuning, j: int, test: int) -> None:
    age = n.age[j, test]
    kept = 1 - n.waited[j, test] / min(t.fading, 3 * max(age, WARM_UP))
    for side in range(2):
        latest, n.this_block[j, test, side] = n.this_block[j, test, side], 0.0
        counted = max(n.last_block[j, test, side], latest if age <= WARM_UP else 0.0)
        n.record[j, test, side] = max(kept * n.record[j, test, side], counted)
        n.last_block[j, test, side] = latest
    n.waited[j, test] = 0
    _set_limits(n, t, j)


@kernel
def learn(n: Normal, t: Tuning, j: int) -> None:
    """Learn the latest value, which is quiet."""
    for test in range(TESTS if n.seen[j] > IGNORED + RUN else 0):
        deviation = max(n.work[test, UP], n.work[test, DOWN])
        if deviation == -np.inf or math.isnan(n.baseline[j, test]):
            continue
        age, n.waited[j, test] = n.age[j, test] + 1, n.waited[j, test] + 1
        n.age[j, test] = age
        if test != CYCLE:
            n.baseline[j, test] += (earlier(n, j, 0) - n.baseline[j, test]) / min(age, _memory(t, test))
        n.typical[j, test] += (max(deviation, 0.0) - n.typical[j, test]) / min(age, t.far)
        for side in range(2):
            n.this_block[j, test, side] = max(n.this_block[j, test, side], n.work[test, side])
        if n.waited[j, test] >= min(_memory(t, test), age // 16, _LONGEST_BLOCK) or age == WARM_UP:
            _end_block(n, t, j, test)


@kernel
def resume(n: Normal, j: int, level: float) -> None:
    """Go on from `level`, and drop the records that are waiting to count."""
    n.baseline[j, SPIKE] = n.baseline[j, SHIFT] = level
    for test in range(TESTS):
        fill(n.this_block[j, test], 0.0)
        fill(n.last_block[j, test], 0.0)


@kernel
def widen(n: Normal, t: Tuning, j: int, spike: float) -> None:
    """Count a `spike`, which has a sign, as a record."""
    side = DOWN if spike < 0 else UP
    n.record[j, SPIKE, side] = max(n.record[j, SPIKE, side], abs(spike))
    _set_limits(n, t, j)


@kernel
def accept(n: Normal, t: Tuning, j: int) -> None:
    """The latest values are normal from now on: their roughness is a record, and slow tests start anew."""
    low, high = extent(n, j, 0, KEPT)
    widen(n, t, j, (high - low) / 2)
    widen(n, t, j, (low - high) / 2)
    n.age[j, LEVEL] = n.age[j, CYCLE] = 0


@kernel
def clear(n: Normal, j: int) -> None:
    n.seen[j] = n.moves[j] = n.unit[j] = 0
    resume(n, j, 0.0)
    for test in range(TESTS):
        n.age[j, test] = n.record[j, test, UP] = n.record[j, test, DOWN] = 0


@kernel
def first_row(n: Normal, j: int, reference: float) -> int:
    """The row from which the latest values lie nearer to the last one than to `reference`, by their CUSUM."""
    half = 0.5 * (earlier(n, j, 0) - reference)
    first, best, gathered = 0, 0.0, 0.0
    for back in range(KEPT):
        gathered += math.copysign(1.0, half) * (earlier(n, j, back) - reference - half)
        if gathered > best:
            first, best = back, gathered
    return n.rows[j, (n.seen[j] - first) % KEPT]
