"""What the neighbours say: each class's share of a heavy-tailed kernel, for four spans and two widths.

The eight votes fill one set of lanes (see `runtime.simd`): lane 2·span + WIDE has the kernel d⁻², and lane
2·span + NARROW has d⁻⁸. A span of n rows stands for ρ = 1 - 1/n. When forgetting is learned, the lanes have a
posterior, which may switch from label to label. Under a fixed ρ, a neighbour weighs ρ^age, and spans shorter
than 1/(1-ρ) are silent.
"""

from typing import NamedTuple

import numpy as np

from ..forgetting import LEARNED, summarise
from ..runtime.jit import inline, kernel
from ..runtime.piles import PILES, load_piles
from ..runtime.records import Matrix, Singles2, Vector
from ..runtime.simd import LANES, Lanes, if_equal, load, pack, splat, store, total, zeros
from ..weighing import bayes, fixed_share
from .neighbours import NOWHERE, SPANS, WHOLE, Search, closeness, span_length
from .state import Memory

WIDE, NARROW = range(2)
# The chance at each label that the best lane is drawn afresh. Tuned: more follows a change sooner, but blurs
# the choice while nothing changes.
_SWITCH = 0.01
_TINY = 1e-300  # With no neighbours, the shares are 0 and not 0/0.


class Votes(NamedTuple):
    mode: int
    rho: float  # Per row, unless learned.
    grid: Matrix  # [1, 8] The ρ of each lane.
    belief: Matrix  # [1, 8] The posterior over the lanes.
    report: Vector  # Mean and 90% interval of ρ.
    work: Singles2  # [8, piles] Each neighbour's kernel.


def new_votes(m: Memory, mode: int, rho: float) -> Votes:
    spans = np.minimum(PILES << 2 * np.arange(SPANS), m.size)
    spans[WHOLE] = 2 * m.size
    grid = 1 - 1 / np.maximum(spans, 1).repeat(2)
    work = zeros(LANES, PILES, dtype=np.float32)
    return Votes(mode, rho, grid[None], zeros(1, LANES) + 1 / LANES, np.full(3, rho), work)


@kernel
def _fade(v: Votes, m: Memory, found: Search, span: int) -> None:
    """Weigh a span's kernels by ρ^age. Ages count from its newest neighbour, which float32 can hold."""
    newest, silent = 0, span < WHOLE and span_length(m, span) * (1 - v.rho) < 1
    for pile in range(PILES):
        if found.distance[span, pile] < NOWHERE / 2:
            newest = max(newest, m.row[found.slot[span, pile]])
    for pile in range(PILES):
        age = max(newest - m.row[found.slot[span, pile]], 0)
        weight = 0.0 if silent else v.rho ** float(age) if v.rho < 1 else 1.0
        v.work[2 * span + WIDE, pile] *= weight
        v.work[2 * span + NARROW, pile] *= weight


@inline
def _sum(v: Votes, found: Search, lane: int, label: int) -> float:
    """The kernels of one lane, summed over the neighbours that have `label`."""
    return total(if_equal(load_piles(found.label, lane // 2), label, load_piles(v.work, lane), 0.0))


@kernel
def count(v: Votes, m: Memory, found: Search, shares: np.ndarray) -> None:
    """Σ kernel·1[label = c] / Σ kernel over each lane's neighbours, into ``shares[c, :8]``."""
    for span in range(SPANS):
        near = closeness(load_piles(found.distance, span))
        wide = near * near
        store(wide, v.work, 2 * span + WIDE)
        store(wide * wide * (wide * wide), v.work, 2 * span + NARROW)
        if v.mode != LEARNED:
            _fade(v, m, found, span)
    mass = splat(_TINY)
    for c in range(len(shares)):
        short = _sum(v, found, 0, c), _sum(v, found, 1, c), _sum(v, found, 2, c), _sum(v, found, 3, c)
        long = _sum(v, found, 4, c), _sum(v, found, 5, c), _sum(v, found, 6, c), _sum(v, found, 7, c)
        sums = pack(*(short + long))
        store(sums, shares, c)
        mass += sums
    mass = 1 / mass
    for c in range(len(shares)):
        store(load(shares, c) * mass, shares, c)


@kernel
def learn(v: Votes, likelihood: Lanes) -> None:
    """Bayes' rule on the lanes, given each one's `likelihood` of the label, and then a chance to switch."""
    store(fixed_share(bayes(load(v.belief, 0), likelihood), _SWITCH, 1 / LANES), v.belief, 0)


@kernel
def report(v: Votes) -> None:
    """Summarise the posterior over the lanes as one over ρ, in ``v.report``."""
    if v.mode == LEARNED:
        summarise(v.grid, v.belief, 1, v.report)
