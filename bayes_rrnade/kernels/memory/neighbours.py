"""Searching the memory.

The distance to a stored row is d = b + Σⱼ wⱼ·|xⱼ - x'ⱼ|, in stored units, over the columns that x has.
The nearest row of each pile (see `state`) is a *neighbour*. That finds most of the 32 nearest with no sorting
and no branches. A *span* is the latest 32, 128 or 512 rows, or the whole memory. Each holds the one before,
so one pass from new to old gives the neighbours within all four.

The pass adds up whole numbers, weight codes × gaps between codes, called *sums* here. It skips a block whose
box (see `codes`) is no nearer than the worst neighbour so far, which changes no result.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from ..features.scaling import Scaler
from ..runtime.jit import inline, kernel
from ..runtime.piles import PILES, Piles, as_singles, gaps_to_boxes, gaps_to_rows, load_sums, pile_numbers
from ..runtime.records import Shorts, Singles2, Vector, Words2
from ..runtime.simd import (
    LANES,
    exp,
    first,
    if_less,
    if_missing,
    largest,
    load,
    maximum,
    minimum,
    padded,
    rounded,
    smallest,
    splat,
    store,
    take,
    total,
    where_less,
    zeros,
)
from .codes import STEPS, coded, stored
from .state import ARCHIVED, HEAD, Memory, in_ring

SPANS = 4  # With two kernels each, they fill the eight lanes of `votes`.
WHOLE = SPANS - 1  # The span that is the whole memory.
_TO_END, _WRAPPED, _ARCHIVE = range(3)  # The stretches of consecutive slots that a span may add.
NOWHERE = 1e30  # The distance to an empty slot.
_EMPTY = 2**31 - 1  # The same, in the whole numbers of a sweep.
_WEIGHTS = 2**15 - 1  # What the weights add up to there, so that no sum overflows.
_LEAST_WEIGHT = 1e-20  # Of all columns together: a row with no values must not divide by zero.
_OFFSET = 0.5  # b at the start. It is the kernels' width: a smaller one favours the very nearest rows.
_LEAST_CLOSENESS = 1e-4  # Its eighth power stays within float32.


class Metric(NamedTuple):
    """The learned parameters of the distance. They start at 0."""

    log_offset: Vector  # [1] log(b / ½)
    log_weight: Vector  # [columns] log w, per spread of the column.


class Search(NamedTuple):
    """The last search, and scratch space."""

    query: Vector  # [columns] As stored.
    weight: Vector  # [columns] w per stored unit; 0 for a column that does not count.
    query_codes: Shorts
    weight_codes: Shorts
    pairs: Shorts  # The pairs of columns that have any weight.
    bounds: Words2  # [blocks / 32, 32] No row of a block has a smaller sum of gaps.
    slot: Words2  # [spans, piles]
    label: Words2  # [spans, piles]
    distance: Singles2  # [spans, piles]


def new_metric(columns: int) -> Metric:
    return Metric(zeros(1), zeros(padded(columns)))


def new_search(m: Memory) -> Search:
    columns = padded(len(m.unit))
    return Search(
        query=zeros(columns),
        weight=zeros(columns),
        query_codes=zeros(columns, dtype=np.int16),
        weight_codes=zeros(columns, dtype=np.int16),
        pairs=zeros(columns // 2, dtype=np.int16),
        bounds=zeros(len(m.boxes), PILES, dtype=np.int32),
        slot=zeros(SPANS, PILES, dtype=np.int32),
        label=zeros(SPANS, PILES, dtype=np.int32),
        distance=zeros(SPANS, PILES, dtype=np.float32),
    )


@inline
def span_length(m: Memory, span: int) -> int:
    """Rows in a span: 32·4^span as far as the ring goes, or all slots."""
    return 2 * m.size if span == WHOLE else min(PILES << 2 * span, m.size)


@inline
def offset(metric: Metric) -> float:
    """b, the distance between two equal rows."""
    return _OFFSET * first(exp(splat(metric.log_offset[0])))


@inline
def closeness(distance: Piles) -> Piles:
    """min(d)/d for the distances d [piles]: 1 for the nearest neighbour, and 0 where there is none."""
    return if_less(distance, NOWHERE, maximum(smallest(distance) / distance, _LEAST_CLOSENESS), 0.0)


@kernel
def aim(m: Memory, metric: Metric, s: Scaler, x: np.ndarray, work: Search) -> float:
    """Set ``work.query`` to x [columns] as stored, and ``work.weight`` to w. Returns Σ w.

    wⱼ = exp(log_weightⱼ) × the column's spread when it was last rewritten / its spread now.
    """
    weights = splat(0.0)
    for j in range(0, len(work.weight), LANES):
        values, before = take(x, j), take(m.spread, j)
        weight = if_less(0.0, before, exp(load(metric.log_weight, j)) * before / take(s.spread, j), 0.0)
        weight = if_missing(values, 0.0, weight)
        store(weight, work.weight, j)
        store(if_missing(values, 0.0, stored(m, j, values)), work.query, j)
        weights += weight
    return total(weights)


@inline
def _sums(m: Memory, work: Search, pairs: np.ndarray, block: int) -> Piles:
    """Σⱼ wⱼ·|xⱼ - x'ⱼ| in codes, for each row x' of a block [piles]."""
    sums = 0 * pile_numbers()
    for i in range(len(pairs)):
        sums += gaps_to_rows(work.query_codes, work.weight_codes, m.codes, block, pairs[i])
    return sums


@inline
def _bound(m: Memory, work: Search, pairs: np.ndarray) -> None:
    """The same sum to the nearest point of each block's box, into ``work.bounds``."""
    for group in range(len(m.boxes)):
        sums = 0 * pile_numbers()
        for i in range(len(pairs)):
            sums += gaps_to_boxes(work.query_codes, work.weight_codes, m.boxes, group, pairs[i])
        store(sums, work.bounds, group)


@inline
def _sweep(
    m: Memory, work: Search, pairs: np.ndarray, start: int, stop: int, best: Piles, at: Piles
) -> tuple[Piles, Piles]:
    """Update each pile's least sum, and the slot it is at, with the slots from `start` to `stop`."""
    while start < stop:
        block = start // PILES
        whole = 0 if start % PILES else min((stop - start) // PILES, PILES - block % PILES)
        if whole:
            near = where_less(load_sums(work.bounds, block // PILES), largest(best))
            near = (near >> (block % PILES)) & ((1 << whole) - 1)
            while near:
                chosen, near = block + trailing_zeros(near), near & (near - 1)
                sums = _sums(m, work, pairs, chosen)
                best, at = minimum(best, sums), if_less(sums, best, pile_numbers() + chosen * PILES, at)
        else:
            here = pile_numbers() + block * PILES
            sums = if_less(here, start, _EMPTY, if_less(here, stop, _sums(m, work, pairs, block), _EMPTY))
            best, at = minimum(best, sums), if_less(sums, best, here, at)
        start = (block + max(whole, 1)) * PILES
    return best, at


@kernel
def search(m: Memory, metric: Metric, s: Scaler, x: np.ndarray, work: Search) -> None:
    """The slot, label and distance of each span's neighbours of x [columns], into `work` [spans, piles].

    Of two rows that are as near, the newer one wins.
    """
    grain, least = max(aim(m, metric, s, x, work), _LEAST_WEIGHT) / _WEIGHTS, offset(metric)
    for j in range(0, len(work.weight), LANES):
        store(rounded(load(work.weight, j) / grain), work.weight_codes, j)
        store(coded(load(work.query, j)), work.query_codes, j)
    count = 0
    for pair in range(m.codes.shape[1]):
        work.pairs[count] = pair
        count += work.weight_codes[2 * pair] + work.weight_codes[2 * pair + 1] > 0
    _bound(m, work, work.pairs[:count])
    at, young = pile_numbers(), m.counters[HEAD]
    best = 0 * at + _EMPTY
    for span in range(SPANS):
        old = m.counters[HEAD] + min(span_length(m, span), in_ring(m))
        for stretch in range(_TO_END, (_ARCHIVE if span == WHOLE else _WRAPPED) + 1):
            start, stop = young, min(old, m.size)
            if stretch == _WRAPPED:
                start, stop = max(young - m.size, 0), old - m.size
            elif stretch == _ARCHIVE:
                start, stop = m.size, m.size + m.counters[ARCHIVED]
            best, at = _sweep(m, work, work.pairs[:count], start, stop, best, at)
        young, sums = old, as_singles(best)
        store(if_less(sums, _EMPTY, least + grain / STEPS * sums, NOWHERE), work.distance, span)
        store(at, work.slot, span)
    for span in range(SPANS):
        for pile in range(PILES):
            work.label[span, pile] = m.label[np.uint32(work.slot[span, pile])]
