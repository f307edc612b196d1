"""The estimators' RRNADE, over windows of rows: what the compiled kernels are tested against.

weights ~ Normal(initial weights, prior scale)
hₜ = cell(hₜ₋₁, tanh(b + feedₜ·W))           feedₜ: row t-1, and what is given of row t
zₜ ~ Σ_c β_c(hₜ) Normal(μ_c(hₜ), σ_c(hₜ))     or, with one head a class,
yₜ ~ Categorical(∝ prior_y(hₜ) · density_y(zₜ | hₜ))
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from . import cells
from .heads import Mixture, Row, linear_heads
from .layout import Layout
from .plugins import Plugin


class Windows(NamedTuple):
    """n windows of l steps, whose last p rows are scored."""

    carry: Tensor  # [n, state] The state before each window.
    feed: Tensor  # [n, l, inputs]
    z: Tensor  # [n, p, columns]
    seen: Tensor  # [n, p, columns]
    floor: Tensor  # [n, p, columns]
    side: Tensor  # [n, p, columns, side features]
    label: Tensor  # [n, p] The class plus one; 0 for none.


@dataclass
class WindowedRRNADE:
    layout: Layout
    prior: Mapping[str, tuple[Tensor, Tensor]]  # Mean and scale of each weight of `layout.split`.
    labelled: bool = False
    class_prior: bool = False
    cell: Plugin | None = None
    head: Plugin | None = None

    def __call__(self, *batch: Tensor) -> None:
        windows = Windows(*batch)
        weights = {
            name: pyro.sample(name, dist.Normal(mean, scale, validate_args=False).to_event(mean.dim()))
            for name, (mean, scale) in self.prior.items()
        }
        likelihood, observed = self.likelihood(weights, windows)
        # A row is among the last p of p windows, and should count once.
        with pyro.plate("rows", len(observed)), pyro.poutine.scale(scale=1 / windows.z.shape[1]):
            pyro.sample("observed", likelihood, obs=observed)

    def states(self, weights: cells.Weights, windows: Windows) -> Tensor:
        """The state after each step: [n, l, state]."""
        code, state, states = cells.encode(weights, windows.feed), windows.carry, []
        for x in code.unbind(1):
            if self.cell:
                state = self.cell(weights["cell"], x, state)
            else:
                (state,) = cells.BUILT_IN[self.layout.cell](weights, x[None], state)
            states.append(state)
        return torch.stack(states, 1)

    def emit(self, weights: cells.Weights, states: Tensor, windows: Windows) -> tuple[Mixture, Tensor]:
        """Each head's mixture and class logit for the scored rows, with leading axes [n, p, heads]."""
        h = states[:, -windows.z.shape[1] :, : self.layout.hidden]
        if self.head:
            return self._own_heads(self.head, weights["head"], h), h.new_zeros(
                *h.shape[:2], self.layout.blocks
            )
        features = h.unsqueeze(2).expand(-1, -1, self.layout.blocks, -1)
        if self.layout.side:
            features = torch.cat([features, windows.side], -1)
        matrix = weights["class_logit"]
        return linear_heads(weights, features), matrix[:, 0] + (features * matrix[:, 1:]).sum(-1)

    @staticmethod
    def _own_heads(head: Plugin, weights: Tensor, h: Tensor) -> Mixture:
        rows, mixtures = h.flatten(0, 1), []
        for flat in weights:
            logits, means, log_scales, coupling = Mixture(*head(flat, rows))
            coupled = [] if coupling is None else [coupling.expand(*means.shape, -1)]
            mixtures.append([logits, means, log_scales, *coupled])
        return Mixture(
            *(torch.stack(part, 1).unflatten(0, h.shape[:2]) for part in zip(*mixtures, strict=True))
        )

    def rows(self, mixture: Mixture, windows: Windows) -> tuple[Row, Tensor]:
        """The heads' distributions, and the values that each is to score: its own column, or all."""
        axis = -1 if self.layout.side else -2
        return Row(mixture, windows.seen.unsqueeze(axis), windows.floor.unsqueeze(axis)), windows.z.unsqueeze(
            axis
        )

    def likelihood(self, weights: cells.Weights, windows: Windows) -> tuple[dist.Independent, Tensor]:
        """A distribution with one event for each window, and what was observed of it."""
        mixture, class_logits = self.emit(weights, self.states(weights, windows), windows)
        rows, z = self.rows(mixture, windows)
        if not self.labelled:
            return dist.Independent(rows, 2, validate_args=False), z
        logits = rows.log_prob(z) + class_logits * self.class_prior
        labels = dist.Categorical(logits=logits, validate_args=False).mask(windows.label > 0)
        return dist.Independent(labels, 1, validate_args=False), (windows.label - 1).clamp(min=0).long()
