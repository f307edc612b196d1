"""Learned forgetting on RRNADE as published, which averages networks of several memories."""

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator, Regressor
from bayes_rrnade.checkpoint import estimators1
from bayes_rrnade.engine import density
from bayes_rrnade.kernels.density.averaging import SWITCH
from bayes_rrnade.kernels.network.rivals import RHOS
from experiments.drifts import drifting, noise


def scores(frame, forgetting="learned", **settings):
    model = DensityEstimator(forgetting, published=True, **settings)
    return model.run(frame, intervals=False).rows["log_density"].to_numpy()


def turning(rows=4000):
    """Each value follows the last, by a factor that turns too slowly for one block to show it."""
    x = np.random.default_rng(0).standard_normal((rows, 4))
    for i in range(1, rows):
        x[i] += 0.9 * np.cos(i / 100) * x[i - 1]
    return pd.DataFrame(x)


@pytest.mark.parametrize("settings", [{}, {"cell": "lstm", "window": 3, "likelihood_length": 2}])
def test_it_is_the_switching_average_of_the_models_run_alone(settings, monkeypatch):
    frame = drifting("gradual", 0, 1200, 3)
    frame = frame.mask((np.random.default_rng(0).random(frame.shape) < 0.05) & (frame.index > 20)[:, None])
    frame = frame.dropna(how="all")
    together = scores(frame, **settings)
    monkeypatch.setattr(density, "RHOS", ())
    alone = np.column_stack([scores(frame, policy, **settings) for policy in ("learned", *RHOS)])
    shares, expected = np.full(alone.shape[1], 1 / alone.shape[1]), []
    for row in np.exp(alone):
        expected.append(np.log(shares @ row))
        shares = (1 - SWITCH) * shares * row / (shares @ row) + SWITCH / len(shares)
    assert np.ptp(alone[100:], axis=1).mean() > 0.1
    np.testing.assert_allclose(together, expected, atol=1e-6)


@pytest.mark.parametrize("frame", [turning(), noise(0, 4000, 4)], ids=["turning", "steady"])
def test_it_keeps_up_with_fixed_rates_that_it_does_not_hold(frame):
    fixed = [scores(frame, rho)[100:].mean() for rho in (0.9999, 0.998, 0.995, 0.985)]
    assert max(fixed) - min(fixed) > 0.02
    assert scores(frame)[100:].mean() > max(fixed) - 0.005


def test_the_reported_memory_is_that_which_predicts_best():
    memories = []
    for frame in (noise(0, 4000, 4), noise(0, 4000, 4).cumsum()):
        table = DensityEstimator(published=True).run(frame, intervals=False).forgetting
        assert (table["lower"] <= table["mean"]).all() and (table["mean"] <= table["upper"]).all()
        memories.append(table[table["row"] > 1000]["memory"].median())
    assert memories[0] > 3 * memories[1]


def test_a_model_stored_without_rivals_hands_them_what_it_learned(monkeypatch):
    frame = drifting("stationary", 0, 1100, 3)
    rows, y = frame.drop(columns="x2").to_dict("records"), frame["x2"]
    with monkeypatch.context() as patch:
        patch.setattr(density, "RHOS", ())
        old = Regressor(published=True)
        old.run(rows[:1000], y[:1000], delay=5)
        saved = old._to_checkpoint()
    arrays = saved.arrays | estimators1.rivals(saved.arrays) | {"rivals.shares": np.full(6, 1 / 6)}
    new = Regressor._from_checkpoint(saved._replace(arrays=arrays))
    then, now = (m.run(rows[1000:], y[1000:], delay=5).rows["log_density"].to_numpy() for m in (old, new))
    assert now[0] == pytest.approx(then[0]) and now[-20] != then[-20]
    assert np.nanmean(now) > np.nanmean(then) - 0.02
