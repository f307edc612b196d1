"""With no forgetting, a stream ends at the posterior given all its rows."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

from bayes_rrnade import StreamingSVI
from experiments.posteriors import cases, models, quadrature
from experiments.posteriors.fitting import fit
from experiments.posteriors.scores import HYPERPARAMETERS, against, found_components
from experiments.posteriors.truth import truth


def assert_exact(table):
    assert table["error"].max() < 0.5
    assert table["spread"].drop(list(HYPERPARAMETERS), errors="ignore").between(0.8, 1.25).all()


@pytest.mark.parametrize("name", cases.MADE)
def test_ordinary_models_get_their_exact_posteriors(name):
    case = cases.load(name)
    assert_exact(against(truth(name, case, False), fit(case, 0).draws))


def test_so_does_a_regression_whose_rows_drift():
    rng = np.random.default_rng(0)
    x = rng.normal(3, 1, (1280, 2))
    y = x @ [1.0, -2.0] + np.linspace(0, 6, len(x)) + rng.normal(0, np.linspace(0.2, 2, len(x)))
    assert_exact(against(quadrature.linear(x, y), fit(cases.Case(models.linear, (x, y)), 0).draws))


@pytest.mark.parametrize("seed", [20, 21])
def test_a_mixture_finds_its_components(seed):
    assert found_components(fit(cases.mixture(seed), seed).draws)


def test_batches_are_not_joined_if_that_changes_their_meaning():
    def by_place(y):
        slope = pyro.sample("slope", dist.Normal(0.0, 10.0))
        with pyro.plate("rows", len(y)):
            pyro.sample("y", dist.Normal(slope * torch.arange(len(y)), 1.0), obs=y)

    stream = StreamingSVI(by_place, "none")
    for _ in range(4):
        stream.update(2.0 * np.arange(8))
    assert stream.posterior()["slope"].mean() == pytest.approx(2, abs=0.01)
