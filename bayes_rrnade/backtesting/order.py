"""The order of frames in time, judged by the rules that files are judged by."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ..errors import InputError
from ..estimators import values
from ..io.notes import listed
from ..io.options import SAMPLE_ROWS
from ..io.ordering import is_newest_first
from ..io.roles import may_name_series
from ..io.series import naming_columns

_AROUND = 1_000  # Rows on either side of a turn of time, which show it to be the start of another series.
_SHUFFLED = 0.2  # The share of steps in time that go back. A few late rows stay under it.


class Order:
    """Finds out whether the newest row comes first, and refuses rows that are shuffled or mix series."""

    def __init__(self, time: Any, key: Any, meant: Collection[Any]) -> None:
        """The `meant` columns have roles, and are not suspected of naming series."""
        self._time, self._key, self._meant = time, key, meant
        self.newest_first = False
        self.remarks: list[str] = []
        self._before: pd.DataFrame | None = None

    def look(self, piece: pd.DataFrame) -> None:
        if self._time is None or (self._key is not None and self._before is not None):
            return
        rows = piece if self._before is None else pd.concat([self._before, piece], ignore_index=True)
        times = (values.times(rows[self._time], self._time) * 1e6).astype("datetime64[us]")
        shuffled = self._before is None and self._judge_the_start(
            rows.iloc[:SAMPLE_ROWS], times[:SAMPLE_ROWS]
        )
        self._before = rows.tail(2 * _AROUND)
        steps = np.diff(times) / np.timedelta64(-1 if self.newest_first else 1, "s")
        if (steps <= 0).any():
            start = 0 if self._key is not None else max(int(np.argmax(steps <= 0)) - _AROUND, 0)
            self._refuse_a_mix(rows.iloc[start:], times[start:])
        if shuffled:
            raise InputError(
                f"the rows are not in the order of {self._time!r}, so a backtest would learn from the "
                "future: sort them"
            )

    def _judge_the_start(self, rows: pd.DataFrame, times: np.ndarray) -> bool:
        """Find out which way time runs. Returns whether it runs in neither."""
        keys = np.zeros(len(rows)) if self._key is None else rows[self._key].to_numpy()
        self.newest_first = is_newest_first(times, keys)
        steps = pd.Series(times).groupby(keys, sort=False).diff().dropna()
        if self.newest_first:
            self.remarks.append("The newest row came first: the rows were taken from their end.")
        return not self.newest_first and (steps < pd.Timedelta(0)).mean() > _SHUFFLED

    def _refuse_a_mix(self, rows: pd.DataFrame, times: np.ndarray) -> None:
        suspects = {str(n): n for n in rows.columns if n not in self._meant and may_name_series(str(n))}
        cells = {text: _codes(rows[name]) for text, name in suspects.items()}
        keys = None if self._key is None else _codes(rows[self._key])
        if not (found := [suspects[text] for text in naming_columns(times, cells, keys)]):
            return
        names = found if self._key is None else [self._key, *found]
        advice = (
            "Join these columns into one, and give that as key" if names[1:] else f"Give key={names[0]!r}"
        )
        raise InputError(
            f"the rows hold several series, told apart by {listed(names)}. {advice}. "
            f"If they are one series, name {listed(found)} in inputs"
        )


def _codes(column: pd.Series) -> pa.Array:
    return pa.array(pd.factorize(column.astype(str))[0])
