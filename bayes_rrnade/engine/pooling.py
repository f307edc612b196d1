"""When a category becomes a pool, the coefficients of its indicators become its first effects."""

from collections.abc import Iterable
from hashlib import blake2b
from itertools import count
from typing import Any

import numpy as np

from ..kernels.density import effects
from ..kernels.density.linear import LOCATION, Linear
from ..kernels.density.state import Density
from ..kernels.features import signals
from ..kernels.runtime.stages import ROW
from .legend import Arrays
from .plan import INDICATOR, Part, Plan

POOL_ROOM = effects.ROOM


def code_of(value: Any) -> float:
    """A positive whole number for a text. In a full table, under one new text in 10¹⁰ meets its twin."""
    return 1.0 + int.from_bytes(blake2b(value.encode(errors="surrogatepass"), digest_size=6).digest())


def regressed_names(plan: Plan) -> set[Any]:
    return {plan.slots[slot].name for slot in plan.regressed}


def in_turns(plan: Plan, pools: Iterable[Part]) -> list[list[Part]]:
    """Groups that can be added at once: only the first pool of each may have coefficients to take over.

    Each such pool changes the regressions that the next is handed.
    """
    regressed = regressed_names(plan)
    turns: list[list[Part]] = []
    for pool in pools:
        if pool.name in regressed or not turns:
            turns.append([])
        turns[-1].append(pool)
    return turns


def _coefficients(linear: Linear, j: int) -> np.ndarray:
    """As the kernel `linear.coefficients`, under the weights of the location."""
    p = linear.size[j]
    lanes = np.moveaxis(linear.factor[j], -1, 0)
    upper = np.tril(lanes[:, :p, :p], -1).transpose(0, 2, 1) + np.eye(p)
    return linear.trust[j, LOCATION] @ np.linalg.solve(upper, lanes[:, p, :p, None])[..., 0]


def _subtract(gram: np.ndarray, beta: np.ndarray) -> None:
    """Turn the lower triangle of a Gram matrix of (x, y), [P+1, P+1, ...], into that of (x, y - xᵀβ)."""
    p = len(beta)
    lower = np.moveaxis(gram[: p + 1, : p + 1], (0, 1), (-2, -1))
    change = np.eye(p + 1)
    change[p, :p] = -beta
    lower[...] = np.tril(change @ (np.tril(lower) + np.tril(lower, -1).swapaxes(-1, -2)) @ change.T)


def _place(codes: np.ndarray, code: float) -> int:
    places = (effects.probe(code, attempt) for attempt in count())
    place = next(place for place in places if codes[place] in (code, effects.NO_CODE))
    codes[place] = code
    return place


def hand_over(old: Density, new: Density, plan: Plan, c: int, arrays: Arrays) -> None:
    """Fill the pool c of `new` from the regressions of `old`, and take its effects out of y in `arrays`.

    Those are copies of the old Gram matrices, and of the contexts that were put aside, with room for pool c.
    """
    linear, e, name = old.linear, new.effects, plan.slots[plan.pools[c]].name
    for j, p in enumerate(linear.size):
        counts = linear.decay[j] * linear.trust[j, LOCATION] @ linear.gram[j].diagonal()
        counts += linear.added[j].diagonal()
        found, beta = _coefficients(linear, j), np.zeros(p)
        for a, (slot, kind) in enumerate(linear.terms[j, :p]):
            part = plan.slots[slot] if kind == signals.GIVEN else None
            if part and (part.role, part.name) == (INDICATOR, name) and counts[a] > 1e-6:
                entry, beta[a] = e.table[c, j, _place(e.codes[c], code_of(part.value))], found[a]
                entry[effects.MEAN], entry[effects.VARIANCE] = beta[a], 1 / counts[a]
                entry[effects.VISITS], entry[effects.LAST_ROW] = max(round(counts[a]), 1), old.counters[ROW]
                entry[effects.LAST_NOISE] = linear.noise[j] ** 2
        if len(known := e.table[c, j, e.table[c, j, :, effects.VISITS] > 1]) > 1:
            means, errors = known[:, effects.MEAN], known[:, effects.VARIANCE] * linear.noise[j] ** 2
            e.pools[c, j, effects.COMMON] = means.mean()
            e.pools[c, j, effects.BETWEEN] = max(means.var() - errors.mean(), 0)
        _subtract(arrays["linear.gram"][j], beta)
        _subtract(arrays["linear.added"][j], beta)
        if "waiting.design" in arrays:
            arrays["waiting.effect"][:, c, j] = arrays["waiting.design"][:, j, :p] @ beta
