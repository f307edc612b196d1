"""Results as JSON."""

from typing import Any

import pandas as pd
from fastapi import Response
from pydantic_core import to_json

from ..io.roster import Roster
from ..job import results
from ..job.arrivals import LATE, MUTED, REPEATED
from ..job.intake import name_of_ticket
from ..job.learner import Answer

_MARKS = {"repeated": REPEATED, "late": LATE, "muted": MUTED}


def reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Numbers read back exactly, and null stands for NaN and infinity."""
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return reply({"detail": message.encode(errors="replace").decode()}, status, headers)


def _values(column: pd.Series) -> list[Any]:
    if column.dtype.kind in "fb":
        return column.tolist()
    codes, found = pd.factorize(column)
    values = [value.isoformat() if isinstance(value, pd.Timestamp) else value for value in found.tolist()]
    return [None if code < 0 else values[code] for code in codes.tolist()]


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    names, columns = list(table.columns), [_values(column) for _, column in table.items()]
    return [dict(zip(names, line, strict=True)) for line in zip(*columns, strict=True)]


def of_answer(plan: Roster, answer: Answer) -> dict[str, Any]:
    """The lines of `--out`, each with its marks, and the events."""
    table, usual = results.out_table(plan, answer.shown, answer.rows)
    table = table.reindex(columns=list(dict.fromkeys([*usual, *table.columns])))
    marks: dict[str, Any] = {name: answer.fates == fate for name, fate in _MARKS.items()}
    if outcome := plan.choices.outcome:
        marks[name_of_ticket(plan)] = answer.rows["row"].astype("Int64").where(answer.shown[outcome].isna())
    if taken := {name: f"input_{name}" for name in marks if name in table.columns}:
        table = table.rename(columns=taken)
    lines = records(pd.concat([table, pd.DataFrame(marks, table.index)], axis=1))
    return {"rows": lines, "events": results.named_events(plan, answer.result.events)}
