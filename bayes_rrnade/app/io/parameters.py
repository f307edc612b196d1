"""The columns that a function's parameters name."""

import difflib
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from . import names
from .notes import listed, quoted


class Parameters:
    """Those of a model, each of which takes a column. One with a default can do without.

    >>> Parameters(lambda oil_temp, groups=3: None).match(["time", "Oil temp"], "the frame")
    {'oil_temp': 'Oil temp'}
    """

    def __init__(self, model: Callable[..., Any]) -> None:
        if inspect.isclass(model):
            raise InputError(f"the model {model.__name__} is a class: give an instance of it, or a function")
        if not callable(model):
            raise InputError(f"model must be a Pyro model, which is a function, not {type(model).__name__}")
        try:  # A torch module takes whatever its `forward` does.
            every = inspect.signature(getattr(model, "forward", model)).parameters.values()
        except (TypeError, ValueError):
            raise InputError("the model's parameters cannot be read: wrap it in a function") from None
        self._named = [p for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]

    def candidates(self, frame: pd.DataFrame) -> pd.DataFrame:
        """The columns that the model may be given."""
        return frame

    def match(self, columns: Collection[str], source: str) -> dict[str, str]:
        """The column of each parameter that has one."""
        found = {}
        for parameter in self._named:
            if (column := names.find(parameter.name, columns)) is not None:
                found[parameter.name] = column
            elif parameter.default is parameter.empty:
                taken = {names.find(other.name, columns) for other in self._named}
                raise _no_column(parameter.name, columns, taken, source)
        if not found:
            raise InputError(
                f"the model has no parameter named after a column. {_has(source, columns)}, "
                "and each column that the model needs must be one of its parameters"
            )
        return found

    def bind(self, values: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments and keywords that hand these values to the parameters of their names."""
        placed = {p.name: values.get(p.name, p.default) for p in self._named if p.kind is p.POSITIONAL_ONLY}
        return list(placed.values()), {name: v for name, v in values.items() if name not in placed}


class InOrder(Parameters):
    """For an `RRNADE`, which takes its rows, then its inputs, and then its labels from all the columns."""

    def __init__(self, model: Any) -> None:
        self._widths = {"x": model.columns, "inputs": model.inputs, "labels": int(bool(model.classes))}
        self.width = sum(self._widths.values())

    def candidates(self, frame: pd.DataFrame) -> pd.DataFrame:
        """If there are too many columns, those of numbers alone."""
        return frame.select_dtypes(["number", "bool"]) if frame.shape[1] > self.width else frame

    def match(self, columns: Collection[str], source: str) -> dict[str, str]:
        if len(columns) != self.width:
            raise InputError(f"this RRNADE takes {self.width} columns of numbers. {_has(source, columns)}")
        return {name: name for name in columns}

    def bind(self, values: Mapping[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        x, inputs, labels = np.hsplit(
            np.column_stack([*values.values()]), np.cumsum([*self._widths.values()])[:2]
        )
        parts = {"x": x, "inputs": inputs, "labels": labels.ravel()}
        return [], {name: part for name, part in parts.items() if self._widths[name]}


def _has(source: str, columns: Collection[str]) -> str:
    return f"The columns of {source} are {listed(list(columns), 20) or 'none'}"


def _no_column(name: str, columns: Collection[str], taken: Collection[str | None], source: str) -> InputError:
    folded = {names.fold(column): column for column in columns if column not in taken}
    close = difflib.get_close_matches(names.fold(name), folded, n=1, cutoff=0.5)
    hint = f"Did you mean {quoted(folded[close[0]])}? " if close else ""
    return InputError(f"the model's parameter {quoted(name)} names no column. {hint}{_has(source, columns)}")
