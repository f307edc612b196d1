"""Recurrent cells as plain functions of their weights: ``cell(weights, xs, state)`` yields each next state.

xs is [steps, n, encoder] and the state [n, size]; the heads read its first `hidden` entries. Each matrix has
its bias in row 0. All that needs no state is done before the loop, whose small operations take the time.
"""

from collections.abc import Callable, Iterator, Mapping

import torch
from torch import Tensor

Weights = Mapping[str, Tensor]
Cell = Callable[[Weights, Tensor, Tensor], Iterator[Tensor]]


def affine(matrix: Tensor) -> Callable[[Tensor], Tensor]:
    """x -> b + xW, for the matrix [b; W]. W may have further axes."""
    bias, slopes = matrix[0], matrix[1:].flatten(1)
    return lambda x: bias + (x @ slopes).unflatten(-1, bias.shape)


def encode(weights: Weights, feed: Tensor) -> Tensor:
    """What a cell reads of [..., inputs]: [..., encoder]."""
    return torch.tanh(affine(weights["encoder"])(feed))


def gru(weights: Weights, xs: Tensor, h: Tensor) -> Iterator[Tensor]:
    new, recur = affine(weights["cell"])(xs), affine(weights["recurrent"])
    for new_gates, new_candidate in zip(
        *(part.unbind() for part in (new[:, :, :2], new[:, :, 2])), strict=True
    ):
        old_gates, old_candidate = recur(h).split([2, 1], 1)
        reset, update = torch.sigmoid(new_gates + old_gates).unbind(1)
        candidate = torch.tanh(new_candidate + reset * old_candidate.squeeze(1))
        h = candidate + update * (h - candidate)
        yield h


def lstm(weights: Weights, xs: Tensor, state: Tensor) -> Iterator[Tensor]:
    (h, c), recur = state.chunk(2, dim=-1), affine(weights["recurrent"])
    for new in affine(weights["cell"])(xs).unbind():
        admit, keep, candidate, show = (new + recur(h)).unbind(1)
        c = torch.sigmoid(keep) * c + torch.sigmoid(admit) * torch.tanh(candidate)
        h = torch.sigmoid(show) * torch.tanh(c)
        yield torch.cat([h, c], dim=-1)


def second_order(weights: Weights, xs: Tensor, h: Tensor) -> Iterator[Tensor]:
    """tanh(W · ([1, h] ⊗ [1, x])): a bias, two linear terms and the bilinear one."""
    recur = affine(weights["cell"])
    for x in xs.unsqueeze(-1).unbind():
        by_h = recur(h)
        h = torch.tanh(by_h[:, 0] + (x * by_h[:, 1:]).sum(1))
        yield h


BUILT_IN: dict[str, Cell] = {"gru": gru, "lstm": lstm, "second-order": second_order}
