"""One frame through many keys' models, on several threads.

Reading a frame and making a table cost more than the model does on a few rows. So keys whose models have the
same structure, and will keep it, form a group for which both are done once. Only the kernels, which release
the GIL, run key by key. A key that grows, or has labels held back, goes through its own `run`.

Nothing is changed until all the input has been accepted.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ..engine.machine import TIME
from ..errors import InputError
from ..estimators.base import Run
from ..estimators.classifier import Classifier
from ..estimators.result import WARM_UP, Totals
from ..estimators.schema import Encoded
from ..estimators.values import numbers
from ..settings import TARGET
from .claims import Claim
from .merging import Piece, Track
from .packing import Packed, Structure, pack, with_attributes_of
from .shelf import Key, Shelf

T = TypeVar("T")
R = TypeVar("R")
_TASK_ROWS = 1024  # About as many as a thread takes on at a time,
_FEWEST_TASK_ROWS = 64  # or fewer if other threads would be idle.
_SPLIT = 8  # The parts into which a group is cut, to find the keys that grow.
_WIDE = 16  # Columns, beyond which a model is handed only those that its rows have values in.


@dataclass
class Share:
    """One key's share of a frame."""

    key: Key
    positions: np.ndarray
    structure: Structure
    start: Packed | None  # Of a new key.


def _in_threads(function: Callable[[T], R], tasks: Sequence[T], threads: int) -> list[R]:
    if min(threads, len(tasks)) <= 1:
        return [function(task) for task in tasks]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, tasks))
    finally:
        pool.shutdown(cancel_futures=True)


class Pass:
    """A key's model is fetched when its turn comes, so not all need be in memory at once."""

    def __init__(
        self,
        shelf: Shelf,
        frame: pd.DataFrame,
        y: pd.Series | None,
        options: Mapping[str, Any],
        threads: int,
        learns: bool,
    ) -> None:
        self.shelf, self.threads, self.learns = shelf, threads, learns
        self._frame, self._y, self._options = frame, y, options
        self._present = frame.notna().to_numpy() if len(frame.columns) > _WIDE else None

    def run(self, streams: Sequence[Share]) -> list[Piece]:
        groups: list[list[Share]] = []
        alone: list[Share] = []
        with Claim(self.shelf) as claim:
            for stream in streams:
                if stream.start and self.learns:
                    claim.add(stream.key, stream.start, shared=True)
            for alike in _by_structure(streams):
                for group, steady in self._sort_out(alike):
                    groups.append(group) if steady else alone.extend(group)
            pieces = _in_threads(partial(self._run_alone, claim), alone, self.threads)
            claim.settle(stream.key for stream in streams)
        pieces += [self._run_together(group) for group in groups]
        self.shelf.trim()
        return pieces

    def packed(self, stream: Share) -> Packed:
        """The key's model before its rows, to read."""
        packed = stream.start or self.shelf.get(stream.key)
        return packed if self.learns else packed._replace(own=packed.own | {"_frozen": True})

    def _arguments(self, positions: np.ndarray) -> tuple[Any, ...]:
        if self._present is None:
            frame = self._frame.take(positions)
        else:
            is_time = self._frame.columns == self.shelf.template.settings.time
            columns = np.flatnonzero(self._present[positions].any(axis=0) | is_time)
            frame = self._frame.take(columns, axis=1).take(positions)
        return (frame,) if self._y is None else (frame, self._y.take(positions))

    def _sort_out(self, group: list[Share]) -> Iterator[tuple[list[Share], bool]]:
        """Parts of a group, each with whether it can run together."""
        if len(group) == 1 or self._options.get("delay") or group[0].structure.holds_labels:
            yield group, False
        elif self._is_steady(group):
            yield group, True
        else:
            size = -(-len(group) // _SPLIT) if len(group) > 2 * _SPLIT else 1
            for start in range(0, len(group), size):
                yield from self._sort_out(group[start : start + size])

    def _is_steady(self, group: list[Share]) -> bool:
        """Whether every value can be read, and none needs a new slot or class."""
        frame, *y = self._arguments(np.concatenate([stream.positions for stream in group]))
        with self.shelf.benches.opened(self.packed(group[0])) as model:
            try:
                encoded = model._encode(frame)
                if isinstance(model, Classifier):
                    odd_labels = len(model._encode_labels(*y)[0]) > len(model.classes)
                else:
                    odd_labels = bool(y and numbers(y[0], TARGET)[1])
            except InputError:
                return False  # The key that is to blame will say so.
        return not (encoded.new or encoded.unreadable or odd_labels)

    def _run_alone(self, claim: Claim, stream: Share) -> Piece:
        with self.shelf.benches.opened(self.packed(stream)) as model:
            first_row = model.rows_seen
            try:
                result = model.run(*self._arguments(stream.positions), **self._options)
            except InputError as error:
                raise InputError(f"key {stream.key!r}: {error}") from None
            track = Track(stream.key, stream.positions, first_row, result.events, result._reports)
            if self.learns:
                packed = pack(model)
                claim.add(stream.key, packed, grows=packed.parts != stream.structure.parts)
            return Piece([track], result.rows, result.pit, result.totals.sums)

    def _run_together(self, group: list[Share]) -> Piece:
        """One model's `run` reads all the rows and makes the table, but hands the playing to each key."""
        spread = _Spread(self, group)
        with self.shelf.benches.opened(self.packed(group[0])) as model:
            model._play, digest = spread.play, getattr(type(model), "_digest", None)
            model._digest = lambda _, *rest: spread.digest(lambda *given: digest(model, *given), *rest)  # type: ignore[misc]
            positions = np.concatenate([stream.positions for stream in group])
            result = model.run(*self._arguments(positions), **self._options)
        sums = {**result.totals.sums, "rows": len(positions), "refused_updates": spread.refused}
        return Piece(spread.tracks, result.rows.assign(row=spread.row_numbers()), result.pit, sums)


def _by_structure(streams: Sequence[Share]) -> list[list[Share]]:
    groups: dict[Structure, list[Share]] = {}
    for stream in streams:
        groups.setdefault(stream.structure, []).append(stream)
    return list(groups.values())


class _Spread:
    """Stands in for `_play` and `_digest` on rows that are those of several keys, one key after another."""

    def __init__(self, whole: Pass, group: list[Share]) -> None:
        self._pass, self._shelf, self._group, self._threads = whole, whole.shelf, group, whole.threads
        self._edges = np.cumsum([0, *(len(stream.positions) for stream in group)]).tolist()
        self.tracks: list[Track] = []
        self.refused = 0

    def row_numbers(self) -> np.ndarray:
        offsets = np.array([track.first_row for track in self.tracks]) - self._edges[:-1]
        return np.arange(self._edges[-1]) + np.repeat(offsets, np.diff(self._edges))

    def play(self, _: Run, todo: int, encoded: Encoded, out: np.ndarray, start: int, stop: int) -> None:
        def task(members: range) -> list[tuple[Track, int]]:
            with self._shelf.benches.lend(self._group[0].structure.parts) as bench:
                return [self._play_key(bench, i, todo, encoded, out) for i in members]

        size = min(max(-(-self._edges[-1] // self._threads), _FEWEST_TASK_ROWS), _TASK_ROWS)
        cuts = [0, *np.flatnonzero(np.diff(np.array(self._edges[:-1]) // size)) + 1, len(self._group)]
        for played in _in_threads(task, [range(*ends) for ends in pairwise(cuts)], self._threads):
            self.tracks += [track for track, _ in played]
            self.refused += sum(refused for _, refused in played)

    def _play_key(
        self, bench: Any, i: int, todo: int, encoded: Encoded, out: np.ndarray
    ) -> tuple[Track, int]:
        stream, span = self._group[i], slice(self._edges[i], self._edges[i + 1])
        learns, part = self._pass.learns, encoded.part(span)
        packed = self._shelf.take(stream.key) if learns else self._pass.packed(stream)
        if bench.can_play(packed, todo, part):
            first_row, refused, model = bench.play(packed, todo, part.rows, out[span])
            if model is None:
                self._shelf.put(stream.key, packed)
                return Track(stream.key, stream.positions, first_row, [], ()), refused
            run = Run(model._machine)
            model._collect(run, lambda row: part.rows[row - first_row, TIME])
            self._shelf.put(stream.key, with_attributes_of(model, packed))
            return Track(stream.key, stream.positions, first_row, run.events, run.reports), refused
        model = bench.unpack(packed)
        run = Run(model._machine)
        model._play(run, todo, part, out[span], 0, len(stream.positions))
        if learns:
            self._shelf.put(stream.key, bench.repack(model, packed))
        refused = int(run.totals(model._machine, 0, {}).sums["refused_updates"])
        return Track(stream.key, stream.positions, run.first_row, run.events, run.reports), refused

    def digest(
        self, digest: Callable[..., Any], rows: np.ndarray, out: np.ndarray, intervals: bool
    ) -> Mapping[str, float]:
        """Each key has a warm-up of its own, so the sums of young rows and of the others are made apart."""
        young = self.row_numbers() < WARM_UP
        early = digest(WARM_UP - len(out), rows[young], out[young], intervals)
        later = digest(WARM_UP, rows[~young], out[~young], intervals)
        return (Totals(early) + Totals(later)).sums
