"""Rows from Prometheus: its history first, and then each step as it passes."""

import json
import math
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...errors import InputError
from ..io import keys, names
from ..io.notes import Notes, quoted
from ..io.options import MAX_CELLS, Choices
from ..io.requests import MAX_BODY, MAX_ROWS, MAX_TEXT
from .peers import Failure, Peer
from .service import Service

SERIES = "series"  # The key's column, where all labels make the key.
_FIRST_POINTS, _MOST_POINTS = 60, 1_440  # Steps in one query. Prometheus refuses more than 11,000.
_SAMPLES = 100_000  # In one answer, about.
_LAG = 10.0  # Seconds: by default, as long as a scrape may take. A later sample counts from the next step.
_TIMEOUT, _RETRY = 130.0, 2.0  # Prometheus itself gives up on a query after two minutes.
_TOO_HARD = 422, 503  # Among other things, too many samples and a timeout.
_NAMED = re.compile(r"\s*([^\W\d][\w.-]*)\s*=(?![=~])(.+)", re.DOTALL)  # PromQL has no `=` after a bare name.
_LABEL = re.compile(r'[{,]([^=,]+)=("(?:[^"\\]|\\.)*")')
Labels = Mapping[str, str]


def series_name(labels: Labels) -> str:
    """As PromQL selects it.

    >>> labels_in(series_name({"job": "a,b", "disk": 'C:"'}))
    {'disk': 'C:"', 'job': 'a,b'}
    """
    return "{" + ",".join(f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in sorted(labels.items())) + "}"


def labels_in(key: str) -> dict[str, str]:
    """The inverse of `series_name`; nothing for any other text."""
    try:
        found = {name: json.loads(value) for name, value in _LABEL.findall(key)}
    except ValueError:
        return {}
    return found if series_name(found) == key else {}


class Follower:
    def __init__(
        self,
        url: str,
        queries: Sequence[str],
        step: float,
        history: float,
        choices: Choices,
        warn: Callable[[str], None],
    ) -> None:
        self._peer, self._notes = Peer(url, "--prometheus", _TIMEOUT, warn), Notes(warn)
        self._step, self._history = round(1000 * step), history  # Prometheus counts in milliseconds.
        self.choices = replace(choices, key=choices.key or SERIES, time=choices.time or ("time",))
        self._labels = [label.strip() for label in keys.split_text(choices.key)] if choices.key else []
        self._labels = [] if self._labels == [SERIES] else self._labels
        self._queries: dict[str, str] = {}
        for text in queries:
            name, query = named.groups() if (named := _NAMED.fullmatch(text)) else (text, text)
            if len(name) > MAX_TEXT or names.find(
                name, [*self._queries, *self._labels, SERIES, *self.choices.time]
            ):
                raise InputError(f"--query: {quoted(name)} needs a name of its own, as in --query 'cpu=...'")
            self._queries[names.tidy(name)] = query
        self.caught_up = threading.Event()  # Set once no history is left to learn.

    @property
    def columns(self) -> list[str]:
        return list(self._queries)

    def _now(self) -> int:
        """The number of the latest step that is complete."""
        return math.floor((1000 * time.time() - min(1000 * _LAG, self._step)) / self._step)

    def check(self) -> None:
        """Refuse a query that Prometheus rejects. One that is not up yet is waited for."""
        try:
            self._rows(self._now(), self._now())
        except Failure as error:
            if error.status and 400 <= error.status < 500 and error.status != 429:
                raise InputError(f"{self._peer.name}: {error}") from None

    def _ask(self, query: str, first: int, last: int) -> list[dict[str, Any]]:
        start, end, step = (f"{number * self._step / 1000:.3f}" for number in (first, last, 1))
        form = {"query": query, "start": start, "end": end, "step": step}
        try:
            answer = self._peer.send("POST", "api/v1/query_range", data=form).json()
            for warning in answer.get("warnings", ()):
                self._notes.warn(query, f"{self._peer.name}: {warning}")
            return answer["data"]["result"]
        except Failure as error:
            raise Failure(
                f"{error}, for {quoted(query)}" if error.status else str(error), error.status
            ) from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Failure("the answer is not that of a Prometheus") from None

    def _key_of(self, query: str, labels: Labels) -> tuple[str, dict[str, str]]:
        """The key, and the cells that make it."""
        if self._labels:
            cells = {name: labels.get(name, "").strip() or "(none)" for name in self._labels}
            return keys.joined_text(cells.values()) if len(cells) > 1 else cells[self._labels[0]], cells
        key = series_name({k: v for k, v in labels.items() if k != "__name__" or "__name__" in query})
        return key, {SERIES: key}

    def _rows(self, first: int, last: int) -> dict[tuple[float, str], dict[str, Any]]:
        """By time and key. The queries' series that have the same labels share their rows."""
        rows: dict[tuple[float, str], dict[str, Any]] = {}
        for column, query in self._queries.items():
            for series in self._ask(query, first, last):
                key, cells = self._key_of(query, series["metric"])
                if len(key) > MAX_TEXT or "histograms" in series:
                    what = f"native histograms, and series with over {MAX_TEXT:,} characters of labels"
                    self._notes.warn(("odd", query), f"--query {quoted(query)}: {what}, are left out")
                    continue
                for when, value in series["values"]:
                    row = rows.get((when, key)) or rows.setdefault(
                        (when, key), {self.choices.time[0]: when} | cells
                    )
                    if column in row:
                        message = f"{quoted(query)} has several series for the key {quoted(key)}"
                        raise Failure(f"{message}: add labels to --key, or sum over them", 400)
                    row[column] = value if math.isfinite(float(value)) else None
        return rows

    def _learn(
        self, service: Service, rows: dict[tuple[float, str], dict[str, Any]], stop: threading.Event
    ) -> None:
        known = service.board.keys()
        new = list(dict.fromkeys(key for _, key in sorted(rows) if key not in known))
        if spare := set(new[max(service.most_keys - len(known), 0) :]):
            self._notes.warn("keys", f"series beyond --max-keys are left out, such as {quoted(min(spare))}")
        lines = [json.dumps(rows[place]) for place in sorted(rows) if place[1] not in spare]
        width = len(self._queries) + len(self._labels) + 2
        most = min(MAX_ROWS // 2, MAX_CELLS // width, MAX_BODY // max(map(len, lines), default=1))
        for start in range(0, len(lines), most):
            if not stop.is_set():
                service.take_rows(f"[{','.join(lines[start : start + most])}]".encode())

    def follow(self, service: Service, stop: threading.Event) -> None:
        """It goes on from the last time learned, whose rows may not all have been."""
        last, points = service.last_time(time.time()), _FIRST_POINTS
        first = math.floor(1000 * (time.time() - self._history if last is None else last) / self._step)
        if last is not None:
            self.caught_up.set()
        while not stop.is_set():
            if (end := min(self._now(), first + points - 1)) < first:
                stop.wait(min(self._step / 4000, 1))
                continue
            try:
                rows = self._rows(first, end)
                self._learn(service, rows, stop)
            except (Failure, InputError) as error:
                if getattr(error, "status", None) in _TOO_HARD and end > first:
                    points = max((end - first + 1) // 4, 1)
                    continue
                service.counts["prometheus"] += 1
                self._peer.complain(str(error))
                stop.wait(_RETRY)
                continue
            self._peer.recover()
            fitting = _SAMPLES * (end - first + 1) // max(len(rows) * len(self._queries), 1)
            first, points = end + 1, max(min(fitting, 2 * points, _MOST_POINTS), 1)
            if not self.caught_up.is_set() and first >= self._now():
                service.forget_closed()
                self.caught_up.set()
