"""A contextual bandit in which one arm a row pays 1, and only the arm played shows its reward.

The arms share a softmax, so a reward says something of them all. Its logits add up a linear term, a network,
and what each arm has lately earned on rows like this one.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from scipy.spatial.distance import cdist
from torch import Tensor, nn

from bayes_rrnade import StreamingSVI, bayesian_module


def bandit_model(columns: int, arms: int, hidden: int = 32) -> Callable[..., None]:
    """With no `hidden` units, it has no network."""
    modules: dict[str, nn.Module] = {"linear": nn.Linear(columns, arms, bias=False)}
    nn.init.zeros_(next(modules["linear"].parameters()))
    if hidden:
        layers = nn.Linear(columns, hidden), nn.ReLU(), nn.Linear(hidden, arms, bias=False)
        modules["net"] = nn.Sequential(*layers)

    def model(x: Tensor, nearby: Tensor, arm: Tensor, reward: Tensor) -> None:
        """x: (rows, columns), standardised. nearby: (rows, arms). arm: (rows,), from 0. reward: 0 or 1."""
        intercept = pyro.sample("intercept", dist.Normal(torch.zeros(arms), 0.5).to_event(1))
        trust = pyro.sample("trust", dist.Normal(2.0, 1.0))
        outputs = sum(bayesian_module(name, module)(x) for name, module in modules.items())
        logits = pyro.deterministic("logits", intercept + trust * nearby + 2 * outputs)
        played = arm[:, None] == torch.arange(arms)
        log_odds = (logits * played).sum(-1) - logits.masked_fill(played, -torch.inf).logsumexp(-1)
        with pyro.plate("rows", len(x)):
            pyro.sample("reward", dist.Bernoulli(logits=log_odds), obs=reward)

    return model


class RecentRewards:
    """A kernel regression of each arm's reward, as ±1, on the last `size` rows that were learned."""

    def __init__(self, columns: int, arms: int, size: int = 256) -> None:
        self.x, self.signs, self.size = np.empty((0, columns)), np.empty((0, arms)), size

    def near(self, x: np.ndarray) -> np.ndarray:
        """(rows, arms), between -1 and 1. It is near 0 where an arm has not been played."""
        if not len(self.x):
            return np.zeros((len(x), self.signs.shape[1]))
        distance = cdist(x, self.x, "sqeuclidean")
        age = np.arange(len(x))[:, None] + np.arange(len(self.x), 0, -1)
        weights = np.exp(-8 * distance / (distance.mean(axis=1, keepdims=True) + 1e-9) - age / 100)
        return weights @ self.signs / (weights @ abs(self.signs) + 0.05)

    def add(self, x: np.ndarray, arm: np.ndarray, reward: np.ndarray) -> None:
        if self.size:
            signs = np.eye(self.signs.shape[1])[arm] * (2 * reward[:, None] - 1)
            self.x = np.vstack([self.x, x])[-self.size :]
            self.signs = np.vstack([self.signs, signs])[-self.size :]


class Thompson:
    """Each row plays the arm that is best under a draw of its own.

    Draws keep only `spread` of their distance from the mean. At 1, much reward goes on exploring.
    """

    def __init__(
        self,
        columns: int,
        arms: int,
        forgetting: str | float = "learned",
        hidden: int = 32,
        recent: int = 256,
        spread: float = 0.2,
        seed: int = 0,
    ) -> None:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            model = bandit_model(columns, arms, hidden)
        self.stream = StreamingSVI(model, forgetting, plate="rows", seed=seed)
        self.recent, self.spread = RecentRewards(columns, arms, recent), spread
        self._rng = np.random.default_rng(seed)

    def choose(self, x: np.ndarray) -> np.ndarray:
        rows, seed = np.arange(len(x)), int(self._rng.integers(2**31))
        batch = x, self.recent.near(x), 0 * rows, 0.0 * rows  # The last two are placeholders.
        logits = self.stream.predict(*batch, draws=max(len(x), 32), seed=seed)["logits"]
        return (self.spread * logits[rows, rows] + (1 - self.spread) * logits.mean(axis=0)).argmax(axis=1)

    def learn(self, x: np.ndarray, arm: np.ndarray, reward: np.ndarray) -> None:
        self.stream.update(x, self.recent.near(x), arm, reward)
        self.recent.add(x, arm, reward)


def play(agent: Thompson, x: np.ndarray, right: np.ndarray, batch: int = 8) -> np.ndarray:
    """The reward of each row, where the arm `right` pays. Rewards are learned after every `batch` rows."""
    rewards = np.zeros(len(x))
    for start in range(0, len(x), batch):
        rows = slice(start, start + batch)
        arm = agent.choose(x[rows])
        rewards[rows] = arm == right[rows]
        agent.learn(x[rows], arm, rewards[rows])
    return rewards


def scaled(x: np.ndarray) -> np.ndarray:
    """Each row in standard deviations of the rows up to it, within ±3. A column constant so far is 0."""
    so_far = pd.DataFrame(x).expanding()
    spread = so_far.std(ddof=0)
    return ((x - so_far.mean()) / spread.where(spread > 0)).fillna(0).clip(-3, 3).to_numpy(copy=True)
