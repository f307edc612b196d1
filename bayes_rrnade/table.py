"""A frame as plain arrays. On a few rows, each call to pandas costs more than the model does."""

from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from .errors import InputError

Values = Any  # A NumPy array, or one of pandas' own.


@dataclass(slots=True)
class Table:
    """Tables share their arrays, so none is changed in place."""

    columns: dict[Any, Values]
    index: pd.Index

    @classmethod
    def of(cls, frame: "pd.DataFrame | Table") -> "Table":
        if isinstance(frame, Table):
            return frame
        if frame.columns.has_duplicates:
            raise InputError(f"column {frame.columns[frame.columns.duplicated()][0]!r} appears twice")
        return cls({name: _values(column) for name, column in frame.items()}, frame.index)

    def frame(self) -> pd.DataFrame:
        """pandas is kept from inferring the type of objects."""
        return pd.DataFrame(
            {
                n: pd.Series(v, self.index, object) if v.dtype == object else v
                for n, v in self.columns.items()
            },
            self.index,
        )

    def __len__(self) -> int:
        return len(self.index)

    def __contains__(self, name: object) -> bool:
        return name in self.columns

    def __getitem__(self, name: Any) -> Values:
        return self.columns[name]

    def take(self, rows: np.ndarray) -> "Table":
        """By their positions."""
        if len(rows) == len(self) and (rows == np.arange(len(rows))).all():
            return self
        return Table({name: values[rows] for name, values in self.columns.items()}, self.index[rows])

    def without(self, names: Container[Any]) -> "Table":
        return Table({name: values for name, values in self.columns.items() if name not in names}, self.index)


def positions_of(values: Values) -> dict[Any, np.ndarray]:
    """The places of each value, in the order of their first appearance."""
    found = defaultdict(list)
    for place, value in enumerate(values.tolist()):
        found[value].append(place)
    return {value: np.array(places) for value, places in found.items()}


def _values(column: pd.Series) -> Values:
    is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind not in "mM"
    return column.to_numpy() if is_plain else column.array
