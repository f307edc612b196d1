"""Forgetting on rows that drift, and that the model does not quite fit."""

import pickle

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
from scipy.signal import lfilter

from bayes_rrnade import StreamingSVI
from experiments.forgetting import models, play, tasks
from tests.inference.svi.streams import level_and_noise, observe, streamed


def wandering(rows, seed=0):
    """A level and a noise that both change slowly, with residuals that miss together."""
    rng, time = np.random.default_rng(seed), np.arange(rows)
    noise = lfilter([0.4], [1, -0.9], rng.normal(size=rows)) * (0.5 + 4 * time / rows)
    return 25 + 10 * np.cos(time / 900) + noise


@pytest.mark.parametrize(("rho", "rows"), [(0.999, 3200), (0.9999, 3200), (1, 9600)])
def test_a_fixed_rho_gives_the_level_and_the_noise_of_the_weighted_rows(rho, rows):
    y = wandering(rows)
    weights = rho ** (32 * (np.arange(rows)[::-1] // 32))
    mean = np.average(y, weights=weights)
    spread = np.average((y - mean) ** 2, weights=weights) ** 0.5
    drawn = streamed(level_and_noise, rho, 32, y).posterior()
    assert drawn["level"].mean() == pytest.approx(mean, abs=spread / weights.sum() ** 0.5)
    assert drawn["level"].std() == pytest.approx(spread / weights.sum() ** 0.5, rel=0.1)
    assert drawn["noise"].mean() == pytest.approx(spread, rel=0.02)


def test_the_rows_that_are_kept_stay_within_a_bound():
    stream, sizes = StreamingSVI(level_and_noise, "none"), []
    for batch in wandering(40_000).reshape(-1, 500):
        stream.update(batch)
        sizes.append(stream._learned.replay.rows)
    assert max(sizes) < 2048 + 500


def test_a_stream_that_has_thinned_its_rows_resumes_exactly():
    y = wandering(3500).reshape(-1, 250)
    stream = streamed(level_and_noise, "learned", 250, y[:10].ravel())
    twin = pickle.loads(pickle.dumps(stream))
    for batch in y[10:]:
        assert stream.update(batch).rho == twin.update(batch).rho
    assert stream.log_predictive(y[0]) == twin.log_predictive(y[0])


@pytest.mark.parametrize("batch", [4, 32])
def test_learned_keeps_up_with_the_best_fixed_rho_where_rows_miss_together(batch):
    rng, rows = np.random.default_rng(0), 320 + 40 * batch
    x = np.column_stack([lfilter([0.3], [1, -0.95], rng.normal(size=rows)), np.ones(rows)])
    odds = 2 * x[:, 0] + lfilter([1], [1, -0.7], rng.normal(size=rows))
    task = tasks.Task(models.logistic, x, 1.0 * (odds > 0))
    learned, *fixed = (play.pyro_model(task, rho, batch, rows).score for rho in ("learned", 1, 0.99, 0.9))
    assert learned > max(fixed) - 0.015


def test_learned_leads_where_the_weights_jump():
    task = tasks.TASKS["abrupt"](None)
    learned, *fixed = (play.pyro_model(task, rho, 32, 2000).score for rho in ("learned", 0.99, 0.97))
    assert learned > max(fixed) + 0.05


@pytest.mark.parametrize("before", [128, 1280])
@pytest.mark.parametrize("jump", [3, 10, 40])
def test_a_jump_is_followed_from_the_next_batch_on(before, jump):
    y = np.random.default_rng(0).normal(0, 0.3, before + 96) + np.repeat([0, jump], [before, 96])
    stream = streamed(level_and_noise, "learned", 32, y[: before + 32])
    for batch in y[-64:].reshape(2, 32):
        assert stream.log_predictive(batch) / 32 > -0.6  # The truth scores -0.21.
        stream.update(batch)


def test_on_still_rows_it_is_hardly_wider_than_with_no_forgetting():
    _, x, y = tasks.TASKS["still"](None)
    learned, none = (
        streamed(models.linear, how, 32, x[:3200], y[:3200]).posterior() for how in ("learned", 1)
    )
    for site in none:
        assert (learned[site].std(axis=0) < 1.25 * none[site].std(axis=0)).all()


def test_each_site_has_its_own_rho():
    def model(x, y):
        level, slope = (pyro.sample(name, dist.Normal(0.0, 5.0)) for name in ("level", "slope"))
        observe(dist.Normal(level + slope * x, 1.0), y)

    rng = np.random.default_rng(0)
    x, walk = rng.normal(size=3200), rng.normal(0, 0.03, 3200).cumsum()
    table = streamed(model, "learned", 32, x, walk + 2 * x + rng.normal(size=3200)).forgetting
    lost = 1 - table[table["row"] > 1600].groupby("part")["mean"].median()
    assert lost["level"] > 3 * lost["slope"]


@pytest.mark.parametrize("forgetting", ["learned", 0.93])
def test_an_interval_for_the_next_batch_allows_for_drift(forgetting):
    def model(y):
        observe(dist.Normal(pyro.sample("level", dist.Normal(0.0, 10.0)), 1.0), y)

    rng, stream, inside = np.random.default_rng(1), StreamingSVI(model, forgetting), []
    for y in rng.normal(0, 0.5, (200, 1)).cumsum(axis=0) + rng.normal(size=(200, 32)):
        low, high = np.quantile(stream.predict(y, draws=400)["y"].mean(axis=1), [0.05, 0.95])
        inside.append(low < y.mean() < high)
        stream.update(y)
    assert 0.8 < np.mean(inside[20:]) < 0.97
