"""Models under Pyro's own handlers, with parameters, and with what they carry."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.infer.reparam import LocScaleReparam, TransformReparam

from bayes_rrnade import InputError, StreamingSVI, carried
from experiments.posteriors.state import local_level
from tests.inference.svi.streams import level_and_noise, observe, streamed

Y = np.random.default_rng(0).normal(3, 0.5, 64)


@pytest.mark.parametrize("unit", [1e-3, 1.0, 1e4])
def test_a_parameter_ends_at_least_squares_in_any_unit(unit):
    def model(x, y):
        observe(dist.Normal(pyro.param("slope", torch.tensor(0.0)) * x, 10 * unit), y)

    rng = np.random.default_rng(0)
    x = rng.normal(size=640)
    y = unit * (x + rng.normal(0, 10, 640))
    assert streamed(model, "none", 32, x, y).posterior()["slope"].mean() == pytest.approx(
        x @ y / (x @ x), 0.05
    )


def test_a_conditioned_site_stays_pinned_and_is_no_data():
    stream = streamed(poutine.condition(level_and_noise, {"noise": torch.tensor(0.5)}), "none", 32, Y)
    drawn = stream.predict(Y)
    assert (drawn["noise"] == 0.5).all() and drawn["y"].std() == pytest.approx(0.5, abs=0.03)
    assert list(stream.to_arviz(20, batch=Y).observed_data) == ["y"]


@pytest.mark.parametrize(
    ("site", "reparam"), [("level", LocScaleReparam(0.0)), ("noise", TransformReparam())]
)
def test_a_reparameterised_site_is_in_the_posterior(site, reparam):
    data = streamed(poutine.reparam(level_and_noise, {site: reparam}), "none", 32, Y).to_arviz(batch=Y)
    assert float(data.posterior[site].mean()) == pytest.approx({"level": 3, "noise": 0.5}[site], abs=0.1)
    assert list(data.observed_data) == ["y"]


def test_the_batch_learned_last_is_checked_from_where_it_began():
    def model(y):
        before = torch.cat([carried("last", torch.zeros(1)), y[:-1]])
        observe(dist.Normal(pyro.sample("weight", dist.Normal(0.0, 1.0)) * before, 0.1), y)
        pyro.deterministic("last", y[-1:])

    y = np.arange(96) / 20
    stream = streamed(model, "none", 32, y[:64])
    for batch, before in [(y[32:64], y[31]), (y[64:], y[63])]:
        first = stream.to_arviz(batch=batch).posterior_predictive["y"][..., 0]
        assert float(first.mean()) == pytest.approx(before, abs=0.15)


def test_too_many_locals_that_tie_rows_together_are_refused_by_name():
    with pytest.raises(InputError, match="'move'.*shorter batches"):
        StreamingSVI(local_level).update(np.zeros(2001))
