"""Each member's Gaussian over a network's n weights: diagonal, but for blocks that each hold one unit's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..gaussians import LowRank, Normal


class Span(NamedTuple):
    """Weights that lie in blocks of one width."""

    places: slice
    width: int

    def of(self, values: Tensor) -> Tensor:
        """(..., n) -> (..., blocks, width)"""
        return values[..., self.places].unflatten(-1, (-1, self.width))


@dataclass(frozen=True, eq=False)
class Beliefs:
    mean: Tensor  # (K, n)
    diagonal: Tensor  # (K, n) Of the precision.
    spans: Sequence[Span]
    blocks: Sequence[Tensor]  # (K, blocks, width, width) The precision within each span.

    @classmethod
    def independent(cls, mean: Tensor, precision: Tensor, spans: Sequence[Span]) -> "Beliefs":
        return cls(mean, precision, spans, [span.of(precision).diag_embed() for span in spans])

    @cached_property
    def _roots(self) -> list[Tensor]:
        return [torch.linalg.cholesky_ex(block).L for block in self.blocks]

    def solve(self, slope: Tensor) -> Tensor:
        """Λ⁻¹·slope, (K, n)"""
        step = slope / self.diagonal
        for span, root in zip(self.spans, self._roots, strict=True):
            span.of(step)[:] = torch.cholesky_solve(span.of(slope)[..., None], root)[..., 0]
        return step

    def times(self, move: Tensor) -> Tensor:
        """Λ·move, (K, n)"""
        product = move * self.diagonal
        for span, block in zip(self.spans, self.blocks, strict=True):
            span.of(product)[:] = (block * span.of(move)[..., None, :]).sum(-1)
        return product

    def loss(self, point: Tensor) -> Tensor:
        """(K,): by how much the log density at a point is below that at the mean."""
        return ((point - self.mean) * self.times(point - self.mean)).sum(-1) / 2

    def moves(self, noise: Tensor) -> Tensor:
        """(K, S, n) from standard noise (S, n), which the members share."""
        moves = noise * self.diagonal.rsqrt()[:, None]
        for span, root in zip(self.spans, self._roots, strict=True):
            own = torch.linalg.solve_triangular(root.mT, span.of(noise).permute(1, 2, 0), upper=True)
            span.of(moves)[:] = own.permute(0, 3, 1, 2)
        return moves

    def forget(self, mean: Tensor, precision: Tensor, rho: Tensor) -> "Beliefs":
        """q^ρ·p₀^(1-ρ), for p₀ with this mean and precision (n,). ρ (K, n) is the same within a block."""
        if (rho == 1).all():
            return self
        lost = (1 - rho) * precision
        blocks = [
            span.of(rho)[..., None] * block + span.of(lost).diag_embed()
            for span, block in zip(self.spans, self.blocks, strict=True)
        ]
        kept = replace(self, diagonal=rho * self.diagonal + lost, blocks=blocks)
        vars(kept)["mean"] = self.mean + kept.solve(lost * (mean - self.mean))  # Its roots still hold.
        return kept

    def updated(self, slope: Tensor, probes: Tensor, unseen: float) -> tuple["Beliefs", Tensor]:
        """With the curvature probesᵀ·probes, for `probes` (K, S, n); and Newton's step for the `slope`.

        The step allows for all correlations within this batch. The probes miss a share, `unseen`, of them.
        """
        curvature, blocks = (probes * probes).sum(1).double(), []
        weights = 1 / (self.diagonal + unseen * curvature)
        for span, block in zip(self.spans, self.blocks, strict=True):
            own = span.of(probes).transpose(1, 2).double()
            blocks.append(block + own.mT @ own)
            span.of(weights)[:] = 0
        after, roots = replace(self, diagonal=self.diagonal + curvature, blocks=blocks), weights.sqrt()
        scaled, whitened = probes * roots.float()[:, None], slope * roots
        inner = torch.bmm(scaled, scaled.mT).double()
        inner.diagonal(dim1=1, dim2=2).mul_(1 + 1e-6).add_(1)  # With room for rounding.
        projected = torch.bmm(whitened.float()[:, None], scaled.mT).mT.double()
        explained = torch.linalg.solve_ex(inner, projected)[0]
        step = roots * (whitened - torch.bmm(explained.mT.float(), scaled)[:, 0])
        return after, torch.where(weights > 0, step, after.solve(slope)) if blocks else step

    def __getitem__(self, members: list[int]) -> "Beliefs":
        return Beliefs(
            self.mean[members], self.diagonal[members], self.spans, [b[members] for b in self.blocks]
        )

    def as_normal(self, least: np.ndarray) -> Normal:
        """The first member's, as diag(d) + UUᵀ. No block is less than diag(`least`)."""
        d, columns = self.diagonal[0].clone(), [torch.empty(len(least), 0)]
        for span, block in zip(self.spans, self.blocks, strict=True):
            span.of(d)[:] = span.of(torch.from_numpy(least))
            values, vectors = torch.linalg.eigh(block[0] - span.of(d).diag_embed())
            own = torch.block_diag(*vectors * values.clamp(min=0).sqrt()[:, None])
            columns.append(torch.nn.functional.pad(own, (0, 0, span.places.start, len(d) - span.places.stop)))
        u = torch.cat(columns, dim=1).double().numpy()
        return Normal(self.mean[:1].numpy(), LowRank(d.numpy()[None], u[None], u.shape[1]))
