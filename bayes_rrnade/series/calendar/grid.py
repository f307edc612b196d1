"""Past and future rows, laid out on the places at which their series lives."""

import contextlib
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...errors import InputError
from . import steps
from .months import monthly_ruler
from .rulers import Ruler, fixed_ruler
from .units import HOUR, SECOND, as_index, from_seconds, middle
from .zones import Zone, following

_PLACES_A_ROW, _SPARE_PLACES = 4, 512  # The past's room on the grid. Older rows are left out.
_FARTHEST = 10_000  # Places that given times may skip.
_SHORTEST_CYCLE = 2
_LAST_SECOND = 253_402_300_799  # Of the year 9999.


class Grid(NamedTuple):
    places: np.ndarray  # [rows] From 0 on, or -1 for a row to leave out. Equal times share a place.
    ahead: np.ndarray  # [horizon] The place of each future row.
    times: np.ndarray  # [size] Of every place, in wall-clock seconds. NaN without a clock.
    cycles: tuple[float, ...]  # The day, week and year in places, if at least two.
    index: pd.Index  # type: ignore[assignment]  # Wall-clock times; without any, rows from the first past one.


def lay_out(past: np.ndarray, future: np.ndarray, zone: Zone = None) -> Grid:
    """`past` and `future` are wall-clock seconds. NaN is no time in one, and the next step in the other."""
    timed = ~np.isnan(past)
    times = from_seconds(past[timed])
    distinct = times if (np.diff(times) > 0).all() else np.unique(times)
    if len(distinct) < 2:
        return _by_rows(past, future)
    gaps = np.diff(distinct)
    usual = steps.usual_gap(gaps)
    current = distinct[steps.last_change(gaps, usual) :]
    if ruler := monthly_ruler(current, usual) or fixed_ruler(current, usual):
        grid = _on_ruler(ruler, times, current[0], future, zone)
    else:
        grid = _by_events(times, distinct, future)
    places = np.full(len(past), -1)
    places[timed] = grid.places
    return grid._replace(places=places)


def _on_ruler(ruler: Ruler, times: np.ndarray, since: int, future: np.ndarray, zone: Zone) -> Grid:
    numbers, room = ruler.number(times), _PLACES_A_ROW * len(times) + _SPARE_PLACES
    # A time far beyond the latest rows' is a slip, and must not push the others out.
    sane = numbers <= numbers[-3:].max() + room
    last = numbers[sane].max()
    kept = sane & (times >= since) & (numbers > last - room) & ruler.is_open(times)
    first = numbers[kept].min(initial=last)
    if (int(times[sane].max()) + ruler.step * len(future)) // SECOND > _LAST_SECOND:
        raise InputError(f"a forecast of {len(future):,} steps would pass the year 9999")
    coming = _fill(ruler, _up_to_newest(times[sane], zone), future, zone)
    ahead = np.maximum(ruler.number(coming) - first, 0)
    end = max(ahead.max(initial=0), last - first)
    if (skipped := first + end - last) > len(future) + _FARTHEST:
        raise InputError(
            f"the time {as_index(coming).max()} is {skipped:,} steps after the last row's, "
            f"{as_index(times[sane]).max()}: a forecast can skip at most {_FARTHEST:,}"
        )
    cycles = tuple(float(length) for length in ruler.cycles() if length >= _SHORTEST_CYCLE)
    every = ruler.time(first + np.arange(end + 1)) / SECOND
    return Grid(np.where(kept, numbers - first, -1), ahead, every, cycles, _index(coming))


def _up_to_newest(times: np.ndarray, zone: Zone) -> np.ndarray:
    """Without the rows that came late. In a zone, an hour's step back may be the clock's own."""
    if zone is not None and times[-1] > times.max() - HOUR:
        twice = as_index(times[-1:]).tz_localize(zone, "NaT", "shift_forward").hasnans
        if twice:
            return times
    return times[: len(times) - times[::-1].argmax()]


def _fill(ruler: Ruler, past: np.ndarray, future: np.ndarray, zone: Zone) -> np.ndarray:
    """The future's times: each one that is not given comes a step after the one before."""
    absent = np.isnan(future)
    times = from_seconds(np.where(absent, 0, future))
    for start, stop in np.flatnonzero(np.diff(absent, prepend=False, append=False)).reshape(-1, 2):
        times[start:stop] = following(ruler, times[:start] if start else past, stop - start, zone)
    return times


def _by_events(times: np.ndarray, distinct: np.ndarray, future: np.ndarray) -> Grid:
    """Times that have no step: each is a place."""
    coming = _spaced(future, int(distinct[-1]), middle(np.diff(distinct)[-steps.RECENT :]))
    every = np.concatenate([distinct, np.unique(coming[coming > distinct[-1]])])
    return Grid(every.searchsorted(times), every.searchsorted(coming), every / SECOND, (), _index(coming))


def _by_rows(past: np.ndarray, future: np.ndarray) -> Grid:
    """Too few times for a step: each row is a place."""
    every = pd.Series(np.concatenate([past, future])).ffill().to_numpy()
    rows, coming = np.arange(len(every)), every[len(past) :]
    counted = pd.RangeIndex(len(past), len(every), name="row")
    index = counted if np.isnan(coming).any() else _index(from_seconds(coming))
    return Grid(rows[: len(past)], rows[len(past) :], every, (), index)


def _spaced(future: np.ndarray, last: int, gap: int) -> np.ndarray:
    known = np.concatenate([[last], from_seconds(np.nan_to_num(future))])
    rows = np.arange(1, len(known))
    given = np.maximum.accumulate(np.where(np.isnan(future), 0, rows))
    return known[given] + (rows - given) * gap


def _index(times: np.ndarray) -> pd.DatetimeIndex:
    """In pandas' usual unit, where that reaches."""
    index = as_index(times)
    with contextlib.suppress(pd.errors.OutOfBoundsDatetime):
        return index.as_unit("ns")
    return index
