"""Times that have an offset or a zone. The model follows their wall clock; order and results keep to UTC.

A frame's time column is what the model is given. Where that differs from the file's time, which is in UTC if
it has an offset or a zone, the file's time is the frame's index.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...series.calendar import zones
from ...series.calendar.units import as_index, from_index
from ...table import Table, positions_of
from .dates import TIME, duration


class Reading(NamedTuple):
    times: np.ndarray  # In UTC where there is an offset; otherwise as written.
    offsets: np.ndarray | None = None  # In seconds, and NaN for a time with none. None if no time has one.


def file_times(frame: pd.DataFrame | Table, time: str) -> np.ndarray:
    """The times by which a frame's rows are ordered and recognised."""
    return np.asarray(frame.index if isinstance(frame.index, pd.DatetimeIndex) else frame[time], TIME)


@dataclass
class WallClock:
    """What a stream remembers of offsets. Each dict is by key, and the key is "" without one."""

    zone: str | None = None
    latest: dict[str, list[float]] = field(default_factory=dict)  # The newest time in µs, and its offset.
    # A job of the first release learned its cycles in UTC. It goes on with a wall clock that lags by the
    # offset of its first new row: no cycle moves, and from then on they follow summer time.
    learned_in_utc: dict[str, int] = field(default_factory=dict)  # The last time, until there is a new row.
    lags: dict[str, float] = field(default_factory=dict)
    nights: dict[str, Any] = field(default_factory=dict)  # See `autumn`. Replaced, never changed.

    def instants(self, written: np.ndarray, first: bool = True) -> np.ndarray:
        """Local times in UTC, both in µs. One that the clock shows twice is taken as the `first`, or not."""
        local = as_index(written).tz_localize(self.zone, np.full(len(written), first), pd.Timedelta(hours=1))
        return from_index(local)

    def written(self, instant: int) -> int:
        """One of the `file_times` as it is `shown`, both in µs."""
        if not self.zone or self.latest:
            return instant
        return instant + round(10**6 * _offsets(_in_zone(np.array([instant], TIME), self.zone))[0])

    def shown(self, frame: Table, time: str) -> np.ndarray:
        """The times under which results are written: as the file has them, but in UTC if with offsets."""
        if self.zone and not self.latest:
            return pd.DatetimeIndex(frame[time]).tz_localize(None).to_numpy(TIME)
        return file_times(frame, time)

    def follow(self, reading: Reading, keys: np.ndarray | None) -> pd.DatetimeIndex | None:
        """The times for the model, or None if they are the file's own."""
        times, offsets = reading
        shifted = offsets is not None and bool(self.zone or self.latest or np.nan_to_num(offsets).any())
        if not (shifted or self.zone or self.learned_in_utc):
            return None
        offsets = np.full(len(times), np.nan) if offsets is None else offsets
        if self.zone:
            offsets = np.where(np.isnan(offsets), np.nan, _offsets(_in_zone(times, self.zone)))
        rows, wall = np.flatnonzero(~np.isnat(times)), times + duration(np.nan_to_num(offsets))
        groups = {"": slice(None)} if keys is None else positions_of(keys[rows])
        for key, own in groups.items() if len(rows) else ():
            self._note(str(key), times[rows[own]].astype(np.int64), offsets[rows[own]], shifted)
            wall[rows[own]] -= self._lag(str(key))
        if self.zone:
            return zones.localize(wall.astype(np.int64), self.zone)
        return pd.DatetimeIndex(wall) if shifted else None

    def _note(self, key: str, times: np.ndarray, offsets: np.ndarray, shifted: bool) -> None:
        if key in self.learned_in_utc and (new := times > self.learned_in_utc[key]).any():
            del self.learned_in_utc[key]
            if lag := float(np.nan_to_num(offsets[new.argmax()])):
                self.lags[key] = lag
        newest = times.argmax()
        if shifted and not np.isnan(offsets[newest]):
            found = [int(times[newest]), float(offsets[newest])]
            self.latest[key] = max(found, self.latest.get(key, found))

    def _lag(self, key: str) -> np.timedelta64:
        return np.timedelta64(round(self.lags.get(key, 0)), "s")

    def in_utc(self, key: str, ahead: np.ndarray) -> Reading:
        """The model's times of the steps `ahead`, as the file would have them."""
        if key not in self.latest:
            return Reading(ahead)
        (last, offset), wall = self.latest[key], ahead + self._lag(key)
        offsets = np.full(len(wall), offset)
        if self.zone:
            offsets = _offsets(zones.localize(wall.astype(np.int64), self.zone, after=int(last)))
        return Reading(wall - duration(offsets), offsets)


def _in_zone(times: np.ndarray, zone: str) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(times).tz_localize("UTC").tz_convert(zone)


def _offsets(times: pd.DatetimeIndex) -> np.ndarray:
    ahead_of_utc = times.tz_localize(None).to_numpy(TIME) - times.tz_convert(None).to_numpy(TIME)
    return ahead_of_utc / np.timedelta64(1, "s")
