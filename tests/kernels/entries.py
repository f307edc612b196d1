"""Entry points into single kernels, which Python cannot call directly."""

import numba

from bayes_rrnade.kernels.network import objectives
from bayes_rrnade.kernels.network.layers import unroll
from bayes_rrnade.kernels.network.state import Network
from bayes_rrnade.kernels.runtime import simd
from bayes_rrnade.kernels.runtime.records import view


@numba.njit
def differentiate(address, labelled):
    """Forward and backward on the network's own `history`."""
    net = view(Network, address)
    unroll(net, net.history)
    if labelled:
        objectives.class_densities(net, net.history, len(net.history.z) - 1)
        objectives.bayes_rule(net, len(net.history.z) - 1)
    objectives.differentiate(net, net.history, labelled, 1)


@numba.njit
def exp_and_log(x, exp, log):
    for i in range(0, len(x), 8):
        simd.store(simd.exp(simd.load(x, i)), exp, i)
        simd.store(simd.log(simd.load(exp, i)), log, i)
