"""Several series in one table: rows go over the same times again, and a column tells them apart."""

from collections.abc import Iterable, Mapping
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa

from .block import as_text

_MIXED = 0.2  # The share of rows that come no later than an earlier one. Two series make it a half.
_FEWEST_MIXED = 3
_LEFT_OVER = 0.02  # Of those, the share that may stay so within the series, such as rows sent twice.
_FEWEST_ROWS = 2  # In a series, on average.
_FULL, _CHANCE = 0.9, 1e-4  # See `_is_no_chance`.
_MOST_PAIRED = 8  # Columns that are tried two at a time.


def repeats(times: np.ndarray, series: np.ndarray | None = None) -> int:
    """The rows that do not get beyond an earlier one of their series, whichever way time runs."""
    ranks = np.unique(times, return_inverse=True)[1]
    series = np.zeros(len(times), np.int64) if series is None else series.astype(np.int64)
    order = np.argsort(series, kind="stable")
    ways = ((series * len(times) + way * ranks)[order] for way in (1, -1))
    return min(int(np.sum(way[1:] <= np.maximum.accumulate(way)[:-1])) for way in ways)


def naming_columns(
    times: np.ndarray, cells: Mapping[str, pa.Array], keys: pa.Array | None = None, at_once: bool = False
) -> list[str]:
    """The one or two of `cells` that name the series mixed in these rows, beyond any `keys`; else none.

    With `at_once`, parts that follow one another once they are sorted, or fill one grid, are one series.
    """
    timed = ~np.isnat(times)
    times = times[timed]
    known = np.zeros(len(times), np.int64) if keys is None else _codes(keys)[timed]
    mixed = repeats(times, known)
    if mixed < max(_MIXED * len(times), _FEWEST_MIXED):
        return []
    if at_once and _fill_a_grid(times, known):
        return []
    # There are about as many series as rows at one time, or as turns of time. A measurement has more values.
    steps = np.diff(times).astype(np.int64)
    turns = min(np.sum(steps < 0), np.sum(steps > 0))
    most = min(2 * max(np.unique(times, return_counts=True)[1].max(), turns + 1), len(times) // _FEWEST_ROWS)
    codes = {name: _codes(column)[timed] for name, column in cells.items()}
    few = sorted((name for name in codes if 0 < codes[name].max() < most), key=lambda name: codes[name].max())
    for names in [*combinations(few, 1), *combinations(few[:_MOST_PAIRED], 2)]:
        series = _together([known, *(codes[name] for name in names)])
        if series.max() >= most or repeats(times, series) > _LEFT_OVER * mixed:
            continue
        switches = np.count_nonzero(np.diff(series[np.lexsort((series, times, known))]))
        if (not at_once or switches > 2 * series.max()) and _is_no_chance(times, series, known, mixed):
            return list(names)
    return []


def _fill_a_grid(times: np.ndarray, known: np.ndarray) -> bool:
    order = np.lexsort((times, known))
    steps = np.diff(times[order]).astype(np.int64)[np.diff(known[order]) == 0]
    return bool(np.median(steps) > 0 and np.mean(steps == np.median(steps)) >= _FULL)


def _is_no_chance(times: np.ndarray, series: np.ndarray, known: np.ndarray, mixed: int) -> bool:
    """Whether equal times are not just events of random kinds, of which two of a kind have yet to meet."""
    ranks = np.unique(times, return_inverse=True)[1]
    together = np.bincount(_together([known, ranks]))
    pairs = np.sum(together * (together - 1)) / 2
    spans = pd.Series(ranks).groupby(series).agg(["min", "max"])
    full = len(times) >= _FULL * np.sum(spans["max"] - spans["min"] + 1)  # No series misses a time.
    alike = np.sum(np.bincount(series) ** 2) / np.sum(np.bincount(known) ** 2)
    return bool(full or pairs < mixed / 2 or (1 - alike) ** pairs < _CHANCE)


def _codes(cells: pa.Array) -> np.ndarray:
    if pa.types.is_integer(cells.type) and not cells.null_count:
        return pd.factorize(cells.to_numpy())[0]
    return as_text(cells).dictionary_encode().indices.to_numpy().astype(np.int64)


def _together(codes: Iterable[np.ndarray]) -> np.ndarray:
    joint, *others = codes
    for more in others:
        joint = pd.factorize(joint * (more.max() + 1) + more)[0]
    return joint
