"""Learning the memory's metric: a step of neighbourhood components analysis for each label.

With the distances d of `neighbours`, the label's share of the vote is P = Σ d⁻⁴·1[same label] / Σ d⁻⁴. The
step raises log(P + smoothing), summed over two spans.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..features.scaling import Scaler
from ..runtime.jit import kernel
from ..runtime.numerics import clamp
from ..runtime.piles import PILES, load_piles
from ..runtime.records import Matrix, Vector
from ..runtime.simd import LANES, absolute, clip, if_equal, load, splat, store, take, total, where_less
from .neighbours import NOWHERE, Metric, Search, aim, closeness, offset
from .state import SERIAL, Memory

_RECENT, _WHOLE = range(2)  # Rows of `Found`. Row i is span 2i + 1: the latest 128 rows, and all.

_RATE = 0.1  # Of the metric's logarithms, per label. Tuned: it trades following drift against noise.
_DECAY = 1e-4  # Draws them back to 0 over some 10,000 labels, so that a faded column can return.
_GRADIENT_LIMIT = 1.0  # One label moves a logarithm by at most _RATE.
_LOG_LIMIT = 5.0  # b and w stay within a factor of about 150 of where they started.
_SMOOTHING = 0.05  # Bounds the pull of a label that hardly any neighbour has.
_LOST, _WON = 1e-3, 0.999  # Beyond these shares the gradient is nearly 0, and is not computed.
_NEGLIGIBLE = 1e-3  # Nor is the row of a neighbour read whose slope in log d is smaller than this.
_TINY = 1e-30  # With no neighbours, the share is 0 and not 0/0.


class Found(NamedTuple):
    """A row's neighbours in the two spans that the metric learns from: the second, and the whole."""

    slot: Matrix  # [2, piles]
    label: Matrix  # [2, piles]
    distance: Matrix  # [2, piles]
    serial: Vector  # [1] The memory's at the time.


FOUND_SHAPES = Found((2, PILES), (2, PILES), (2, PILES), (1,))  # type: ignore[arg-type]


@kernel
def keep(m: Memory, work: Search, found: Found) -> None:
    """Copy from the last search what `learn` will need, since the label may come after other searches."""
    for span in range(len(found.slot)):
        store(load_piles(work.slot, 2 * span + 1), found.slot, span)
        store(load_piles(work.label, 2 * span + 1), found.label, span)
        store(load_piles(work.distance, 2 * span + 1), found.distance, span)
    found.serial[0] = m.counters[SERIAL]


@kernel
def _drop_replaced(m: Memory, found: Found) -> None:
    """While a label was late, the slots of some neighbours may have gone to other rows."""
    for span in range(len(found.slot)):
        for pile in range(PILES):
            if m.serial[int(found.slot[span, pile])] > found.serial[0]:
                found.distance[span, pile] = NOWHERE


@kernel
def _slopes(found: Found, span: int, label: int, slopes: np.ndarray) -> int:
    """∂ log(P + smoothing)/∂dᵢ = 4·kᵢ·(P - 1[same label])/(dᵢ·(P + smoothing)), with k = d⁻⁴/Σ d⁻⁴.

    Goes into ``slopes[span]`` [piles]. Returns a bit for each neighbour i that matters.
    """
    distance = load_piles(found.distance, span)
    pull = closeness(distance) * closeness(distance)
    pull *= pull
    same = if_equal(load_piles(found.label, span), label, 1.0, 0.0)
    every = total(pull) + _TINY
    share = total(pull * same) / every
    if not _LOST < share < _WON:
        return 0
    slope = 4 / (every * (share + _SMOOTHING)) * pull * (share - same)
    store(slope / distance, slopes, span)
    return where_less(_NEGLIGIBLE, absolute(slope))


@kernel
def learn(
    m: Memory, metric: Metric, s: Scaler, x: np.ndarray, found: Found, label: int, work: Search
) -> None:
    """One clipped gradient step on log w and log b, for the row x [columns] and its neighbours x'ᵢ.

    ∂/∂log wⱼ = wⱼ·Σᵢ slopeᵢ·|xⱼ - x'ᵢⱼ| and ∂/∂log b = b·Σᵢ slopeᵢ. Overwrites the search in `work`.
    """
    if found.serial[0] != m.counters[SERIAL]:
        _drop_replaced(m, found)
    slopes = work.distance
    chosen = _slopes(found, _RECENT, label, slopes) | _slopes(found, _WHOLE, label, slopes) << PILES
    if chosen:
        aim(m, metric, s, x, work)
    by_offset = 0.0
    for j in range(0, len(metric.log_weight), LANES):
        gradient, by_offset, left = splat(0.0), 0.0, chosen
        while left:
            span, pile = divmod(trailing_zeros(left), PILES)
            gaps = absolute(take(m.values[np.uint32(found.slot[span, pile])], j) - load(work.query, j))
            gradient, by_offset = gradient + slopes[span, pile] * gaps, by_offset + slopes[span, pile]
            left &= left - 1
        step = _RATE * clip(gradient * load(work.weight, j), _GRADIENT_LIMIT) if chosen else splat(0.0)
        store(clip((1 - _DECAY) * load(metric.log_weight, j) + step, _LOG_LIMIT), metric.log_weight, j)
    change = _RATE * clamp(by_offset * offset(metric), _GRADIENT_LIMIT) if chosen else 0.0
    metric.log_offset[0] = clamp((1 - _DECAY) * metric.log_offset[0] + change, _LOG_LIMIT)
