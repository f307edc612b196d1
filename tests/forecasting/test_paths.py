"""What holds of every forecast's paths."""

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator, Regressor, load


def learned(values, **settings):
    model = DensityEstimator(**settings)
    model.run(pd.DataFrame(values), intervals=False)
    return model


def autoregression(rng, rows, phi):
    x = rng.standard_normal(rows)
    for i in range(1, rows):
        x[i] += phi * x[i - 1]
    return x


@pytest.mark.parametrize("phi", [0, 0.8, 1])
def test_a_sum_over_steps_has_the_spread_of_the_true_process(phi):
    paths = learned(autoregression(np.random.default_rng(0), 3000, phi)).forecast(20, paths=2000).paths
    true = np.sqrt((np.cumsum(float(phi) ** np.arange(20)) ** 2).sum())
    assert (
        0.8 < paths.sum(axis=(1, 2)).std() / true < (1.25 if phi else 1.7)
    )  # The level is not known either.


def test_columns_move_together_as_they_have():
    a, b, c = np.random.default_rng(0).standard_normal((3, 1500)).cumsum(axis=1)
    last = learned({"a": a, "b": -0.8 * a + 0.6 * b, "c": c}).forecast(10, paths=2000).paths[:, -1]
    np.testing.assert_allclose(np.corrcoef(last.T)[0], [1, -0.8, 0], atol=0.12)


def test_a_column_that_follows_another_is_forecast_from_it():
    rng = np.random.default_rng(0)
    lead = autoregression(rng, 1503, 0.9)
    lead[-3:] += 5
    model = learned({"follows": lead[:-3] + 0.1 * rng.standard_normal(1500), "lead": lead[3:]})
    assert model.forecast(3).median()["follows"].iloc[-1] == pytest.approx(lead[-1], abs=1)


@pytest.mark.parametrize("rows", [30, 300])
@pytest.mark.parametrize("phi", [0, 0.7, 1])
def test_intervals_cover_what_they_claim(rows, phi):
    rng, inside = np.random.default_rng(0), []
    for _ in range(80):
        x = autoregression(rng, rows + 8, phi)
        low, high = learned(x[:rows]).forecast(8).quantiles([0.1, 0.9]).to_numpy().T
        inside.append((low <= x[rows:]) & (x[rows:] <= high))
    assert 0.72 < np.mean(inside) < 0.89


@pytest.mark.parametrize("rate", [0.15, 3, 200])
def test_counts_stay_whole_with_the_right_mass_on_zero(rate):
    forecast = learned(np.random.default_rng(0).poisson(rate, 800)).forecast(10)
    for table in (forecast.paths, forecast.quantiles().to_numpy(), forecast.median().to_numpy()):
        assert (table == table.round()).all() and table.min() >= 0
    assert (forecast.paths == 0).mean() == pytest.approx(np.exp(-rate), abs=0.07)
    assert forecast.paths.mean() == pytest.approx(rate, rel=0.15, abs=0.07)


def test_hours_that_are_always_zero_stay_so():
    rng, times = np.random.default_rng(0), pd.date_range("2024-05-01", periods=24 * 30, freq="h")
    sun = np.sin((times.hour.to_numpy() - 6) * np.pi / 12).clip(0).round(9) * rng.uniform(20, 100, 30).repeat(
        24
    )
    paths = learned({"at": times, "sun": sun}, time="at").forecast(72).paths[..., 0]
    assert not paths[:, sun[:72] == 0].any() and (paths[:, 12::24].std(axis=0) > 10).all()


@pytest.mark.parametrize("kind", ["steady", "idle at times", "restarted", "counting down", "with gaps"])
def test_a_meter_goes_one_way_at_its_own_rate(kind):
    rng, sign = np.random.default_rng(0), -1 if kind == "counting down" else 1
    moves = rng.gamma(2, 5, 700) * (rng.random(700) < (0.2 if kind == "idle at times" else 1))
    values = 1e5 + sign * moves.cumsum()
    values[650:] -= values[650] * (kind == "restarted")
    values[(rng.random(700) < 0.1) & (kind == "with gaps") & (np.arange(700) < 699)] = np.nan
    paths = learned(values).forecast(50).paths[..., 0]
    assert (sign * np.diff(paths, prepend=values[-1]) >= 0).all()
    assert sign * (paths[:, -1].mean() - values[-1]) == pytest.approx(50 * moves.mean(), rel=0.3)


@pytest.mark.parametrize("step", [40, -40])
@pytest.mark.parametrize(("rows", "stays"), [(1, False), (3, True), (20, True)])
def test_a_step_without_precedent_is_expected_to_last_but_a_spike_is_not(step, rows, stays):
    rng = np.random.default_rng(0)
    values = 50 + rng.normal(size=1500) * (rng.random(1500) < 0.3)
    values[-rows:] += step
    medians = learned(values).forecast(48).median().to_numpy()
    assert np.abs(medians[3:] - 50 - step * stays).max() < 4


def test_a_slow_wave_is_no_meter():
    paths = learned(np.sin(np.arange(3200) * 2 * np.pi / 1000)).forecast(300).paths
    assert np.median(paths[:, -1]) < 0.5


@pytest.mark.parametrize("fault", [slice(1200, 1260), slice(1480, 1481), slice(0, 100)])
def test_a_spell_in_the_wrong_unit_leaves_no_trace(fault):
    truth = 20 + 5 * np.sin(np.arange(1524) * np.pi / 12)
    values = truth[:1500] + np.random.default_rng(0).normal(0, 0.5, 1500)
    values[fault] *= 1000
    paths = learned(values).forecast(24).paths[..., 0]
    assert np.abs(paths.mean(axis=0) - truth[1500:]).max() < 0.6 and paths.std(axis=0).max() < 1


@pytest.mark.filterwarnings("error", "ignore:column .* has under")
@pytest.mark.parametrize("seed", range(40))
def test_no_path_runs_away(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([2, 5, 6, 9, 20, 60, 250, 1000]))
    t, noise = np.arange(rows), rng.standard_t(2, rows)
    pieces = [
        noise,
        noise.cumsum(),
        0 * t,
        1.0 * t,
        np.exp(9 * t / rows),
        t > rows - 3,
        noise > 4,
        t % 7,
        t % 2,
    ]
    table = np.column_stack(
        [pieces[i] + pieces[j] * rng.integers(2) for i, j in rng.integers(9, size=(3, 2))]
    )
    table = table * 10.0 ** rng.choice([-90, 0, 0, 60], 3)
    table[1:][rng.random((rows - 1, 3)) < rng.choice([0, 0.3, 0.9])] = np.nan
    times = pd.date_range("2020-01-01", periods=rows, freq=rng.choice(["h", "D", "W", "MS"]))
    paths = learned(pd.DataFrame(table).assign(at=times), time="at").forecast(rng.choice([1, 30, 200])).paths
    largest = np.nanmax(np.abs(table), axis=0)
    assert np.isfinite(paths).all()
    assert (np.abs(paths).max(axis=(0, 1)) <= 30 * (1 + paths.shape[1] / rows) * largest)[
        (np.isfinite(table).sum(axis=0) >= 10)
    ].all()


def test_the_weights_say_who_forecasts():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"trend": np.arange(90) + rng.normal(size=90), "rare": rng.poisson(0.2, 90), "new": np.nan}
    )
    frame.loc[88:, "new"] = 1.5
    weights = learned(frame).forecast(6).weights
    np.testing.assert_allclose(weights.sum(axis=1), 1)
    heaviest = weights.groupby("column").mean().idxmax(axis=1).to_dict()
    assert heaviest == {"trend": "filters", "rare": "usual values", "new": "last value"}
    assert (learned(frame, published=True).forecast(6).weights["network"] == 1).all()


def test_a_forecast_is_the_same_however_the_rows_came_and_changes_nothing(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"at": pd.date_range("2024-01-01", periods=4400, freq="h"), "a": rng.normal(size=4400)}
    )
    frame["b"] = np.where(frame.index > 4200, frame["a"].cumsum(), np.nan)  # The history shortens here.
    whole, parts = learned(frame, time="at"), learned(frame[:4150], time="at")
    for row in frame[4150:4300].to_dict("records"):
        parts.learn_one(row)
    parts.forecast(5)
    parts.save(tmp_path / "model")
    parts = load(tmp_path / "model")
    parts.run(frame[4300:])
    np.testing.assert_array_equal(parts.forecast(30).paths, whole.forecast(30).paths)
    np.testing.assert_array_equal(whole._machine.past()[1], frame[["a", "b"]][-2048:])


def test_targets_that_come_late_take_their_own_place():
    y, model = 3.0 * np.arange(60), Regressor()
    tickets = [model.observe_one({}) for _ in y]
    for row in np.random.default_rng(0).permutation(55):
        model.learn_label(tickets[row], y[row])
    np.testing.assert_allclose(model.forecast(2).median()["target"], [180, 183], atol=2)


def test_rows_that_share_their_times_are_left_to_the_network():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"at": pd.date_range("2024-01-01", periods=300).repeat(2), "shop": ["a", "b"] * 300})
    model = learned(frame.assign(y=np.tile([10, 50], 300) + rng.normal(size=600)), time="at")
    forecast = model.forecast(2, pd.DataFrame({"at": pd.Timestamp("2024-10-27"), "shop": ["a", "b"]}))
    np.testing.assert_allclose(forecast.median()["y"], [10, 50], atol=2)
    assert (forecast.weights["network"] == 1).all()
