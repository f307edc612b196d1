"""An external merge sort by time: sorted runs wait in a temporary file, so that memory stays flat."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from .block import Block, joined
from .options import BLOCK_CELLS

RUN_CELLS = 2_000_000  # Sorted at once.
_PAGES = 64  # In a run. A merge holds about one page of each run, so as many runs are merged into one.
_BLOCK_ROWS = 50_000


class Timed(NamedTuple):
    rows: Any  # A `Block` or a DataFrame.
    times: np.ndarray
    numbers: np.ndarray  # Each row's place in the input.

    def take(self, rows: np.ndarray) -> "Timed":
        return Timed(self.rows.take(rows), self.times[rows], self.numbers[rows])

    def split(self, size: int) -> Iterator["Timed"]:
        count = len(self.times)
        for start in range(0, count, size):
            yield self if count <= size else self.take(np.arange(start, min(start + size, count)))


class _Page(NamedTuple):
    time: int  # Of its first row,
    number: int  # as is this.
    position: int


class Sorter:
    """Rows by their whole-numbered times, and those of one time as they were added. Can be read again."""

    def __init__(self, join: Callable[[Sequence[Any]], Any]) -> None:
        self._join, self._file = join, tempfile.SpooledTemporaryFile(1)  # noqa: SIM115
        self._held: list[Timed] = []
        self._runs: list[list[_Page]] = []
        self._long_runs: list[_Page] = []
        self._failure: InputError | None = None
        self.count, self._cells, self._width = 0, 0, 1

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()

    def add(self, rows: Any, times: np.ndarray, width: int) -> None:
        self._held.append(Timed(rows, times, self.count + np.arange(len(times))))
        self.count, self._width = self.count + len(times), max(self._width, width)
        self._cells += len(times) * width
        if self._cells >= RUN_CELLS:
            self._spill()

    def __iter__(self) -> Iterator[Timed]:
        if self._failure:
            raise self._failure
        if self._held and (self._runs or self._long_runs):
            self._spill()
        self._held = [self._sorted(self._held)] if self._held else []
        for part in self._held or self._merged(self._long_runs, *self._runs):
            yield from part.split(min(_BLOCK_ROWS, BLOCK_CELLS // self._width + 1))

    def _sorted(self, parts: Sequence[Timed]) -> Timed:
        rows, times, numbers = zip(*parts, strict=True)
        whole = Timed(self._join(rows), np.concatenate(times), np.concatenate(numbers))
        if (whole.times[1:] >= whole.times[:-1]).all() and (np.diff(whole.numbers) > 0).all():
            return whole
        return whole.take(np.lexsort((whole.numbers, whole.times)))

    def _spill(self) -> None:
        self._runs.append(self._written([self._sorted(self._held)]))
        self._held, self._cells = [], 0
        if len(self._runs) >= _PAGES:
            self._long_runs += self._written(self._merged(*self._runs))
            self._runs = []

    def _written(self, parts: Iterable[Timed]) -> list[_Page]:
        pages = []
        try:
            for part in parts:
                for page in part.split(RUN_CELLS // _PAGES // self._width + 1):
                    pages.append(_Page(page.times[0], page.numbers[0], self._file.seek(0, 2)))
                    pickle.dump(page, self._file)
            self._file.flush()
        except OSError as error:
            self._failure = InputError(
                f"cannot sort the rows in the temporary folder: {error.strerror}. Set TMPDIR to one with room"
            )
            raise self._failure from None
        return pages

    def _merged(self, *runs: list[_Page]) -> Iterator[Timed]:
        """Pages are read in the order of their first rows. What comes before the next page is final."""
        pages = sorted(page for run in runs for page in run)
        held: list[Timed] = []
        wanted = 0  # More rows before the next sort: as many as were left over from the last.
        for page, after in zip(pages, [*pages[1:], None], strict=False):
            self._file.seek(page.position)
            held.append(pickle.load(self._file))
            wanted -= len(held[-1].times)
            if after is None:
                yield self._sorted(held)
            elif wanted <= -BLOCK_CELLS // self._width:
                part = self._sorted(held)
                ahead = np.where(
                    part.times == after.time, part.numbers < after.number, part.times < after.time
                )
                yield part.take(np.flatnonzero(ahead))
                held = [] if ahead.all() else [part.take(np.flatnonzero(~ahead))]
                wanted = int(np.sum(~ahead))


def by_time(blocks: Iterable[Block], times_of: Callable[[Block], np.ndarray]) -> Iterator[Block]:
    """The raw rows of one source, sorted. If a bad line stops them, those before it come first."""
    failure = None
    with closing(Sorter(joined)) as sorter:
        try:
            for block in blocks:
                source = block.source
                if len(block):
                    sorter.add(replace(block, source=None), times_of(block), len(block.cells))  # type: ignore[arg-type]
                yield Block(source)  # As from an idle pipe: the reader may heed a signal.
        except InputError as error:
            failure = error
        yield from (replace(part.rows, source=source) for part in sorter)
    if failure:
        raise failure
