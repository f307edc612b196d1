"""Which series are tested, and from where. An origin is the number of rows learned before a forecast."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import InputError
from ...inference.checks import whole
from .baselines import LEAST_ERRORS

MOST_STEPS = 10_000  # The baselines go through the past once for each step.
# A forecast takes as long as learning a thousand rows or so, and these keep a default backtest short.
ORIGINS = 100  # Of one series.
SHARED_ORIGINS = 300  # Of all keys together, though each has at least one.
MOST_KEYS = 500
# Those three shrink in proportion for a forecast of more values (steps times columns), down to this share.
_CHEAP_VALUES, _LEAST_SHARE = 100, 0.2
_GOLDEN = (math.sqrt(5) - 1) / 2  # The fractions of its multiples keep step with no cycle.


@dataclass(frozen=True)
class Schedule:
    """What the user asked for. It looks at the series' lengths, and never at their values."""

    horizon: int
    origins: int | None = None
    every: int | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None or name == "horizon":
                object.__setattr__(self, name, whole(value, name, 1))
        if self.horizon > MOST_STEPS:
            raise InputError(f"a horizon of {self.horizon:,} steps is past the limit of {MOST_STEPS:,}")

    @property
    def least_history(self) -> int:
        """With less, the baselines have too few past errors at the last step to give quantiles."""
        return self.horizon + LEAST_ERRORS

    @property
    def least_rows(self) -> int:
        return self.least_history + self.horizon

    def lay(self, lengths: Mapping[Any, int], columns: int = 1) -> dict[Any, Sequence[int]]:
        """The origins of each series that is tested, in order."""
        keys = [key for key, rows in lengths.items() if rows >= self.least_rows]
        if not keys:
            raise self._too_short(lengths)
        if self.every:
            return {key: self._regular(lengths[key], self.every) for key in keys}
        share = min(max(_CHEAP_VALUES / (self.horizon * columns), _LEAST_SHARE), 1)
        if self.origins is None and len(keys) > (most := round(share * MOST_KEYS)):
            keys = [keys[i * len(keys) // most] for i in range(most)]
        count = self.origins or max(round(share * min(SHARED_ORIGINS / len(keys), ORIGINS)), 1)
        return {key: self._spread(lengths[key], count, i * count) for i, key in enumerate(keys)}

    def _first(self, rows: int) -> int:
        """The first half is only learned: a young model says little about the one that will be used."""
        return max(rows // 2, self.least_history)

    def _regular(self, rows: int, every: int) -> range:
        first = self.least_history if self.origins else self._first(rows)
        return range(rows - self.horizon, first - 1, -every)[: self.origins][::-1]

    def _spread(self, rows: int, count: int, turn: int) -> list[int]:
        """One in each of `count` equal stretches, at a place within it that differs from one to the next."""
        last = rows - self.horizon
        room = last - self._first(rows) + 1
        edges = np.linspace(0, room, min(count, room) + 1).astype(int)
        within = (turn + np.arange(len(edges) - 1)) * _GOLDEN % 1
        return (last - edges[:-1] - (within * np.diff(edges)).astype(int))[::-1].tolist()

    def _too_short(self, lengths: Mapping[Any, int]) -> InputError:
        rows = max(lengths.values())
        has = f"the longest series has {rows:,}" if len(lengths) > 1 else f"there are {rows:,}"
        fits = (rows - LEAST_ERRORS) // 2
        needs = f"a horizon of {self.horizon:,} needs {self.least_rows:,} rows"
        advice = f". Give more rows, or a horizon of at most {fits:,}" if fits > 0 else ""
        return InputError(f"too little history for a backtest: {needs}, and {has}{advice}")
