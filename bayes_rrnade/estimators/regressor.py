"""`Regressor`: the density model with one modelled column, and the rest of its row given."""

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..engine import stages
from ..engine.density import DensityOutputs, RegressionMachine
from ..engine.plan import MODELLED, Part
from ..settings import TARGET, Settings
from ..table import Table, Values
from ..threads import locked
from . import values
from .base import Event, Row
from .batch import INCIDENTS, Batch, Outputs, Run
from .continuous import Continuous, sums_of
from .distribution import Distribution, Marginal
from .result import Result
from .supervised import Supervised


class Regressor(Continuous, Supervised):
    """The distribution of a target, given the rest of its row and the rows before it.

    >>> import numpy as np
    >>> model, rng = Regressor(), np.random.default_rng(0)
    >>> for x in rng.normal(size=300):
    ...     _ = model.learn_one({"x": x}, 5 + 2 * x + rng.normal(0, 0.1))
    >>> round(model.predict_one({"x": 1.0}))
    7
    """

    _machine_class = RegressionMachine
    _defaults = {"hidden": 16, "encoder": 16}
    _own_parts = (Part(MODELLED, TARGET),)

    def _start(self, settings: Settings, parts: Sequence[Part]) -> None:
        super()._start(settings, parts)
        self._warned = False

    def _read_label(self, y: Any) -> float | None:
        target = values.number(y, TARGET)[0]
        return None if math.isnan(target) else target

    def _put_label(self, label: float) -> None:
        self._machine.put_label(label)

    def _keep_reports(self, stretches: Sequence[tuple[int, np.ndarray]], run: Run | None) -> None:
        if not self._warned and self._machine.fits_exactly():
            self._warned = True
            message = (
                "the target is an exact function of the other columns: is one of them a part or a copy of it?"
            )
            warnings.warn(message, stacklevel=5)
        super()._keep_reports(stretches, run)

    @locked
    def predict_dist_one(self, x: Row) -> Marginal:
        return Distribution(self._predict(x))[TARGET]

    @locked
    def predict_one(self, x: Row) -> float:
        """The median."""
        return self._predict(x, stages.INTERVALS).median()

    def _scored(self, x: Row, y: Any) -> RegressionMachine:
        return self._predict(x, stages.SCORE, values.number(y, TARGET)[0])

    @locked
    def log_prob_one(self, x: Row, y: Any) -> float:
        return self._scored(x, y).log_density()

    @locked
    def score_one(self, x: Row, y: Any) -> float:
        """-log₁₀ of the probability of a target as far out as `y`."""
        return self._scored(x, y).score()

    @locked
    def learn_one(self, x: Row, y: Any) -> list[Event]:
        """Learn one row, and return the events that it raises. With a missing `y`, only time passes."""
        (target, unreadable), (machine, observe) = values.number(y, TARGET), self._to_learn(x)
        self._unreadable += unreadable
        machine.put_label(target)
        machine.step(observe | stages.LABEL)
        return self._collect()

    @locked
    def run(self, frame: Any, y: Any, delay: int = 0, *, tickets: bool = False) -> Result:
        """Predict, then learn, each row in turn.

        Args:
            frame: A DataFrame, an array or a list of dicts.
            y: The targets in the rows' order, or the name of their column.
            delay: Learn each target only so many rows later.
            tickets: Whether a row with a missing target waits for `learn_label`. Its ticket is its `row`.
        """
        return self._run(*self._split(frame, y), delay=delay, tickets=tickets)

    def _read_labelled(self, frame: Table, y: Values) -> Batch:
        batch = self._batch(self._encode(frame), stages.STEP | stages.INTERVALS)
        batch.rows[:, RegressionMachine.label_at], unreadable = values.numbers(y, TARGET)
        return batch._replace(unreadable=batch.unreadable + unreadable)

    @staticmethod
    def _outputs(names: Sequence[Any], row: np.ndarray, batch: Batch, out: np.ndarray) -> Outputs:
        found = DensityOutputs.of(out)
        columns = {
            "row": row,
            "prediction": found.median.ravel(),
            "lower": found.lower.ravel(),
            "upper": found.upper.ravel(),
            "log_density": found.log_density,
            "score": found.score,
            "observed": (~np.isnan(batch.rows[:, RegressionMachine.label_at])).astype(np.int64),
            INCIDENTS: found.incident_score,
        }
        return Outputs(columns, sums_of(row, batch, found), found.pit, names)
