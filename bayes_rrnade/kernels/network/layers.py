"""The encoder and the recurrent cells, forward and backward. `models.cells` is their specification.

Step t turns the encoder's output x = ``tape.code[t]`` [encoder] and the state h = ``tape.state[t]`` [hidden]
into h' = ``tape.state[t + 1]``. A cell's gates lie one after another, each `net.units` long.

A backward step adds to the flat `gradient`, and turns ``tape.d_state`` from the derivative with respect to
the state after step t into that with respect to the state before it.
"""

import numpy as np

from ...models.layout import GATES
from ..runtime.jit import kernel
from ..runtime.numerics import copy, fill
from ..runtime.simd import LANES, load, sigmoid, splat, store, tanh, total
from .state import GRU, LSTM, Example, Network

_ENCODER_AT = 0  # Where the encoder's matrix starts in the weights.
_GRU_GATES, _LSTM_GATES = GATES["gru"], GATES["lstm"]
_LSTM_CANDIDATE = 2  # The one gate that takes tanh and not the sigmoid.


@kernel
def dense(w: np.ndarray, at: int, x: np.ndarray, y: np.ndarray) -> None:
    """y = b + xW, for the matrix [b; W] of shape [1 + len(x), len(y)] that starts at ``w[at]``."""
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
    """Back through `dense`: add [1, x]ᵀ·dy to the gradient, and the first ``len(dx)`` of W·dy to `dx`."""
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
    """a = b + xW into ``tape.gates[t]``, and a' = b' + hU into ``tape.recurrent[t]``, for all gates."""
    tape, w, width = net.tape, net.weights.mean, gates * net.units
    dense(w, net.cell_at, tape.code[t, : net.encoder], tape.gates[t, :width])
    dense(w, net.recurrent_at, tape.state[t, : net.hidden], tape.recurrent[t, :width])


@kernel
def _gate_inputs_back(
    net: Network, t: int, d_gates: np.ndarray, d_recurrent: np.ndarray, g: np.ndarray
) -> None:
    """Back through `_gate_inputs`. The state carried into step 0 is a constant, and gets no derivative."""
    tape, w, e, k = net.tape, net.weights.mean, net.encoder, net.hidden
    dense_back(w, g, net.cell_at, tape.code[t, :e], d_gates, tape.d_code[:e])
    dense_back(w, g, net.recurrent_at, tape.state[t, :k], d_recurrent, tape.d_state[: k if t else 0])


@kernel
def _gru(net: Network, t: int) -> None:
    """h' = n + u·(h - n), with a and a' from `_gate_inputs`.

    The gates are reset r = σ(aᵣ + a'ᵣ), update u = σ(aᵤ + a'ᵤ) and candidate n = tanh(aₙ + r·a'ₙ).
    """
    _gate_inputs(net, t, _GRU_GATES)
    gates, recurrent, state, k = net.tape.gates[t], net.tape.recurrent[t], net.tape.state, net.units
    for v in range(0, k, LANES):
        at_r, at_u, at_n = v, k + v, 2 * k + v
        r = sigmoid(load(gates, at_r) + load(recurrent, at_r))
        u = sigmoid(load(gates, at_u) + load(recurrent, at_u))
        n = tanh(load(gates, at_n) + r * load(recurrent, at_n))
        store(r, gates, at_r)
        store(u, gates, at_u)
        store(n, gates, at_n)
        store(n + u * (load(state, t, v) - n), state, t + 1, v)


@kernel
def _gru_back(net: Network, t: int, gradient: np.ndarray) -> None:
    """Back through `_gru`. dr, du and dn are derivatives with respect to the gates' inputs."""
    tape, k = net.tape, net.units
    gates, d_gates, d_recurrent = (
        tape.gates[t],
        tape.d_gates[: _GRU_GATES * k],
        tape.d_recurrent[: _GRU_GATES * k],
    )
    for v in range(0, k, LANES):
        at_r, at_u, at_n = v, k + v, 2 * k + v
        r, u, n, dh = load(gates, at_r), load(gates, at_u), load(gates, at_n), load(tape.d_state, v)
        dn = dh * (1 - u) * (1 - n * n)
        dr = dn * load(tape.recurrent, t, at_n) * r * (1 - r)
        du = dh * (load(tape.state, t, v) - n) * u * (1 - u)
        store(dr, d_gates, at_r)
        store(du, d_gates, at_u)
        store(dn, d_gates, at_n)
        store(dr, d_recurrent, at_r)
        store(du, d_recurrent, at_u)
        store(dn * r, d_recurrent, at_n)
        store(dh * u, tape.d_state, v)
    _gate_inputs_back(net, t, d_gates, d_recurrent, gradient)


@kernel
def _lstm(net: Network, t: int) -> None:
    """c' = f·c + i·g and h' = o·tanh(c'). The state is h, then the cell's memory c.

    The gates are input i, forget f, candidate g and output o: each is σ(a + a'), but g is tanh(a + a').
    """
    _gate_inputs(net, t, _LSTM_GATES)
    gates, recurrent, state, k = net.tape.gates[t], net.tape.recurrent[t], net.tape.state, net.units
    for v in range(0, _LSTM_GATES * k, LANES):
        a = load(gates, v) + load(recurrent, v)
        store(tanh(a) if v // k == _LSTM_CANDIDATE else sigmoid(a), gates, v)
    for v in range(0, k, LANES):
        at_i, at_f, at_g, at_o, at_c = v, k + v, 2 * k + v, 3 * k + v, k + v
        c = load(gates, at_f) * load(state, t, at_c) + load(gates, at_i) * load(gates, at_g)
        store(load(gates, at_o) * tanh(c), state, t + 1, v)
        store(c, state, t + 1, at_c)


@kernel
def _lstm_back(net: Network, t: int, gradient: np.ndarray) -> None:
    """Back through `_lstm`. A gate reads a + a', so both parts have the same derivative."""
    tape, k = net.tape, net.units
    gates, d_gates = tape.gates[t], tape.d_gates
    for v in range(0, k, LANES):
        at_i, at_f, at_g, at_o, at_c = v, k + v, 2 * k + v, 3 * k + v, k + v
        i, f, g, o = load(gates, at_i), load(gates, at_f), load(gates, at_g), load(gates, at_o)
        squashed, dh = tanh(load(tape.state, t + 1, at_c)), load(tape.d_state, v)
        dc = load(tape.d_state, at_c) + dh * o * (1 - squashed * squashed)
        store(dc * g * i * (1 - i), d_gates, at_i)
        store(dc * load(tape.state, t, at_c) * f * (1 - f), d_gates, at_f)
        store(dc * i * (1 - g * g), d_gates, at_g)
        store(dh * squashed * o * (1 - o), d_gates, at_o)
        store(0.0, tape.d_state, v)
        store(dc * f, tape.d_state, at_c)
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
    """Back through `_second_order`."""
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
    """The forward pass: hₜ = cell(hₜ₋₁, tanh(b + feedₜ·W)) over the window, from the carried state."""
    code = net.tape.code
    copy(example.carry, net.tape.state[0])
    for t in range(len(code)):
        dense(net.weights.mean, _ENCODER_AT, example.feed[t], code[t])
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
    dense_back(net.weights.mean, gradient, _ENCODER_AT, example.feed[t], d_code, d_code[:0])
