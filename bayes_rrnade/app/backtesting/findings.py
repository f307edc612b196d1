"""What people are told of a backtest, in the terminal and on the page alike."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from ..io.notes import listed
from .tally import Tally
from .verdict import Judge

_MOST_BANDS = 12


class Findings(NamedTuple):
    scope: str
    verdict: list[str]
    notes: list[str]
    methods: tuple[str, ...]
    bands: dict[str, np.ndarray]  # The sums of the first step, of a few ranges of steps, and of all.
    keys: dict[Any, np.ndarray]

    @classmethod
    def of(cls, tally: Tally, rows: int, remarks: Sequence[str]) -> "Findings":
        keys: dict[Any, Any] = {
            key: sum(own.values()) for key, own in tally.blocks.items() if own and key is not None
        }
        scope, notes = _scope(tally, rows, len(keys)), [*remarks, *_notes(tally)]
        return cls(scope, Judge(tally).verdict(), notes, tally.methods, _bands(tally.steps), keys)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _scope(tally: Tally, rows: int, keys: int) -> str:
    whose = f" of {keys:,} series" if keys else ""
    season = f", with a season of {tally.season:,} steps" if tally.season else ""
    forecasts, steps = _count(tally.seasons.total(), "forecast"), _count(tally.horizon, "step")
    return f"{forecasts}{whose}, {steps} ahead, in {rows:,} rows{season}"


def _notes(tally: Tally) -> list[str]:
    notes = []
    if tally.known:
        notes.append(f"The model was given the true {listed(list(tally.known))} of the steps ahead.")
    if not tally.season:
        notes.append("Seasonal naive is left out: no season is known, or the rows are too few for it.")
    elif short := tally.seasons[1]:
        notes.append(f"At {short:,} of the origins seasonal naive had no season, and was the last value.")
    if tally.passed_over:
        notes.append(
            f"Nothing could be scored from {tally.passed_over:,} of the origins: the values before them "
            "never changed, or those after them are missing or lie beyond a long gap."
        )
    return notes


def _bands(steps: np.ndarray) -> dict[str, np.ndarray]:
    width = -(-len(steps) // _MOST_BANDS)
    edges = sorted({0, 1, *range(width, len(steps), width), len(steps)})
    bands = {
        f"{start + 1}-{end}" if end > start + 1 else str(end): steps[start:end].sum(axis=0)
        for start, end in pairwise(edges)
    }
    return bands | ({"all": steps.sum(axis=0)} if len(steps) > 1 else {})
