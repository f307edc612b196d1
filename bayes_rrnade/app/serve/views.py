"""What the page is told: of all keys, and of one."""

from typing import Any

from ..io.keys import as_known
from ..io.notes import quoted
from ..io.ordering import NO_TIME
from ..io.roster import Roster
from ..io.times import COUNT
from ..job.history import BAND, HEAD, Event
from ..job.learner import Learner
from ..job.mutes import Mute, hides
from ..job.operations import present_mutes, shown_time
from .board import as_they_are
from .service import Service, Unknown

_MOST_CLOSED = 50  # Incidents of one key.


class _Mutes:
    """Those that the rows have not gone past."""

    def __init__(self, learner: Learner | None) -> None:
        self.held: list[Mute] = present_mutes(learner) if learner else []
        self._marks, self._latest, self._silent = {}, NO_TIME, set()
        if learner and self.held:
            saved = learner.saved
            self._marks = {key: saved.last_time(key) for key in saved.marks}
            self._latest = saved.last_time() or NO_TIME
            self._silent = set(learner.model.silent if saved.plan.choices.key else ())

    def _now(self, key: str) -> int:
        """A silent key's own time stands still."""
        own = None if key in self._silent else self._marks.get(key)
        return (self._latest if own is None else own) + 1

    def hide(self, key: str, columns: list[str]) -> bool:
        return bool(self.held) and hides(self.held, key, columns, self._now(key))

    def of(self, plan: Roster, key: str) -> list[dict[str, Any]]:
        now = self._now(key)
        return [
            {"key": mute.key, "column": mute.column, "until": shown_time(plan, mute.until)}
            | {"from": None if mute.covers(key, now) else shown_time(plan, mute.since)}
            for mute in self.held
            if mute.key in (None, key) and (mute.until is None or now < mute.until)
        ]

    def mark(self, still: list[Event]) -> list[Event]:
        return [e | {"opened": e["time"], "muted": self.hide(e.get("key", ""), e["columns"])} for e in still]


def _clock(learner: Learner) -> dict[str, Any]:
    """Times are in UTC if `utc`, and else as the rows have them."""
    plan = learner.saved.plan
    unit = plan.clock and plan.clock.unit
    found = {"time": plan.time, "dated": bool(plan.clock) and unit != COUNT, "zone": plan.wall.zone}
    utc = bool(plan.wall.latest) or (not plan.wall.zone and "1970" in (unit or ""))
    return found | {"utc": utc, "latest": shown_time(plan, learner.saved.last_time())}


def overview(service: Service, search: str, limit: int) -> dict[str, Any]:
    board, search = service.board, search.casefold()
    with service.reading() as (job, store):
        mutes, learner = _Mutes(store.learner), store.learner
        found, choices = (_clock(learner), learner.saved.plan.choices) if learner else ({}, job.choices)
        still, closed = (
            [e for e in some if search in e.get("key", "").casefold()] for some in board.all_incidents()
        )
        incidents = [*mutes.mark(as_they_are(learner, still[:limit]) if learner else []), *closed[:limit]]
    everything = board.ranking()
    matching = [standing for standing in everything if search in standing.key.casefold()]
    muted = {standing.key for standing in everything if mutes.hide(standing.key, [])}
    matching.sort(key=lambda s: (not (s.open or s.silent), s.key not in muted))
    last = {s.key: s.last.head()[0] for s in matching if s.last}
    return found | {
        "roles": {"key": choices.key, "time": choices.time, "outcome": choices.outcome},
        "classes": bool(choices.label),
        "count": len(everything),
        "matching": len(matching),
        "open": len(board.incidents),
        "silent": len(board.silent),
        "muted": len(muted),
        "keys": [
            {"key": s.key, "open": s.open, "silent": s.silent, "muted": s.key in muted, "trouble": s.trouble}
            for s in matching[:limit]
        ],
        "incidents": [event | {"last": last.get(event.get("key", ""))} for event in incidents[:limit]],
        "more_incidents": max(len(still) + len(closed) - limit, 0),
    }


def recent(service: Service, key: str) -> dict[str, Any]:
    """A key's latest rows, by column, and its incidents: the open ones first."""
    board = service.board
    with service.reading() as (_, store):
        key = as_known(board.plan, key) if board.plan else key
        if (learner := store.learner) is None or key not in board.keys():  # noqa: SIM118
            raise Unknown(f"there is no key {quoted(key)}")
        (_, columns, table), mutes = store.history.recent(key), _Mutes(learner)
        still, closed = ([e for e in some if e.get("key", "") == key] for some in board.all_incidents())
        if still:
            rows = (
                learner.model.snapshot(key) if learner.saved.plan.choices.key else learner.model
            ).rows_seen
            still = [event | {"rows_seen": rows} for event in mutes.mark(as_they_are(learner, still))]
    series = iter(table.T.tolist())
    found: dict[str, Any] = {name: next(series) for name in HEAD}
    found["columns"] = {column: {name: next(series) for name in BAND} for column in columns}
    found["incidents"] = [*still, *closed[:_MOST_CLOSED]]
    return found | {"key": key, "silent": key in board.silent, "mutes": mutes.of(learner.saved.plan, key)}
