"""From the keys' results to one, in the order of the frame."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..estimators.base import Event
from ..estimators.batch import Outcome, Outputs, Run
from ..estimators.result import INCIDENT_SCORE, Report, Result, forgetting_table
from ..table import Values
from .models import Key

_INCIDENT_SCORE = re.compile(f"(stream_)*{INCIDENT_SCORE}")


class GroupOutput(NamedTuple):
    """What some keys made of their rows, one key after another."""

    keys: list[Key]
    runs: list[Run]
    positions: np.ndarray  # [rows] In the frame.
    times: np.ndarray  # [rows]
    unreadable: int
    outputs: Outputs


@dataclass(frozen=True, eq=False, repr=False)
class KeyedResult(Result):
    """A `Result` with `key` in its rows, events and forgetting.

    `row` counts a key's own rows, as if it ran alone. `stream_row` counts the rows of all keys.
    """

    _report_keys: Sequence[Key] = field(default=())

    @cached_property
    def forgetting(self) -> pd.DataFrame:
        table = forgetting_table(self._reports)
        lines = [sum(part is not None for part in report.parts) for report in self._reports]
        table.insert(0, "key", pd.Series(list(self._report_keys)).repeat(lines).reset_index(drop=True))
        return table


def incident_score_in(names: Iterable[Any]) -> str | None:
    """The name of the stream's own incident score, which comes after the scores of columns."""
    return next((name for name in reversed([*names]) if _INCIDENT_SCORE.fullmatch(str(name))), None)


def in_order(groups: Sequence[GroupOutput], rows: int) -> Outputs:
    """A column that a key lacks is NaN in its rows, but that a class which it has not seen has no chance."""
    columns: dict[Any, np.ndarray] = {}
    sums: Counter[str] = Counter()
    places = {name: i for i, name in enumerate(dict.fromkeys(n for g in groups for n in g.outputs.modelled))}
    pit = None if groups[0].outputs.pit is None else np.full((rows, len(places)), np.nan)
    for group in groups:
        own = group.outputs
        for name, values in own.columns.items():
            if name not in columns:
                is_nan = values.dtype == float and "probability" not in own.columns
                columns[name] = np.full(rows, np.nan if is_nan else 0, values.dtype)
            columns[name][group.positions] = values
        if pit is not None:
            pit[group.positions[:, None], [places[name] for name in own.modelled]] = own.pit
        refused = sum(run.refused_updates for run in group.runs)
        sums.update(
            {"rows": len(group.positions), "unreadable_values": group.unreadable, "refused_updates": refused}
        )
        sums.update(own.sums)
    return Outputs(columns, dict(sums), pit, list(places))


def timed_rows(groups: Sequence[GroupOutput], row: np.ndarray) -> Iterable[tuple[Key, int, float]]:
    """Each row's key, its number among that key's rows, and its time."""
    keys, times = np.empty(len(row), object), np.empty(len(row))
    for group in groups:
        keys[group.positions] = np.array(group.keys, object).repeat([run.rows for run in group.runs])
        times[group.positions] = group.times
    return zip(keys.tolist(), row.tolist(), times.tolist(), strict=True)


def outcome(
    groups: Sequence[GroupOutput],
    outputs: Outputs,
    keys: Values,
    index: pd.Index,
    first_row: int,
    silent: list[Event],
) -> Outcome:
    """`keys` and `index` are the frame's, and `first_row` is the number of rows before it."""
    events: list[Event] = []
    reports: list[tuple[int, Key, Report]] = []
    for group in groups:
        start = 0
        for key, run in zip(group.keys, group.runs, strict=True):
            for event in run.events:  # That of a late label may be of a row before this frame.
                position = int(group.positions[max(event["row"] - run.offset, start)])
                events.append({"key": key, "stream_row": first_row + position, **event})
            if run.reports:
                reports += [(group.positions[report.row - run.offset], key, report) for report in run.reports]
            start += run.rows
    events = sorted(events + silent, key=lambda event: event["stream_row"])
    reports.sort(key=lambda entry: entry[0])
    front: dict[Any, Any] = {"key": keys, "stream_row": first_row + np.arange(len(keys))}
    kind = partial(
        KeyedResult, _reports=[r for *_, r in reports], _report_keys=[key for _, key, _ in reports]
    )
    return outputs._replace(columns=front | outputs.columns).outcome(index, events, kind)
