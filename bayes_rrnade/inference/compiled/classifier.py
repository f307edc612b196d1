"""The state and the row loop of the classifier."""

import math
from typing import NamedTuple

import numpy as np

from . import changes, clock, experts, signals, stages, updates
from .alerts import Events, crowded
from .changes import Detector
from .clock import Clock
from .experts import Desk, Experts, Opinions
from .forgetting import BLOCK, EXTERNAL, Forgetting, forget_weights
from .jit import entry, kernel
from .layers import unroll
from .network import Example, Network, close_window, keep_targets, open_window
from .numerics import FOR_FISHER, FOR_TIES, copy, key
from .objectives import bayes_rule, class_densities
from .records import Ints, Ints2, Vector, view
from .scaling import FLOOR, Scaler, absorb_given, ready, scaled
from .stages import LAST_LABEL, ROW

# A line of output: these two, then the class probabilities.
OBSERVED, MUTUAL_INFORMATION, CLASSES = range(3)


class Context(NamedTuple):
    """All that is known of a row before its label. A late label is learned from a copy."""

    when: Vector  # The row and its time.
    proba: Vector  # [classes] As predicted.
    example: Example
    opinions: Opinions


class Work(NamedTuple):
    events: Events
    desk: Desk


class Classes(NamedTuple):
    seed: int
    combined: bool  # If not, the network alone predicts, by Bayes' rule.
    counters: Ints
    modelled: Ints  # [columns] Slots of the row that the class heads model.
    feed_table: Ints2  # The signals that the encoder reads.
    last_row: Vector  # [classes] One more than the latest row that had each class.
    scaler: Scaler
    clock: Clock
    network: Network
    forgetting: Forgetting
    experts: Experts
    detector: Detector  # Watches the probability given to the true label.
    context: Context
    work: Work


@kernel
def _prepare(s: Classes, x: np.ndarray, out: np.ndarray) -> None:
    scaler, example = s.scaler, s.context.example
    row, time = s.counters[ROW], clock.now(s.clock, x[-1])
    s.context.when[0], s.context.when[1] = row, time
    open_window(s.network, example)
    signals.encode(
        s.feed_table, scaler, s.clock, x, time, row, x, s.counters[LAST_LABEL] - 1, example.feed[-1]
    )
    out[OBSERVED] = 0
    for j in range(len(s.modelled)):
        slot = s.modelled[j]
        seen = ready(scaler, slot) and not math.isnan(x[slot])
        example.z[-1, j], example.seen[-1, j] = scaled(scaler, slot, x[slot]), seen
        example.floor[-1, j] = FLOOR * scaler.resolution[slot] / scaler.spread[slot] if seen else 1.0
        out[OBSERVED] += not math.isnan(x[slot])


@kernel
def _run_network(s: Classes) -> None:
    unroll(s.network, s.context.example)
    class_densities(s.network, s.context.example, len(s.context.example.z) - 1)


@kernel
def _predict(s: Classes, x: np.ndarray, out: np.ndarray, informed: int) -> None:
    """With `informed`, also the mutual information of the label and the weights."""
    opinions, proba, desk = s.context.opinions, s.context.proba, s.work.desk
    bayes_rule(s.network, len(s.context.example.z) - 1)
    out[MUTUAL_INFORMATION] = np.nan
    if s.combined:
        experts.predict(s.experts, s.scaler, s.network, x, s.counters[ROW], opinions, desk, proba)
        if informed and len(proba):
            out[MUTUAL_INFORMATION] = experts.information(s.experts, opinions, desk, proba)
    else:
        copy(s.network.tape.proba[-1], proba)
    copy(proba, out[CLASSES:])


@kernel
def _advance(s: Classes, x: np.ndarray) -> None:
    clock.tick(s.clock, s.context.when[1])
    close_window(s.network, s.context.example)
    for slot in range(len(s.scaler.count)):
        absorb_given(s.scaler, slot, x[slot])
    if s.combined:
        experts.advance(s.experts, s.scaler)
    s.counters[ROW] += 1


@kernel
def _end_block(s: Classes, rho: np.ndarray) -> None:
    """Forget, and report ρ: first the experts', then the network's."""
    experts.end_block(s.experts, rho)
    if s.experts.use_network and s.forgetting.mode != EXTERNAL and not s.network.learning_rate:
        forget_weights(s.forgetting, s.network.weights)
    for group in range(len(s.forgetting.report)):
        copy(s.forgetting.report[group], rho[len(experts.PARTS) + group])


@kernel
def _learn(s: Classes, label: int) -> None:
    """Everything but the network's weights."""
    row, rows = int(s.context.when[0]), s.network.weights.rows
    s.context.example.label[-1] = label + 1
    keep_targets(s.network, s.context.example, s.counters[ROW] - 1 - row)
    s.last_row[label] = max(s.last_row[label], row + 1)
    if s.counters[LAST_LABEL] == 0 or row + 1 >= s.last_row[s.counters[LAST_LABEL] - 1]:
        s.counters[LAST_LABEL] = label + 1
    rows[0] += 1
    rows[1 + label] = rows[0]  # A class that is absent from a block is not forgotten in it.
    if s.combined:
        experts.learn(s.experts, s.scaler, row, label, s.context.opinions, s.work.desk)
    miss = -s.context.proba[label]
    changes.watch(s.detector, 0, row, miss, miss, key(key(s.seed, FOR_TIES), row))
    changes.report_change(s.detector, s.work.events, row)


@entry("int64(int64, int64, float64[:, ::1], float64[:, ::1], float64[:, :, ::1], int64, int64)")
def play(
    address: int, todo: int, rows: np.ndarray, out: np.ndarray, rho: np.ndarray, start: int, stop: int
) -> int:
    """As `density.play`. A row is its slots, its class (NaN for none), and its time."""
    s = view(Classes, address)
    if not s.experts.use_network:
        todo &= ~(stages.NETWORK | stages.TRAIN)
    for i in range(start, stop):
        x, replay = rows[i], todo & stages.REPLAY
        labelled = not math.isnan(x[-2])
        if todo & stages.PREPARE:
            _prepare(s, x, out[i])
        if todo & stages.NETWORK:
            _run_network(s)
        if todo & stages.PREDICT:
            _predict(s, x, out[i], todo & stages.INTERVALS)
        if todo & stages.ADVANCE:
            _advance(s, x)
            if s.counters[ROW] % BLOCK == 0:
                _end_block(s, rho[min(i // BLOCK, len(rho) - 1)])
                replay = 1
        if todo & stages.LEARN and labelled:
            _learn(s, int(x[-2]))
        if todo & stages.TRAIN and labelled:
            if replay:
                _run_network(s)
                bayes_rule(s.network, len(s.context.example.z) - 1)
            random = key(key(s.seed, FOR_FISHER), int(s.context.when[0]))
            updates.learn(s.network, s.context.example, True, random)
        if todo & stages.APPLY:
            updates.apply_gradient(s.network)
        if crowded(s.work.events):
            return i + 1
    return stop
