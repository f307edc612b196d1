"""Copies of a network that start as it does, see the same rows, and each forget at a fixed rate.

A network's own evidence cannot tell how long a memory predicts best, but their records can. See
`density.averaging` for how they are run and weighed.
"""

from typing import NamedTuple

import numpy as np

from ..forgetting import FIXED, Forgetting, new_forgetting
from ..runtime.records import Ints, Matrix, Pinned, Vector
from ..runtime.simd import LANES, zeros
from .state import Network, Tape

# Per row: no forgetting, then memories from 3,333 rows to 100, about a factor of three apart. Shorter ones
# added little on the real streams. With the network's own, there may be at most eight.
RHOS = (1.0, 0.9997, 0.999, 0.997, 0.99)
POSTERIOR = ("mean", "precision", "start_mean", "start_precision")  # A rival's own. The prior is shared.


class Rivals(NamedTuple):
    """What k rivals have learned, a row for each. A model without rivals has k = 0."""

    mean: Matrix  # [k, weights] This and the next four are as in `Weights`.
    precision: Matrix
    start_mean: Matrix
    start_precision: Matrix
    rows: Matrix  # [k, groups]
    carry: Matrix  # [k, state] The recurrent state before the next window.
    shares: Vector  # [1 + k] The weight in the next prediction of the network itself, and of each rival.
    addresses: Ints  # [k] Of each pinned `Rival`.
    work: Matrix  # [2, 8] Values of ρ, and their masses.


class Rival(NamedTuple):
    """One rival as kernels take it. What it learns lies in its row of `Rivals`."""

    network: Network
    forgetting: Forgetting


def new_rivals(net: Network, rhos: tuple[float, ...]) -> tuple[Rivals, list[Pinned]]:
    """A rival of the untrained `net` for each ρ. The caller keeps the list for as long as it uses them."""
    w, k = net.weights, len(rhos)
    learned = {name: zeros(k, len(getattr(w, name))) for name in (*POSTERIOR, "rows")}
    for name, stack in learned.items():
        stack[:] = getattr(w, name)
    pinned = []
    for i, rho in enumerate(rhos):
        own = {name: stack[i] for name, stack in learned.items()}
        tape = Tape(*(zeros(*array.shape, dtype=array.dtype.type) for array in net.tape))
        network = net._replace(weights=w._replace(**own, counts=np.zeros_like(w.counts)), tape=tape)
        pinned.append(Pinned(Rival(network, new_forgetting(FIXED, rho, len(w.rows)))))
    rivals = Rivals(
        **learned,
        carry=zeros(k, len(net.history.carry)),
        shares=np.full(1 + k, 1 / (1 + k)),
        addresses=np.array([rival.address for rival in pinned], np.int64),
        work=zeros(2, LANES),
    )
    return rivals, pinned
