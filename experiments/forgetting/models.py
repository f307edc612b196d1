"""Ordinary Pyro models of rows (x, y). None of them knows that the rows drift."""

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

PLAYERS, UNITS = 60, 12


def _normal(name: str, scale: float, *shape: int) -> Tensor:
    return pyro.sample(name, dist.Normal(0.0, scale).expand(shape).to_event(len(shape)))


def _line(x: Tensor, scale: float = 2.0) -> Tensor:
    return x @ _normal("w", scale, x.shape[1])


def _noise() -> Tensor:
    return pyro.sample("noise", dist.LogNormal(0.0, 1.0))


def _rows(likelihood: dist.Distribution, y: Tensor) -> None:
    with pyro.plate("rows", len(y)):
        pyro.sample("y", likelihood, obs=y)


def linear(x: Tensor, y: Tensor) -> None:
    _rows(dist.Normal(_line(x), _noise()), y)


def robust(x: Tensor, y: Tensor) -> None:
    mean = _normal("intercept", 2.0) + _line(x[:, :-1])
    _rows(dist.StudentT(4.0, mean, pyro.sample("noise", dist.HalfNormal(1.0))), y)


def logistic(x: Tensor, y: Tensor) -> None:
    _rows(dist.Bernoulli(logits=_line(x)), y)


def softmax(x: Tensor, y: Tensor) -> None:
    _rows(dist.Categorical(logits=x @ _normal("w", 1.0, x.shape[1], 6)), y)


def poisson(x: Tensor, y: Tensor) -> None:
    _rows(dist.Poisson(_line(x).exp()), y)


def negative_binomial(x: Tensor, y: Tensor) -> None:
    shape = pyro.sample("shape", dist.LogNormal(1.0, 1.0))
    _rows(dist.NegativeBinomial(shape, logits=_line(x, 3.0) - shape.log()), y)


def network(x: Tensor, y: Tensor) -> None:
    units = torch.tanh(x @ _normal("first", 0.5, x.shape[1], UNITS))
    _rows(dist.Bernoulli(logits=_line(units, 1.0)), y)


def ratings(pair: Tensor, won: Tensor) -> None:
    with pyro.plate("players", PLAYERS):
        skill = pyro.sample("skill", dist.Normal(0.0, 1.0))
    _rows(dist.Bernoulli(logits=skill[pair[:, 0]] - skill[pair[:, 1]]), won)


def groups(group: Tensor, y: Tensor) -> None:
    """A rate for each of up to twenty groups, under a common prior."""
    centre, spread = _normal("centre", 2.0), pyro.sample("spread", dist.HalfNormal(1.0))
    with pyro.plate("groups", 20):
        odds = pyro.sample("odds", dist.Normal(centre, spread))
    _rows(dist.Bernoulli(logits=odds[group]), y)
