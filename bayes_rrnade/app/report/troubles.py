"""A bounded record of a stream's incidents, silences and anomalies, and of the keys that had them."""

import heapq
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

MOST = 2000  # Spans that have ended, and anomalies, that are kept. More could not be told apart in a chart.


@dataclass
class Span:
    """An incident, or a key's silence. Its ends count the rows of all keys."""

    event: Mapping[str, Any]  # That began it, or ended it if the beginning was not seen.
    start: int
    stop: int | None = None
    closing: Mapping[str, Any] | None = None
    now: Mapping[str, Any] | None = None  # An open incident, as it is after the last row.
    rows: int = 0  # An incident's length so far, in its key's own rows.

    @property
    def key(self) -> Any:
        return self.event.get("key")

    @property
    def is_incident(self) -> bool:
        return bool(self.event["kind"] == "incident")

    @property
    def latest(self) -> Mapping[str, Any]:
        """A closing event has every column that joined, each with its worst value."""
        return self.closing or self.now or self.event

    @property
    def columns(self) -> list[Any]:
        return list(dict.fromkeys([*self.latest["columns"], *self.event["columns"]]))

    def of(self, column: Any) -> "Span":
        """The part in which one of its `columns` was at fault, in a stream without keys."""
        is_back = column not in self.latest["columns"]  # When it came back is told only on closing.
        event = self.event if is_back else self.latest
        if "starts" not in event:  # Stored events may have only the whole span.
            return self
        i = event["columns"].index(column)
        stop = event["row"] + 1 if is_back else event["ends"][i] + 1 if self.closing else None
        return replace(self, start=event["starts"][i], stop=stop)


@dataclass
class Tally:
    """One key's trouble."""

    incidents: int = 0
    rows: int = 0  # In at least one incident.
    silences: int = 0
    anomalies: int = 0
    changes: int = 0
    open: int = 0  # Incidents, at the end.
    silent: bool = False  # Likewise.
    since: int = 0  # The key's row from which its open incidents, and those that they overlap, have gone on.
    counted_to: int = 0  # That up to which `rows` goes.

    def weight(self) -> tuple[int, ...]:
        """What still goes on comes first."""
        return self.silent or self.open > 0, self.rows, self.silences, self.changes, self.anomalies

    def cover(self, row: int) -> None:
        self.rows += max(row - max(self.since, self.counted_to), 0)
        self.counted_to = max(self.counted_to, row)


def place(event: Mapping[str, Any]) -> int:
    """An event's row among those of all keys."""
    return int(event.get("stream_row", event["row"]))


class Troubles:
    """Without keys, the one key is None."""

    def __init__(self) -> None:
        self.tallies: defaultdict[Any, Tally] = defaultdict(Tally)  # Of the keys that had any trouble.
        self._open: dict[tuple[Any, int], Span] = {}
        self._silent: dict[Any, Span] = {}
        # Heaps whose least entry is the first to go: the shortest span, and the lowest score.
        self._ended: list[tuple[int, int, Span]] = []
        self._anomalies: list[tuple[float, int, Mapping[str, Any]]] = []
        self._serial = 0

    def add(self, events: Iterable[Mapping[str, Any]], rows: pd.DataFrame) -> None:
        """Take the `rows` of a result, with its events."""
        keyed = "stream_row" in rows
        own = rows.groupby("key", sort=False, observed=True).indices if keyed else {None: range(len(rows))}
        first = int(rows["stream_row" if keyed else "row"].iloc[0])
        for key in self._silent.keys() & own.keys():
            self._end_silence(key, first + int(own[key][0]))
        numbers = rows["row"].to_numpy()
        for event in events:
            key = event.get("key")
            if event["kind"] == "incident":
                self._incident(event)
            elif event["kind"] == "silent":
                self.begin_silence(event)
                places = own.get(key, ())
                if (back := bisect(places, place(event) - first)) < len(places):
                    self._end_silence(key, first + int(places[back]))
            elif event["kind"] == "anomaly":
                self.tallies[key].anomalies += 1
                self._keep(self._anomalies, event["score"], event)
            elif event["kind"] == "change":
                self.tallies[key].changes += 1
        for span in self._open.values():
            if span.key in own:
                self._lengthen(span, int(numbers[own[span.key][-1]]) + 1)

    def begin_incident(self, event: Mapping[str, Any], start: int) -> Span:
        span = self._open[event.get("key"), event["id"]] = Span(event, start)
        tally = self.tallies[span.key]
        tally.since = min(tally.since, event["since"]) if tally.open else event["since"]
        tally.incidents, tally.open = tally.incidents + 1, tally.open + 1
        return span

    def renew(self, event: Mapping[str, Any]) -> None:
        if span := self._open.get((event.get("key"), event["id"])):
            span.now = event

    def begin_silence(self, event: Mapping[str, Any]) -> None:
        self._silent[event["key"]], tally = Span(event, place(event)), self.tallies[event["key"]]
        tally.silences, tally.silent = tally.silences + 1, True

    def _end_silence(self, key: Any, stop: int) -> None:
        self.tallies[key].silent = False
        self._end(self._silent.pop(key), stop)

    def _incident(self, event: Mapping[str, Any]) -> None:
        name = event.get("key"), event["id"]
        if event["state"] == "open":
            self.begin_incident(event, place(event) if "stream_row" in event else event["since"])
            return
        span = self._open.get(name) or self.begin_incident(event, 0)
        del self._open[name]
        self.tallies[span.key].open -= 1
        self._lengthen(span, event["row"])
        span.closing = event
        self._end(span, place(event))

    def _lengthen(self, span: Span, row: int) -> None:
        span.rows = row - span.event["since"]
        self.tallies[span.key].cover(row)

    def _end(self, span: Span, stop: int) -> None:
        span.stop = stop
        self._keep(self._ended, stop - span.start, span)

    def _keep(self, heap: list[Any], weight: float, item: Any) -> None:
        self._serial += 1
        (heapq.heappush if len(heap) < MOST else heapq.heappushpop)(heap, (weight, self._serial, item))

    @property
    def spans(self) -> list[Span]:
        """All that go on, and the longest of the others, in order."""
        ended = (span for _, _, span in self._ended)
        return sorted([*ended, *self._open.values(), *self._silent.values()], key=lambda span: span.start)

    def faults(self, column: Any) -> list[Span]:
        """Its own parts of the `spans`, in order."""
        own = (span.of(column) for span in self.spans if column in span.columns)
        return sorted(own, key=lambda span: span.start)

    @property
    def anomalies(self) -> list[Mapping[str, Any]]:
        """Those with the highest scores."""
        return [event for _, _, event in self._anomalies]

    def total(self, figure: str) -> int:
        """A field of `Tally`, over all keys."""
        return sum(getattr(tally, figure) for tally in self.tallies.values())

    def worst_keys(self, most: int) -> list[Any]:
        return heapq.nlargest(most, self.tallies, key=lambda key: self.tallies[key].weight())

    def blame(self) -> Counter[Any]:
        """For each column, how many of the `spans` name it."""
        return Counter(column for span in self.spans for column in span.columns)
