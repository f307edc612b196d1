"""What a job has said: its events, and each key's recent rows under their bands."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ...checkpoint.database import Database
from ...keyed.merging import incident_score_in
from ...table import positions_of
from ..io.roster import Roster
from .learner import Answer
from .results import microseconds

Event = dict[str, Any]
RECENT, _RECENT_BYTES = 200, 2**20  # Of each key: so many rows, or as many as fit.
MOST_EVENTS = 100_000  # Of each kind.
DROPPED = "dropped"  # The kind of a mark among the events: the next save deletes its key's earlier ones.
HEAD, BAND = ("when", "score", "trouble"), ("value", "median", "lower", "upper")


class Lines(NamedTuple):
    keys: np.ndarray  # (rows,) "" where there are none.
    columns: tuple[str, ...]
    table: np.ndarray  # (rows, any) The `HEAD`, and then the `BAND` of each column.

    @classmethod
    def of(cls, plan: Roster, answer: Answer) -> "Lines":
        """Of the rows that were learned. "when" is the time or else the row; "trouble" the incident score."""
        shown, rows, bands = answer.shown.take(np.flatnonzero(answer.learned)), answer.outcome.rows, {}
        if target := plan.choices.target:
            bands = {target: ["prediction", "lower", "upper"]}
        elif not plan.choices.label:
            present = (name for name in plan.having("modelled") if f"{name}_median" in rows.columns)
            bands = {name: [f"{name}_{part}" for part in BAND[1:]] for name in present if name in shown}
        scores = ["log_loss"] * 2 if plan.choices.label else ["score", incident_score_in(rows.columns)]
        when = microseconds(plan, shown) / 10**6 if plan.time else rows["row"]
        columns = [when, *(rows[name] for name in scores)]
        for name, own in bands.items():
            columns += [shown[name], *(rows[part] for part in own)]
        keys = np.asarray(rows["key"], object) if plan.choices.key else np.full(len(rows), "", object)
        return cls(keys, tuple(bands), np.column_stack(columns).astype(float))

    def at(self, rows: np.ndarray | slice) -> "Lines":
        """With only the columns that these rows have."""
        table = self.table[rows]
        used = np.isfinite(table[:, len(HEAD) :]).any(axis=0).reshape(-1, len(BAND)).any(axis=1)
        columns = tuple(name for name, own in zip(self.columns, used, strict=True) if own)
        return Lines(
            self.keys[rows], columns, table[:, np.append([True] * len(HEAD), used.repeat(len(BAND)))]
        )


def _joined(parts: Sequence[Lines]) -> Lines:
    places = {name: i for i, name in enumerate(dict.fromkeys(name for p in parts for name in p.columns))}
    keys, start = np.concatenate([part.keys for part in parts]), 0
    table = np.full((len(keys), len(HEAD) + len(BAND) * len(places)), np.nan)
    for _, columns, own in parts:
        bands = [len(HEAD) + len(BAND) * places[name] + i for name in columns for i in range(len(BAND))]
        table[start : (start := start + len(own)), [*range(len(HEAD)), *bands]] = own
    return Lines(keys, tuple(places), table)


class History:
    """It is in the database, or among the `lines` and `events` since the last save."""

    def __init__(self, database: Database | None) -> None:
        self.database, self.lines, self.events, self.size = database, list[Lines](), list[Event](), 0

    def add(self, plan: Roster, answer: Answer) -> None:
        self.events += answer.events
        if answer.learned.any():
            lines = Lines.of(plan, answer)
            self.lines.append(lines if plan.choices.key else lines.at(slice(-RECENT, None)))
            self.size += self.lines[-1].table.nbytes

    def _extended(self, key: str, parts: Sequence[Lines]) -> Lines:
        if self.database and (blob := self.database.blob("recent", key)):
            text, _, data = blob.partition(b"\n")
            table = np.frombuffer(data, "<f8").reshape(
                -1, len(HEAD) + len(BAND) * len(own := json.loads(text))
            )
            parts = [Lines(np.full(len(table), key, object), tuple(own), table), *parts]
        lines = _joined([Lines(np.empty(0, object), (), np.empty((0, len(HEAD)))), *parts])
        return lines.at(slice(-max(min(RECENT, _RECENT_BYTES // 8 // lines.table.shape[1]), 1), None))

    def recent(self, key: str) -> Lines:
        return self._extended(key, [lines.at(lines.keys == key) for lines in self.lines])

    def latest_events(self, most: int, kind: str | None = None) -> list[Event]:
        """Oldest first."""
        where = "" if kind is None else "WHERE kind = ?"
        query = f"SELECT event FROM events {where} ORDER BY number DESC LIMIT {most:d}"
        found = self.database.select(query, *filter(None, [kind])) if self.database else []
        saved = [json.loads(text) for (text,) in found]
        since = [event for event in self.events if event["kind"] != DROPPED and kind in (None, event["kind"])]
        return [*saved[::-1], *since][-most:]

    def blobs(self, count: int) -> Iterator[tuple[str, str, bytes]]:
        """The recent rows of each key that is in the first `count` of the `lines`."""
        whole = _joined(self.lines[:count]) if count else Lines(np.empty(0), (), np.empty(0))
        for key, rows in positions_of(whole.keys).items():
            _, columns, table = self._extended(str(key), [whole.at(rows[-RECENT:])])
            yield "recent", str(key), json.dumps(columns).encode() + b"\n" + table.astype("<f8").tobytes()

    def write(self, connection: sqlite3.Connection, count: int) -> None:
        """The first `count` of the `events`."""
        rows = [(json.dumps(e.get("key", "")), e["kind"], json.dumps(e)) for e in self.events[:count]]
        connection.executemany("INSERT INTO events (key, kind, event) VALUES (?, ?, ?)", rows)
        mark = "SELECT max(number) FROM events WHERE key = ?1 AND kind = ?2"
        dropped = [(key, kind) for key, kind, _ in rows if kind == DROPPED]
        connection.executemany(f"DELETE FROM events WHERE key = ?1 AND number <= ({mark})", dropped)
        oldest = "SELECT number FROM events WHERE kind = ?1 ORDER BY number DESC LIMIT 1 OFFSET ?2"
        kinds = {(kind, MOST_EVENTS) for _, kind, _ in rows}
        connection.executemany(f"DELETE FROM events WHERE kind = ?1 AND number <= ({oldest})", kinds)
