"""Events: anomalies, columns gone missing or stuck, and the table through which all events reach Python."""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import kernel
from ..runtime.records import Ints, Ints3, Matrix, Vector

KINDS = ("anomaly", "change", "missing", "stuck", "open", "closed")  # The last two are an incident's states.
ANOMALY, CHANGE, MISSING, STUCK, OPEN, CLOSED = range(6)

# Columns of `Events.table`. An event takes one line for each column of the stream that it names.
#              anomaly                   change               missing, stuck        open, closed
#   STRENGTH   the column's share of it  evidence, in nats    the run's length      the column's guilt
#   SINCE      its row                   its first row        the run's first row   its first row
#   DETAIL     the row's score           one of `DIRECTIONS`  0                     its id
#   VALUE                                after it                                   at its worst
#   EXPECTED                             before it                                  for that row
#   NOTE                                 one of `WHATS`                             why it closed
EVENT_ROW, EVENT_KIND, EVENT_COLUMN, EVENT_STRENGTH, EVENT_SINCE, EVENT_DETAIL = range(6)
EVENT_VALUE, EVENT_EXPECTED, EVENT_NOTE, EVENT_WIDTH = range(6, 10)
RAISED, QUIET_UNTIL = range(2)  # Entries of `Alerts.status`.
_PRESENT, _LONGEST = range(2)  # The last axis of `Alerts.runs`.

# A row adds at most five lines a column, and the loops stop at half full: `crowded`.
_LINES_PER_COLUMN, _SPARE_LINES = 12, 64
WARM_UP = 100  # Rows before the first alarm. Until then, surprise says more of the model than of the data.
# What an alarm adds to the threshold, in decades. More holds the budget sooner, and hides more that follows.
_CAUTION = 0.1
# The further out in the tails, the less the model knows: more for each decade of the budget past 10⁻³.
_CAUTION_PER_DECADE, _TRUSTED_DECADES = 0.4, 3
_NAMED_WITHIN = 3  # An alarm names the columns within this factor of the worst surprise. More names more.
_LEAST_RUN = 20  # Rows. Less would report an outage sooner, and ordinary gaps and repeats too.
_RUN_FACTOR = 3  # A run must be so many times the column's longest, since some columns often pause.
_LONGEST_REMEMBERED = 1000  # Rows. One long outage must not hide all later ones.
_RESCALE_DECADES, _RESCALE_ABOVE, _RESCALE_BY = 100, 1e100, 1e-100  # Keep a series far from overflow.


class Events(NamedTuple):
    table: Matrix  # [lines, EVENT_WIDTH]
    filled: Ints  # [1] Lines in use.


class Alerts(NamedTuple):
    budget: float  # False alarms a row.
    cool_down: int  # Rows of silence after an alarm.
    status: Vector  # What past alarms add to the threshold, and the row at which the cool-down ends.
    runs: Ints3  # [columns, 2, 2] For missing and for repeated values: the present run, the longest before.


def new_events(columns: int) -> Events:
    return Events(np.zeros((_SPARE_LINES + _LINES_PER_COLUMN * columns, EVENT_WIDTH)), np.zeros(1, np.int64))


def new_alerts(budget: float, cool_down: int, columns: int) -> Alerts:
    return Alerts(budget, cool_down, np.zeros(2), np.zeros((columns, 2, 2), np.int64))


@kernel
def announce(
    events: Events, row: int, kind: int, column: int, strength: float, since: int, detail: float
) -> None:
    """Add a line to the table of events."""
    line = events.table[events.filled[0]]
    line[EVENT_ROW], line[EVENT_KIND], line[EVENT_COLUMN] = row, kind, column
    line[EVENT_STRENGTH], line[EVENT_SINCE], line[EVENT_DETAIL] = strength, since, detail
    line[EVENT_VALUE] = line[EVENT_EXPECTED] = line[EVENT_NOTE] = 0.0
    events.filled[0] += 1


@kernel
def annotate(events: Events, value: float, expected: float, note: float) -> None:
    """Complete the line that was announced last."""
    line = events.table[events.filled[0] - 1]
    line[EVENT_VALUE], line[EVENT_EXPECTED], line[EVENT_NOTE] = value, expected, note


@kernel
def crowded(events: Events) -> bool:
    """Whether the table might not hold another row's events."""
    return 2 * events.filled[0] > len(events.table)


@kernel
def combine(surprises: float, observed: int) -> float:
    """Fisher's method: -log₁₀ P(the surprises of n = `observed` independent columns sum to this or more).

    A surprise is -log₁₀ of a uniform p-value, so x = ln 10·Σ surprise is Gamma(n, 1), whose upper tail is

        P = exp(-x)·Σₖ xᵏ/k!        k = 0, ..., n - 1
    """
    x = surprises * math.log(10)
    series, scaled_by = 1.0, 0.0
    for k in range(observed - 1, 0, -1):  # Σₖ xᵏ/k! by Horner's rule, rescaled before it overflows.
        series = math.exp(-scaled_by) + series * x / k if scaled_by else 1 + series * x / k
        if series > _RESCALE_ABOVE:
            series, scaled_by = series * _RESCALE_BY, scaled_by + _RESCALE_DECADES * math.log(10)
    return max(x - scaled_by - math.log(series), 0.0) / math.log(10)


@kernel
def check_score(a: Alerts, events: Events, row: int, score: float, surprises: np.ndarray) -> None:
    """Alarm if `score` passes -log₁₀(budget), naming the columns with the highest `surprises` [columns].

    Each alarm raises the threshold, and each quiet row lowers it again by `budget` times as much. So alarms
    keep to the budget in the long run, even where the model's tails are too thin.
    """
    if row < WARM_UP or row < a.status[QUIET_UNTIL]:
        return
    depth = -math.log10(a.budget)
    caution = _CAUTION + _CAUTION_PER_DECADE * max(depth - _TRUSTED_DECADES, 0.0)
    if score <= depth + a.status[RAISED]:
        a.status[RAISED] = max(a.status[RAISED] - caution * a.budget, 0.0)
        return
    a.status[RAISED], a.status[QUIET_UNTIL] = a.status[RAISED] + caution, row + 1 + a.cool_down
    worst = whole = 0.0
    for surprise in surprises:
        if not math.isnan(surprise):
            worst, whole = max(worst, surprise), whole + surprise
    for j in range(len(surprises)):
        if _NAMED_WITHIN * surprises[j] >= worst:
            announce(events, row, ANOMALY, j, surprises[j] / whole, row, score)


@kernel
def check_run(a: Alerts, events: Events, row: int, j: int, kind: int, going: bool) -> None:
    """Count column j's run of `MISSING` or `STUCK` values, which this row keeps `going` or ends.

    A run is reported once, when it has become much longer than any before it.
    """
    run = a.runs[j, kind - MISSING]
    if not going:
        run[_PRESENT], run[_LONGEST] = 0, max(run[_PRESENT], run[_LONGEST])
        return
    run[_PRESENT] += 1
    needed = max(_LEAST_RUN, _RUN_FACTOR * min(run[_LONGEST], _LONGEST_REMEMBERED))
    if row >= WARM_UP and (run[_PRESENT] == needed or (row == WARM_UP and run[_PRESENT] > needed)):
        announce(events, row, kind, j, float(run[_PRESENT]), row + 1 - run[_PRESENT], 0.0)
