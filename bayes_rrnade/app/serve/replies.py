"""Results as JSON."""

from typing import Any

import numpy as np
import pandas as pd
from fastapi import Response
from pydantic_core import to_json

from ..io.roster import Roster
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


def _values(column: pd.Series) -> list[Any]:
    if column.dtype.kind in "fb":
        return column.tolist()
    codes, found = pd.factorize(column)
    values = [value.isoformat() if isinstance(value, pd.Timestamp) else value for value in found.tolist()]
    return [None if code < 0 else values[code] for code in codes.tolist()]


def records(table: pd.DataFrame, plan: Roster | None = None) -> list[dict[str, Any]]:
    """Where keys have many columns between them, a line leaves out those of which it says nothing."""
    modelled = plan.having("modelled") if plan and plan.choices.key else []
    fields = {f"{name}_{part}" for name in modelled for part in results.PER_COLUMN}
    sparse = table.columns.isin(fields if len(modelled) > _FEW_COLUMNS else ())
    names, columns = list(table.columns[~sparse]), [_values(own) for _, own in table.loc[:, ~sparse].items()]
    lines = [dict(zip(names, line, strict=True)) for line in zip(*columns, strict=True)]
    if sparse.any():
        names, numbers = list(table.columns[sparse]), table.loc[:, sparse].to_numpy(float)
        for row, column in np.argwhere(~np.isnan(numbers)).tolist():
            lines[row][names[column]] = float(numbers[row, column])
    return lines


def of_answer(plan: Roster, answer: Answer) -> dict[str, Any]:
    """The lines of `--out`, each with its marks, and the events."""
    table, usual = results.out_table(plan, answer.shown, answer.rows)
    table = table.reindex(columns=list(dict.fromkeys([*usual, *table.columns])))
    marks: dict[str, Any] = {name: answer.fates == fate for name, fate in _MARKS.items()}
    if outcome := plan.choices.outcome:
        marks[name_of_ticket(plan)] = answer.rows["row"].astype("Int64").where(answer.shown[outcome].isna())
    if taken := {name: f"input_{name}" for name in marks if name in table.columns}:
        table = table.rename(columns=taken)
    lines = records(pd.concat([table, pd.DataFrame(marks, table.index)], axis=1), plan)
    places = range(len(lines)) if answer.order is None else answer.order.argsort()
    return {"rows": [lines[place] for place in places], "events": answer.events}
