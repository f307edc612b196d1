"""The one-pass search for a split, against least squares at every place and for every kind of noise."""

import numpy as np
import pytest

from bayes_rrnade.kernels.runtime.records import view
from bayes_rrnade.monitor.changes import splits
from tests.kernels.entries import on_records

COST, LEAST = 4.0, 6


@on_records
def best_splits(y, scratch, shapes):
    return splits.best_splits(y, 0, LEAST, COST, 0.0, scratch, view(splits.Shapes, shapes))


def whitener(noise, n):
    (a1, a2, b1, b2), back = noise, np.eye(n, k=-1)
    twice = back @ back
    return np.linalg.solve(np.eye(n) - b1 * back - b2 * twice, np.eye(n) - a1 * back - a2 * twice)


def best_fit(y, filters, *shapes):
    """The least squares that are left, after a line's price, and the last coefficient."""
    n, fits = len(y), []
    for f in filters:
        for line in (0, 1):
            x = f @ np.column_stack([np.ones(n), *[np.arange(n)] * line, *shapes])
            beta = np.linalg.lstsq(x, f @ y, rcond=None)[0]
            fits.append((np.sum((f @ y - x @ beta) ** 2) * np.exp(2 * COST * line / n), beta[-1]))
    return min(fits)


@pytest.mark.parametrize("sums", [0, 1, 2])
def test_the_best_step_and_bend_are_those_of_least_squares(sums):
    n, t = 50, np.arange(50)
    y, filters = np.random.default_rng(sums).standard_normal(n), [whitener(f, n) for f in splits.NOISES]
    for _ in range(sums):
        y = y.cumsum()
    y += 3 * (t >= 30)
    shapes = splits.new_shapes()
    for earlier in (y[:40], y[::-1].copy()):  # What these leave in `shapes` must do no harm.
        best_splits(earlier, np.zeros(8 * n), shapes)
    *found, _ = best_splits(y, np.zeros(8 * n), shapes)
    for split, shape in zip(found, (lambda k: t >= k, lambda k: np.maximum(t - k + 1, 0)), strict=True):
        (left, size), at = min((best_fit(y, filters, shape(k)), k) for k in range(LEAST, n))
        evidence = n / 2 * np.log(best_fit(y, filters)[0] / left)
        assert (split.evidence, split.at, split.size) == pytest.approx((evidence, at, size))
