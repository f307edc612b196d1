"""Learning the memory's metric: a step of neighbourhood components analysis for each label."""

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

_RATE, _DECAY = 0.1, 1e-4  # Of the metric's logarithms, per label.


class Found(NamedTuple):
    """A row's neighbours in the two spans that the metric learns from: the second, and the whole."""

    slot: Matrix  # [2, piles]
    label: Matrix  # [2, piles]
    distance: Matrix  # [2, piles]
    serial: Vector  # [1] The memory's at the time.


FOUND_SHAPES = Found((2, PILES), (2, PILES), (2, PILES), (1,))  # type: ignore[arg-type]


@kernel
def keep(m: Memory, work: Search, found: Found) -> None:
    """Follows a search."""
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
    """∂ log(share of the kernels d⁻⁴ that have `label` + 0.05) / ∂ d. Returns a bit for each that matters."""
    distance = load_piles(found.distance, span)
    pull = closeness(distance) * closeness(distance)
    pull *= pull
    same = if_equal(load_piles(found.label, span), label, 1.0, 0.0)
    every = total(pull) + 1e-30
    share = total(pull * same) / every
    if not 1e-3 < share < 0.999:
        return 0
    slope = 4 / (every * (share + 0.05)) * pull * (share - same)
    store(slope / distance, slopes, span)
    return where_less(1e-3, absolute(slope))


@kernel
def learn(
    m: Memory, metric: Metric, s: Scaler, x: np.ndarray, found: Found, label: int, work: Search
) -> None:
    if found.serial[0] != m.counters[SERIAL]:
        _drop_replaced(m, found)
    slopes = work.distance
    chosen = _slopes(found, 0, label, slopes) | _slopes(found, 1, label, slopes) << PILES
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
        step = _RATE * clip(gradient * load(work.weight, j), 1.0) if chosen else splat(0.0)
        store(clip((1 - _DECAY) * load(metric.log_weight, j) + step, 5.0), metric.log_weight, j)
    change = _RATE * clamp(by_offset * offset(metric), 1.0) if chosen else 0.0
    metric.log_offset[0] = clamp((1 - _DECAY) * metric.log_offset[0] + change, 5.0)
