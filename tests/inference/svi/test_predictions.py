"""`predict`, deterministic sites, and the groups for ArviZ's predictive checks."""

import pickle
import warnings

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.contrib.autoname import scope
from scipy import stats

from bayes_rrnade import RRNADE, InputError, StreamingSVI, load

RNG = np.random.default_rng(0)
X = RNG.normal(size=40)
Y = 2 * X + RNG.normal(scale=0.5, size=40)


def line(x, y=None):
    slope = pyro.sample("slope", dist.Normal(0.0, 5.0))
    pyro.deterministic("twice", 2 * slope)
    with pyro.plate("rows", len(x)):
        pyro.sample("y", dist.Normal(pyro.deterministic("mean", slope * x, event_dim=0), 0.5), obs=y)


def grouped(group, y, groups):
    centre = pyro.sample("centre", dist.Normal(0.0, 10.0))
    with pyro.plate("groups", groups):
        level = pyro.sample("level", dist.Normal(centre, 1.0))
        pyro.deterministic("effect", level - centre, event_dim=0)
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(level[group], 0.1), obs=y)


def fed(model, *batch):
    (stream := StreamingSVI(model, "none")).update(*batch)
    return stream


@pytest.mark.parametrize("placeholder", [np.zeros(2), np.full(2, np.nan), None])
def test_predictions_are_the_closed_form(placeholder):
    precision, new = 1 / 25 + 4 * X @ X, np.array([1.0, 20.0])
    drawn = fed(line, X, Y).predict(new, placeholder, draws=4000)
    assert set(drawn) == {"slope", "twice", "mean", "y"}
    assert drawn["y"].mean(0) == pytest.approx(new * (4 * X @ Y) / precision, abs=0.05)
    assert drawn["y"].std(0) == pytest.approx(np.sqrt(0.25 + new**2 / precision), rel=0.05)
    np.testing.assert_allclose(drawn["mean"], np.outer(drawn["slope"], new))


def test_predictions_are_seeded_and_change_nothing():
    stream = fed(line, X, Y)
    before, state = pickle.dumps(stream), torch.get_rng_state()
    one, same, other = (stream.predict(X, draws=5, seed=seed) for seed in (1, 1, 2))
    assert (one["y"] == same["y"]).all() and (one["y"] != other["y"]).all()
    np.testing.assert_allclose(one["slope"], stream.posterior(5, seed=1)["slope"])
    assert pickle.dumps(stream) == before and torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "fn",
    [
        dist.Normal(1.0, 2.0),
        dist.Gamma(2.0, 1.0),
        dist.Beta(2.0, 3.0),
        dist.StudentT(9.0),
        dist.Exponential(2.0),
        dist.Poisson(3.0),
        dist.Bernoulli(0.3),
        dist.Binomial(9, 0.3),
        dist.Geometric(0.4),
    ],
    ids=lambda fn: type(fn).__name__,
)
def test_the_prior_predictive_draws_latent_and_observed_sites_anew_each_time(fn):
    def model(y):
        with pyro.plate("rows", 4):
            pyro.sample("z", fn)
            pyro.sample("y", fn, obs=y)

    for values in StreamingSVI(model).predict(np.full(4, -7.5), draws=400).values():
        assert values.std(0).mean() == pytest.approx(float(fn.stddev), rel=0.15)
        assert values.mean() == pytest.approx(float(fn.mean), abs=0.1 * float(fn.stddev))


def test_a_model_that_branches_is_looped_and_a_parameter_stays_at_its_estimate():
    def model(y):
        level, shift = pyro.sample("level", dist.Normal(0.0, 0.1)), pyro.param("shift", torch.tensor(0.0))
        with pyro.plate("rows", len(y)):
            pyro.sample("y", dist.Normal(shift + (level if level > -9 else 0), 1.0), obs=y)

    drawn = fed(model, X + 4).predict(np.zeros(30), draws=50)
    assert np.ptp(drawn["shift"]) == 0 and drawn["y"].mean() == pytest.approx(4 + X.mean(), abs=0.2)


def test_new_groups_follow_the_hyperparameters_and_derived_sites_keep_all_groups():
    group = np.arange(30) % 3
    stream = fed(grouped, group, 5.0 + group, 3)
    drawn = stream.predict(np.arange(4), np.zeros(4), 4)
    assert drawn["y"].mean(0) == pytest.approx([5, 6, 7, 6], abs=0.15)
    assert drawn["effect"][:, 3].std() == pytest.approx(1, abs=0.1)
    stream.update(np.zeros(5, int), np.full(5, 5.0), 1)
    assert stream.to_arviz(10).posterior["effect"].sizes["groups"] == 3


def test_bad_arguments_are_refused():
    stream = fed(line, X, Y)
    with pytest.raises(InputError, match="'y'.*placeholder"):
        stream.predict(X, Y[:, None])
    with pytest.raises(InputError, match="cannot be drawn"):
        stream.predict(X, Y[:7])
    with pytest.raises(InputError, match="first update"):
        StreamingSVI(line).to_arviz(batch=(X, Y))


def test_rrnade_checks_and_continues_from_its_state():
    stream = fed(RRNADE(columns=1, hidden=2), X[:8, None])
    checks, paths = stream.predict(X[:5, None], draws=2000)["x"], stream.predict(rows=6, draws=2000)["x"]
    assert checks.shape == (2000, 5, 1) and paths.shape == (2000, 6, 1)
    assert stats.ks_2samp(checks[:, 0, 0], paths[:, 0, 0]).pvalue > 0.001


def test_derived_sites_outlast_a_restart_and_the_callers_arrays(tmp_path):
    x = torch.tensor(X)
    stream = fed(line, x, Y)
    x.fill_(np.nan)
    stream.save(tmp_path / "stream")
    for twin in (stream, load(tmp_path / "stream", model=line), pickle.loads(pickle.dumps(stream))):
        drawn = twin.posterior(7)
        assert set(drawn) == {"slope", "twice"}
        np.testing.assert_allclose(drawn["twice"], 2 * stream.posterior(7)["slope"])


def test_a_batch_that_cannot_be_kept_gets_a_warning():
    with pytest.warns(UserWarning, match="'twice'"):
        stream = fed(lambda rows: line(**rows), {"x": torch.tensor(X), "y": torch.tensor(Y)})
    assert set(stream.posterior(1)) == {"slope"}


def test_predictive_checks_share_the_posteriors_draws_under_scoped_names():
    stream = fed(scope(line, prefix="shop"), X, Y)
    data = stream.to_arviz(400, batch=(X, Y))
    slope = data.posterior["shop.slope"].values
    np.testing.assert_array_equal(slope, stream.to_arviz(400).posterior["shop.slope"])
    np.testing.assert_allclose(data.log_likelihood["shop.y"], stats.norm.logpdf(Y, slope[..., None] * X, 0.5))
    np.testing.assert_array_equal(data.observed_data["shop.y"], Y)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import arviz as az
        import matplotlib.pyplot as plt

        assert 0.5 < getattr(az.loo(data), "p_loo" if az.__version__ < "1" else "p") < 2
        plt.switch_backend("agg")
        (az.plot_ppc if az.__version__ < "1" else az.plot_ppc_dist)(data)
        plt.close("all")


def test_obs_mask_keeps_the_users_name():
    def model(y):
        level = pyro.sample("level", dist.Normal(0.0, 5.0))
        with pyro.plate("rows", len(y)):
            pyro.sample("y", dist.Normal(level, 1.0), obs=y, obs_mask=y.isfinite())

    y = np.where(np.arange(40) % 4, X, np.nan)
    stream = fed(model, y)
    drawn, data = stream.predict(y), stream.to_arviz(10, batch=y)
    assert set(drawn) == {"level", "y"} and drawn["y"].std(0) == pytest.approx(1, abs=0.12)
    np.testing.assert_array_equal(data.observed_data["y"], y)
    np.testing.assert_array_equal(data.log_likelihood["y"][0, 0] == 0, np.isnan(y))


@pytest.mark.parametrize("discrete", [False, True])
def test_the_log_likelihood_integrates_locals_out(discrete):
    def model(y):
        level = pyro.sample("level", dist.Normal(0.0, 5.0))
        with pyro.plate("rows", len(y)):
            z = pyro.sample("z", dist.Bernoulli(0.5) if discrete else dist.Normal(0.0, 1.0))
            pyro.sample("y", dist.Normal(level + z, 1.0), obs=y)

    data = fed(model, Y).to_arviz(100, batch={"y": Y})
    gap = Y - data.posterior["level"].values[..., None]
    exact = (
        (stats.norm.pdf(gap) + stats.norm.pdf(gap - 1)) / 2 if discrete else stats.norm.pdf(gap, 0, 2**0.5)
    )
    assert np.abs(data.log_likelihood["y"].values - np.log(exact)).mean() < (1e-9 if discrete else 0.06)
