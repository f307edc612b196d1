"""The eight lanes of the linear path against eight ridge regressions, each solved from its rows."""

import numpy as np
import pytest

from bayes_rrnade.kernels.forgetting import FIXED
from tests.kernels import entries
from tests.kernels.density.ridge import SIZES, Ridges


@pytest.fixture(params=range(len(SIZES)))
def ridges(request):
    return Ridges(np.random.default_rng(request.param), request.param, FIXED)


def assert_same_posterior(ridges):
    lin, j, p = ridges.lin, ridges.j, ridges.p
    beta, precision, squares = ridges.fit()
    x, mixing = ridges.rng.normal(size=p), ridges.rng.dirichlet(np.ones(8))
    predicted, averaged = np.zeros((3, 8)), np.zeros(p)
    entries.predict(lin, j, x, predicted)
    entries.coefficients(lin, j, mixing, averaged, 0)
    expected = [beta @ x, ridges.noise_variance(), np.linalg.inv(precision) @ x @ x]
    np.testing.assert_allclose(predicted, expected, rtol=1e-9)
    np.testing.assert_allclose(averaged, mixing @ beta, rtol=1e-9)
    tail = np.zeros(p)
    entries.coefficients(lin, j, mixing, tail, p // 2)
    np.testing.assert_allclose(tail, averaged * (np.arange(p) >= p // 2), rtol=1e-9)
    pivots = lin.factor[j].diagonal()
    np.testing.assert_allclose(np.log(pivots[:, :p]).sum(axis=1), np.linalg.slogdet(precision)[1], rtol=1e-9)
    np.testing.assert_allclose(pivots[:, p], squares, rtol=1e-9)


@pytest.mark.parametrize("added", [0.0, 1.0])
def test_the_factors_are_those_of_the_faded_past_and_the_block(ridges, added):
    block, weights, rho = ridges.draw(5), ridges.rng.uniform(0.3, 2, 5), np.linspace(0.1, 1, 8)
    for xy, weight in zip(block, weights, strict=True):
        ridges.add_to_block(xy, weight)
    entries.factorise(ridges.lin, ridges.j, rho, added)
    ridges.append(block, added * weights, rho)
    assert_same_posterior(ridges)


def test_each_row_is_predicted_and_then_joins_every_lane(ridges):
    for xy, weight in zip(ridges.draw(16), np.r_[ridges.rng.uniform(0.1, 3, 15), 0], strict=True):
        expected = xy[-1] - ridges.fit()[0] @ xy[:-1]
        np.testing.assert_allclose(ridges.add_to_block(xy, weight), expected, atol=1e-10)
        ridges.append(xy, weight)
        assert_same_posterior(ridges)


def test_a_fixed_rho_fades_the_prior_too_until_the_next_factorisation(ridges):
    lin, j, prior = ridges.lin, ridges.j, ridges.prior
    for xy, weight in zip(ridges.draw(16), ridges.rng.uniform(0.1, 3, 16), strict=True):
        ridges.add_to_block(xy, weight, 0.9)
        ridges.append(xy, weight, 0.9)
    ridges.prior = np.r_[0.9**16 * prior[:-1], prior[-1]]
    beta, found = ridges.fit()[0], np.zeros(ridges.p)
    for lane, alone in enumerate(np.eye(8)):
        entries.coefficients(lin, j, alone, found, 0)
        np.testing.assert_allclose(found, beta[lane], rtol=1e-9)
    ridges.prior = prior
    entries.factorise(lin, j, np.full(8, lin.decay[j]), 1.0)
    assert_same_posterior(ridges)


def test_collinear_regressors_leave_no_pivot_to_rounding_error():
    ridges = Ridges(np.random.default_rng(0), 0, FIXED)
    ridges.xy = 1e12 * np.outer(ridges.rng.normal(size=40), [1, 3, -7, 0.1])
    ridges.lin.gram[0, :4, :4] = gram = ridges.gram()
    entries.factorise(ridges.lin, 0, np.ones(8), 0.0)
    found = ridges.lin.factor[0].diagonal()[:, 1:4]
    np.testing.assert_allclose(found, ridges.prior[1:] + 1e-13 * gram.diagonal()[:, 1:], rtol=1e-9)
