"""The numbers known before a row is scored, from which regressions and the encoder pick theirs.

A signal is named by a pair (index, kind). Tables of such pairs only ever grow at the end, so what was
learned keeps its meaning when a column, a category or a class appears.
"""

import math

import numpy as np

from ..runtime.jit import kernel
from . import clock
from .clock import Clock
from .scaling import Scaler, ready, scaled

INDEX, KIND = range(2)  # The two entries of a pair.

# Regressors, in the units of the data. The index is a slot of the row, or a cycle.
ONE = 0  # The intercept.
LEVEL = 1  # The slot's last value, from its origin.
STEP = 2  # Its last value less the one before.
GIVEN = 3  # An input's value in this row, from its origin.
MOVE = 4  # An earlier column's value in this row, less its last.
USUAL_MOVE, SHORTFALL = 5, 6  # The pair that `clock.seasonal` gives.

# Encoder inputs, of order one. The index is a slot, a cycle, a modelled column or a class.
SCALED_LAST, SCALED_GIVEN = 7, 8  # The slot's standardised value in the last row, and in this one.
SINE, COSINE = 9, 10  # Of the row's angle in the cycle.
RESIDUAL = 11  # The column's last z.
LAST_LABEL = 12  # Whether the last label was this class.

LAST_EFFECT = 13  # A regressor: what a pool added to the column's last value. The index is the pool.
SCALED_STEP = 14  # asinh of the slot's last step, in usual steps.

# What checkpoints call the kinds, in the order above. A kind that changes its meaning needs a new name.
NAMES = (
    *("one", "level", "step", "given", "move", "usual move", "shortfall"),
    *("scaled last", "scaled given", "sine", "cosine", "residual", "last label", "last effect"),
    "scaled step",
)

_LABEL_SIZE = 2.0  # A 0/2 indicator of two even classes has unit variance, like the scaled inputs.


@kernel
def encode(
    table: np.ndarray,
    s: Scaler,
    c: Clock,
    x: np.ndarray,
    time: float,
    row: int,
    residual: np.ndarray,
    last_label: int,
    feed: np.ndarray,
) -> None:
    """Fill the encoder's `feed` [inputs] with the signals that `table` [inputs, 2] names.

    `x` [slots] is the row, of which only inputs are read. `residual` [columns] holds each column's last z.
    """
    for k in range(len(table)):
        i, kind = table[k, INDEX], table[k, KIND]
        if kind == SCALED_LAST:
            feed[k] = scaled(s, i, s.last[i])
        elif kind == SCALED_GIVEN:
            feed[k] = scaled(s, i, x[i])
        elif kind == SCALED_STEP:
            feed[k] = math.asinh((s.last[i] - s.before[i]) / s.step[i]) if ready(s, i) else 0.0
        elif kind == RESIDUAL:
            feed[k] = residual[i]
        elif kind == LAST_LABEL:
            feed[k] = _LABEL_SIZE if i == last_label else 0.0
        else:
            angle = 2 * math.pi * clock.turn(c, i, time, row)
            feed[k] = 0.0 if math.isnan(angle) else math.sin(angle) if kind == SINE else math.cos(angle)


@kernel
def typical(s: Scaler, own: int, i: int, kind: int) -> float:
    """The size of a regressor of the column in slot `own`, which sets the prior of its coefficient."""
    if kind == ONE:
        return 1.0
    if kind >= USUAL_MOVE:
        return s.step[own] if s.step[own] else 1.0  # A column has no step before its first value.
    if not ready(s, i):
        return 1.0  # The regressor is 0 for now.
    return s.step[i] if kind == STEP or kind == MOVE else s.spread[i]  # noqa: SIM109
