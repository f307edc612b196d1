"""The steps of `run`, with arrays between them: a frame is read, its rows are taken, and outputs named."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..engine import stages
from ..engine.plan import Part
from .result import Reports, free_name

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
    """A `Result`, before pandas."""

    columns: dict[Any, np.ndarray]
    sums: dict[str, float]
    pit: np.ndarray | None = None  # [rows, modelled]
    modelled: Sequence[Any] = ()

    def tables(self, index: pd.Index) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """The rows, with the incident score last, and the PIT."""
        columns: dict[Any, Any] = dict(self.columns)
        if "prediction" in columns and columns["prediction"].dtype == object:  # Or pandas would infer a type.
            columns["prediction"] = pd.Series(columns["prediction"], index, object)
        if INCIDENTS in columns:
            columns[free_name(columns)] = columns.pop(INCIDENTS)
        pit = None if self.pit is None else pd.DataFrame(self.pit, index, list(self.modelled))
        return pd.DataFrame(columns, index), pit
