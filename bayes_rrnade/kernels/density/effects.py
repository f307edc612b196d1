"""Random effects: what each value of a category with many values adds to each modelled column.

Such a category is a *pool*. A row names its value by a code, which is a hash, and a table of fixed size keeps
what the rows of each code have shown: the mean d of their residuals, and its variance u·σ², where σ² is the
column's noise. Effects are drawn from N(μ, τ²), which is fitted to the table. So an effect has

    mean = μ + k·(d - μ)        variance = (1 - k)·τ²        k = τ²/(τ² + u·σ²)

and k = 0 for a code that is not in the table. Effects drift as random walks of a learned pace,
which adds to that variance, and to u when the code next comes.
"""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import inline, kernel
from ..runtime.numerics import clamp
from ..runtime.records import Array3, Array4, Ints, Matrix

# A code may stand in so many of the table's places. When all of them are taken, which first happens at about
# `ROOM` codes, the one that has been absent longest is forgotten.
PLACES, _PROBES, ROOM = 8192, 32, 6000
NO_CODE = 0.0  # Of a missing value, and of a free place.
FIELDS = 6  # Of an entry of `Effects.table`. The first two are d and u.
MEAN, VARIANCE, VISITS, LAST_ROW, LAST_Z, LAST_NOISE = range(FIELDS)
# Of `Effects.pools`: μ; τ²; the drift of u in a row; the effect in the column's last value; and running means
# of the errors, and of the rows between a code's visits.
COMMON, BETWEEN, LOG_PACE, LAST_EFFECT, BIAS, ABSENCE = range(6)
_USUAL_RATE = 0.01  # Of those means.

# The pace rises while a code's errors follow one another, and falls while they alternate.
_PACE_RATE, _FIRST_PACE, _LEAST_PACE, _MOST_PACE = 0.03, math.log(1e-6), math.log(1e-8), 0.0
_MOST_Z = 3.0  # One error counts for so many scales. After two such on the same side, the effect has jumped.
# If σ² has fallen by more than this factor, a code's earlier rows were noisier than u says, and count less.
_WAVERING = 1.2
_MOST_SQUARE = 25.0  # An effect counts for at most 5 of its scales in τ².
_LEAST_VARIANCE = 0.1  # Of u, in the weights of that fit, so that a few frequent codes do not decide it.
_YOUNG, _SELDOM = 4096, 256  # A pool is fitted after every block for so many rows, then once in so many.


class Effects(NamedTuple):
    """Every array is empty in a model without pools."""

    given: Ints  # [pools] The slots of their codes.
    codes: Matrix  # [pools, PLACES]
    table: Array4  # [pools, columns, PLACES, FIELDS]
    pools: Array3  # [pools, columns, 6]
    rows: Ints  # [pools] Since it began.
    forgotten: Ints  # [pools] Codes that had to make room.


def new_effects(slots: list[int], columns: int) -> Effects:
    n = len(slots)
    pools = np.zeros((n, columns, ABSENCE + 1))
    pools[..., LOG_PACE] = _FIRST_PACE
    tables = np.zeros((n, PLACES)), np.zeros((n, columns, PLACES, FIELDS))
    return Effects(np.array(slots, np.int64), *tables, pools, np.zeros(n, np.int64), np.zeros(n, np.int64))


def probe(code: float, attempt: int) -> int:
    """The places at which a code is sought, by double hashing."""
    return (int(code) + attempt * (int(code) // PLACES % PLACES | 1)) % PLACES


_probe = inline(probe)


@kernel
def find(codes: np.ndarray, last_rows: np.ndarray, code: float) -> int:
    """The code's place; or else a free one; or else the one idle longest, by `last_rows` [any, PLACES]."""
    for attempt in range(_PROBES):
        place = _probe(code, attempt)
        if codes[place] == code or codes[place] == NO_CODE:
            return place
    idlest, earliest = 0, math.inf
    for attempt in range(_PROBES):
        place, row = _probe(code, attempt), 0.0
        for j in range(len(last_rows)):
            row = max(row, last_rows[j, place])
        if row < earliest:
            idlest, earliest = place, row
    return idlest


@inline
def _drift(pool: np.ndarray, entry: np.ndarray, row: float) -> float:
    """What u has gained since the entry's last row. A late label may be older than that."""
    return math.exp(pool[LOG_PACE]) * max(row - entry[LAST_ROW], 0.0)


@kernel
def _shrunk(pool: np.ndarray, entry: np.ndarray, row: float, noise: float) -> tuple[float, float]:
    between = pool[BETWEEN]
    k = between / (between + entry[VARIANCE] * noise) if entry[VISITS] else 0.0
    drift = min(_drift(pool, entry, row) * noise, between)
    return pool[COMMON] + k * (entry[MEAN] - pool[COMMON]), (1 - k) * between + k * k * drift


@kernel
def predict(e: Effects, c: int, j: int, code: float, row: float, noise: float) -> tuple[float, float]:
    """Mean and variance of the code's effect on column j, whose σ² is `noise`."""
    pool, place = e.pools[c, j], find(e.codes[c], e.table[c, :, :, LAST_ROW], code)
    if code == NO_CODE or e.codes[c, place] != code:
        return pool[COMMON], pool[BETWEEN]
    return _shrunk(pool, e.table[c, j, place], row, noise)


@kernel
def _claim(e: Effects, c: int, code: float) -> int:
    place = find(e.codes[c], e.table[c, :, :, LAST_ROW], code)
    if e.codes[c, place] != code:
        e.forgotten[c] += e.codes[c, place] != NO_CODE
        e.codes[c, place] = code
        for j in range(e.table.shape[1]):
            for field in range(FIELDS):
                e.table[c, j, place, field] = 0.0
    return place


@kernel
def _update(pool: np.ndarray, entry: np.ndarray, row: float, noise: float, seen: float, rest: float) -> None:
    """A Kalman step on d and u, which knows nothing of τ². Its errors are white if the pace is right."""
    fall = max(entry[LAST_NOISE] / noise / _WAVERING, 1.0)
    u, error = fall * entry[VARIANCE] + _drift(pool, entry, row), seen - entry[MEAN]
    scale = math.sqrt(u * noise + rest)
    z, absence = clamp(error / scale, _MOST_Z), max(row - entry[LAST_ROW], 1.0)
    if z * entry[LAST_Z] >= _MOST_Z**2:
        u += error**2 / noise
    else:
        error = z * scale
    pool[ABSENCE] += _USUAL_RATE * (absence - pool[ABSENCE])
    say = 2 * absence / (absence + pool[ABSENCE])  # A code that comes back at once says little of drift.
    pace = pool[LOG_PACE] + _PACE_RATE * say * z * entry[LAST_Z]
    pool[LOG_PACE], entry[LAST_Z] = min(max(pace, _LEAST_PACE), _MOST_PACE), z
    gain = u / (u + rest / noise)
    entry[MEAN], entry[VARIANCE] = entry[MEAN] + gain * error, gain * rest / noise


@kernel
def learn(
    e: Effects, c: int, j: int, code: float, row: float, noise: float, seen: float, rest: float
) -> None:
    """`seen` is the code's effect, plus an error whose variance is `rest`.

    The regression weighs its rows, so under skewed noise those errors do not average 0. Their mean is taken
    off, or the effects would chase it, and the intercept them, for ever.
    """
    pool, entry = e.pools[c, j], e.table[c, j, _claim(e, c, code)]
    mean, doubt = _shrunk(pool, entry, row, noise)
    seen -= pool[BIAS]
    pool[BIAS] += _USUAL_RATE * rest / (doubt + rest) * clamp(seen - mean, _MOST_Z * math.sqrt(doubt + rest))
    if entry[VISITS]:
        _update(pool, entry, row, noise, seen, rest)
    else:
        entry[MEAN], entry[VARIANCE] = seen, rest / noise
    entry[VISITS], entry[LAST_ROW], entry[LAST_NOISE] = entry[VISITS] + 1, max(row, entry[LAST_ROW]), noise
    pool[LAST_EFFECT], _ = _shrunk(pool, entry, row, noise)


@kernel
def rescale(e: Effects, j: int, unit: float) -> None:
    """Column j's values have become `unit` times as large."""
    for c in range(len(e.pools)):
        for field, power in ((COMMON, 1), (BETWEEN, 2), (LAST_EFFECT, 1), (BIAS, 1)):
            e.pools[c, j, field] *= unit**power
        for place in range(PLACES):
            e.table[c, j, place, MEAN] *= unit
            e.table[c, j, place, LAST_NOISE] *= unit * unit


@kernel
def is_due(e: Effects, c: int, row: int) -> bool:
    """Whether pool c is to be fitted after the block that ends at `row`."""
    return e.rows[c] < _YOUNG or row % _SELDOM == 0


@kernel
def fit(e: Effects, c: int, j: int, noise: float) -> None:
    """One step of Fisher scoring on μ and τ², under d ~ N(μ, τ² + u·σ²).

        μ += Σ w·(d - μ) / Σ w        τ² = Σ w²·((d - μ)² - u·σ²) / Σ w²        w = 1/(τ² + u·σ²)

    Codes that were seen once are left out: they cannot tell an effect from noise.
    """
    pool, table = e.pools[c, j], e.table[c, j]
    count, weights, moved, squared_weights, excess = 0, 0.0, 0.0, 0.0, 0.0
    for place in range(PLACES):
        if e.codes[c, place] != NO_CODE and table[place, VISITS] > 1:
            u, apart = table[place, VARIANCE], table[place, MEAN] - pool[COMMON]
            variance = pool[BETWEEN] + max(u, _LEAST_VARIANCE) * noise
            w, apart = (pool[BETWEEN] + noise) / variance, clamp(apart, math.sqrt(_MOST_SQUARE * variance))
            count, weights, moved = count + 1, weights + w, moved + w * apart
            squared_weights, excess = squared_weights + w * w, excess + w * w * (apart * apart - u * noise)
    if count > 1:
        pool[COMMON] += moved / weights
        pool[BETWEEN] = max(excess / squared_weights, 0.0)
