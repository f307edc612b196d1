"""The compiled kernels against the Pyro model, which is their specification."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pyro import poutine
from scipy.stats import norm
from torch import nn

from bayes_rrnade import RRNADE, CheckpointError, Classifier, DensityEstimator, InputError, load
from bayes_rrnade.engine.pyro_engine import Windows, likelihood
from bayes_rrnade.inference.svi.handler import isolated
from bayes_rrnade.kernels.network.state import example_shapes, new_network
from bayes_rrnade.kernels.runtime.records import Pinned
from bayes_rrnade.models.chain import whitened
from bayes_rrnade.models.heads import Mixture, Row
from bayes_rrnade.models.layout import CELLS, SIDE, Layout
from bayes_rrnade.models.network import RecurrentNetwork
from tests.kernels import entries
from tests.streams import wander


def random_network(rng, cell, head, learning_rate=0.1):
    """Random shapes, weights and masks; the example is the network's `history`."""
    inputs, encoder, hidden, m, columns, classes, window = (
        int(n) for n in rng.integers(1, [12, 20, 20, 11, 6, 5, 5])
    )
    blocks, width = {"columns": (columns, 1), "joint": (1, columns), "classes": (classes + 1, columns)}[head]
    layout = Layout(inputs, encoder, hidden, cell, m, blocks, width, SIDE * (head == "columns"))
    units = -(-hidden // 8) * 8
    shapes = example_shapes(layout, columns, window, int(rng.integers(1, window + 1)), 2 * units)
    net = new_network(layout, shapes, learning_rate, bool(rng.integers(2)) and head == "classes")
    for weights in layout.split(net.weights.mean).values():
        weights[...] = rng.normal(0, 0.3, weights.shape)
    example, state = net.history, np.r_[:hidden, units : units + hidden * (cell == "lstm")]
    example.carry[state] = rng.uniform(-1, 1, len(state))
    for array in (example.feed, example.z, example.side):
        array[...] = rng.standard_normal(array.shape)
    example.seen[...], example.floor[...] = rng.random(example.z.shape) < 0.7, rng.random(example.z.shape) / 2
    example.label[...] = rng.integers(0, blocks + 1, example.label.shape)
    windows = Windows(*(torch.from_numpy(array[None]) for array in (example.carry[state], *example[1:])))
    return net, RecurrentNetwork(layout), windows


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("head", ["columns", "joint", "classes"])
@given(seed=st.integers(0, 10**6))
@settings(max_examples=12)
def test_equal_log_densities_and_gradients_at_equal_weights(cell, head, seed):
    net, model, windows = random_network(np.random.default_rng(seed), cell, head)
    flat = torch.tensor(net.weights.mean, requires_grad=True)
    labelled = head == "classes"
    rows, observed = likelihood(model, model.layout.split(flat), windows, labelled, net.class_prior)
    expected = rows.log_prob(observed).sum()
    (gradient,) = torch.autograd.grad(expected / windows.z.shape[1], flat)

    pinned = Pinned(net)
    entries.differentiate(pinned.address, labelled)
    labels = net.history.label.astype(int)
    if labelled:
        found = np.log(net.tape.proba[labels > 0, labels[labels > 0] - 1]).sum()
    else:
        found = net.tape.log_density.sum()
    assert found == pytest.approx(expected.item(), rel=1e-9, abs=1e-9)
    np.testing.assert_allclose(
        net.tape.gradient, gradient.numpy(), rtol=1e-6, atol=1e-9 * max(gradient.abs().max(), 1)
    )


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("form", [{}, {"inputs": 2}, {"published": True}])
def test_the_kernels_give_the_log_density_of_the_public_model(cell, form, monkeypatch):
    """At weights from its prior. The kernels are given the features and the whitening of the same rows."""
    model, read, published = RRNADE(3, cell, hidden=5, components=3, **form), {}, "published" in form
    x = torch.tensor(wander(40).to_numpy())
    if not published:
        x[[12, 20], [0, 2]], x[25:28, 1] = np.nan, x[24, 1]
    for method in ("states", "heads"):
        real = getattr(RecurrentNetwork, method)

        def spy(network, *given, name=method, real=real):
            read[name] = network.layout, *given
            return real(network, *given)

        monkeypatch.setattr(RecurrentNetwork, method, spy)
    with isolated(np.random.default_rng(0)):
        inputs = {"inputs": torch.randn(40, 2)} if "inputs" in form else {}
        rows = poutine.trace(model).get_trace(x, **inputs).nodes["x"]["fn"]
        expected = rows.log_prob(x)
        if published:  # A step reads the row before the one that it scores.
            z, floor, jacobian = x, 0 * x, 0 * x
        else:
            columns = rows._columns(x)
            errors = (x - columns.location) / columns.scale
            z, floor = whitened(errors), columns.floor
            jacobian = -(1 + errors**2 / 4).log() / 2 - columns.scale.log()

    (layout, body, feed, _), (_, heads, *side) = read["states"], read["heads"]
    net = new_network(layout, example_shapes(layout, 3, 40 - published, 30, 16), 0.1, False)
    for name, weights in layout.split(net.weights.mean).items():
        weights[...] = {**body, **heads}.get(name, 0)
    example = net.history
    example.feed[:], example.floor[:] = feed[: 40 - published, 0], floor[10:]
    example.z[:], example.seen[:] = z[10:].nan_to_num(), ~z[10:].isnan()
    example.side[:] = 0 if published else side[1][10:]
    pinned = Pinned(net)
    entries.differentiate(pinned.address, False)
    found = net.tape.log_density.sum(1) + jacobian[10:].nansum(1).numpy()
    np.testing.assert_allclose(found, expected[10:], rtol=1e-9)


@pytest.mark.parametrize("columns", [3, 8, 600])
def test_a_single_component_has_the_density_of_a_normal(columns):
    rng = np.random.default_rng(0)
    x = np.where(rng.random((60, columns)) < 0.1, np.nan, rng.standard_normal((60, columns)))
    model = Classifier(components=1)
    model.run(x, np.arange(60) % 3)
    model.predict_proba_one(dict(enumerate(x[0].tolist())))
    tape, row = model._machine.state.network.tape, model._machine.state.context.example
    means, log_scales = np.split(tape.out[-1, :, 2 : 2 + 2 * columns], 2, axis=1)
    expected = norm.logpdf(row.z[-1], means, np.hypot(np.exp(log_scales), row.floor[-1])) @ row.seen[-1]
    np.testing.assert_allclose(tape.log_density[-1], expected, rtol=1e-9)


def test_exp_and_log_on_lanes_match_numpy():
    x = np.linspace(-690, 690, 80_000)
    exp, log = np.empty_like(x), np.empty_like(x)
    entries.exp_and_log(x, exp, log)
    np.testing.assert_allclose(exp, np.exp(x), rtol=1e-12)
    np.testing.assert_allclose(log, np.log(exp), rtol=1e-14, atol=1e-13)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("published", [False, True])
def test_both_engines_train_alike_under_the_windowed_trainer(cell, published):
    frame = wander(70).mask(np.random.default_rng(0).random((70, 3)) < 0.1)
    labels = frame["a"] > 0
    options = {
        "trainer": "windowed",
        "cell": cell,
        "published": published,
        "window": 3,
        "likelihood_length": 2,
    }
    compiled, pyro = (DensityEstimator(engine=e, **options).run(frame).rows for e in ("compiled", "pyro"))
    np.testing.assert_allclose(compiled, pyro, rtol=1e-4, atol=1e-4)
    compiled, pyro = (Classifier(engine=e, **options).run(frame, labels).rows for e in ("compiled", "pyro"))
    np.testing.assert_allclose(compiled["log_loss"], pyro["log_loss"], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("engine", ["compiled", "pyro"])
def test_the_network_learns_what_no_linear_path_can(engine):
    """x' = 1 - 2|x| + noise: a tent, with no linear correlation and a noise entropy of -0.88 nats."""
    rng, x = np.random.default_rng(0), [0.3]
    for _ in range(2500):
        x.append(0.9 - 1.6 * min(abs(x[-1]), 1) + 0.1 * rng.standard_normal())
    density = DensityEstimator(engine=engine).run({"x": x}).rows["log_density"]
    assert 0.45 < density[2000:].mean() < 0.95  # Seeds differ by about 0.1.


def test_the_full_covariance_row_is_a_multivariate_normal():
    covariance, mean = torch.tensor([[2.0, 0.9], [0.9, 1.0]]).double(), torch.tensor([1.0, -1.0]).double()
    coupling, variances = (
        torch.tensor([[[0, 0], [0.45, 0]]]).double(),
        torch.tensor([[2.0, 1 - 0.9**2 / 2]]).double(),
    )
    row = Row(
        Mixture(torch.zeros(1), mean[None], variances.log() / 2, coupling), torch.ones(2), torch.zeros(2)
    )
    value = torch.tensor([0.3, 0.2]).double()
    assert row.log_prob(value) == pytest.approx(
        torch.distributions.MultivariateNormal(mean, covariance).log_prob(value)
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        np.testing.assert_allclose(row.sample((20_000,)).T.cov(), covariance, atol=0.06)


class FixedHead(nn.Module):
    def __init__(self, hidden, components, columns):
        super().__init__()
        self.means = nn.Linear(hidden, components * columns)
        self.shape = components, columns

    def forward(self, h):
        means = self.means(h).unflatten(-1, self.shape)
        return torch.zeros_like(means[..., 0]), means, torch.zeros_like(means)


def test_a_users_own_cell_and_head_learn_and_are_saved(tmp_path):
    frame = wander(100)
    frame.loc[:19, "c"] = np.nan
    model = DensityEstimator(engine="pyro", cell=nn.RNNCell, head=FixedHead)
    model.run(frame[:30])
    before = model._machine.layout.split(model._machine.state.network.weights.mean.copy())
    model.run(frame[30:70])
    for name, weights in model._machine.layout.split(model._machine.state.network.weights.mean).items():
        assert not np.allclose(weights, before[name]), name
    model.save(tmp_path / "model")
    with pytest.raises(CheckpointError, match="pass that again, as cell="):
        load(tmp_path / "model")
    twin = load(tmp_path / "model", cell=nn.RNNCell, head=FixedHead)
    np.testing.assert_array_equal(twin.run(frame[70:]).rows, model.run(frame[70:]).rows)
    assert np.isfinite(model.forecast(2, paths=3).paths).all()


@pytest.mark.parametrize("own", [{"cell": nn.GRUCell}, {"head": FixedHead}, {"head": "full"}])
def test_the_compiled_engine_points_own_modules_to_pyro(own):
    with pytest.raises(InputError, match='engine="pyro"'):
        DensityEstimator(**own)


def test_the_compiled_engine_imports_no_heavy_library():
    code = (
        "import sys, bayes_rrnade; bayes_rrnade.DensityEstimator().run({'a': [1.0, 2.0]});"
        "print(sorted({'torch', 'pyro', 'arviz', 'matplotlib', 'scipy.special'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
