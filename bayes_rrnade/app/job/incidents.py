"""A job's incidents and silent keys, for its summary."""

from collections import deque
from collections.abc import Iterable
from typing import Any

from ...estimators.base import Event
from ...keyed import Keyed
from .learner import Learner
from .results import named_events

_MOST_INCIDENTS = 10_000  # That a summary lists.
_PLACE = "stream_row", "time"


def open_incidents(model: Any) -> list[Event]:
    """With keys, each has its `key`."""
    if isinstance(model, Keyed):
        return [{"key": key, **event} for key, events in model.incidents.items() for event in events]
    return list(getattr(model, "incidents", ()))


class Incidents:
    """Those that opened in one run."""

    def __init__(self) -> None:
        self._opened: deque[Event] = deque(maxlen=_MOST_INCIDENTS)

    def add(self, events: Iterable[Event]) -> None:
        self._opened.extend(e for e in events if e["kind"] == "incident" and e["state"] == "open")

    def summary(self, learner: Learner) -> dict[str, Any]:
        found: dict[str, Any] = {}
        plan, model = learner.saved.plan, learner.model
        if not plan.choices.label:
            # The model knows neither the row among all keys nor the file's own time; this run's events do.
            seen = {
                (e.get("key"), e["id"]): {name: e[name] for name in _PLACE if name in e} for e in self._opened
            }
            still = [event | seen.get((event.get("key"), event["id"]), {}) for event in open_incidents(model)]
            found = {
                "incidents": named_events(plan, self._opened),
                "open_incidents": list(filter(learner.is_heeded, named_events(plan, still))),
            }
        return found | ({"silent_keys": learner.silent_keys()} if plan.choices.key and plan.time else {})
