"""`DensityEstimator`: the predictive distribution of each row of a drifting stream."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine import stages
from ..engine.density import DensityMachine, DensityOutputs
from ..table import Table
from ..threads import locked
from .base import Event, Row
from .batch import INCIDENTS, Batch, Outputs
from .continuous import Continuous, sums_of
from .distribution import Distribution
from .result import Result


class DensityEstimator(Continuous):
    """The joint distribution of a row's numbers, given the rows before it.

    Text columns are categories, which are conditioned on like `inputs`.

    >>> import numpy as np
    >>> model = DensityEstimator()
    >>> for value in np.random.default_rng(0).normal(10, 1, 500):
    ...     _ = model.learn_one({"level": value})
    >>> round(model.predict_dist_one()["level"].median())
    10
    >>> model.score_one({"level": 10.5}) < 1 < 4 < model.score_one({"level": 20})
    True
    """

    _machine_class = DensityMachine

    @property
    @locked
    def columns(self) -> list[Any]:
        """The modelled columns, in the order of the chain rule."""
        return self._watched()

    @locked
    def log_prob_one(self, x: Row) -> float:
        """The log density of the values in `x`, in nats and in their own units; NaN if there are none."""
        return self._predict(x, stages.SCORE).log_density()

    @locked
    def score_one(self, x: Row) -> float:
        """-log₁₀ of the probability of a row as surprising as `x`: 3 is one in a thousand, on any stream."""
        return self._predict(x, stages.SCORE).score()

    @locked
    def explain_one(self, x: Row) -> dict[Any, float]:
        """Each column's share of `score_one`. The shares add up to it."""
        machine = self._predict(x, stages.SCORE)
        surprises, score = machine.surprises(), machine.score()
        shares = (score * surprises / max(np.nansum(surprises), 1e-300)).tolist()
        names = (machine.plan.slots[slot].name for slot in machine.plan.modelled)
        return {name: share for name, share in zip(names, shares, strict=True) if share == share}

    @locked
    def predict_dist_one(self, x: Row | None = None) -> Distribution:
        """The distribution of the next row. `x` gives its inputs and its time, if there are any."""
        return Distribution(self._predict({} if x is None else x))

    @locked
    def learn_one(self, x: Row) -> list[Event]:
        """Learn one row, and return the events that it raises."""
        machine, observe = self._to_learn(x)
        machine.step(observe | stages.LABEL)
        return self._collect()

    @locked
    def run(self, frame: Any, *, intervals: bool = True) -> Result:
        """Predict, then learn, each row in turn.

        Args:
            frame: A DataFrame, an array or a list of dicts.
            intervals: Whether to give each column's median and 90% interval. They take most of the time.
        """
        return self._run(*self._split(frame, None), intervals=intervals)

    def _read(self, frame: Table, y: None, intervals: bool = True) -> Batch:
        return self._batch(self._encode(frame), stages.STEP | stages.INTERVALS * bool(intervals))

    @staticmethod
    def _outputs(names: Sequence[Any], row: np.ndarray, batch: Batch, out: np.ndarray) -> Outputs:
        found, intervals = DensityOutputs.of(out), batch.todo & stages.INTERVALS
        columns: dict[Any, np.ndarray] = {
            "row": row,
            "log_density": found.log_density,
            "observed": found.observed.astype(np.int64),
            "score": found.score,
            INCIDENTS: found.incident_score,
        }
        shown = {"median": found.median, "lower": found.lower, "upper": found.upper} if intervals else {}
        shown["score"] = found.surprise
        for j, column in enumerate(names):
            columns |= {f"{column}_{name}": table[:, j] for name, table in shown.items()}
        return Outputs(columns, sums_of(row, batch, found), found.pit if intervals else None, names)
