"""How each key stands, for the page, the metrics and the alerts. It can be read while the model is busy."""

import threading
from collections import Counter, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..io.roster import Roster
from ..job.incidents import open_incidents
from ..job.learner import Answer, Learner, microseconds
from ..job.results import named_events
from ..keyed.merging import incident_score_in

Event = dict[str, Any]
RECENT = 200  # Rows of each key, and
_ENDED = 20  # its incidents that have closed.
BAND = "value", "median", "lower", "upper"


class Line(NamedTuple):
    """One row's result. Bytes take a fifth of the memory of Python's numbers."""

    columns: tuple[str, ...]
    data: bytes  # The time or else the row, the score, the trouble, and the `BAND` of each column.

    def head(self) -> list[float]:
        return np.frombuffer(self.data, count=3).tolist()

    def bands(self) -> dict[str, list[float]]:
        return dict(
            zip(self.columns, np.frombuffer(self.data)[3:].reshape(-1, len(BAND)).tolist(), strict=True)
        )


@dataclass(slots=True)
class _Key:
    recent: deque[Line] = field(default_factory=lambda: deque(maxlen=RECENT))
    ended: list[Event] = field(default_factory=list)


class Standing(NamedTuple):
    key: str  # "" where there are no keys.
    open: int
    silent: bool
    trouble: float  # The incident score, or a classifier's log loss. NaN until a row has come.
    last: Line | None


def _numbers(plan: Roster, shown: pd.DataFrame, rows: pd.DataFrame) -> tuple[tuple[str, ...], np.ndarray]:
    when = microseconds(plan, shown) / 10**6 if plan.time else rows["row"]
    if plan.choices.label:
        return (), np.column_stack([when, rows["log_loss"], rows["log_loss"]]).astype(float)
    if target := plan.choices.target:
        names = {target: ["prediction", "lower", "upper"]}
    else:
        present = (name for name in plan.having("modelled") if f"{name}_median" in rows.columns)
        names = {name: [f"{name}_{part}" for part in BAND[1:]] for name in present}
    columns = [when, rows["score"], rows[incident_score_in(rows.columns)]]
    for name, own in names.items():
        columns += [shown[name], *(rows[part] for part in own)]
    return tuple(names), np.column_stack(columns).astype(float)


class Board:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.plan: Roster | None = None
        self._keys: dict[str, _Key] = {}
        self._columns: tuple[str, ...] = ()
        self._open: dict[tuple[str, int], Event] = {}  # By key and id, as they opened.
        self._heeded: list[Event] = []
        self._silent: list[str] = []

    def reset(self, learner: Learner) -> None:
        """Follow a model that was loaded or operated on."""
        plan, model = learner.saved.plan, learner.model
        found = {(e.get("key", ""), e["id"]): e for e in named_events(plan, open_incidents(model))}
        with self._lock:
            self._keys = {
                key: self._keys.get(key) or _Key() for key in (model.keys() if plan.choices.key else [""])
            }
            self._open = {name: self._open.get(name, event) for name, event in found.items()}
        self._judge(learner)

    def add(self, learner: Learner, answer: Answer) -> None:
        plan, rows = learner.saved.plan, answer.result.rows
        if len(rows):
            columns, table = _numbers(plan, answer.shown[answer.learned], rows)
            keys = rows["key"].tolist() if plan.choices.key else [""] * len(rows)
            with self._lock:
                columns = self._columns = (
                    self._columns if columns == self._columns else columns
                )  # One for all.
                for key, line in zip(keys, table, strict=True):
                    own = self._keys.get(key) or self._keys.setdefault(key, _Key())
                    own.recent.append(Line(columns, line.tobytes()))
        self.hear(learner, named_events(plan, answer.result.events))

    def hear(self, learner: Learner, events: Iterable[Event]) -> None:
        news = [event for event in events if event["kind"] in ("incident", "silent")]
        with self._lock:
            for event in (event for event in news if event["kind"] == "incident"):
                name = event.get("key", ""), event["id"]
                if event["state"] == "open":
                    self._open[name] = event
                else:
                    own, opened = self._keys[name[0]], self._open.pop(name, {})
                    own.ended = [*own.ended[1 - _ENDED :], event | {"opened": opened.get("time")}]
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

    def keys(self) -> set[str]:
        with self._lock:
            return set(self._keys)

    def ranking(self) -> list[Standing]:
        """Worst first: keys that are silent or in an incident, and then by their latest score."""
        with self._lock:
            last = {key: own.recent[-1] if own.recent else None for key, own in self._keys.items()}
        counts, silent = Counter(event.get("key", "") for event in self._heeded), set(self._silent)
        found = [
            Standing(key, counts[key], key in silent, line.head()[2] if line else np.nan, line)
            for key, line in last.items()
        ]
        return sorted(
            found, key=lambda s: (not (s.open or s.silent), -s.trouble if s.trouble > 0 else 0, s.key)
        )

    def story(self, key: str) -> dict[str, Any] | None:
        """A key's latest rows, by column, and its incidents, newest first."""
        with self._lock:
            if (own := self._keys.get(key)) is None:
                return None
            lines, ended = list(own.recent), own.ended
        bands, absent = [line.bands() for line in lines], [np.nan] * len(BAND)
        columns = {
            name: dict(zip(BAND, zip(*(band.get(name, absent) for band in bands), strict=True), strict=True))
            for name in dict.fromkeys(name for band in bands for name in band)
        }
        heads = np.array([line.head() for line in lines]).reshape(-1, 3).T.tolist()
        incidents = [*ended, *(event for event in self._heeded if event.get("key", "") == key)][::-1]
        found = dict(zip(("when", "score", "trouble"), heads, strict=True))
        return found | {"key": key, "silent": key in self._silent, "columns": columns, "incidents": incidents}
