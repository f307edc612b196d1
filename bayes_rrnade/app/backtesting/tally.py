"""The scores of a backtest, as sums that do not grow with the rows."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .baselines import LEVELS, Guess
from .series import LAST, METHODS, MODEL, Trial

FIGURES = "mase", "quantile_loss", "coverage_80"
MASE, LOSS, COVERAGE, VALUES = range(4)  # Along the last axis of all sums. The one before it is `METHODS`.
_MOST_BLOCKS = 20  # Of a series. One method can stay ahead for long, and short blocks would hide that.
_SHOWN_ROWS = 48, 600  # The least and the most rows before an example's origin.


class Example(NamedTuple):
    """One column's forecasts from one origin."""

    key: Any
    column: Any
    origin: int
    time: float
    mase: float
    past: np.ndarray
    actual: np.ndarray
    guesses: dict[str, Guess]
    times: np.ndarray = np.empty(0)  # Of `past` and `actual`.


def _scores(trial: Trial) -> np.ndarray:
    """[steps, columns, methods, sums]. A value counts for all methods or for none."""
    lines = []
    for guess in map(trial.guesses.__getitem__, METHODS):
        short, levels = trial.actual - guess.quantiles, LEVELS[:, None, None]
        loss = 2 * (short * (levels - (short < 0))).mean(axis=0)
        inside = (short[0] >= 0) & (short[-1] <= 0)
        error = np.abs(trial.actual - guess.point)
        lines.append(np.stack([error / trial.scale, loss / trial.scale, inside, np.ones_like(loss)], axis=-1))
    scores = np.stack(lines, axis=2)
    # Only the baselines decide what can be scored: a model must not escape by a forecast that is no number.
    scorable = np.isfinite(scores[:, :, METHODS.index(LAST) :]).all(axis=(2, 3), keepdims=True)
    return np.where(scorable, scores, 0)


def means(sums: np.ndarray) -> np.ndarray:
    """`FIGURES` along the last axis; NaN where nothing was scored."""
    return sums[..., :VALUES] / np.where(sums[..., VALUES:] > 0, sums[..., VALUES:], np.nan)


def _no_sums() -> np.ndarray:
    return np.zeros((len(METHODS), VALUES + 1))


class Tally:
    block_times: dict[int, float] = {}  # Without keys, the time of each block's first origin.
    stretches: dict[int, np.ndarray] = {}  # Blocks of all keys together, since those may move together.

    def __init__(self, horizon: int, origins: Mapping[Any, Sequence[int]]) -> None:
        self.horizon, self._origins = horizon, origins
        self.steps = np.tile(_no_sums(), (horizon, 1, 1))
        self.columns: dict[Any, np.ndarray] = defaultdict(_no_sums)
        # By key, and then by the first row of a stretch of origins. Only neighbours share scored values.
        self.blocks: dict[Any, dict[int, np.ndarray]] = {key: defaultdict(_no_sums) for key in origins}
        self.block_times, self.stretches = {}, defaultdict(_no_sums)
        self._ends = min(own[0] for own in origins.values()), max(own[-1] for own in origins.values())
        self.seasons: Counter[int] = Counter()  # Origins, by their season.
        self.known: dict[Any, None] = {}
        self.passed_over = 0  # Origins from which nothing could be scored.
        self.latest: list[Example] = []  # Of the first key.
        self.worst: Example | None = None

    @property
    def total(self) -> np.ndarray:
        return self.steps.sum(axis=0)

    @property
    def season(self) -> int | None:
        """The usual one."""
        return next((season for season, _ in self.seasons.most_common() if season > 1), None)

    @property
    def methods(self) -> tuple[str, ...]:
        """Without a season, seasonal naive is the last value again."""
        return METHODS if self.season else METHODS[:-1]

    def add(self, key: Any, trial: Trial | None) -> None:
        if trial is None or not (scores := _scores(trial)).any():
            self.passed_over += 1
            return
        self.steps += scores.sum(axis=1)
        block = self._block(self._origins[key], trial.origin)
        self.blocks[key][block] += scores.sum(axis=(0, 1))
        self.stretches[self._block(self._ends, trial.origin)] += scores.sum(axis=(0, 1))
        if key is None:
            self.block_times.setdefault(block, trial.times[-self.horizon - 1])
        self.seasons[trial.season] += 1
        self.known |= dict.fromkeys(trial.known)
        examples = []
        for j, sums in enumerate(scores.sum(axis=0)):
            self.columns[trial.columns[j]] += sums
            if sums.any():
                examples.append(self._example(key, trial, j, means(sums)[METHODS.index(MODEL), MASE]))
        if not self.latest or self.latest[0].key == key:
            self.latest = examples
        self.worst = max([*examples, self.worst or examples[0]], key=lambda example: example.mase)

    def _block(self, origins: Sequence[int], origin: int) -> int:
        first, last = origins[0], origins[-1]
        length = max(self.horizon, (last - first) // _MOST_BLOCKS + 1)
        return origin - (origin - first) % length

    def _example(self, key: Any, trial: Trial, j: int, mase: float) -> Example:
        past = trial.past[-np.clip(2 * self.horizon, *_SHOWN_ROWS) :, j].copy()
        guesses = {name: Guess(g.point[:, j], g.quantiles[:, :, j]) for name, g in trial.guesses.items()}
        times = trial.times[-len(past) - self.horizon :].copy()
        origin = trial.origin, times[len(past) - 1]
        return Example(key, trial.columns[j], *origin, mase, past, trial.actual[:, j], guesses, times)
