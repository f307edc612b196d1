"""The fixed quasi-random rows over which a marginal is averaged."""

from functools import cache
from random import Random
from statistics import NormalDist

import numpy as np

from ..runtime.singles import SINGLES

DRAWS = 128  # More are exacter, and slower.
FEW_COLUMNS, WIDE_DRAWS = 8, 64  # A row of more columns has so many draws.

COORDINATES = 16  # Of the lattice. A wider row goes round them in laps, each with the draws in another order:
LAPS = 16  # or columns 16 apart would err together, and their variances would not add.
_SHIFT = 37  # Between one coordinate and the next. Being odd, it gives each a shift of its own.
# Each is chosen so that its coordinate is least correlated with its neighbours.
_GENERATORS = {
    DRAWS: (
        *(1, 49, 37, 23, 29, 47, 61, 51, 21, 11, 45, 57, 27, 35, 5, 1),
        *(49, 13, 33, 9, 55, 43, 51, 63, 31, 39, 7, 3, 47, 5, 23, 61),
    ),
    WIDE_DRAWS: (
        *(63, 39, 17, 27, 57, 11, 45, 61, 51, 21, 35, 31, 9, 49, 59, 23),
        *(63, 39, 7, 21, 37, 11, 45, 55, 51, 23, 35, 31, 3, 49, 59, 17),
    ),
}


@cache
def fixed_draws(draws: int) -> tuple[np.ndarray, np.ndarray]:
    """Standard normals and uniforms, both [LAPS·COORDINATES, draws], from alternate coordinates of a lattice.

    It is a shifted and folded rank-1 lattice. Every sixteen points in a row are a coarser lattice, so that
    any run of them is evenly spread.
    """
    generators, stride = _GENERATORS[draws], draws // SINGLES
    points = (np.outer(generators, np.arange(draws)) + _SHIFT * np.arange(len(generators))[:, None]) % draws
    ranks, levels = np.minimum(2 * points, 2 * (draws - points) - 1), (np.arange(draws) + 0.5) / draws
    normals = np.array([NormalDist().inv_cdf(level) for level in levels])
    runs = [list(range(first, draws, stride)) for first in (0, 4, 2, 6, 1, 5, 3, 7) if first < stride]
    orders = [np.ravel(runs)]
    for random in map(Random, range(1, LAPS)):
        orders.append(np.ravel([random.sample(run, SINGLES) for run in random.sample(runs, len(runs))]))
    ranks = np.vstack([ranks.take(order, axis=1) for order in orders])
    return (normals / normals.std())[ranks[::2]], levels[ranks[1::2]]
