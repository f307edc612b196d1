"""A column's excursions from its `normal`: when one begins, and when it is back or has settled.

The normal stands still meanwhile. A new fault during an excursion is another excursion, nested in the first.
"""

import math
from typing import NamedTuple

from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.records import Ints, Ints2, Matrix, Vector
from ..events import NEW_NORMAL, NO_DATA, RECOVERED
from . import normal, precedents, profiles
from .normal import CYCLE, DOWN, LEVEL, RUN, SHIFT, SPIKE, UP, WARM_UP, Normal, earlier, extent, sign
from .precedents import Episode, Precedents
from .profiles import Place, Profiles
from .tuning import Tuning

DEPTH = 3  # Of nesting.
DIRECTION, LEAST = range(2)  # Entries of `Excursions.rules`: 1, -1 or 0 for both; the smallest deviation.
# These are the manual's promises, in values. A column is back after so many calm ones.
_CALM = 15
# It has a new normal once it has not grown for as long as it was known before, within these bounds.
_LEAST_LASTING, _MOST_LASTING = 200, 1000
_LEAST_ABSENCE, _ABSENCE_FACTOR = 100, 3  # It has no data after so many rows, and times its longest pause.


class Nest(NamedTuple):
    """Each column's excursions, from the outermost. All are [columns, DEPTH]."""

    since: Ints2  # The first row that was away,
    until: Ints2  # and the last.
    duration: Ints2  # Its values so far,
    calm: Ints2  # those at its end that were not away,
    steady: Ints2  # and those since it last grew.
    side: Ints2
    expected: Matrix  # The level that it left, moved on with the column's profile.
    peak: Matrix  # Its largest deviation from that, with its sign.
    grown_to: Matrix  # The deviation when it last grew.
    incident: Ints2  # The id, or 0 while it is worth no page.


class Column(NamedTuple):
    """All are [columns]."""

    depth: Ints  # The excursions under way.
    low: Vector  # The range of deviations that the outermost has covered.
    high: Vector
    last_away: Vector  # The last value that was away.
    absence: Ints  # The longest, in rows.
    reason: Ints  # Why the last excursion ended.
    # Of the latest value. Its severity, or 0 if it is habitual or the user's rules exclude it.
    severity: Vector
    test: Ints  # The test that gave that,
    side: Ints  # and on which side.
    value: Vector  # As the user knows it,
    expected: Vector  # and what was expected in those terms.


class Excursions(NamedTuple):
    rules: Matrix  # [columns, 2]
    column: Column
    nest: Nest
    normal: Normal
    profiles: Profiles
    precedents: Precedents


@inline
def is_wanted(e: Excursions, j: int, deviation: float) -> bool:
    """Whether the user's rules let a `deviation` count."""
    return e.rules[j, DIRECTION] * deviation >= 0 and abs(deviation) >= e.rules[j, LEAST]


@inline
def _episode(e: Excursions, j: int, k: int, row: int) -> Episode:
    s = e.nest
    return Episode(row, s.since[j, k], s.peak[j, k], s.duration[j, k] - s.calm[j, k] + _CALM)


@inline
def _often(e: Excursions, t: Tuning, j: int) -> float:
    """A young column needs fewer excursions for the same rate. So does one of many, which share one pager."""
    return max(2.0, t.often / len(e.rules) ** t.sharing * min(e.normal.seen[j] / precedents.RECENT_ROWS, 1.0))


@kernel
def begin(e: Excursions, j: int, row: int, side: int, expected: float) -> None:
    c, s, k, value = e.column, e.nest, e.column.depth[j], earlier(e.normal, j, 0)
    s.since[j, k], s.until[j, k] = normal.first_row(e.normal, j, expected), row
    s.side[j, k], s.expected[j, k] = side, expected
    s.peak[j, k], s.grown_to[j, k] = value - expected, abs(value - expected)
    s.duration[j, k] = s.calm[j, k] = s.incident[j, k] = 0
    s.steady[j, k] = min(row - s.since[j, k], normal.KEPT)
    c.depth[j], c.last_away[j] = k + 1, value
    if k == 0:
        c.low[j], c.high[j] = min(value - expected, 0.0), max(value - expected, 0.0)


@kernel
def pass_over(e: Excursions, j: int, row: int) -> None:
    """The row has no value to watch. An excursion that stays so has ended for want of data."""
    n, c = e.normal, e.column
    c.severity[j] = 0.0
    patience = max(_LEAST_ABSENCE, _ABSENCE_FACTOR * min(c.absence[j], _MOST_LASTING))
    if c.depth[j] and row - n.rows[j, n.seen[j] % normal.KEPT] > patience:
        normal.resume(n, j, n.baseline[j, SHIFT])
        c.depth[j], c.reason[j] = 0, NO_DATA


@kernel
def restart(e: Excursions, j: int) -> None:
    """The column is measured in another way from now on, so it has a new normal to learn."""
    e.column.severity[j], e.column.depth[j], e.column.reason[j] = 0.0, 0, NEW_NORMAL
    e.precedents.seen[j] = 0
    normal.clear(e.normal, j)
    profiles.forget(e.profiles, j)


@kernel
def _is_away(e: Excursions, t: Tuning, j: int, k: int) -> bool:
    """The recent baselines stand still, so their limits widen as a random walk would."""
    n, s, side = e.normal, e.nest, e.nest.side[j, k]
    if k:
        return (earlier(n, j, 0) - s.expected[j, k]) / s.peak[j, k] > 0.5
    wandered = math.sqrt(1 + s.duration[j, k] / t.near)
    return normal.severity(n, j, SPIKE, side) > t.hold * wandered or normal.worst(n, j, LEVEL)[0] > t.hold


@kernel
def _end(e: Excursions, t: Tuning, j: int, k: int, place: Place, row: int, reason: int) -> None:
    episode, (low, high) = _episode(e, j, k, row), extent(e.normal, j, 0, RUN)
    precedents.note(e.precedents, j, place, episode)
    e.column.depth[j], e.column.reason[j] = k, reason
    if k == 0:
        normal.resume(e.normal, j, 0.5 * (low + high))
        if reason == NEW_NORMAL:
            normal.accept(e.normal, t, j)
            profiles.forget(e.profiles, j)
        often = precedents.recent(e.precedents, j, episode) >= _often(e, t, j)
        if often and not precedents.is_scheduled(e.precedents, j, place, episode):
            normal.widen(e.normal, t, j, episode.peak)


@kernel
def _go_on(e: Excursions, t: Tuning, j: int, k: int, place: Place, row: int) -> None:
    """A value that repeats the last one away is no recovery: a dead counter is not back at night."""
    n, c, s, value = e.normal, e.column, e.nest, earlier(e.normal, j, 0)
    s.duration[j, k], s.steady[j, k] = s.duration[j, k] + 1, s.steady[j, k] + 1
    if _is_away(e, t, j, k):
        s.calm[j, k], s.until[j, k], c.last_away[j] = 0, row, value
    elif value != c.last_away[j] or s.calm[j, k]:
        s.calm[j, k] += 1
    if s.calm[j, k] > _CALM:
        _end(e, t, j, k, place, row, RECOVERED)
    elif k + 1 == c.depth[j]:
        (low, high), expected, side = extent(n, j, 0, RUN), s.expected[j, k], s.side[j, k]
        sustained = low - expected if side == UP else expected - high
        if abs(value - expected) > abs(s.peak[j, k]):
            s.peak[j, k] = value - expected
        if sustained > s.grown_to[j, k] + n.limit[j, SPIKE, side] / 2:
            s.grown_to[j, k], s.steady[j, k] = sustained, 0
        if s.steady[j, k] >= min(max(n.age[j, SPIKE], _LEAST_LASTING), _MOST_LASTING) and not s.calm[j, k]:
            _end(e, t, j, k, place, row, NEW_NORMAL)


@kernel
def _nest(e: Excursions, j: int, row: int, z: float) -> None:
    """Begin another excursion if the column leaps out of the range of this one, or steps within an incident.

    Either must land outside the normal. `z` is the value's distance from its profile.
    """
    n, c, k, value = e.normal, e.column, e.column.depth[j] - 1, earlier(e.normal, j, 0)
    (low, high), (last_low, last_high) = extent(n, j, 0, RUN), extent(n, j, RUN, RUN)
    side, expected = UP if value > last_high else DOWN, e.nest.expected[j, 0]
    leap = max(value - max(expected + c.high[j], last_high), min(expected + c.low[j], last_low) - value)
    unseasonal = n.age[j, CYCLE] > WARM_UP and abs(z) > 2 * n.limit[j, CYCLE, int(z < 0)]
    leaps = leap > max(n.limit[j, SPIKE, side], (c.high[j] - c.low[j]) / 2)
    leaps = leaps and (unseasonal or normal.worst(n, j, SPIKE)[0] > 1)
    step, noise = max(low - last_high, last_low - high), high - low + last_high - last_low
    steps = step > max(2 * normal.few_moves(n, j), 2 * noise) and normal.worst(n, j, LEVEL)[0] > 1
    steps = steps and e.nest.incident[j, k] > 0 and not e.nest.calm[j, k]
    if (leaps or steps) and e.nest.duration[j, k] > 2 * RUN and k + 1 < DEPTH:
        begin(e, j, row, side, 0.5 * (last_low + last_high))
    elif k == 0:
        covered = earlier(n, j, min(RUN, e.nest.duration[j, 0])) - expected
        c.low[j], c.high[j] = min(c.low[j], covered), max(c.high[j], covered)


@kernel
def _learn(e: Excursions, t: Tuning, j: int, place: Place, row: int) -> None:
    """A leap that a record or the profile excuses is a precedent all the same, for a day when it is late."""
    n, value = e.normal, earlier(e.normal, j, 0)
    apart, leap = value - n.baseline[j, SPIKE], abs(value - earlier(n, j, 1))
    side = DOWN if apart < 0 else UP
    if n.work[SPIKE, UP] == -math.inf:
        begin(e, j, row, side, n.baseline[j, SPIKE])
        return
    large = max(t.floor * n.typical[j, SPIKE], n.record[j, SPIKE, side] / 2)
    if n.age[j, SPIKE] > 2 * RUN and min(abs(apart), leap) > large:
        precedents.note(e.precedents, j, place, Episode(row, row, apart, _CALM + RUN))
    normal.learn(n, t, j)


@kernel
def observe(e: Excursions, t: Tuning, j: int, place: Place, row: int, value: float, span: float) -> None:
    """Compare a value with the normal, and learn it if it is quiet.

    The user knows it as ``column.value``, which moves by `span` when it moves by 1.
    """
    n, c, s, quiet = e.normal, e.column, e.nest, e.column.depth[j] == 0
    if n.seen[j]:
        c.absence[j] = max(c.absence[j], row - n.rows[j, n.seen[j] % normal.KEPT])
    value = normal.keep(n, t, j, row, value, quiet)
    usual = profiles.look_up(e.profiles, j, place, value, n.unit[j])
    drift = usual.mean - n.baseline[j, CYCLE]
    normal.compare(n, j, usual)
    for inner in range(c.depth[j] - 1, -1, -1):
        s.expected[j, inner] += 0.0 if math.isnan(drift) else drift
        _go_on(e, t, j, inner, place, row)
    severity, c.test[j], c.side[j] = normal.worst(n, j, SPIKE)
    expected, habitual = n.baseline[j, c.test[j]], False
    if c.depth[j]:
        _nest(e, j, row, usual.z)
    elif not quiet:
        severity = 0.0
    elif severity > 1:
        begin(e, j, row, c.side[j], expected)
    else:
        _learn(e, t, j, place, row)
    k = c.depth[j] - 1
    if k >= 0:
        expected, episode = s.expected[j, k], _episode(e, j, k, row)
        severity = sign(s.side[j, k]) * (value - expected) / normal.few_moves(n, j) if k else severity
        habitual = not s.incident[j, k] and (
            precedents.recent(e.precedents, j, episode) >= _often(e, t, j)
            or precedents.is_scheduled(e.precedents, j, place, episode)
        )
    c.expected[j] = c.value[j] - span * (value - expected)
    c.severity[j] = severity if is_wanted(e, j, span * (value - expected)) and not habitual else 0.0
    if k <= 0:
        away = k == 0 and not s.calm[j, 0]
        profiles.learn(e.profiles, j, place, value, n.unit[j], away, habitual, t.far)
