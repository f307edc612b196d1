"""Incidents and silent keys as Alertmanager's alerts.

It is told how things stand, not what has happened: every open alert again and again, as its API expects, and
each ending until that has got through. So an outage of either side loses nothing that still matters.
"""

import datetime
import json
import re
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any

from ...errors import InputError
from ..io import keys
from ..io.roster import Roster
from ..report import wording
from .peers import Address, Failure, Peer
from .prometheus import labels_in
from .service import Service

_TICK, _RETRY, _RESEND = 0.25, 2.0, 15.0  # Seconds.
_VALID_FOR = 300.0  # After which Alertmanager resolves an alert of a server that has gone.
_TIMEOUT, _BATCH, _MOST_COLUMNS = 10.0, 200, 10
_MOST_OWED = 10_000  # Incidents that have closed, kept for an Alertmanager that is down.
_INVALID = 400, 413, 422  # One alert may be at fault for its whole request.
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


class Receiver:
    """One Alertmanager, and what it has taken."""

    def __init__(self, address: Address, warn: Callable[[str], None]) -> None:
        self.peer = Peer(address, "--alertmanager", _TIMEOUT, warn)
        self.undelivered = 0
        self.owed: dict[Name, Alert] = {}  # Incidents that have closed, and whose ending it has not taken.
        self._firing: dict[Name, Alert] = {}  # Each with its start.
        self._refused: dict[Name, Failure] = {}  # They are tried again when the open ones are.
        self._resend_at = 0.0

    def post(self, alerts: list[Alert]) -> None:
        self.peer.post("api/v2/alerts", json.dumps(alerts), "application/json")

    def _send(self, alerts: dict[Name, Alert], ends: float, size: int = _BATCH) -> dict[Name, Alert]:
        """Those that it has taken."""
        names, end = [name for name in alerts if name not in self._refused], _stamp(ends)
        for batch in (names[start : start + size] for start in range(0, len(names), size)):
            try:
                self.post([alerts[n] | {"endsAt": max(end, alerts[n]["startsAt"])} for n in batch])
            except Failure as error:
                if error.status not in _INVALID:
                    raise
                if len(batch) == 1:
                    self._refused[batch[0]] = Failure(f"an alert was refused: {error}", error.status)
                else:
                    self._send({name: alerts[name] for name in batch}, ends, len(batch) // 2)
        return {name: alert for name, alert in alerts.items() if name not in self._refused}

    def tell(self, present: dict[Name, Alert], owed: dict[Name, Alert]) -> tuple[set[Name], Failure | None]:
        """The endings that it has taken, and any failure. One that closed unsent fires now, and ends next."""
        now, firing, failure = time.time(), self._firing, None
        start = {"startsAt": _stamp(now - _TICK)}
        new = {name: alert | start for name, alert in (present | owed).items() if name not in firing}
        ended = {name: alert for name, alert in firing.items() if name in owed or name not in present}
        still = {name: alert for name, alert in firing.items() if name not in ended}
        if due := time.monotonic() >= self._resend_at:
            self._refused, self._resend_at = {}, time.monotonic() + _RESEND
        refusals = len(self._refused)
        try:
            if due and not (new or firing):
                self.post([])  # So that an outage is known before an alert depends on it.
            firing |= self._send(new | still if due else new, now + _VALID_FOR)
            for name in self._send(ended, now):
                del firing[name]
            failure = [*self._refused.values()][-1] if len(self._refused) > refusals else None
            if not self._refused:
                self.peer.recover()
        except Failure as error:
            failure, self._resend_at = error, 0.0  # It may have lost what it had.
        self.undelivered = len((new.keys() - firing) | (ended.keys() & firing) | self._refused.keys())
        return ended.keys() - firing, failure


class Notifier:
    """Each receiver is followed by a thread of its own, so that none waits for another."""

    def __init__(self, addresses: Sequence[Address], warn: Callable[[str], None]) -> None:
        self.receivers = [Receiver(address, warn) for address in dict.fromkeys(addresses)]
        self._lock = threading.Lock()
        self._closed: dict[Name, dict[str, Any]] = {}  # In the checkpoint until any receiver has the ending.

    def check(self) -> None:
        """Refuse an address that is no Alertmanager's. One that is not up yet is waited for."""
        for receiver in self.receivers:
            try:
                receiver.post([])
            except Failure as error:
                if error.is_refusal:
                    raise InputError(f"{receiver.peer.name} takes no alerts: {error}") from None
                receiver.peer.complain(error)

    def _collect(self, service: Service) -> dict[Name, Alert]:
        """The open alerts. Those that have closed, unless muted since, are owed to every receiver."""
        if (plan := (board := service.board).plan) is None:
            return {}
        present = [
            *(_of_incident(plan, e) for e in board.incidents),
            *(_of_silence(plan, k) for k in board.silent),
        ]
        closed = {(e.get("key", ""), e["id"]): e for e in service.closed()}  # Read last, so none is missed.
        new = dict(_of_incident(plan, event) for name, event in closed.items() if name not in self._closed)
        for receiver in self.receivers:
            owed = [(n, alert) for n, alert in receiver.owed.items() if n in closed or n not in self._closed]
            receiver.owed = dict(owed[-_MOST_OWED:]) | new
        self._closed = closed
        return dict(present)

    def follow(
        self, receiver: Receiver, service: Service, stop: threading.Event, ready: threading.Event | None
    ) -> None:
        """No alert is sent before `ready` is set."""
        while not stop.wait(_TICK):
            with self._lock:
                present = self._collect(service) if ready is None or ready.is_set() else {}
            ended, failure = receiver.tell(present, owed := receiver.owed)
            if told := ended & owed.keys():
                with self._lock:
                    receiver.owed = {name: alert for name, alert in receiver.owed.items() if name not in told}
                    service.told([self._closed.pop(name) for name in told if name in self._closed])
            if failure:
                service.counts["alertmanager"] += 1
                receiver.peer.complain(failure)
                stop.wait(_RETRY)
