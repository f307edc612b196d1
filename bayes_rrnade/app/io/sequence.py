"""The blocks of sources that have a time, as converted frames in the order in which they are learned."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import chain, count, groupby, islice

import numpy as np
import pandas as pd

from ...errors import InputError
from . import text, time_watch
from .block import Block, joined, quiet
from .converter import Converter
from .dates import TIME
from .options import SAMPLE_ROWS
from .ordering import SortTimes, Steps, is_newest_first, is_shuffled, keys_of, times_of
from .roster import NUMBER_ROLES, TEXT_ROLES
from .sorting import Sorter, Timed, by_time
from .source import Source

Frames = Iterator[tuple[pd.DataFrame, np.ndarray]]  # With the index of each row's source.


def idle() -> tuple[pd.DataFrame, np.ndarray]:
    return pd.DataFrame(), np.empty(0, np.int64)


class Sequencer:
    """`last_row` gives a source's row that was held back, once it is known that nothing is appended to it."""

    def __init__(
        self,
        converter: Converter,
        sources: Sequence[Source],
        last_row: Callable[[Source], Iterable[Block]],
        resumed: bool,
    ) -> None:
        self._converter, self._plan, self._last_row = converter, converter.plan, last_row
        self._places, self._notes = {id(source): i for i, source in enumerate(sources)}, sources[0].notes
        self._name, self._resumed = sources[0].name if len(sources) == 1 else "the input", resumed
        # A job that has learned several series as one goes on so. One that has seen a single name has not.
        columns = self._plan.columns.items() if resumed else ()
        self._usual = {name for name, c in columns if c.role != "category" or len(c.spellings) != 1}

    def as_they_come(self, blocks: Iterable[Block]) -> Frames:
        plan, steps, done = self._plan, Steps(), 0
        watch = time_watch.watch_of(plan, in_order=False)
        for block in blocks:
            if not len(block):
                yield idle()
                continue
            frame = self._converter.convert(block)
            times, block = times_of(frame, plan), self._converter.renamed(block)
            numbers, done = done + np.arange(len(frame)), done + len(frame)
            self._object(watch.look(Timed(self._with_unused(frame, block), times, numbers)))
            if "series" not in self._notes and (back := steps(times, keys_of(frame, plan)) < 0).any():
                self._notes.warn(
                    "backwards",
                    f"{block.at(back.argmax(), plan.time or '')}: time runs backwards. A pipe is taken as it "
                    "comes: to have the rows sorted, give them as a file",
                )
            yield frame, np.full(len(frame), self._places[id(block.source)])

    def in_order(self, blocks: Iterable[Block]) -> Frames:
        """If a bad line stops the reading, the rows before it come first."""
        plan, sort_times, failure = self._plan, SortTimes(), None
        starts, places, indexed = [], [], False
        with closing(Sorter(pd.concat)) as sorter:
            try:
                for block in self._oldest_first(blocks):
                    if len(block):
                        frame = self._converter.convert(block)
                        times, indexed = times_of(frame, plan), indexed or frame.index.dtype.kind == "M"
                        order = sort_times(times, keys_of(frame, plan))
                        starts.append(sorter.count)
                        places.append(self._places[id(block.source)])
                        frame = self._with_unused(frame, self._converter.renamed(block)).set_axis(times)
                        sorter.add(frame, order, frame.shape[1])
                    yield idle()
            except InputError as error:
                failure = error
            watch = time_watch.watch_of(plan, in_order=True)
            for part in () if sort_times.rising else sorter:
                self._object(watch.look(part._replace(times=part.rows.index.to_numpy(TIME))))
                if not watch.windows_left:
                    break
                yield idle()
            for part in sorter:
                sources = np.array(places)[np.searchsorted(starts, part.numbers, "right") - 1]
                frame = self._by_the_plan(part.rows)
                if not sort_times.rising:
                    self._note_rivals(frame, part.times, sources)
                yield frame if indexed else frame.reset_index(drop=True), sources
        if failure:
            raise failure

    def _oldest_first(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """A source that has the newest row first is turned round, so that it reads as if it had not."""
        plan, key = self._plan, self._plan.choices.key
        assert plan.clock
        for _, group in groupby(blocks, key=lambda block: id(block.source)):
            head: list[Block] = []
            rest: Iterable[Block] = group
            try:
                for block in rest:
                    head += [block] * bool(len(block))
                    if sum(map(len, head)) >= SAMPLE_ROWS:
                        break
                    yield block[:0]
            except InputError as error:
                if not head:
                    raise
                rest = _raising(error)
            if not head:
                continue
            first = quiet(self._converter.renamed(joined(head)[:SAMPLE_ROWS]))
            if not set(plan.clock.columns) <= set(first.cells) or (key and key not in first.cells):
                yield from chain(head, rest)  # The converter says what is lacking.
                continue
            times, keys = plan.clock.read(first), text.read_keys(first, key) if key else None
            turned = is_newest_first(times, keys, plan.wall)
            last = self._last_row(head[0].source) if turned or is_shuffled(times, keys) else ()
            yield from _backwards(chain(head, rest, last)) if turned else chain(head, rest, last)

    def _with_unused(self, frame: pd.DataFrame, block: Block) -> pd.DataFrame:
        """An ignored column may name series. A space after its name keeps its raw cells from the model."""
        ignored = (name for name in self._plan.having("ignored") if name in block.cells)
        unused = {f"{name} ": cells for name, cells in time_watch.as_columns(block, ignored).items()}
        return pd.concat([frame, pd.DataFrame(unused, frame.index)], axis=1) if unused else frame

    def _by_the_plan(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Rows that were converted at different times, with the columns and types that the plan has now."""
        plan = self._plan
        used = {*plan.having(*NUMBER_ROLES, *TEXT_ROLES, "key"), plan.time}
        frame = rows.reindex(columns=[name for name in plan.columns if name in used])
        for name in plan.having(*NUMBER_ROLES):
            if frame[name].dtype != float:
                frame[name] = pd.to_numeric(frame[name].astype(object), errors="coerce").astype(float)
        for name in plan.having(*TEXT_ROLES):
            words = frame[name].to_numpy(object, copy=True)
            words[pd.isna(words)] = None
            frame[name] = pd.Series(words, frame.index, "object")
        return frame

    def _object(self, found: list[str]) -> None:
        plan, found = self._plan, [name.rstrip() for name in found]
        if not found:
            return
        usual = self._resumed and {*self._usual, *plan.choices.ignore}.issuperset(found)
        if not usual and not time_watch.is_meant(plan, found):
            raise time_watch.refusal(plan, self._name, found, self._resumed)
        self._notes.warn(
            "series", f"{time_watch.told_apart(plan, self._name, found)}, or they are learned as one"
        )

    def _note_rivals(self, frame: pd.DataFrame, times: np.ndarray, sources: np.ndarray) -> None:
        """Files with one series each, and no column that names it."""
        rows = np.flatnonzero((times[1:] == times[:-1]) & (sources[1:] != sources[:-1]))
        if len(rows) > len(frame) / 4 and "series" not in self._notes and not self._plan.choices.key:
            prints = pd.util.hash_pandas_object(frame, index=False)
            if prints.duplicated().sum() < len(rows) / 2:
                self._notes.warn(
                    "series",
                    "several files have other values for the same times, and are learned as one series. "
                    "If each is a series, add a column that names it, and give that to --key",
                )


def _raising(error: InputError) -> Iterator[Block]:
    yield from ()
    raise error


def _backwards(blocks: Iterable[Block]) -> Iterator[Block]:
    countdown = count(0, -1)
    return by_time(blocks, lambda block: np.fromiter(islice(countdown, len(block)), np.int64))
