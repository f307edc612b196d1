"""Ordinary Pyro models, with wide priors and no care for how they will be fitted."""

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

# Standard deviations of the priors, which the exact posteriors share.
INTERCEPT, WEIGHT, NOISE, TAU = 10.0, 5.0, 5.0, 5.0
GROUPS, COMPONENTS, UNITS = 8, 3, 16


def _predictor(x: Tensor) -> Tensor:
    intercept = pyro.sample("intercept", dist.Normal(0.0, INTERCEPT))
    weights = pyro.sample("weights", dist.Normal(0.0, WEIGHT).expand([x.shape[1]]).to_event(1))
    return intercept + x @ weights


def linear(x: Tensor, y: Tensor) -> None:
    mean = _predictor(x)
    noise = pyro.sample("noise", dist.HalfNormal(NOISE))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(mean, noise), obs=y)


def logistic(x: Tensor, y: Tensor) -> None:
    logits = _predictor(x)
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Bernoulli(logits=logits), obs=y)


def poisson(x: Tensor, y: Tensor) -> None:
    rate = _predictor(x).exp()
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Poisson(rate), obs=y)


def centred(group: Tensor, y: Tensor) -> None:
    mu = pyro.sample("mu", dist.Normal(0.0, INTERCEPT))
    tau = pyro.sample("tau", dist.HalfNormal(TAU))
    noise = pyro.sample("noise", dist.HalfNormal(NOISE))
    with pyro.plate("groups", GROUPS):
        levels = pyro.sample("levels", dist.Normal(mu, tau))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(levels[group], noise), obs=y)


def non_centred(group: Tensor, y: Tensor) -> None:
    mu = pyro.sample("mu", dist.Normal(0.0, INTERCEPT))
    tau = pyro.sample("tau", dist.HalfNormal(TAU))
    noise = pyro.sample("noise", dist.HalfNormal(NOISE))
    with pyro.plate("groups", GROUPS):
        offsets = pyro.sample("offsets", dist.Normal(0.0, 1.0))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(mu + tau * offsets[group], noise), obs=y)


def mixture(y: Tensor) -> None:
    weights = pyro.sample("weights", dist.Dirichlet(torch.ones(COMPONENTS)))
    with pyro.plate("components", COMPONENTS):
        means = pyro.sample("means", dist.Normal(0.0, 10.0))
        scales = pyro.sample("scales", dist.LogNormal(0.0, 1.0))
    components = dist.MixtureSameFamily(dist.Categorical(weights), dist.Normal(means, scales))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", components, obs=y)


def network(x: Tensor, y: Tensor) -> None:
    layer = dist.Normal(0.0, 1.0).expand([UNITS]).to_event(1)
    slopes, biases, weights = (pyro.sample(name, layer) for name in ("slopes", "biases", "weights"))
    intercept = pyro.sample("intercept", dist.Normal(0.0, 1.0))
    noise = pyro.sample("noise", dist.LogNormal(-1.0, 1.0))
    mean = intercept + torch.tanh(x[:, None] * slopes + biases) @ weights
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(mean, noise), obs=y)
