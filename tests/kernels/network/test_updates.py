"""The natural-gradient step and Adam, on gradients written straight to the tape."""

import copy

import numpy as np
import pytest

from bayes_rrnade.kernels.network.updates import REFUSED, UPDATES
from tests.kernels import entries, twins


def write_tape(net, rng, touched, gradient=1.0, sampled=1.0):
    """Random gradients of the given sizes in the `touched` groups. Returns copies."""
    net.tape.touched[:] = touched
    mask = np.repeat(touched, np.diff(net.weights.bounds))
    net.tape.gradient[:] = gradient * mask * rng.normal(size=len(mask))
    net.tape.sampled[:] = sampled * mask * rng.normal(size=len(mask))
    return net.tape.gradient.copy(), net.tape.sampled.copy()


def assert_tape_is_clear(net):
    assert not (net.tape.gradient.any() or net.tape.sampled.any() or net.tape.touched.any())


def reach(group, touched, per_column):
    """How far each group counts in the sums that damp `group`.

    A column's head answers for itself and its share of the body; the body for itself and a mean head.
    """
    if not per_column:
        return np.ones(len(touched))
    counted = np.full(len(touched), 1 / sum(touched[1:]))
    if group:
        counted[1:] = 0
    counted[group] = 1
    return counted


@pytest.mark.parametrize(("per_column", "stride"), [(False, 1), (True, 2)])
@pytest.mark.parametrize("touched", [(1, 1, 1, 1), (1, 1, 0, 1), (1, 0, 1, 0)])
@pytest.mark.parametrize(("gradient", "sampled"), [(0.3, 2.0), (30.0, 0.5)], ids=["usual", "outlier"])
def test_the_natural_step_is_a_damped_diagonal_kalman_step(per_column, stride, touched, gradient, sampled):
    rng = np.random.default_rng(0)
    net = twins.small_network(rng, per_column)
    w = net.weights
    write_tape(net, rng, (1, 1, 1, 1))  # An earlier row must leave nothing behind.
    entries.apply_gradient(net)
    (g, drawn), mean, s = write_tape(net, rng, touched, gradient, sampled), w.mean.copy(), w.precision.copy()
    entries.apply_gradient(net)
    for group, own in enumerate(twins.groups(w)):
        metric = np.repeat(reach(group, touched, per_column), np.diff(w.bounds)) / s
        damping = 1 + max(metric @ drawn**2, np.sqrt(metric @ g**2) / stride)
        np.testing.assert_allclose(w.mean[own] - mean[own], (g / s)[own] / damping, atol=1e-14)
        np.testing.assert_allclose(w.precision[own] - s[own], drawn[own] ** 2 / damping, atol=1e-12)
    assert (w.counts[UPDATES], w.counts[REFUSED]) == (2, 0)
    assert_tape_is_clear(net)


def test_for_one_weight_the_step_is_bayes_rule():
    """y = 0.5 is observed as 3θ + N(0, 1), so the gradient is 3(y - 3θ) and the Fisher information 3²."""
    net = twins.small_network(np.random.default_rng(0))
    w = net.weights
    w.mean[5], w.precision[5] = 0.1, 4.0
    net.tape.touched[:2], net.tape.gradient[5], net.tape.sampled[5] = 1, 3 * (0.5 - 3 * 0.1), 3.0
    entries.apply_gradient(net)
    assert w.mean[5] == pytest.approx((4 * 0.1 + 3 * 0.5) / (4 + 3**2))


@pytest.mark.parametrize(("learning_rate", "field"), [(0.0, "gradient"), (0.0, "sampled"), (0.1, "gradient")])
@pytest.mark.parametrize("bad", [np.nan, -np.inf, 1e200])
@pytest.mark.parametrize("at", [0, -1], ids=["body", "head"])
def test_a_gradient_that_is_not_finite_is_refused_whole(learning_rate, field, bad, at):
    rng = np.random.default_rng(0)
    net = twins.small_network(rng, True, learning_rate)
    write_tape(net, rng, (1, 1, 1, 1))
    getattr(net.tape, field)[at] = bad
    expected = copy.deepcopy(net.weights)
    expected.counts[REFUSED] = 1
    entries.apply_gradient(net)
    np.testing.assert_equal(net.weights, expected)
    assert_tape_is_clear(net)


@pytest.mark.parametrize("learning_rate", [0.0, 0.1])
def test_an_empty_tape_is_no_update(learning_rate):
    net = twins.small_network(np.random.default_rng(0), learning_rate=learning_rate)
    before = copy.deepcopy(net.weights)
    entries.apply_gradient(net)
    np.testing.assert_equal(net.weights, before)


@pytest.mark.parametrize("size", [1.0, 1e-8])
def test_adam_climbs_by_the_mean_gradient_over_its_root_mean_square(size):
    rng, seen = np.random.default_rng(0), []
    net = twins.small_network(rng, learning_rate=0.03)
    w, precision = net.weights, net.weights.precision.copy()
    for step in range(20):
        if step == 7:  # A refused step must not count in the correction of the bias.
            write_tape(net, rng, (1, 1, 1, 1), np.nan, 0.0)
            entries.apply_gradient(net)
        seen.append(write_tape(net, rng, (1, 1, step % 2, 1), size, 0.0)[0])
        before, age = w.mean.copy(), np.arange(len(seen))[::-1]
        entries.apply_gradient(net)
        mean = np.average(seen, axis=0, weights=0.9**age)
        square = np.average(np.square(seen), axis=0, weights=0.999**age)
        np.testing.assert_allclose(w.mean - before, 0.03 * mean / (np.sqrt(square) + 1e-8), atol=1e-13)
        assert_tape_is_clear(net)
    np.testing.assert_array_equal(w.precision, precision)
