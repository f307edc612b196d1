"""Heads: from a hidden state to a Gaussian mixture over a row."""

import math
from typing import NamedTuple

import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor, nn

from .layout import LOG_SCALE_LIMIT


class Mixture(NamedTuple):
    """m Gaussians over d columns, with any leading axes.

    With a `coupling` A, component c has the full covariance of
    z_j ~ N(μ_cj + Σ_{i<j} A_cji (z_i - μ_ci), σ_cj²).
    """

    logits: Tensor  # [..., m]
    means: Tensor  # [..., m, d]
    log_scales: Tensor  # [..., m, d]
    coupling: Tensor | None = None  # [..., m, d, d]; only the part below the diagonal counts.


class Row(TorchDistribution):
    """A `Mixture` over the columns that were `seen`, no narrower than `floor`. Indicators are summed out."""

    arg_constraints: dict[str, constraints.Constraint] = {}
    support = constraints.real_vector

    def __init__(self, mixture: Mixture, seen: Tensor, floor: Tensor) -> None:
        self.mixture, self.seen = mixture, seen.unsqueeze(-2)
        log_scales = mixture.log_scales.clamp(-LOG_SCALE_LIMIT, LOG_SCALE_LIMIT)
        self.variances = torch.exp(2 * log_scales) + floor.unsqueeze(-2) ** 2
        super().__init__(mixture.logits.shape[:-1], mixture.means.shape[-1:], validate_args=False)

    def log_prob(self, value: Tensor) -> Tensor:
        error = (value.unsqueeze(-2) - self.mixture.means) * self.seen
        if self.mixture.coupling is not None:
            error = error - (self.mixture.coupling.tril(-1) @ error.unsqueeze(-1)).squeeze(-1)
        terms = -0.5 * (error**2 / self.variances + torch.log(2 * math.pi * self.variances))
        return (self.mixture.logits.log_softmax(-1) + (terms * self.seen).sum(-1)).logsumexp(-1)

    def sample(self, sample_shape: torch.Size | list[int] | tuple[int, ...] = ()) -> Tensor:
        means = self.mixture.means
        error = self.variances.sqrt() * torch.randn(*sample_shape, *means.shape, dtype=means.dtype)
        if self.mixture.coupling is not None:
            lower, column = -self.mixture.coupling.tril(-1), error.unsqueeze(-1)
            error = torch.linalg.solve_triangular(lower, column, upper=False, unitriangular=True).squeeze(-1)
        # Without its checks, which `torch.vmap` cannot run.
        component = torch.distributions.Categorical(logits=self.mixture.logits, validate_args=False)
        chosen = component.sample(sample_shape).unsqueeze(-1) == torch.arange(means.shape[-2])
        return (chosen.unsqueeze(-1) * (means + error)).sum(-2)


class FullCovarianceHead(nn.Module):
    """``head="full"``: the paper's head with a learned coupling. Also a model for a head of your own."""

    def __init__(self, hidden: int, components: int, columns: int) -> None:
        super().__init__()
        self.shape = (components, columns)
        self.logits = nn.Linear(hidden, components)
        self.means = nn.Linear(hidden, components * columns)
        self.log_scales = nn.Linear(hidden, components * columns)
        self.coupling = nn.Parameter(torch.zeros(components, columns, columns))

    def forward(self, h: Tensor) -> Mixture:
        means, log_scales = (layer(h).unflatten(-1, self.shape) for layer in (self.means, self.log_scales))
        return Mixture(self.logits(h), means, log_scales, self.coupling)
