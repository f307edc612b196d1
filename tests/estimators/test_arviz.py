"""The estimators' posteriors, as ArviZ reads them."""

import arviz as az
import matplotlib
import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator, Regressor
from bayes_rrnade.inference.arviz_export import as_draws, export
from tests.streams import wander

matplotlib.use("agg")


@pytest.fixture(scope="module")
def model():
    model = DensityEstimator()
    model.run(wander(3000))
    return model


def test_the_posterior_recovers_the_streams_coefficients(model):
    summary = az.summary(model.to_arviz(), kind="stats").astype(float)
    slope = summary.loc["coefficient[step of b ~ step of a]"]
    assert slope["mean"] == pytest.approx(1.4, abs=0.12)
    assert 0.025 < slope["sd"] < 0.1  # Least squares on 3,000 rows has 0.037.
    assert summary.loc["noise_scale[c]", "mean"] == pytest.approx(0.5, abs=0.05)
    assert not summary.index.str.startswith("weights_").any()


def test_predictive_draws_come_with_the_latest_observations(model):
    data = model.to_arviz()
    np.testing.assert_array_equal(data.observed_data["c"], wander(3000)["c"][-64:])
    assert data.posterior_predictive["c"].dims == ("chain", "draw", "c_row")
    assert float(data.posterior_predictive["c"].std()) == pytest.approx(0.5, abs=0.05)
    assert data.forgetting["rho"].shape == (64, 7)


def test_arvizs_plots_work(model):
    data, old = model.to_arviz(100), az.__version__.startswith("0.")
    assert (az.plot_posterior if old else az.plot_dist)(data, var_names=["noise_scale"]) is not None
    assert az.plot_forest(data, var_names=["noise_scale", "coefficient"]) is not None
    assert (az.plot_ppc if old else az.plot_ppc_dist)(data, var_names=["a", "b"]) is not None
    matplotlib.pyplot.close("all")


def test_single_weights_come_on_request():
    model, frame = Regressor(), wander(200)
    model.run(frame, "c")
    posterior, weights = model.to_arviz(2000, weights=True).posterior, model._machine.state.network.weights
    expected = model._machine.layout.split(weights.precision)["encoder"] ** -0.5
    np.testing.assert_allclose(posterior["weights_encoder"].std(("chain", "draw")), expected, rtol=0.1)


@pytest.mark.parametrize("name", ["draw", "chain", "y_row"])
def test_a_column_may_be_called_like_a_dimension(name):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(150, 2)), columns=[name, "y"])
    model = DensityEstimator()
    model.run(frame)
    found = model.to_arviz(10)
    assert found["posterior_predictive"][f"{name}_"].shape[:2] == (2, 5)
    assert found["observed_data"][f"{name}_"].values[-1] == frame[name].iloc[-1]


def test_sites_and_plates_may_be_called_like_the_draws():
    values = np.arange(12.0).reshape(4, 3)
    found = export({"posterior": {"chain": as_draws(values[:, 0]), "w": as_draws(values, ["draw"])}})
    assert found["posterior"]["chain_"].values.ravel().tolist() == values[:, 0].tolist()
    assert dict(found["posterior"]["w"].sizes) == {"chain": 2, "draw": 2, "draw_": 3}
