"""What becomes of each row that has a time: it is new, a repeat of one that was taken before, or late."""

import json
import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...checkpoint.database import Database
from ...table import Table
from ..io.fingerprints import PLACE, kinds_of, place_prints, value_prints
from ..io.ordering import NO_TIME, filled, keys_of, times_of
from ..io.roster import Roster

NEW, REPEATED, LATE, MUTED = range(4)  # A row's *fate*.
FATES = "learned", "repeated", "late", "muted"
REMEMBERED = 10_000_000  # Rows, at 8 bytes each.
_CHUNK, _MOST_TIED = 4096, 100_000  # Rows.
_LEAP_STEPS, _TRUSTED_AT, _MOST_LEAPS = 16, 0.25, 4
Raw = Callable[[], np.ndarray]  # Gives the fingerprints of rows' cells, as they were written.


@dataclass
class Mark:
    """How far one key's stream has come, in microseconds.

    A *leap* over many steps may be a wrong date. Until the rows since would have filled a quarter of it, a
    row that falls into the leap is not late: the stream goes on from there.
    """

    time: int = NO_TIME
    step: float = 0.0  # It follows the median.
    leaps: tuple[tuple[int, int, float, float], ...] = ()  # Start, end, steps until trusted, `step` before.
    floor: int = NO_TIME  # The record does not reach below it, so earlier rows count as repeats,
    tied: int = 0  # and so do so many at this very time.
    salt: int = 0  # Of its fingerprints: a key that was dropped has another when it returns.

    def advance(self, time: int) -> None:
        gap, step = time - self.time, self.step
        if self.leaps:
            self.leaps = tuple((*ends, left - 1, old) for *ends, left, old in self.leaps if left > 1)  # type: ignore[misc]
        if gap > _LEAP_STEPS * step:
            left = _TRUSTED_AT * gap / step if step else 1
            self.leaps = (*self.leaps[1 - _MOST_LEAPS :], (self.time, time, left, step))
        if gap != step and self.time != NO_TIME:
            self.step = min(max(gap, step / 1.25), step * 1.25) if step else gap
        self.time = time

    def comes_back(self, time: int) -> bool:
        for i, (start, end, _, step) in enumerate(self.leaps):
            if start < time < end:
                self.time, self.step = start, step
                self.floor, self.leaps = min(self.floor, start), self.leaps[:i]
                self.advance(time)
                self.leaps = tuple(leap for leap in self.leaps if leap[0] != NO_TIME)
                return True
        return False


def latest(marks: Mapping[str, Mark], key: str | None = None) -> int | None:
    """The last time of a key, or else of any, by preference one that is no leap ahead."""
    found = [marks[key]] if key in marks else marks.values()  # type: ignore[index]
    return max(((not m.leaps, m.time) for m in found if m.time != NO_TIME), default=(0, None))[1]


class Chunk(NamedTuple):
    number: int  # Of rows, up to its end.
    first: int  # The times that it spans.
    last: int
    columns: str  # JSON: those that its fingerprints cover, or null for all cells as they were written.
    prints: bytes


class Seen:
    """The fingerprints of the latest rows taken: in the database, or since its last save."""

    def __init__(self, database: Database | None) -> None:
        self.database, self.unsaved = database, list[Chunk]()
        self.rows: int = database.select("SELECT coalesce(max(number), 0) FROM seen")[0][0] if database else 0

    def add(self, times: np.ndarray, columns: str, prints: np.ndarray) -> None:
        for start in range(0, len(prints), _CHUNK):
            own, part = times[start : start + _CHUNK], prints[start : start + _CHUNK].astype("<u8")
            self.rows += len(part)
            self.unsaved.append(Chunk(self.rows, int(own.min()), int(own.max()), columns, part.tobytes()))

    def between(self, first: int, last: int, rows: int) -> dict[str, np.ndarray]:
        """By their columns, and sorted: at least those with such a time among the first so many `rows`."""
        found = [c for c in self.unsaved if c.last >= first and c.first <= last and c.number <= rows]
        if self.database:
            query = (
                "SELECT * FROM seen INDEXED BY seen_by_time WHERE last >= ? AND first <= ? AND number <= ?"
            )
            found += map(Chunk._make, self.database.select(query, first, last, rows))
        return {
            columns: np.sort(np.frombuffer(b"".join(c.prints for c in found if c.columns == columns), "<u8"))
            for columns in {chunk.columns for chunk in found}
        }

    def raise_floors(self, marks: Mapping[str, Mark]) -> None:
        """Up to where the record will begin once it has been written."""
        if self.rows > REMEMBERED and self.database:
            query = "SELECT first FROM seen WHERE number > ? ORDER BY number LIMIT 5"
            firsts = [first for (first,) in self.database.select(query, self.rows - REMEMBERED)]
            firsts += [chunk.first for chunk in self.unsaved if chunk.number > self.rows - REMEMBERED][:5]
            floor = sorted(firsts[:5])[len(firsts[:5]) // 2]
            for mark in marks.values():
                if mark.floor < min(floor, mark.time):
                    mark.floor, mark.tied = min(floor, mark.time), 0

    def write(self, connection: sqlite3.Connection, count: int) -> None:
        """The first `count` of the unsaved chunks, with small neighbours joined."""
        chunks: list[Chunk] = []
        for new in self.unsaved[:count]:
            if chunks and chunks[-1].columns == new.columns and len(chunks[-1].prints) < 8 * _CHUNK:
                old = chunks.pop()
                new = Chunk(new.number, min(old.first, new.first), max(old.last, new.last), *new[3:])
                new = new._replace(prints=old.prints + new.prints)
            chunks.append(new)
        connection.executemany("INSERT INTO seen VALUES (?, ?, ?, ?, ?)", chunks)
        connection.execute(
            "DELETE FROM seen WHERE number <= (SELECT max(number) FROM seen) - ?", [REMEMBERED]
        )


def _counts(known: np.ndarray, prints: np.ndarray) -> np.ndarray:
    return known.searchsorted(prints, "right") - known.searchsorted(prints)


def _turns(*columns: np.ndarray) -> np.ndarray:
    """For each row, how many before it are equal to it."""
    order = np.lexsort(columns)
    places, same = np.arange(len(order)), np.logical_and.reduce([np.diff(c[order]) == 0 for c in columns])
    turns = np.empty_like(order)
    turns[order] = places - np.maximum.accumulate(places * np.append(True, ~same))
    return turns


def _matches(
    known: dict[str, np.ndarray],
    frame: Table,
    kinds: dict[str, str],
    own_prints: np.ndarray,
    raw: Raw | None,
) -> np.ndarray:
    """How many known rows equal each; share its key and time, in columns now lost; share them at all."""
    exact, blind, placed = counts = np.zeros((3, len(frame)), int)
    places = own_prints & PLACE
    for text, prints in known.items():
        if (own := json.loads(text)) is None:
            exact += _counts(prints, raw()) if raw else 0
            continue
        placed += (at_place := _counts(prints & PLACE, places))
        if own.items() <= kinds.items():
            exact += _counts(prints, own_prints if own == kinds else places | value_prints(frame, own))
        else:
            blind += at_place
    return counts


@dataclass(slots=True)
class _Progress:
    """Of one key in one delivery."""

    overlap: float = np.inf  # The time of its first repeat.
    going: bool = False  # Whether it has had a new row. A pipe's next ones are then taken as they come.

    def fate(self, mark: Mark, time: int, is_repeat: bool, is_revision: bool, turn: int) -> int:
        if not (is_repeat or (is_revision and self.overlap < time)):
            if time > mark.time:
                mark.advance(time)
            elif time != NO_TIME and not mark.comes_back(time):
                tied = time == mark.floor and turn < mark.tied and (self.overlap < time or mark.tied == 1)
                if time < mark.floor or tied:
                    return self.fate(mark, time, True, False, turn)
                if time < mark.time and not self.going:
                    return LATE
            self.going = True
            return NEW
        self.overlap = min(self.overlap, time)
        return REPEATED


class Delivery:
    """The rows of one run or one request. Those of one source that are equal are different rows.

    Where `files` overlap what was learned, a row with a known time and other values is that row, revised.
    """

    def __init__(self, marks: dict[str, Mark], salt: int, seen: Seen | None, files: bool = False) -> None:
        """`salt` is that of new keys."""
        self._blank = Mark(salt=salt)
        self._marks, self._seen, self._files, self._rows = marks, seen, files, seen.rows if seen else 0
        self._states: dict[str, _Progress] = {}
        self._tied = np.empty((2, 0), np.uint64)  # The sources and fingerprints of the rows at
        self._time = NO_TIME  # the last time.

    def sort(
        self, plan: Roster, frame: Table, origins: np.ndarray, raw: Raw | None = None
    ) -> tuple[np.ndarray, Callable[[], None]]:
        """Each row's fate, and a function that notes them. A row without a time takes the one before."""
        times, before = filled(times_of(frame, plan), self._time), self._tied.shape[1]
        column = keys_of(frame, plan)
        codes, found = (0 * origins, np.array([""])) if column is None else pd.factorize(column)
        keys, kinds = found.tolist(), kinds_of(plan, frame)
        marks = [Mark(**vars(self._marks.get(key, self._blank))) for key in keys]
        places = place_prints([f"{m.salt} {key}" for m, key in zip(marks, keys, strict=True)], codes, times)
        prints = places | value_prints(frame, kinds)
        sources, all_prints = tied = np.hstack([self._tied, [origins.astype(np.uint64), prints]])
        known = self._seen.between(int(times.min()), int(times.max()), self._rows) if self._seen else {}
        repeated, revised, turns = np.zeros((3, len(frame)), int)
        exact, blind, placed = matches = _matches(known, frame, kinds, prints, raw)
        if matches.any() or sources.any() or any(mark.tied for mark in marks):
            equal, turns = _turns(sources, all_prints), _turns(sources, all_prints & PLACE)[before:]
            repeated = (equal[before:] < exact) | (_turns(equal, all_prints)[before:] > 0) | (turns < blind)
            revised = (placed == 1) & ~np.isin(places, places[turns > 0]) if self._files else revised
        states = [replace(self._states[key]) if key in self._states else _Progress() for key in keys]
        rows = zip(*(each.tolist() for each in (codes, times, repeated, revised, turns)), strict=True)
        fates = np.array([states[code].fate(marks[code], *row) for code, *row in rows])

        def note() -> None:
            self._marks.update(zip(keys, marks, strict=True))
            self._states.update(zip(keys, states, strict=True))
            last = np.append(np.full(before, self._time), times) == times[-1]
            self._tied, self._time = tied[:, last][:, -_MOST_TIED:], int(times[-1])
            if self._seen:
                self._seen.add(times[fates != REPEATED], json.dumps(kinds), prints[fates != REPEATED])

        return fates, note
