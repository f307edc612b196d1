"""The network's power prior and its learned ρ, against Gaussians in natural parameters."""

import copy

import numpy as np
import pytest
from scipy.stats import norm

from bayes_rrnade.kernels.forgetting import FIXED, LEARNED, new_forgetting
from tests.kernels import entries, twins


def after_a_block(rng, surprise=1.0):
    """Weights of which each was observed once, `surprise` predictive deviations from where it started."""
    w = twins.small_network(rng).weights
    size = len(w.mean)
    w.start_mean[:], w.start_precision[:] = w.mean, w.precision
    w.prior_mean[:], w.prior_precision[:] = w.mean + rng.normal(0, 0.3, size), rng.uniform(1, 10, size)
    gained = rng.uniform(1, 30, size)
    observed = rng.normal(w.mean, surprise * np.sqrt(1 / gained + 1 / w.precision))
    w.mean[:] = (w.precision * w.mean + gained * observed) / (w.precision + gained)
    w.precision[:] += gained
    return w


def natural(mean, precision):
    return np.array([precision * mean, precision])


def power_prior(w, rho):
    """λ̂ = ρλ + (1-ρ)λ₀, and the block's Δλ."""
    start = natural(w.start_mean, w.start_precision)
    kept = rho * start + (1 - rho) * natural(w.prior_mean, w.prior_precision)
    return kept, natural(w.mean, w.precision) - start


def evidence(w, group, grid):
    """Δλ is a Gaussian observation of each weight. This is its predictive log density under each λ̂."""
    densities = []
    for rho in grid:
        (pulled, precision), (said, gained) = (a[:, twins.groups(w)[group]] for a in power_prior(w, rho))
        densities.append(norm.logpdf(said / gained, pulled / precision, np.sqrt(1 / precision + 1 / gained)))
    return np.sum(densities, axis=1)


def random_beliefs(rng):
    f = new_forgetting(LEARNED, 1.0, 4)
    f.belief[:], f.hyperprior[:] = rng.dirichlet(np.ones(len(f.gammas)), (2, 4))
    return f


def assert_forgot(w, before, rhos):
    expected = sum(power_prior(before, np.repeat(rhos, np.diff(w.bounds))))
    np.testing.assert_allclose(natural(w.mean, w.precision), expected, rtol=1e-9, atol=1e-9)
    np.testing.assert_array_equal([w.start_mean, w.start_precision], [w.mean, w.precision])
    assert not w.rows.any()


def test_the_prior_on_the_grid_is_a_truncated_exponential_and_a_reset():
    gammas, edges = (0.5, 10.0, 600.0), np.r_[0, np.logspace(-3, 0, 8)]
    f = new_forgetting(LEARNED, 1.0, 1, gammas)
    expected = [twins.bin_masses(gamma, edges) + 1e-4 * np.eye(8)[-1] for gamma in gammas]
    np.testing.assert_allclose(f.gamma_prior, expected, rtol=1e-9, atol=1e-15)
    twins.assert_same_rho(f.grid, 1 - np.sqrt(np.r_[1e-4, edges[1:-1]] * edges[1:]))


@pytest.mark.parametrize("group", [0, 2])
@pytest.mark.parametrize("surprise", [0.3, 1.0, 4.0])
def test_the_evidence_is_the_predictive_density_of_the_block(group, surprise):
    w = after_a_block(np.random.default_rng(group), surprise)
    grid, found = np.linspace(0, 1, 8), np.zeros(8)
    entries.weights_evidence(w, group, grid, found)
    expected = evidence(w, group, grid)
    np.testing.assert_allclose(found - found[-1], expected - expected[-1], atol=1e-8)


def test_a_block_that_taught_nothing_is_no_evidence():
    """Nor is one that lost precision."""
    w, found = after_a_block(np.random.default_rng(0)), np.ones(8)
    w.mean[:], w.precision[::2], w.precision[1::2] = w.start_mean, w.start_precision[::2], 1.0
    entries.weights_evidence(w, 1, np.linspace(0, 1, 8), found)
    np.testing.assert_allclose(found, 0, atol=1e-9)


@pytest.mark.parametrize("lines", [1, 4])
def test_the_summary_is_the_mean_and_the_quantiles(lines):
    rng, report = np.random.default_rng(lines), np.zeros(3)
    for concentration in np.geomspace(0.01, 3, 100):
        values = rng.random((lines, 8))
        mass = rng.dirichlet(np.full(8 * lines, concentration)).reshape(lines, 8)
        entries.summarise(values, mass, 16, report)
        twins.assert_same_rho(report, twins.summary(values, mass, 16))


@pytest.mark.parametrize("offset", [0.0, -5000.0])
def test_gamma_and_rho_follow_bayes_rule_from_block_to_block(offset):
    rng = np.random.default_rng(0)
    f = random_beliefs(rng)
    for group in rng.integers(4, size=40):
        log_evidence, beliefs = offset + rng.normal(0, 4, 8), f.belief.copy()
        beliefs[group], q = twins.posterior(f, group, log_evidence)
        twins.assert_same_rho(entries.infer_rho(f, group, log_evidence), q @ f.grid)
        np.testing.assert_allclose(f.belief, beliefs, rtol=1e-9)
        twins.assert_same_rho(f.report[group], twins.summary(f.grid, q, 32))


@pytest.mark.parametrize("rho", [0.5, 0.99, 1.0])
def test_a_fixed_rho_applies_once_for_each_row_seen(rho):
    w, rows = after_a_block(np.random.default_rng(0)), np.array([32, 5, 0, 1])
    w.rows[:] = rows
    before = copy.deepcopy(w)
    entries.forget_weights(new_forgetting(FIXED, rho, 4), w, 1)
    assert_forgot(w, before, rho**rows)


@pytest.mark.parametrize("blocks", [1, 8])
@pytest.mark.parametrize("surprise", [1.0, 1.6, 4.0])
def test_a_learned_rho_is_the_posterior_mean_in_step_with_the_rows_seen(blocks, surprise):
    rng = np.random.default_rng(blocks)
    w, f, rows = after_a_block(rng, surprise), random_beliefs(rng), blocks * np.array([32, 0, 20, 32])
    w.rows[:] = rows
    before, beliefs, reports, rhos = copy.deepcopy(w), f.belief.copy(), f.report.copy(), np.ones(4)
    for group in np.flatnonzero(rows):
        beliefs[group], q = twins.posterior(f, group, evidence(w, group, f.grid**blocks))
        reports[group], rhos[group] = twins.summary(f.grid, q, 32), (q @ f.grid) ** (rows[group] / 32)
    entries.forget_weights(f, w, blocks)
    assert_forgot(w, before, rhos)
    np.testing.assert_allclose(f.belief, beliefs, rtol=1e-8)
    twins.assert_same_rho(f.report, reports)


def test_a_surprising_block_is_forgotten_faster():
    forgotten = []
    for surprise in (1.0, 4.0):
        w, f = after_a_block(np.random.default_rng(0), surprise), new_forgetting(LEARNED, 1.0, 4)
        w.rows[:] = 32
        entries.forget_weights(f, w, 1)
        forgotten.append(1 - f.report[:, 0] ** 32)
    assert forgotten[0].max() < 0.1 and forgotten[1].min() > 0.5
