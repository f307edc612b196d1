"""Checks of what an `RRNADE` is made with, and called with."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from ..inference.checks import whole
from .particles import tensor


def batch(model: Any, x: Any, inputs: Any, labels: Any, rows: int | None) -> tuple[Any, Tensor, Any]:
    """`x`, `inputs` and `labels` as tensors. The inputs always have a line for each row."""
    if (x is None) == (rows is None):
        raise InputError("RRNADE takes either a batch x to observe, or a number of rows= to draw")
    x = x if x is None else _matrix(x, "x", model.columns)
    rows = whole(rows, "rows", 1) if x is None else len(x)
    if (inputs is None) == bool(model.inputs):
        raise InputError(f"this RRNADE was made with inputs={model.inputs}, and takes as many a row")
    inputs = _matrix(inputs, "inputs", model.inputs) if model.inputs else torch.zeros(rows, 0)
    if len(inputs) != rows:
        raise InputError(f"inputs must have {rows} rows, not {len(inputs)}")
    if labels is None:
        return x, inputs, None
    if not model.classes or x is None:
        raise InputError("labels need rows x, and an RRNADE that was made with classes=")
    if (labels := _numbers(labels, "labels")).shape != (rows,):
        raise InputError(f"labels must have shape [{rows}], not {list(labels.shape)}")
    for (row,) in ((labels == labels) & ~torch.isin(labels, torch.arange(model.classes))).nonzero().tolist():
        raise InputError(f"row {row} has the label {labels[row]:g}, not one from 0 to {model.classes - 1}")
    return x, inputs, labels


def _numbers(values: Any, name: str) -> Tensor:
    try:
        return tensor(values if torch.is_tensor(values) else np.array(values, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def _matrix(values: Any, name: str, columns: int) -> Tensor:
    if (x := _numbers(values, name)).ndim != 2 or x.shape[1] != columns or not len(x):
        hint = f": for one series, pass {name}[:, None]" if x.ndim == 1 and columns == 1 else ""
        raise InputError(f"{name} must have shape [T, {columns}] with T > 0, not {list(x.shape)}{hint}")
    for row, column in x.isinf().nonzero().tolist():
        raise InputError(f"row {row}, column {column} of {name} is infinite: give NaN for what is missing")
    return x
