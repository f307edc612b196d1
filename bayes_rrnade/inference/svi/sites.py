"""Named arrays laid end to end in one flat vector."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

import numpy as np


class Gaussian(NamedTuple):
    """Independent Gaussians in unconstrained space."""

    mean: np.ndarray
    precision: np.ndarray


class Sites(NamedTuple):
    shapes: dict[str, tuple[int, ...]]

    @property
    def sizes(self) -> list[int]:
        return [prod(shape) for shape in self.shapes.values()]

    def join(self, arrays: Mapping[str, Any]) -> np.ndarray:
        flat = np.empty(sum(self.sizes))
        for name, piece in self.split(flat).items():
            piece[...] = arrays[name]
        return flat

    @property
    def owners(self) -> np.ndarray:
        """The number of each element's site, (n,)."""
        return np.repeat(np.arange(len(self.shapes)), self.sizes)

    def places(self, corners: Mapping[str, tuple[int, ...]]) -> np.ndarray:
        """Where the elements lie of each site's first corner, of the shape given, in the order given."""
        if list(corners.items()) == list(self.shapes.items()):
            return np.arange(sum(self.sizes))
        numbers = self.split(np.arange(sum(self.sizes)))
        return np.concatenate(
            [numbers[name][tuple(map(slice, shape))].ravel() for name, shape in corners.items()]
        )

    def split(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """(..., n) -> {name: (..., *shape)}."""
        pieces, start = {}, 0
        for name, shape in self.shapes.items():
            pieces[name] = flat[..., start : (start := start + prod(shape))].reshape(flat.shape[:-1] + shape)
        return pieces
