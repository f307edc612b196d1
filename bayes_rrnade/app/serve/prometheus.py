"""Rows from Prometheus, or a store with its API: the history first, and then each step as it passes.

Steps are numbered from 1970. Only the standard parameters are sent, since Google's store refuses any other.
"""

import datetime
import json
import math
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlencode

from ...errors import CheckpointError, InputError
from ..io import keys, names
from ..io.notes import Notes, quoted
from ..io.options import MAX_CELLS, Choices
from ..io.requests import MAX_BODY, MAX_ROWS, MAX_TEXT
from .peers import Address, Failure, Peer
from .service import Service

SERIES = "series"  # The key's column, where all labels make the key.
_FIRST_POINTS, _MOST_POINTS = 60, 1_440  # Steps in one query. Prometheus refuses more than 11,000.
_SAMPLES = 100_000  # In one answer, about.
_LAG = 10.0  # Seconds: by default, as long as a scrape may take. A later sample counts from the next step.
_TIMEOUT, _RETRY = 130.0, 2.0  # Prometheus itself gives up on a query after two minutes.
_PATIENCE = 300.0  # Seconds: for a step's values to arrive, or for a part of the store to come back.
_SLACK = 3  # Steps that it may lag beyond that, or beyond `_LAG` while queries fail.
_QUERY_LAG = (
    60.0  # Seconds for which one query is waited for while others have values: it delays their alerts.
)
_GAPLESS = 100  # Steps. A query that has had a gap within them is not waited for.
_REJECTED, _NOT_STORED = 422, 507  # These samples cannot be used; our own disk is full.
# Any other warning is an error that the store has passed over, such as one of Thanos' stores being down.
_REMARK = re.compile(r"PromQL (info|warning)|more \w* ?annotations omitted|No StoreAPIs matched")
_NAMED = re.compile(r"\s*([^\W\d][\w.-]*)\s*=(?![=~])(.+)", re.DOTALL)  # PromQL has no `=` after a bare name.
_LABEL = re.compile(r'[{,]([^=,]+)=("(?:[^"\\]|\\.)*")')
Labels = Mapping[str, str]
Rows = dict[tuple[int, str], dict[str, Any]]  # By step and key.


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
        address: Address,
        queries: Sequence[str],
        step: float,
        history: float,
        allow_partial: bool,
        choices: Choices,
        warn: Callable[[str], None],
    ) -> None:
        self._peer, self._notes = Peer(address, "--prometheus", _TIMEOUT, warn), Notes(warn)
        self._allow_partial, self._warn = allow_partial, warn
        self._step, self._history = round(1000 * step), history  # Prometheus counts in milliseconds.
        self._patience = math.ceil(_PATIENCE / step)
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
        self.skipped, self.empty = 0, set[str]()  # Steps, and the columns whose queries stay empty.
        self._done = self._now()  # The last step that was answered and learned.
        self._last_value = dict.fromkeys(self._queries, self._done)  # Each column's last step with a value,
        self._last_gap = dict.fromkeys(self._queries, 0)  # and its last without, where others had one.
        self._stuck_since: float | None = None  # Since when a step has failed while the newest is answered.

    @property
    def columns(self) -> list[str]:
        return list(self._queries)

    @property
    def lag(self) -> float:
        return time.time() - self._done * self._step / 1000

    @property
    def is_behind(self) -> bool:
        """Learning the first history does not count, for as long as that works."""
        allowed = _LAG if self._peer.trouble else _LAG + _PATIENCE if self.caught_up.is_set() else math.inf
        return self.lag > allowed + _SLACK * self._step / 1000 or len(self.empty) == len(self._queries)

    def _now(self) -> int:
        """The latest step that is complete."""
        return math.floor((1000 * time.time() - min(1000 * _LAG, self._step)) / self._step)

    def check(self, is_new: bool) -> None:
        """Refuse a query that is rejected. A model that has learned from it waits for better samples."""
        now = self._now()
        try:
            found = self._columns_in(self._rows(now, now))
        except Failure as error:
            if error.is_refusal and (is_new or error.status != _REJECTED):
                raise InputError(f"{self._peer.name}: {error}") from None
            self._peer.complain(error)
            return
        with suppress(Failure):
            for column in self._queries.keys() - found:
                if not self._ask(self._queries[column], now - min(self._patience, _MOST_POINTS), now):
                    self._last_value[column], self._last_gap[column] = 0, now
        self._note_empty()

    def _note_empty(self) -> None:
        oldest = self._now() - self._patience - _SLACK
        empty = {column for column, step in self._last_value.items() if step < oldest}
        for column in sorted(empty ^ self.empty):
            state = "gives no series: check its names and labels" if column in empty else "has series again"
            self._warn(f"--query {quoted(self._queries[column])} {state}")
        self.empty = empty

    def _ask(self, query: str, first: int, last: int) -> list[tuple[Labels, list[tuple[int, str | None]]]]:
        """Each series' labels, and its values by step. A histogram has none."""
        start, end, step = (f"{number * self._step / 1000:.3f}" for number in (first, last, 1))
        form = urlencode({"query": query, "start": start, "end": end, "step": step})
        try:
            answer = self._peer.post("api/v1/query_range", form, "application/x-www-form-urlencoded").json()
            warnings = [*(answer.get("warnings") or ()), *["isPartial"] * bool(answer.get("isPartial"))]
            for text in warnings:
                if not (self._allow_partial or _REMARK.search(text)):
                    raise Failure(
                        f"a partial answer, which needs --allow-partial ({self._peer.harmless(text)})", 200
                    )
                self._notes.warn(query, f"{self._peer.name}: {self._peer.harmless(text)}")
            return [
                (series.get("metric") or {}, self._values(series))
                for series in answer["data"]["result"] or ()
            ]
        except Failure as error:
            raise Failure(f"{error}, for {quoted(query)}", error.status) if error.status else error from None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise Failure("the answer is not that of a Prometheus", 404) from None

    def _values(self, series: dict[str, Any]) -> list[tuple[int, str | None]]:
        return [
            (round(1000 * when / self._step), value if math.isfinite(float(value)) else None)
            for when, value in (() if "histograms" in series else series["values"] or ())
        ]

    def _key_of(self, query: str, labels: Labels) -> tuple[str, dict[str, str]]:
        """The key, and the cells that make it."""
        if self._labels:
            cells = {name: labels.get(name, "").strip() or "(none)" for name in self._labels}
            return keys.joined_text(cells.values()) if len(cells) > 1 else cells[self._labels[0]], cells
        key = series_name({k: v for k, v in labels.items() if k != "__name__" or "__name__" in query})
        return key, {SERIES: key}

    def _rows(self, first: int, last: int) -> Rows:
        """The queries' series that have the same labels share their rows."""
        rows: Rows = {}
        for column, query in self._queries.items():
            for labels, values in self._ask(query, first, last):
                key, cells = self._key_of(query, labels)
                if len(key) > MAX_TEXT or not values:
                    what = f"native histograms, and series with over {MAX_TEXT:,} characters of labels"
                    self._notes.warn(("odd", query), f"--query {quoted(query)}: {what}, are left out")
                    continue
                for step, value in values:
                    if (row := rows.get((step, key))) is None:
                        row = rows[step, key] = {self.choices.time[0]: step * self._step / 1000} | cells
                    if column in row:
                        message = f"{quoted(query)} has several series for the key {quoted(key)}"
                        raise Failure(f"{message}: add labels to --key, or sum over them", _REJECTED)
                    row[column] = value
        return rows

    def _columns_in(self, rows: Rows) -> set[str]:
        return {column for column in self._queries if any(column in row for row in rows.values())}

    def _arrived(self, first: int, last: int) -> tuple[Rows, int]:
        """The rows up to a step that has arrived, and that step; one before `first` if none has.

        A recent step is asked for alone. In a range, VictoriaMetrics fills those that it holds back with
        copies of the one before.
        """
        awaited = {column for column, step in self._last_gap.items() if step < first - _GAPLESS}
        while last >= first and last > self._now() - self._patience:
            is_overdue = time.time() - last * self._step / 1000 > _QUERY_LAG
            if (rows := self._rows(last, last)) and (is_overdue or awaited <= self._columns_in(rows)):
                return rows if last == first else self._rows(first, last), last
            last = (first + last - 1) // 2
        return self._rows(first, last) if last >= first else {}, last

    def _note_values(self, rows: Rows) -> None:
        steps = {step for step, _ in rows}
        for column in self._queries:
            own = {step for (step, _), row in rows.items() if column in row}
            self._last_value[column] = max([self._last_value[column], *own])
            self._last_gap[column] = max([self._last_gap[column], *(steps - own)])

    def _learn(self, service: Service, rows: Rows, stop: threading.Event) -> None:
        known = service.board.keys()
        new = list(dict.fromkeys(key for _, key in sorted(rows) if key not in known))
        if spare := set(new[max(service.most_keys - len(known), 0) :]):
            self._notes.warn("keys", f"series beyond --max-keys are left out, such as {quoted(min(spare))}")
        lines = [json.dumps(rows[place]) for place in sorted(rows) if place[1] not in spare]
        width = len(self._queries) + len(self._labels) + 2
        most = min(MAX_ROWS // 2, MAX_CELLS // width, MAX_BODY // max(map(len, lines), default=1))
        for start in range(0, len(lines), most):
            try:
                if not stop.is_set():
                    service.take_rows(f"[{','.join(lines[start : start + most])}]".encode())
            except InputError as error:
                status = _NOT_STORED if isinstance(error, CheckpointError) else _REJECTED
                raise Failure(f"its rows were not learned: {error}", status) from None

    def _gives_up(self, step: int, error: Failure) -> bool:
        """A step is at fault, and not the store, if it fails between two answers for the newest."""
        since, self._stuck_since, now = self._stuck_since, None, self._now()
        if error.status == _NOT_STORED or step >= now:
            return False
        try:
            self._rows(now, now)
        except Failure:
            return False
        self._stuck_since = since or time.monotonic()
        is_rejected = error.is_refusal and error.status in (400, _REJECTED)
        return since is not None and (is_rejected or time.monotonic() > since + _PATIENCE)

    def follow(self, service: Service, stop: threading.Event) -> None:
        """It goes on from the last time learned, whose rows may not all have been."""
        last, points = service.last_time(time.time()), _FIRST_POINTS
        first = math.floor(1000 * (time.time() - self._history if last is None else last) / self._step)
        self._done = first - 1
        if last is not None and not service.in_first_history:
            self.caught_up.set()
        while not stop.is_set():
            end = min(now := self._now(), first + points - 1)
            try:
                rows, reached = self._arrived(first, end)
                self._learn(service, rows, stop)
            except Failure as error:
                points = max((end - first + 1) // 4, 1)  # To find the step at fault, or to ask for less.
                if end > first and error.status not in (None, 429):
                    continue
                service.counts["prometheus"] += 1
                self._peer.complain(error)
                if end > first or not self._gives_up(first, error):
                    stop.wait(_RETRY)
                    continue
                if first == self._done + 1:
                    when = datetime.datetime.fromtimestamp(first * self._step / 1000, datetime.UTC)
                    self._warn(f"{self._peer.name}: skipping the steps that fail, from {when}")
                first, self.skipped = first + 1, self.skipped + 1
                continue
            if end >= first:
                self._peer.recover()
                self._note_values(rows)
                fitting = _SAMPLES * max(reached - first + 1, 1) // max(len(rows) * len(self._queries), 1)
                points = max(min(fitting, 2 * points, _MOST_POINTS), 1)
                self._done, self._stuck_since = reached, None
            if reached < first or reached == now:
                self._note_empty()
                if not (self.caught_up.is_set() or stop.is_set()):  # A stop may have cut the last rows off.
                    service.end_first_history()
                    self.caught_up.set()
                stop.wait(min(self._step / 4000, _RETRY))
            first = max(first, reached + 1)
