import copy

import numpy as np
import pytest
from scipy import integrate, sparse, stats
from scipy.optimize import linear_sum_assignment

from bayes_rrnade import CheckpointError, InputError, load, read_extra
from bayes_rrnade.conjugate import LDA, BetaBernoulli, GaussianMixture, Gaussians, LinearRegression

RNG = np.random.default_rng
MODELS = {
    "coin": (BetaBernoulli, lambda rng: (rng.integers(2, size=20),)),
    "gaussians": (lambda *a: Gaussians(2, *a), lambda rng: (rng.normal(size=(20, 2)),)),
    "regression": (
        lambda *a: LinearRegression(2, *a, joint=True),
        lambda rng: (rng.normal(size=(20, 2)), rng.normal(size=20)),
    ),
    "mixture": (lambda *a: GaussianMixture(3, 2, *a), lambda rng: (rng.normal(size=(20, 2)),)),
    "lda": (lambda *a: LDA(2, 6, *a), lambda rng: (rng.poisson(1, (20, 6)),)),
}


def test_the_coin_has_the_exponentially_weighted_beta_posterior():
    x, coin = RNG(0).random((6, 10)) < 0.3, BetaBernoulli(0.95, a=2, b=3)
    for batch in x:
        coin.update(batch)
    weights = 0.95 ** (10 * np.arange(6)[::-1])
    exact = stats.beta(2 + weights @ x.sum(axis=1), 3 + weights @ (~x).sum(axis=1))
    ahead = stats.beta(*(0.95 * np.array(exact.args) + 0.05 * np.array([2, 3])))
    assert coin.log_predictive([1]) == pytest.approx(np.log(ahead.mean()))
    assert stats.kstest(coin.posterior()["p"], exact.cdf).pvalue > 0.01


def test_the_regression_is_weighted_least_squares():
    rng, model = RNG(0), LinearRegression(2, 0.99)
    x = rng.normal(size=(400, 2)) @ [[1, 0.9], [0, 0.4]]
    y = 1 + x @ [2, -1] + rng.normal(size=400)
    for rows in np.split(np.arange(400), 20):
        model.update(x[rows], y[rows])
    root = np.sqrt(0.99 ** (20 * np.arange(20)[::-1]).repeat(20))
    design = np.column_stack([np.ones(400), x]) * root[:, None]
    exact, squares, *_ = np.linalg.lstsq(design, y * root)
    draws = model.posterior(20_000)
    coefficients = np.column_stack([draws["intercept"], draws["weights"]])
    assert coefficients.mean(axis=0) == pytest.approx(exact, abs=0.01)
    covariance = (squares + 2) / (root**2).sum() * np.linalg.inv(design.T @ design)
    assert np.cov(coefficients.T) == pytest.approx(covariance, abs=0.002)


@pytest.mark.parametrize("model", [Gaussians(1), GaussianMixture(2, 1)])
def test_predictive_densities_integrate_to_one(model):
    model.update(RNG(0).normal(size=30) + np.repeat([-3, 4], 15))
    grid = np.linspace(-30, 30, 121)
    assert integrate.trapezoid([np.exp(model.log_predictive([x])) for x in grid], grid) == pytest.approx(
        1, abs=1e-3
    )


def test_the_mixture_finds_its_clusters_and_forgets_only_the_one_that_moves():
    rng, model = RNG(0), GaussianMixture(3, 2)
    centres = np.array([[0.0, 0], [8, 0], [0, 8]])
    for step in range(16):
        centres[1, 1] = 3 * (step >= 15)
        info = model.update(centres[rng.integers(3, size=90)] + 0.7 * rng.normal(size=(90, 2)))
    found = model.posterior()["mean"].mean(axis=0)
    order = linear_sum_assignment(np.linalg.norm(centres[:, None] - found, axis=2))[1]
    assert found[order] == pytest.approx(centres, abs=0.4)
    rho = np.array([info.rho[f"component {k}"] for k in order]) ** 90
    assert rho[1] < 0.05 and rho[[0, 2]].min() > 0.5


def test_lda_recovers_topics_and_follows_them_when_they_change():
    rng, models = RNG(0), {name: LDA(3, 60, name) for name in ("learned", "none")}

    def error(model, topics):
        distances = np.abs(topics[:, None] - model.topics).sum(axis=2) / 2
        return distances[linear_sum_assignment(distances)].max()

    for topics in rng.dirichlet(np.full(60, 0.1), (2, 3)):
        for _ in range(8):
            counts = sparse.csr_matrix(rng.multinomial(40, rng.dirichlet(np.full(3, 0.1), 60) @ topics))
            scores = {name: model.log_predictive(counts) for name, model in models.items()}
            for model in models.values():
                model.update(counts)
        assert error(models["learned"], topics) < 0.1
    assert error(models["none"], topics) > 0.3 and scores["learned"] > scores["none"]


def test_ldas_score_is_a_close_lower_bound():
    model, counts = LDA(2, 4, alpha=1.0), np.array([[3, 1, 0, 1]])
    model.update(np.tile([[9, 5, 1, 0], [0, 1, 5, 9]], (10, 1)))
    exact = np.log(integrate.quad(lambda t: np.prod(([t, 1 - t] @ model.topics) ** counts), 0, 1)[0])
    assert exact - 0.3 < model.log_predictive(counts) <= exact
    assert model.log_predictive(0 * counts) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("forgetting", ["none", 0, "pvb", "hpp", "mhpp", "learned"])
@pytest.mark.parametrize("name", MODELS)
def test_every_model_runs_under_every_policy_and_reading_changes_nothing(name, forgetting):
    build, draw = MODELS[name]
    read, plain, rng = build(forgetting), build(forgetting), RNG(0)
    for size in (1, 20, 3):
        batch = [array[:size] for array in draw(rng)]
        assert np.isfinite(read.log_predictive(*batch))
        assert all(np.isfinite(draws).all() for draws in read.posterior(4).values())
        assert read.update(*batch) == plain.update(*batch)
    assert read.forgetting["row"].unique().tolist() == [0, 20, 23]
    assert read.log_predictive(*batch) == copy.deepcopy(plain).log_predictive(*batch)


@pytest.mark.parametrize("name", MODELS)
def test_a_bad_batch_is_named_and_changes_nothing(name):
    build, draw = MODELS[name]
    model, (first, *rest) = build(), draw(RNG(0))
    model.update(first, *rest)
    before, holed = model.log_predictive(first, *rest), first.astype(float)
    holed[3] = np.nan
    for bad, message in [
        (holed, "row 3"),
        (np.ones((20, 9)), "shape"),
        (first[:0], "shape"),
        ([["a"]], "numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            model.update(bad, *rest)
    assert model.log_predictive(first, *rest) == before and model.rows_seen == 20
    assert set(model.to_arviz(10).posterior) == set(model.posterior(1))


@pytest.mark.parametrize("name", MODELS)
def test_a_checkpoint_resumes_exactly(name, tmp_path):
    (build, draw), rng, path = MODELS[name], RNG(0), tmp_path / "model"
    model, batch = build("learned", 7), draw(rng)
    model.update(*draw(rng))
    model.save(path, extra={"day": 3})
    twin = load(path)
    assert type(twin) is type(model) and read_extra(path) == {"day": 3}
    assert twin.update(*batch) == model.update(*batch) and twin.forgetting.equals(model.forgetting)
    np.testing.assert_equal(twin.posterior(3), model.posterior(3))
    with pytest.raises(CheckpointError, match=f"holds a {type(model).__name__}, which takes no model="):
        load(path, model=print)
