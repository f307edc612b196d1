"""The one-pass search for a split, against least squares at every place and for every persistence."""

import numpy as np
import pytest

from bayes_rrnade.monitor.changes import splits
from bayes_rrnade.monitor.changes.splits import BEND, STEP, STEP_ON_LINE
from tests.kernels.entries import callable_kernel

COST, PERSISTENCE, T = 3.0, 0.9, np.arange(50)
SIGNALS = {STEP: 8.0 * (T >= 30), STEP_ON_LINE: T - 9.0 * (T >= 30), BEND: np.abs(T - 20.0)}


@callable_kernel
def best_split(y, floor):
    return splits.best_split(y, PERSISTENCE, floor, COST)


@callable_kernel
def fit(y, at, shape):
    return splits.fit(y, at, shape)


def terms(at, shape):
    return (
        [at <= T] if shape == STEP else [T - at + 1, np.maximum(T - at + 1, 0) if shape == BEND else at <= T]
    )


def least_squares(y, floor, *columns):
    x, left = np.column_stack([np.ones(len(y)), *columns]), []
    for phi in PERSISTENCE * splits.PERSISTENCES:
        squares = np.linalg.lstsq(x[1:] - phi * x[:-1], y[1:] - phi * y[:-1], rcond=None)[1][0]
        left.append(squares + (len(y) - 1) * floor * (1 + phi**2))
    return min(left)


@pytest.mark.parametrize("floor", [0.0, 0.5])
@pytest.mark.parametrize("shape", SIGNALS)
def test_the_best_split_and_its_fit_are_those_of_least_squares(shape, floor):
    noise, price = np.random.default_rng(shape).standard_normal(len(T)), np.exp(2 * COST / (len(T) - 1))
    y = SIGNALS[shape] + np.convolve(noise, 0.5**T)[: len(T)]
    left, at = min((least_squares(y, floor, *terms(k, shape)), k) for k in T[3:])
    left *= price ** {STEP: 0, BEND: 1, STEP_ON_LINE: 2}[shape]
    unsplit = min(least_squares(y, floor), price * least_squares(y, floor, T))
    assert best_split(y, floor) == pytest.approx((np.log(unsplit / left) / 2, at, shape))

    x = np.column_stack([np.ones(len(T)), *terms(at, shape)])
    (beta, (split,)), (whole,) = np.linalg.lstsq(x, y)[:2], np.linalg.lstsq(x[:, :-1], y)[1]
    assert fit(y, at, shape) == pytest.approx(
        (beta[0], beta[1] * (shape != STEP), beta[-1], 1 - split / whole)
    )
