"""Results as JSON."""

from typing import Any

import numpy as np
import pandas as pd
from fastapi import Response
from pydantic_core import to_json

from ...table import Table
from ..io.roster import Roster
from ..io.writer import json_values
from ..job import results
from ..job.account import LATE, MUTED, REPEATED
from ..job.intake import name_of_ticket
from ..job.learner import Answer

_MARKS = {"repeated": REPEATED, "late": LATE, "muted": MUTED}
_FEW_COLUMNS = 16


def reply(content: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """Numbers read back exactly, and null stands for NaN and infinity."""
    return Response(to_json(content, inf_nan_mode="null"), status, headers, "application/json")


def refusal(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return reply({"detail": message.encode(errors="replace").decode()}, status, headers)


def records(given: pd.DataFrame | Table, plan: Roster | None = None) -> list[dict[str, Any]]:
    """Where keys have many columns between them, a line leaves out those of which it says nothing."""
    table, modelled = Table.of(given), plan.having("modelled") if plan and plan.choices.key else []
    fields = {
        f"{name}_{part}" for name in modelled if len(modelled) > _FEW_COLUMNS for part in results.PER_COLUMN
    }
    dense = table.without(fields).columns
    lines = [
        dict(zip(dense, line, strict=True)) for line in zip(*map(json_values, dense.values()), strict=True)
    ]
    for name, values in table.without(dense).columns.items():
        for row in np.flatnonzero(pd.notna(values)).tolist():
            lines[row][name] = values[row]
    return lines


def of_answer(plan: Roster, answer: Answer) -> dict[str, Any]:
    """The lines of `--out`, each with its marks, and the events."""
    table, usual = results.out_table(plan, answer.shown, answer.rows)
    marks: dict[str, Any] = {name: answer.fates == fate for name, fate in _MARKS.items()}
    if outcome := plan.choices.outcome:
        rows = json_values(answer.rows["row"])
        marks[name_of_ticket(plan)] = np.where(pd.isna(answer.shown[outcome]), np.array(rows, object), None)  # type: ignore[call-overload]
    columns = dict.fromkeys(usual, np.full(len(table), None)) | table.columns
    columns = {f"input_{name}" if name in marks else name: values for name, values in columns.items()}
    lines = records(Table(columns | marks, table.index), plan)
    places = range(len(lines)) if answer.order is None else answer.order.argsort().tolist()
    return {"rows": [lines[place] for place in places], "events": answer.events}
