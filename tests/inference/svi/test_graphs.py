"""A stream that replays graphs gives the very answers of one that runs its model every time."""

import gc

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch

from bayes_rrnade import InputError, StreamingSVI, carried
from bayes_rrnade.inference.svi import graphs
from tests.inference.svi.streams import level_and_noise, observe

ROWS = np.random.default_rng(0).normal(1, 1, (12, 8))


@pytest.fixture(autouse=True)
def traced(monkeypatch):
    """What each attempt to trace has given. A call is traced in the second batch that makes it."""
    made, trace = [], graphs._traced
    monkeypatch.setattr(graphs, "_traced", lambda *given: made.append(trace(*given)) or made[-1])
    monkeypatch.setattr(graphs, "_PATIENCE", 1)
    graphs._shelf.cache_clear()
    return made


def answers(model, batches, before, forgetting):
    stream, scores = StreamingSVI(model, forgetting), []
    for i, batch in enumerate(batches):
        before(i)
        scores.append(stream.log_predictive(batch))
        stream.update(batch)
    return scores, stream.posterior(4)


def assert_as_written(model, batches=ROWS, before=lambda i: None, forgetting=0.99):
    replayed = answers(model, batches, before, forgetting)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(graphs, "_shelf", lambda signature: None)
        np.testing.assert_equal(replayed, answers(model, batches, before, forgetting))


def level():
    return pyro.sample("level", dist.Normal(0.0, 3.0))


def with_locals(y):
    centre = level()
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(pyro.sample("z", dist.Normal(centre, 1.0)), 0.5), obs=y)


def with_state(y):
    state = 0.5 * carried("state", torch.zeros(())) + level()
    observe(dist.Normal(state + 0.1 * carried("last", torch.zeros(())), 1.0), y)
    pyro.deterministic("state", state)
    pyro.deterministic("last", y[-1])


def with_masked_choices(y):
    centre = level()
    with pyro.plate("rows", len(y)), pyro.poutine.mask(mask=y > 0):
        pyro.sample("y", dist.Normal(centre * pyro.sample("z", dist.Bernoulli(0.5)), 1.0), obs=y)


@pytest.mark.parametrize("forgetting", [0.99, "learned"])
@pytest.mark.parametrize("model", [level_and_noise, with_locals, with_state, with_masked_choices])
def test_graphs_change_no_bit(model, forgetting, traced):
    assert_as_written(model, forgetting=forgetting)
    assert any(traced)


def test_a_settled_update_runs_the_model_once():
    runs = []
    stream = StreamingSVI(lambda y: runs.append(None) or observe(dist.Normal(level(), 1.0), y), "none")
    counts = [(runs.clear(), stream.update(y), len(runs))[2] for y in ROWS]
    assert np.median(counts[4:]) == 1


@pytest.mark.parametrize(
    "scale",
    [
        lambda y: 1.0 if y[0] > 1 else 2.0,
        lambda y: 1.0 if y.numpy()[0] > 1 else 2.0,
        lambda y: torch.tensor([1.0, 2.0])[(y[0] > 1).long()],
        lambda y: torch.from_numpy(1.0 + (y.numpy()[:1] > 1)),
        lambda y: 1 + len(y[y > 1]) / 8,
    ],
)
def test_a_model_may_branch_on_its_batch(scale):
    assert_as_written(lambda y: observe(dist.Normal(level(), scale(y)), y))


@pytest.mark.parametrize("kind", ["number", "tensor", "array", "module"])
@pytest.mark.parametrize("place", ["likelihood", "prior", "tail"])
def test_an_outer_value_may_change_ever_so_slightly(kind, place, traced):
    module, held = torch.nn.Linear(1, 1), {"tensor": torch.ones(()), "array": np.ones(())}

    def change(i):
        held["number"] = value = 1 + 1e-6 * (4 <= i < 9)
        held["tensor"].fill_(value), held["array"].fill(value), module.bias.data.fill_(value)

    def model(y):
        value = module(torch.zeros(1))[0] if kind == "module" else held[kind]
        value = torch.as_tensor(value) if kind == "array" else value
        noise = pyro.sample("noise", dist.HalfNormal(value if place == "prior" else 1.0))
        centre = level().clamp(max=1.1 * value) if place == "tail" else level()  # Idle at the mean.
        observe(dist.Normal(centre * (value if place == "likelihood" else 1), noise), y)

    assert_as_written(model, before=change)
    assert any(traced)


def test_shapes_and_strides_may_change(traced):
    batches = [torch.tensor(y)[: (4, 8, 1)[i % 3]] for i, y in enumerate(ROWS)]
    assert_as_written(level_and_noise, [*batches, *(torch.tensor(y)[::2] for y in ROWS[:3])])
    assert any(traced)


def test_a_model_that_cannot_be_traced_runs_as_it_is(traced):
    def model(y):
        centre = level()
        observe(dist.Normal(centre if centre > 0 else 2 * centre, 1.0), y)

    assert_as_written(model, ROWS[:5])
    assert not any(traced)


def test_a_batch_is_checked_although_there_is_a_graph(traced):
    stream = StreamingSVI(lambda y: observe(dist.Exponential(level().exp()), y))
    for y in ROWS:
        stream.update(y**2)
    with pytest.raises(InputError, match="'y'"):
        stream.update(-(ROWS[0] ** 2))
    assert any(traced)


def test_ever_new_sizes_are_not_traced_and_keep_memory_flat(traced, monkeypatch):
    monkeypatch.setattr(graphs, "_PATIENCE", 8)
    stream, rng, objects = StreamingSVI(level_and_noise, 0.9), np.random.default_rng(0), []
    for size in range(20, 200):
        stream.update(rng.normal(size=size))
        if size in (79, 199):
            gc.collect()
            objects.append(len(gc.get_objects()))
    assert not traced and objects[1] - objects[0] < 200
