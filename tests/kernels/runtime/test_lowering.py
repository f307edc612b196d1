"""Kernels mean what the same Python means, where their code is not numba's own."""

from itertools import product

import numpy as np

from bayes_rrnade.kernels.runtime.jit import entry


def loops(start, stop, step):
    digits = 1
    for i in range(stop):
        digits = (31 * digits + i) % 1_000_003
    for i in range(start, stop):
        digits = (37 * digits + i) % 1_000_003
    for i in range(start, stop, -2):
        digits = (41 * digits + i) % 1_000_003
    for i in range(start, stop, step):
        for j in range(i, stop, 3):
            if j == 2:
                break
            digits = (43 * digits + j) % 1_000_003
        else:
            digits += i
    return digits


def test_ranges_run_up_down_and_not_at_all():
    compiled = entry("int64(int64, int64, int64)")(loops)()
    for limits in product(range(-7, 8), range(-7, 8), (-3, -1, 1, 2, 8)):
        assert compiled(*limits) == loops(*limits), limits


def views(table, turns):
    row, last = table[0], table[-1]
    for i in range(turns):
        before = row
        row, last = last[1:], table[i % len(table)]
        row[0] += before[-1] * len(before) + last.size
    return row[0] + table[1:, 2].sum() if turns else last[0] ** 2


def test_views_keep_their_shapes_through_branches_and_loops():
    compiled = entry("float64(float64[:, ::1], int64)")(views)()
    for turns in range(6):
        ours, theirs = np.arange(2.0, 14.0).reshape(3, 4), np.arange(2.0, 14.0).reshape(3, 4)
        assert compiled(ours, turns) == views(theirs, turns)
        np.testing.assert_array_equal(ours, theirs)
