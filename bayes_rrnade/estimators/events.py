"""From the engine's findings to events, as JSON values."""

from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from ..engine.events import Finding
from .values import timestamp


def decode(
    found: Iterable[Finding], columns: Sequence[Any], time_of: Callable[[int], float]
) -> list[dict[str, Any]]:
    """One event for each row and kind, with its strongest column first."""
    events = []
    for (row, kind), group in groupby(found, key=lambda finding: (finding.row, finding.kind)):
        _, _, indices, strengths, since, details = zip(*sorted(group, key=lambda f: -f.strength), strict=True)
        time = time_of(row)
        event: dict[str, Any] = {"kind": kind, "row": row}
        event["time"] = None if np.isnan(time) else timestamp(time).isoformat()
        event["columns"] = [columns[index] for index in indices]
        if kind == "anomaly":
            event |= {"score": details[0], "shares": list(strengths)}
        else:
            event["since"] = since[0]
        if kind == "change":
            event |= {"directions": list(details), "evidence": strengths[0]}
        events.append(event)
    return events


def copies(events: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    """Events that share nothing with the originals."""
    return [{name: v.copy() if type(v) is list else v for name, v in event.items()} for event in events]
