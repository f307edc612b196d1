"""One frame through many keys' models, on several threads.

Reading a frame and making a table cost more than the model does on a few rows. So keys whose models have the
same structure, and will keep it, form a group for which both are done once. Any other key is a group of one.

Nothing is changed until all the input has been accepted: keys that may yet be refused go first, on copies.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ..engine.machine import TIME
from ..errors import InputError
from ..estimators.batch import Batch, Run
from ..table import Table, Values
from .merging import GroupOutput
from .models import Key, KeyModels
from .packed import Packed, Structure
from .staging import Staging

T = TypeVar("T")
R = TypeVar("R")
_TASK_ROWS = 1024  # About as many as a thread takes on at a time,
_FEWEST_TASK_ROWS = 64  # or fewer if other threads would be idle.
_FEWEST_OUTPUTS = 64  # Numbers for each key. Below, the time is mostly Python's, and threads only take turns.
_SPLIT = 8  # The parts into which a group is cut, to find the keys that grow.
_WIDE = 16  # Columns, beyond which a model is handed only those that its rows have values in.


class KeyRows(NamedTuple):
    key: Key
    positions: np.ndarray  # In the frame.
    structure: Structure
    start: Packed | None  # Of a new key.


Group = list[KeyRows]


def _in_threads(function: Callable[[T], R], tasks: Sequence[T], threads: int) -> list[R]:
    if min(threads, len(tasks)) <= 1:
        return [function(task) for task in tasks]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, tasks))
    finally:
        pool.shutdown(cancel_futures=True)


class KeyedRun:
    """A key's model is fetched when its turn comes, so not all need be in memory at once."""

    def __init__(
        self, models: KeyModels, frame: Table, y: Values, options: Mapping[str, Any], learns: bool
    ) -> None:
        self._models, self._frame, self._y, self._options, self._learns = models, frame, y, options, learns
        columns = frame.columns.values()
        self._present = np.column_stack([*map(pd.notna, columns)]) if len(columns) > _WIDE else None

    def run(self, keys: Sequence[KeyRows], threads: int) -> list[GroupOutput]:
        if not keys:
            return [self._no_rows()]
        alike: dict[Structure, Group] = {}
        with Staging(self._models) as staging:
            for own in keys:
                alike.setdefault(own.structure, []).append(own)
                if own.start and self._learns:
                    staging.add(own.key, own.start, shared=True)
            groups = [found for group in alike.values() for found in self._split(group, min(len(keys), 2))]
            alone = [group[0] for group, batch in groups if batch is None]
            outputs = _in_threads(partial(self._run_alone, staging), alone, threads)
            staging.commit(own.key for own in keys)
        outputs += [self._run(group, batch, threads) for group, batch in groups if batch]
        self._models.trim()
        return outputs

    def _no_rows(self) -> GroupOutput:
        with self._models.unpackers.opened(self._models.blank) as model:
            batch, none = model._read(self._frame, self._y, **self._options), np.empty(0, np.int64)
            return GroupOutput(
                [], [], none, none, 0, model._outputs(model._output_names(), none, batch, batch.new_output())
            )

    def _before(self, own: KeyRows) -> Packed:
        return own.start or self._models.get(own.key)

    def _read(self, group: Group) -> Batch:
        """The rows of these keys, one key after another, as the first one's model reads them."""
        frame, y, positions = self._frame, self._y, np.concatenate([own.positions for own in group])
        if self._present is not None:
            wanted, time = self._present[positions].any(axis=0).tolist(), self._models.template.settings.time
            frame = frame.without(
                {n for n, own in zip(frame.columns, wanted, strict=True) if not own} - {time}
            )
        frame, y = frame.take(positions), None if y is None else y.take(positions)
        with self._models.unpackers.opened(self._before(group[0])) as model:
            batch = model._read(frame, y, **self._options)
        return batch if self._learns else batch.without_learning()

    def _split(self, group: Group, fewest: int = 2) -> Iterator[tuple[Group, Batch | None]]:
        """Parts whose every value can be read, and needs no new slot or class; the other keys with None."""
        if len(group) < fewest or group[0].structure.holds_labels:
            yield from (([own], None) for own in group)
            return
        try:
            batch = self._read(group)
        except InputError:
            batch = None  # The key that is to blame will say so.
        if batch and not (batch.grows or batch.unreadable):
            yield group, batch
            return
        size = -(-len(group) // _SPLIT) if len(group) > 2 * _SPLIT else 1
        for start in range(0, len(group), size):
            yield from self._split(group[start : start + size])

    def _run_alone(self, staging: Staging, own: KeyRows) -> GroupOutput:
        try:
            batch = self._read([own])
        except InputError as error:
            raise InputError(f"key {own.key!r}: {error}") from None
        return self._run([own], batch, 1, staging)

    def _run(self, group: Group, batch: Batch, threads: int, staging: Staging | None = None) -> GroupOutput:
        out, edges = batch.new_output(), np.cumsum([0, *(len(own.positions) for own in group)])
        models, spans = staging or self._models, list(pairwise(edges.tolist()))
        take = self._before if not self._learns else lambda own: models.take(own.key)

        def learn(members: range) -> tuple[list[Run], Sequence[Any]]:
            runs = []
            with self._models.unpackers.lend(group[0].structure.parts) as unpacker:
                for i in members:
                    packed = take(group[i])
                    model = unpacker.unpack(packed)
                    runs.append(model._take(batch, out, *spans[i]))
                    if self._learns:
                        models.put(group[i].key, unpacker.repack(model, packed))
                return runs, model._output_names()

        threads = threads if out.size >= _FEWEST_OUTPUTS * len(group) else 1
        size = min(max(-(-len(out) // threads), _FEWEST_TASK_ROWS), _TASK_ROWS)
        cuts = [0, *np.flatnonzero(np.diff(edges[:-1] // size)) + 1, len(group)]
        tasks = _in_threads(learn, [range(*ends) for ends in pairwise(cuts)], threads)
        runs = [run for done, _ in tasks for run in done]
        row = np.arange(len(out)) + np.repeat([run.offset for run in runs], np.diff(edges))
        outputs = self._models.template._outputs(tasks[0][1], row, batch, out)
        positions = np.concatenate([own.positions for own in group])
        keys = [own.key for own in group]
        return GroupOutput(keys, runs, positions, batch.rows[:, TIME], batch.unreadable, outputs)
