"""The truths of the posterior benchmark, against arithmetic that shares no code with them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit, softmax

from experiments.posteriors import cases, quadrature
from experiments.posteriors.scores import against, found_components
from experiments.posteriors.truth import KEPT, QUADRATURES


def kept(name):
    return pd.read_csv(KEPT, index_col="value").query("case == @name")[["mean", "sd"]]


def assert_near(table, mean, sd, tolerance):
    np.testing.assert_allclose((table["mean"] - mean) / sd, 0, atol=tolerance)
    np.testing.assert_allclose(table["sd"] / sd, 1, atol=tolerance)


@pytest.mark.parametrize("name", ["linear", "ar2", "centred", "non-centred"])
def test_the_kept_truths_are_those_of_the_cases(name):
    model, rows, *_ = cases.load(name)
    pd.testing.assert_frame_equal(kept(name), QUADRATURES[model](*rows), check_names=False, rtol=1e-5)


def test_the_linear_truth_is_near_that_of_flat_priors():
    x, y = cases.linear().rows
    design = np.column_stack([np.ones(len(y)), x])
    mean, (squares,), *_ = np.linalg.lstsq(design, y)
    variance = stats.invgamma((len(y) - design.shape[1] - 1) / 2, scale=squares / 2)
    sd = np.sqrt(variance.mean() * np.diag(np.linalg.inv(design.T @ design)))
    noise = variance.expect(np.sqrt, lb=0.2, ub=1)
    noise_sd = np.sqrt(variance.mean() - noise**2)
    assert_near(quadrature.linear(x, y), np.append(mean, noise), np.append(sd, noise_sd), 0.01)


def test_the_hyperparameters_follow_from_the_groups_means():
    group, y = cases.load("centred").rows
    exact, counts = quadrature.hierarchy(group, y), np.bincount(group)
    mu, tau = np.meshgrid(np.linspace(-10, 20, 301), np.linspace(0.05, 20, 400))
    spread = np.sqrt(tau[..., None] ** 2 + exact.loc["noise", "mean"] ** 2 / counts)
    likelihood = stats.norm.logpdf(np.bincount(group, y) / counts, mu[..., None], spread).sum(axis=-1)
    weights = softmax(likelihood + stats.norm.logpdf(mu, 0, 10) + stats.halfnorm.logpdf(tau, 0, 5)).ravel()
    grid = np.stack([mu.ravel(), tau.ravel()])
    sd = np.sqrt(np.diag(np.cov(grid, aweights=weights, ddof=0)))
    assert_near(exact.loc[["mu", "tau"]], grid @ weights, sd, 0.005)


def test_the_kept_logistic_truth_agrees_with_importance_sampling():
    x, y = cases.logistic().rows
    design, precision = np.column_stack([np.ones(len(y)), x]), np.array([10.0, 5, 5, 5, 5]) ** -2
    mode = np.zeros(5)
    for _ in range(10):
        p = expit(design @ mode)
        covariance = np.linalg.inv(design.T * p * (1 - p) @ design + np.diag(precision))
        mode += covariance @ (design.T @ (y - p) - precision * mode)
    proposal = stats.multivariate_t(mode, covariance, df=20, seed=0)
    draws = proposal.rvs(8000)
    joint = -np.logaddexp(0, draws @ design.T * (1 - 2 * y)).sum(axis=1) - draws**2 @ precision / 2
    weights = softmax(joint - proposal.logpdf(draws))
    assert_near(kept("logistic"), weights @ draws, np.sqrt(np.diag(np.cov(draws.T, aweights=weights))), 0.06)


def test_a_non_centred_fit_is_scored_on_its_levels():
    draws = {"mu": np.full(3, 5.0), "tau": np.full(3, 2.0), "offsets": np.array([[0.0], [1.0], [2.0]])}
    exact = pd.DataFrame({"mean": [9.0], "sd": [4.0]}, index=["levels[0]"])
    assert against(exact, draws).loc["levels[0]"].to_dict() == {"error": 0.5, "spread": 0.5}


def test_components_are_found_in_any_order_but_not_when_two_are_merged():
    draws = {site: np.array([values[::-1]]) for site, values in cases.MIXTURE.items()}
    assert found_components(draws)
    assert not found_components(draws | {"means": np.array([[3.0, 3.0, -4.0]])})
