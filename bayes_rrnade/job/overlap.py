"""Where a new file overlaps what has been learned: by time, or failing that by its rows."""

import time as clock
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

TAIL = 32  # the last rows learned, by which a stream without a time is recognised
MAX_TIES = 256
NO_TIME = np.iinfo(np.int64).min
_DAY = 86_400 * 10**6
# A leap is longer than a week, and than so many of the longest recent steps. Less would take outages for
# wrong dates, and learn rows that come late for them.
_LEAST_LEAP, _LEAP_STEPS = 7 * _DAY, 50
_UNKNOWN_LEAP = 730 * _DAY  # While no step is known: longer than one of yearly rows.
_STEP_MEMORY, _TRUSTED_AFTER = 64, 1_000  # Steps. The second: for which a stream goes on after a true leap.
_MOST_LEAPS = 4


@dataclass
class Mark:
    """How far one key's stream has been learned.

    A *leap* forward in time may be a wrong date. If a later row lies nearer its start than its end, the
    stream has come back, and the times beyond the leap were *strays*.
    """

    time: int = NO_TIME  # of its last row, in microseconds
    file: int = -1  # the number of the file that row came from
    count: int = 0  # rows learned with that very time
    ties: list[int] = field(default_factory=list)  # the fingerprints of the first and the latest of them
    passing: int = -1  # the number of the file in which rows are being passed over
    passed: int = 0  # how many of those had that very time
    step: int = 0  # the longest of its recent steps that were no leap
    # These two are replaced, never changed, so copies may share them.
    leaps: list[list[int]] = field(default_factory=list)  # the times before and after each
    strays: list[list[int]] = field(default_factory=list)  # the first and last time of each stretch

    def _is_leap(self, time: int) -> bool:
        return time - self.time > (max(_LEAST_LEAP, _LEAP_STEPS * self.step) if self.step else _UNKNOWN_LEAP)

    def _leap_over(self, time: int) -> int | None:
        """The place of the leap that `time` comes back from."""
        return next((i for i, (start, end) in enumerate(self.leaps) if 0 < time - start < end - time), None)

    def is_ahead(self, time: int) -> bool:
        """Whether a row of this time would be the stream's next."""
        if time > self.time:
            return not self.strays or not any(
                first <= time <= last and self._is_leap(time) for first, last in self.strays
            )
        if time == NO_TIME or self.step or self.leaps:
            return self._leap_over(time) is not None
        # Nothing is known of what came before, as after a key's first row. The calendar must tell.
        return time - _DAY < clock.time() * 10**6 < self.time - _UNKNOWN_LEAP

    def is_old(self, time: int, fingerprint: int, file: int) -> bool:
        """Whether a row was learned from an earlier file. After a file's first new row, all are new."""
        if file == self.file or not self.count or self.is_ahead(time):
            return False
        if time > self.time:
            return True
        if self.passing != file:
            if time == NO_TIME:
                return False
            if time == self.time and fingerprint != self.ties[0]:
                return fingerprint in self.ties
            self.passing, self.passed = file, 0
        self.passed += time == self.time
        return self.passed < self.count if time == NO_TIME else self.passed <= self.count

    def advance(self, time: int, fingerprint: int, file: int) -> None:
        if time == NO_TIME:
            return
        if time != self.time:
            if self.count:
                self._move(time)
            self.time, self.count, self.ties = time, 0, []
        self.file, self.count = file, self.count + 1
        self.ties.append(fingerprint)
        if len(self.ties) > MAX_TIES:
            del self.ties[1]

    def _move(self, time: int) -> None:
        if (place := self._leap_over(time)) is not None:
            self.strays = [*self.strays, [self.leaps[place][1], self.time]][-_MOST_LEAPS:]
            self.leaps = self.leaps[:place]
        elif self._is_leap(time):
            self.leaps = [*self.leaps, [self.time, time]][-_MOST_LEAPS:]
        elif time > self.time:
            self.step = max(time - self.time, self.step - self.step // _STEP_MEMORY)
            if self.leaps:
                self.leaps = [leap for leap in self.leaps if time - leap[1] < _TRUSTED_AFTER * self.step]


def latest(marks: dict[str, Mark], key: str | None = None) -> int | None:
    """The last time of a key, or else of any, by preference one that is no leap ahead."""
    if key in marks:
        marks = {key: marks[key]}
    found = [(not mark.leaps, mark.time) for mark in marks.values() if mark.count]
    return max(found)[1] if found else None


def keep_new(
    marks: dict[str, Mark], keys: Iterable[str], times: np.ndarray, prints: np.ndarray, file: int
) -> np.ndarray:
    """A mask of the rows that are new. The marks advance over them."""
    new = np.zeros(len(times), bool)
    for i, (key, time, fingerprint) in enumerate(
        zip(keys, times.view(np.int64).tolist(), prints.tolist(), strict=False)
    ):
        mark = marks.get(key) or marks.setdefault(key, Mark())
        if not mark.is_old(time, fingerprint, file):
            mark.advance(time, fingerprint, file)
            new[i] = True
    return new


def rows_through_tail(chunks: Iterable[np.ndarray], tail: list[int]) -> int:
    """How many of a file's rows lead up to the end of `tail`; 0 if it is not there, or could be by chance."""
    if len(set(tail)) < TAIL // 2:
        return 0
    wanted, before, rows = np.array(tail, np.uint64), np.empty(0, np.uint64), 0
    for chunk in chunks:
        window = np.concatenate([before, chunk])
        for end in np.flatnonzero(chunk == wanted[-1]) + len(before) + 1:
            found = window[max(0, end - len(tail)) : end]
            enough = len(found) >= (2 if len(set(tail)) == len(tail) else TAIL // 2)
            if enough and np.array_equal(found, wanted[-len(found) :]):
                return int(rows + end - len(before))
        before, rows = window[-TAIL:], rows + len(chunk)
    return 0
