"""One series' way through a backtest. Its model stays a horizon behind the rows that have come."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...estimators import values
from ...estimators.density import DensityEstimator
from ...estimators.regressor import Regressor
from .baselines import LEVELS, Guess, Past
from .spool import joined

MODEL, LAST, SEASONAL = METHODS = "model", "last value", "seasonal naive"
KEPT_ROWS = 4096  # For the baselines and the scale, besides two horizons and two seasons.
_STEP_ROWS = 4096  # Learned in one call: enough to hide its cost, and few enough for a progress bar.


@dataclass(frozen=True)
class Task:
    horizon: int
    target: Any
    season: int | None
    settings: dict[str, Any]

    def model(self) -> Any:
        return (DensityEstimator if self.target is None else Regressor)(**self.settings)


@dataclass(frozen=True)
class Trial:
    """The forecasts from one origin, and what came."""

    origin: int
    times: np.ndarray  # Of the past and of the steps, in seconds; NaN without a clock.
    columns: list[Any]
    known: list[Any]  # The inputs of the steps ahead that the model was given.
    season: int  # 1 if there is none, or if the past is too short for it.
    past: np.ndarray  # [rows, columns]
    scale: np.ndarray  # [columns]
    actual: np.ndarray  # [steps, columns]
    guesses: dict[str, Guess]


class Series:
    def __init__(self, task: Task, origins: Sequence[int], advance: Callable[[int], None]) -> None:
        """`advance` is told of each number of rows learned."""
        self._task, self._model, self._advance = task, task.model()._trust_names(), advance
        self._origins, self._time = iter(origins), self._model.settings.time
        self._season = task.season or self._model.settings.period
        self._next = next(self._origins, None)
        self._waiting: list[pd.DataFrame] = []
        self._come = 0
        self._kept = pd.DataFrame()  # The latest rows learned.
        self._seen: set[Any] = set()  # The columns that have had a value.

    @property
    def finished(self) -> bool:
        return self._next is None

    def add(self, rows: pd.DataFrame) -> Iterator[Trial | None]:
        """The trials that these rows complete: None for an origin from which nothing can be scored."""
        self._waiting.append(rows)
        self._come += len(rows)
        while self._next is not None and self._come >= self._next + self._task.horizon:
            self._learn_up_to(self._next)
            yield self._trial(self._waiting[0].iloc[: self._task.horizon])
            self._next = next(self._origins, None)
        if self._next is not None and self._come - self._model.rows_seen > _STEP_ROWS + self._task.horizon:
            self._learn_up_to(min(self._next, self._come))

    def _learn_up_to(self, end: int) -> None:
        waiting = joined(self._waiting)
        count, target = end - self._model.rows_seen, self._task.target
        rows, self._waiting = waiting.iloc[:count], [waiting.iloc[count:].copy()]
        for start in range(0, count, _STEP_ROWS):
            piece = rows.iloc[start : start + _STEP_ROWS]
            self._model.run(piece, intervals=False) if target is None else self._model.run(piece, target)
            self._advance(len(piece))
        self._seen |= {name for name, column in rows.items() if self._has_value(name, column)}
        keep = KEPT_ROWS + 2 * (self._task.horizon + (self._season or 0))
        self._kept = joined([self._kept, self._numbers(rows.tail(keep))]).tail(keep)

    def _has_value(self, name: Any, column: pd.Series) -> bool:
        """Whether the model has taken the column up. It refuses to be given any other."""
        if name in self._seen or name == self._time:
            return True
        if name in self._model.settings.categories:
            return not all(map(values.is_missing, column))
        return any(map(values.is_word, column)) or not np.isnan(values.numbers(column, name)[0]).all()

    @property
    def _columns(self) -> list[Any]:
        return self._model.columns if self._task.target is None else [self._task.target]

    def _numbers(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The modelled columns and the time, read as the model reads them."""
        found = {name: values.numbers(rows[name], name)[0] for name in self._columns if name in rows}
        if self._time in rows:
            found[self._time] = values.times(rows[self._time], self._time)
        return pd.DataFrame(found, pd.RangeIndex(len(rows)))

    def _trial(self, ahead: pd.DataFrame) -> Trial | None:
        columns, horizon = self._columns, self._task.horizon
        before, after = (
            rows.reindex(columns=[*columns, self._time]).to_numpy(float)
            for rows in (self._kept, self._numbers(ahead))
        )
        try:
            past = Past(before[:, :-1], before[:, -1], after[:, -1])
        except InputError:  # The steps ahead lie beyond a gap that no forecast can cross.
            return None
        season = self._season or past.cycle or 1
        season = season if past.holds(season) else 1
        if np.isnan(after[:, :-1] + (scale := past.scale(season))).all():
            return None
        known = [name for name in ahead.columns if name in self._seen and name not in columns]
        paths = self._model.forecast(horizon, ahead[known] if known else None).paths
        deciles = np.quantile(paths, LEVELS, axis=0, method="weibull")
        guesses = {MODEL: Guess(deciles[len(LEVELS) // 2], deciles), LAST: past.repeat(1)}
        guesses[SEASONAL] = past.repeat(season) if season > 1 else guesses[LAST]
        inputs, origin = [name for name in known if name != self._time], self._model.rows_seen
        times = np.append(before[:, -1], after[:, -1])
        return Trial(origin, times, columns, inputs, season, before[:, :-1], scale, after[:, :-1], guesses)
