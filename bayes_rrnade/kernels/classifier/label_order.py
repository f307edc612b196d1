"""What the labels alone say: how common each class is, what follows what, and how long runs last."""

from typing import NamedTuple

import numpy as np

from ..forgetting import LEARNED
from ..runtime.jit import kernel
from ..runtime.records import Ints, Matrix, Vector
from ..runtime.simd import LANES, load, log, pack, splat, store, total, zeros

_LONGEST = 32  # Longer runs count as one length.
_LAGS, _USUAL = 24, 0.05  # A lag that this share of labels have is fully familiar.
_FREQUENCIES, _TRANSITIONS, _RUNS = (0.7, 0.95, 0.995), 0.99, 0.995  # Their ρ when forgetting is learned.
LAST, RUN, NEWEST = range(3)


class LabelOrder(NamedTuple):
    rho: Vector  # Of the three frequencies, the transitions and the runs.
    counts: Matrix  # [classes, 3]
    transitions: Matrix  # [classes, classes]
    runs: Matrix  # [length, 2] How often a run of that length ended, and went on.
    lags: Vector  # Recent labels, by the number of bits in the age of the last label at their time.
    seen: Ints  # [classes] One more than the latest row that had each class.
    now: Ints  # The class of the latest labelled row, the length of its run, and one more than that row.


def new_label_order(classes: int, mode: int, rho: float) -> LabelOrder:
    rates = np.array([*_FREQUENCIES, _TRANSITIONS, _RUNS]) if mode == LEARNED else np.full(5, rho)
    seen, now = np.zeros(classes, np.int64), np.zeros(3, np.int64)
    return LabelOrder(
        rates, zeros(classes, 3), zeros(classes, classes), zeros(_LONGEST + 1, 2), zeros(_LAGS), seen, now
    )


@kernel
def _bits(lag: int) -> int:
    bits = 0
    while lag >> bits and bits < _LAGS - 1:
        bits += 1
    return bits


@kernel
def familiarity(o: LabelOrder, row: int) -> float:
    """From 0 to 1: how far labels have been learned with a last label as old as it is now."""
    counts = splat(0.0)
    for bits in range(0, _LAGS, LANES):
        counts += load(o.lags, bits)
    every = total(counts)
    return min(o.lags[_bits(row - o.now[NEWEST])] / (_USUAL * every), 1.0) if every else 1.0


@kernel
def describe(o: LabelOrder, row: int, features: np.ndarray, at: int) -> None:
    """Seven features for each class, into ``features[class, at:]``, and an eighth that is 0."""
    classes, last, runs = len(o.seen), o.now[LAST], o.runs[o.now[RUN]]
    mass = pack(1e-9, 1e-9, 1e-9, 1.0)
    for c in range(classes):
        mass += pack(o.counts[c, 0], o.counts[c, 1], o.counts[c, 2], o.transitions[last, c])
    mass, going_on = 1 / (mass + pack(0, 0, 0, 0, 1, 1, 1, 1)), (runs[1] + 0.5) / (runs[0] + 0.5)
    for c in range(classes):
        counts = o.counts[c, 0], o.counts[c, 1], o.counts[c, 2], o.transitions[last, c] + 1 / classes
        run = (np.e, going_on) if c == last else (1.0, 1.0)
        odds = pack(*(counts + run + (min(row + 2 - o.seen[c], 1000), 1.0)))
        store(log(odds * mass + pack(0.02, 0.02, 0.02, 0.01)), features, c, at)


@kernel
def learn(o: LabelOrder, row: int, then: np.ndarray, label: int) -> None:
    """`then` is ``o.now`` as it was at `row`."""
    last, runs = int(then[LAST]), o.runs[int(then[RUN])]
    for c in range(len(o.seen)):  # The tiny terms keep what fades from becoming slow subnormal numbers.
        for k in range(3):
            o.counts[c, k] = o.rho[k] * o.counts[c, k] + (c == label) + 1e-100
    if then[NEWEST]:  # There was a last label.
        for c in range(len(o.seen)):
            o.transitions[last, c] = o.rho[3] * o.transitions[last, c] + (c == label) + 1e-100
        for went_on in range(2):
            runs[went_on] = o.rho[4] * runs[went_on] + (went_on == (label == last)) + 1e-100
    for bits in range(0, _LAGS, LANES):
        store(_RUNS * load(o.lags, bits) + 1e-100, o.lags, bits)
    o.lags[_bits(row - int(then[NEWEST]))] += 1
    o.seen[label] = max(o.seen[label], row + 1)
    if row >= o.now[NEWEST]:
        o.now[RUN] = min(o.now[RUN] + 1, _LONGEST) if o.now[NEWEST] and label == o.now[LAST] else 0
        o.now[LAST], o.now[NEWEST] = label, row + 1
