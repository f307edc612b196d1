"""ρ over time, as one table of bounded size."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .base import Info

if TYPE_CHECKING:
    import pandas as pd

LIMIT = 2048  # steps kept


class History(NamedTuple):
    """The latest steps of a policy. It is immutable: `add` returns a new one."""

    rows: np.ndarray = np.empty(0, np.int64)  # each batch's last row, from 0, (T,)
    values: np.ndarray = np.empty((0, 3, 0))  # mean, lower and upper ρ per row, (T, 3, G)

    def add(self, row: int, info: Info) -> "History":
        latest = np.array([[info.mean, info.lower, info.upper]])
        values = np.concatenate([self.values[1 - LIMIT :], latest]) if len(self.rows) else latest
        return History(np.append(self.rows[1 - LIMIT :], row), values)

    def frame(self, parts: Sequence[str]) -> "pd.DataFrame":
        """Columns row, part, mean, lower, upper (ρ per row, with a 90% interval) and memory (in rows)."""
        import pandas as pd

        mean, lower, upper = (self.values[:, i].flatten() for i in range(3))
        return pd.DataFrame(
            {
                "row": np.repeat(self.rows, len(parts)),
                "part": pd.Series(list(parts) * len(self.rows), dtype=str),
                "mean": mean,
                "lower": lower,
                "upper": upper,
                "memory": Info(mean, mean, lower, upper).memory,
            }
        )
