import copy
import pickle
import random

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro.infer import TraceMeanField_ELBO
from scipy import stats

from bayes_rrnade import CheckpointError, InputError, StreamingSVI, load
from bayes_rrnade.inference.forgetting import PVB
from bayes_rrnade.inference.svi import fit_batch


def level(x):
    mean = pyro.sample("mean", dist.Normal(1.0, 3.0))
    with pyro.plate("rows", len(x)):
        pyro.sample("x", dist.Normal(mean, 2.0), obs=x)


def spread(x):
    mean = pyro.sample("mean", dist.Normal(0.0, 100.0))
    scale = pyro.sample("scale", dist.HalfCauchy(5.0))
    with pyro.plate("rows", len(x)):
        pyro.sample("x", dist.Normal(mean, scale), obs=x)


def noisy(x):
    mean = pyro.sample("mean", dist.Normal(0.0, 10.0))
    scale = pyro.sample("scale", dist.Gamma(2.0, 1.0))
    with pyro.plate("rows", len(x)):
        z = pyro.sample("z", dist.Normal(mean, scale))
        pyro.sample("x", dist.Normal(z, 1.0), obs=x)


def logistic(x, y):
    w = pyro.sample("w", dist.Normal(0.0, 2.0).expand([3]).to_event(1))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Bernoulli(logits=x @ w), obs=y)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def fed(model, batches, forgetting="none", **settings):
    stream = StreamingSVI(model, forgetting, **settings)
    for batch in batches:
        stream.update(*batch if isinstance(batch, tuple) else (batch,))
    return stream


def moments(stream, site):
    draws = stream.posterior()[site]
    return draws.mean(axis=0), draws.std(axis=0)


@pytest.mark.parametrize("rho", [1, 0.98, 0])
def test_reaches_the_exponentially_weighted_posterior(rho):
    batches = [2 * normal(size, seed=i) + i for i, size in enumerate([5, 40, 1, 17, 30, 8])]
    sizes = np.array([len(batch) for batch in batches])
    weights = float(rho) ** (sizes.sum() - sizes.cumsum())
    precision = 1 / 9 + weights @ sizes / 4
    mean = (1 / 9 + weights @ [batch.sum() for batch in batches] / 4) / precision
    stream, x = fed(level, batches, rho), np.array([4.0, -1.0, 7.0])
    assert moments(stream, "mean") == pytest.approx((mean, precision**-0.5), rel=1e-3)
    kept, lost = rho**3 * precision, (1 - rho**3) / 9  # The prior of the next update.
    ahead = (kept * mean + lost) / (kept + lost)
    expected = stats.norm(ahead, np.sqrt(4 + 1 / (kept + lost))).logpdf(x).sum()
    assert stream.log_predictive(x) == pytest.approx(expected, abs=0.05)


def test_pvb_counts_a_batch_as_its_population():
    x = normal(10) + 3
    precision = 1 / 9 + 0.1 * 1000 / 4
    expected = (1 / 9 + 0.1 * 1000 * x.mean() / 4) / precision, precision**-0.5
    assert moments(fed(level, [x], PVB(0.1, 1000)), "mean") == pytest.approx(expected, rel=1e-3)


def test_recovers_a_positive_scale_far_from_its_prior():
    x = 500 + 0.3 * normal(20, 30)
    stream = fed(spread, x)
    assert moments(stream, "mean") == pytest.approx((x.mean(), x.std() / 600**0.5), rel=0.1)
    assert moments(stream, "scale") == pytest.approx((x.std(), x.std() / 1200**0.5), rel=0.1)
    assert moments(stream, "mean")[0] == pytest.approx(x.mean(), abs=0.01)


def test_per_row_latents_are_fitted_afresh_and_integrated_out():
    batches = [3 + 5**0.5 * normal(30 + i, seed=i) for i in range(20)]
    stream, x, everything = fed(noisy, batches), np.array([3.0, 0.0, 8.0]), np.concatenate(batches)
    assert stream.parts == ["mean", "scale"]
    assert moments(stream, "mean")[0] == pytest.approx(everything.mean(), abs=0.06)
    assert moments(stream, "scale")[0] == pytest.approx(np.sqrt(everything.var() - 1), abs=0.08)
    marginal = stats.norm(moments(stream, "mean")[0], np.hypot(moments(stream, "scale")[0], 1))
    assert stream.log_predictive(x) == pytest.approx(marginal.logpdf(x).sum(), abs=0.06)


def test_a_simplex_and_its_informative_prior_reach_the_dirichlet_posterior():
    def die(x):
        p = pyro.sample("p", dist.Dirichlet(torch.tensor([60.0, 5.0, 20.0])))
        with pyro.plate("rows", len(x)):
            pyro.sample("x", dist.Categorical(p), obs=x)

    x = np.random.default_rng(0).choice(3, (8, 25), p=[0.2, 0.3, 0.5])
    exact = stats.dirichlet(np.bincount(x.ravel()) + [60, 5, 20])
    mean, sd = moments(fed(die, x), "p")
    assert mean == pytest.approx(exact.mean(), abs=0.015)
    assert sd == pytest.approx(exact.var() ** 0.5, rel=0.15)


def test_a_hyperparameter_keeps_following_its_groups():
    def groups(x):
        centre = pyro.sample("centre", dist.Normal(0.0, 20.0))
        with pyro.plate("group", 4):
            means = pyro.sample("means", dist.Normal(centre, 1.0))
            with pyro.plate("rows", len(x)):
                pyro.sample("x", dist.Normal(means, 1.0), obs=x)

    x = normal(12, 20, 4) + np.arange(4) + np.repeat([10, -10], 6)[:, None, None]
    stream = fed(groups, x, "learned")
    assert moments(stream, "means")[0] == pytest.approx(np.arange(4) - 10, abs=0.4)
    assert moments(stream, "centre") == pytest.approx((-8.5, 0.5), abs=0.2)


def test_missing_values_can_be_masked():
    def gappy(x):
        mean = pyro.sample("mean", dist.Normal(1.0, 3.0))
        with pyro.plate("rows", len(x)):
            pyro.sample("x", dist.Normal(mean, 2.0), obs=x.nan_to_num(), obs_mask=x.isfinite())

    x = normal(30) + 5
    stream = fed(gappy, [np.append(x, np.nan)])
    assert moments(stream, "mean")[0] == pytest.approx(moments(fed(level, [x]), "mean")[0], abs=0.02)
    assert stream.log_predictive(np.full(3, np.nan)) == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("forgetting", ["hpp", "mhpp", "learned"])
def test_rho_stays_high_until_a_jump(forgetting):
    x = 2 * normal(16, 100) + np.repeat([5, -4], [14, 2])[:, None]
    stream = fed(level, x, forgetting)
    rho = stream.forgetting["mean"].to_numpy() ** 100
    assert rho[4:14].min() > 0.6 and rho[14] < 0.05
    assert stream.forgetting["row"].tolist() == list(range(99, 1600, 100))
    assert moments(stream, "mean")[0] == pytest.approx(-4, abs=0.4)


def test_learned_forgets_the_mean_and_keeps_the_scale():
    stream = fed(spread, normal(21, 32) + np.repeat([0, 8], [20, 1])[:, None], "learned")
    rho = stream.forgetting.tail(2).set_index("part")["mean"] ** 32
    assert rho["mean"] < 0.02 and rho["scale"] > 0.9
    assert moments(stream, "scale")[0] == pytest.approx(1, abs=0.1)


def test_learned_follows_slow_drift_as_well_as_the_best_fixed_rho():
    truth = np.cumsum(0.1 * normal(150, seed=1))
    x = truth[:, None] + 2 * normal(150, 32)
    stream, errors = StreamingSVI(level), []
    for batch, true in zip(x, truth, strict=True):
        stream.update(batch)
        errors.append(moments(stream, "mean")[0] - true)

    def exact(rho):
        weights = np.tril(rho ** np.abs(np.subtract.outer(range(150), range(150))))
        return np.mean((weights @ x.mean(axis=1) / weights.sum(axis=1) - truth) ** 2)

    assert np.mean(np.square(errors)) < min(1.3 * min(map(exact, np.linspace(0, 1, 21))), exact(1.0) / 3)


def test_single_heavy_tailed_rows_are_not_taken_for_changes():
    def robust(x):
        mean = pyro.sample("mean", dist.Normal(0.0, 10.0))
        pyro.sample("x", dist.StudentT(3.0, mean, 1.0), obs=x)

    stream = fed(robust, 2 + np.random.default_rng(0).standard_t(3, (80, 1)), "learned")
    assert stream.forgetting["memory"][40:].median() > 50
    assert moments(stream, "mean")[0] == pytest.approx(2, abs=0.4)


def correlated_labels():
    x = normal(60, 3) @ [[1, 0.8, 0], [0, 0.6, 0], [0, 0, 1]]
    y = x @ [1, -2, 0.5] + np.random.default_rng(1).logistic(size=60) > 0
    return torch.tensor(x).float(), torch.tensor(y).float()


def test_a_fit_is_the_optimum_of_pyros_own_elbo():
    x, y = correlated_labels()
    mean, precision = fit_batch(logistic, (x, y), {"w": (np.zeros(3), np.full(3, 0.25))}, 0, steps=50)["w"]
    loc, log_scale = torch.zeros(3, requires_grad=True), torch.zeros(3, requires_grad=True)

    def model():
        w = pyro.sample("w", dist.Normal(0.0, 2.0).expand([3]).to_event(1))
        pyro.sample("y", dist.Bernoulli(logits=w @ x.T).to_event(1), obs=y)

    def guide():
        pyro.sample("w", dist.Normal(loc, log_scale.exp()).to_event(1))

    def loss():
        optimiser.zero_grad()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            value = TraceMeanField_ELBO(4000, 0, vectorize_particles=True).differentiable_loss(model, guide)
        value.backward()
        return value

    optimiser = torch.optim.LBFGS([loc, log_scale], max_iter=25, line_search_fn="strong_wolfe")
    optimiser.step(loss)
    assert mean == pytest.approx(loc.detach().numpy(), abs=0.05)
    assert precision**-0.5 == pytest.approx(log_scale.detach().exp().numpy(), rel=0.06)


def test_curvature_is_right_after_three_steps_with_many_weights():
    x, y = torch.tensor(normal(32, 1500) / 40).float(), torch.tensor(normal(32, seed=1)).float()

    def wide(x, y):
        w = pyro.sample("w", dist.Normal(0.0, 1.0).expand([1500]).to_event(1))
        with pyro.plate("rows", len(y)):
            pyro.factor("y", -((y - x @ w) ** 2) / 2)

    fits = [
        fit_batch(wide, (x, y), {"w": (np.zeros(1500), np.ones(1500))}, s, steps=3)["w"] for s in (0, 0, 1)
    ]
    exact = torch.linalg.solve(x @ x.T + torch.eye(32), y) @ x
    assert fits[0].mean == pytest.approx(exact.numpy(), abs=0.01)
    assert 0.9 < (fits[0].precision - 1).sum() / (x**2).sum().item() < 1.45
    assert np.array_equal(fits[0].precision, fits[1].precision)
    assert not np.array_equal(fits[0].precision, fits[2].precision)


def test_a_model_that_cannot_be_vectorised_gets_the_same_answer():
    def branching(x):
        mean = pyro.sample("mean", dist.Normal(1.0, 3.0))
        for i in pyro.plate("rows", len(x)):
            pyro.sample(f"x{i}", dist.Normal(mean if mean > -99 else 0.0, 2.0), obs=x[i])

    x = normal(3, 4) + 3
    assert moments(fed(branching, x), "mean") == pytest.approx(moments(fed(level, x), "mean"), rel=1e-3)


def test_the_data_plate_can_be_named_and_keywords_reach_the_model():
    def transposed(*, x):
        with pyro.plate("column", 3, dim=-2):
            mean = pyro.sample("mean", dist.Normal(0.0, 5.0))
            with pyro.plate("time", x.shape[1], dim=-1):
                pyro.sample("x", dist.Normal(mean, 1.0), obs=x)

    stream = StreamingSVI(transposed, plate="time")
    assert stream.update(x=np.ones((3, 50)) * [[1], [2], [3]]).rows == 50
    assert moments(stream, "mean")[0].ravel() == pytest.approx([1, 2, 3], abs=0.01)


def global_state():
    return pickle.dumps(
        (
            torch.get_rng_state().numpy(),
            np.random.get_state(),
            random.getstate(),
            list(pyro.get_param_store()),
            torch.distributions.Distribution._validate_args,
            len(pyro.poutine.runtime._PYRO_STACK),
        )
    )


def test_streams_are_independent_of_each_other_of_reads_and_of_global_state():
    x = normal(3, 12) + 2
    alone = fed(noisy, x, "learned")
    first, second, before = StreamingSVI(noisy), StreamingSVI(noisy, seed=1), global_state()
    for batch in x:
        with torch.no_grad(), pyro.poutine.trace() as outer:
            first.log_predictive(batch), first.posterior(), first.forgetting
            second.update(-batch), first.update(batch)
        assert not outer.trace.nodes
    assert global_state() == before
    assert np.array_equal(first.posterior()["scale"], alone.posterior()["scale"])
    assert first.forgetting.equals(alone.forgetting)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda stream: pickle.loads(pickle.dumps(stream))])
def test_a_copy_carries_on_exactly(clone):
    from models.drifting_regression import model

    x, y = normal(3, 20, 2), normal(3, 20, seed=1)
    stream = fed(model, zip(x[:2], y[:2], strict=True), "learned")
    twin = clone(stream)
    assert twin.update(x[2], y[2]) == stream.update(x[2], y[2])
    assert np.array_equal(twin.posterior()["noise"], stream.posterior()["noise"])


@pytest.mark.parametrize(
    ("batch", "message"),
    [
        ([1.0, np.nan], "row 1 of argument 1 is not finite"),
        ([np.inf], "row 0 of argument 1"),
        ([1e200], "site 'x'"),
        ([], "empty"),
        (np.ones((4, 1)), "site 'x' has shape"),
        (np.ones((4, 3)), "site 'x'"),
        (["a", "b"], "site 'x'"),
    ],
)
@pytest.mark.parametrize("seen", [0, 1])
def test_a_bad_batch_is_named_and_changes_nothing(batch, message, seen):
    x = normal(2, 20)
    stream, before = fed(level, x[:seen], "learned"), global_state()
    with pytest.raises(InputError, match=message):
        stream.update(batch)
    assert global_state() == before
    stream.update(x[seen])
    assert np.array_equal(
        stream.posterior()["mean"], fed(level, x[: seen + 1], "learned").posterior()["mean"]
    )


def in_a_loop(x):
    for i in pyro.plate("loop", len(x)):
        pyro.sample(f"y{i}", dist.Normal(pyro.sample(f"odd{i}", dist.Normal(0.0, 1.0)), 1.0), obs=x[i])


def subsampled(x):
    with pyro.plate("odd", 100, subsample_size=3):
        pyro.sample("z", dist.Normal(0.0, 1.0))


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (lambda x: pyro.sample("odd", dist.Bernoulli(0.5)), "'odd' is discrete"),
        (lambda x: pyro.param("odd"), "'odd' has no initial value"),
        (lambda x: pyro.sample("odd", dist.Delta(torch.ones(()))), "'odd' has no density"),
        (lambda x: pyro.sample("odd", dist.Normal(x, 1.0).to_event(1)), "'odd' changed"),
        (lambda x: len(x) > 2 and pyro.sample("odd", dist.Normal(0.0, 1.0)), "'odd' is new"),
        (
            lambda x: pyro.sample("odd", dist.Uniform(0, pyro.sample("b", dist.Exponential(1.0)))),
            "'odd' depends",
        ),
        (lambda x: pyro.sample("mean", dist.Normal(0.0, 1.0)), "two sites named 'mean'"),
        (in_a_loop, "'odd0' is in a loop"),
        (subsampled, "'odd' subsamples"),
    ],
)
def test_what_cannot_be_streamed_is_refused_by_name(extra, message):
    before = global_state()
    with pytest.raises(InputError, match=message):
        fed(lambda x: (level(x), extra(x)), [np.ones(2), np.ones(3)])
    assert global_state() == before


def constrained(x):
    weights = pyro.sample("weights", dist.Dirichlet(torch.ones(2)))
    scale = pyro.sample("scale", dist.Uniform(0.1, 7.3).expand([2]).to_event(1))
    tril = pyro.sample("tril", dist.LKJCholesky(2)) * pyro.sample("size", dist.Gamma(2.0, 2.0))
    with pyro.plate("rows"):
        pyro.sample("x", dist.MultivariateNormal(weights, scale_tril=scale[:, None] * tril), obs=x)


@pytest.mark.parametrize("seen", [0, 1])
def test_a_checkpoint_resumes_exactly(seen, tmp_path):
    x, path = normal(2, 20, 2), tmp_path / "stream.safetensors"
    stream = fed(constrained, x[:seen], "learned", seed=3, steps=20)
    stream.save(path)
    with pytest.raises(CheckpointError, match=r"call load\(path, model=...\)"):
        load(path)
    twin = load(path, model=constrained)
    np.testing.assert_equal(twin.posterior(5), stream.posterior(5))
    assert twin.update(x[1]) == stream.update(x[1]) and twin.forgetting.equals(stream.forgetting)
    np.testing.assert_equal(twin.posterior(5), stream.posterior(5))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(CheckpointError):
        load(path, model=constrained)


def test_the_predictive_density_holds_under_a_vague_prior():
    def precise(x):
        mean = pyro.sample("mean", dist.Normal(0.0, 1000.0))
        with pyro.plate("rows", len(x)):
            pyro.sample("x", dist.Normal(mean, 0.1), obs=x)

    x = 700 + 0.1 * normal(20)
    assert StreamingSVI(precise).log_predictive(x) == pytest.approx(
        stats.norm(0, 1000).logpdf(x).sum(), abs=2
    )


def test_labels_may_be_integers_or_booleans():
    x, y = correlated_labels()
    fits = [fed(logistic, [(x, labels)]).posterior(5)["w"] for labels in (y, y.long(), y.numpy() > 0)]
    assert np.array_equal(fits[0], fits[1]) and np.array_equal(fits[0], fits[2])


def test_reading_works_before_any_data():
    stream = StreamingSVI(level)
    assert stream.log_predictive([2.0]) == pytest.approx(stats.norm(1, 13**0.5).logpdf(2), abs=0.05)
    assert stream.posterior() == {} and stream.forgetting.empty and stream.rows_seen == 0
    assert stream.to_arviz() is not None


def test_arviz_reads_the_posterior_with_the_plates_names():
    import arviz

    from models.drifting_regression import model

    x = normal(3, 40, 2)
    exported = fed(model, [(batch, batch @ [2, -1] + normal(40)) for batch in x], "learned").to_arviz()
    assert exported.posterior["weights"].dims == ("chain", "draw", "feature")
    assert exported.posterior["noise"].min() > 0
    assert float(arviz.summary(exported).loc["weights[0]", "mean"]) == pytest.approx(2, abs=0.3)
    assert exported.forgetting["rho"].sel(part="noise").row.values.tolist() == [39, 79, 119]
