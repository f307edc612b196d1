"""What the neighbours say: each class's share of a heavy-tailed kernel, for four spans and two widths.

The eight shares fill one set of lanes. A span of n rows stands for ρ = 1 - 1/n. When forgetting is learned,
the lanes have a posterior, which may switch from label to label. Under a fixed ρ, a neighbour weighs ρ^age,
and spans shorter than 1/(1-ρ) are silent.
"""

from typing import NamedTuple

import numpy as np

from .forgetting import LEARNED, summarise
from .jit import kernel
from .memory import NEIGHBOURS, Memory
from .neighbours import SPANS, Search, span_length
from .records import Matrix, Vector
from .simd import LANES, Lanes, load, splat, store, total, zeros

_SWITCH = 0.01


class Votes(NamedTuple):
    mode: int
    rho: float  # Per row, unless learned.
    grid: Matrix  # [1, 8] The ρ of each lane.
    belief: Matrix  # [1, 8]
    report: Vector  # Mean and 90% interval of ρ.


def new_votes(m: Memory, mode: int, rho: float) -> Votes:
    spans = np.minimum(NEIGHBOURS << 2 * np.arange(SPANS), m.size)
    spans[-1] = 2 * m.size
    grid = 1 - 1 / np.maximum(spans, 1).repeat(2)
    return Votes(mode, rho, grid[None], zeros(1, LANES) + 1 / LANES, np.full(3, rho))


@kernel
def count(v: Votes, m: Memory, found: Search, row: int, shares: np.ndarray) -> None:
    """Into the first lanes of ``shares[class]``: for each span, kernels closeness² and closeness⁸."""
    for c in range(len(shares)):
        store(0.0, shares, c)
    for span in range(SPANS):
        fading = v.mode != LEARNED
        if fading and span < SPANS - 1 and span_length(m, span) * (1 - v.rho) < 1:
            continue
        for pile in range(NEIGHBOURS):
            slot, wide = found.slot[span, pile], found.closeness[span, pile] ** 2
            if wide > 0:
                weight = v.rho ** float(row - 1 - m.row[slot]) if fading else 1.0
                shares[m.label[slot], 2 * span] += weight * wide
                shares[m.label[slot], 2 * span + 1] += weight * wide**4
    mass = splat(1e-300)
    for c in range(len(shares)):
        mass += load(shares, c)
    for c in range(len(shares)):
        store(load(shares, c) / mass, shares, c)


@kernel
def learn(v: Votes, likelihood: Lanes) -> None:
    posterior = load(v.belief, 0) * likelihood
    store((1 - _SWITCH) * posterior / total(posterior) + _SWITCH / LANES, v.belief, 0)


@kernel
def report(v: Votes) -> None:
    if v.mode == LEARNED:
        summarise(v.grid, v.belief, 1, v.report)
