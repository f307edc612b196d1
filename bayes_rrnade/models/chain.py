"""A row's distribution by the chain rule: each column is a mixture, given the columns before it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from pyro.distributions import TorchDistribution, constraints
from torch import Tensor

from .heads import Mixture, Row

_MOST_Z = 40.0  # Of a draw.


def whitened(errors: Tensor) -> Tensor:
    """z, whose normal tails are heavy ones in the errors."""
    return 2 * torch.asinh(errors / 2)


class Columns(NamedTuple):
    """Each column's mixture of m Gaussians in z = whitened((x - location) / scale): [..., T, d], or with a
    last axis of m. A column that is not `warm` has a vague Cauchy density.
    """

    location: Tensor
    scale: Tensor
    logits: Tensor
    means: Tensor
    log_scales: Tensor
    last: Tensor
    unit: Tensor
    floor: Tensor  # In z.
    warm: Tensor

    def _of_z(self) -> Row:
        mixture = Mixture(self.logits, self.means[..., None], self.log_scales[..., None])
        return Row(mixture, torch.ones(1), self.floor[..., None])

    def log_prob(self, x: Tensor) -> Tensor:
        errors = (x - self.location) / self.scale
        slope = -(errors / 2).hypot(torch.ones(())).log() - self.scale.log()
        vague = -2 * ((x - self.last) / self.unit).hypot(torch.ones(())).log() - (math.pi * self.unit).log()
        return torch.where(self.warm, self._of_z().log_prob(whitened(errors)[..., None]) + slope, vague)

    def sample(self) -> Tensor:
        z = self._of_z().sample()[..., 0].clamp(-_MOST_Z, _MOST_Z)
        vague = self.last + self.unit * torch.randn(z.shape) / torch.randn(z.shape)
        return torch.where(self.warm, self.location + self.scale * 2 * (z / 2).sinh(), vague)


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
