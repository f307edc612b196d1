"""Series of any length, kept as a bounded number of bins."""

from collections.abc import Hashable, Mapping

import numpy as np

_SUM, _COUNT, _LOW, _HIGH = range(4)
_COMBINE = np.add, np.add, np.fmin, np.fmax
_EMPTY = np.array([0, 0, np.nan, np.nan])[:, None, None]


class Bins:
    """The sum, count, minimum and maximum of named series, in bins whose width doubles when they run out.

    Bin i holds the positions from i·width up to (i+1)·width, however the values were handed over.

    >>> bins = Bins(most=2)
    >>> bins.add(np.arange(4), {"x": np.array([1.0, 3.0, np.nan, 8.0])})
    >>> bins.width, bins.mean("x"), bins.low("x")
    (2, array([2., 8.]), array([1., 8.]))
    """

    def __init__(self, most: int = 512, width: int = 1) -> None:
        """`most` must be even."""
        self.width, self.end = width, 0  # `end` is one past the last position.
        self.names: dict[Hashable, int] = {}
        self._table = np.tile(_EMPTY, (1, most, 0))  # [statistics, bins, series]

    def add(self, positions: np.ndarray, series: Mapping[Hashable, np.ndarray]) -> None:
        """Take values at ascending `positions`. Those that are not finite are left out."""
        if not len(positions):
            return
        self.end = max(self.end, int(positions[-1]) + 1)
        while self.end > self.width * self._table.shape[1]:
            self._widen()
        columns = [self.names.setdefault(name, len(self.names)) for name in series]
        if new := len(self.names) - self._table.shape[2]:
            self._table = np.dstack([self._table, np.tile(_EMPTY, (1, self._table.shape[1], new))])
        if not columns:
            return
        values = np.array(list(series.values()), float).T
        seen = np.isfinite(values)
        bins, starts = np.unique(positions // self.width, return_index=True)
        parts = np.where(seen, values, 0), seen.astype(float), *[np.where(seen, values, np.nan)] * 2
        place = np.ix_(bins, np.array(columns))
        for table, combine, part in zip(self._table, _COMBINE, parts, strict=True):
            table[place] = combine(table[place], combine.reduceat(part, starts))

    def _widen(self) -> None:
        for table, combine, empty in zip(self._table, _COMBINE, _EMPTY, strict=True):
            table[: len(table) // 2] = combine(table[::2], table[1::2])
            table[len(table) // 2 :] = empty
        self.width *= 2

    def __len__(self) -> int:
        return -(-self.end // self.width)

    def joining(self, most: int, least_rows: int = 1) -> int:
        """How many bins to `join` so that there are at most `most`, of `least_rows` rows or more."""
        return max(-(-len(self) // most), -(-least_rows // self.width), 1)

    def edges(self, join: int = 1) -> np.ndarray:
        return np.append(np.arange(0, self.end, self.width * join), self.end)

    def centres(self, join: int = 1) -> np.ndarray:
        edges = self.edges(join)
        return (edges[:-1] + edges[1:] - 1) / 2

    def _get(self, statistic: int, name: Hashable, join: int) -> np.ndarray:
        values = self._table[statistic, : len(self), self.names[name]]
        return _COMBINE[statistic].reduceat(values, np.arange(0, len(values), join))

    def sum(self, name: Hashable, join: int = 1) -> np.ndarray:
        return self._get(_SUM, name, join)

    def count(self, name: Hashable, join: int = 1) -> np.ndarray:
        return self._get(_COUNT, name, join)

    def low(self, name: Hashable, join: int = 1) -> np.ndarray:
        return self._get(_LOW, name, join)

    def high(self, name: Hashable, join: int = 1) -> np.ndarray:
        return self._get(_HIGH, name, join)

    def mean(self, name: Hashable, join: int = 1) -> np.ndarray:
        count = self.count(name, join)
        return self.sum(name, join) / np.where(count > 0, count, np.nan)

    def overall(self, name: Hashable) -> float:
        """The mean of the whole series; NaN if it has no values."""
        return float(self.mean(name, len(self))[0])
