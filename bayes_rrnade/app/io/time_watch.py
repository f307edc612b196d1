"""Several series without a key, found in rows as they go by."""

import shlex
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ...errors import InputError
from . import text
from .block import Block, as_text, quiet
from .converter import Renamer
from .keys import joined_text
from .notes import listed
from .ordering import Steps
from .roles import may_name_series
from .roster import Roster
from .series import naming_columns
from .sorting import Timed

_BEFORE, _WINDOW = 1_000, 50_000  # Rows before a time that comes again, and in all, that are searched.
_GROWTH = 1.1  # A window is searched again once it has grown so much.
_MOST_WINDOWS = 4  # After so many in vain, equal times are taken to be the stream's habit.


class SeveralSeries(InputError):
    columns: list[str]  # Those that tell them apart.


class TimeWatch:
    """Searches the columns of frames that are not `taken`. The rows are `in_order`, or as they came."""

    def __init__(self, key: Any, taken: Collection[Any], in_order: bool) -> None:
        self._key, self._taken, self._in_order, self._steps = key, {key, *taken}, in_order, Steps()
        self._window: list[Timed] = []
        self._searched, self.windows_left = 0, _MOST_WINDOWS

    def look(self, part: Timed) -> list[Any]:
        """The columns that tell series apart, once that shows. `part.times` are datetimes."""
        if not self.windows_left:
            return []
        keys = None if self._key is None else part.rows[self._key].to_numpy(object)
        again = (self._steps(part.times, keys) <= 0) | (np.diff(part.numbers, prepend=-1) < 0)
        rows = np.arange(len(again))
        if not self._searched and not again.any():
            self._window = [part.take(rows[-_BEFORE:])]
            return []
        if not self._searched and (start := int(again.argmax()) - _BEFORE) > 0:
            self._window, rows = [], rows[start:]
        self._window.append(part.take(rows[:_WINDOW]))
        count, found = sum(len(part.times) for part in self._window), list[Any]()
        if count >= _GROWTH * self._searched:
            frames, times, numbers = zip(*self._window, strict=True)
            whole = Timed(pd.concat(frames), np.concatenate(times), np.concatenate(numbers))
            self._window, self._searched, found = [whole], count, self._search(whole)
        if found or count >= _WINDOW:
            self._window, self._searched, self.windows_left = [], 0, 0 if found else self.windows_left - 1
        return found

    def _search(self, part: Timed) -> list[Any]:
        suspects = {str(n): n for n in part.rows if n not in self._taken and may_name_series(str(n).rstrip())}
        used = [*suspects.values(), *([] if self._key is None else [self._key])]
        codes = pd.DataFrame({i: _codes(part.rows[name]) for i, name in enumerate(used)} | {-1: part.times})
        once = np.flatnonzero(~codes.duplicated())  # Files may overlap.
        written = once[np.argsort(part.numbers[once], kind="stable")]
        for rows in [written] if np.array_equal(once, written) else [once, written]:
            cells = [pa.array(codes[i].to_numpy()[rows]) for i in range(len(used))]
            keys = None if self._key is None else cells.pop()
            named = dict(zip(suspects, cells, strict=True))
            if found := naming_columns(part.times[rows], named, keys, self._in_order):
                return [suspects[name] for name in found]
        return []


def _codes(column: pd.Series) -> np.ndarray:
    try:
        return pd.factorize(column)[0]
    except TypeError:  # Such as lists.
        return pd.factorize(column.astype(str))[0]


def watch_of(plan: Roster, in_order: bool) -> TimeWatch:
    return TimeWatch(plan.choices.key, plan.having("time", "label", "target"), in_order)


def as_columns(block: Block, names: Iterable[str]) -> dict[str, Any]:
    """Raw cells that may name series, for a frame."""
    return {n: pd.arrays.ArrowExtensionArray(as_text(block.cells[n])) for n in names if n not in block.aside}


def is_meant(plan: Roster, found: list[str]) -> bool:
    return {*plan.choices.inputs, *plan.choices.categories}.issuperset(found)


def told_apart(plan: Roster, name: str, found: list[str]) -> str:
    names = [*(plan.key_parts or filter(None, [plan.choices.key])), *found]
    advice = f"Give --key {shlex.quote(joined_text(names))}"
    return f"{name} holds several series, told apart by {listed(names)}. {advice}"


def refusal(plan: Roster, name: str, found: list[str], resumed: bool = False) -> SeveralSeries:
    how, option = (" and a new --checkpoint", "--ignore") if resumed else ("", "--inputs")
    advice = f"If the rows are one series, give {listed(found)} to {option}"
    error = SeveralSeries(f"{told_apart(plan, name, found)}{how}. {advice}")
    error.columns = found
    return error


def refuse_mixed(plan: Roster, block: Block) -> None:
    """Raise if these rows hold several series that no option provides for. The plan does not change."""
    block, key = quiet(Renamer(plan.key_parts)(block, plan.columns)), plan.choices.key
    if not plan.clock or not len(block):
        return
    times = replace(plan.clock).read(block)
    frame = pd.DataFrame(as_columns(block, block.cells) | ({key: text.read_keys(block, key)} if key else {}))
    order = np.argsort(times, kind="stable")
    found = watch_of(plan, True).look(Timed(frame.take(order), times[order], order))
    if found and not is_meant(plan, found):
        raise refusal(plan, block.source.name, found)
