"""One natural-gradient step for every member."""

from typing import NamedTuple

import torch
from torch import Tensor

from .beliefs import Beliefs
from .likelihood import Likelihood, State, gradients

LARGE = 4000  # Weights.
_PROBES, _FEW_PROBES = 128, 8  # Of the curvature. Blocks and large networks predict as well with few.
_LENGTHS = torch.tensor([[1, 0.4], [0.15, 0.05], [0.01, 0.001]], dtype=torch.float64)  # Of a step, as tried.
# No row teaches more than one that is so many nats a value, and spreads of its batch, below the usual.
MOST_LOSS, _MOST_SPREADS = 5.0, 80.0


class Linearised(NamedTuple):
    kept: Beliefs  # The prior, at whose mean that was done.
    scores: Tensor  # (K, rows) There.
    weights: Tensor  # (K, rows)
    after: Beliefs  # With the batch's curvature.
    step: Tensor  # (K, n) Newton's.

    @classmethod
    def at(cls, kept: Beliefs, likelihood: Likelihood, usual: float | None, weight: float) -> "Linearised":
        leaves = {name: each.clone().requires_grad_() for name, each in likelihood.split(kept.mean).items()}
        rows = likelihood.at(leaves, probing=True)
        if not (scores := rows.scores.detach()).isfinite().all():
            raise FloatingPointError("its log density is not finite")
        middle, upper = scores.quantile(torch.tensor([0.5, 0.75]), 1, keepdim=True, interpolation="higher")
        most = MOST_LOSS * likelihood.width + _MOST_SPREADS * (upper - middle)
        weights = weight / (((middle if usual is None else usual) - scores) / most).clamp(min=1)
        count = min(scores.shape[1], _FEW_PROBES if kept.spans or kept.mean.shape[1] > LARGE else _PROBES)
        slope, probes = gradients(rows, leaves, weights, count, likelihood.shape.vectorised)
        return cls(kept, scores, weights, *kept.updated(slope, probes, 1 - count / scores.shape[1]))

    def searched(self, likelihood: Likelihood, others: Tensor) -> tuple[Tensor, State, Tensor]:
        """The best mean along the step, the carried values there, and the rows' scores at `others` points."""
        kept, members = self.kept, torch.arange(len(self.step))
        level, lengths = (self.scores * self.weights).sum(1), _LENGTHS[0].repeat(len(members), 1)
        for shorter in _LENGTHS.roll(-1, 0):
            points = kept.mean[:, None] + lengths[..., None] * self.step.nan_to_num()[:, None]
            found, ends = likelihood.of_members(torch.cat([points, others], dim=1))
            costs = torch.stack([kept.loss(point) for point in points.unbind(1)], dim=1)
            values, best = ((found[:, :2] * self.weights[:, None]).sum(2) - costs).max(dim=1)
            if (gained := (values >= level)[:, None]).all():
                break
            lengths = torch.where(gained, lengths, shorter)
        mean = torch.where(gained, points[members, best], kept.mean)
        state = {name: end[members, best] for name, end in ends.items()}
        if not all(each.isfinite().all() for each in (mean, self.after.diagonal, *state.values())):
            raise FloatingPointError("the update from it is not finite")
        return mean, state, found[:, 2:]
