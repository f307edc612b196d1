"""What can be had without a model: the baselines that any method should beat."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ..report.outcomes import Band, labels_of
from .predictions import Predictions

_KEEP = 0.99  # Of the mean step, from one value to the next.
_FLOOR = 0.4  # Of the smallest step so far: without it, repeated values would buy any density.
_MEAN_SIZE, _Q95 = 2 * math.sqrt(3) / math.pi, 2.3533634348018233  # E|t| and the 95% point of Student's t₃.


class _LastValue:
    """One column: Student's t₃ around its last value, as wide as its recent steps."""

    def __init__(self) -> None:
        self._last, self._smallest = math.nan, math.inf
        self._sums = np.zeros(2)  # Of the steps and of their weights, discounted.

    def run(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centre and the scale before each of the `values`, none of which is missing."""
        last = np.append(self._last, values)
        steps = np.abs(np.diff(last))
        terms = np.vstack([self._sums, np.column_stack([np.nan_to_num(steps), ~np.isnan(steps)])])
        sums = pd.DataFrame(terms).ewm(alpha=1 - _KEEP, adjust=False).mean().to_numpy().T
        smallest = np.minimum.accumulate(np.append(self._smallest, np.where(steps > 0, steps, np.inf)))
        self._last, self._smallest, self._sums = last[-1], smallest[-1], sums[:, -1].copy()
        scale = np.maximum(sums[0] / np.maximum(sums[1], 1e-300) / _MEAN_SIZE, _FLOOR * smallest)
        return np.nan_to_num(last[:-1]), np.where(np.isfinite(scale), scale, 1)[:-1]


class LastValues:
    description = "each column's last value"

    def __init__(self) -> None:
        self._columns: defaultdict[Any, _LastValue] = defaultdict(_LastValue)

    def run(self, columns: Mapping[Any, np.ndarray], rows: int) -> Predictions:
        total, scored, bands = np.zeros(rows), np.zeros(rows, bool), {}
        for name, actual in columns.items():
            seen, (centre, scale) = ~np.isnan(actual), np.full((2, rows), np.nan)
            if seen.any():
                centre[seen], scale[seen] = self._columns[name].run(actual[seen])
            spread = np.hypot(1, (actual - centre) / scale / math.sqrt(3))
            total += np.nan_to_num(np.log(2 / (math.pi * math.sqrt(3) * scale)) - 4 * np.log(spread))
            scored |= seen
            bands[name] = Band(actual, centre, centre - _Q95 * scale, centre + _Q95 * scale)
        return Predictions(np.where(scored, total, np.nan), bands)


class LabelChain:
    """P(label | last label) by counting. It picks the last label if labels repeat, else the commonest."""

    description = "the labels before, no features"

    def __init__(self) -> None:
        self._last: Any = None
        self._known: set[Any] = set()
        self._pairs: Counter[tuple[Any, Any]] = Counter()
        self._after: Counter[Any] = Counter()
        self._likeliest: dict[Any, Any] = {}

    def run(self, labels: pd.Series, first_row: int) -> Predictions:
        codes, found = labels_of(labels)
        chance, right = np.full((2, len(codes)), np.nan)
        for t in np.flatnonzero(codes >= 0).tolist():
            chance[t], right[t] = self._step(found[codes[t]], first_row + t)
        return Predictions(np.log(chance), {}, right)

    def _step(self, label: Any, row: int) -> tuple[float, bool]:
        last, pairs = self._last, self._pairs
        guess = self._likeliest.get(last, last)
        if label in self._known:
            chance = (pairs[last, label] + 1 / len(self._known)) / (self._after[last] + 1)
        else:
            chance = 1 / (row + 2)  # As the classifier is scored on a class that is new to it.
        pairs[last, label] += 1
        self._after[last] += 1
        if pairs[last, label] >= pairs[last, guess]:
            self._likeliest[last] = label
        self._known.add(label)
        self._last = label
        return chance, guess == label
