"""Summer time: the wall clock skips an hour in spring, and repeats one in autumn."""

import datetime

import numpy as np
import pandas as pd

from .rulers import Ruler
from .units import HOUR, as_index, from_index

Zone = datetime.tzinfo | str | None


def localize(times: np.ndarray, zone: Zone) -> pd.DatetimeIndex:
    """Wall-clock times in the order of their rows. A repeated time is the later once the clock went back."""
    back = np.concatenate([[False], times[1:] <= np.maximum.accumulate(times)[:-1]])
    went_back = np.maximum.accumulate(np.where(back, times, times.min() - 2 * HOUR))
    return as_index(times).tz_localize(zone, times - went_back >= HOUR, pd.Timedelta(hours=1))


def following(ruler: Ruler, past: np.ndarray, count: int, zone: Zone) -> np.ndarray:
    """The wall-clock times of the `count` steps after the `past` rows, of which the last is the newest."""
    last = int(ruler.number(past[-1:])[0])
    if zone is None or ruler.step > HOUR:
        return ruler.time(last + 1 + np.arange(count))
    # Each place comes as often as the clock shows its time: never, once or twice.
    hour = HOUR // ruler.step + 1
    spare = min(hour, count + len(past))
    places = as_index(ruler.time(last + np.arange(-spare, count + spare + 1)))
    passes = [
        places.tz_localize(zone, np.full(len(places), first), "NaT").dropna() for first in (True, False)
    ]
    instants = np.unique(np.concatenate([from_index(each) for each in passes]))
    now = from_index(localize(ruler.time(ruler.number(past[-2 * hour :])), zone))[-1]
    coming = as_index(instants[instants > now][:count]).tz_localize("UTC").tz_convert(zone)
    wall = from_index(coming.tz_localize(None))
    return wall if len(wall) == count else following(ruler, past, count, None)
