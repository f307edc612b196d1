"""Two Bayesian logistic regressions on the row: a slow one that also sees how it moves, and a quick one.

Each has P(c) ∝ exp(w_c·u), for regressors u [size] and a `gaussian` posterior over w [classes, size].
The classes share one covariance, so a label costs size² + classes × size. With two classes that is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from ..features.scaling import Scaler, guess, ready
from ..forgetting import new_forgetting
from ..runtime.jit import kernel
from ..runtime.numerics import clamp
from ..runtime.records import Vector
from ..runtime.simd import zeros
from . import gaussian
from .gaussian import Gaussian, new_gaussian

_INTERCEPT, _FIRST_COLUMN = range(2)  # Both sets of regressors are a 1, and then the columns in turn.
_LEVEL, _STEP, _SWING, PER_COLUMN = range(4)  # What the slow regression reads of each column.

# Memories of about so many blocks. One regression is precise while a rule holds, and the other follows a new
# rule soon. The combiner chooses between them.
_SLOW_GAMMAS, _QUICK_GAMMAS = (30.0, 100.0), (5.0, 15.0)
_TREND = 0.05  # Weight of the latest value in a column's trend: some 20 rows, well apart from the last step.
_LIMIT = 6.0  # Regressors are clipped at so many spreads, so that one outlier cannot throw the weights far.
_PRIOR_PRECISION = 0.3  # A standard deviation of 1.8 in log odds per spread, which allows for sharp rules.
_SMALL_ERROR = 0.2  # Labels missed by less are pooled. More would save steps, and make them coarser.
_LEAST_CURVATURE = 0.3  # Per unit of error: a confident mistake must not throw the weights far.


class Logistic(NamedTuple):
    slow: Gaussian  # On 1 and, for each column, its level, its last step and its distance from its trend.
    quick: Gaussian  # On 1 and the levels.
    trend: Vector  # [columns] In the units of the data.


def new_logistic(columns: int, classes: int, mode: int, rho: float) -> Logistic:
    def regression(size: int, gammas: tuple[float, ...]) -> Gaussian:
        forgetting = new_forgetting(mode, rho, 1, gammas)
        return new_gaussian(classes, size, _PRIOR_PRECISION, forgetting, _SMALL_ERROR)

    slow, quick = regression(1 + PER_COLUMN * columns, _SLOW_GAMMAS), regression(1 + columns, _QUICK_GAMMAS)
    return Logistic(slow, quick, zeros(columns))


@kernel
def regressors(m: Logistic, s: Scaler, x: np.ndarray, slow: np.ndarray, quick: np.ndarray) -> None:
    """Fill `slow` [1 + 3·columns] and `quick` [1 + columns] with what the regressions read of x.

    In spreads: level = x - centre, step = x - last value, and swing = x - trend. A missing value is replaced
    by the scaler's guess.
    """
    slow[_INTERCEPT] = quick[_INTERCEPT] = 1.0
    for j in range(len(m.trend)):
        level = step = swing = 0.0
        if ready(s, j):
            value, scale = x[j], 1 / s.spread[j]
            if math.isnan(value):
                value, _ = guess(s, j)
            level = clamp((value - s.centre[j]) * scale, _LIMIT)
            step = clamp((value - s.last[j]) * scale, _LIMIT)
            swing = clamp((value - m.trend[j]) * scale, _LIMIT)
        at = _FIRST_COLUMN + PER_COLUMN * j
        quick[_FIRST_COLUMN + j] = slow[at + _LEVEL] = level
        slow[at + _STEP], slow[at + _SWING] = step, swing


@kernel
def follow(m: Logistic, s: Scaler) -> None:
    """Move the trends on, after the scaler has taken the row in."""
    for j in range(len(m.trend)):
        m.trend[j] = m.trend[j] + _TREND * (s.last[j] - m.trend[j]) if ready(s, j) else s.centre[j]


@kernel
def learn(g: Gaussian, u: np.ndarray, label: int, proba: np.ndarray, errors: np.ndarray) -> None:
    """One Kalman step, given `proba` [classes], which is what `g` now says of the regressors `u`.

    Class c has the error 1[c = label] - p_c. The curvature is the trace of the softmax's, 1 - Σp².
    """
    missed = 1 - proba[label]
    weight = gaussian.admit(g, missed)
    if weight:
        curvature = 1.0
        for c in range(len(proba)):
            curvature -= proba[c] ** 2
            errors[c] = weight * ((c == label) - proba[c])
        gaussian.observe(g, u, errors, weight * max(curvature, _LEAST_CURVATURE * missed))
