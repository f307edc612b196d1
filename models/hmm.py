"""A hidden Markov model with Gaussian emissions. A row is one sequence; its states are summed out."""

import pyro
import pyro.distributions as dist
import torch


def model(sequences: torch.Tensor, states: int = 2) -> None:
    """sequences: (rows, steps)."""
    with pyro.plate("state", states):
        transition = pyro.sample("transition", dist.Dirichlet(torch.ones(states)))
        mean = pyro.sample("mean", dist.Normal(0.0, 5.0))
        scale = pyro.sample("scale", dist.LogNormal(0.0, 1.0))
    # The forward recursion. Pyro's DiscreteHMM works too, but cannot be vectorised over draws.
    emissions = dist.Normal(mean, scale).log_prob(sequences.T[..., None])  # (steps, rows, states)
    forward, moves = emissions[0] - torch.tensor(states).log(), transition.log()
    for emission in emissions[1:]:
        forward = (forward[..., None] + moves).logsumexp(-2) + emission
    with pyro.plate("rows", len(sequences)):
        pyro.factor("sequence", forward.logsumexp(-1))
