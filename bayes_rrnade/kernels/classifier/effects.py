"""Random effects: how each value of a category with many values tilts the classes' probabilities.

A pool's table counts, for each code and class, the labels that came, O, and those that were expected, E. If
their ratio is drawn from Gamma(α, α), its posterior mean gives

    P(c | code) ∝ P(c)·(O_c + α)/(E_c + α)

Each lane has its own α, and Bayes' rule weighs the lanes, so a category that says nothing changes nothing.
Pools act in turn, each on what the last one gave.
"""

from typing import NamedTuple

import numpy as np

from ..density.effects import NO_CODE, PLACES, find
from ..forgetting import LEARNED
from ..runtime.jit import inline, kernel
from ..runtime.numerics import copy
from ..runtime.records import Array3, Ints, Matrix, Singles3, Vector
from ..runtime.simd import LANES, Lanes, load, pack, splat, store, total, zeros
from ..weighing import bayes, fixed_share

NO_LABEL = -1
_KEPT = 0.98  # Of a code's counts at each of its labels, unless ρ is fixed.
_SWITCH = 1e-3  # The chance at each label that α is drawn afresh.
_TINY = 1e-100  # The label may be of a class that had no probability.


class Effects(NamedTuple):
    """All arrays but `work` are empty in a model without pools."""

    mode: int
    rho: float  # Per row, unless learned.
    given: Ints  # [pools] The slots of their codes.
    codes: Matrix  # [pools, PLACES]
    last_row: Array3  # [pools, 1, PLACES]
    observed: Singles3  # [pools, PLACES, classes]
    expected: Singles3
    belief: Matrix  # [pools, 8]
    forgotten: Ints  # [pools] Codes that had to make room.
    work: Vector  # A row of input.


def new_effects(slots: list[int], width: int, classes: int, mode: int, rho: float) -> Effects:
    n = len(slots)
    places = np.array(slots, np.int64), zeros(n, PLACES), zeros(n, 1, PLACES)
    observed, expected = (zeros(n, PLACES, classes, dtype=np.float32) for _ in range(2))
    belief = zeros(n, LANES) + 1 / LANES
    return Effects(mode, rho, *places, observed, expected, belief, np.zeros(n, np.int64), zeros(width))


@kernel
def hide_codes(e: Effects, x: np.ndarray, tail: int) -> None:
    """Fill `work` with the row as the experts see it, to whom a code would be a quantity.

    Before its `tail`, x may have slots that the model has yet to grow.
    """
    copy(x[: len(e.work) - tail], e.work)
    copy(x[len(x) - tail :], e.work[len(e.work) - tail :])
    for slot in e.given:
        e.work[slot] = np.nan


@inline
def _ratios(e: Effects, pool: int, place: int, c: int) -> Lanes:
    alphas = pack(1e30, 100.0, 30.0, 10.0, 3.0, 1.0, 0.3, 0.05)
    return (alphas + float(e.observed[pool, place, c])) / (alphas + float(e.expected[pool, place, c]))


@kernel
def tilt(e: Effects, codes: np.ndarray, proba: np.ndarray, row: float, label: int) -> None:
    """Apply the effects of `codes` [pools] to `proba` [classes], and learn the `label` if there is one."""
    for pool in range(len(codes)):
        code = codes[pool]
        place = find(e.codes[pool], e.last_row[pool], code)
        known = e.codes[pool, place] == code
        if code == NO_CODE or (label == NO_LABEL and not known):
            continue
        if not known:
            e.forgotten[pool] += e.codes[pool, place] != NO_CODE
            e.codes[pool, place], e.last_row[pool, 0, place] = code, row
            for c in range(len(proba)):
                e.observed[pool, place, c] = e.expected[pool, place, c] = 0.0
        mass, belief = splat(_TINY), load(e.belief, pool)
        for c in range(len(proba)):
            mass += proba[c] * _ratios(e, pool, place, c)
        learns = label != NO_LABEL and np.isfinite(total(mass))
        gap = max(row - e.last_row[pool, 0, place], 0.0)
        kept = _KEPT if e.mode == LEARNED else e.rho**gap
        if learns:
            likelihood = proba[label] * _ratios(e, pool, place, label) / mass + _TINY
            store(fixed_share(bayes(belief, likelihood), _SWITCH, 1 / LANES), e.belief, pool)
            e.last_row[pool, 0, place] += gap
        weights = belief / mass
        for c in range(len(proba)):
            before, proba[c] = proba[c], proba[c] * total(weights * _ratios(e, pool, place, c))
            if learns:
                e.observed[pool, place, c] = kept * e.observed[pool, place, c] + (c == label)
                e.expected[pool, place, c] = kept * e.expected[pool, place, c] + before
