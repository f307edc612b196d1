"""From the keys' results to one, in the order of the frame."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..estimators.base import Event
from ..estimators.result import INCIDENT_SCORE, Report, Result, Totals, forgetting_table, free_name
from .shelf import Key


class Track(NamedTuple):
    """What one key did in a run."""

    key: Key
    positions: np.ndarray  # Of its rows in the frame.
    first_row: int
    events: list[Event]
    reports: Iterable[Report]


class Piece(NamedTuple):
    """The outputs of some keys, one key after another."""

    tracks: list[Track]
    rows: pd.DataFrame
    pit: pd.DataFrame | None
    sums: Mapping[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class KeyedResult(Result):
    """A `Result` with `key` in its rows, events and forgetting.

    `row` counts a key's own rows, as if it ran alone. `stream_row` counts the rows of all keys.
    """

    _report_keys: Sequence[Key] = field(default=())

    @cached_property
    def forgetting(self) -> pd.DataFrame:
        table = forgetting_table(self._reports)
        lines = [sum(part is not None for part in report.parts) for report in self._reports]
        table.insert(0, "key", pd.Series(list(self._report_keys)).repeat(lines).reset_index(drop=True))
        return table


def _position(track: Track, row: int) -> int:
    return int(track.positions[max(row - track.first_row, 0)])


def incident_score_in(names: Iterable[Any]) -> str | None:
    """The name of the stream's own incident score, which comes after the scores of columns."""
    found = [name for name in names if re.fullmatch(f"(stream_)*{INCIDENT_SCORE}", str(name))]
    return found[-1] if found else None


def _named_alike(tables: list[pd.DataFrame]) -> tuple[list[pd.DataFrame], str | None]:
    """The tables with one name for the incident score, even if only some have a column called `incident`."""
    names = [incident_score_in(table.columns) for table in tables]
    if len(set(names)) == 1:
        return tables, names[0]
    taken = {
        column
        for table, name in zip(tables, names, strict=True)
        for column in table.columns
        if column != name
    }
    free = free_name(taken)
    return [table.rename(columns={name: free}) for table, name in zip(tables, names, strict=True)], free


def _in_order(tables: Sequence[pd.DataFrame], order: np.ndarray, last: str | None = None) -> pd.DataFrame:
    """Floats that only some tables have go straight to their places: `concat` would widen every table."""
    counts = Counter(name for table in tables for name in table.columns)
    names = sorted(counts, key=lambda name: name == last)
    rare = {name for name in names if counts[name] < len(tables)}
    if rare:
        rare -= {name for table in tables for name, kind in table.dtypes.items() if kind != np.float64}
    if not rare:
        return pd.concat(tables, ignore_index=True).take(order).reset_index(drop=True)[names]
    places = {name: i for i, name in enumerate(name for name in names if name in rare)}
    floats, common = np.full((len(places), len(order)), np.nan), []
    destinations, edges = np.argsort(order), accumulate(map(len, tables), initial=0)
    for table, (start, stop) in zip(tables, pairwise(edges), strict=True):
        own = [name for name in table.columns if name in rare]
        lines = np.array([places[name] for name in own], int)[:, None]
        floats[lines, destinations[start:stop]] = table[own].to_numpy().T
        common.append(table.drop(columns=own))
    wide = pd.DataFrame(floats.T, columns=list(places), copy=False)
    return pd.concat([_in_order(common, order), wide], axis=1)[names]


def merge(
    pieces: Sequence[Piece],
    keys: pd.Series,
    first_row: int,
    labelled: bool,
    seconds: float,
    silent: list[Event],
) -> Result:
    """`keys` is the frame's key column, and `first_row` the number of rows before the frame."""
    tracks = [track for piece in pieces for track in piece.tracks]
    order = np.argsort(np.concatenate([np.empty(0, int), *(track.positions for track in tracks)]))
    tables, score = _named_alike([piece.rows for piece in pieces])
    rows = _in_order(tables, order, last=score).set_axis(keys.index)
    if labelled:  # A class that a key has not seen has no chance there.
        rows = rows.fillna({name: 0.0 for name in rows.columns if name.startswith("p_")})
    front = pd.DataFrame({"key": keys.array, "stream_row": first_row + np.arange(len(keys))}, keys.index)
    pits = [piece.pit for piece in pieces if piece.pit is not None]
    events: list[dict[str, Any]] = [
        {"key": track.key, "stream_row": first_row + _position(track, event["row"]), **event}
        for track in tracks
        for event in track.events
    ]
    events += silent
    events.sort(key=lambda event: event["stream_row"])
    reports = [(_position(t, report.row), t.key, report) for t in tracks for report in t.reports]
    reports.sort(key=lambda entry: entry[0])
    sums: Counter[str] = Counter()
    for piece in pieces:
        sums.update(piece.sums)
    return KeyedResult(
        pd.concat([front, rows], axis=1),
        events,
        Totals({**sums, "seconds": seconds}, [event for event in events if event["kind"] == "change"]),
        _in_order(pits, order).set_axis(keys.index) if pits else None,
        [report for _, _, report in reports],
        _report_keys=[key for _, key, _ in reports],
    )
