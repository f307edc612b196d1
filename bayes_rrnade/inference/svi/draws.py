"""Standard Gaussian draws, arranged so that few of them do the work of many."""

from collections.abc import Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack


class Balanced(NamedTuple):
    """Every probe comes with each block's sign flipped, in all combinations.

    That cancels all odd moments, and keeps the noise of one block, such as the many loose local values, out
    of the curvature of another.
    """

    noise: np.ndarray  # (copies × probes, n)
    signs: np.ndarray  # (blocks, copies)

    @classmethod
    def drawn(cls, rng: np.random.Generator, probes: int, blocks: Sequence[np.ndarray]) -> "Balanced":
        """`blocks` are the places of their elements, and together fill the vector."""
        signs = _signs(len(blocks))
        noise = np.empty((signs.shape[1], probes, sum(map(len, blocks))))
        for block, sign in zip(blocks, signs, strict=True):
            noise[..., block] = sign[:, None, None] * orthogonal(rng, probes, len(block))
        return cls(noise.reshape(-1, noise.shape[2]), signs)

    def odd(self, values: np.ndarray, block: int) -> np.ndarray:
        """What changes sign with one block: (K, copies × probes, m) -> (K, probes, m)."""
        members, _, size = values.shape
        copies = self.signs.shape[1]
        return (self.signs[block] / copies @ values.reshape(members, copies, -1)).reshape(members, -1, size)


def orthogonal(rng: np.random.Generator, size: int, width: int) -> np.ndarray:
    """(size, width) with unit mean squares. Neighbouring columns, `size` at a time, are orthogonal."""
    columns = max(min(size, width), 1)
    blocks = -(-width // columns)
    gaussian = rng.standard_normal((blocks, size, columns))
    if blocks == 1:  # The same, in a fraction of the time.
        flat = lapack.dorgqr(*lapack.dgeqrf(gaussian[0])[:2])[0]
    else:
        flat = np.linalg.qr(gaussian).Q.transpose(1, 0, 2).reshape(size, blocks * columns)[:, :width]
    return flat * np.copysign(size**0.5, rng.random(width) - 0.5)


@cache
def _signs(blocks: int) -> np.ndarray:
    return np.array(list(product([1.0, -1.0], repeat=blocks))).T
