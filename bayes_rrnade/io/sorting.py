"""Rows sorted by time, in sorted runs on disk that are then merged, so that memory stays nearly flat."""

import pickle
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import IO

import numpy as np

from ..errors import InputError
from .block import Block, joined

RUN_CELLS = 2_000_000  # Sorted at once.
_PAGES = 64  # In a run. The merge holds one of each run.
_BLOCK_ROWS = 50_000

Timed = tuple[Block, np.ndarray]


def by_time(blocks: Iterable[Block], times_of: Callable[[Block], np.ndarray]) -> Iterator[Block]:
    """The rows of one source by their whole-numbered times. Rows of one time keep their order."""
    held: list[Timed] = []
    runs: list[_Run] = []
    cells, block = 0, None
    try:
        with tempfile.SpooledTemporaryFile(1) as file:
            for block in blocks:
                if len(block):
                    held.append((block, times_of(block)))
                    cells += len(block) * len(block.cells)
                if cells >= RUN_CELLS:
                    runs.append(_Run(file, *_sorted(held)))
                    held, cells = [], 0
                    yield Block(block.source)  # As from an idle pipe: the reader may heed a signal.
            if held and runs:
                runs.append(_Run(file, *_sorted(held)))
                held = []
            for block in [_sorted(held)[0]] if held else _merged(runs):
                yield from (block[start : start + _BLOCK_ROWS] for start in range(0, len(block), _BLOCK_ROWS))
    except OSError as error:
        name = block.source.name if block is not None else "the rows"
        raise InputError(f"cannot sort {name} in the temporary folder: {error.strerror}") from None


def _sorted(parts: list[Timed]) -> Timed:
    times = np.concatenate([times for _, times in parts])
    order = np.argsort(times, kind="stable")
    return joined([block for block, _ in parts]).take(order), times[order]


class _Run:
    """Sorted rows in a file, of which the next page is in `block` and `times`."""

    def __init__(self, file: IO[bytes], block: Block, times: np.ndarray) -> None:
        self._file, self._pages = file, deque[int]()
        for rows in np.array_split(np.arange(len(block)), min(_PAGES, len(block))):
            page = block.take(rows)
            self._pages.append(file.seek(0, 2))
            pickle.dump((page.cells, page.lines, times[rows]), file)
        self.block = block
        self._turn()

    def _turn(self) -> None:
        self._file.seek(self._pages.popleft())
        cells, lines, self.times = pickle.load(self._file)
        self.block = replace(self.block, cells=cells, lines=lines)

    def pop(self, count: int) -> Timed:
        first = self.block[:count], self.times[:count]
        self.block, self.times = self.block[count:], self.times[count:]
        if not len(self.times) and self._pages:
            self._turn()
        return first


def _merged(runs: list[_Run]) -> Iterator[Block]:
    while runs := [run for run in runs if len(run.times)]:
        # Nothing on disk comes before the page that ends first. Of equal times, earlier runs go first.
        end, first = min((run.times[-1], i) for i, run in enumerate(runs))
        counts = [
            run.times.searchsorted(end, "right" if i <= first else "left") for i, run in enumerate(runs)
        ]
        yield _sorted([run.pop(count) for run, count in zip(runs, counts, strict=True) if count])[0]
