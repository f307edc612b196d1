"""A block of the classifier's Kalman filter against dense algebra. `test_experts` has the wide models."""

import copy

import numpy as np
import pytest

from bayes_rrnade.kernels.classifier.gaussian import INFORMATION, LABELS, PULL, new_gaussian
from bayes_rrnade.kernels.forgetting import FIXED, LEARNED, new_forgetting
from tests.kernels import entries, twins

SIZE, PRIOR = 16, 2.0


def random_gaussian(rng, mode=LEARNED, rho=1.0):
    """Three rows of weights that share a random covariance."""
    g = new_gaussian(3, SIZE, PRIOR, new_forgetting(mode, rho, 1, (5.0, 40.0)), 0.2)
    x = rng.normal(size=(2 * SIZE, SIZE))
    covariance = np.linalg.inv(PRIOR * np.eye(SIZE) + 10 * x.T @ x / len(x))
    g.covariance[:], g.mean[:] = (covariance + covariance.T) / 2, rng.normal(size=(3, SIZE))
    return g


def natural(g):
    """Precision, the debt included, above precision times mean."""
    precision = np.linalg.inv(g.covariance)
    return np.vstack([precision + np.diag(g.debt), g.mean @ precision])


def assert_forgot(g, before, rho):
    expected = rho * natural(before) + (1 - rho) * PRIOR * np.eye(SIZE + 3, SIZE)
    np.testing.assert_allclose(natural(g), expected, atol=1e-8)
    assert not (g.block.any() or g.moved.any())


@pytest.mark.parametrize("seed", range(3))
def test_labels_are_newton_steps_and_the_block_keeps_their_sums(seed):
    rng = np.random.default_rng(seed)
    g = random_gaussian(rng)
    start, precision = g.mean.copy(), np.linalg.inv(g.covariance)
    moved, information, left_out = np.zeros_like(start), 0.0, 0.0
    for _ in range(32):
        u, errors, h = rng.normal(size=SIZE), rng.choice([-1, 0, 1], 3) * rng.uniform(0.01, 1), rng.random()
        entries.observe_label(g, u, errors, h)
        precision += h * np.outer(u, u)
        left_out += h * np.sum((moved @ u) ** 2)
        moved += np.outer(errors, np.linalg.solve(precision, u))
        information += h * u @ np.linalg.solve(precision, u)
    np.testing.assert_allclose(g.covariance, np.linalg.inv(precision), atol=1e-12)
    np.testing.assert_array_equal(g.covariance, g.covariance.T)
    np.testing.assert_allclose([g.mean - start, g.moved], [moved, moved], atol=1e-12)
    assert g.block[INFORMATION] == pytest.approx(information)
    # gᵀPg, for the gradient g at the block's first mean, less h·(u·moved)² of each label.
    assert g.block[PULL] == pytest.approx(np.trace(moved @ precision @ moved.T) - left_out)


@pytest.mark.parametrize("labels", [3, 20, 32, 50])
@pytest.mark.parametrize("pull", [-5.0, 2.0, 30.0])
def test_a_learned_rho_follows_the_evidence_of_a_block_that_is_alike_in_all_directions(labels, pull):
    rng = np.random.default_rng(labels)
    g = random_gaussian(rng)
    f, directions = g.forgetting, min(labels, SIZE // 2)
    g.block[[LABELS, PULL, INFORMATION]], g.moved[:] = (labels, pull, 2.5), 1.0
    # A curvature H and a gradient with these sums, in a random basis that whitens the precision Λ.
    precision = np.linalg.inv(g.covariance)
    basis = np.linalg.cholesky(precision) @ np.linalg.qr(rng.normal(size=(SIZE, directions)))[0]
    curvature, gradient = 2.5 / directions * basis @ basis.T, basis @ rng.normal(size=directions)
    gradient *= np.sqrt(max(pull, 0) / (gradient @ np.linalg.solve(precision + curvature, gradient)))

    def log_normaliser(pulled, precision):
        return 0.5 * (pulled @ np.linalg.solve(precision, pulled) - np.linalg.slogdet(precision)[1])

    evidence = [
        log_normaliser(gradient, rho * precision + curvature) - log_normaliser(0 * gradient, rho * precision)
        for rho in f.grid
    ]
    (belief, q), before = twins.posterior(f, 0, np.array(evidence)), copy.deepcopy(g)
    entries.forget_gaussian(g)
    assert_forgot(g, before, (q @ f.grid) ** min(labels / 32, 1))
    np.testing.assert_allclose(f.belief[0], belief)
    twins.assert_same_rho(f.report[0], twins.summary(f.grid, q, 32))


@pytest.mark.parametrize(("rho", "kept"), [(0.99, 0.99**20), (0.1, 1e-4)])
def test_a_fixed_rho_applies_once_for_each_label_and_fades_old_debts(rho, kept):
    rng = np.random.default_rng(0)
    g = random_gaussian(rng, FIXED, rho)
    g.block[LABELS], g.debt[:] = 20, rng.uniform(0, 3, SIZE)
    before = copy.deepcopy(g)
    entries.forget_gaussian(g)
    assert_forgot(g, before, kept)


def test_a_debt_is_paid_when_it_passes_three_tenths_of_the_precision():
    g = new_gaussian(1, SIZE, PRIOR, new_forgetting(FIXED, 1.0, 1), 0.2)
    shares = np.linspace(0.225, 0.375, SIZE)
    g.block[LABELS], g.debt[:] = 1, PRIOR * shares
    entries.forget_gaussian(g)
    np.testing.assert_array_equal(g.debt == 0, shares > 0.3)


def test_nothing_fades_without_labels():
    g = random_gaussian(np.random.default_rng(0))
    before = copy.deepcopy(g)
    entries.forget_gaussian(g)
    np.testing.assert_equal(g, before)
