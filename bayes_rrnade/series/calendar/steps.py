"""The usual gap between the latest rows, and since when it has held."""

import numpy as np

from ..steps import AGREEING, ALIKE, LATEST, is_step
from .units import DAY, HOUR, MINUTE, SECOND, middle

RECENT = 64  # Gaps from which a step is judged.
_FEWEST_BEFORE = 3  # Fewer odd gaps at the start are rows that are missing.
_ODD_BEFORE = 0.8  # The share of odd gaps that marks another step. Rows missing at random seldom leave more.
_ROUND_STEPS = np.array(
    [n * 10**power for power in range(6) for n in (1, 2, 5)]
    + [n * unit for unit in (SECOND, MINUTE) for n in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)]
    + [n * HOUR for n in (1, 2, 3, 4, 6, 8, 12)]
    + [n * DAY for n in (1, 2, 3, 7, 14, 28)]
)


def alike(gaps: np.ndarray, gap: np.ndarray | int) -> np.ndarray:
    return (gaps < gap * ALIKE) & (gaps * ALIKE > gap)


def usual_gap(gaps: np.ndarray) -> int:
    latest = middle(gaps[-LATEST:])
    return latest if is_step(latest, gaps[-LATEST:]) else middle(_commonest(gaps[-RECENT:]))


def _commonest(gaps: np.ndarray) -> np.ndarray:
    """The largest group of gaps that are alike; of two, the shorter."""
    gaps = np.sort(gaps)
    groups = alike(gaps, gaps[:, None])
    return gaps[groups[groups.sum(axis=1).argmax()]]


def last_change(gaps: np.ndarray, usual: int) -> int:
    """How many of the first gaps are from before the step became `usual`."""
    odd = np.cumsum(~alike(gaps, usual))
    before = int(np.argmax(2 * odd - np.arange(len(gaps)))) + 1
    odd_since = odd[-1] - odd[before - 1]
    holds = len(gaps) - before - odd_since >= max(AGREEING, 2 * odd_since)
    return before if holds and before >= _FEWEST_BEFORE and odd[before - 1] >= _ODD_BEFORE * before else 0


def round_step(gap: int) -> int:
    """The step that a person would have set, if jitter made `gap` of it."""
    return int(_ROUND_STEPS[np.abs(np.log(_ROUND_STEPS / gap)).argmin()])
