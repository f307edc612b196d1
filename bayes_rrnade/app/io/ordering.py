"""The order in which rows are learned: by time, and at one time as they are written, oldest first."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from ...series.calendar.units import HOUR
from ...table import Table, positions_of
from .autumn import is_repeated
from .roster import Roster
from .wall_clock import WallClock, file_times

NO_TIME = np.iinfo(np.int64).min
# Shares of the steps in time that go back. In shuffled rows it is a half; a few late rows stay under both.
_SHUFFLED, _FALLING = 0.3, 0.8


def keys_of(frame: pd.DataFrame | Table, plan: Roster) -> np.ndarray | None:
    key = plan.choices.key
    return np.asarray(frame[key], object) if key and key in frame else None


def times_of(frame: pd.DataFrame | Table, plan: Roster) -> np.ndarray:
    return file_times(frame, plan.time or "")


def _neighbours(times: np.ndarray, keys: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row that has a time, and the next such row of its key."""
    rows = np.flatnonzero(~np.isnat(times))
    series = np.zeros(len(rows), int) if keys is None else pd.factorize(keys[rows])[0]
    order = np.argsort(series, kind="stable")
    same = np.diff(series[order]) == 0
    return rows[order][:-1][same], rows[order][1:][same]


def steps_in_time(times: np.ndarray, keys: np.ndarray | None) -> np.ndarray:
    """From each row to the next of its key."""
    before, after = _neighbours(times, keys)
    return (times[after] - times[before]).astype(np.int64)


class Steps:
    """From the last time of each row's key to its own, in seconds; NaN if it lacks either."""

    def __init__(self) -> None:
        self._latest: dict[Any, np.datetime64] = {}

    def __call__(self, times: np.ndarray, keys: np.ndarray | None) -> np.ndarray:
        rows, steps = np.flatnonzero(~np.isnat(times)), np.full(len(times), np.nan)
        if not len(rows):
            return steps
        codes, found = (np.zeros(len(rows), int), [""]) if keys is None else pd.factorize(keys[rows])
        rows = rows[np.argsort(codes, kind="stable")]
        starts, before = np.flatnonzero(np.diff(np.sort(codes), prepend=-1)), np.roll(times[rows], 1)
        before[starts] = [self._latest.get(key, np.datetime64("NaT", "us")) for key in found]
        self._latest.update(zip(found, times[rows[np.roll(starts, -1) - 1]], strict=True))
        steps[rows] = (times[rows] - before) / np.timedelta64(1, "s")
        return steps


def is_newest_first(times: np.ndarray, keys: np.ndarray | None, wall: WallClock | None = None) -> bool:
    """Given the `wall` clock of local times, a step in the hour that it repeats goes the shorter way."""
    (before, after), written = _neighbours(times, keys), times.astype(np.int64)
    steps = written[after] - written[before]
    if wall and wall.zone and (steps < 0).any():
        twice = wall.instants(written) != wall.instants(written, first=False)
        steps = np.where(twice[before] & twice[after], steps * np.sign(HOUR - 2 * np.abs(steps)), steps)
    if keys is not None and not steps.any():
        return is_newest_first(times, None, wall)
    return bool(np.sum(steps < 0) > _FALLING * np.sum(steps != 0))


def is_shuffled(times: np.ndarray, keys: np.ndarray | None) -> bool:
    steps = steps_in_time(times, keys)
    return bool(np.sum(steps < 0) > max(_SHUFFLED * np.sum(steps != 0), 1))


def filled(times: np.ndarray, before: int = NO_TIME) -> np.ndarray:
    """The times in µs. A row that has none takes that of the row before it."""
    known = np.maximum.accumulate(np.where(np.isnat(times), 0, np.arange(1, len(times) + 1)))
    return np.r_[before, times.astype(np.int64)][known]


class SortTimes:
    """The times, in µs, by which consecutive blocks are sorted.

    Local times go through an hour twice in autumn. The second pass is sorted at the end of the first.
    """

    def __init__(self) -> None:
        self._steps, self._latest = Steps(), NO_TIME
        self._passes: dict[Any, tuple[int, int]] = {}  # By key, the span of one that is under way.
        self.rising = True  # Whether each row so far has been later than the last of its key.

    def __call__(self, times: np.ndarray, keys: np.ndarray | None) -> np.ndarray:
        steps, order = self._steps(times, keys) * 10**6, filled(times, self._latest)
        self.rising, self._latest = self.rising and not (steps <= 0).any(), order[-1]
        keys = np.full(len(times), "") if keys is None else keys
        back = np.flatnonzero((steps > -HOUR) & (steps <= -HOUR / 2))
        turns = back[is_repeated(order[back])] if len(back) else back
        if np.sum(steps < 0) - len(turns) > _SHUFFLED * np.sum(np.abs(steps) > 0):
            turns = turns[:0]
        passes, self._passes = [(key, 0, *span) for key, span in self._passes.items()], {}
        passes += [(keys[row], row, order[row], order[row] - round(steps[row])) for row in turns.tolist()]
        places = positions_of(keys) if passes else {}
        for key, first, start, end in passes:
            rows = places.get(key, back[:0])
            rows = rows[rows.searchsorted(first) :]
            inside = np.logical_and.accumulate((start <= order[rows]) & (order[rows] <= end))
            if inside.all():
                self._passes[key] = start, end
            elif first and not inside[1]:  # One row alone was merely late.
                continue
            order[rows[inside]] = end
        return order


def order_of(frame: pd.DataFrame | Table, plan: Roster) -> np.ndarray:
    """The permutation that puts the rows of one converted block in order."""
    rows = np.arange(len(frame))
    if not plan.time or len(frame) < 2:
        return rows
    times, keys = times_of(frame, plan), keys_of(frame, plan)
    if (times[1:] >= times[:-1]).all():
        return rows
    if is_newest_first(times, keys):
        rows = rows[::-1]
    return rows[np.argsort(SortTimes()(times[rows], None if keys is None else keys[rows]), kind="stable")]


def without_overlap(
    frames: Iterable[tuple[pd.DataFrame, np.ndarray]], plan: Roster
) -> Iterator[pd.DataFrame]:
    """A stream's `frames`, with a row that several files share as often as any one of them has it."""
    before = np.empty((0, 3), np.int64)  # The rows at the latest time.
    for frame, sources in frames:
        if len(frame) and plan.time:
            times = filled(times_of(frame, plan), before[-1, 0] if len(before) else NO_TIME)
            prints = pd.util.hash_pandas_object(frame.drop(columns=plan.time).assign(_=0), index=False)
            rows = np.r_[before, np.c_[times, prints.to_numpy().view(np.int64), sources]]
            if np.ptp(rows[:, 2]):
                table = pd.DataFrame(rows, columns=["time", "print", "source"])
                table["source"] = table.groupby(list(table)).cumcount()
                frame = frame[~table.duplicated().to_numpy()[len(before) :]]
            before = rows[rows[:, 0] == times[-1]]
        if len(frame):
            yield frame
