"""Recurrent cells as plain functions of their weights: ``cell(weights, x, state) -> state``.

x is [n, encoder] and the state [n, size]; the heads read its first `hidden` entries. Each matrix has its
bias in row 0.
"""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

Weights = Mapping[str, Tensor]
Cell = Callable[[Weights, Tensor, Tensor], Tensor]


def dense(x: Tensor, matrix: Tensor) -> Tensor:
    """b + xW, for the matrix [b; W]. W may have further axes."""
    return matrix[0] + (x @ matrix[1:].flatten(1)).unflatten(-1, matrix.shape[1:])


def gru(weights: Weights, x: Tensor, h: Tensor) -> Tensor:
    new, old = dense(x, weights["cell"]), dense(h, weights["recurrent"])
    reset, update = torch.sigmoid(new[:, :2] + old[:, :2]).unbind(1)
    candidate = torch.tanh(new[:, 2] + reset * old[:, 2])
    return candidate + update * (h - candidate)


def lstm(weights: Weights, x: Tensor, state: Tensor) -> Tensor:
    h, c = state.chunk(2, dim=-1)
    admit, keep, candidate, show = (dense(x, weights["cell"]) + dense(h, weights["recurrent"])).unbind(1)
    c = torch.sigmoid(keep) * c + torch.sigmoid(admit) * torch.tanh(candidate)
    return torch.cat([torch.sigmoid(show) * torch.tanh(c), c], dim=-1)


def second_order(weights: Weights, x: Tensor, h: Tensor) -> Tensor:
    """tanh(W · ([1, h] ⊗ [1, x])): a bias, two linear terms and the bilinear one."""
    by_h = dense(h, weights["cell"])
    return torch.tanh(by_h[:, 0] + (x[..., None] * by_h[:, 1:]).sum(1))


BUILT_IN: dict[str, Cell] = {"gru": gru, "lstm": lstm, "second-order": second_order}
