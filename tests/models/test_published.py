"""RRNADE's published form: under plain Pyro, on a stream, and beside the estimators' model."""

import pickle
from functools import partial

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal

import bayes_rrnade
from bayes_rrnade import InputError, StreamingSVI, load
from bayes_rrnade.models.carrying import SUPPLIER
from bayes_rrnade.models.layout import CELLS

RRNADE = partial(bayes_rrnade.RRNADE, published=True)


@pytest.fixture(autouse=True)
def own_pyro():
    """Float64, and a generator and a parameter store of the test's own."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    with torch.random.fork_rng(devices=[]), pyro.get_param_store().scope():
        torch.manual_seed(0)
        yield
    torch.set_default_dtype(before)


def sine(rows):
    return (np.sin(np.arange(rows) / 2) + np.random.default_rng(0).normal(0, 0.1, rows))[:, None]


def weights_of(model):
    trace = poutine.trace(model).get_trace(rows=1)
    return {name: trace.nodes[name]["value"] for name in trace.stochastic_nodes if name != "rows"}


def run(model, weights, x, state=None):
    """Each row's log density, and the last state."""
    token = SUPPLIER.set(None if state is None else lambda *_: state)
    try:
        sites = poutine.trace(poutine.condition(model, weights)).get_trace(x).nodes
    finally:
        SUPPLIER.reset(token)
    return sites["x"]["fn"].log_prob(x), sites["state"]["value"]


@pytest.mark.parametrize("cell", CELLS)
def test_a_row_is_scored_given_all_earlier_rows_however_they_are_cut(cell):
    model, x = RRNADE(2, cell), torch.randn(9, 2)
    weights = weights_of(model)
    whole, last = run(model, weights, x)
    first, state = run(model, weights, x[:4])
    second, state = run(model, weights, x[4:], state)
    torch.testing.assert_close(torch.cat([first, second]), whole)
    torch.testing.assert_close(state, last)
    assert (run(model, weights, x[4:])[0] != second).all()


def test_a_rows_density_integrates_to_one():
    model, grid = RRNADE(1), torch.linspace(-30, 30, 301)
    weights = weights_of(model) | {"log_scales": torch.zeros(1, 5, 1, 2)}
    scores = [run(model, weights, torch.tensor([[0.7], [value]]))[0][1] for value in grid]
    assert torch.trapezoid(torch.stack(scores).exp(), grid) == pytest.approx(1, abs=1e-4)


def test_a_continuation_feeds_on_its_own_rows():
    model = RRNADE(2, components=1)
    weights = weights_of(model)
    weights["log_scales"] = torch.zeros_like(weights["log_scales"])
    weights["log_scales"][:, 0] = -3.0
    sites = poutine.trace(poutine.condition(model, weights)).get_trace(rows=400).nodes
    scores, state = run(model, weights, sites["x"]["value"])
    assert scores.mean() == pytest.approx(2 * 3 - np.log(2 * np.pi * np.e), abs=0.2)  # Minus the entropy.
    torch.testing.assert_close(sites["state"]["value"], state)


@pytest.mark.parametrize("parallel", [False, True])
def test_predictive_draws_checks_and_continuations(parallel):
    model, x = RRNADE(2, "lstm"), torch.randn(6, 2)
    for function, keywords in [(poutine.uncondition(model), {"x": x}), (model, {"rows": 6})]:
        draws = Predictive(function, num_samples=3, parallel=parallel)(**keywords)["x"]
        assert draws.shape == (3, 6, 2)
        assert len(draws.unique()) == draws.numel()


def test_draws_of_the_weights_in_a_plate_are_scored_one_by_one():
    model, x = RRNADE(2), torch.randn(3, 2)
    with pyro.plate("draws", 3, dim=-2):
        weights = weights_of(model)
        together, _ = run(model, weights, x)
    for i, scores in enumerate(together):
        torch.testing.assert_close(run(model, {n: w[i, 0] for n, w in weights.items()}, x)[0], scores)


def test_plain_svi_fits_it_in_single_precision():
    torch.set_default_dtype(torch.float32)
    model, x = RRNADE(1), sine(16)
    guide = AutoNormal(model, init_scale=0.01)
    svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.05}), Trace_ELBO(2, vectorize_particles=True))
    losses = [svi.step(x) for _ in range(10)]
    assert losses[-1] < losses[0]
    assert Predictive(model, guide=guide, num_samples=2)(rows=5)["x"].shape == (2, 5, 1)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"x": np.zeros(5)}, r"shape \[T, 1\].*not \[5\].*x\[:, None\]"),
        ({"x": np.zeros((5, 2))}, r"shape \[T, 1\].*not \[5, 2\]"),
        ({"x": np.zeros((2, 5, 1))}, r"shape \[T, 1\]"),
        ({"x": np.zeros((0, 1))}, "T > 0|empty"),
        ({"x": [["a"]]}, "array of numbers"),
        ({"x": np.zeros((5, 1)), "rows": 5}, "either"),
        ({}, "either"),
        ({"rows": 0}, "rows must be a whole number"),
    ],
)
def test_a_wrong_batch_is_refused(keywords, message):
    for function in (RRNADE(1), StreamingSVI(RRNADE(1)).update):
        with pytest.raises(InputError, match=message):
            function(**keywords)


def test_a_stream_learns_neither_from_gaps_nor_from_its_own_draws():
    stream = StreamingSVI(RRNADE(1))
    with pytest.raises(InputError, match=r"row 1 .* not finite"):
        stream.update([[0.0], [np.nan]])
    with pytest.raises(InputError, match="observes nothing"):
        stream.update(rows=4)


@pytest.mark.parametrize(
    "wrong", [{"columns": 0}, {"cell": "rnn"}, {"hidden": 2.5}, {"components": True}, {"seed": -1}]
)
def test_a_wrong_setting_is_refused_by_name(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        RRNADE(**{"columns": 1} | wrong)


def test_a_stream_carries_the_state_and_scoring_leaves_it(tmp_path):
    model, (first, second) = RRNADE(1), np.split(sine(16), 2)
    stream = StreamingSVI(model)
    stream.update(first)
    stream.save(tmp_path / "stream")
    copies = [pickle.loads(pickle.dumps(stream)), load(tmp_path / "stream", model=model)]
    means = {name: torch.tensor(stream.posterior(4000)[name].mean(0)) for name in stream.parts}
    _, state = run(model, means, torch.tensor(first))
    np.testing.assert_allclose(stream._network.state["state"][0], state, atol=0.02)
    score = stream.log_predictive(second)
    assert [each.log_predictive(second) for each in (stream, *copies)] == [score] * 3
    for each in (stream, copies[0]):
        each.update(second)
    assert stream.log_predictive(first) == copies[0].log_predictive(first)


def test_a_stream_learns_a_sine():
    stream, (*batches, last) = StreamingSVI(RRNADE(columns=1)), np.split(sine(4864), 152)
    for batch in batches:
        stream.update(batch)
    assert stream.log_predictive(last) / len(last) > 0.3  # The truth scores 0.88.
