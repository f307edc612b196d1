"""Runs every method over the same rows, a chunk at a time, on all cores."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...estimators.classifier import Classifier
from ...estimators.density import DensityEstimator
from ...estimators.regressor import Regressor
from ...estimators.result import Result, Totals
from ...frames import to_pandas
from ...threads import threads_for
from ..report.bins import Bins
from ..report.outcomes import with_outcome
from ..report.ranking import LEARNED, SCORES
from ..report.recorder import Recorder
from .average import Average
from .methods import GRID, Method, methods
from .model_contest import BATCH, SCORE, ModelContest
from .naive import LabelChain, LastValues
from .outcome import Comparison
from .predictions import Predictions
from .verdict import rank

_FIRST_ROWS = 64  # Taken on one thread, since loading kernels and modules is not safe on several.
_CHUNK_SECONDS = 1.0  # Between two reports of progress, and until Ctrl-C is heard.
_CHUNK_CELLS = 200_000
_SCORES: dict[Any, tuple[str, ...]] = {
    DensityEstimator: ("mean_log_density",),
    Regressor: ("mean_log_density", "mae"),
    Classifier: ("log_loss", "accuracy"),
}


def compare(
    frame: Any,
    *,
    label: Any = None,
    target: Any = None,
    model: Callable[..., Any] | None = None,
    batch: int | None = None,
    score: str | None = None,
    grid: Iterable[float] = GRID,
    progress: Callable[[int], None] | None = None,
    **settings: Any,
) -> Comparison:
    """Find out on your own rows whether forgetting helps, and which kind.

    Args:
        frame: A DataFrame, an array or a list of dicts; or DataFrames one after another, for a stream that
            is too long to hold.
        label: To compare classifiers: the name of the labels' column, or the labels of a single frame.
        target: To compare regressors, likewise.
        model: To compare on your own Pyro model instead, under `StreamingSVI`. Its parameters name columns.
        batch: The rows in each of that model's batches; 32 by default.
        score: What to rank by: "mean_log_density", or for a target "mae"; for labels, "log_loss" (the
            default) or "accuracy".
        grid: The fixed ρs to try.
        progress: Called now and then with the number of rows done.
        settings: Those of the estimators, such as `time`, `inputs` and `seed`, for all the methods.
            With a `model`, those of `StreamingSVI`, such as `seed`, `plate` and `steps`.
    """
    if label is not None and target is not None:
        raise InputError("give a label or a target, not both")
    for name in ("forgetting", "trainer"):
        if name in settings:
            raise InputError(f"{name} cannot be set: the comparison tries every kind")
    progress = progress or (lambda rows: None)
    y, called = (target, "target") if label is None else (label, "label")
    if model is not None:
        if y is not None:
            raise InputError(f"{called} does not apply to your own model: it is scored on what it observes")
        if score not in (None, SCORE.name):
            raise InputError(f"score must be {SCORE.name} here, not {score!r}")
        own = ModelContest(model, BATCH if batch is None else batch, methods(grid), settings)
        own.run(frames_of(frame, None, "label")[0], progress)
        return own.finish()
    if batch is not None:
        raise InputError("batch applies only to your own model: give model too")
    kind = Classifier if label is not None else Regressor if target is not None else DensityEstimator
    if score is not None and score not in _SCORES[kind]:
        raise InputError(f"score must be {' or '.join(_SCORES[kind])} here, not {score!r}")
    frames, outcome = frames_of(frame, y, called)
    contest = _Contest(kind, outcome, score or _SCORES[kind][0], methods(grid), settings)
    contest.run(frames, progress)
    return contest.finish()


def frames_of(given: Any, y: Any, called: str) -> tuple[Iterable[Any], Any]:
    """Frames that hold the labels or targets, and the name of that column."""
    if isinstance(given, Iterator) or (isinstance(given, list | tuple) and given):
        rest = iter(given)
        first = to_pandas(next(rest, pd.DataFrame()))
        if not isinstance(first, pd.DataFrame):
            given = [first, *rest]
        elif y is None or isinstance(y, str | int):
            return map(_checked, chain([first], rest)), y
        else:
            raise InputError(f"with several frames, {called} must be the name of a column")
    frame, outcome = with_outcome(given, y, called)
    return [frame], outcome


def _checked(chunk: Any) -> pd.DataFrame:
    if not isinstance(chunk := to_pandas(chunk), pd.DataFrame):
        raise InputError(f"every chunk must be a DataFrame, not {type(chunk).__name__}")
    return chunk


class _Contest:
    def __init__(self, kind: Any, outcome: Any, score: str, entrants: list[Method], settings: Any) -> None:
        self._outcome, self._score, self._methods = outcome, SCORES[score], entrants
        self._models = {m.name: kind(m.forgetting, m.trainer, **settings) for m in entrants}
        for name in self._models.keys() - {LEARNED}:
            self._models[name]._trust_names()
        self._members = [m.name for m in entrants if m.rho is not None]
        self._average = Average(len(self._members))
        self._naive = LabelChain() if kind is Classifier else LastValues()
        self._recorder = Recorder("", outcome, self._models[LEARNED].settings.time)
        self._totals = dict.fromkeys([*self._models, "average", "naive"], Totals())
        self._series = Bins(2048)
        self._shown: set[Any] = set()  # The columns that have had a value.

    def run(self, frames: Iterable[Any], progress: Callable[[int], None]) -> None:
        step = _FIRST_ROWS
        with ThreadPoolExecutor(threads_for(self._models[LEARNED].settings.engine)) as pool:
            for frame in frames:
                while len(frame):
                    chunk, frame, began = frame.iloc[:step], frame.iloc[step:], time.perf_counter()
                    self._add(chunk, pool if self._recorder.rows >= _FIRST_ROWS else None)
                    progress(self._recorder.rows)
                    if len(chunk) == step:
                        wanted = step * min(_CHUNK_SECONDS / (time.perf_counter() - began), 8)
                        step = _FIRST_ROWS * 8 + int(min(wanted, _CHUNK_CELLS / (8 + chunk.shape[1])))

    def _add(self, frame: pd.DataFrame, pool: Executor | None) -> None:
        first, outcome = self._recorder.rows, self._outcome

        def play(model: Any) -> Result:
            return model.run(frame) if outcome is None else model.run(frame, outcome)

        results = dict(
            zip(self._models, (pool.map if pool else map)(play, self._models.values()), strict=True)
        )
        self._recorder.add(frame, results[LEARNED])
        predictions = {name: Predictions.of(frame, result, outcome) for name, result in results.items()}
        for name, result in results.items():
            self._totals[name] += result.totals
        derived = {
            "average": (partial(self._averaged, frame, results, predictions), self._members),
            "naive": (partial(self._naively, frame, predictions[LEARNED], first), []),
        }
        for name, (derive, needed) in derived.items():
            began = time.perf_counter()
            predictions[name] = derive()
            spent = sum(results[member].totals.sums["seconds"] for member in needed)
            counts = {"seconds": spent + time.perf_counter() - began}
            counts["unreadable_values"] = results[LEARNED].totals.sums["unreadable_values"]
            self._totals[name] += Totals(predictions[name].sums(first, self._shown) | counts)
        scores = {
            name: p.scores(first, self._shown)[self._score.name].ravel() for name, p in predictions.items()
        }
        self._series.add(first + np.arange(len(frame)), scores)  # type: ignore[arg-type]
        self._shown |= {
            c for c, band in predictions[LEARNED].bands.items() if not np.isnan(band.actual).all()
        }

    def _averaged(
        self, frame: pd.DataFrame, results: dict[str, Result], predictions: dict[str, Predictions]
    ) -> Predictions:
        if isinstance(self._naive, LastValues):
            return self._average.of_numbers([predictions[name] for name in self._members])
        members = [results[name] for name in self._members]
        return self._average.of_labels(members, frame[self._outcome], self._models["none"].classes)

    def _naively(self, frame: pd.DataFrame, learned: Predictions, first: int) -> Predictions:
        if isinstance(self._naive, LabelChain):
            return self._naive.run(frame[self._outcome], first)
        return self._naive.run({column: band.actual for column, band in learned.bands.items()}, len(frame))

    def finish(self) -> Comparison:
        if not self._recorder.rows:
            raise InputError("there are no rows to compare on")
        if not self._recorder.latest and not self._recorder.classes:
            raise InputError("there is nothing to score: no column of numbers, and no label, has a value")
        derived = (
            Method("average", "of the fixed ρs, weighted online"),
            Method("naive", self._naive.description),
        )
        summaries = {
            name: replace(totals, changes=self._recorder.renamed(totals.changes)).summary()
            for name, totals in self._totals.items()
        }
        ranking = rank(
            self._score, (*self._methods, *derived), summaries, self._series, len(self._recorder.latest)
        )
        return Comparison(ranking, self._recorder)
