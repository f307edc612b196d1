"""RRNADE's recurrent network: the one that `RRNADE` and the Pyro engine run, and that the kernels copy.

hₜ = cell(hₜ₋₁, tanh(b + feedₜ·W))                         feedₜ: row t-1, and what is given of row t
zₜ ~ Σ_c β_c Normal(μ_c, σ_c),  linear in hₜ and sideₜ     one head for the row, each column or each class
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from . import cells
from .cells import Weights
from .heads import Mixture
from .layout import Layout
from .plugins import Plugin


@dataclass(frozen=True)
class RecurrentNetwork:
    """Its weights have the names and shapes of `layout.split`. `cell` and `head` are a user's own."""

    layout: Layout
    cell: Plugin | None = None
    head: Plugin | None = None

    def first_state(self) -> Tensor:
        return torch.zeros(self.layout.hidden * (2 if self.layout.cell == "lstm" else 1))

    def states(self, weights: Weights, feed: Tensor, state: Tensor) -> Tensor:
        """[T, n, size]: after each step of `feed` [T, n, inputs], from `state` [n, size]."""
        code = cells.encode(weights, feed)
        if not self.cell:
            return torch.stack(list(cells.BUILT_IN[self.layout.cell](weights, code, state)))
        return torch.stack([state := self.cell(weights["cell"], x, state) for x in code])

    def heads(self, weights: Weights, states: Tensor, side: Tensor | None = None) -> Mixture:
        """With leading axes [..., heads], from `states` [..., size] and `side` [..., heads, features]."""
        h = states[..., : self.layout.hidden]
        if self.head:
            return _own_heads(self.head, weights["head"], h)
        read = h.unsqueeze(-2).expand(*h.shape[:-1], len(weights["logits"]), -1)
        read = read if side is None else torch.cat([read, side], -1)

        def linear(name: str, axes: str) -> Tensor:
            matrix = weights[name]
            return matrix[:, 0] + torch.einsum(f"...bf,bf{axes}->...b{axes}", read, matrix[:, 1:])

        return Mixture(linear("logits", "m"), linear("means", "dm").mT, linear("log_scales", "dm").mT)

    def class_logits(self, matrix: Tensor, states: Tensor) -> Tensor:
        """[..., classes]: log p(y | state), up to a constant."""
        return matrix[:, 0] + states[..., : self.layout.hidden] @ matrix[:, 1:].T


def _own_heads(head: Plugin, weights: Tensor, h: Tensor) -> Mixture:
    mixtures = []
    for flat in weights:
        logits, means, log_scales, coupling = Mixture(*head(flat, h.flatten(0, -2)))
        coupled = [] if coupling is None else [coupling.expand(*means.shape, -1)]
        mixtures.append([logits, means, log_scales, *coupled])
    return Mixture(*(torch.stack(part, 1).unflatten(0, h.shape[:-1]) for part in zip(*mixtures, strict=True)))
