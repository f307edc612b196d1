"""A converted block's times."""

import zlib

import numpy as np
import pandas as pd

from ...series.calendar.units import DAY, HOUR, MINUTE
from ...table import Table
from . import autumn
from .block import Block
from .dates import TIME
from .ordering import is_newest_first, is_shuffled, keys_of
from .roster import Roster
from .wall_clock import Reading

_KEPT = 30 * DAY  # For so long a night's rows are remembered.
_FIRST, _END = np.array(["0001", "10000"], TIME)


class Timing:
    def __init__(self, plan: Roster) -> None:
        self._plan = plan

    def read(self, block: Block) -> Reading | None:
        """A time must be within the calendar on every clock that will show it."""
        if not (clock := self._plan.clock):
            return None
        times, offsets = reading = clock.reading(block)
        margin = np.timedelta64(2 if self._plan.wall.zone or offsets is not None else 0, "D")
        if (beyond := (times < _FIRST + margin) | (times >= _END - margin)).any():
            block.unreadable(clock.columns[0], beyond, "a time well within the years 1 to 9999")
            times[beyond] = np.datetime64("NaT")
        return reading

    def follow(self, block: Block, frame: Table, reading: Reading) -> Table:
        plan, keys = self._plan, keys_of(frame, self._plan)
        if (wall := plan.wall.follow(reading, keys)) is None:
            return frame
        times = reading.times.copy()
        local = ~np.isnat(times) & (True if reading.offsets is None else np.isnan(reading.offsets))
        if plan.wall.zone and local.any():
            rows = np.flatnonzero(local)
            if is_newest_first(times, keys, plan.wall):
                rows = rows[::-1]
            times[rows] = self._in_utc(frame.take(rows).frame(), times[rows]).astype(TIME)
        return Table(frame.columns | {plan.time: wall.array}, pd.DatetimeIndex(times))

    def _in_utc(self, frame: pd.DataFrame, local: np.ndarray) -> np.ndarray:
        wall, written, keys = self._plan.wall, local.astype(np.int64), keys_of(frame, self._plan)
        times = wall.instants(written)
        if wall.nights:
            now = np.median(times)
            wall.nights = {key: night for key, night in wall.nights.items() if now - night[0] < _KEPT}
        near = np.flatnonzero(wall.instants(written + 2 * HOUR) - wall.instants(written - HOUR) > 3 * HOUR)
        if not len(near):
            return times
        second, shuffled = wall.instants(written[near], first=False), is_shuffled(local, keys)
        values = frame.take(near).drop(columns=self._plan.time)
        prints = np.array([_fingerprint(row) for row in values.to_numpy(object)])
        nights = (written[near] + 12 * HOUR) // DAY
        groups = pd.Series(near).groupby([nights, np.full(len(near), "") if keys is None else keys[near]])
        changes = {night: self._change(written[near][nights == night][0]) for night in np.unique(nights)}
        for own in groups.indices.values():
            day, key = nights[own[0]], "" if keys is None else keys[near[own[0]]]
            night = autumn.Night(changes[day], 0, HOUR, [])
            if (kept := wall.nights.get(str(key))) and kept[0] == night.change:
                night = autumn.Night(*kept)
            found = autumn.passes(times[near[own]], second[own], prints[own].tolist(), night, shuffled)
            times[near[own]], wall.nights[str(key)] = found[0], list(found[1])
        return times

    def _change(self, near: int) -> int:
        """When the clocks go back, in UTC, given a local time within hours of it."""
        minutes = (near // MINUTE + np.arange(-240, 240)) * MINUTE
        first, second = (self._plan.wall.instants(minutes, early) for early in (True, False))
        return int(second[np.argmax(second > first)])


def _fingerprint(row: np.ndarray) -> int:
    """Of the values alone, so that it outlasts new columns."""
    return zlib.crc32(repr(sorted(str(value) for value in row if not pd.isna(value))).encode())
