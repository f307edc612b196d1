"""With no forgetting, a stream ends at the posterior given all its rows."""

import pickle

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

from bayes_rrnade import StreamingSVI
from experiments.forgetting.models import groups as rates
from experiments.posteriors import cases, groups, models, quadrature, state
from experiments.posteriors.fitting import fit
from experiments.posteriors.scores import HYPERPARAMETERS, against, found_components
from experiments.posteriors.truth import QUADRATURES, truth
from tests.inference.svi.streams import streamed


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


@pytest.mark.parametrize(
    "case",
    [
        cases.seeded(groups.centred, groups.rows, 30_000, 1500),
        cases.seeded(groups.non_centred, groups.rows, 30_000, 1500),
        cases.seeded(state.local_level, state.walk_rows, 640, 32),
        cases.seeded(state.local_level, state.walk_rows, 300, 3),
        cases.seeded(state.volatility, state.volatility_rows, 480, 16),
        cases.seeded(state.fading_effect, state.fading_rows, 400, 1),
        cases.seeded(state.fading_effect, state.fading_rows, 400, 20),
    ],
    ids=lambda case: f"{case.model.__name__}-{case.batch}",
)
def test_hierarchies_and_states_get_their_shared_values_right(case):
    table = against(QUADRATURES[case.model](*case.rows), fit(case).draws)
    assert table["error"].max() < 1 and table["spread"].between(0.7, 1.4).all()


@pytest.mark.parametrize(
    "case",
    [
        cases.seeded(groups.centred, groups.rows, 1000, 250),
        cases.seeded(state.local_level, state.walk_rows, 32, 8),
    ],
    ids=["hierarchy", "state"],
)
def test_they_resume_exactly(case):
    stream = streamed(case.model, "learned", case.batch, *(rows[: -case.batch] for rows in case.rows))
    twin, last = pickle.loads(pickle.dumps(stream)), [rows[-case.batch :] for rows in case.rows]
    assert stream.update(*last).rho == twin.update(*last).rho
    np.testing.assert_equal(stream.predict(*last, draws=5), twin.predict(*last, draws=5))


def test_a_still_hierarchy_loses_little_to_learned_forgetting():
    rng = np.random.default_rng(0)
    odds, group = rng.normal(-1, 0.7, 20), rng.integers(20, size=4000)
    y = 1.0 * (rng.logistic(size=len(group)) < odds[group])
    learned, none = (
        np.mean((streamed(rates, how, 100, group, y).posterior()["odds"].mean(axis=0) - odds) ** 2) ** 0.5
        for how in ("learned", "none")
    )
    assert learned < 1.2 * none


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
