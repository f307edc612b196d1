"""The encoder and the recurrent cells, forward and backward. `models.cells` is their specification.

A backward step adds to the flat `gradient`, and turns ``tape.d_state`` from the derivative with respect to
the state after step t into that with respect to the state before it.
"""

import numpy as np

from ..runtime.jit import kernel
from ..runtime.numerics import copy, fill
from ..runtime.simd import LANES, load, sigmoid, splat, store, tanh, total
from .state import GRU, LSTM, Example, Network


@kernel
def dense(w: np.ndarray, at: int, x: np.ndarray, y: np.ndarray) -> None:
    """y = b + xW, for the matrix [b; W] that starts at ``w[at]``."""
    width = len(y)
    abreast = width - width % (3 * LANES)  # Three sums at a time share the loads of x, and wait for none.
    for v in range(0, abreast, 3 * LANES):
        place = at + v
        a, b, c = load(w, place), load(w, place + LANES), load(w, place + 2 * LANES)
        for i in range(len(x)):
            place += width
            a += x[i] * load(w, place)
            b += x[i] * load(w, place + LANES)
            c += x[i] * load(w, place + 2 * LANES)
        store(a, y, v)
        store(b, y, v + LANES)
        store(c, y, v + 2 * LANES)
    for v in range(abreast, width, LANES):
        result = load(w, at + v)
        for i in range(len(x)):
            result += x[i] * load(w, at + (i + 1) * width + v)
        store(result, y, v)


@kernel
def dense_back(
    w: np.ndarray, gradient: np.ndarray, at: int, x: np.ndarray, dy: np.ndarray, dx: np.ndarray
) -> None:
    """Add [1, x]ᵀ·dy to the gradient, and the first ``len(dx)`` entries of W·dy to `dx`."""
    width = len(dy)
    for v in range(0, width, LANES):
        d = load(dy, v)
        store(load(gradient, at + v) + d, gradient, at + v)
        for i in range(len(x)):
            place = at + (i + 1) * width + v
            store(load(gradient, place) + x[i] * d, gradient, place)
    for i in range(len(dx)):
        result = splat(0.0)
        for v in range(0, width, LANES):
            result += load(w, at + (i + 1) * width + v) * load(dy, v)
        dx[i] += total(result)


@kernel
def _gate_inputs(net: Network, t: int, gates: int) -> None:
    tape, w, width = net.tape, net.weights.mean, gates * net.units
    dense(w, net.cell_at, tape.code[t, : net.encoder], tape.gates[t, :width])
    dense(w, net.recurrent_at, tape.state[t, : net.hidden], tape.recurrent[t, :width])


@kernel
def _gate_inputs_back(
    net: Network, t: int, d_gates: np.ndarray, d_recurrent: np.ndarray, g: np.ndarray
) -> None:
    tape, w, e, k = net.tape, net.weights.mean, net.encoder, net.hidden
    dense_back(w, g, net.cell_at, tape.code[t, :e], d_gates, tape.d_code[:e])
    dense_back(w, g, net.recurrent_at, tape.state[t, :k], d_recurrent, tape.d_state[: k if t else 0])


@kernel
def _gru(net: Network, t: int) -> None:
    """h' = n + u·(h - n), with reset r, update u and n = tanh(x-part + r · h-part)."""
    _gate_inputs(net, t, 3)
    gates, recurrent, state, k = net.tape.gates[t], net.tape.recurrent[t], net.tape.state, net.units
    for v in range(0, k, LANES):
        r = sigmoid(load(gates, v) + load(recurrent, v))
        u = sigmoid(load(gates, k + v) + load(recurrent, k + v))
        n = tanh(load(gates, 2 * k + v) + r * load(recurrent, 2 * k + v))
        store(r, gates, v)
        store(u, gates, k + v)
        store(n, gates, 2 * k + v)
        store(n + u * (load(state, t, v) - n), state, t + 1, v)


@kernel
def _gru_back(net: Network, t: int, gradient: np.ndarray) -> None:
    tape, k = net.tape, net.units
    gates, d_gates, d_recurrent = tape.gates[t], tape.d_gates[: 3 * k], tape.d_recurrent[: 3 * k]
    for v in range(0, k, LANES):
        r, u, n, dh = load(gates, v), load(gates, k + v), load(gates, 2 * k + v), load(tape.d_state, v)
        dn = dh * (1 - u) * (1 - n * n)
        dr = dn * load(tape.recurrent, t, 2 * k + v) * r * (1 - r)
        du = dh * (load(tape.state, t, v) - n) * u * (1 - u)
        store(dr, d_gates, v)
        store(du, d_gates, k + v)
        store(dn, d_gates, 2 * k + v)
        store(dr, d_recurrent, v)
        store(du, d_recurrent, k + v)
        store(dn * r, d_recurrent, 2 * k + v)
        store(dh * u, tape.d_state, v)
    _gate_inputs_back(net, t, d_gates, d_recurrent, gradient)


@kernel
def _lstm(net: Network, t: int) -> None:
    """c' = f·c + i·g and h' = o·tanh(c'). The state is h, then c."""
    _gate_inputs(net, t, 4)
    gates, recurrent, state, k = net.tape.gates[t], net.tape.recurrent[t], net.tape.state, net.units
    for v in range(0, 4 * k, LANES):
        a = load(gates, v) + load(recurrent, v)
        store(tanh(a) if v // k == 2 else sigmoid(a), gates, v)
    for v in range(0, k, LANES):
        c = load(gates, k + v) * load(state, t, k + v) + load(gates, v) * load(gates, 2 * k + v)
        store(load(gates, 3 * k + v) * tanh(c), state, t + 1, v)
        store(c, state, t + 1, k + v)


@kernel
def _lstm_back(net: Network, t: int, gradient: np.ndarray) -> None:
    tape, k = net.tape, net.units
    gates, d_gates = tape.gates[t], tape.d_gates
    for v in range(0, k, LANES):
        i, f, g, o = load(gates, v), load(gates, k + v), load(gates, 2 * k + v), load(gates, 3 * k + v)
        squashed, dh = tanh(load(tape.state, t + 1, k + v)), load(tape.d_state, v)
        dc = load(tape.d_state, k + v) + dh * o * (1 - squashed * squashed)
        store(dc * g * i * (1 - i), d_gates, v)
        store(dc * load(tape.state, t, k + v) * f * (1 - f), d_gates, k + v)
        store(dc * i * (1 - g * g), d_gates, 2 * k + v)
        store(dh * squashed * o * (1 - o), d_gates, 3 * k + v)
        store(0.0, tape.d_state, v)
        store(dc * f, tape.d_state, k + v)
    _gate_inputs_back(net, t, d_gates, d_gates, gradient)


@kernel
def _second_order(net: Network, t: int) -> None:
    """h' = tanh(W · ([1, h] ⊗ [1, x])): a bias, two linear terms and the bilinear one."""
    tape, e = net.tape, net.encoder
    pairs, state = tape.pairs[t], tape.state[t + 1, : net.units]
    copy(tape.code[t, :e], pairs)
    for i in range(net.hidden):
        at = e + i * (e + 1)
        pairs[at] = tape.state[t, i]
        for j in range(e):
            pairs[at + 1 + j] = tape.state[t, i] * tape.code[t, j]
    dense(net.weights.mean, net.cell_at, pairs, state)
    for v in range(0, net.units, LANES):
        store(tanh(load(state, v)), state, v)


@kernel
def _second_order_back(net: Network, t: int, gradient: np.ndarray) -> None:
    tape, e = net.tape, net.encoder
    for v in range(0, net.units, LANES):
        h = load(tape.state, t + 1, v)
        store(load(tape.d_state, v) * (1 - h * h), tape.d_gates, v)
    fill(tape.d_pairs, 0.0)
    dense_back(
        net.weights.mean, gradient, net.cell_at, tape.pairs[t], tape.d_gates[: net.units], tape.d_pairs
    )
    copy(tape.d_pairs[:e], tape.d_code)
    for i in range(net.hidden):
        at = e + i * (e + 1)
        tape.d_state[i] = tape.d_pairs[at]
        for j in range(e):
            tape.d_state[i] += tape.d_pairs[at + 1 + j] * tape.code[t, j]
            tape.d_code[j] += tape.d_pairs[at + 1 + j] * tape.state[t, i]


@kernel
def unroll(net: Network, example: Example) -> None:
    """hₜ = g(hₜ₋₁, tanh(b + feedₜ·W)) over the window, from the carried state."""
    code = net.tape.code
    copy(example.carry, net.tape.state[0])
    for t in range(len(code)):
        dense(net.weights.mean, 0, example.feed[t], code[t])
        for v in range(0, code.shape[1], LANES):
            store(tanh(load(code, t, v)), code, t, v)
        if net.cell == GRU:
            _gru(net, t)
        elif net.cell == LSTM:
            _lstm(net, t)
        else:
            _second_order(net, t)


@kernel
def step_back(net: Network, example: Example, t: int, gradient: np.ndarray) -> None:
    """Back through the cell and the encoder of step t."""
    code, d_code = net.tape.code[t], net.tape.d_code
    fill(d_code, 0.0)
    if net.cell == GRU:
        _gru_back(net, t, gradient)
    elif net.cell == LSTM:
        _lstm_back(net, t, gradient)
    else:
        _second_order_back(net, t, gradient)
    for v in range(0, len(code), LANES):
        store(load(d_code, v) * (1 - load(code, v) * load(code, v)), d_code, v)
    dense_back(net.weights.mean, gradient, 0, example.feed[t], d_code, d_code[:0])
