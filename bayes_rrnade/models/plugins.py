"""A user's own cell or head: a torch module, driven by a flat vector of weights.

A cell is made by ``cell(inputs, hidden)`` and maps ``(x, state)`` to the next state, as
``torch.nn.GRUCell`` does. If the state is longer than `hidden`, the module says so in ``state_size``.
A head is made by ``head(hidden, components, columns)`` and maps h [n, hidden] to the fields of a `Mixture`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..errors import InputError
from ..threads import PYRO


class Plugin:
    def __init__(self, factory: Callable[..., nn.Module], sizes: tuple[int, ...], seed: int) -> None:
        with PYRO, torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            module = factory(*sizes)
        if not isinstance(module, nn.Module):
            raise InputError(f"{factory!r} must return a torch.nn.Module when called with {sizes}")
        self.module = module.double().eval()
        self._shapes = {name: weight.shape for name, weight in module.named_parameters()}
        # One spare weight, so that a module without any still has a place in the layout.
        self.initial = np.concatenate([*(w.detach().numpy().ravel() for w in module.parameters()), [0.0]])

    def __call__(self, flat: Tensor, *args: Tensor) -> Any:
        pieces = flat[:-1].split([shape.numel() for shape in self._shapes.values()]) if self._shapes else ()
        weights = {
            name: piece.reshape(shape)
            for (name, shape), piece in zip(self._shapes.items(), pieces, strict=True)
        }
        return torch.func.functional_call(self.module, weights, args)
