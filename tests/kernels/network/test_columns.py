"""The default network's short cut, against the general backward pass and step."""

import copy

import numpy as np
import pytest

from bayes_rrnade.kernels.network.state import example_shapes, new_network
from bayes_rrnade.models.layout import SIDE_FEATURES, Layout
from tests.kernels import entries


@pytest.mark.parametrize("components", [1, 5, 8])
@pytest.mark.parametrize("seen", [(1, 1, 1), (1, 0, 1), (0, 0, 0)])
@pytest.mark.parametrize("size", [1, 30], ids=["usual", "outlier"])
def test_the_heads_outer_products_give_the_general_step(components, seen, size):
    rng, layout = (
        np.random.default_rng(components),
        Layout(2, 2, 2, "gru", components, 3, 1, len(SIDE_FEATURES)),
    )
    general = new_network(layout, example_shapes(layout, 3, 2, 1, 8), 0.0, False)
    weights, example = general.weights, general.history
    weights.mean[:], weights.precision[:] = rng.normal(0, 0.3, layout.size), rng.uniform(20, 200, layout.size)
    for array in (example.feed, example.side, example.z):
        array[:] = rng.normal(size=array.shape)
    example.z[:] *= size
    example.seen[:], example.floor[:] = seen, 0.1
    short, before = copy.deepcopy(general), weights.mean.copy()
    for random in (1, 2):
        entries.learn_row(general, False, random)
        entries.learn_row(short, True, random)
    assert (weights.mean != before).any() == any(seen)
    np.testing.assert_allclose(short.weights.mean, weights.mean, atol=1e-8)
    np.testing.assert_allclose(short.weights.precision, weights.precision, rtol=1e-8)
    np.testing.assert_array_equal(short.weights.counts, weights.counts)
