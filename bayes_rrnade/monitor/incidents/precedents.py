"""A column's past excursions. One whose like comes often, or at this time of a cycle, is worth no page."""

from typing import NamedTuple

from ...kernels.runtime.jit import inline, kernel
from ...kernels.runtime.records import Ints, Ints2, Matrix, Singles2, Singles3
from .profiles import Place

KEPT = 32
_ALIKE = 1.75  # An excursion is like an earlier one until it is so many times as large, or as long.
RECENT_ROWS = 1400  # Under five days of five minutes: a daily job is scheduled, and not frequent.
_FEWEST_LAPS, _LAPS = 3, 10  # A habit takes the first number of laps among the last so many.
# The fewest must agree within ten minutes of a day. More laps are less of a coincidence, and may be less
# punctual: by the square of their number, up to three hours.
_TOLERANCE, _MOST_TOLERANCE = 1 / 144, 1 / 8


class Precedents(NamedTuple):
    seen: Ints  # [columns]
    since: Ints2  # [columns, KEPT] Rings of each one's first row,
    peak: Matrix  # its largest deviation, with its sign,
    duration: Singles2  # its values,
    turn: Singles3  # and [columns, KEPT, cycles] where in each cycle it began.


class Episode(NamedTuple):
    """An excursion as it stands at `row`."""

    row: int
    since: int
    peak: float
    duration: int


@inline
def _began(place: Place, cycle: int, e: Episode) -> float:
    return place.turn[cycle] - (e.row - e.since) / place.period[cycle]


@inline
def _is_alike(p: Precedents, j: int, at: int, e: Episode) -> bool:
    return _ALIKE * p.peak[j, at] / e.peak >= 1 and _ALIKE * p.duration[j, at] >= e.duration


@kernel
def note(p: Precedents, j: int, place: Place, e: Episode) -> None:
    at, p.seen[j] = p.seen[j] % KEPT, p.seen[j] + 1
    p.since[j, at], p.peak[j, at], p.duration[j, at] = e.since, e.peak, e.duration
    for cycle in range(len(place.turn)):
        p.turn[j, at, cycle] = _began(place, cycle, e)


@kernel
def recent(p: Precedents, j: int, e: Episode) -> int:
    """How often its like has come of late. Far larger ones may belong to a noisier hour."""
    found = 0
    for at in range(min(p.seen[j], KEPT)):
        near = p.peak[j, at] / e.peak < _ALIKE and e.row - p.since[j, at] < RECENT_ROWS
        found += near and _is_alike(p, j, at, e)
    return found


@kernel
def _laps_with(p: Precedents, j: int, place: Place, cycle: int, e: Episode, within: float) -> int:
    """In how many of the last laps its like began `within` this share of a lap of the same time."""
    laps, last = 0, 0.0
    for back in range(min(p.seen[j], KEPT)):
        at = (p.seen[j] - 1 - back) % KEPT
        if _is_alike(p, j, at, e):
            ago = (e.since - p.since[j, at]) / place.period[cycle]
            apart = abs((_began(place, cycle, e) - p.turn[j, at, cycle] + 0.5) % 1 - 0.5)
            if last + 0.5 < ago < _LAPS + 0.5 and apart <= within:
                laps, last = laps + 1, ago
    return laps


@kernel
def is_scheduled(p: Precedents, j: int, place: Place, e: Episode) -> bool:
    for cycle in range(len(place.turn)):
        for laps in range(_FEWEST_LAPS, _laps_with(p, j, place, cycle, e, _MOST_TOLERANCE) + 1):
            within = min(_TOLERANCE * (laps - _FEWEST_LAPS + 1) ** 2, _MOST_TOLERANCE)
            if _laps_with(p, j, place, cycle, e, within) >= laps:
                return True
    return False
