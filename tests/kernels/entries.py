"""Entry points into single kernels, which Python cannot call directly. Each compiles when first called."""

import functools

import numba

from bayes_rrnade.kernels import forgetting
from bayes_rrnade.kernels.classifier import gaussian
from bayes_rrnade.kernels.density import linear, linear_forgetting
from bayes_rrnade.kernels.network import columns, objectives, updates
from bayes_rrnade.kernels.network.layers import unroll
from bayes_rrnade.kernels.network.state import Network, Weights
from bayes_rrnade.kernels.runtime import simd
from bayes_rrnade.kernels.runtime.pipeline import EntryCompiler
from bayes_rrnade.kernels.runtime.records import Pinned, view

callable_kernel = numba.njit(pipeline_class=EntryCompiler, _nrt=False, error_model="numpy")


@callable_kernel
def differentiate(address, labelled):
    """Forward and backward on the network's own `history`."""
    net = view(Network, address)
    unroll(net, net.history)
    if labelled:
        objectives.class_densities(net, net.history, len(net.history.z) - 1)
        objectives.bayes_rule(net, len(net.history.z) - 1)
    objectives.differentiate(net, net.history, labelled, 1)


@callable_kernel
def exp_and_log(x, exp, log):
    for i in range(0, len(x), 8):
        simd.store(simd.exp(simd.load(x, i)), exp, i)
        simd.store(simd.log(simd.load(exp, i)), log, i)


def on_records(function):
    """Compile `function`, which takes addresses, so that it can be called with the records themselves."""
    compiled = callable_kernel(function)

    @functools.wraps(function)
    def call(*arguments):
        held = [Pinned(a) if isinstance(a, tuple) else a for a in arguments]
        return compiled(*(a.address if isinstance(a, Pinned) else a for a in held))

    return call


@callable_kernel
def summarise(values, mass, rows, report):
    forgetting.summarise(values, mass, rows, report)


@on_records
def weights_evidence(w, group, rho, evidence):
    simd.store(forgetting._evidence(view(Weights, w), group, simd.load(rho, 0)), evidence, 0)


@on_records
def infer_rho(f, group, evidence):
    return forgetting.infer_rho(view(forgetting.Forgetting, f), group, simd.load(evidence, 0))


@on_records
def forget_weights(f, w, blocks):
    forgetting.forget_weights(view(forgetting.Forgetting, f), view(Weights, w), blocks)


@on_records
def apply_gradient(net):
    updates.apply_gradient(view(Network, net))


@on_records
def learn_row(address, by_columns, random):
    net = view(Network, address)
    unroll(net, net.history)
    if by_columns:
        columns.learn(net, net.history, random)
    else:
        updates.learn(net, net.history, False, random)


@on_records
def factorise(address, j, rho, added):
    lin = view(linear.Linear, address)
    linear.factorise(lin, j, simd.load(rho, 0), added, lin.factor[j])


@on_records
def add_row(lin, j, xy, weight, rho, errors):
    simd.store(linear.add_row(view(linear.Linear, lin), j, xy, weight, rho), errors, 0)


@on_records
def predict(lin, j, x, out):
    """The lanes' means, noise variances and leverages, into the rows of `out`."""
    mean, variance, leverage = linear.predict(view(linear.Linear, lin), j, x)
    simd.store(mean, out, 0)
    simd.store(variance, out, 1)
    simd.store(leverage, out, 2)


@on_records
def coefficients(lin, j, weights, beta, first):
    linear.coefficients(view(linear.Linear, lin), j, simd.load(weights, 0), beta, first)


@on_records
def update_regression(lin, j, xy, scale, scales, share, feedback):
    linear_forgetting.update(view(linear.Linear, lin), j, xy, scale, simd.load(scales, 0), share, feedback)


@on_records
def log_normaliser(lin, j, rho, added, out):
    found = linear_forgetting._faded(view(linear.Linear, lin), j, simd.load(rho, 0), added)
    simd.store(found, out, 0)


@on_records
def forget_regression(lin, j):
    linear_forgetting.forget_regression(view(linear.Linear, lin), j)


@on_records
def open_block(lin, j):
    linear_forgetting.open_block(view(linear.Linear, lin), j)


@on_records
def observe_label(g, u, errors, curvature):
    gaussian.observe(view(gaussian.Gaussian, g), u, errors, curvature)


@on_records
def forget_gaussian(g):
    gaussian.forget(view(gaussian.Gaussian, g))
