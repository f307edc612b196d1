"""An estimator's results, under the file's own names and in a shape that does not depend on the chunking."""

from typing import Any

import numpy as np
import pandas as pd

from ..io import times
from ..io.plan import Plan

_PER_COLUMN = ("median", "lower", "upper", "score")


def out_table(plan: Plan, frame: pd.DataFrame, rows: pd.DataFrame) -> tuple[pd.DataFrame, list[str]]:
    """The lines for `--out`, and those of their columns that are known from the start."""
    table = rows.rename(columns=str)
    echoed = [name for name in (plan.time, plan.choices.key, plan.choices.outcome) if name]
    lines = {"row": table.pop("row")}
    for name in echoed:
        values = frame[name]
        if name == plan.time and plan.clock and plan.clock.unit == times.COUNT:
            values = (values - times.EPOCH).dt.total_seconds()
        lines[f"input_{name}" if name in lines or name in table else name] = values
    if plan.choices.label:
        chances = [name for name in table.columns if name.startswith("p_")]
        always, planned = (
            [name for name in table.columns if name not in chances],
            [f"p_{c}" for c in plan.classes],
        )
        table[chances] = table[chances].replace(0.0, np.nan)  # as if the class were not yet known
        table = pd.concat(
            [table.drop(columns=planned, errors="ignore"), table.reindex(columns=planned).fillna(0.0)], axis=1
        )
    elif plan.choices.target:
        always, planned = list(table.columns), []
    else:
        always = ["log_density", "observed", "score"]
        planned = [f"{name}_{part}" for name in plan.scored for part in _PER_COLUMN]
    return pd.concat([pd.DataFrame(lines), table], axis=1), [*lines, *always, *planned]


def named_events(plan: Plan, events: Any) -> list[dict[str, Any]]:
    """The events, with the label or the target called as in the file."""
    own = {"label" if plan.choices.label else "target": plan.choices.outcome} if plan.choices.outcome else {}
    return [{**event, "columns": [own.get(name, name) for name in event["columns"]]} for event in events]
