"""Predictive distributions against quadrature, sampling and the truth."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from bayes_rrnade import DensityEstimator, InputError, Regressor
from tests.streams import wander

MODELS = [{}, {"head": "joint"}, {"published": True}, {"engine": "pyro", "head": "full"}]
each_model = pytest.mark.parametrize("settings", MODELS, ids=str)


def skewed(rows, seed=0):
    rng = np.random.default_rng(seed)
    a = rng.gamma(3, 1, rows) - 3
    return pd.DataFrame({"a": a, "b": a + (1 + (a > 0)) * rng.standard_t(5, rows)}).round(1)


def fitted(settings, columns, rows=600):
    model = DensityEstimator(**settings)
    model.run(skewed(min(rows, 150) if "engine" in settings else rows)[columns])
    return model


def axis(points, centre=0.0):
    """Fine near the centre, and reaching far into the tails."""
    return centre + np.sinh(np.linspace(-7, 7, points))


@each_model
def test_a_one_column_density_integrates_to_one(settings):
    model, grid = fitted(settings, ["a"]), axis(4001)
    density = np.exp(model.predict_dist_one().log_prob({"a": grid}))
    assert integrate.trapezoid(density, grid) == pytest.approx(1, abs=1e-3)
    assert np.log(density[2100]) == pytest.approx(model.log_prob_one({"a": grid[2100]}), abs=1e-12)


@pytest.mark.parametrize("seen", [[], [5.0], [5.0] * 50, [5.0, 7.0, 6.5]])
def test_the_density_of_a_cold_column_integrates_to_one(seen):
    model, grid = DensityEstimator(), 5 + 1e-3 * np.sinh(np.linspace(-30, 30, 1501))
    model.run({"a": seen})
    density = np.exp([model.log_prob_one({"a": x}) for x in grid[:: 1 if seen else 5]])
    assert integrate.trapezoid(density, grid[:: 1 if seen else 5]) == pytest.approx(1, abs=0.01)


@each_model
def test_a_two_column_density_integrates_to_one_and_to_its_marginals(settings):
    model, grid = fitted(settings, ["a", "b"]), axis(701)
    distribution = model.predict_dist_one()
    joint = np.exp(distribution.log_prob({"a": grid[:, None], "b": grid}))
    assert np.log(joint[360, 340]) == pytest.approx(
        model.log_prob_one({"a": grid[360], "b": grid[340]}), abs=1e-12
    )
    of_a, of_b = integrate.trapezoid(joint, grid, axis=1), integrate.trapezoid(joint, grid, axis=0)
    assert integrate.trapezoid(of_a, grid) == pytest.approx(1, abs=3e-3)
    for name, density, tolerance in [("a", of_a, 3e-3), ("b", of_b, 0.015)]:
        cdf = integrate.cumulative_trapezoid(density, grid, initial=0)
        np.testing.assert_allclose(distribution[name].cdf(grid), cdf, atol=tolerance)
        own = integrate.cumulative_trapezoid(np.exp(distribution[name].log_prob(grid)), grid, initial=0)
        np.testing.assert_allclose(distribution[name].cdf(grid), own, atol=3e-3)


@each_model
def test_quantiles_cdf_samples_and_run_agree(settings):
    model, levels = fitted(settings, ["a", "b"]), np.array([0.001, 0.05, 0.25, 0.5, 0.95, 0.999])
    distribution = model.predict_dist_one()
    draws, result = distribution.sample(20_000), model.run([{"a": 0.5, "b": 1.0}])
    line = result.rows.iloc[0]
    assert result.pit.iloc[0].to_dict() == pytest.approx(distribution.cdf({"a": 0.5, "b": 1.0}), abs=1e-4)
    assert draws["a"].corr(draws["b"], "spearman") > 0.1 or settings.get("published")
    for name in "ab":
        quantiles = distribution[name].quantile(levels)
        np.testing.assert_allclose(distribution[name].cdf(quantiles), levels, atol=2e-4)
        np.testing.assert_allclose(
            (draws[name].to_numpy()[:, None] < quantiles).mean(axis=0), levels, atol=0.02
        )
        found = line[[f"{name}_lower", f"{name}_median", f"{name}_upper"]]
        np.testing.assert_allclose(found, quantiles[[1, 3, 4]], rtol=1e-9)


def test_the_quantiles_of_a_wide_row_are_those_of_its_samples():
    """Such a row takes fewer draws, in float32. Its 24 columns go round the lattice more than once."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.standard_t(4, (1500, 24)).cumsum(axis=1)).rename(columns="x{:02}".format)
    model, levels, missed = DensityEstimator(), np.array([0.05, 0.5, 0.95]), []
    model.run(rows[:-16], intervals=False)
    for row in rows[-16:].to_dict("records"):
        distribution = model.predict_dist_one()
        draws = distribution.sample(2000).to_numpy()[..., None]
        missed.append((draws < [distribution[name].quantile(levels) for name in rows]).mean(axis=0) - levels)
        model.learn_one(row)
    np.testing.assert_array_less(np.abs(np.mean(missed, axis=(0, 1))), 0.01)
    np.testing.assert_array_less(np.std(missed, axis=(0, 1)), [0.02, 0.04, 0.02])


@pytest.mark.parametrize("tails", [3, 1000])
def test_intervals_and_scores_are_calibrated(tails):
    frame = pd.DataFrame(np.random.default_rng(0).standard_t(tails, (8000, 3)) @ np.triu(np.ones((3, 3))))
    result = DensityEstimator().run(frame)
    for level, tolerance in [(0.5, 0.025), (0.9, 0.015), (0.99, 0.007)]:
        np.testing.assert_allclose(((result.pit[500:] - 0.5).abs() < level / 2).mean(), level, atol=tolerance)
    assert result.summary["coverage_90"] == pytest.approx(0.9, abs=0.01)
    assert (result.rows["score"][500:] > 1).mean() == pytest.approx(0.1, abs=0.015)
    assert (result.rows["score"][500:] > 2).mean() == pytest.approx(0.01, abs=0.005)


@pytest.mark.parametrize("columns", [1, 3, 400])
def test_the_score_is_fishers_combination_of_the_columns(columns):
    rows = (
        DensityEstimator().run(np.random.default_rng(0).standard_normal((30, columns)), intervals=False).rows
    )
    surprises = rows.filter(regex=r"^\d+_score").sum(axis=1)
    expected = -stats.chi2.logsf(2 * np.log(10) * surprises, 2 * columns) / np.log(10)
    np.testing.assert_allclose(rows["score"], expected, rtol=1e-6, atol=1e-9)


def test_shares_add_up_to_the_score_and_point_at_the_column():
    model, x = DensityEstimator(), {"a": 0.0, "b": -5.0, "c": 8.0}
    model.run(wander())
    shares = model.explain_one(x)
    assert sum(shares.values()) == pytest.approx(model.score_one(x))
    assert shares["c"] > 0.7 * model.score_one(x) > 2


def test_epistemic_uncertainty_falls_with_data_and_rises_after_a_change():
    frame, model, epistemic = wander(3040), DensityEstimator(), []
    frame.loc[3000:, "c"] += 3
    for start, stop in [(0, 100), (100, 3000), (3000, 3040)]:
        model.run(frame[start:stop])
        marginal = model.predict_dist_one()["c"]
        epistemic.append(marginal.epistemic_std())
        assert np.hypot(marginal.epistemic_std(), marginal.noise_std()) == pytest.approx(marginal.std())
        assert stop != 3000 or marginal.noise_std() == pytest.approx(0.5, abs=0.05)
    assert epistemic[0] > 2 * epistemic[1] < epistemic[2]


def test_counts_get_no_negative_interval_and_stated_bounds_hold():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"count": rng.poisson(1, 400), "share": rng.beta(3, 0.5, 400), "free": rng.poisson(1, 400)}
    )
    model = DensityEstimator(bounds={"share": (0, 1), "free": (None, None)})
    rows = model.run(frame).rows[1:]
    distribution, paths = model.predict_dist_one(), model.forecast(30).paths
    assert rows["count_lower"].min() == distribution.sample()["count"].min() == paths[..., 0].min() == 0
    assert rows["share_upper"].max() == distribution["share"].quantile(0.999) == 1
    assert 0.99 < paths[..., 2].max() <= 1
    assert distribution.cdf({"count": -0.1, "share": 1.0}) == {"count": 0, "share": 1}
    assert rows["free_lower"].min() < 0


def test_repeated_values_buy_no_more_density_than_the_floor_allows():
    values = np.repeat(np.random.default_rng(0).integers(50, size=20) / 10, 500)
    values[:4] = [0, 0.1, 0.2, 0.3]
    density = DensityEstimator().run({"a": values}).rows["log_density"]
    assert density[10:].max() <= stats.norm.logpdf(0, scale=0.4 * 0.1) + 1e-9 < density.median() + 0.5


def test_a_level_outside_the_unit_interval_is_refused():
    marginal = Regressor().predict_dist_one({})
    for ask in (marginal.quantile, marginal.interval):
        with pytest.raises(InputError, match="between 0 and 1"):
            ask(90)


def test_two_modes_are_learned():
    rng = np.random.default_rng(0)
    values = rng.choice([-3, 3], 4000) + 0.5 * rng.standard_normal(4000)
    density = DensityEstimator().run({"a": values}).rows["log_density"]
    assert density[2000:].mean() > -1.42 - 0.15  # The truth is -1.42, and the best normal -2.53.
