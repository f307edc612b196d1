"""Incidents and silent keys as Alertmanager's alerts.

It is told how things stand, not what has happened: every open alert again and again, as its API expects, and
each ending until that has got through. So an outage of either side loses nothing that still matters.
"""

import datetime
import re
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from ..io import keys
from ..io.roster import Roster
from ..report import wording
from .peers import Failure, Peer
from .prometheus import labels_in
from .service import Service

_TICK, _RETRY, _RESEND = 0.25, 2.0, 15.0  # Seconds.
_VALID_FOR = 300.0  # After which Alertmanager resolves an alert of a server that has gone.
_TIMEOUT, _BATCH, _MOST_COLUMNS = 10.0, 200, 10
_INVALID = 400  # It keeps the valid alerts of such a request, and would refuse the others for ever.
Alert = dict[str, Any]
Name = tuple[str, int | None]  # The key, and the incident's id; None for silence.


def _stamp(seconds: float) -> str:
    return datetime.datetime.fromtimestamp(seconds, datetime.UTC).isoformat(timespec="milliseconds")


def _labels(plan: Roster, key: str) -> dict[str, str]:
    """The key, and what it is made of under names that every Alertmanager takes."""
    if not plan.choices.key:
        return {}
    parts = dict(zip(plan.key_parts, keys.split_text(key), strict=True)) if plan.key_parts else labels_in(key)
    named = (parts or {plan.choices.key: key}).items()
    return {re.sub(r"^(?=\d)|\W", "_", name, flags=re.ASCII): value for name, value in named} | {"key": key}


def _of_incident(plan: Roster, event: dict[str, Any]) -> tuple[Name, Alert]:
    """The columns are no label, since more may join an incident while it is open."""
    key, faults = event.get("key", ""), [f"{name} {text}" for name, text in wording.faults(event)]
    labels = _labels(plan, key) | {"alertname": "StreamIncident", "incident": str(event["id"])}
    notes = {"summary": f"{key}: " * bool(key) + faults[0], "description": "; ".join(faults[:_MOST_COLUMNS])}
    notes |= {"columns": ", ".join(event["columns"][:_MOST_COLUMNS]), "time": event["time"] or ""}
    return (key, event["id"]), {"labels": labels, "annotations": notes}


def _of_silence(plan: Roster, key: str) -> tuple[Name, Alert]:
    labels = _labels(plan, key) | {"alertname": "StreamSilent"}
    return (key, None), {"labels": labels, "annotations": {"summary": f"{key} has stopped sending"}}


class Notifier:
    def __init__(self, url: str, warn: Callable[[str], None]) -> None:
        self._peer, self._warn = Peer(url, "--alertmanager", _TIMEOUT, warn), warn
        self._firing: dict[Name, Alert] = {}  # Those that it has been sent, each with its start.
        self._resend_at = 0.0

    def _send(self, alerts: Iterable[Alert], ends: float) -> None:
        alerts = [alert | {"endsAt": _stamp(ends)} for alert in alerts]
        for start in range(0, len(alerts), _BATCH):
            try:
                self._peer.send("POST", "api/v2/alerts", json=alerts[start : start + _BATCH])
            except Failure as error:
                if error.status != _INVALID:
                    raise
                self._warn(f"{self._peer.name} refused an alert: {error}")
            self._peer.recover()

    def _tell(self, service: Service) -> None:
        """One that closed before it could be sent fires now, and is resolved the next time."""
        board, now = service.board, time.time()
        if (plan := board.plan) is None:
            return
        present = dict(
            [*(_of_incident(plan, e) for e in board.incidents), *(_of_silence(plan, k) for k in board.silent)]
        )
        closed = [
            (*_of_incident(plan, event), event) for event in service.closed()
        ]  # Read last, so that none is missed.
        over = {name for name, _, _ in closed}
        ended = {name: alert for name, alert in self._firing.items() if name in over or name not in present}
        start = {"startsAt": _stamp(now - _TICK)}
        wanted = present | {name: alert for name, alert, _ in closed}
        new = {name: alert | start for name, alert in wanted.items() if name not in self._firing}
        still = {name: alert for name, alert in self._firing.items() if name not in ended}
        due = time.monotonic() >= self._resend_at
        self._send([*new.values(), *(still.values() if due else ())], now + _VALID_FOR)
        self._firing |= new
        self._send(ended.values(), now)
        self._firing = still | new
        if ended:
            service.told([event for name, _, event in closed if name in ended])
        if due:
            self._resend_at = time.monotonic() + _RESEND

    def follow(self, service: Service, stop: threading.Event, ready: threading.Event | None) -> None:
        """Nothing is sent before `ready` is set."""
        while not stop.wait(_TICK):
            try:
                if ready is None or ready.is_set():
                    self._tell(service)
            except Failure as error:
                service.counts["alertmanager"] += 1
                self._resend_at = 0.0  # It may have lost what it had.
                self._peer.complain(str(error))
                stop.wait(_RETRY)
