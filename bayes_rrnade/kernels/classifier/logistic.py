"""Two Bayesian logistic regressions on the row: a slow one that also sees how it moves, and a quick one.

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

_TREND = 0.05  # Weight of the latest value in a column's trend.
_PRIOR_PRECISION = 0.3
_SMALL_ERROR = 0.2
_LEAST_CURVATURE = 0.3  # Per unit of error: a confident mistake must not throw the weights far.


class Logistic(NamedTuple):
    slow: Gaussian  # On 1 and, for each column, its level, its last step and its distance from its trend.
    quick: Gaussian  # On 1 and the levels.
    trend: Vector  # [columns] In the units of the data.


def new_logistic(columns: int, classes: int, mode: int, rho: float) -> Logistic:
    slow = new_gaussian(
        classes, 1 + 3 * columns, _PRIOR_PRECISION, new_forgetting(mode, rho, 1, (30.0, 100.0)), _SMALL_ERROR
    )
    quick = new_gaussian(
        classes, 1 + columns, _PRIOR_PRECISION, new_forgetting(mode, rho, 1, (5.0, 15.0)), _SMALL_ERROR
    )
    return Logistic(slow, quick, zeros(columns))


@kernel
def regressors(m: Logistic, s: Scaler, x: np.ndarray, slow: np.ndarray, quick: np.ndarray) -> None:
    """What the two regressions read. A missing value is replaced by the scaler's guess."""
    slow[0] = quick[0] = 1.0
    for j in range(len(m.trend)):
        level = step = swing = 0.0
        if ready(s, j):
            value, scale = guess(s, j)[0] if math.isnan(x[j]) else x[j], 1 / s.spread[j]
            level = clamp((value - s.centre[j]) * scale, 6.0)
            step = clamp((value - s.last[j]) * scale, 6.0)
            swing = clamp((value - m.trend[j]) * scale, 6.0)
        quick[1 + j] = slow[1 + 3 * j] = level
        slow[2 + 3 * j], slow[3 + 3 * j] = step, swing


@kernel
def follow(m: Logistic, s: Scaler) -> None:
    """Move the trends on, after the scaler has taken the row in."""
    for j in range(len(m.trend)):
        m.trend[j] = m.trend[j] + _TREND * (s.last[j] - m.trend[j]) if ready(s, j) else s.centre[j]


@kernel
def learn(g: Gaussian, u: np.ndarray, label: int, proba: np.ndarray, errors: np.ndarray) -> None:
    """`proba` is what `g` now says of `u`. The curvature is the trace of the softmax's, 1 - Σp²."""
    missed = 1 - proba[label]
    weight = gaussian.admit(g, missed)
    if weight:
        curvature = 1.0
        for c in range(len(proba)):
            curvature -= proba[c] ** 2
            errors[c] = weight * ((c == label) - proba[c])
        gaussian.observe(g, u, errors, weight * max(curvature, _LEAST_CURVATURE * missed))
