"""How the posterior's precision is held, and how a batch's curvature is estimated in that form."""

import numpy as np

from ...errors import InputError
from ..gaussians import Dense, LowRank, Matrix

CHOICES = "auto", "full", "low-rank", "diagonal"
AUTO_FULL = 300  # Values. A fit takes two draws for each, and n³ steps: here about as long as at low rank.
MOST_FULL = 2000  # Values. Beyond, one evaluation takes seconds.
RANK = 48  # Directions kept. As many probes find the whole curvature of a batch of 32 rows.
_LEAST_PROBES = 16  # Pairs of draws. Fewer are no faster, and take a curved likelihood less well.


def check(covariance: object) -> str:
    if not isinstance(covariance, str) or covariance not in CHOICES:
        raise InputError(f"covariance must be one of {', '.join(CHOICES)}, not {covariance!r}")
    return covariance


def diagonal(covariance: str, values: np.ndarray) -> Matrix:
    """diag(`values`), in the form that `covariance` calls for."""
    if covariance == "full" and len(values) > MOST_FULL:
        raise InputError(
            f'covariance="full" takes up to {MOST_FULL:,} global values, not {len(values):,}: use "low-rank"'
        )
    if covariance == "full" or (covariance == "auto" and len(values) <= AUTO_FULL):
        return Dense(np.diag(values))
    return LowRank(values, np.empty((len(values), 0)), 0 if covariance == "diagonal" else RANK)


def converted(matrix: Matrix, like: Matrix) -> Matrix:
    """A positive semi-definite `matrix` in the form of `like`."""
    if isinstance(like, Dense):
        return matrix if isinstance(matrix, Dense) else matrix.dense()
    return (
        LowRank.of_dense(matrix, like.rank)
        if isinstance(matrix, Dense)
        else LowRank(matrix.d, matrix.u, like.rank)
    )


def probes(like: Matrix) -> int:
    """The pairs of draws that an estimate of the curvature needs."""
    size = len(like.diagonal())
    return max(_LEAST_PROBES, size if isinstance(like, Dense) else min(size, like.rank))


def curvature(moves: np.ndarray, changes: np.ndarray, like: Matrix) -> Matrix:
    """E[-∇²f] by Stein's lemma: the regression of the fall of f's gradient on the move, both (S, n).

    Elements on which f does not depend are left out, so a sparse batch of a large model is seen exactly.
    """
    used = np.flatnonzero(changes.any(axis=0))
    x, y = moves[:, used], changes[:, used]
    if not len(used):
        return like.of_diagonal(np.zeros(moves.shape[1]))
    if isinstance(like, LowRank) and like.rank == 0:
        block: Matrix = like.fitted(x, y)
    elif len(used) <= len(x):
        block = converted(Dense(x).fitted(x, y), like)
    else:
        block = converted(LowRank(x[0], x, RANK).fitted(x, y), like)
    return block.embedded(used, moves.shape[1])
