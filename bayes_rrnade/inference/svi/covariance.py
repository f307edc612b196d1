"""How the posterior's precision is held, and how a batch's curvature is estimated in that form."""

import numpy as np

from ...errors import InputError
from ..gaussians import Bordered, Dense, LowRank, Matrix
from ..gaussians.dense import Probes

CHOICES = "auto", "full", "low-rank", "diagonal"
AUTO_FULL = 300  # Values. A fit takes two draws for each, and n³ steps: here about as long as at low rank.
MOST_FULL = 2000  # Values. Beyond, one evaluation takes seconds.
RANK = 48  # Directions kept. As many probes find the whole curvature of a batch of 32 rows.


def check(covariance: object) -> str:
    if not isinstance(covariance, str) or covariance not in CHOICES:
        raise InputError(f"covariance must be one of {', '.join(CHOICES)}, not {covariance!r}")
    return covariance


def diagonal(covariance: str, values: np.ndarray, core: np.ndarray) -> Matrix:
    """diag(`values`) for one member, in the form that `covariance` calls for. `core` may be held whole."""
    size = len(values)
    if covariance == "full" and size > MOST_FULL:
        raise InputError(
            f'covariance="full" takes up to {MOST_FULL:,} global values, not {size:,}: use "low-rank"'
        )
    if covariance == "diagonal":
        return LowRank(values[None], np.empty((1, size, 0)), 0)
    if covariance == "full" or (covariance == "auto" and size <= AUTO_FULL) or len(core) == size:
        return Dense(np.diag(values)[None])
    body = LowRank(np.delete(values, core)[None], np.empty((1, size - len(core), 0)), RANK)
    if not len(core):
        return body
    return Bordered.of_parts(
        core, Dense(np.diag(values[core])[None]), np.zeros((1, len(core), size - len(core))), body
    )


def converted(matrix: Matrix, like: Matrix) -> Matrix:
    """A positive semi-definite `matrix` in the form of `like`."""
    if isinstance(like, Dense):
        return matrix.dense()
    if isinstance(like, LowRank):
        if isinstance(matrix, LowRank):
            return LowRank(matrix.d, matrix.u, like.rank)
        return LowRank.of_dense(matrix.dense(), like.rank)
    if isinstance(matrix, Bordered):
        return matrix
    size = matrix.diagonal().shape[1]
    corner, border = like.parts(matrix.times(1.0 * (np.arange(size) == like.core[None, :, None])))
    if isinstance(matrix, Dense):
        body = LowRank.of_dense(Dense(matrix.matrix[:, like.tail[:, None], like.tail]), RANK)
    else:
        body = LowRank(matrix.d[:, like.tail], matrix.u[:, like.tail], RANK)
    return Bordered(like.core, like.tail, Dense(corner), border, body)


def curvature(probes: Probes, like: Matrix) -> Matrix:
    """E[-∇²f] by Stein's lemma: the regression of the fall of f's gradient on the move, both (K, S, n).

    Elements on which f does not depend are left out, so a sparse batch of a large model is seen exactly.
    """
    if isinstance(like, Bordered):
        moves, falls = probes[1]
        return like.fitted(probes, curvature([(moves[..., like.tail], falls[..., like.tail])], like.body))
    ((moves, falls),) = probes
    members, count, size = moves.shape
    used = np.flatnonzero(falls.any(axis=(0, 1)))
    if not len(used):
        return like.of_diagonal(np.zeros((members, size)))
    if len(used) < size:
        probes = [(moves[..., used], falls[..., used])]
    if isinstance(like, Dense) and size <= count:  # The moves' mean square is exactly the covariance.
        ((moves, falls),), own = probes, like if len(used) == size else like.marginal(used)
        half = own.matrix @ (moves.mT @ falls) / (2 * count)
        block: Matrix = Dense(half + half.mT)
    elif isinstance(like, LowRank) and like.rank == 0:
        block = like.fitted(probes)
    else:
        block = converted(
            (Dense(moves) if len(used) <= count else LowRank(moves, moves, RANK)).fitted(probes), like
        )
    return block if len(used) == size else block.embedded(used, size)
