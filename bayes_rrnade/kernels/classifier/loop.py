"""The state and the row loop of the classifier."""

import math
from typing import NamedTuple

import numpy as np

from ..density.effects import NO_CODE
from ..features import clock, signals
from ..features.clock import Clock
from ..features.scaling import FLOOR, Scaler, absorb_row, ready, scaled
from ..forgetting import BLOCK, EXTERNAL, LEARNED, Forgetting, forget_weights
from ..network import updates
from ..network.layers import unroll
from ..network.objectives import bayes_rule, class_densities
from ..network.state import BODY, FIRST_HEAD, Example, Network, close_window, keep_targets, open_window
from ..runtime import stages, subnormals
from ..runtime.jit import entry, kernel
from ..runtime.numerics import FOR_FISHER, FOR_LOTS, copy, key, uniform
from ..runtime.records import Ints, Ints2, Vector, view
from ..runtime.simd import LANES, log, maximum, splat, take, total
from ..runtime.stages import LAST_LABEL, ROW
from . import effects, experts
from .effects import NO_LABEL, Effects
from .experts import Desk, Experts, Opinions
from .scored import ScoredLabels

ROW_LABEL, ROW_TIME = -2, -1  # A row of input: its slots, then these two.
# A line of output: these four, then the class probabilities.
OBSERVED, LIKELIEST, ENTROPY, MUTUAL_INFORMATION, CLASSES = range(5)
WHEN_ROW, WHEN_TIME = range(2)  # Entries of `Context.when`.
_NO_CLASS = -1  # The likeliest class, where there is no prediction.

# Beside other experts the network adds little, so these two trade some of its accuracy for time.
_SMALL_ERROR = 0.3  # It learns only some of the rows whose label was missed by less.
_LAZY_BLOCKS = 8  # It infers its ρ once in so many blocks.
_TINY = 1e-300  # Makes 0·log 0 come out as 0.


class Context(NamedTuple):
    """All that is known of a row before its label. A late label is learned from a copy."""

    when: Vector  # The row and its time.
    proba: Vector  # [classes] As the experts predicted.
    codes: Vector  # [pools]
    example: Example
    opinions: Opinions


class Classes(NamedTuple):
    """The whole state of a classifier."""

    seed: int
    combined: bool  # If not, the network alone predicts, by Bayes' rule.
    counters: Ints  # Rows so far (ROW), and the latest known class plus one (LAST_LABEL).
    modelled: Ints  # [columns] Slots of the row that the class heads model.
    feed_table: Ints2  # The signals that the encoder reads.
    last_row: Vector  # [classes] One more than the latest row that had each class.
    scaler: Scaler
    clock: Clock
    network: Network
    forgetting: Forgetting
    experts: Experts
    effects: Effects
    context: Context
    scored: ScoredLabels
    work: Desk


@kernel
def _prepare(s: Classes, x: np.ndarray, out: np.ndarray) -> None:
    """Open the network's window on the row x: the encoder's inputs, and the scaled values to be scored."""
    scaler, example = s.scaler, s.context.example
    row, time = s.counters[ROW], clock.now(s.clock, x[ROW_TIME])
    s.context.when[WHEN_ROW], s.context.when[WHEN_TIME] = row, time
    open_window(s.network, example)
    signals.encode(
        s.feed_table, scaler, s.clock, x, time, row, x, s.counters[LAST_LABEL] - 1, example.feed[-1]
    )
    z, seen, floor, observed = example.z[-1], example.seen[-1], example.floor[-1], 0
    for j, slot in enumerate(s.modelled):
        known = ready(scaler, slot) and not math.isnan(x[slot])
        z[j], seen[j] = scaled(scaler, slot, x[slot]), known
        floor[j] = FLOOR * scaler.resolution[slot] / scaler.spread[slot] if known else 1.0
        observed += not math.isnan(x[slot])
    out[OBSERVED] = observed


@kernel
def _run_network(s: Classes) -> None:
    """The forward pass, up to log p(row | class, h) for the newest row."""
    unroll(s.network, s.context.example)
    class_densities(s.network, s.context.example, len(s.context.example.z) - 1)


@kernel
def _predict(s: Classes, x: np.ndarray, out: np.ndarray) -> None:
    """P(class | row, past) [classes], into the context and the line of output."""
    opinions, proba = s.context.opinions, s.context.proba
    if s.combined:
        experts.predict(s.experts, s.scaler, s.network, x, s.counters[ROW], opinions, s.work, proba)
    else:
        bayes_rule(s.network, len(s.context.example.z) - 1)
        copy(s.network.tape.proba[-1], proba)
    copy(proba, out[CLASSES:])
    if len(s.context.codes):
        effects.tilt(s.effects, s.context.codes, out[CLASSES : CLASSES + len(proba)], 0.0, NO_LABEL)


@kernel
def _describe(s: Classes, out: np.ndarray) -> None:
    """The likeliest class, the entropy -Σ p log p, and the part of it that is due to uncertain weights."""
    proba, terms = out[CLASSES : CLASSES + len(s.context.proba)], splat(0.0)
    top = 0 if len(proba) and not math.isnan(proba[0]) else _NO_CLASS
    for c in range(1, len(proba)):
        top = c if proba[c] > proba[top] else top
    for c in range(0, len(proba), LANES):
        terms -= take(proba, c) * log(maximum(take(proba, c), _TINY))
    out[LIKELIEST], out[ENTROPY], out[MUTUAL_INFORMATION] = top, total(terms), np.nan
    if s.combined and top >= 0:
        information = experts.information(s.experts, s.context.opinions, s.work, proba, top)
        out[MUTUAL_INFORMATION] = min(information, out[ENTROPY])


@kernel
def _advance(s: Classes, x: np.ndarray) -> None:
    """Time passes by one row: all that needs no label moves on."""
    clock.tick(s.clock, s.context.when[WHEN_TIME])
    close_window(s.network, s.context.example)
    absorb_row(s.scaler, x)
    if s.combined:
        experts.advance(s.experts, s.scaler)
    s.counters[ROW] += 1


@kernel
def _end_block(s: Classes, rho: np.ndarray) -> None:
    """Forget, and report ρ in `rho` [parts, 3]: first the experts', then each group's of the network."""
    experts.end_block(s.experts, rho)
    if s.experts.use_network and s.forgetting.mode != EXTERNAL and not s.network.learning_rate:
        blocks = _LAZY_BLOCKS if s.combined and s.forgetting.mode == LEARNED else 1
        if s.counters[ROW] % (blocks * BLOCK) == 0:
            forget_weights(s.forgetting, s.network.weights, blocks)
    for group in range(len(s.forgetting.report)):
        copy(s.forgetting.report[group], rho[len(experts.PARTS) + group])


@kernel
def _learn(s: Classes, label: int, late: int) -> float:
    """Learn the label of the context's row, in all but the network's weights. Returns its probability."""
    row, rows = int(s.context.when[WHEN_ROW]), s.network.weights.rows
    s.context.example.label[-1] = label + 1
    keep_targets(s.network, s.context.example, s.counters[ROW] - 1 - row)
    s.last_row[label] = max(s.last_row[label], row + 1)
    if s.counters[LAST_LABEL] == 0 or row + 1 >= s.last_row[s.counters[LAST_LABEL] - 1]:
        s.counters[LAST_LABEL] = label + 1
    rows[BODY] += 1
    rows[FIRST_HEAD + label] = rows[BODY]  # A class that is absent from a block is not forgotten in it.
    if s.combined:
        experts.learn(
            s.experts, s.scaler, s.network, row, label, s.context.opinions, s.work, s.context.proba, late
        )
    if not len(s.context.codes):
        return s.context.proba[label]
    copy(s.context.proba, s.work.proba)
    effects.tilt(s.effects, s.context.codes, s.work.proba, float(row), label)
    return s.work.proba[label]


@kernel
def _worth_training(s: Classes, label: int) -> bool:
    """Whether the network learns this label: with the chance (1 - P(label))/_SMALL_ERROR.

    Alone, or under the windowed trainer, it learns every one.
    """
    if not s.combined or s.network.learning_rate:
        return True
    lot = uniform(key(s.seed, FOR_LOTS), int(s.context.when[WHEN_ROW]))
    return lot * _SMALL_ERROR < 1 - s.context.proba[label]


@entry("void(int64, int64, float64[:, ::1], float64[:, ::1], float64[:, :, ::1])")
def play(address: int, todo: int, rows: np.ndarray, out: np.ndarray, rho: np.ndarray) -> None:
    """Take `rows` through the stages in `todo` (see `runtime.stages`).

    `address` is that of a `Classes`. A row is its slots, its class (NaN for none) and its time, and it fills
    one line of `out` and of `scored`. `rho` [blocks, parts, 3] gets an entry for each block that ends.
    """
    s, mode = view(Classes, address), subnormals.flush()
    if not s.experts.use_network:
        todo &= ~(stages.NETWORK | stages.TRAIN)
    for i in range(len(rows)):
        x, replay = rows[i], todo & stages.REPLAY
        labelled = s.scored.labelled[i] = not math.isnan(x[ROW_LABEL])
        if len(s.context.codes):
            effects.hide_codes(s.effects, x, -ROW_LABEL)
            x = s.effects.work
        if todo & stages.PREPARE:
            _prepare(s, x, out[i])
            for pool, slot in enumerate(s.effects.given):
                s.context.codes[pool] = NO_CODE if math.isnan(rows[i, slot]) else rows[i, slot]
        if todo & stages.NETWORK:
            _run_network(s)
        if todo & stages.PREDICT:
            _predict(s, x, out[i])
        if todo & stages.INTERVALS:
            _describe(s, out[i])
        if todo & stages.ADVANCE:
            _advance(s, x)
            if s.counters[ROW] % BLOCK == 0:
                _end_block(s, rho[min(i // BLOCK, len(rho) - 1)])
                replay = 1
        if todo & stages.LEARN and labelled:
            s.scored.proba[i] = _learn(s, int(x[ROW_LABEL]), replay)
            s.scored.row[i] = int(s.context.when[WHEN_ROW])
        if todo & stages.TRAIN and labelled and _worth_training(s, int(x[ROW_LABEL])):
            if replay:
                _run_network(s)
            bayes_rule(s.network, len(s.context.example.z) - 1)
            random = key(key(s.seed, FOR_FISHER), int(s.context.when[WHEN_ROW]))
            updates.learn(s.network, s.context.example, True, random)
        if todo & stages.APPLY:
            updates.apply_gradient(s.network)
    subnormals.restore(mode)
