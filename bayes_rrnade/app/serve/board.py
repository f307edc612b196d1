"""How each key stands, for the page, the metrics and the alerts. It can be read while the model is busy."""

import threading
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..io.roster import Roster
from ..job.history import BAND, HEAD, MOST_EVENTS, Event, History, Lines
from ..job.incidents import open_incidents
from ..job.learner import Answer, Learner
from ..job.results import named_events

_MOST_CLOSED = 10_000  # Incidents that are held in memory.
_NOW = "columns", "starts", "values", "expected"  # The fields of an open incident that change.


class Line(NamedTuple):
    """One row's result. Bytes take a fifth of the memory of Python's numbers."""

    columns: tuple[str, ...]
    data: bytes  # The time or else the row, the score, the trouble, and the `BAND` of each column.

    def head(self) -> list[float]:
        return np.frombuffer(self.data, count=len(HEAD)).tolist()

    def bands(self) -> dict[str, list[float]]:
        return dict(
            zip(
                self.columns,
                np.frombuffer(self.data)[len(HEAD) :].reshape(-1, len(BAND)).tolist(),
                strict=True,
            )
        )


class Standing(NamedTuple):
    key: str  # "" where there are no keys.
    open: int
    silent: bool
    trouble: float  # The incident score, or a classifier's log loss. NaN until a row has come.
    last: Line | None


def as_they_are(learner: Learner, incidents: Sequence[Event]) -> list[Event]:
    """Open incidents, with their columns as the model has them now."""
    found = named_events(learner.saved.plan, open_incidents(learner.model) if incidents else [])
    now = {(e.get("key"), e["id"]): {field: e[field] for field in _NOW} for e in found}
    return [e | now.get((e.get("key"), e["id"]), {}) for e in incidents]


class Board:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.plan: Roster | None = None
        self._keys: dict[str, Line | None] = {}  # With the last row of each.
        self._columns: tuple[str, ...] = ()
        self._open: dict[tuple[str, int], Event] = {}  # By key and id, as they opened.
        self._closed: deque[Event] = deque(maxlen=_MOST_CLOSED)  # Each with the time when it `opened`.
        self._heeded: list[Event] = []
        self._silent: list[str] = []

    def restore(self, learner: Learner, history: History) -> None:
        """Stand as before a restart."""
        saved = History(history.database)
        self._follow(history.latest_events(MOST_EVENTS, "incident"))
        self.reset(learner)
        for key in self.keys():
            self._keep_last(saved.recent(key))
        for lines in history.lines:
            self._keep_last(lines)
        self.reset(learner)

    def reset(self, learner: Learner) -> None:
        """Follow a model that was loaded or operated on."""
        plan, model = learner.saved.plan, learner.model
        found = {(e.get("key", ""), e["id"]): e for e in named_events(plan, open_incidents(model))}
        with self._lock:
            self._keys = {key: self._keys.get(key) for key in (model.keys() if plan.choices.key else [""])}
            self._open = {name: event for name, event in self._open.items() if name in found}
            self._open |= {name: event for name, event in found.items() if name not in self._open}
        self._judge(learner)

    def add(self, learner: Learner, answer: Answer, lines: Lines | None) -> None:
        if lines:
            self._keep_last(lines)
        self.hear(learner, answer.events)

    def _keep_last(self, lines: Lines) -> None:
        with self._lock:
            columns = self._columns = self._columns if lines.columns == self._columns else lines.columns
            last = dict(zip(lines.keys.tolist(), lines.table, strict=True))
            self._keys |= {key: Line(columns, line.tobytes()) for key, line in last.items()}

    def _follow(self, incidents: Iterable[Event]) -> None:
        with self._lock:
            for event in incidents:
                name = event.get("key", ""), event["id"]
                if event["state"] == "open":
                    self._open[name] = event
                else:
                    self._closed.append(event | {"opened": self._open.pop(name, {}).get("time")})

    def hear(self, learner: Learner, events: Iterable[Event]) -> None:
        news = [event for event in events if event["kind"] in ("incident", "silent")]
        self._follow(event for event in news if event["kind"] == "incident")
        self.plan = learner.saved.plan
        if news or self._silent or learner.saved.mutes:
            self._judge(learner)

    def _judge(self, learner: Learner) -> None:
        self.plan, self._silent = learner.saved.plan, learner.silent_keys()
        self._heeded = list(filter(learner.is_heeded, self._open.values()))

    @property
    def incidents(self) -> list[Event]:
        """Those that are open, and not muted."""
        return self._heeded

    @property
    def silent(self) -> list[str]:
        return self._silent

    def all_incidents(self) -> tuple[list[Event], list[Event]]:
        """The open ones, muted or not, and the closed ones of keys that are still there. Newest first."""
        with self._lock:
            closed = [event for event in reversed(self._closed) if event.get("key", "") in self._keys]
            return list(reversed(self._open.values())), closed

    def keys(self) -> set[str]:
        with self._lock:
            return set(self._keys)

    def ranking(self) -> list[Standing]:
        """Worst first: keys that are silent or in an incident, and then by their latest score."""
        with self._lock:
            last = dict(self._keys)
        counts, silent = Counter(event.get("key", "") for event in self._heeded), set(self._silent)
        found = [
            Standing(key, counts[key], key in silent, line.head()[2] if line else np.nan, line)
            for key, line in last.items()
        ]
        return sorted(
            found, key=lambda s: (not (s.open or s.silent), -s.trouble if s.trouble > 0 else 0, s.key)
        )
