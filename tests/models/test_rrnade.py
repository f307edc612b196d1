"""RRNADE's default form, under plain Pyro and on a stream."""

import pickle

import numpy as np
import pyro
import pytest
import torch
from pyro import poutine
from pyro.infer import SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoNormal
from scipy.signal import lfilter

from bayes_rrnade import RRNADE, InputError, StreamingSVI, WindowedTrainer, load
from bayes_rrnade.models.carrying import SUPPLIER
from bayes_rrnade.models.layout import CELLS
from tests.models.test_published import own_pyro  # noqa: F401

RNG = np.random.default_rng


def readings(rows, seed=0):
    """Two columns in units of their own. Each has errors of known spread, given the past and the first."""
    shocks = RNG(seed).normal(size=(2, rows))
    first = 1000 + 20 * lfilter([1], [1, -0.8], shocks[0])
    return np.column_stack([first, first / 1000 + 0.002 * shocks[1]])


TRUTH = -np.log(20 * 0.002 * 2 * np.pi * np.e)


def played(stream, x, batch=32, **more):
    """Each batch's score for a row."""
    scores = []
    for start in range(0, len(x), batch):
        rows = {name: values[start : start + batch] for name, values in more.items()}
        scores.append(stream.log_predictive(x[start : start + batch], **rows) / batch)
        stream.update(x[start : start + batch], **rows)
    return np.array(scores)


def run(model, x, start=None):
    """Each row's log density under fixed weights, and what is carried."""
    token = SUPPLIER.set(lambda name, initial: (start or {}).get(name, initial))
    try:
        sites = poutine.trace(poutine.seed(model, 0)).get_trace(torch.as_tensor(x)).nodes
    finally:
        SUPPLIER.reset(token)
    return sites["x"]["fn"].log_prob(sites["x"]["value"]), {n: site.get("value") for n, site in sites.items()}


@pytest.mark.parametrize("cell", CELLS)
def test_a_row_is_scored_given_the_earlier_rows_alone_however_they_are_cut(cell):
    model, x = RRNADE(2, cell), readings(300)
    x[[0, 20, 21, 40], [0, 1, 1, 0]], x[60:70] = np.nan, x[59]
    (whole, _), (first, left) = run(model, x), run(model, x[:21])
    torch.testing.assert_close(torch.cat([first, run(model, x[21:], left)[0]]), whole)


def test_a_rows_density_integrates_to_one_and_agrees_with_its_draws():
    model, x = RRNADE(1), readings(40)[:, :1].round()
    left = run(model, x)[1]
    token = SUPPLIER.set(lambda name, _: left[name])
    chain = poutine.trace(poutine.seed(model, 0)).get_trace(torch.zeros(1, 1)).nodes["x"]["fn"]
    SUPPLIER.reset(token)
    grid = torch.linspace(-14, 14, 1201).sinh() + float(x[-1, 0])
    density = torch.cat([chain.log_prob(value.reshape(1, 1)) for value in grid]).exp()
    cdf = torch.cumulative_trapezoid(density, grid)
    assert float(cdf[-1]) == pytest.approx(1, abs=0.003)
    assert np.mean((chain.sample([400]) < grid[700]).numpy()) == pytest.approx(float(cdf[699]), abs=0.07)


def test_units_change_only_the_jacobian():
    x = readings(60)
    torch.testing.assert_close(run(RRNADE(2), 1e6 * x + 3)[0][8:] + 2 * np.log(1e6), run(RRNADE(2), x)[0][8:])


@pytest.mark.parametrize("parallel", [False, True])
@pytest.mark.parametrize("form", [{}, {"inputs": 1}, {"classes": 3}])
def test_predictive_draws_checks_and_paths(parallel, form):
    model, given = RRNADE(2, **form), {"inputs": torch.randn(6, 1)} if "inputs" in form else {}
    site, shape = ("probabilities", (3, 6, 3)) if "classes" in form else ("x", (3, 6, 2))
    checks = Predictive(poutine.uncondition(model), num_samples=3, parallel=parallel)(
        torch.randn(6, 2), **given
    )
    paths = Predictive(model, num_samples=3, parallel=parallel)(rows=6, **given)["x"]
    assert checks[site].squeeze().shape == shape and paths.squeeze().shape == (3, 6, 2)
    assert len(paths.unique()) == paths.numel()


def test_plain_svi_fits_it_in_single_precision():
    torch.set_default_dtype(torch.float32)
    model, x = RRNADE(2), readings(24)
    guide = AutoNormal(model, init_scale=0.01, init_loc_fn=pyro.infer.autoguide.init_to_mean)
    svi = SVI(model, guide, pyro.optim.Adam({"lr": 0.05}), Trace_ELBO(2, vectorize_particles=True))
    losses = [svi.step(x) for _ in range(10)]
    assert losses[-1] < losses[0]


@pytest.fixture(scope="module")
def learned():
    stream = StreamingSVI(RRNADE(2))
    played(stream, readings(1920)[:1600])
    return pickle.dumps(stream)


def test_a_stream_comes_near_the_truth_and_its_intervals_cover(learned):
    stream, x = pickle.loads(learned), readings(1920)[1600:]
    assert stream.log_predictive(x) / len(x) > TRUTH - 0.3
    low, high = np.quantile(stream.predict(x, draws=200)["x"], [0.05, 0.95], axis=0)
    assert 0.86 < np.mean((low < x) & (x < high)) < 0.95
    paths = stream.predict(rows=20, draws=100)["x"]
    assert np.median(paths[:, -1], axis=0) == pytest.approx([1000, 1], rel=0.03)


@pytest.mark.parametrize("harm", ["zeros", "stuck", "missing", "wild"])
def test_no_harm_lasts(learned, harm):
    stream, x = pickle.loads(learned), readings(2880)[1600:]
    if harm == "wild":
        x[[5, 300], [0, 1]] = 1e9, -1e12
    else:
        x[:640] = {"zeros": 0, "stuck": x[0], "missing": np.nan}[harm]
    assert played(stream, x)[-12:].mean() > TRUTH - 0.4


def test_repeats_earn_no_more_than_the_grid_allows():
    x = np.append(RNG(0).integers(10, size=64), np.full(640, 4.0))[:, None]
    assert -0.2 < played(StreamingSVI(RRNADE(1)), x)[-1] < -np.log(0.4 * np.sqrt(2 * np.pi))


def test_inputs_are_conditioned_on():
    u = RNG(0).normal(50, 10, (960, 1))
    stream, x = StreamingSVI(RRNADE(1, inputs=1)), 3 * u + RNG(1).normal(0, 3, u.shape)
    assert played(stream, x, inputs=u)[-8:].mean() > -np.log(3 * np.sqrt(2 * np.pi * np.e)) - 0.5
    paths = stream.predict(rows=3, inputs=[[40.0], [60.0], [50.0]], draws=100)["x"]
    assert np.median(paths, axis=0)[:, 0] == pytest.approx([120, 180, 150], abs=6)


def test_classes_are_told_apart_by_bayes_rule():
    y = RNG(0).integers(3, size=992)
    x = RNG(1).normal(size=(len(y), 2)) * 10 + np.array([[100, 0], [130, 0], [100, 30]])[y]
    stream, labels = StreamingSVI(RRNADE(2, classes=3)), np.where(np.arange(len(y)) % 9, y, np.nan)
    assert played(stream, x[:960], labels=labels)[-8:].mean() > -0.45
    chances = stream.predict(x[960:], draws=50)["probabilities"].mean(axis=0)
    assert chances.sum(axis=1) == pytest.approx(1) and np.mean(chances.argmax(axis=1) == y[960:]) > 0.75
    assert stream.predict(rows=4, draws=5)["labels"].shape == (5, 4)


@pytest.mark.parametrize(
    ("form", "keywords", "message"),
    [
        ({}, {"x": [[1.0, np.inf]]}, "row 0, column 1 of x is infinite"),
        ({}, {"x": np.ones((3, 3))}, r"shape \[T, 2\]"),
        ({}, {"x": np.ones((3, 2)), "inputs": np.ones((3, 1))}, "inputs=0"),
        ({}, {"x": np.ones((3, 2)), "labels": [0, 1, 0]}, "classes="),
        ({"inputs": 1}, {"x": np.ones((3, 2)), "inputs": np.ones((2, 1))}, "3 rows, not 2"),
        ({"classes": 2}, {"x": np.ones((3, 2)), "labels": [0, 2, 0]}, "row 1 has the label 2"),
        ({"classes": 2}, {"x": np.ones((3, 2)), "labels": [0, 1]}, r"shape \[3\]"),
    ],
)
def test_a_wrong_batch_is_refused_and_changes_nothing(form, keywords, message):
    good = {"x": readings(8)} | {
        "inputs": {"inputs": np.ones((8, 1))},
        "classes": {"labels": np.ones(8)},
    }.get(next(iter(form), ""), {})
    stream = StreamingSVI(RRNADE(2, **form))
    stream.update(**good)
    before = stream.log_predictive(**good)
    with pytest.raises(InputError, match=message):
        stream.update(**keywords)
    assert stream.log_predictive(**good) == before


@pytest.mark.parametrize("trainer", [StreamingSVI, WindowedTrainer])
def test_a_stream_resumes_exactly_and_feeds_arviz_and_pyro(trainer, tmp_path):
    stream, x = trainer(RRNADE(2)), readings(96)
    played(stream, x[:64])
    stream.save(tmp_path / "stream")
    twin = load(tmp_path / "stream", model=RRNADE(2))
    assert type(twin) is trainer and played(stream, x[64:], 16).tolist() == played(twin, x[64:], 16).tolist()
    data = stream.to_arviz(20, batch=x[80:])
    assert data.posterior["linear"].dims[2:] == ("column", "regressor")
    assert data.log_likelihood["x"].shape[2:] == (16,)
    assert (
        Predictive(stream.power_prior(1)(RRNADE(2)), guide=stream.guide, num_samples=2)(x[80:])["x"].shape[0]
        == 2
    )


def test_the_windowed_trainer_learns_point_estimates():
    trainer = WindowedTrainer(RRNADE(2))
    scores = played(trainer, readings(1600))
    assert (
        scores[-10:].mean() > scores[2:6].mean() + 1
        and np.ptp(trainer.posterior(3)["linear"], axis=0).max() == 0
    )


def test_a_stream_of_the_published_form_opens_with_the_plain_call(tmp_path):
    stream, x = StreamingSVI(RRNADE(1, hidden=1, published=True), covariance="full", steps=3), np.ones((4, 1))
    stream.update(x)
    stream.save(tmp_path / "stream")
    assert load(tmp_path / "stream", model=RRNADE(1, hidden=1)).log_predictive(x) == stream.log_predictive(x)
