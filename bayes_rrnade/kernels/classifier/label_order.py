"""What the labels alone say: how common each class is, what follows what, and how long runs last.

A *run* is a stretch of equal labels. A row's *lag* is the number of rows between it and the latest row whose
label was known: 0 while labels come at once.
"""

from typing import NamedTuple

import numpy as np

from ..forgetting import LEARNED
from ..runtime.jit import kernel
from ..runtime.records import Ints, Matrix, Vector
from ..runtime.simd import LANES, load, log, pack, splat, store, total, zeros

QUICK, MIDDLING, SLOW, PACES = range(4)  # Columns of `counts`, and the first entries of `rho`.
TRANSITIONS, RUNS = PACES, PACES + 1  # The other entries of `rho`.
ENDED, WENT_ON = range(2)  # Columns of `runs`.
LAST, RUN, NEWEST = range(3)  # Entries of `now`.

_LONGEST = 32  # Longer runs count as one length, since each would be too rare to learn from.
_LAGS = 24  # Lags are counted by their number of bits: three sets of lanes, enough for millions of rows.
_USUAL = 0.05  # A lag that this share of labels have is fully familiar. Low, since delays may vary.
_LONGEST_ABSENCE = 1000  # Rows. It bounds the feature of a class that has gone for good.

# ρ per label when forgetting is learned.
_FREQUENCY_RHOS = (0.7, 0.95, 0.995)  # Memories of 3, 20 and 200 labels, among which the combiner chooses.
_TRANSITION_RHO, _RUN_RHO = 0.99, 0.995  # Tuned: they trade drift against noise in the counts.
_LAG_RHO = 0.995  # Under any forgetting. A new lag is fully familiar after about ten labels.

_FREQUENCY_FLOOR, _TRANSITION_FLOOR = 0.02, 0.01  # Added to a share, so that its log cannot veto a class.
_RUN_PRIOR = 0.5  # Jeffreys' prior count, for a run's ending and for its going on.
_NO_LABELS = 1e-9  # Before the first label, a frequency is 0 and not 0/0.
_TINY = 1e-100  # Keeps counts that fade from becoming slow subnormal numbers.


class LabelOrder(NamedTuple):
    """Counts of labels, each of which fades at its own ρ."""

    rho: Vector  # Of the three frequencies, the transitions and the runs.
    counts: Matrix  # [classes, paces]
    transitions: Matrix  # [last class, next class]
    runs: Matrix  # [length, 2] How often a run of that length ended, and went on.
    lags: Vector  # Recent labels, by the number of bits in their row's lag.
    seen: Ints  # [classes] One more than the latest row that had each class.
    now: Ints  # The class of the latest labelled row, the length of its run, and one more than that row.


def new_label_order(classes: int, mode: int, rho: float) -> LabelOrder:
    learned = np.array([*_FREQUENCY_RHOS, _TRANSITION_RHO, _RUN_RHO])
    rates = learned if mode == LEARNED else np.full(len(learned), rho)
    seen, now = np.zeros(classes, np.int64), np.zeros(3, np.int64)
    return LabelOrder(
        rates, zeros(classes, PACES), zeros(classes, classes), zeros(_LONGEST + 1, 2), zeros(_LAGS), seen, now
    )


@kernel
def _bits(lag: int) -> int:
    """The number of bits in `lag`, up to the last entry of `lags`."""
    bits = 0
    while lag >> bits and bits < _LAGS - 1:
        bits += 1
    return bits


@kernel
def familiarity(o: LabelOrder, row: int) -> float:
    """From 0 to 1: how usual this row's lag has been among the labels that were learned lately."""
    counts = splat(0.0)
    for bits in range(0, _LAGS, LANES):
        counts += load(o.lags, bits)
    every = total(counts)
    return min(o.lags[_bits(row - o.now[NEWEST])] / (_USUAL * every), 1.0) if every else 1.0


@kernel
def describe(o: LabelOrder, row: int, features: np.ndarray, at: int) -> None:
    """Seven features for each class c, into ``features[c, at:]``, and an eighth that is 0.

    - Three frequencies: log(c's share of the counts + floor), at each pace.
    - Transition: log(P(c | last label) + floor), with one prior count spread over the classes.
    - Last: 1 if c is the last label, and else 0.
    - Run: if c is the last label, the log odds that a run of the present length goes on, and else 0.
    - Absence: log(1 + rows since c was seen).
    """
    classes, last, runs = len(o.seen), o.now[LAST], o.runs[o.now[RUN]]
    mass = pack(_NO_LABELS, _NO_LABELS, _NO_LABELS, 1.0)
    for c in range(classes):
        mass += pack(o.counts[c, QUICK], o.counts[c, MIDDLING], o.counts[c, SLOW], o.transitions[last, c])
    mass = 1 / (mass + pack(0, 0, 0, 0, 1, 1, 1, 1))  # Only the first four features are shares.
    going_on = (runs[WENT_ON] + _RUN_PRIOR) / (runs[ENDED] + _RUN_PRIOR)
    floors = pack(_FREQUENCY_FLOOR, _FREQUENCY_FLOOR, _FREQUENCY_FLOOR, _TRANSITION_FLOOR)
    for c in range(classes):
        counts = (
            o.counts[c, QUICK],
            o.counts[c, MIDDLING],
            o.counts[c, SLOW],
            o.transitions[last, c] + 1 / classes,
        )
        run = (np.e, going_on) if c == last else (1.0, 1.0)
        odds = pack(*(counts + run + (min(row + 2 - o.seen[c], _LONGEST_ABSENCE), 1.0)))
        store(log(odds * mass + floors), features, c, at)


@kernel
def learn(o: LabelOrder, row: int, then: np.ndarray, label: int) -> None:
    """Count a label: n ← ρ·n + 1[it matches], in each table. `then` is ``o.now`` as it was at `row`."""
    last, runs = int(then[LAST]), o.runs[int(then[RUN])]
    for c in range(len(o.seen)):
        for k in range(PACES):
            o.counts[c, k] = o.rho[k] * o.counts[c, k] + (c == label) + _TINY
    if then[NEWEST]:  # There was a last label.
        for c in range(len(o.seen)):
            o.transitions[last, c] = o.rho[TRANSITIONS] * o.transitions[last, c] + (c == label) + _TINY
        for went_on in range(2):
            runs[went_on] = o.rho[RUNS] * runs[went_on] + (went_on == (label == last)) + _TINY
    for bits in range(0, _LAGS, LANES):
        store(_LAG_RHO * load(o.lags, bits) + _TINY, o.lags, bits)
    o.lags[_bits(row - int(then[NEWEST]))] += 1
    o.seen[label] = max(o.seen[label], row + 1)
    if row >= o.now[NEWEST]:
        o.now[RUN] = min(o.now[RUN] + 1, _LONGEST) if o.now[NEWEST] and label == o.now[LAST] else 0
        o.now[LAST], o.now[NEWEST] = label, row + 1
