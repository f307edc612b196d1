"""Searching the memory, under a metric that is learned.

The distance to a stored row is d = b + Σⱼ wⱼ·|xⱼ - x'ⱼ| / spreadⱼ, over the columns that x has.
Rows are dealt by age into 32 piles, and the nearest of each pile is a neighbour. That finds most of the 32
nearest with no sorting and no branches, and gives the neighbours within several spans of age in one pass.
"""

import math
from typing import NamedTuple

import numpy as np

from .jit import inline, kernel
from .memory import ARCHIVED, HEAD, NEIGHBOURS, SERIAL, Memory, slot_at, stored
from .numerics import clamp, copy, fill
from .records import Ints2, Matrix, Singles, Vector
from .scaling import Scaler
from .simd import LANES, exp, if_less, largest, load, maximum, minimum, padded, splat, store, zeros

SPANS = 4  # The latest 32, 128 and 512 rows, and the whole memory.
NOWHERE = 1e30  # The distance to an empty slot.
_OFFSET = 0.5  # b at the start.
_RATE, _DECAY = 0.1, 1e-4  # Of the metric's logarithms, per label.


class Metric(NamedTuple):
    log_weight: Vector  # [1 + columns] log(b / ½), then log w.


class Found(NamedTuple):
    """A row's neighbours in the two spans that the metric learns from: the second, and the whole."""

    slot: Matrix  # [2, neighbours]
    distance: Matrix  # [2, neighbours]
    serial: Vector  # [1] The memory's at the time.


FOUND_SHAPES = Found((2, NEIGHBOURS), (2, NEIGHBOURS), (1,))  # type: ignore[arg-type]


class Search(NamedTuple):
    """Scratch space."""

    by_slot: Singles  # Distances.
    by_age: Vector
    best: Matrix  # [2, neighbours] Each pile's least distance so far, and that row's age.
    slot: Ints2  # [spans, neighbours]
    closeness: Matrix  # [spans, neighbours] The span's least distance over this one; 0 for no neighbour.
    weight: Vector  # [1 + columns] b, then w per stored unit; 0 for a column that does not count.
    query: Vector  # [columns] As stored.
    gradient: Vector  # [1 + columns]


def new_metric(columns: int) -> Metric:
    return Metric(zeros(padded(1 + columns)))


def new_search(m: Memory) -> Search:
    columns = len(m.values)
    return Search(
        by_slot=zeros(m.size).view(np.float32),
        by_age=zeros(2 * m.size),
        best=zeros(2, NEIGHBOURS),
        slot=np.zeros((SPANS, NEIGHBOURS), np.int64),
        closeness=zeros(SPANS, NEIGHBOURS),
        weight=zeros(padded(1 + columns)),
        query=zeros(columns),
        gradient=zeros(1 + columns),
    )


@inline
def span_length(m: Memory, span: int) -> int:
    return 2 * m.size if span == SPANS - 1 else min(NEIGHBOURS << 2 * span, m.size)


@kernel
def _aim(m: Memory, metric: Metric, s: Scaler, x: np.ndarray, work: Search) -> None:
    for j in range(0, len(work.weight), LANES):
        store(exp(load(metric.log_weight, j)), work.weight, j)
    work.weight[0] *= _OFFSET
    for j in range(len(m.values)):
        counts = m.unit[j] > 0 and not math.isnan(x[j])
        work.weight[1 + j] *= m.unit[j] / s.spread[j] if counts else 0.0
        work.query[j] = stored(m, j, x[j]) if counts else 0.0


@kernel
def _measure(m: Memory, work: Search, slots: int) -> None:
    """The distance to each of the first `slots` slots, two columns at a time."""
    distance, columns = work.by_slot[:slots], len(m.values)
    fill(distance, np.float32(work.weight[0]))  # type: ignore[arg-type]
    for j in range(0, columns, 2):
        k = min(j + 1, columns - 1)
        v, w = np.float32(work.weight[1 + j]), np.float32(work.weight[1 + k] * (k > j))
        p, q, first, second = np.float32(work.query[j]), np.float32(work.query[k]), m.values[j], m.values[k]
        for i in range(len(distance) if v + w > 0 else 0):
            distance[i] += v * abs(first[i] - p) + w * abs(second[i] - q)


@kernel
def _order(m: Memory, work: Search) -> None:
    """Lay the distances out from the newest row to the oldest, and then the archive's."""
    head, size, by_age = m.counters[HEAD], m.size, work.by_age
    copy(work.by_slot[head:size], by_age)
    copy(work.by_slot[:head], by_age[size - head :])
    copy(work.by_slot[size : size + m.counters[ARCHIVED]], by_age[size:])
    fill(by_age[min(m.counters[SERIAL], size) : size], NOWHERE)
    fill(by_age[size + m.counters[ARCHIVED] :], NOWHERE)


@kernel
def _deal(work: Search, start: int, stop: int) -> None:
    """Update each pile's nearest with the ages from `start` to `stop`. ``best[1]`` holds multiples of 32."""
    for pile in range(0, NEIGHBOURS, 2 * LANES):
        other = pile + LANES
        a, b = load(work.best, 0, pile), load(work.best, 0, other)
        at_a, at_b = load(work.best, 1, pile), load(work.best, 1, other)
        here = splat(start)
        for age in range(start, stop, NEIGHBOURS):
            next_a, next_b = load(work.by_age, age + pile), load(work.by_age, age + other)
            at_a, at_b = if_less(next_a, a, here, at_a), if_less(next_b, b, here, at_b)
            a, b, here = minimum(a, next_a), minimum(b, next_b), here + NEIGHBOURS
        store(a, work.best, 0, pile)
        store(b, work.best, 0, other)
        store(at_a, work.best, 1, pile)
        store(at_b, work.best, 1, other)


@kernel
def search(m: Memory, metric: Metric, s: Scaler, x: np.ndarray, work: Search, found: Found) -> None:
    _aim(m, metric, s, x, work)
    _measure(m, work, m.size + m.counters[ARCHIVED])
    _order(m, work)
    fill(work.best[0], NOWHERE)
    fill(work.best[1], 0.0)
    for span in range(SPANS):
        _deal(work, span_length(m, span - 1) if span else 0, span_length(m, span))
        nearest = splat(-NOWHERE)
        for pile in range(0, NEIGHBOURS, LANES):
            nearest = maximum(nearest, -load(work.best, 0, pile))
        least = -largest(nearest)
        for pile in range(0, NEIGHBOURS, LANES):
            distance = load(work.best, 0, pile)
            store(if_less(distance, NOWHERE, least / distance, 0.0), work.closeness, span, pile)
        for pile in range(NEIGHBOURS):
            work.slot[span, pile] = slot_at(m, int(work.best[1, pile]) + pile)
        if span % 2:
            copy(work.slot[span], found.slot[span // 2])
            copy(work.best[0], found.distance[span // 2])
    found.serial[0] = m.counters[SERIAL]


@inline
def _pull(m: Memory, found: Found, span: int, pile: int) -> float:
    """A neighbour's kernel, d⁻⁴; 0 if there is none, or its slot has been written since it was found."""
    distance, slot = found.distance[span, pile], int(found.slot[span, pile])
    return (distance < NOWHERE) * (m.serial[slot] <= found.serial[0]) / distance**4


@kernel
def _add_gradient(m: Memory, found: Found, span: int, label: int, work: Search) -> None:
    """∂ log(share of the kernels that have `label` + 0.05) / ∂ weight."""
    own, every = 0.0, 1e-300
    for pile in range(NEIGHBOURS):
        pull = _pull(m, found, span, pile)
        own, every = own + pull * (m.label[int(found.slot[span, pile])] == label), every + pull
    share = own / every
    factor, gradient = 4 / (every * (share + 0.05)), work.gradient[1:]
    for pile in range(NEIGHBOURS if 1e-3 < share < 0.999 else 0):
        slot = int(found.slot[span, pile])
        slope = factor * _pull(m, found, span, pile) * (share - (m.label[slot] == label))
        if abs(slope) > 1e-3:
            slope /= found.distance[span, pile]
            work.gradient[0] += slope
            for j in range(len(m.values)):
                gradient[j] += slope * abs(m.values[j, slot] - work.query[j])


@kernel
def learn_metric(
    m: Memory, metric: Metric, s: Scaler, x: np.ndarray, found: Found, label: int, work: Search
) -> None:
    """A step of neighbourhood components analysis, on a short span and on the whole memory."""
    _aim(m, metric, s, x, work)
    fill(work.gradient, 0.0)
    for span in range(len(found.slot)):
        _add_gradient(m, found, span, label, work)
    for j in range(1 + len(m.values)):
        step = _RATE * clamp(work.gradient[j] * work.weight[j], 1.0)
        metric.log_weight[j] = clamp((1 - _DECAY) * metric.log_weight[j] + step, 5.0)
