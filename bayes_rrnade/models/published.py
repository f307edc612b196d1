"""The paper's network.

weights ~ Normal(a random network, prior scale)
xₜ ~ Σ_c β_c(hₜ₋₁) Normal(μ_c(hₜ₋₁), σ_c(hₜ₋₁))
hₜ = cell(hₜ₋₁, tanh(b + xₜ·W))
"""

from functools import partial

import numpy as np
import pyro
import torch
from torch import Tensor

from .carrying import carried
from .cells import Weights
from .heads import Mixture, Row
from .layout import Layout
from .modules import layer_site
from .network import RecurrentNetwork
from .particles import for_each, tensor
from .priors import published


class PublishedForm:
    def __init__(self, columns: int, cell: str, hidden: int, components: int, seed: int) -> None:
        self.layout, self.seed = Layout(columns, columns, hidden, cell, components, 1, columns), seed
        self.network = RecurrentNetwork(self.layout)
        self.prior = published(self.layout, np.random.default_rng(seed))

    def __call__(self, x: Tensor | None, rows: int) -> Tensor:
        weights = {
            name: layer_site(name, tensor(mean), tensor(scale), layer)
            for name, (mean, scale, layer) in self.prior.items()
        }
        each = partial(for_each, weights, {name: mean.shape for name, (mean, *_) in self.prior.items()})
        state = carried("state", self.network.first_state())
        with pyro.plate("rows", rows, dim=-1):
            if x is None:
                x, state = each(partial(self._continue, state=state, rows=rows), of_rows=1)
                x = pyro.deterministic("x", x, event_dim=1)
            else:
                *mixtures, state = each(partial(self._follow, state=state, x=x), of_rows=3)
                x = pyro.sample("x", _row(*mixtures), obs=x)
        pyro.deterministic("state", state, event_dim=1)
        return x

    def _follow(self, weights: Weights, state: Tensor, x: Tensor) -> tuple[Tensor, ...]:
        """Each row's mixture, which is read off the state before it, and then the last state."""
        states = torch.cat([state[None], self._read(weights, state, x)])
        return *self._emit(weights, states[:-1]), states[-1]

    def _continue(self, weights: Weights, state: Tensor, rows: int) -> tuple[Tensor, ...]:
        """Rows that are each drawn given those drawn before, and the last state."""
        drawn = []
        for _ in range(rows):
            drawn.append(_row(*self._emit(weights, state[None])).sample())
            (state,) = self._read(weights, state, drawn[-1])
        return torch.cat(drawn), state

    def _read(self, weights: Weights, state: Tensor, x: Tensor) -> Tensor:
        """The state after each row: [T, size]."""
        return self.network.states(weights, x[:, None], state[None])[:, 0]

    def _emit(self, weights: Weights, states: Tensor) -> tuple[Tensor, ...]:
        """The logits, means and log scales of the row after each state."""
        mixture = self.network.heads(weights, states)
        return mixture.logits[:, 0], mixture.means[:, 0], mixture.log_scales[:, 0]


def _row(logits: Tensor, means: Tensor, log_scales: Tensor) -> Row:
    """With every column seen, and no floor but the limit of the log scales."""
    return Row(Mixture(logits, means, log_scales), seen=means.new_ones(1), floor=means.new_zeros(1))
