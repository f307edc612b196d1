"""What came, set beside what was predicted for it."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...estimators import values
from ...estimators.result import Result
from ...frames import as_frame, as_outcomes


class Band(NamedTuple):
    """A column's values, with the median and the 90% interval that were predicted for each."""

    actual: np.ndarray
    median: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    def inside(self) -> np.ndarray:
        """1 inside the interval, 0 outside, NaN for a missing value."""
        inside = (self.lower <= self.actual) & (self.actual <= self.upper)
        return np.where(np.isnan(self.actual + self.median), np.nan, inside)


def bands(frame: pd.DataFrame, result: Result, target: Hashable | None) -> dict[Any, Band]:
    """The band of each modelled column of a density estimator, or of a regressor's `target`."""
    assert result.pit is not None
    names: dict[Any, tuple[str, ...]]
    if target is None:
        names = {c: (f"{c}_median", f"{c}_lower", f"{c}_upper") for c in result.pit.columns}
    else:
        names = {target: ("prediction", "lower", "upper")}
    absent = np.full(len(frame), np.nan)
    return {
        column: Band(
            values.numbers(frame[column], column)[0] if column in frame else absent,
            *(result.rows[name].to_numpy(float) for name in predicted),
        )
        for column, predicted in names.items()
    }


def labels_of(column: pd.Series) -> tuple[np.ndarray, list[Any]]:
    """Each row's index into the distinct labels, -1 if it has none; and those labels."""
    codes, found = pd.factorize(column)
    labels = [values.plain(label) for label in found.tolist()]
    missing = np.array([*map(values.is_missing, labels), True])
    return np.where(missing[codes], -1, codes), labels


def correct(labels: pd.Series, predictions: Any) -> np.ndarray:
    """1 for a right prediction, 0 for a wrong one, NaN where there is no label."""
    codes, found = labels_of(labels)
    right = np.array([*found, None], object)[codes] == np.asarray(predictions, object)
    return np.where(codes < 0, np.nan, right)


def with_outcome(frame: Any, y: Any, default: str) -> tuple[pd.DataFrame, Hashable | None]:
    """A frame that holds `y`, and the name of that column. `y` is such a name, the values, or None."""
    frame = as_frame(frame)
    if y is None or isinstance(y, str | int):
        return frame, y
    column = as_outcomes(y, len(frame)).set_axis(frame.index)
    name = default if column.name is None else str(column.name)
    while name in frame.columns:
        name += "_"
    return frame.assign(**{name: column}), name
