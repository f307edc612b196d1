"""`Classifier`: class probabilities for each row of a drifting stream."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import checkpoint
from ..engine import stages
from ..engine.classifier import ClassMachine, ClassOutputs
from ..engine.plan import CLASS, Part
from ..errors import InputError
from ..settings import Settings
from ..table import Table, Values
from ..threads import locked
from . import values
from .base import Event, Row
from .batch import Batch, Outputs, Run
from .result import Result, mean_of
from .supervised import Supervised

_NEW_CLASS = (Part(CLASS),)


class Classifier(Supervised):
    """Class probabilities for each row. Classes need no declaring, and come back as they were given.

    >>> model = Classifier()
    >>> for i in range(300):
    ...     _ = model.learn_one({"size": i % 7}, "big" if i % 7 > 3 else "small")
    >>> model.predict_one({"size": 6})
    'big'
    """

    _machine_class = ClassMachine
    _defaults = {"components": 1, "window": 1, "head": "joint"}

    def _start(self, settings: Settings, parts: Sequence[Part]) -> None:
        super()._start(settings, parts)
        self._codes: dict[Any, int] = {}

    @property
    @locked
    def classes(self) -> list[Any]:
        """In the order of their first appearance."""
        return list(self._codes)

    def _forgetting_parts(self) -> list[str | None]:
        return self._machine.parts(self._codes)

    def _watched(self) -> Sequence[Any]:
        return ["label"]

    def _read_label(self, y: Any) -> Any:
        label = values.plain(y)
        if values.is_missing(label):
            return None
        if not isinstance(label, str | int | float):
            raise InputError(f"a label must be text, a number or a boolean, not {type(y).__name__}")
        return label

    def _class_code(self, label: Any) -> int:
        if label not in self._codes:
            self._grow(_NEW_CLASS)
            self._codes[label] = len(self._codes)
        return self._codes[label]

    def _put_label(self, label: Any) -> None:
        code = self._class_code(label)  # First, for a new class gives the machine another row.
        self._machine.put_label(code)

    def predict_proba_one(self, x: Row) -> dict[Any, float]:
        """The probability of each class seen so far; empty before the first label."""
        self._lock.acquire()  # Here and in `learn_one`, `locked` or `with` would slow a row by a twentieth.
        try:
            return self._predict(x).probabilities(self._codes)
        finally:
            self._lock.release()

    def predict_one(self, x: Row) -> Any:
        """The most probable class; None before the first label."""
        proba = self.predict_proba_one(x)
        return max(proba, key=proba.__getitem__, default=None)

    @locked
    def uncertainty_one(self, x: Row) -> dict[str, float]:
        """The prediction's `entropy`, and the `mutual_information` between label and weights, in nats."""
        return self._predict(x, stages.INTERVALS).uncertainty()

    def learn_one(self, x: Row, y: Any) -> list[Event]:
        """Learn one row, and return the events that it raises. With a missing `y`, only time passes."""
        self._lock.acquire()
        try:
            code = self._codes.get(y) if type(y) is int or type(y) is str else None
            if code is None and (label := self._read_label(y)) is not None:
                code = self._codes.get(label)
                if code is None:
                    machine, observe = self._to_learn(x, _NEW_CLASS)
                    machine.step(observe)
                    return self._learn_first_of_class(label)
            machine, observe = self._to_learn(x)
            if code is not None:
                machine.put_label(code)
            machine.step(observe | stages.LABEL)
            return self._collect() if machine.has_news else []
        finally:
            self._lock.release()

    def _learn_first_of_class(self, label: Any, run: Run | None = None) -> list[Event]:
        """The row has been predicted without its class, and its context is still at hand."""
        self._collect(run)
        self._put_label(label)
        self._machine.step(stages.LABEL | stages.REPLAY)
        return self._collect(run)

    @locked
    def run(self, frame: Any, y: Any, delay: int = 0, *, tickets: bool = False) -> Result:
        """Predict, then learn, each row in turn.

        Args:
            frame: A DataFrame, an array or a list of dicts.
            y: The labels in the rows' order, or the name of their column.
            delay: Learn each label only so many rows later.
            tickets: Whether a row with a missing label waits for `learn_label`. Its ticket is its `row`.
        """
        return self._run(*self._split(frame, y), delay=delay, tickets=tickets)

    @locked
    def to_arviz(self, draws: int = 1000, *, weights: bool = False) -> Any:
        """Draws of the weight that each expert's features get and of the network, and ρ, for ArviZ.

        Args:
            draws: How many.
            weights: Whether to add every single weight of the network.
        """
        from ..engine.class_posterior import class_groups

        return self._export(class_groups, draws, weights)

    def _read_labelled(self, frame: Table, y: Values) -> Batch:
        encoded = self._encode(frame)
        try:
            local, found = pd.factorize(y)
        except TypeError:
            raise InputError("a label must be text, a number or a boolean") from None
        codes = dict(self._codes)
        for _, held in self._delayed:
            codes.setdefault(held, len(codes))
        labels = [self._read_label(label) for label in found.tolist()]
        table = [np.nan if label is None else codes.setdefault(label, len(codes)) for label in labels]
        encoded.rows[:, ClassMachine.label_at] = np.array([*table, np.nan])[local]
        batch = self._batch(
            encoded, stages.STEP | stages.INTERVALS, _NEW_CLASS * (len(codes) - len(self._codes))
        )
        return batch._replace(classes=list(codes))

    def _play(self, run: Run, batch: Batch, out: np.ndarray, start: int, stop: int) -> None:
        """The first row of a class is predicted without it."""
        if len(batch.classes) > len(self._codes) and batch.todo & stages.LEARN:
            codes = batch.rows[:, ClassMachine.label_at]
            places = (
                np.flatnonzero(codes[start:stop] == c) for c in range(len(self._codes), len(batch.classes))
            )
            observed = batch._replace(todo=batch.todo & ~stages.LABEL)
            for first in [start + int(rows[0]) for rows in places if len(rows)]:
                super()._play(run, batch, out, start, first)
                super()._play(run, observed, out, first, first + 1)
                self._learn_first_of_class(batch.classes[int(codes[first])], run)
                start = first + 1
        super()._play(run, batch, out, start, stop)

    def _output_names(self) -> Sequence[Any]:
        return list(self._codes)

    @staticmethod
    def _outputs(names: Sequence[Any], row: np.ndarray, batch: Batch, out: np.ndarray) -> Outputs:
        found, codes = (
            ClassOutputs.of(out),
            np.fmax(batch.rows[:, ClassMachine.label_at], -1).astype(np.int64),
        )
        proba, best = found.proba, found.likeliest.astype(np.int64)
        # A class never seen before is scored at the chance of a novelty under the rule of succession.
        given = np.maximum(_entries(proba, codes), 1e-15)
        novel = np.flatnonzero(np.isnan(given))
        given[novel] = 1 / (row[novel] + 2)
        log_loss = np.where(codes < 0, np.nan, -np.log(given))
        columns = {
            "row": row,
            "prediction": np.array([*batch.classes, None], object)[best],
            "probability": _entries(proba, best),
            "log_loss": log_loss,
            "observed": found.observed.astype(np.int64),
            "entropy": found.entropy,
            "mutual_information": found.mutual_information,
        }
        for code, label in enumerate(names):
            name = f"p_{label}" if f"p_{label}" not in columns else f"p_{label!r}_{code}"
            columns[name] = np.fmax(proba[:, code], 0)
        accuracy = mean_of("accuracy", np.where(codes < 0, np.nan, best == codes))
        return Outputs(columns, accuracy | mean_of("log_loss", log_loss))

    def _to_checkpoint(self) -> checkpoint.Checkpoint:
        saved = super()._to_checkpoint()
        saved.facts["classes"] = self.classes
        return saved

    def _beyond_checkpoint(self) -> list[str]:
        """JSON would make a label of a class of the user's own, such as an enum, a plain number or text."""
        labels = [*self._codes, *(label for _, label in self._delayed)]
        return [] if {*map(type, labels)} <= {str, int, float, bool} else ["_codes", "_delayed"]

    def _restore(self, saved: checkpoint.Checkpoint) -> None:
        super()._restore(saved)
        self._codes = {label: code for code, label in enumerate(saved.facts["classes"])}


def _entries(proba: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Each row's probability of the class with its code; NaN for the code -1."""
    chosen = proba[np.arange(len(codes)), codes] if proba.size else np.nan
    return np.where(codes < 0, np.nan, chosen)
