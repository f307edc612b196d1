"""A linear regression whose weights may drift. Nothing in it speaks of time: `StreamingSVI` adds that."""

import pyro
import pyro.distributions as dist
import torch


def model(x: torch.Tensor, y: torch.Tensor) -> None:
    """x: (rows, columns), y: (rows,)."""
    with pyro.plate("feature", x.shape[1]):
        weights = pyro.sample("weights", dist.Normal(0.0, 3.0))
    intercept = pyro.sample("intercept", dist.Normal(0.0, 3.0))
    noise = pyro.sample("noise", dist.LogNormal(0.0, 1.0))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(intercept + x @ weights, noise), obs=y)
