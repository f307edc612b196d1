"""A contextual bandit: each arm's reward is linear in the inputs, and only the arm played shows its own.

Every arm is a site, and so has its own ρ.
"""

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from bayes_rrnade import StreamingSVI


def model(x: torch.Tensor, arm: torch.Tensor, reward: torch.Tensor, arms: int = 3) -> None:
    """x: (rows, columns), standardised. arm: (rows,), from 0. reward: (rows,), between 0 and 1."""
    columns = x.shape[1]
    mean, sd = torch.tensor([0.5] + [0.0] * columns), torch.tensor([0.4] + [0.5 / columns**0.5] * columns)
    prior = dist.Normal(mean, sd).to_event(1)  # an intercept, then the slopes
    weights = torch.stack([pyro.sample(f"arm_{a}", prior) for a in range(arms)])
    expected = weights[:, 0] + x @ weights[:, 1:].T
    with pyro.plate("rows", len(x)):
        pyro.sample("reward", dist.Normal(expected[torch.arange(len(x)), arm], 0.35), obs=reward)


def choose(stream: StreamingSVI, x: np.ndarray, arms: int, seed: int, spread: float = 0.3) -> np.ndarray:
    """Thompson sampling: each row plays the arm that is best under a posterior draw of its own.

    Draws keep only `spread` of their distance from the mean. At 1, much reward goes on exploring.
    """
    draws = stream.posterior(max(len(x), 100), seed=seed)
    if not draws:  # Nothing has been learned yet.
        return np.random.default_rng(seed).integers(arms, size=len(x))
    weights = np.stack([draws[f"arm_{a}"] for a in range(arms)], axis=1)  # (draws, arms, 1 + columns)
    own = spread * weights[: len(x)] + (1 - spread) * weights.mean(axis=0)
    return (own[..., 0] + np.einsum("rac,rc->ra", own[..., 1:], x)).argmax(axis=1)
