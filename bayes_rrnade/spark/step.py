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
from ..keyed.packing import Benches, pack

REMEMBERED = 256  # Sequence values by which a repeated row is told from a late one.
LEADING = ["key", "sequence", "valid"]  # The columns of the input before the features. The label is last.


def statuses(sequence: np.ndarray, valid: np.ndarray, recent: Sequence[int]) -> np.ndarray:
    """What becomes of each row. `sequence` is sorted, and so is `recent`, which was learned before."""
    again = np.isin(sequence, recent)
    late = sequence <= recent[-1] if recent else np.zeros(len(sequence), bool)
    again[valid] |= pd.Series(sequence[valid]).duplicated().to_numpy() & ~late[valid]
    return np.select([~valid, again, late], ["invalid", "repeated", "late"], "learned")


class Step:
    def __init__(self, model: Estimator, features: Sequence[str], numbers: Sequence[str]) -> None:
        """`numbers` are the features whose outputs have a column."""
        self._template, self._features = copy.deepcopy(model), list(features)
        self._benches, self._blank = Benches(self._template), pack(self._template)
        self._settings = json.loads(json.dumps(model.settings.describe()))
        self._labelled = isinstance(model, Supervised)
        example = pd.DataFrame(0.0, [0], list(numbers))
        if model.settings.time is not None:
            example[model.settings.time] = 0.0
        with self._benches.opened(self._blank) as trial:
            table = self._table(trial, trial.run(example, *[[None]] * self._labelled))
        kinds = {"f": "double", "i": "long"}
        #: The Spark type of each column of the output.
        self.columns = {"key": "string", "sequence": "long", "status": "string"}
        self.columns |= {str(name): kinds.get(values.dtype.kind, "string") for name, values in table.items()}
        self.columns |= {"late_rows": "long", "repeated_rows": "long"}

    def __call__(self, rows: pd.DataFrame, state: bytes | None) -> tuple[pd.DataFrame, bytes | None]:
        """A line for each row, in the order of the sequence, and the key's new checkpoint."""
        saved = self._open(state) if state else None
        notes: Any = saved.extra if saved else {"recent": [], "late_rows": 0, "repeated_rows": 0}
        rows = _sorted(rows)
        sequence = rows["sequence"].to_numpy()
        status = statuses(sequence, rows["valid"].to_numpy(bool), notes["recent"])
        counts = {f"{s}_rows": notes[f"{s}_rows"] + np.cumsum(status == s) for s in ("late", "repeated")}
        lines = rows[["key", "sequence"]].assign(status=status, **counts)
        learned = status == "learned"
        if learned.any():
            with self._benches.restored(saved) if saved else self._benches.opened(self._blank) as model:
                lines = lines.join(self._table(model, model.run(*self._arguments(rows[learned]))))
                saved = model._to_checkpoint()
                state = _to_bytes(saved, notes["recent"] + sequence[learned].tolist(), counts)
        elif saved:
            state = _to_bytes(saved, notes["recent"], counts)
        return self._typed(lines), state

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

    def _arguments(self, rows: pd.DataFrame) -> tuple[Any, ...]:
        features = rows.iloc[:, len(LEADING) :].iloc[:, : len(self._features)]
        return features.set_axis(self._features, axis=1), *[rows.iloc[:, -1]] * self._labelled

    def _table(self, model: Any, result: Any) -> pd.DataFrame:
        """Spark fixes the columns beforehand, so classes and events, which cannot be, go in as JSON."""
        table, events = result.rows, dict[int, list[Any]]()
        if isinstance(model, Classifier):
            chances, labels = table.filter(regex="^p_"), list(map(str, model.classes))
            maps = [{c: p for c, p in zip(labels, line, strict=True) if p} for line in chances.to_numpy()]
            table = table.drop(columns=chances.columns).assign(probabilities=list(map(json.dumps, maps)))
        for event in result.events:
            events.setdefault(event["row"], []).append(event)
        texts = [json.dumps(events[row]) if row in events else None for row in table["row"].tolist()]
        return table.assign(events=pd.Series(texts, table.index, object))

    def _typed(self, lines: pd.DataFrame) -> pd.DataFrame:
        """Every column of the output, named by its place. A row that was not learned has nulls."""
        dtypes = {"double": "float64", "long": "Int64", "string": "string"}
        nothing = pd.Series(np.nan, lines.index)
        return pd.DataFrame(
            {
                f"c{i}": lines.get(name, nothing).astype(dtypes[kind])  # type: ignore[call-overload]
                for i, (name, kind) in enumerate(self.columns.items())
            }
        )


def _sorted(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows that tie are ordered by their contents, so that a retry learns the same one."""
    sequence = rows["sequence"]
    ties = [pd.util.hash_pandas_object(rows, index=False)] if sequence.duplicated().any() else []
    return rows.take(np.lexsort([*ties, sequence])).reset_index(drop=True)


def _to_bytes(saved: checkpoint.Checkpoint, recent: list[int], counts: dict[str, np.ndarray]) -> bytes:
    notes = {"recent": recent[-REMEMBERED:], **{name: int(count[-1]) for name, count in counts.items()}}
    return checkpoint.to_bytes(saved._replace(extra=notes))
