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

from . import cells
from .carrying import carried
from .cells import Weights
from .heads import Mixture, Row, linear_heads
from .layout import Layout
from .modules import layer_site
from .particles import for_each, tensor
from .priors import published


class PublishedForm:
    def __init__(self, columns: int, cell: str, hidden: int, components: int, seed: int) -> None:
        self.layout, self.seed = Layout(columns, columns, hidden, cell, components, 1, columns), seed
        self.prior = published(self.layout, np.random.default_rng(seed))

    def __call__(self, x: Tensor | None, rows: int) -> Tensor:
        weights = {
            name: layer_site(name, tensor(mean), tensor(scale), layer)
            for name, (mean, scale, layer) in self.prior.items()
        }
        each = partial(for_each, weights, {name: mean.shape for name, (mean, *_) in self.prior.items()})
        state = carried("state", torch.zeros(self.layout.hidden * (2 if self.layout.cell == "lstm" else 1)))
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
        cell = cells.BUILT_IN[self.layout.cell]
        return torch.cat(list(cell(weights, cells.encode(weights, x)[:, None], state[None])))

    def _emit(self, weights: Weights, states: Tensor) -> tuple[Tensor, ...]:
        """The logits, means and log scales of the row after each state."""
        mixture = linear_heads(weights, states[:, None, : self.layout.hidden])
        return mixture.logits[:, 0], mixture.means[:, 0], mixture.log_scales[:, 0]


def _row(logits: Tensor, means: Tensor, log_scales: Tensor) -> Row:
    """With every column seen, and no floor but the limit of the log scales."""
    return Row(Mixture(logits, means, log_scales), seen=means.new_ones(1), floor=means.new_zeros(1))
