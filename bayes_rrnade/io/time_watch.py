"""What is wrong with the rows' order in time: they run backwards, or several series are mixed."""

import shlex

import numpy as np
import pandas as pd

from ..errors import InputError
from .block import Block, joined
from .keys import joined_text
from .notes import listed
from .ordering import is_newest_first
from .roles import may_name_series
from .roster import Roster
from .series import naming_columns

_BEFORE, _WINDOW = 1_000, 50_000  # Rows before a time that comes again, and in all, that are searched.
_GROWTH = 1.1  # A window is searched again once it has grown so much.
_MOST_WINDOWS = 4  # After so many in vain, equal times are taken to be the stream's habit.


class TimeWatch:
    """Warns; but if the rows must be `one_series` a key, it refuses a mix."""

    def __init__(self, plan: Roster, one_series: bool) -> None:
        self._plan, self._one_series = plan, one_series
        self._latest: dict[str, np.datetime64] = {}  # by key
        self._window: list[tuple[Block, np.ndarray]] = []
        self._searched, self._windows_left = 0, _MOST_WINDOWS

    def look(self, block: Block, times: np.ndarray, keys: np.ndarray | None) -> None:
        notes = block.source.notes
        if "series" in notes or ("backwards" in notes and not self._windows_left):
            return
        steps = self._steps(times, keys)
        if self._windows_left:
            self._look_for_series(block, times, steps <= 0)
        if (steps < 0).any() and "series" not in notes and "backwards" not in notes:
            place = block.at(int(np.argmax(steps < 0)), self._plan.having("time")[0])
            what = "the newest row comes first, so " if is_newest_first(times, keys) else ""
            notes.warn(
                "backwards",
                f"{place}: {what}time runs backwards. Rows are learned in the order given: sort them"
                + ("" if what else ", or give --key if several streams are mixed"),
            )

    def _steps(self, times: np.ndarray, keys: np.ndarray | None) -> np.ndarray:
        """From the last time of each row's key to its own; NaN if it lacks either."""
        rows, steps = np.flatnonzero(~np.isnat(times)), np.full(len(times), np.nan)
        groups = pd.Series(rows).groupby(np.zeros(len(rows), int) if keys is None else keys[rows]).indices
        for key, own in groups.items():
            series = np.r_[self._latest.get(str(key), np.datetime64("NaT", "us")), times[rows[own]]]
            self._latest[str(key)] = series[-1]
            steps[rows[own]] = np.diff(series) / np.timedelta64(1, "s")
        return steps

    def _look_for_series(self, block: Block, times: np.ndarray, again: np.ndarray) -> None:
        if not self._searched and not again.any():
            self._window = [(block[-_BEFORE:], times[-_BEFORE:])]
            return
        start = 0 if self._searched else int(again.argmax()) - _BEFORE
        if start > 0:
            self._window, block, times = [], block[start:], times[start:]
        self._window.append((block[:_WINDOW], times[:_WINDOW]))
        rows = sum(len(times) for _, times in self._window)
        if rows >= _GROWTH * self._searched:
            blocks, parts = zip(*self._window, strict=True)
            self._window, self._searched = [(joined(blocks), np.concatenate(parts))], rows
            self._search(*self._window[0])
        if rows >= _WINDOW:
            self._window, self._searched, self._windows_left = [], 0, self._windows_left - 1

    def _search(self, rows: Block, times: np.ndarray) -> None:
        plan, key = self._plan, self._plan.choices.key
        taken = plan.having("time", "key", "label", "target") + list(rows.aside)
        cells = {name: c for name, c in rows.cells.items() if name not in taken and may_name_series(name)}
        found = naming_columns(times, cells, rows.column(key) if key else None)
        if not found:
            return
        names = [*(plan.key_parts or filter(None, [key])), *found]
        advice = f"Give --key {shlex.quote(joined_text(names))}"
        message = f"{rows.source.name} holds several series, told apart by {listed(names)}. {advice}"
        meant = {*plan.choices.inputs, *plan.choices.categories}.issuperset(found)
        if self._one_series and not meant:
            raise InputError(f"{message}. If the rows are one series, give {listed(found)} to --inputs")
        rows.source.notes.warn("series", f"{message}, or they are learned as one")
