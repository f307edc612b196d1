"""The one way from a frame to its results, for files and for requests."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...errors import InputError
from ...estimators.batch import Outcome
from ...estimators.result import WARM_UP, Totals
from ...keyed import Keyed
from ...settings import storable
from ...table import Table
from ..io.ordering import NO_TIME
from ..io.roster import Roster
from . import mutes, results, settings
from .account import LATE, MUTED, NEW, REPEATED
from .order import Job
from .results import microseconds
from .saved import Saved

_OF_ABSENCE = "missing", "stuck", "silent"  # The events that a mute itself would cause.
_COUNTS = "row", "stream_row", "observed"


class Answer(NamedTuple):
    shown: Table  # The rows, as results show them.
    fates: np.ndarray
    rows: Table  # The model's line for each: without a number if it was not learned.
    outcome: Outcome  # Of those that were learned.
    events: list[dict[str, Any]]  # Of all, under the file's names.
    order: np.ndarray | None = None  # The place that each had in its request.

    @property
    def learned(self) -> np.ndarray:
        return self.fates == NEW


@dataclass
class Learner:
    model: Any
    saved: Saved

    @classmethod
    def new(cls, plan: Roster, job: Job) -> "Learner":
        model = settings.build(plan, job.settings)
        if job.delay and not plan.choices.outcome:
            raise InputError("--delay needs --label or --target")
        if isinstance(model, Keyed):
            model._rest(None)
        return cls(model, Saved(plan, job.lasting_options(), storable(model.settings), keep=job.keep))

    def learn(self, frame: Table, fates: np.ndarray | None = None, tickets: bool = False) -> Answer:
        """Predict and learn the new rows that are not muted, and score the late ones."""
        saved, plan = self.saved, self.saved.plan
        if self.model.settings is not settings.follow(plan, self.model).settings:
            saved.settings = storable(self.model.settings)
        shown = results.with_file_times(plan, frame)
        times = microseconds(plan, shown)
        frame, muted = mutes.silence(saved.mutes, plan, Table(frame.columns, shown.index), times)
        fates = np.full(len(frame), NEW) if fates is None else fates
        fates = np.where(muted & (fates != REPEATED), MUTED, fates)
        new, late = np.flatnonzero(fates == NEW), np.flatnonzero(fates == LATE)
        first_row = self.model.rows_seen
        others = [self._assess(frame.take(late))] if len(late) else []  # They come before a key's new rows.
        options = {"delay": saved.options.get("delay", 0), "tickets": tickets} if plan.choices.outcome else {}
        outcome = self.model._outcome(*settings.arguments(plan, frame.take(new)), **options)
        if plan.time and outcome.events:
            results.date_events(outcome.events, shown[plan.time][new], first_row)
        if saved.mutes:
            outcome = outcome._replace(events=[e for e in outcome.events if not self._is_muted(e)])
        for key in set(frame[plan.choices.key][fates == MUTED]) if plan.choices.key and muted.any() else ():
            self.model.pause(key)
        saved.sums = dict((Totals(saved.sums) + outcome.totals).sums)
        rows = outcome.rows if len(new) == len(frame) else _in_place([outcome.rows, *others], frame.index)
        found = self._late_anomalies(shown.take(late).frame(), others[0].frame()) if others else ()
        return Answer(shown, fates, rows, outcome, results.named_events(plan, [*outcome.events, *found]))

    def _late_anomalies(self, shown: pd.DataFrame, rows: pd.DataFrame) -> Iterator[dict[str, Any]]:
        """Each must outdo the last of its key: a long backfill is all far from the present."""
        plan, own, last = self.saved.plan, self.model.settings, dict[Any, tuple[int, float]]()
        if "score" not in rows or self.model.rows_seen < WARM_UP:
            return
        names = [name for name in plan.having("modelled") if f"{name}_score" in rows]
        for i in np.flatnonzero(rows["score"] > -np.log10(own.alarm_budget)).tolist():
            key, score = plan.choices.key and shown[plan.choices.key].iloc[i], float(rows["score"].iloc[i])
            if key in last and (score <= last[key][1] or i <= last[key][0] + own.cool_down):
                continue
            last[key], each = (i, score), rows.iloc[i][[f"{name}_score" for name in names]].astype(float)
            each = each.set_axis(names) if names else pd.Series({"target": 1.0})
            each = each.dropna().sort_values(ascending=False)
            shares, time = (each / each.sum())[3 * each >= each.max()], shown[plan.time].iloc[i]
            event = {"kind": "anomaly", "row": None, "time": None if pd.isna(time) else time.isoformat()}
            event |= {"columns": list(shares.index), "score": score, "shares": shares.tolist(), "late": True}
            yield ({"key": key} if plan.choices.key else {}) | event

    def assess(self, frame: Table) -> tuple[Table, Table]:
        """The rows as results show them, and the line that each would get if it came next."""
        shown = results.with_file_times(self.saved.plan, frame)
        return shown, _in_place([self._assess(Table(frame.columns, shown.index))], shown.index)

    def _assess(self, frame: Table) -> Table:
        found = self.model._outcome(*settings.arguments(self.saved.plan, frame), learns=False)
        return found.rows.without(("row", "stream_row"))

    def _is_muted(self, event: Mapping[str, Any]) -> bool:
        if event["kind"] not in _OF_ABSENCE:
            return False
        time = int(np.datetime64(event["time"] or "NaT", "us").astype(np.int64))
        columns = results.named_events(self.saved.plan, [event])[0]["columns"]
        return mutes.hides(self.saved.mutes, event.get("key"), columns, time)

    def is_heeded(self, event: Mapping[str, Any]) -> bool:
        """Whether an open incident, under the file's names, lies outside the mutes that hold for now."""
        key, held = event.get("key"), self.saved.mutes
        return not (held and mutes.hides(held, key, event["columns"], self._next_time(key)))

    def silent_keys(self) -> list[str]:
        """Those that are not muted."""
        found = self.model.silent if self.saved.plan.choices.key else []
        now = self._next_time(None) if found and self.saved.mutes else NO_TIME
        return [key for key in found if not mutes.hides(self.saved.mutes, key, (), now)]

    def _next_time(self, key: str | None) -> int:
        return NO_TIME if (last := self.saved.last_time(key)) is None else last + 1


def _in_place(parts: list[Table], index: pd.Index) -> Table:
    """The index of each part has its places. Lines that none has are missing."""
    columns: dict[str, Any] = defaultdict(lambda: np.full(len(index), np.nan))
    for part in [part for part in parts if len(part)] or parts:
        for name, values in part.columns.items():
            if values.dtype.kind == "O":
                columns.setdefault(name, np.full(len(index), None))
            columns[name][part.index] = values
    counts = _COUNTS if "key" in columns else ("row", "observed")
    return Table({**columns} | {name: pd.array(columns[name], "Int64") for name in counts}, index)
