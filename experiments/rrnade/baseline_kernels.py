"""The row loop of the ablations. Cells, mixture heads, scaling and Adam are the library's own kernels."""

from typing import NamedTuple

import numpy as np

from bayes_rrnade.kernels.features.scaling import FLOOR, Scaler, absorb_given, ready, scaled
from bayes_rrnade.kernels.network import heads
from bayes_rrnade.kernels.network.layers import dense, dense_back, step_back, unroll
from bayes_rrnade.kernels.network.objectives import bayes_rule, class_densities
from bayes_rrnade.kernels.network.state import Example, Network, close_window, keep_targets, open_window
from bayes_rrnade.kernels.network.updates import apply_gradient
from bayes_rrnade.kernels.runtime.jit import entry, kernel
from bayes_rrnade.kernels.runtime.numerics import copy, fill, normalise
from bayes_rrnade.kernels.runtime.records import Matrix, Vector, view
from bayes_rrnade.kernels.runtime.simd import LANES, load, store, tanh


class Baseline(NamedTuple):
    recurrent: bool  # If not, two dense layers make h from the last row and this one.
    density: bool  # If not, two dense layers make class logits from this row, and h if it is recurrent.
    scaler: Scaler
    network: Network
    example: Example
    proba: Matrix  # [p, classes]
    feature: Vector  # Activations of the dense head, and their derivatives.
    middle: Vector
    logits: Vector
    d_middle: Vector
    d_logits: Vector


@kernel
def _tanh_layer(w: np.ndarray, at: int, x: np.ndarray, y: np.ndarray) -> None:
    dense(w, at, x, y)
    for v in range(0, len(y), LANES):
        store(tanh(load(y, v)), y, v)


@kernel
def _tanh_back(net: Network, at: int, x: np.ndarray, y: np.ndarray, dy: np.ndarray, dx: np.ndarray) -> None:
    """Adds to the gradient and to `dx`, and clears `dy`."""
    for i in range(len(y)):
        dy[i] *= 1 - y[i] * y[i]
    dense_back(net.weights.mean, net.tape.gradient, at, x, dy, dx)
    fill(dy, 0.0)


@kernel
def _read(s: Baseline, x: np.ndarray) -> None:
    scaler, example = s.scaler, s.example
    open_window(s.network, example)
    for j in range(len(x)):
        example.z[-1, j], example.seen[-1, j] = scaled(scaler, j, x[j]), ready(scaler, j)
        example.floor[-1, j] = FLOOR * scaler.resolution[j] / scaler.spread[j] if ready(scaler, j) else 1.0
        example.feed[-1, j] = scaled(scaler, j, scaler.last[j])
        if not s.recurrent:
            example.feed[-1, len(x) + j] = example.z[-1, j]
        absorb_given(scaler, j, x[j])


@kernel
def _body(s: Baseline) -> None:
    net, tape = s.network, s.network.tape
    if s.recurrent:
        unroll(net, s.example)
    elif s.density:
        for step in range(len(tape.code)):
            _tanh_layer(net.weights.mean, 0, s.example.feed[step], tape.code[step])
            _tanh_layer(net.weights.mean, net.cell_at, tape.code[step], tape.state[step + 1, : net.units])


@kernel
def _body_back(s: Baseline, step: int) -> None:
    net, tape = s.network, s.network.tape
    if s.recurrent:
        step_back(net, s.example, step, tape.gradient)
    elif s.density:
        h, dh = tape.state[step + 1, : net.units], tape.d_state[: net.units]
        _tanh_back(net, net.cell_at, tape.code[step], h, dh, tape.d_code)
        _tanh_back(net, 0, s.example.feed[step], tape.code[step], tape.d_code, dh[:0])


@kernel
def _second_layer_at(s: Baseline) -> int:
    return s.network.weights.bounds[1] + (1 + len(s.feature)) * len(s.middle)


@kernel
def _head(s: Baseline, t: int) -> None:
    """Class probabilities of the t-th of the p scored rows."""
    net, k = s.network, s.network.hidden * s.recurrent
    if s.density:
        class_densities(net, s.example, t)
        bayes_rule(net, t)
        copy(net.tape.proba[t], s.proba[t])
        return
    copy(net.tape.state[len(net.tape.state) - len(s.proba) + t, :k], s.feature)
    copy(s.example.z[t], s.feature[k:])
    _tanh_layer(net.weights.mean, net.weights.bounds[1], s.feature, s.middle)
    dense(net.weights.mean, _second_layer_at(s), s.middle, s.logits)
    copy(s.logits[: s.proba.shape[1]], s.proba[t])
    normalise(s.proba[t])


@kernel
def _head_back(s: Baseline, t: int) -> None:
    """Follows `_head` on the same row."""
    net, tape = s.network, s.network.tape
    if s.density:
        heads.widen(net, s.example, t, 0)
    for b in range(s.proba.shape[1]):
        s.d_logits[b] = ((b + 1 == s.example.label[t]) - s.proba[t, b]) / len(s.proba)
        if s.density:
            heads.mixing(net, t, b)
            heads.back(net, s.example, t, b, s.d_logits[b], tape.gradient)
    if not s.density:
        dense_back(net.weights.mean, tape.gradient, _second_layer_at(s), s.middle, s.d_logits, s.d_middle)
        dh = tape.d_state[: net.hidden * s.recurrent]
        _tanh_back(net, net.weights.bounds[1], s.feature, s.middle, s.d_middle, dh)
        fill(tape.touched, 1)


@entry("void(int64, float64[:, ::1], int64[::1], float64[:, ::1])")
def play(address: int, rows: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    """For each row: class probabilities into `out`, then one Adam step on the window's cross-entropy."""
    s = view(Baseline, address)
    net, example = s.network, s.example
    steps, scored = len(example.feed), len(example.z)
    for i in range(len(rows)):
        _read(s, rows[i])
        _body(s)
        _head(s, scored - 1)
        copy(s.proba[-1], out[i])
        close_window(net, example)
        example.label[-1] = labels[i] + 1
        keep_targets(net, example, 0)
        fill(net.tape.d_state, 0.0)
        for step in range(steps - 1, -1, -1):
            t = step - (steps - scored)
            if t >= 0 and example.label[t]:
                if t < scored - 1:
                    _head(s, t)
                _head_back(s, t)
            _body_back(s, step)
        apply_gradient(net)
