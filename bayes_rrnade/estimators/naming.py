"""The warning of settings that name a column which is not there."""

import inspect
import warnings
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from itertools import islice
from typing import Any

from ..settings import TARGET, Settings
from ..table import Table

_OF_TARGET = "bounds", "direction", "min_deviation"  # A regressor takes the first entry, whatever its name.
_NAMING = "time", "inputs", "categories", "watch", *_OF_TARGET
_MOST_TOLD = 5
_PACKAGE = __name__.partition(".")[0]


def columns_of(frame: Table, time: Any) -> list[Any]:
    """With the time, if that is the index. A frame without rows shows no columns."""
    in_index = time is not None and frame.index.name == time
    return [*frame.columns, *[time] * in_index] if len(frame) else []


def warn(
    settings: Settings, columns: Sequence[Any], has_target: bool, among: Collection[str] = _NAMING
) -> None:
    """One warning for all of the settings `among` that have no effect on these `columns`."""
    if found := list(islice(_doubts(settings, columns, has_target, among), _MOST_TOLD + 1)):
        told = found[:_MOST_TOLD] + ["There are more"] * (len(found) > _MOST_TOLD)
        warnings.warn(". ".join(told), stacklevel=_callers_level())


def _doubts(
    settings: Settings, columns: Sequence[Any], has_target: bool, among: Collection[str]
) -> Iterator[str]:
    present = set(columns)
    for setting in (name for name in _NAMING if name in among):
        value = getattr(settings, setting)
        for place, name in enumerate([value] * (value is not None) if setting == "time" else value):
            if not (has_target and setting in _OF_TARGET):
                if name not in present:
                    yield (
                        f"{setting} names {name!r}, but there is no such column so far; "
                        f"the nearest is {_nearest(name, columns)!r}"
                    )
            elif place:
                yield f"{setting} names {name!r}, which is ignored: a Regressor takes one, for its target"
            elif name in present and name != TARGET:
                yield f"{setting} names the feature {name!r}, but a Regressor applies it to its target"


def _nearest(name: Any, columns: Sequence[Any]) -> Any:
    folded = {str(column).casefold(): column for column in columns}
    return folded[get_close_matches(str(name).casefold(), folded, 1, cutoff=0)[0]]


def _callers_level() -> int:
    """The `stacklevel` of the first frame outside this package."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == _PACKAGE:
        frame, level = frame.f_back, level + 1
    return level
