"""The compiled weighing of memories against the plain one, and that against a sum over all paths."""

from itertools import product

import numpy as np
import pytest

from bayes_rrnade.inference.forgetting.weighing import bayes, fixed_share
from bayes_rrnade.kernels import weighing
from bayes_rrnade.kernels.runtime.simd import put, take
from tests.kernels.entries import callable_kernel


@callable_kernel
def reweigh(weights, likelihood, chance, prior):
    posterior = weighing.bayes(take(weights, 0), take(likelihood, 0))
    put(weighing.fixed_share(posterior, chance, take(prior, 0)), weights, 0)


@pytest.mark.parametrize("chance", [1e-6, 0.002, 0.3])
@pytest.mark.parametrize("members", [1, 3, 8])
def test_the_twin_follows_the_plain_one(members, chance):
    rng = np.random.default_rng(members)
    prior = rng.dirichlet(np.ones(members))
    plain, compiled = prior.copy(), prior.copy()
    for likelihood in np.exp(rng.normal(0, 10, (300, members))):
        plain = fixed_share(bayes(plain, likelihood), chance, prior)
        reweigh(compiled, likelihood, chance, prior)
        np.testing.assert_allclose(compiled, plain, rtol=1e-11)


def test_the_weights_are_the_posterior_of_a_memory_that_switches():
    rng, chance = np.random.default_rng(0), 0.2
    prior, likelihoods, mass = rng.dirichlet(np.ones(3)), rng.random((4, 3)), np.zeros(3)
    moves = (1 - chance) * np.eye(3) + chance * prior
    for path in product(range(3), repeat=5):
        before, after = list(path[:-1]), list(path[1:])
        mass[path[-1]] += prior[path[0]] * likelihoods[range(4), before].prod() * moves[before, after].prod()
    weights = prior
    for likelihood in likelihoods:
        weights = fixed_share(bayes(weights, likelihood), chance, prior)
    np.testing.assert_allclose(weights, mass / mass.sum(), rtol=1e-12)
