"""Columns that have gone missing or stuck: a run of such values that is much longer than any before it."""

from typing import NamedTuple

import numpy as np

from ..kernels.runtime.jit import kernel
from ..kernels.runtime.records import Ints
from .anomalies import WARM_UP
from .events import Events, announce

_LEAST_RUN = 20  # Rows. Less would report an outage sooner, and ordinary gaps and repeats too.
_RUN_FACTOR = 3  # A run must be so many times the column's longest, since some columns often pause.
_LONGEST_REMEMBERED = 1000  # Rows. One long outage must not hide all later ones.


class Runs(NamedTuple):
    present: Ints  # [columns] The length of the run under way.
    longest: Ints  # [columns] Of those before it.


def new_runs(columns: int) -> Runs:
    return Runs(np.zeros(columns, np.int64), np.zeros(columns, np.int64))


@kernel
def count(runs: Runs, events: Events, row: int, j: int, kind: int, goes_on: bool) -> None:
    """Lengthen or end column j's run. It is reported once, as an event of that `kind`."""
    if not goes_on:
        runs.present[j], runs.longest[j] = 0, max(runs.present[j], runs.longest[j])
        return
    runs.present[j] = length = runs.present[j] + 1
    needed = max(_LEAST_RUN, _RUN_FACTOR * min(runs.longest[j], _LONGEST_REMEMBERED))
    if row >= WARM_UP and (length == needed or (row == WARM_UP and length > needed)):
        announce(events, row, kind, j, (float(length), float(row + 1 - length)))
