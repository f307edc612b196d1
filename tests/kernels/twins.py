"""Plain versions of the maths that several kernels share, and random states to try them on."""

import numpy as np
from scipy.special import softmax
from scipy.stats import truncexpon

from bayes_rrnade.kernels.network.state import example_shapes, new_network
from bayes_rrnade.models.layout import SIDE, Layout


def bin_masses(gamma, edges):
    """Of an exponential with the rate `gamma`, cut off at the last edge."""
    return -np.diff(truncexpon(gamma * edges[-1], scale=1 / gamma).sf(edges))


def summary(values, mass, rows):
    """Mean and 90% interval of ρ per row, from masses on ρ per block. The interval holds the mean."""
    mean = np.average(values, weights=mass)
    low, high = np.quantile(values, [0.05, 0.95], weights=mass, method="inverted_cdf")
    return np.array([mean, min(low, mean), max(high, mean)]) ** (1 / rows)


def posterior(f, group, evidence):
    """q(γ) and q(ρ) after a block: one step of a hidden Markov chain, in which γ is drawn anew at 0.002."""
    transition = 0.998 * np.eye(len(f.gammas)) + 0.002 * f.hyperprior[group]
    joint = softmax(np.log((f.belief[group] @ transition)[:, None] * f.gamma_prior) + evidence)
    return joint.sum(axis=1), joint.sum(axis=0)


def assert_same_rho(found, expected, rtol=1e-6):
    """ρ is close to 1, so it is 1-ρ that must agree."""
    np.testing.assert_allclose(1 - np.asarray(found), 1 - np.asarray(expected), rtol=rtol, atol=1e-13)


def small_network(rng, per_column=False, learning_rate=0.0):
    """A body and three heads, with a random posterior."""
    layout = Layout(2, 2, 2, "gru", 1, 3, 1, SIDE * per_column)
    net = new_network(layout, example_shapes(layout, 3, 1, 1, 8), learning_rate, False)
    net.weights.mean[:] = rng.normal(size=layout.size)
    net.weights.precision[:] = rng.uniform(20, 200, layout.size)
    return net


def groups(w):
    """The slice of the body, then of each head."""
    return [slice(*edges) for edges in zip(w.bounds[:-1], w.bounds[1:], strict=True)]
