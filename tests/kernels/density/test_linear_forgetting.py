"""Learned ρ on the linear path, against the Student t that a Normal-inverse-gamma regression predicts."""

import copy

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import gmean, multivariate_t, truncexpon

from bayes_rrnade.kernels.density.linear import LOCATION, SCALE
from bayes_rrnade.kernels.density.linear_forgetting import new_linear
from bayes_rrnade.kernels.forgetting import FIXED, LEARNED
from tests.kernels import entries, twins
from tests.kernels.density.ridge import Ridges, padded

GAMMAS = np.array([2, 5, 12, 30, 80, 250, 1000, 10_000])
STIRLING = 1 / 360  # The most by which the kernel's log Γ(a) is off, times a³.


def fill_block(ridges, rows, jump=0.0):
    """Rows and their weights, which `ridges.lin` alone has taken in."""
    block, weights = ridges.draw(rows, jump), ridges.rng.uniform(0.3, 2, rows)
    for xy, weight in zip(block, weights, strict=True):
        ridges.add_to_block(xy, weight)
    return block, weights


def evidence(ridges, rho, block, weights):
    """log p(y | x) of the block in each lane, after that lane has faded its past by its `rho`."""
    x, y, densities = block[:, :-1], block[:, -1], []
    for beta, precision, squares, df in zip(*ridges.fit(rho), 2 + rho * ridges.counts, strict=True):
        shape = squares / df * (np.diag(1 / weights) + x @ np.linalg.solve(precision, x.T))
        densities.append(multivariate_t(x @ beta, shape, df).logpdf(y))
    return np.array(densities)


def on_the_grid(ridges, block, weights):
    """Linear in log ρ between 1 and the lowest bin, except that the slowest lane's bins all count as 1."""
    grid = ridges.lin.grid
    kept, faded, reset = (evidence(ridges, rho, block, weights) for rho in (np.ones(8), grid[-2], grid[-1]))
    slope = np.r_[((faded - kept) / np.log(grid[-2]))[:-1], 0]
    return np.vstack([kept + slope * np.log(grid[:-1]), reset])


def assert_block_ended(ridges, rtol):
    lin, j, size = ridges.lin, ridges.j, ridges.p + 1
    expected = ridges.gram()
    np.testing.assert_allclose(lin.gram[j, :size, :size], expected, atol=rtol * abs(expected).max())
    np.testing.assert_allclose(lin.rows[j], ridges.counts, rtol=rtol)
    assert not lin.added[j].any() and lin.added_rows[j] == 0 and lin.decay[j] == 1


@pytest.mark.parametrize(("lane", "gamma"), list(enumerate(GAMMAS)))
def test_a_lane_has_three_bins_of_a_truncated_exponential_and_a_reset(lane, gamma):
    lin = new_linear(LEARNED, 1.0, [[(0, 0)]])
    first, last = min(1 / gamma, 1 / 4), min(9 / gamma, 1)
    edges, law = np.array([0, first, np.sqrt(first * last), last]), truncexpon(gamma * last, scale=1 / gamma)
    means = [law.expect(lb=edges[i], ub=edges[i + 1], conditional=True) for i in range(3)]
    np.testing.assert_allclose(np.exp(lin.log_prior[:, lane]), [*twins.bin_masses(gamma, edges), 1e-6])
    np.testing.assert_allclose(1 - lin.grid[:, lane], [*means, 1])


@pytest.mark.parametrize("j", range(3))
@pytest.mark.parametrize(("rows", "jump"), [(16, 0.0), (16, 2.0), (1, 0.0)])
def test_the_evidence_is_the_predictive_density_of_the_block(j, rows, jump):
    ridges = Ridges(np.random.default_rng(j), j, LEARNED)
    block, weights = fill_block(ridges, rows, jump)
    # What the kernel leaves out, since neither ρ nor the lane changes it.
    constant = 0.5 * np.log(weights / (2 * np.pi * ridges.prior[-1])).sum()
    for rho in (np.zeros(8), ridges.rng.random(8), np.ones(8)):
        before, after = np.zeros((2, 8))
        entries.log_normaliser(ridges.lin, j, rho, 0.0, before)
        entries.log_normaliser(ridges.lin, j, rho, 1.0, after)
        error = after - before + constant - evidence(ridges, rho, block, weights)
        np.testing.assert_array_less(abs(error), STIRLING / (1 + rho * ridges.counts / 2) ** 3 + 1e-9)


@pytest.mark.parametrize("faster", [LOCATION, SCALE])
@pytest.mark.parametrize(
    ("j", "rows", "jump"), [(0, 16, 0.0), (0, 16, 0.6), (1, 16, 3.0), (1, 5, 0.0), (2, 24, 1.0)]
)
def test_a_block_ends_with_the_power_prior_at_the_posterior_mean_of_rho(j, rows, jump, faster):
    ridges = Ridges(np.random.default_rng(rows), j, LEARNED)
    lin, (block, weights) = ridges.lin, fill_block(ridges, rows, jump)
    q = softmax(lin.log_prior + on_the_grid(ridges, block, weights), axis=0)
    mean = (q * lin.grid).sum(axis=0)
    quick, slow = sorted(lin.trust[j].copy(), key=lambda trust: -gmean(1 - mean, weights=trust))
    lin.trust[j, faster], lin.trust[j, 1 - faster] = quick, slow
    entries.forget_regression(lin, j)

    ridges.append(block, weights, mean ** min(rows / 16, 1))
    assert_block_ended(ridges, STIRLING / 4)
    np.testing.assert_allclose(lin.posterior, q * quick, rtol=STIRLING, atol=1e-200)
    reported = (1 - gmean(1 - mean, weights=quick)) ** (1 / 16)
    _, low, high = twins.summary(lin.grid, q * quick, 16)
    twins.assert_same_rho(lin.report[j], [reported, min(low, reported), max(high, reported)], STIRLING)


@pytest.mark.parametrize(("j", "jump"), [(0, 0.0), (0, 0.6), (1, 0.0), (1, 3.0), (2, 1.0)])
def test_interpolating_the_evidence_hardly_moves_rho(j, jump):
    ridges = Ridges(np.random.default_rng(j), j, LEARNED)
    lin, (block, weights) = ridges.lin, fill_block(ridges, 16, jump)
    exact = [evidence(ridges, rho, block, weights) for rho in lin.grid]
    forgotten = [
        1 - (softmax(lin.log_prior + found, axis=0) * lin.grid).sum(axis=0)
        for found in (on_the_grid(ridges, block, weights), exact)
    ]
    np.testing.assert_allclose(*forgotten, rtol=0.1)


def test_the_normaliser_that_is_kept_from_the_start_of_a_block_changes_nothing():
    kept, afresh = (Ridges(np.random.default_rng(0), 1, LEARNED) for _ in range(2))
    entries.open_block(kept.lin, 1)
    for ridges in (kept, afresh):
        fill_block(ridges, 16, 0.5)
        entries.forget_regression(ridges.lin, 1)
    assert kept.lin.opening[1].all() and not afresh.lin.opening.any()
    np.testing.assert_array_equal(kept.lin.gram, afresh.lin.gram)


def test_the_reported_interval_is_stretched_to_hold_the_geometric_mean():
    """Nearly all trust is in a lane that resets, so only the geometric mean heeds the one that does not."""
    ridges = Ridges(np.random.default_rng(0), 0, LEARNED)
    lin = ridges.lin
    lin.trust[0], lin.log_prior[-1] = [0.97, 0, 0, 0, 0, 0, 0, 0.03], [1000] + [-1000] * 7
    fill_block(ridges, 16)
    entries.forget_regression(lin, 0)
    mean, low, high = lin.report[0]
    assert low == 0 and high == mean > twins.summary(lin.grid, lin.posterior, 16)[2]


@pytest.mark.parametrize(("rho", "applied"), [(1.0, 1.0), (0.9, 0.9), (0.0, 1e-3)])
def test_a_fixed_rho_weighs_each_row_by_its_age(rho, applied):
    ridges = Ridges(np.random.default_rng(0), 1, FIXED, rho)
    lin, trust = ridges.lin, ridges.lin.trust.copy()
    for rows in (16, 5):
        for xy, weight in zip(ridges.draw(rows), ridges.rng.uniform(0.3, 2, rows), strict=True):
            entries.update_regression(lin, 1, padded(xy), 1.0, np.full(8, 2.0), 1.0, np.r_[1, 1, weight])
            ridges.append(xy, weight, applied)
        entries.forget_regression(lin, 1)
        assert_block_ended(ridges, 1e-12)
    np.testing.assert_array_equal(lin.trust, trust)
    np.testing.assert_array_equal(lin.report, rho)


def test_a_column_that_was_not_seen_forgets_nothing():
    lin = Ridges(np.random.default_rng(0), 0, LEARNED).lin
    before = copy.deepcopy(lin)
    entries.forget_regression(lin, 0)
    np.testing.assert_equal(lin, before)


def test_the_usual_noise_is_a_running_geometric_mean_of_the_trusted_scale():
    ridges, scales = Ridges(np.random.default_rng(0), 0, LEARNED), []
    for _ in range(3):
        fill_block(ridges, 16)
        ridges.lin.residuals[0] = ridges.rng.uniform(3, 30, (2, 8))
        scales.append(ridges.lin.trust[0, SCALE] @ np.sqrt(ridges.noise_variance()))
        entries.forget_regression(ridges.lin, 0)
    assert ridges.lin.noise[0] == pytest.approx(gmean(scales, weights=[0.8**2, 0.8 * 0.2, 0.2]))


@pytest.mark.parametrize("mode", [LEARNED, FIXED])
def test_residuals_are_discounted_at_each_lanes_base_rate_and_cut_at_five_scales(mode):
    ridges = Ridges(np.random.default_rng(0), 0, mode, 0.95)
    lin, rng, terms = ridges.lin, ridges.rng, []
    start, rho = lin.residuals[0].copy(), 1 - 1 / (16 * GAMMAS) if mode == LEARNED else np.full(8, 0.95)
    for xy in np.vstack([ridges.draw(6), ridges.draw(6, jump=20.0)]):
        (scale, share, weight), predicted = rng.uniform(0.5, 1, 3), np.zeros((3, 8))
        entries.predict(lin, 0, xy, predicted)
        error = xy[-1] - lin.trust[0, LOCATION] @ predicted[0]
        terms.append([share * np.clip(error, -5 * scale, 5 * scale) ** 2, 1])
        entries.update_regression(lin, 0, padded(xy), scale, np.ones(8), share, np.r_[0.5, 0.5, weight])
    discount = rho ** np.arange(12)[::-1, None]
    np.testing.assert_allclose(lin.residuals[0], rho**12 * start + np.transpose(terms) @ discount, rtol=1e-10)


@pytest.mark.parametrize("j", range(3))
def test_a_lane_gains_weight_as_far_as_its_prediction_lay_uphill(j):
    ridges = Ridges(np.random.default_rng(j), j, LEARNED, 0.5)  # A learned ρ ignores the number.
    lin, rng = ridges.lin, ridges.rng
    switching = (1 - 8 * 2e-5) * np.eye(8) + 2e-5
    for xy in ridges.draw(16, jump=1.0):
        trust, slopes, weight = lin.trust[j].copy(), rng.normal(0, 2, 2), rng.uniform(0.3, 2)
        means, scales = ridges.fit()[0] @ xy[:-1], rng.uniform(0.1, 1, 8)
        scale = trust[SCALE] @ scales
        entries.update_regression(lin, j, padded(xy), scale, scales, 0.7, np.r_[slopes, weight])
        ridges.append(xy, weight)
        ahead = (means - trust[LOCATION] @ means) / scale
        offsets = np.array([3 * ahead / np.hypot(3, ahead), np.log(scales)])  # At most 3 scales count.
        expected = softmax(np.log(trust) + 0.3 * slopes[:, None] * offsets, axis=1) @ switching
        np.testing.assert_allclose(lin.trust[j], expected, rtol=1e-9)
