"""Where a new file overlaps what has been learned: by time, or failing that by its rows."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

TAIL = 32  # the last rows learned, by which a stream without a time is recognised
MAX_TIES = 256
_NO_TIME = np.iinfo(np.int64).min


@dataclass
class Mark:
    """How far one key's stream has been learned."""

    time: int = _NO_TIME  # of its last row, in microseconds
    file: int = -1  # the number of the file that row came from
    count: int = 0  # rows learned with that very time
    ties: list[int] = field(default_factory=list)  # the fingerprints of the first and the latest of them
    passing: int = -1  # the number of the file in which rows are being passed over
    passed: int = 0  # how many of those had that very time

    def is_old(self, time: int, fingerprint: int, file: int) -> bool:
        """Whether a row was learned from an earlier file. After a file's first new row, all are new."""
        if file == self.file or time > self.time or not self.count:
            return False
        if self.passing != file:
            if time == _NO_TIME:
                return False
            if time == self.time and fingerprint != self.ties[0]:
                return fingerprint in self.ties
            self.passing, self.passed = file, 0
        self.passed += time == self.time
        return self.passed < self.count if time == _NO_TIME else self.passed <= self.count

    def advance(self, time: int, fingerprint: int, file: int) -> None:
        if time == _NO_TIME:
            return
        if time != self.time:
            self.time, self.count, self.ties = time, 0, []
        self.file, self.count = file, self.count + 1
        self.ties.append(fingerprint)
        if len(self.ties) > MAX_TIES:
            del self.ties[1]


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
