"""Standard Gaussian draws, arranged so that few of them do the work of many."""

import numpy as np


def balanced_draws(rng: np.random.Generator, count: int, first: int, second: int) -> np.ndarray:
    """Draws (about `count`, first + second) for a block of global and a block of local coordinates.

    Every draw comes with each block's sign flipped. That cancels all odd moments, and keeps the noise
    of the many loose local values out of the curvature of the few tight global ones.
    """
    signs = [(1, 1), (-1, -1), (1, -1), (-1, 1)][: copies(second)]
    size = max(count // len(signs), 1)
    a, b = _orthogonal(rng, size, first), _orthogonal(rng, size, second)
    return np.vstack([np.hstack([i * a, j * b]) for i, j in signs])


def copies(local_values: int) -> int:
    """How often each draw comes, with its signs flipped."""
    return 4 if local_values else 2


def odd_part(values: np.ndarray, local_values: int) -> np.ndarray:
    """What changes sign with the global block, from values at balanced draws: (S, n) -> (S / copies, n)."""
    blocks = values.reshape(copies(local_values), -1, values.shape[1])
    return (blocks[::2] - blocks[1::2]).mean(axis=0) / 2


def _orthogonal(rng: np.random.Generator, size: int, width: int) -> np.ndarray:
    """(size, width) with unit mean squares. Neighbouring columns, `size` at a time, are orthogonal."""
    columns = max(min(size, width), 1)
    blocks = -(-width // columns)
    q = np.linalg.qr(rng.standard_normal((blocks, size, columns))).Q
    flat = q.transpose(1, 0, 2).reshape(size, blocks * columns)[:, :width]
    return flat * rng.choice([-1.0, 1.0], width) * np.sqrt(size)
