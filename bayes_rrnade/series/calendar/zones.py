"""Summer time: the wall clock skips an hour in spring, and repeats one in autumn."""

import datetime

import numpy as np
import pandas as pd

from .rulers import Ruler
from .units import DAY, HOUR, as_index, from_index

Zone = datetime.tzinfo | str | None
_SKIP = pd.Timedelta(hours=1)  # Moves a time that the clock never showed.


def name_of(zone: object) -> str | None:
    """Such as "Europe/Berlin", for a zone of zoneinfo, pytz or dateutil. None for a fixed offset."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    return name or getattr(zone, "_filename", "").partition("zoneinfo/")[2] or None


def is_known(name: str) -> bool:
    try:
        pd.Timestamp(0, tz=name)
    except (KeyError, ValueError, OSError, IndexError):
        return False
    return True


def localize(times: np.ndarray, zone: Zone, after: int | None = None) -> pd.DatetimeIndex:
    """Wall-clock times in the order of their rows, which come `after` a time in UTC.

    A time that the clock shows twice is the second once the rows go back, or if the first is too early.
    """
    index = as_index(times)
    first, second = (index.tz_localize(zone, np.full(len(times), early), _SKIP) for early in (True, False))
    twice = np.flatnonzero(from_index(first) != from_index(second))
    late = np.zeros(len(times), bool)
    for night in np.split(twice, np.flatnonzero(np.abs(np.diff(times[twice])) > DAY) + 1):
        late[night[1:]] = np.logical_or.accumulate(np.diff(times[night]) <= 0)
    if after is not None:
        late |= from_index(first) <= after
    return first.where(~late, second)


def following(ruler: Ruler, past: np.ndarray, count: int, zone: Zone) -> np.ndarray:
    """The wall-clock times of the `count` steps after the `past` rows, of which the last is the newest."""
    if zone is not None:
        wall = (_as_the_clock_shows if ruler.step <= HOUR else _steady_in_utc)(ruler, past, count, zone)
        if len(wall) == count:
            return wall
    return ruler.time(ruler.number(past[-1:]) + 1 + np.arange(count))


def _steady_in_utc(ruler: Ruler, past: np.ndarray, count: int, zone: Zone) -> np.ndarray:
    """No times, unless the past's steps have ignored a change of the clocks."""
    if (np.diff(past) % ruler.step).any():
        instants = from_index(localize(past, zone))
        if not (np.diff(instants) % ruler.step).any():
            return _wall(instants[-1] + ruler.step * np.arange(1, count + 1), zone)
    return past[:0]


def _wall(instants: np.ndarray, zone: Zone) -> np.ndarray:
    return from_index(as_index(instants).tz_localize("UTC").tz_convert(zone).tz_localize(None))


def _as_the_clock_shows(ruler: Ruler, past: np.ndarray, count: int, zone: Zone) -> np.ndarray:
    """Each place comes as often as the clock shows its time: never, once or twice."""
    last = int(ruler.number(past[-1:])[0])
    hour = HOUR // ruler.step + 1
    spare = min(hour, count + len(past))
    places = as_index(ruler.time(last + np.arange(-spare, count + spare + 1)))
    passes = [
        places.tz_localize(zone, np.full(len(places), first), "NaT").dropna() for first in (True, False)
    ]
    instants = np.unique(np.concatenate([from_index(each) for each in passes]))
    now = from_index(localize(ruler.time(ruler.number(past[-2 * hour :])), zone))[-1]
    return _wall(instants[instants > now][:count], zone)
