"""`Keyed`: one model for each value of a column."""

import copy
import inspect
import json
import time
from collections.abc import Collection, Mapping
from typing import Any, Self

import numpy as np
import pandas as pd

from .. import checkpoint
from ..errors import InputError
from ..estimators import naming, values
from ..estimators.base import Estimator, Event, Row
from ..estimators.batch import Outcome
from ..estimators.classifier import Classifier
from ..estimators.density import DensityEstimator
from ..estimators.forecast import Forecast
from ..estimators.regressor import Regressor
from ..estimators.result import Result
from ..frames import as_frame
from ..inference.checks import whole
from ..settings import Name, Settings
from ..stored import Stored
from ..table import Table, Values
from ..threads import locked, threads_for
from . import budget
from .entries import Entry
from .merging import in_order, outcome, timed_rows
from .models import Key, KeyModels, Read, as_key
from .packed import Packed
from .running import KeyedRun, KeyRows
from .saving import Changes, all_saved
from .scratch import Scratch
from .silence import Silence
from .splitting import read_keys, take_keys
from .staging import Staging

MOST_KEYS = 1_000_000  # As many as the header of one checkpoint can list.
_ESTIMATORS: dict[str, type[Estimator]] = {k.__name__: k for k in (Classifier, DensityEstimator, Regressor)}


def _given(y: Any) -> tuple[Any, ...]:
    """The model's arguments after `x`. None is a missing label, so `...` stands for no `y` at all."""
    return () if y is ... else (y,)


class Keyed(Stored):
    """One model for each key. A key's outputs are exactly those of a model that saw its rows alone.

    The one-row methods are those of the model, with the key as one more entry of `x`.

    >>> from bayes_rrnade import DensityEstimator
    >>> fleet = Keyed(DensityEstimator(), key="pump")
    >>> rows = [{"pump": p, "flow": flow + i % 3} for i in range(99) for p, flow in [("a", 5), ("b", 50)]]
    >>> len(fleet.run(rows).rows), fleet.keys()
    (198, ['a', 'b'])
    >>> fleet.score_one({"pump": "b", "flow": 50}) < 2 < fleet.score_one({"pump": "a", "flow": 50})
    True
    """

    def __init__(
        self,
        model: Estimator,
        key: Name,
        *,
        threads: int | None = None,
        max_keys: int = 100_000,
        max_memory: int | str | None = None,
    ) -> None:
        """
        Args:
            model: Each key starts as a copy of it, with whatever it has learned.
            key: The column that says which stream a row belongs to. It holds text or numbers.
            threads: For `run`. The default is one for each core; the Pyro engine always takes one.
            max_keys: A row that would add one more is refused. At most 1,000,000.
            max_memory: For all keys' models, in bytes or as "8GB". A key that would pass it is refused. The
                default is `BAYES_RRNADE_MAX_MEMORY`, or else a third of the memory that the process may use.
        """
        if not isinstance(model, Estimator):
            raise InputError(f"model must be an estimator, such as DensityEstimator(), not {model!r}")
        if not isinstance(key, str | int):
            raise InputError(f"key must name one column, not {key!r}")
        if key == model.settings.time:
            raise InputError(f"column {key!r} cannot be both the key and the time")
        if whole(max_keys, "max_keys", 1) > MOST_KEYS:
            raise InputError(f"max_keys cannot exceed {MOST_KEYS:,}")
        self._lock, self._key, self._rows_seen = self._new_lock(), key, 0
        self.threads = threads
        self._models = KeyModels(copy.deepcopy(model)._trust_names(), int(max_keys))
        self._silence, self._given_memory = Silence(), False
        if max_memory is not None:
            self.max_memory = max_memory

    @property
    def settings(self) -> Settings:
        """Of every key's model."""
        return self._models.template.settings

    @property
    @locked
    def rows_seen(self) -> int:
        """By all keys together."""
        return self._rows_seen

    @property
    def threads(self) -> int | None:
        """For `run`; None for one a core. It can be set, as after `load` on another machine."""
        return self._threads

    @threads.setter
    def threads(self, threads: int | None) -> None:
        self._threads = None if threads is None else whole(threads, "threads", 1)

    @property
    @locked
    def memory(self) -> int:
        """The bytes that all keys' models count for."""
        return self._models.held

    @property
    @locked
    def max_memory(self) -> int:
        """In bytes. It can be set, with None for the default. Only one that was given is saved."""
        return self._models.max_memory

    @max_memory.setter
    @locked
    def max_memory(self, size: int | str | None) -> None:
        self._models.max_memory = budget.usual() if size is None else budget.in_bytes(size, "max_memory")
        self._given_memory = size is not None
        self._models.trim()

    @locked
    def keys(self) -> list[Key]:
        """In the order of their first appearance."""
        return list(self._models.entries)

    @property
    @locked
    def incidents(self) -> dict[Key, list[Event]]:
        """The open incidents of each key that has any."""
        return self._models.incidents()

    @property
    @locked
    def silent(self) -> list[Key]:
        """The keys that have had a `silent` event, and no row since."""
        return self._silence.keys

    @locked
    def __contains__(self, key: object) -> bool:
        return key in self._models.entries

    def __repr__(self) -> str:
        return f"Keyed({self._models.template!r}, key={self._key!r})"

    def _known(self, key: Any) -> Packed:
        if (key := as_key(key, self._key)) not in self:
            raise InputError(f"there is no model for the key {key!r}")
        return self._models.get(key)

    @locked
    def snapshot(self, key: Key) -> Any:
        """A copy of a key's model, to inspect, save or go on with alone."""
        with self._models.unpackers.opened(self._known(key)) as model:
            return copy.deepcopy(model)

    @locked
    def discard(self, key: Key) -> None:
        """Forget a key, if it is known. Should it come again, it starts afresh."""
        self._models.discard(key)
        self._silence.discard(key)

    @locked
    def pause(self, key: Key) -> None:
        """Raise no `silent` event for a key until it has sent enough rows again to show its usual step."""
        self._silence.discard(key)

    @locked
    def tickets(self, key: Key) -> dict[int, pd.Timestamp]:
        """The `tickets` of one key's model."""
        self._require("tickets")
        with self._models.unpackers.opened(self._known(key)) as model:
            return model.tickets

    @locked
    def set_alarms(self, **alarms: Any) -> None:
        """The model's `set_alarms`, for every key and for those to come."""
        template = copy.deepcopy(self._models.template)
        template.set_alarms(**alarms)
        if not template._schema.columns() and (columns := self._models.columns()):
            asked = [name for name, value in alarms.items() if value is not None]
            naming.warn(template.settings, columns, bool(template._own_parts), asked)
        self._models.use(template)

    @locked
    def _take_settings(self, settings: Settings) -> None:
        template = copy.deepcopy(self._models.template)
        template._take_settings(settings)
        self._models.use(template)

    @locked
    def assess(self, frame: Any, y: Any = None) -> pd.DataFrame:
        """The model's `assess`, with `key`. An unknown key answers as a new one, and stays unknown."""
        return self._run(as_frame(frame), y, {}, learns=False).rows.drop(columns=["row", "stream_row"])

    @locked
    def forecast(self, key: Key, horizon: int, xs: Any = None, **options: Any) -> Forecast:
        """The `forecast` of one key's model. If `xs` has the key column, only this key's rows count."""
        self._require("forecast")
        if xs is not None and self._key in (xs := as_frame(xs)).columns:
            xs = xs[xs[self._key].isin([key])].drop(columns=self._key)
        with self._models.unpackers.opened(self._known(key)) as model:
            return model.forecast(horizon, xs, **options)

    @locked
    def run(self, frame: Any, y: Any = None, **options: Any) -> Result:
        """Predict, then learn, each row with its key's model. `y` and `options` are as for the model's `run`.

        The result has `key` in its rows, events and forgetting. There `row` counts a key's own rows, and
        `stream_row` those of all keys. With a `time`, a key that stops sending gets a `silent` event.
        Bad input leaves every key as it was.
        """
        return self._run(as_frame(frame), y, options, learns=True)

    def _run(self, frame: pd.DataFrame, y: Any, options: dict[str, Any], learns: bool) -> Result:
        template = self._models.template
        frame, y = template._split(frame, y, optional=not learns)
        labels = () if y is None else (y,)
        inspect.signature(template.run).bind(frame, *labels, **options)  # type: ignore[attr-defined]
        return self._outcome(Table.of(frame), y, learns, **options).result()

    @locked
    def _outcome(self, given: Table, y: Any, learns: bool = True, **options: Any) -> Outcome:
        self._models.template._machine.load()  # Compile before the clock and the threads start
        began = time.perf_counter()
        keys, frame = take_keys(given, self._key)
        self._check_names(naming.columns_of(frame, self.settings.time))
        run = KeyedRun(self._models, frame, y, options, learns)
        groups = run.run(self._rows_by_key(keys, frame), threads_for(self.settings.engine, self.threads))
        outputs, first_row, silent = in_order(groups, len(frame)), self._rows_seen, []
        if learns:
            self._rows_seen += len(frame)
            timed = () if self.settings.time is None else timed_rows(groups, outputs.columns["row"])
            silent = self._silence.follow(timed, first_row)
        outputs.sums["seconds"] = time.perf_counter() - began
        return outcome(groups, outputs, keys, given.index, first_row, silent)

    def _check_names(self, columns: Collection[Any]) -> None:
        """As a model does, but once for all keys."""
        template = self._models.template
        if columns and not self._rows_seen and not template._schema.columns():
            naming.warn(self.settings, [*columns, self._key], bool(template._own_parts))

    def _rows_by_key(self, keys: Values, frame: Table) -> list[KeyRows]:
        models, positions = self._models, read_keys(keys, self._key)
        new = [key for key in positions if key not in models.entries]
        models.check_room(new)
        firsts = (
            frame.take(np.array([positions[key][0] for key in new])).frame().to_dict("records") if new else []
        )
        starts = {key: models.start(x) for key, x in zip(new, firsts or [{}] * len(new), strict=True)}
        structures = {
            key: starts[key].structure() if key in starts else models.structure(key) for key in positions
        }
        return [KeyRows(key, own, structures[key], starts.get(key)) for key, own in positions.items()]

    def _require(self, method: str) -> None:
        if not hasattr(self._models.template, method):
            raise InputError(f"a {type(self._models.template).__name__} has no {method}")

    def _split_row(self, x: Row) -> tuple[Key, dict[Any, Any]]:
        if not isinstance(x, Mapping | pd.Series):
            raise InputError(f"a row must be a dict from column names to values, not {type(x).__name__}")
        rest = dict(x)
        return as_key(rest.pop(self._key, None), self._key), rest

    @locked
    def _read(self, method: str, x: Row, *more: Any) -> Any:
        """A key that is not known answers as a new model would, and stays unknown."""
        self._require(method)
        key, rest = self._split_row(x)
        with self._models.unpackers.opened(
            self._models.get(key) if key in self else self._models.blank
        ) as model:
            return getattr(model, method)(rest, *more)

    def _write(self, method: str, key: Key, *arguments: Any) -> Any:
        self._require(method)
        models, known = self._models, key in self
        models.check_room([] if known else [key])
        if not known:
            self._check_names(arguments[0])
        packed = (models.get(key) if known else models.start(arguments[0])).copy()
        with models.unpackers.lend(packed.parts) as unpacker, Staging(models) as staging:
            model = unpacker.unpack(packed)
            row, answer = model.rows_seen, getattr(model, method)(*arguments)
            after = unpacker.repack(model, packed)
            staging.add(key, after, grows=not known or after.parts != packed.parts)
            staging.commit([key])
            if model.rows_seen > row and (name := self.settings.time) is not None:
                self._silence.hear(key, row, values.seconds(arguments[0].get(name), name))
        return answer

    def _with_silent(self, key: Key, events: list[Event]) -> list[Event]:
        """One key's new events, and those of the keys that have fallen silent."""
        row = self._rows_seen - 1
        return [{"key": key, "stream_row": row, **event} for event in events] + self._silence.judge(row)

    @locked
    def learn_one(self, x: Row, y: Any = ...) -> list[Event]:
        key, rest = self._split_row(x)
        events = self._write("learn_one", key, rest, *_given(y))
        self._rows_seen += 1
        return self._with_silent(key, events)

    @locked
    def observe_one(self, x: Row) -> tuple[Key, int]:
        """The ticket is a pair: the key, and its model's own ticket."""
        key, rest = self._split_row(x)
        ticket = self._write("observe_one", key, rest)
        self._rows_seen += 1
        return key, ticket

    @locked
    def learn_label(self, ticket: tuple[Key, int], y: Any) -> list[Event]:
        if not isinstance(ticket, tuple | list) or len(ticket) != 2:
            raise InputError(f"a ticket is the pair that observe_one returned, not {ticket!r}")
        self._known(key := as_key(ticket[0], self._key))
        events = self._write("learn_label", key, ticket[1], y)
        return self._with_silent(key, events)

    def predict_one(self, x: Row) -> Any:
        return self._read("predict_one", x)

    def predict_proba_one(self, x: Row) -> dict[Any, float]:
        return self._read("predict_proba_one", x)

    def predict_dist_one(self, x: Row) -> Any:
        return self._read("predict_dist_one", x)

    def uncertainty_one(self, x: Row) -> dict[str, float]:
        return self._read("uncertainty_one", x)

    def log_prob_one(self, x: Row, y: Any = ...) -> float:
        return self._read("log_prob_one", x, *_given(y))

    def score_one(self, x: Row, y: Any = ...) -> float:
        return self._read("score_one", x, *_given(y))

    def explain_one(self, x: Row) -> dict[Any, float]:
        return self._read("explain_one", x)

    def _code(self) -> dict[str, Any]:
        return self._models.template._code()

    @locked
    def _rest(self, folder: str | None) -> None:
        """From now on, keys beyond `max_memory` rest in a scratch file in `folder`, and none is refused."""
        self._models.scratch = Scratch(folder)
        self._models.trim()

    @locked
    def _changes(self) -> Changes:
        """Only one may be open at a time."""
        return Changes(self._head(), self._models, self._lock)

    @locked
    def _read_from(self, read: Read) -> None:
        """Take a store, which has none of the keys yet. `read` gives what was last committed to it."""
        self._models.detach()
        self._models.read = read

    @locked
    def _detach(self) -> None:
        """Read every stored model, and need the store no more."""
        self._models.detach()

    def _to_checkpoint(self) -> checkpoint.Checkpoint:
        """Array i holds the bytes of the i-th key's own checkpoint."""
        head, models = self._head(), {str(i): blob for i, blob in enumerate(all_saved(self._models))}
        return head._replace(arrays={**head.arrays, **models})

    def _head(self) -> checkpoint.Checkpoint:
        """The checkpoint without the keys' models."""
        models = self._models
        blobs = {
            "keys": json.dumps(self.keys()).encode(),
            "troubled": json.dumps(models.troubled()).encode(),
            "template": checkpoint.to_bytes(models.template._to_checkpoint()),
        }
        arrays = {name: np.frombuffer(blob, np.uint8) for name, blob in blobs.items()}
        if self.settings.time is not None:
            arrays |= self._silence.export(self.keys())
        facts = {"key": self._key, "rows": self._rows_seen, "threads": self.threads}
        facts |= {"max_memory": models.max_memory} if self._given_memory else {}
        return checkpoint.Checkpoint("Keyed", facts | {"max_keys": models.max_keys}, arrays)

    @classmethod
    def _from_checkpoint(cls, saved: checkpoint.Checkpoint, **code: Any) -> Self:
        self = cls._from_head(saved, None, **code)
        for i, entry in enumerate(self._models.entries.values()):
            self._models.count(entry.hold(saved.arrays[str(i)]))
        return self

    @classmethod
    def _from_head(cls, head: checkpoint.Checkpoint, read: Read | None, **code: Any) -> Self:
        """A key's model is read when it is first needed."""
        facts, arrays = head.facts, head.arrays
        inner = checkpoint.from_bytes(arrays["template"].tobytes())
        template = _ESTIMATORS[inner.kind]._from_checkpoint(inner, **code)
        limits = {"max_keys": facts["max_keys"], "max_memory": facts.get("max_memory")}
        self = cls(template, facts["key"], threads=facts["threads"], **limits)
        self._rows_seen, self._models.read = facts["rows"], read
        keys = json.loads(arrays["keys"].tobytes())
        troubled = set(json.loads(arrays["troubled"].tobytes()))
        for key in keys:
            self._models.place(key, Entry(stored=read is not None, troubled=key in troubled))
        if "pulses" in arrays:
            self._silence.restore(keys, arrays["clock"], arrays["pulses"])
        return self
