"""A stream's guide and power prior under `pyro.infer`, in single precision, against closed forms."""

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoMultivariateNormal
from scipy import stats

from bayes_rrnade import InputError, StreamingSVI, carried

RNG = np.random.default_rng(0)
X = RNG.normal(2, 1, size=(2, 20))
Y = 1 + X + RNG.normal(size=X.shape)
DESIGN = np.stack([np.ones_like(X), X], axis=-1)


@pytest.fixture(autouse=True)
def own_store():
    with pyro.get_param_store().scope(), torch.random.fork_rng():
        torch.manual_seed(0)
        yield


def single(*arrays):
    return [torch.tensor(array, dtype=torch.float32) for array in arrays]


def line(x, y=None):
    """Linear in the logarithm of `gain`, which is positive."""
    gain, slope = pyro.sample("gain", dist.LogNormal(0.0, 1.0)), pyro.sample("slope", dist.Normal(0.0, 1.0))
    with pyro.plate("rows", len(x), dim=-1):
        pyro.sample("y", dist.Normal(gain.log() + slope * x, 1.0), obs=y)


def fed(model=line, batch=(X[0], Y[0]), **settings):
    (stream := StreamingSVI(model, "none", **settings)).update(*batch)
    return stream


def exact(*weights):
    covariance = np.linalg.inv(np.eye(2) + sum(w * a.T @ a for w, a in zip(weights, DESIGN, strict=False)))
    return covariance @ sum(w * a.T @ y for w, a, y in zip(weights, DESIGN, Y, strict=False)), covariance


def assert_drawn_from(drawn, mean, covariance, tolerance):
    assert drawn["gain"].dtype == torch.float32
    free = np.stack([drawn["gain"].log().ravel(), drawn["slope"].ravel()], axis=1)
    white = (free - mean) @ np.linalg.cholesky(np.linalg.inv(covariance))
    assert white.mean(0) == pytest.approx(0, abs=tolerance)
    assert np.cov(white.T) == pytest.approx(np.eye(2), abs=tolerance)


@pytest.mark.parametrize("parallel", [False, True])
def test_predictive_draws_from_the_guide_and_from_the_power_prior(parallel):
    stream, options = fed(), {"num_samples": 400, "parallel": parallel}
    assert_drawn_from(Predictive(line, guide=stream.guide, **options)(*single(X[1])), *exact(1), 0.2)
    assert_drawn_from(Predictive(stream.power_prior(0.2)(line), **options)(*single(X[1])), *exact(0.2), 0.2)


@pytest.mark.parametrize("covariance", ["full", "low-rank"])
@pytest.mark.parametrize("particles", [1, 5])
def test_the_elbo_of_the_next_posterior_under_the_power_prior_is_the_evidence(covariance, particles):
    stream = fed(covariance=covariance)
    faded, (mean, spread) = stream.power_prior(1)(line), exact(1)
    stream.update(X[1], Y[1])
    evidence = stats.multivariate_normal.logpdf(
        Y[1], DESIGN[1] @ mean, np.eye(20) + DESIGN[1] @ spread @ DESIGN[1].T
    )
    svi = SVI(faded, stream.guide, pyro.optim.Adam({}), Trace_ELBO(particles, vectorize_particles=True))
    assert -svi.step(*single(X[1], Y[1])) == pytest.approx(evidence, abs=0.02)


def test_plain_svi_under_the_power_prior_finds_the_closed_form():
    faded = fed().power_prior(0.5)(line)
    guide = AutoMultivariateNormal(faded)
    elbo = Trace_ELBO(64, vectorize_particles=True, max_plate_nesting=1)
    svi = SVI(faded, guide, pyro.optim.ClippedAdam({"lr": 0.1, "lrd": 0.99}), elbo)
    for _ in range(300):
        svi.step(*single(X[1], Y[1]))
    drawn = Predictive(guide, num_samples=2000, parallel=True)(*single(X[1], Y[1]))
    assert_drawn_from(drawn, *exact(0.5, 1), 0.2)


@pytest.mark.parametrize("groups", [2, 3, 5])
def test_a_plate_may_show_fewer_groups_or_more(groups):
    def model(group, y, groups):
        shares = pyro.sample("shares", dist.LogNormal(torch.zeros(3), 1.0).to_event(1))
        with pyro.plate("groups", groups):
            level = pyro.sample("level", dist.Normal(0.0, 3.0))
        with pyro.plate("rows", len(y)):
            pyro.sample("group", dist.Categorical(shares), obs=group)
            pyro.sample("y", dist.Normal(level[group], 1.0), obs=y)

    group = np.arange(60) % 3
    stream = fed(model, (group, 1.0 * group, 3))
    batch = torch.zeros(1, dtype=torch.long), torch.zeros(1), groups
    drawn = Predictive(model, guide=stream.guide, num_samples=200)(*batch)
    assert drawn["level"].std(0).numpy() == pytest.approx([0.223, 0.223, 0.223, 3, 3][:groups], rel=0.2)
    # Under its own posterior as the prior, all that is left of the bound is the row's likelihood.
    loss = Trace_ELBO(100).loss(stream.power_prior(1)(model), stream.guide, *batch)
    assert loss == pytest.approx(np.log(3 * np.sqrt(2 * np.pi)) + 0.04, abs=0.1)


def test_a_simplex_is_drawn_and_scored_in_its_support():
    def model(y):
        shares = pyro.sample("shares", dist.Dirichlet(torch.ones(3)))
        with pyro.plate("rows", len(y)):
            pyro.sample("y", dist.Categorical(shares), obs=y)

    y, truth = (
        torch.arange(3).repeat_interleave(torch.tensor([39, 19, 9])),
        dist.Dirichlet(torch.tensor([40.0, 20, 10])),
    )
    stream = fed(model, (y,))
    drawn = Predictive(model, guide=stream.guide, num_samples=400, parallel=True)(y)["shares"].reshape(-1, 3)
    assert drawn.mean(0).numpy() == pytest.approx(truth.mean.numpy(), abs=0.015)
    evidence = truth.concentration.lgamma().sum() - torch.tensor(70.0).lgamma() + np.log(2)
    assert -Trace_ELBO(30).loss(model, stream.guide, y) == pytest.approx(float(evidence), abs=0.15)


def test_the_handler_gives_the_carried_state():
    def counting(x, y):
        line(x, y)
        pyro.deterministic("count", carried("count", torch.zeros(())) + len(x))

    faded = fed(counting).power_prior(1)(counting)
    assert Predictive(faded, num_samples=1)(*single(X[1], Y[1]))["count"].item() == 40


def test_what_cannot_be_done_is_refused():
    with pytest.raises(InputError, match="rho"):
        fed().power_prior(1.5)
    stream = fed(lambda x, y: line(x + pyro.param("shift", torch.tensor(0.0)), y))
    with pytest.raises(InputError, match="'shift'"):
        stream.guide(*single(X[0], Y[0]))
