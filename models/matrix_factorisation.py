"""Matrix factorisation with biases: ratings from users' tastes and items' traits, which may all drift."""

import pyro
import pyro.distributions as dist
import torch


def model(
    user: torch.Tensor, item: torch.Tensor, rating: torch.Tensor, users: int, items: int, rank: int = 2
) -> None:
    """user, item: (rows,) integers below `users` and `items`. rating: (rows,), on a scale of about 10."""
    level = pyro.sample("level", dist.Normal(5.0, 5.0))
    noise = pyro.sample("noise", dist.LogNormal(0.0, 1.0))
    with pyro.plate("user", users):
        generosity = pyro.sample("generosity", dist.Normal(0.0, 1.0))
        taste = pyro.sample("taste", dist.Normal(0.0, 0.5).expand([rank]).to_event(1))
    with pyro.plate("item", items):
        quality = pyro.sample("quality", dist.Normal(0.0, 1.0))
        # Were both factors centred on zero, a few ratings at a time could never move either.
        centres = 0.4 * torch.arange(items * rank).square().sin().reshape(items, rank)  # fixed and scattered
        traits = pyro.sample("traits", dist.Normal(centres, 0.5).to_event(1))
    with pyro.plate("rows", len(rating)):
        mean = level + generosity[user] + quality[item] + (taste[user] * traits[item]).sum(-1)
        pyro.sample("rating", dist.Normal(mean, noise), obs=rating)
