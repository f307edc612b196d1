"""An estimator's results, under the file's own names and in a shape that does not depend on the chunking."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...estimators.result import free_name
from ...keyed.merging import incident_score_in
from ..io import keys, times
from ..io.dates import TIME
from ..io.roster import Roster
from ..io.wall_clock import file_times

PER_COLUMN = ("median", "lower", "upper", "score")
NO_TIME = np.iinfo(np.int64).min


def microseconds(plan: Roster, frame: pd.DataFrame) -> np.ndarray:
    if not plan.time:
        return np.full(len(frame), NO_TIME)
    return file_times(frame, plan.time).to_numpy(TIME).view(np.int64)


def as_given(plan: Roster, stamps: pd.Series) -> pd.Series:
    """Times for output: plain numbers again, if that is what the file had."""
    counted = plan.clock and plan.clock.unit == times.COUNT
    return (stamps - times.EPOCH).dt.total_seconds() if counted else stamps


def with_file_times(plan: Roster, frame: pd.DataFrame) -> pd.DataFrame:
    """The rows as results show them: numbered from 0, and with UTC for times that have an offset."""
    shown = frame.reset_index(drop=True)
    if plan.time:
        shown[plan.time] = plan.wall.shown(frame, plan.time).to_numpy()
    return shown


def key_columns(plan: Roster, values: pd.Series) -> dict[str, pd.Series]:
    """Keys in the columns that the file has them in."""
    return keys.apart(values, plan.key_parts) if plan.key_parts else {str(plan.choices.key): values}


def date_events(events: Iterable[dict[str, Any]], stamps: pd.Series, first_row: int) -> None:
    """Give events the `stamps` of their rows in place of the model's wall clock."""
    for event in events:
        row = event.get("stream_row", event["row"]) - first_row
        if event["time"] is not None and 0 <= row < len(stamps) and pd.notna(stamp := stamps.iloc[row]):
            event["time"] = stamp.isoformat()


def _name_incident_score(plan: Roster, table: pd.DataFrame, header: list[str] | None) -> pd.DataFrame:
    """Under a header, the score stays where it is, whenever a column called `incident` has its first value.

    A header from before there was such a score may have its name for one of the file's own columns.
    """
    if (given := incident_score_in(table.columns)) is None:
        return table
    if header:
        taken = {name.removesuffix("median") + "score" for name in header if name.endswith("_median")}
    else:
        taken = {f"{name}_score" for name in plan.scored if not plan.choices.target} | {*table.columns} - {
            given
        }
    name = free_name(taken)
    if (
        header
        and name in (plan.time, plan.choices.key, plan.choices.outcome)
        and f"input_{name}" not in header
    ):
        return table.drop(columns=given)
    return table if name == given else table.drop(columns=name, errors="ignore").rename(columns={given: name})


def out_table(
    plan: Roster, frame: pd.DataFrame, rows: pd.DataFrame, header: list[str] | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """The lines for `--out`, which may have a `header` already, and the columns known from the start."""
    table = _name_incident_score(plan, rows.copy(deep=False), header)
    if plan.choices.key:
        del table["row"], table["key"]
    lines = {"row": table.pop("stream_row" if plan.choices.key else "row")}
    own = {plan.time: as_given(plan, frame[plan.time])} if plan.time else {}
    own |= key_columns(plan, frame[plan.choices.key]) if plan.choices.key else {}
    own |= {plan.choices.outcome: frame[plan.choices.outcome]} if plan.choices.outcome else {}
    for name, values in own.items():
        lines[f"input_{name}" if name in lines or name in table else name] = values
    if plan.choices.label:
        chances = [name for name in table.columns if name.startswith("p_")]
        always, planned = (
            [name for name in table.columns if name not in chances],
            [f"p_{c}" for c in plan.classes],
        )
        table[chances] = table[chances].replace(0.0, np.nan)  # as if the class were not yet known
        known = table.reindex(columns=planned).fillna(0.0).where(table["observed"].notna(), axis=0)
        table = pd.concat([table.drop(columns=planned, errors="ignore"), known], axis=1)
    elif plan.choices.target:
        always, planned = list(table.columns), []
    else:
        always = ["log_density", "observed", "score"]
        planned = [f"{name}_{part}" for name in plan.scored for part in PER_COLUMN]
        planned += filter(None, [incident_score_in(table.columns)])
    return pd.concat([pd.DataFrame(lines), table], axis=1), [*lines, *always, *planned]


def named_events(plan: Roster, events: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The events, with the label or the target called as in the file, and `row` as in `--out`."""
    own = {"label" if plan.choices.label else "target": plan.choices.outcome} if plan.choices.outcome else {}
    named = [{**event, "columns": [own.get(name, name) for name in event["columns"]]} for event in events]
    for event in named if plan.choices.key else ():
        event["key_row"], event["row"] = event["row"], event.pop("stream_row", None)
    return named
