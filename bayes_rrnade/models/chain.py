"""A row's distribution by the chain rule: each column is a mixture, given the columns before it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor

from .layout import LOG_SCALE_LIMIT

FLOOR = 0.4  # Of a column's grid. Narrower components would buy unbounded density on repeated values.
_LOG_ROOT = math.log(2 * math.pi) / 2
_MOST_Z = 40.0  # Of a draw.


def whitened(errors: Tensor) -> Tensor:
    """z, whose normal tails are heavy ones in the errors."""
    return 2 * torch.asinh(errors / 2)


class Columns(NamedTuple):
    """Each column's mixture of m components: [..., T, d], or with a last axis of m.

    The first is a Gaussian on the last value, since prices and sensors often repeat. The others are
    Gaussians in z = whitened((x - location) / scale). A column that is not `warm` has a vague Cauchy density.
    """

    location: Tensor
    scale: Tensor
    logits: Tensor
    means: Tensor  # Of all but the first.
    log_scales: Tensor
    last: Tensor
    unit: Tensor
    grid: Tensor  # In the column's own units.
    warm: Tensor

    def _spreads(self) -> tuple[Tensor, Tensor]:
        """Of the first component in x, and of the others in z."""
        floor, scales = FLOOR * self.grid, self.log_scales.clamp(-LOG_SCALE_LIMIT, LOG_SCALE_LIMIT).exp()
        return floor.hypot(scales[..., 0] * floor), scales[..., 1:].hypot((floor / self.scale)[..., None])

    def log_prob(self, x: Tensor) -> Tensor:
        (narrow, wide), errors = self._spreads(), (x - self.location) / self.scale
        repeat = -(((x - self.last) / narrow).clamp(-1e15, 1e15) ** 2) / 2 - narrow.log()
        slope = -(errors / 2).hypot(torch.ones(())).log() - self.scale.log()
        others = slope[..., None] - ((whitened(errors)[..., None] - self.means) / wide) ** 2 / 2 - wide.log()
        mixed = (self.logits.log_softmax(-1) + torch.cat([repeat[..., None], others], -1)).logsumexp(-1)
        vague = -2 * ((x - self.last) / self.unit).hypot(torch.ones(())).log() - (math.pi * self.unit).log()
        return torch.where(self.warm, mixed - _LOG_ROOT, vague)

    def sample(self) -> Tensor:
        (narrow, wide), noise = self._spreads(), torch.randn(self.logits.shape[:-1])
        z = (self.means + wide * noise[..., None]).clamp(-_MOST_Z, _MOST_Z)
        others = self.location[..., None] + self.scale[..., None] * 2 * (z / 2).sinh()
        chosen = (self.logits - (-torch.rand(self.logits.shape).log()).log()).argmax(-1, keepdim=True)
        drawn = torch.cat([(self.last + narrow * noise)[..., None], others], -1).gather(-1, chosen)[..., 0]
        return torch.where(self.warm, drawn, self.last + self.unit * noise / torch.randn(noise.shape))


class Chain(TorchDistribution):
    """Over rows [..., T, d], of which any value may be NaN. `given` maps rows to their `Columns`."""

    arg_constraints: dict[str, constraints.Constraint] = {}
    support = constraints.real_vector

    def __init__(self, given: Callable[[Tensor], Columns], shape: torch.Size) -> None:
        self._given, self._known = given, list[tuple[Tensor, Columns]]()
        super().__init__(shape[:-1], shape[-1:], validate_args=False)

    def expand(self, batch_shape: Any, _instance: Any = None) -> Any:
        return self if tuple(batch_shape) == self.batch_shape else super().expand(batch_shape)

    def _columns(self, rows: Tensor) -> Columns:
        if not (self._known and self._known[0][0] is rows):
            self._known = [(rows, self._given(rows))]
        return self._known[0][1]

    def log_prob(self, value: Tensor) -> Tensor:
        columns, seen = self._columns(value), value == value
        return (columns.log_prob(torch.where(seen, value, columns.last)) * seen).sum(-1)

    def redrawn_log_prob(self, value: Tensor) -> Tensor:
        """Of each column drawn afresh, given the true ones before it."""
        columns = self._columns(value)
        return (columns.log_prob(columns.sample().detach()) * (value == value)).sum(-1)

    def sample(self, sample_shape: Any = ()) -> Tensor:
        if math.prod(sample_shape := torch.Size(sample_shape)) != 1:
            draws = [self.sample() for _ in range(math.prod(sample_shape))]
            return torch.stack(draws).reshape(self.shape(sample_shape))
        rows, places = torch.full(self.shape(), torch.nan), torch.arange(self.event_shape[0])
        for column in places:
            rows = torch.where(places == column, self._given(rows).sample().detach(), rows)
        return rows.reshape(self.shape(sample_shape))
