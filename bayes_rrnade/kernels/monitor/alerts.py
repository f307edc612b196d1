"""Events: anomalies, columns gone missing or stuck, and the table through which all events reach Python."""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.jit import kernel
from ..runtime.records import Ints, Ints3, Matrix, Vector

KINDS = ("anomaly", "change", "missing", "stuck")
ANOMALY, CHANGE, MISSING, STUCK = range(4)
WARM_UP = 100  # Rows before the first alarm.
_LEAST_RUN = 20


class Events(NamedTuple):
    table: Matrix  # Lines of (row, kind, column, strength, first row, detail).
    filled: Ints


class Alerts(NamedTuple):
    budget: float  # False alarms a row.
    cool_down: int  # Rows of silence after an alarm.
    status: Vector  # What past alarms add to the threshold, and the row at which the cool-down ends.
    runs: Ints3  # [columns, 2, 2] For missing and for repeated values: the present run, the longest before.


def new_events(columns: int) -> Events:
    return Events(np.zeros((64 + 8 * columns, 6)), np.zeros(1, np.int64))


def new_alerts(budget: float, cool_down: int, columns: int) -> Alerts:
    return Alerts(budget, cool_down, np.zeros(2), np.zeros((columns, 2, 2), np.int64))


@kernel
def announce(
    events: Events, row: int, kind: int, column: int, strength: float, since: int, detail: float
) -> None:
    line = events.table[events.filled[0]]
    line[0], line[1], line[2], line[3], line[4], line[5] = row, kind, column, strength, since, detail
    events.filled[0] += 1


@kernel
def crowded(events: Events) -> bool:
    """Whether the table might not hold another row's events."""
    return 2 * events.filled[0] > len(events.table)


@kernel
def combine(surprises: float, observed: int) -> float:
    """Fisher's method: -log₁₀ P(the surprises of `observed` independent columns sum to this or more)."""
    x = surprises * math.log(10)
    series, scaled_by = 1.0, 0.0
    for k in range(observed - 1, 0, -1):  # Σₖ xᵏ/k! by Horner's rule, rescaled before it overflows.
        series = math.exp(-scaled_by) + series * x / k if scaled_by else 1 + series * x / k
        if series > 1e100:
            series, scaled_by = series * 1e-100, scaled_by + 100 * math.log(10)
    return max(x - scaled_by - math.log(series), 0.0) / math.log(10)


@kernel
def check_score(a: Alerts, events: Events, row: int, score: float, surprises: np.ndarray) -> None:
    """Alarm above -log₁₀(budget), naming the columns that are at least a third as surprising as the worst.

    Each alarm raises the threshold, and each quiet row lowers it again by `budget` times as much. So alarms
    keep to the budget in the long run, even where the model's tails are too thin.
    """
    if row < WARM_UP or row < a.status[1]:
        return
    depth = -math.log10(a.budget)
    caution = 0.1 + 0.4 * max(depth - 3, 0.0)  # The further out in the tails, the less the model knows.
    if score <= depth + a.status[0]:
        a.status[0] = max(a.status[0] - caution * a.budget, 0.0)
        return
    a.status[0], a.status[1] = a.status[0] + caution, row + 1 + a.cool_down
    worst = whole = 0.0
    for surprise in surprises:
        if not math.isnan(surprise):
            worst, whole = max(worst, surprise), whole + surprise
    for j in range(len(surprises)):
        if 3 * surprises[j] >= worst:
            announce(events, row, ANOMALY, j, surprises[j] / whole, row, score)


@kernel
def check_run(a: Alerts, events: Events, row: int, j: int, kind: int, going: bool) -> None:
    """Report a run of missing or repeated values once, when it is thrice as long as any before it."""
    run = a.runs[j, kind - MISSING]
    if not going:
        run[0], run[1] = 0, max(run[0], run[1])
        return
    run[0] += 1
    if run[0] == max(_LEAST_RUN, 3 * min(run[1], 1000)) and row >= WARM_UP:
        announce(events, row, kind, j, float(run[0]), row + 1 - run[0], 0.0)
