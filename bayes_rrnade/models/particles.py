"""Running a network for each draw of its weights, where Pyro has put several left of the plate of rows."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from .cells import Weights


def tensor(values: Any) -> Tensor:
    return torch.as_tensor(values, dtype=torch.get_default_dtype())


def _lead(draws: torch.Size) -> torch.Size:
    """Without the axis of the rows, which given draws may lack."""
    return draws[:-1] if draws[-1:] == (1,) else draws


def for_each(
    weights: Weights,
    shapes: Mapping[str, tuple[int, ...]],
    run: Callable[..., tuple[Tensor, ...]],
    *more: Tensor,
    of_rows: int | None = None,
) -> tuple[Tensor, ...]:
    """`run(weights, *more)`. Its first `of_rows` results have rows; the others get an axis in their place."""
    if all(weights[name].shape == shape for name, shape in shapes.items()):
        return run({name: tensor(own) for name, own in weights.items()}, *more)
    lined = {
        n: tensor(weights[n]).reshape(*_lead(weights[n].shape[: -len(s)]), *s) for n, s in shapes.items()
    }
    draws = torch.broadcast_shapes(*(lined[name].shape[: -len(shape)] for name, shape in shapes.items()))
    for _ in draws:
        run = torch.vmap(run, randomness="different")
    own = {name: lined[name].expand(*draws, *shape) for name, shape in shapes.items()}
    results = run(own, *more)
    count = len(results) if of_rows is None else of_rows
    return *results[:count], *(result.unsqueeze(len(draws)) for result in results[count:])
