"""A `bayesian_module` on a stream."""

import copy
import pickle

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from torch import nn

from bayes_rrnade import InputError, StreamingSVI, bayesian_module
from tests.inference.svi.streams import observe, streamed

RNG = np.random.default_rng


class Classify:
    def __init__(self, net):
        self.net = net

    def __call__(self, x, y):
        observe(dist.Categorical(logits=bayesian_module("net", self.net)(x)), y)


def mlp(*middle):
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        return nn.Sequential(nn.Linear(2, 24), *middle, nn.Tanh(), nn.Linear(24, 2))


def quadrants(rows, seed=0):
    x = RNG(seed).normal(size=(rows, 2))
    return x, (x[:, 0] * x[:, 1] > 0).astype(int)


@pytest.mark.parametrize("batch", [4, 32, 640])
def test_it_learns_what_no_line_can_and_leaves_the_module_as_it_was(batch):
    net = mlp()
    before, stream = (
        copy.deepcopy(net.state_dict()),
        streamed(Classify(net), "learned", batch, *quadrants(1280)),
    )
    assert stream.log_predictive(*quadrants(500, 1)) / 500 > -0.45
    assert all(torch.equal(value, before[name]) for name, value in net.state_dict().items()) and net.training
    assert stream.parts == ["net.0.weight", "net.0.bias", "net.2.weight", "net.2.bias"]


@pytest.mark.parametrize("forgetting", ["none", 0.99])
def test_one_batch_of_a_linear_layer_gives_the_exact_mean(forgetting):
    def model(x, y):
        observe(dist.Normal(bayesian_module("line", line)(x)[:, 0], 0.5), y)

    line, x = nn.Linear(3, 1, bias=False), RNG(0).normal(size=(20, 3))
    y, start = x @ [1.0, -2.0, 0.5], line.weight.detach().numpy()[0]
    precision = 3 * np.eye(3) + 4 * x.T @ x
    drawn = streamed(model, forgetting, 20, x, y).posterior(2000)["line.weight"][:, 0]
    assert drawn.mean(axis=0) == pytest.approx(np.linalg.solve(precision, 3 * start + 4 * x.T @ y), abs=1e-3)
    assert drawn.std(axis=0) == pytest.approx(precision.diagonal() ** -0.5, rel=0.1)


def test_learned_forgetting_follows_labels_that_swap_and_forgets_the_output_faster():
    x, y = quadrants(6400)
    y = np.where(np.arange(len(y)) // 1600 % 2, 1 - y, y)
    learned, none = (streamed(Classify(mlp()), how, 32, x[:-320], y[:-320]) for how in ("learned", "none"))
    assert learned.log_predictive(x[-320:], y[-320:]) > none.log_predictive(x[-320:], y[-320:]) + 30
    rho = learned.forgetting.groupby("part")["mean"].last()
    assert rho["net.2.weight"] < rho["net.0.weight"] < 1


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell, self.out = nn.LSTM(1, 3, batch_first=True), nn.Linear(3, 2)

    def forward(self, x):
        return self.out(self.cell(x[..., None])[0][:, -1])


def frozen():
    net = mlp()
    net[0].requires_grad_(False)
    return net


@pytest.mark.parametrize(
    "build", [Recurrent, frozen, lambda: mlp(nn.BatchNorm1d(24), nn.Dropout()), lambda: mlp(nn.LayerNorm(24))]
)
@pytest.mark.parametrize("forgetting", ["learned", "mhpp", "pvb"])
def test_any_module_and_policy_learns_and_resumes_exactly(build, forgetting):
    x = RNG(0).normal(size=(96, 2))
    stream = streamed(Classify(build()), forgetting, 16, x[:80], np.ones(80, int))
    twin, last = pickle.loads(pickle.dumps(stream)), (x[80:], np.ones(16, int))
    assert stream.update(*last) == twin.update(*last)
    assert twin.log_predictive(*last) == stream.log_predictive(*last) > 16 * np.log(0.6)


def test_a_noise_is_learned_beside_it_and_a_wild_row_does_no_harm():
    def model(x, y):
        noise = pyro.sample("noise", dist.HalfNormal(1.0))
        observe(dist.Normal(bayesian_module("net", net)(x)[:, 0], noise), y)

    net, x = mlp(), RNG(0).normal(size=(3200, 2))
    y = np.sin(x[:, 0]) + RNG(1).normal(0, 0.2, len(x))
    y[1000] = 1e6
    stream = streamed(model, "learned", 32, x, y)
    assert stream.posterior()["noise"].mean() == pytest.approx(0.2, abs=0.07)
    assert stream.predict([[1.0, 0.0]], [0.0])["y"].mean() == pytest.approx(np.sin(1), abs=0.1)


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.ones((4, 2)), [0, 1, 2, 0], "site 'y'"),
        (np.full((4, 2), np.nan), [0, 1, 1, 0], "row 0 of argument 1 is not finite"),
        (np.ones((4, 3)), [0, 1, 1, 0], "the model fails"),
        (np.ones((4, 2)), [0, 1, 1], "the model fails"),
    ],
)
def test_a_bad_batch_is_named_and_changes_nothing(x, y, message):
    stream = streamed(Classify(mlp()), "learned", 4, *quadrants(8))
    before = stream.log_predictive(*quadrants(8))
    with pytest.raises(InputError, match=message):
        stream.update(x, y)
    assert stream.log_predictive(*quadrants(8)) == before


def test_with_local_sites_it_is_fitted_as_any_model():
    def model(x, y):
        mean = bayesian_module("line", line)(x)[:, 0]
        with pyro.plate("rows", len(y)):
            pyro.sample("y", dist.Normal(pyro.sample("z", dist.Normal(mean, 0.3)), 0.3), obs=y)

    line, x = nn.Linear(1, 1), RNG(0).normal(size=(64, 1))
    stream = StreamingSVI(model)
    stream.update(x, 2 * x[:, 0])
    assert stream.posterior()["line.weight"].mean() == pytest.approx(2, abs=0.1)


def test_a_long_batch_is_not_cut_if_that_changes_its_meaning():
    def by_place(y):
        observe(dist.Normal(bayesian_module("line", line)(torch.arange(len(y))[:, None] / 100)[:, 0], 0.1), y)

    line = nn.Linear(1, 1, bias=False)
    stream = streamed(by_place, "none", 128, np.tile(np.arange(128) / 50, 4))
    assert stream.posterior()["line.weight"].mean() == pytest.approx(2, abs=0.05)
