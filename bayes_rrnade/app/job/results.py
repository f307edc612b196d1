"""An estimator's results, under the file's own names and in a shape that does not depend on the chunking."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...estimators.result import free_name
from ...keyed.merging import incident_score_in
from ...table import Table, Values
from ..io import keys, times
from ..io.ordering import NO_TIME, times_of
from ..io.roster import Roster

PER_COLUMN = ("median", "lower", "upper", "score")


def microseconds(plan: Roster, frame: Table) -> np.ndarray:
    return times_of(frame, plan).view(np.int64) if plan.time else np.full(len(frame), NO_TIME)


def as_given(plan: Roster, stamps: Values) -> Values:
    """Times for output: plain numbers again, if that is what the file had."""
    counted = plan.clock and plan.clock.unit == times.COUNT
    return (stamps - times.EPOCH) / np.timedelta64(1, "s") if counted else stamps


def with_file_times(plan: Roster, frame: Table) -> Table:
    """The rows as results show them: numbered from 0, and with UTC for times that have an offset."""
    own = {plan.time: plan.wall.shown(frame, plan.time)} if plan.time else {}
    return Table(frame.columns | own, pd.RangeIndex(len(frame)))


def key_columns(plan: Roster, values: np.ndarray) -> dict[str, np.ndarray]:
    """Keys in the columns that the file has them in."""
    return keys.apart(values, plan.key_parts) if plan.key_parts else {str(plan.choices.key): values}


def date_events(events: Iterable[dict[str, Any]], stamps: np.ndarray, first_row: int) -> None:
    """Give events the `stamps` of their rows in place of the model's wall clock."""
    for event in events:
        row = event.get("stream_row", event["row"]) - first_row
        if event["time"] is not None and 0 <= row < len(stamps) and not np.isnat(stamps[row]):
            event["time"] = pd.Timestamp(stamps[row]).isoformat()


def _name_incident_score(plan: Roster, table: dict[str, Values], header: list[str] | None) -> None:
    """Under a header, the score stays where it is, whenever a column called `incident` has its first value.

    A header from before there was such a score may have its name for one of the file's own columns.
    """
    if (given := incident_score_in(table)) is None:
        return
    scores = table.pop(given)
    if header:
        taken = {name.removesuffix("median") + "score" for name in header if name.endswith("_median")}
    else:
        taken = {f"{name}_score" for name in plan.scored if not plan.choices.target} | {*table}
    name, own = free_name(taken), (plan.time, plan.choices.key, plan.choices.outcome)
    if not (header and name in own and f"input_{name}" not in header):
        table.pop(name, None)
        table[name] = scores


def out_table(
    plan: Roster, frame: Table, rows: Table, header: list[str] | None = None
) -> tuple[Table, list[str]]:
    """The lines for `--out`, which may have a `header` already, and the columns known from the start."""
    _name_incident_score(plan, table := dict(rows.columns), header)
    if plan.choices.key:
        del table["row"], table["key"]
    lines = {"row": table.pop("stream_row" if plan.choices.key else "row")}
    own = {plan.time: as_given(plan, frame[plan.time])} if plan.time else {}
    own |= key_columns(plan, frame[plan.choices.key]) if plan.choices.key else {}
    own |= {plan.choices.outcome: frame[plan.choices.outcome]} if plan.choices.outcome else {}
    for name, values in own.items():
        lines[f"input_{name}" if name in lines or name in table else name] = values
    if plan.choices.label:
        always, planned = [n for n in table if not n.startswith("p_")], [f"p_{c}" for c in plan.classes]
        for name in table.keys() - always:  # As if a class without a chance were not yet known.
            table[name] = np.where(table[name] == 0, np.nan, table[name])
        for name in planned:
            table[name] = np.where(pd.isna(table["observed"]), np.nan, np.nan_to_num(table.pop(name, 0.0)))
    elif plan.choices.target:
        always, planned = list(table), []
    else:
        always = ["log_density", "observed", "score"]
        planned = [f"{name}_{part}" for name in plan.scored for part in PER_COLUMN]
        planned += filter(None, [incident_score_in(table)])
    return Table(lines | table, frame.index), [*lines, *always, *planned]


def named_events(plan: Roster, events: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The events, with the label or the target called as in the file, and `row` as in `--out`."""
    own = {"label" if plan.choices.label else "target": plan.choices.outcome} if plan.choices.outcome else {}
    named = [{**event, "columns": [own.get(name, name) for name in event["columns"]]} for event in events]
    for event in named if plan.choices.key else ():
        event["key_row"], event["row"] = event["row"], event.pop("stream_row", None)
    return named
