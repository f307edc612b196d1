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
        pieces = [np.broadcast_to(arrays[name], shape).ravel() for name, shape in self.shapes.items()]
        return np.concatenate([np.empty(0), *pieces])

    @property
    def owners(self) -> np.ndarray:
        """The number of each element's site, (n,)."""
        return np.repeat(np.arange(len(self.shapes)), self.sizes)

    def places(self, corners: Mapping[str, tuple[int, ...]]) -> np.ndarray:
        """Where the elements lie of each site's first corner, of the shape given, in the order given."""
        numbers = self.split(np.arange(sum(self.sizes)))
        return np.concatenate(
            [numbers[name][tuple(map(slice, shape))].ravel() for name, shape in corners.items()]
        )

    def split(self, flat: np.ndarray) -> dict[str, np.ndarray]:
        """(..., n) -> {name: (..., *shape)}."""
        pieces = np.split(flat, np.cumsum(self.sizes), axis=-1)
        named = zip(self.shapes.items(), pieces, strict=False)
        return {name: piece.reshape(flat.shape[:-1] + shape) for (name, shape), piece in named}
