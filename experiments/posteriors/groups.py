"""A rate for each of many groups under a common prior, and the exact posterior of that prior's parameters."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
from scipy.special import log_expit, logsumexp
from torch import Tensor

from .moments import on_grid

GROUPS = 500


def _common() -> tuple[Tensor, Tensor]:
    return pyro.sample("mu", dist.Normal(-2.0, 1.5)), pyro.sample("tau", dist.HalfNormal(1.0))


def centred(group: Tensor, y: Tensor) -> None:
    mu, tau = _common()
    with pyro.plate("groups", GROUPS):
        odds = pyro.sample("odds", dist.Normal(mu, tau))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Bernoulli(logits=odds[group]), obs=y)


def non_centred(group: Tensor, y: Tensor) -> None:
    mu, tau = _common()
    with pyro.plate("groups", GROUPS):
        odds = mu + tau * pyro.sample("z", dist.Normal(0.0, 1.0))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Bernoulli(logits=odds[group]), obs=y)


def rows(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    odds, group = rng.normal(-2.5, 0.5, GROUPS), rng.integers(GROUPS, size=count)
    return group, 1.0 * (rng.logistic(size=count) < odds[group])


def quadrature(group: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    """Each group's odds are integrated out by Gauss-Hermite."""
    mu, tau = np.meshgrid(np.linspace(-2.75, -2.25, 41), np.linspace(0.25, 0.75, 41))
    nodes, weights = np.polynomial.hermite_e.hermegauss(30)
    odds = (mu[..., None] + tau[..., None] * nodes)[..., None]
    counts = log_expit(odds) * np.bincount(group, y) + log_expit(-odds) * np.bincount(group, 1 - y)
    total = logsumexp(counts, axis=2, b=weights[:, None]).sum(axis=2)
    return on_grid(total - ((mu + 2) / 1.5) ** 2 / 2 - tau**2 / 2, mu=mu, tau=tau)
