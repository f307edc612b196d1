"""`select`: choose among settings by running them side by side on the start of a stream."""

import copy
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import pandas as pd

from ..errors import InputError
from ..frames import as_frame
from ..inference.checks import whole
from ..threads import threads_for
from .base import Estimator
from .supervised import Supervised

Model = TypeVar("Model", bound=Estimator)
_MOST_ROWS, _LEAST_ROWS = 1000, 20


@dataclass(frozen=True, eq=False)
class Selection(Generic[Model]):
    """The outcome of `select`.

    Attributes:
        model: A copy of the best candidate that has learned the first `rows` rows. Give it the rest.
        rows: How many rows served for the choice.
        scores: Each candidate's mean log score in nats a row, in the order given; higher is better.
            The winner's flatters it, since it was chosen for that score: judge it on later rows.
    """

    model: Model
    rows: int
    scores: pd.Series


def select(
    candidates: Iterable[Model], frame: Any, y: Any = None, *, rows: int | None = None
) -> Selection[Model]:
    """Run copies of the candidates in parallel on the first rows, and keep the one that predicts best.

    Each predicts, then learns, every row. The log scores of the second half are compared, so that a
    model's first guesses do not decide. A tie goes to the earlier candidate.

    >>> from bayes_rrnade import DensityEstimator
    >>> frame = pd.DataFrame({"level": np.random.default_rng(0).normal(size=3000).cumsum()})
    >>> choice = select([DensityEstimator(forgetting=rho) for rho in (0.5, 0.999)], frame)
    >>> choice.rows, choice.model.settings.forgetting.rho
    (300, 0.999)
    >>> result = choice.model.run(frame.iloc[choice.rows :])

    Args:
        candidates: Estimators of one kind. They do not change.
        frame: The stream, or its start: a DataFrame, an array or a list of dicts.
        y: For classifiers and regressors, the labels or the name of their column.
        rows: How many rows to use. The default is a tenth of `frame`, and at most 1,000.
    """
    models, frame = _copies(candidates), as_frame(frame)
    count = _count(rows, len(frame))
    start = _start(models[0], frame, y, count)
    for model in models:
        model._machine.load()  # Compile once, not in every thread
    threads = min(threads_for(model.settings.engine) for model in models)
    with ThreadPoolExecutor(threads) as pool:
        scores = list(pool.map(lambda model: _score(model, *start), models))
    if len({frozenset(model._watched()) for model in models}) > 1:
        raise InputError("the candidates model different columns, so their densities cannot be compared")
    if np.isnan(scores).all():
        raise InputError(f"there is nothing to score in rows {count // 2} to {count - 1}: all are missing")
    table = pd.Series(scores, [repr(model) for model in models], name="log_score")
    return Selection(models[int(np.nanargmax(scores))], count, table)


def _copies(candidates: Iterable[Model]) -> list[Model]:
    models = list(candidates) if isinstance(candidates, Iterable) else []
    if not models or not all(isinstance(model, Estimator) for model in models):
        raise InputError("candidates must be a list of estimators, such as [Classifier(hidden=4), ...]")
    if len({model._machine_class for model in models}) > 1:
        kinds = " and ".join(sorted({type(model).__name__ for model in models}))
        raise InputError(f"the candidates must be of one kind, not {kinds}")
    return [copy.deepcopy(model) for model in models]


def _count(rows: int | None, available: int) -> int:
    if rows is None:
        if available < 10 * _LEAST_ROWS:
            raise InputError(f"a tenth of {available} rows is too few to choose by: pass more, or rows=")
        return min(_MOST_ROWS, available // 10)
    if whole(rows, "rows", _LEAST_ROWS) > available:
        raise InputError(f"rows is {rows:,}, but there are only {available:,}")
    return int(rows)


def _start(model: Estimator, frame: pd.DataFrame, y: Any, count: int) -> tuple[pd.DataFrame, Any]:
    """The first rows, and their labels if there are any."""
    if isinstance(model, Supervised) != (y is not None):
        raise InputError(f"a {type(model).__name__} {'needs' if y is None else 'takes no'} y")
    if isinstance(model, Supervised):
        frame, y = model._split(frame, y)
        y = y.iloc[:count]
    return frame.iloc[:count], y


def _score(model: Any, frame: pd.DataFrame, y: Any) -> float:
    frame = frame.copy()  # pandas builds its indexes lazily, which is not safe across threads.
    rows = (model.run(frame, intervals=False) if y is None else model.run(frame, y)).rows
    log_score = rows["log_density"] if "log_density" in rows else -rows["log_loss"]
    return float(log_score.iloc[len(rows) // 2 :].mean())
