"""From the monitor's findings to events, as JSON values."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from ..monitor.events import Finding
from .values import timestamp

_STATES = "open", "closed"


def _anomaly(lines: list[Finding]) -> dict[str, Any]:
    return {"score": lines[0].detail, "shares": [line.strength for line in lines]}


def _change(lines: list[Finding]) -> dict[str, Any]:
    first, directions = lines[0], [line.detail for line in lines]
    fields = {"since": first.since, "directions": directions, "evidence": first.strength}
    return fields | {"what": first.note, "before": first.expected, "after": first.value}


def _run(lines: list[Finding]) -> dict[str, Any]:
    return {"since": lines[0].since}


def _incident(lines: list[Finding]) -> dict[str, Any]:
    first, starts = lines[0], [line.start for line in lines]
    fields = {"state": first.kind, "id": int(first.detail), "since": first.since, "starts": starts}
    fields |= {"values": [line.value for line in lines], "expected": [line.expected for line in lines]}
    closing = {"ends": [line.end for line in lines], "reason": first.note}
    return fields | (closing if first.kind == "closed" else {})


_FIELDS = {"anomaly": _anomaly, "change": _change} | dict.fromkeys(_STATES, _incident)


def _event_of(finding: Finding) -> tuple[int, str, Any]:
    return finding.row, finding.kind, finding.kind in _STATES and finding.detail


def decode(
    found: Iterable[Finding], columns: Sequence[Any], watched: Sequence[Any], time_of: Callable[[int], float]
) -> list[dict[str, Any]]:
    """One event for each row and kind, or incident, with its strongest column first.

    Incidents number the `watched` columns, and all other findings the `columns`.
    """
    events = []
    for _, group in groupby(found, key=_event_of):
        lines = sorted(group, key=lambda finding: -finding.strength)
        row, kind, time = lines[0].row, lines[0].kind, time_of(lines[0].row)
        event: dict[str, Any] = {"kind": "incident" if kind in _STATES else kind, "row": row}
        event["time"] = None if np.isnan(time) else timestamp(time).isoformat()
        event["columns"] = [(watched if kind in _STATES else columns)[line.column] for line in lines]
        events.append(event | _FIELDS.get(kind, _run)(lines))
    return events


def copies(events: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Events that share nothing with the originals."""
    return [{name: v.copy() if type(v) is list else v for name, v in event.items()} for event in events]
