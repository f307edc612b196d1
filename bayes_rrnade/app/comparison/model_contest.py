"""Runs every policy on a user's Pyro model, a batch at a time. Pyro allows only one thread."""

import inspect
import math
import time
import warnings
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...estimators.result import WARM_UP, Totals, mean_of
from ...inference.checks import whole
from ..io.notes import quoted
from ..io.parameters import InOrder, Parameters
from ..report.bins import Bins
from ..report.ranking import LEARNED, SCORES
from ..report.recorder import Recorder
from . import failures
from .batches import Batch, Batches
from .methods import Method
from .outcome import Comparison
from .text_check import measured
from .verdict import rank

BATCH = 32
SCORE = SCORES["mean_log_density"]
_NO_CHANCE = -1e100  # A log density under this stands for minus infinity.


class ModelContest:
    """One `StreamingSVI` for each policy.

    A batch counts if it begins after the warm-up, so the first never does. Where only some policies fail
    on a batch, they go on: one that cannot score it is given the worst score of the others, and one that
    cannot learn it stays as it was.
    """

    def __init__(self, model: Any, batch: int, entrants: list[Method], settings: dict[str, Any]) -> None:
        from ...inference.svi import StreamingSVI
        from ...inference.windowed import WindowedTrainer
        from ...models.rrnade import RRNADE

        own = [p for p in inspect.signature(StreamingSVI).parameters if p not in ("model", "forgetting")]
        if others := [name for name in settings if name not in own]:
            raise InputError(f"{others[0]} does not apply to your own model; these do: {', '.join(own)}")
        is_rrnade = isinstance(model, RRNADE)
        self._parameters = InOrder(model) if is_rrnade else Parameters(model)
        self._size = whole(batch, "batch", 1)
        self._model, self._settings, self._file = model, settings, failures.file_of(model)
        self._methods = [m for m in entrants if m.trainer == "svi"]
        self._streams = {m.name: StreamingSVI(model, m.forgetting, **settings) for m in self._methods}
        if is_rrnade:
            self._methods.append(Method("windowed", "Adam, with no posterior", trainer="windowed"))
            self._streams["windowed"] = WindowedTrainer(model, seed=settings.get("seed", 0))
        self._recorder, self._series = Recorder(batch=self._size), Bins(2048, self._size)
        self._totals = dict.fromkeys(self._streams, Totals())
        self._failed: Counter[str] = Counter()  # Batches, by policy.
        self._unreadable = 0

    def run(self, frames: Iterable[pd.DataFrame], progress: Callable[[int], None]) -> None:
        batches = Batches(map(self._parameters.candidates, frames), self._parameters, self._size)
        for batch in batches:
            if batch.first == 0 and batches.text:
                self._check_text(batch, batches)
            self._add(batch, batches)
            progress(self._recorder.rows)
        self._unreadable = batches.unreadable

    def _check_text(self, batch: Batch, batches: Batches) -> None:
        if found := measured(self._model, batch.arrays(), batches.text, self._settings):
            parameter, site = found
            raise InputError(
                f"column {quoted(batches.names[parameter])} holds text, such as "
                f"{quoted(batches.text[parameter])}, and the model's site {quoted(site)} needs numbers"
            )

    def _call(self, method: Callable[..., Any], batch: Batch) -> Any:
        arguments, keywords = self._parameters.bind(batch.arrays())
        return method(*arguments, **keywords)

    def _score(self, name: str, batch: Batch) -> float:
        score = self._call(self._streams[name].log_predictive, batch)
        if not _NO_CHANCE < score < math.inf:
            raise InputError("its predictive density is 0, or not a number")
        return score

    def _learn(self, name: str, batch: Batch) -> dict[str, float]:
        return self._call(self._streams[name].update, batch).rho

    def _add(self, batch: Batch, batches: Batches) -> None:
        errors: dict[str, Exception] = {}
        seconds = dict.fromkeys(self._streams, 0.0)

        def each(step: Callable[[str, Batch], Any]) -> dict[str, Any]:
            """What `step` gives for the policies that it works for. There is at least one."""
            results = {}
            for name in self._streams:
                began = time.perf_counter()
                try:
                    results[name] = step(name, batch)
                except Exception as error:  # The user's code may raise anything.
                    errors.setdefault(name, error)
                seconds[name] += time.perf_counter() - began
            if not results:
                raise self._refusal(batch, batches, errors[LEARNED]) from errors[LEARNED]
            return results

        scores = each(self._score) if batch.first >= WARM_UP else {}
        rhos = each(self._learn)
        worst = min(scores.values(), default=math.nan)
        rows = {name: np.full(batch.rows, scores.get(name, worst) / batch.rows) for name in self._streams}
        self._series.add(batch.first + np.arange(batch.rows), rows)  # type: ignore[arg-type]
        for name, terms in rows.items():
            counts = {"rows": batch.rows, "seconds": seconds[name], "refused_updates": name not in rhos}
            self._totals[name] += Totals(counts | mean_of(SCORE.name, terms))
        self._recorder.add_batch(rows[LEARNED], rhos.get(LEARNED, {}), self._totals[LEARNED])
        for name, error in errors.items():
            if not self._failed[name]:
                cause = failures.one_line(error, self._file)
                warnings.warn(f"the method {name} failed on {batch}, and goes on: {cause}", stacklevel=4)
            self._failed[name] += 1

    def _refusal(self, batch: Batch, batches: Batches, error: Exception) -> InputError:
        """No policy can take the batch, so the cause is in the rows or the model."""

        def takes(mended: Batch) -> bool:
            try:  # Before anything is learned, a vague prior may give the rows no density.
                self._call(self._streams[LEARNED].log_predictive, mended)
            except Exception:
                return False
            return True

        cause = failures.one_line(error, self._file)
        return InputError(
            failures.missing_value(batch, batches.names, takes)
            or f"the model fails on {batch}: {cause}{failures.advice(batch, cause, batches.coded())}"
        )

    def finish(self) -> Comparison:
        summaries = {
            name: totals.summary()
            | {"unreadable_values": self._unreadable, "failed_batches": self._failed[name]}
            for name, totals in self._totals.items()
        }
        ranking = rank(SCORE, self._methods, summaries, self._series, batch=self._size)
        return Comparison(ranking, self._recorder)
