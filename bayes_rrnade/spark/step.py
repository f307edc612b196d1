"""What an executor does with one key's rows. It is a pure function, so Spark may repeat it."""

import copy
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from .. import checkpoint
from ..errors import CheckpointError
from ..estimators.base import Estimator
from ..estimators.classifier import Classifier
from ..estimators.supervised import Supervised
from ..keyed.merging import incident_score_in
from ..keyed.packed import Unpackers, pack
from ..settings import storable

REMEMBERED = 256  # Sequence values by which a repeated row is told from a late one.
LEADING = ["key", "sequence", "valid"]  # The columns of the input before the features. The label is last.


def statuses(sequence: np.ndarray, valid: np.ndarray, recent: Sequence[int]) -> np.ndarray:
    """What becomes of each row. `sequence` is sorted, and so is `recent`, which was learned before."""
    again = np.isin(sequence, recent)
    late = sequence <= recent[-1] if recent else np.zeros(len(sequence), bool)
    places = np.flatnonzero(valid & ~late)
    again[places[1:]] = sequence[places[1:]] == sequence[places[:-1]]
    return np.select([~valid, again, late], ["invalid", "repeated", "late"], "learned").astype(object)


class Step:
    def __init__(self, model: Estimator, features: Sequence[str], numbers: Sequence[str]) -> None:
        """`numbers` are the features that hold numbers. Those that are modelled get columns of outputs."""
        self._template, self._features = copy.deepcopy(model)._trust_names(), list(features)
        self._unpackers, self._blank = Unpackers(self._template), pack(self._template)
        self._settings = json.loads(json.dumps(storable(model.settings)))
        self._labelled = isinstance(model, Supervised)
        example = pd.DataFrame(0.0, [0], list(numbers))
        if model.settings.time is not None:
            example[model.settings.time] = 0.0
        with self._unpackers.opened(self._blank.copy()) as trial:
            outputs = _outputs(trial, trial.run(example, *[[None]] * self._labelled))
        kinds = {"f": "double", "i": "long"}
        #: The Spark type of each of the model's outputs.
        self.outputs = {name: kinds.get(values.dtype.kind, "string") for name, values in outputs.items()}
        #: The type in which each column travels. NumPy's only null among numbers is a float.
        self.columns = {"key": "string", "sequence": "long", "status": "string"}
        self.columns |= {
            name: "string" if kind == "string" else "double" for name, kind in self.outputs.items()
        }
        self.columns |= {"late_rows": "long", "repeated_rows": "long"}

    def __call__(self, rows: pd.DataFrame, state: bytes | None) -> tuple[pd.DataFrame, bytes | None]:
        """A line for each row, with `columns` named by their places, and the key's new checkpoint."""
        saved = self._open(state) if state else None
        notes: Any = saved.extra if saved else {"recent": [], "late_rows": 0, "repeated_rows": 0}
        order = _order(rows)
        key, sequence, valid = (rows[name].to_numpy()[order] for name in LEADING)
        status, outputs = statuses(sequence, valid, notes["recent"]), {}
        learned = status == "learned"
        if learned.any():
            with (
                self._unpackers.restored(saved)
                if saved
                else self._unpackers.opened(self._blank.copy()) as model
            ):
                outputs = _outputs(model, model.run(*self._arguments(rows, order[learned])))
                saved = model._to_checkpoint()
                state = self._to_bytes(saved, notes, sequence, status)
        elif saved:
            state = self._to_bytes(saved, notes, sequence, status)
        if given := incident_score_in(outputs):  # A column called `incident` may have had no value yet.
            outputs[incident_score_in(self.outputs) or given] = outputs.pop(given)
        lines = [key, sequence, status]
        for name, kind in self.outputs.items():
            lines.append(np.full(len(rows), None if kind == "string" else np.nan))
            if name in outputs:
                lines[-1][learned] = outputs[name]
        lines += [notes[f"{what}_rows"] + np.cumsum(status == what) for what in ("late", "repeated")]
        return pd.DataFrame({f"c{i}": values for i, values in enumerate(lines)}), state

    def _open(self, state: bytes) -> checkpoint.Checkpoint:
        saved = checkpoint.from_bytes(bytes(state), "the query's state")
        kinds = [kind.__name__ for kind in type(self._template).__mro__]
        changed = [name for name, value in saved.facts["settings"].items() if value != self._settings[name]]
        if saved.kind not in kinds or changed:
            what = f"another {changed[0]}" if saved.kind in kinds else f"a {saved.kind}"
            raise CheckpointError(
                f"the query's state was made with {what}: pass the same model, or a new checkpointLocation"
            )
        return saved

    def _arguments(self, rows: pd.DataFrame, chosen: np.ndarray) -> tuple[Any, ...]:
        features = rows.iloc[chosen, len(LEADING) : len(LEADING) + len(self._features)]
        features = features.set_axis(self._features, axis=1)
        return (features, rows.iloc[chosen, -1]) if self._labelled else (features,)

    @staticmethod
    def _to_bytes(
        saved: checkpoint.Checkpoint, notes: Any, sequence: np.ndarray, status: np.ndarray
    ) -> bytes:
        recent = notes["recent"] + sequence[status == "learned"].tolist()
        counts = {f"{s}_rows": notes[f"{s}_rows"] + int((status == s).sum()) for s in ("late", "repeated")}
        return checkpoint.to_bytes(saved._replace(extra={"recent": recent[-REMEMBERED:], **counts}))


def _order(rows: pd.DataFrame) -> np.ndarray:
    """By sequence. Rows that tie go by their contents, so that a retry learns the same one."""
    sequence = rows["sequence"].to_numpy()
    tied = len(np.unique(sequence)) < len(sequence)
    contents = [pd.util.hash_pandas_object(rows, index=False).to_numpy()] if tied else []
    return np.lexsort([*contents, sequence])


def _outputs(model: Any, result: Any) -> dict[str, np.ndarray]:
    """Spark fixes the columns beforehand, so classes and events, which cannot be, travel as JSON."""
    outputs = {name: values.to_numpy() for name, values in result.rows.items()}
    if isinstance(model, Classifier):
        chances = [outputs.pop(name) for name in list(outputs) if name.startswith("p_")]
        table, labels = np.reshape(chances, (len(chances), len(result.rows))).T, list(map(str, model.classes))
        maps = [{label: p for label, p in zip(labels, line, strict=True) if p} for line in table.tolist()]
        outputs["probabilities"] = np.array(list(map(json.dumps, maps)), object)
        outputs["prediction"] = np.array([c if c is None else str(c) for c in outputs["prediction"]], object)
    events: dict[int, list[Any]] = {}
    for event in result.events:
        events.setdefault(event["row"], []).append(event)
    texts = [json.dumps(events[row]) if row in events else None for row in outputs["row"].tolist()]
    return outputs | {"events": np.array(texts, object)}
