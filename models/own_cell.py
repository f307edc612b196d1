"""RRNADE with a cell and a head of your own. Both are torch modules, and run on the Pyro engine.

Their parameters get the same posterior and forgetting as the built-in ones. `forward` should be a pure
function of its arguments: no `.item()`, no `if` on a tensor and no writing in place.
"""

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn

from bayes_rrnade import DensityEstimator


class LeakyCell(nn.Module):
    """Each unit moves towards its input at a rate of its own."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.read = nn.Linear(inputs + hidden, hidden)
        self.rate = nn.Parameter(torch.linspace(-2, 2, hidden))

    def forward(self, x: Tensor, h: Tensor) -> Tensor:
        """[n, inputs] and [n, hidden] to the next h."""
        return h + self.rate.sigmoid() * (self.read(torch.cat([x, h], -1)).tanh() - h)


class SteadyHead(nn.Module):
    """The state moves the components and weighs them, but their scales do not depend on it."""

    def __init__(self, hidden: int, components: int, columns: int) -> None:
        super().__init__()
        self.logits = nn.Linear(hidden, components)
        self.means = nn.Linear(hidden, components * columns)
        self.log_scales = nn.Parameter(torch.zeros(components, columns))

    def forward(self, h: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Logits [n, components], then means and log scales [n, components, columns]."""
        means = self.means(h).unflatten(-1, self.log_scales.shape)
        return self.logits(h), means, self.log_scales.expand_as(means)


if __name__ == "__main__":
    level = np.sin(np.arange(200) / 5) + np.random.default_rng(0).normal(0, 0.1, 200)
    model = DensityEstimator(engine="pyro", cell=LeakyCell, head=SteadyHead)
    print(model.run(pd.DataFrame({"level": level})))
