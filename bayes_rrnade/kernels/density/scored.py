"""What the row loop tells of each row that it has taken. It is all that the monitor sees of the model."""

import math
from typing import NamedTuple

import numpy as np

from ..runtime.records import Array3, Ints, Ints2, Matrix, Vector

_WORDS = 2**14  # About as many are held, which are a millisecond's rows: a stride.


class ScoredRows(NamedTuple):
    """Line i is of row i of the latest call. A flag is 0 or 1. Columns are the modelled ones."""

    modelled: Ints  # [columns] Their slots.
    given: Ints  # [inputs] Those of inputs and indicators. Any other slot holds a pool's code.
    late: bool  # A regressor: a target may come long after its row, and the other slots do not come with it.
    # Of every row.
    row: Ints  # Its number. Late targets come in any order.
    time: Vector  # In seconds, or NaN.
    values: Matrix  # [rows, slots] NaN where missing.
    rows_seen: Ints  # By the model, this one included once it has passed.
    # When time passes: `stages.ADVANCE`.
    step_changed: Ints  # Rows come at another pace from this one on.
    # When it is scored: `stages.SCORE`. These are [rows, columns], and NaN or 0 where the value is missing.
    surprise: Matrix  # -log₁₀ of the two-sided tail probability, given the earlier columns.
    expected: Matrix  # The location of that prediction,
    scale: Matrix  # and its scale.
    news: Matrix  # The value, or a total's move from where the model had it.
    usual: Matrix  # The mean of `news` at this phase of the shortest cycle, or NaN.
    warm: Ints2  # The model has seen enough of the column to predict it.
    after_gap: Ints2  # A gap in time has left it room to wander.
    on_probation: Ints2  # It has left its range, and the model is measuring it anew.
    # When it is learned: `stages.LEARN`. First what the model knew beforehand.
    phases: Ints2  # [rows, cycles] Of each cycle; 0 for one that is not in use.
    turn: Matrix  # [rows, cycles] How far through it the row is, from 0 to 1, or NaN.
    period: Matrix  # [rows, cycles] Its length in rows.
    awaited: Ints2  # The column has had a value before, and none can come later for this row.
    is_total: Ints2  # It is a running total.
    level: Matrix  # The value, or a total's increment a step; NaN if a reset or a pause hides that.
    span: Matrix  # The steps that the increment took; else 1.
    guessed: Ints2  # Missing or new inputs make most of its variance. The next three are then not written.
    pooled: Matrix  # What the pools add to `level`.
    slopes: Array3  # [rows, columns, inputs] The slowest regression's coefficient of each input,
    inputs: Matrix  # [rows, inputs] as that regression sees it. Both are 0 for an input that it does not use.
    # Then what learning found.
    repeated: Matrix  # Whether the value equals the last; NaN if they were not compared.
    ordinary: Ints2  # It was learned as a part of the column's usual course.
    left_level: Ints2  # What was known of the column's level is void from here on.
    calm: Ints2  # The tests on its residuals are running, and suspect no change.
    unrelated: Ints2  # They find that it follows the earlier columns differently.


def new_scored_rows(
    modelled: np.ndarray, given: np.ndarray, late: bool, slots: int, cycles: int
) -> ScoredRows:
    shapes: dict[str, tuple[int, ...]] = dict.fromkeys(ScoredRows._fields[3:], modelled.shape)
    shapes |= dict.fromkeys(("row", "time", "rows_seen", "step_changed"), ())
    shapes |= dict.fromkeys(("phases", "turn", "period"), (cycles,))
    shapes |= {"values": (slots,), "inputs": given.shape, "slopes": modelled.shape + given.shape}
    rows, types = 1 + _WORDS // sum(map(math.prod, shapes.values())), ScoredRows.__annotations__
    arrays = {name: np.zeros((rows, *shape), types[name].__metadata__[0]) for name, shape in shapes.items()}
    return ScoredRows(modelled, given, late, **arrays)
