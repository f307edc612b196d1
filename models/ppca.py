"""Probabilistic PCA: rows lie near a subspace, which may turn. A row's place in it is a local latent."""

import pyro
import pyro.distributions as dist
import torch


def model(x: torch.Tensor, factors: int = 2) -> None:
    """x: (rows, columns)."""
    columns = x.shape[1]
    loadings = pyro.sample("loadings", dist.Normal(0.0, 2.0).expand([factors, columns]).to_event(2))
    centre = pyro.sample("centre", dist.Normal(0.0, 3.0).expand([columns]).to_event(1))
    noise = pyro.sample("noise", dist.LogNormal(0.0, 1.0))
    with pyro.plate("rows", len(x)):
        z = pyro.sample("z", dist.Normal(0.0, 1.0).expand([factors]).to_event(1))
        pyro.sample("x", dist.Normal(centre + z @ loadings, noise).to_event(1), obs=x)
