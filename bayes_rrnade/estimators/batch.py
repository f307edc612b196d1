"""The steps of `run`, with arrays between them: a frame is read, its rows are taken, and outputs named."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..engine import stages
from ..engine.plan import Part
from ..table import Table
from .result import Reports, Result, Totals, free_name, totals_of

INCIDENTS = None  # Among the columns of outputs, stands for the incident score until its name is known.


class Batch(NamedTuple):
    """Rows that a model has read and accepted, and what is to be done with them."""

    rows: np.ndarray  # These four are as in `Encoded`. The rows have their labels.
    new: dict[int, list[Part]]
    unreadable: int
    zones: np.ndarray | None
    todo: int  # The stages.
    grows: bool  # Whether they bring a new slot or class.
    width: int  # Of a line of output, once the model has grown,
    modelled: list[int]  # and the slots that it then models.
    classes: Sequence[Any] = ()  # In the order in which the model will know them.
    delay: int = 0
    tickets: bool = False

    def without_learning(self) -> "Batch":
        return self._replace(todo=self.todo & ~(stages.ADVANCE | stages.LEARN | stages.TRAIN))

    def new_output(self) -> np.ndarray:
        return np.full((len(self.rows), self.width), np.nan)


class Run:
    """What one model gathers on its way through a batch."""

    __slots__ = ("events", "offset", "refused_updates", "reports", "rows")

    def __init__(self, rows: int, offset: int) -> None:
        self.rows, self.refused_updates = rows, 0
        self.offset = offset  # A row's number, less its place in the batch.
        self.events: list[dict[str, Any]] = []
        self.reports: Reports | None = None


class Outputs(NamedTuple):
    """Of some rows, by name."""

    columns: dict[Any, np.ndarray]
    sums: dict[str, float]
    pit: np.ndarray | None = None  # [rows, modelled]
    modelled: Sequence[Any] = ()

    def outcome(
        self, index: pd.Index, events: list[dict[str, Any]], kind: Callable[..., Result]
    ) -> "Outcome":
        columns = dict(self.columns)
        if INCIDENTS in columns:
            columns[free_name(columns)] = columns.pop(INCIDENTS)
        return Outcome(Table(columns, index), events, totals_of(self.sums, events), self, kind)


class Outcome(NamedTuple):
    """A `Result`, before pandas."""

    rows: Table  # With the incident score last.
    events: list[dict[str, Any]]
    totals: Totals
    outputs: Outputs
    kind: Callable[..., Result]  # It has the reports of ρ.

    def result(self) -> Result:
        columns, index, pit = dict(self.rows.columns), self.rows.index, self.outputs.pit
        if "prediction" in columns and columns["prediction"].dtype == object:  # Or pandas would infer a type.
            columns["prediction"] = pd.Series(columns["prediction"], index, object)
        shares = None if pit is None else pd.DataFrame(pit, index, list(self.outputs.modelled))
        return self.kind(pd.DataFrame(columns, index), self.events, self.totals, shares)
