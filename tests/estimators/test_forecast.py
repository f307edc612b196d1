"""Clocks, inputs, forecasts and regression."""

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator, InputError, Regressor, load


def weekly(rows=24 * 7 * 12, seed=0):
    """Hourly values: a jagged daily pattern that is absent at weekends, with noise 0.3."""
    rng, time = np.random.default_rng(seed), pd.date_range("2024-01-01", periods=rows, freq="h")
    pattern = np.random.default_rng(9).normal(0, 3, 24)[time.hour] * (time.day_of_week < 5)
    return pd.DataFrame({"time": time, "load": pattern + 0.3 * rng.standard_normal(rows)}), pattern


def test_daily_and_weekly_cycles_come_from_the_clock_and_survive_gaps():
    frame, pattern = weekly()
    kept = (np.random.default_rng(1).random(len(frame)) > 0.2) & ~frame.index.isin(range(900, 977))
    medians = DensityEstimator(time="time").run(frame[kept]).rows["load_median"]
    assert (medians - pattern[kept]).abs().loc[1000:].mean() < 0.25


def test_a_period_names_a_cycle_where_there_is_no_clock():
    frame, pattern = weekly()
    medians = DensityEstimator(period=168).run(frame[["load"]]).rows["load_median"]
    assert (medians - pattern).abs()[1000:].mean() < 0.2


def test_times_may_repeat_be_missing_or_be_given_in_any_form():
    frame = weekly(100)[0]
    frame.loc[40:42, "time"], frame.loc[60, "time"] = frame.loc[40, "time"], pd.NaT
    expected = DensityEstimator(time="time").run(frame).rows
    assert len(expected) == 100
    epoch = (frame["time"] - pd.Timestamp(0)).dt.total_seconds()
    for time in (
        frame["time"].dt.strftime("%Y-%m-%dT%H:%M"),
        epoch,
        frame["time"].dt.tz_localize("Asia/Tokyo"),
    ):
        pd.testing.assert_frame_equal(
            DensityEstimator(time="time").run(frame.assign(time=time)).rows, expected
        )
    with pytest.raises(InputError, match="no time column 'when'"):
        DensityEstimator(time="when").run(frame)


def test_a_forecast_has_future_timestamps_and_follows_the_cycle():
    (frame, pattern), model = weekly(), DensityEstimator(time="time")
    model.run(frame[:-72])
    forecast = model.forecast(72)
    assert list(forecast.index) == list(frame["time"][-72:])
    assert np.abs(forecast.median()["load"] - pattern[-72:]).mean() < 0.25
    assert list(forecast.quantiles([0.05, 0.975])) == ["load_q05", "load_q97.5"]
    np.testing.assert_array_equal(model.forecast(72).paths, forecast.paths)
    assert not np.array_equal(model.forecast(72, seed=1).paths, forecast.paths)


def test_the_forecast_of_a_random_walk_widens_with_the_root_of_the_horizon():
    model = DensityEstimator()
    model.run({"x": np.random.default_rng(0).standard_normal(4000).cumsum() - 500})
    forecast = model.forecast(16, paths=2000)
    assert list(forecast.index) == list(range(4000, 4016))
    np.testing.assert_allclose(forecast.paths[:, [0, 3, 15], 0].std(axis=0), [1, 2, 4], rtol=0.15)


def test_inputs_are_conditioned_on_and_never_scored():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"sun": rng.normal(20, 5, 1000), "day": rng.choice(["work", "rest"], 1000)})
    frame["sales"] = 2 * frame["sun"] + 30 * (frame["day"] == "rest") + rng.standard_normal(1000)
    model = DensityEstimator(inputs=["sun"])
    result = model.run(frame)
    assert model.columns == ["sales"]
    assert result.rows["log_density"][300:].mean() == pytest.approx(-1.42, abs=0.1)
    assert model.predict_dist_one({"sun": 10, "day": "rest"}).median()["sales"] == pytest.approx(50, abs=0.5)
    future = pd.DataFrame({"sun": [10, 30, np.nan], "day": ["work", "rest", "work"]})
    paths = model.forecast(3, future).paths[..., 0]
    np.testing.assert_allclose(paths.mean(axis=0), [20, 90, 40], atol=2)
    np.testing.assert_allclose(paths.std(axis=0), [1, 1, 10], rtol=0.25)
    with pytest.raises(InputError, match="needs as many rows"):
        model.forecast(4, future)
    with pytest.raises(InputError, match="never seen the input 'sn'"):
        model.forecast(1, [{"sn": 3}])


def regression(rows=600):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.standard_normal((rows, 2)), columns=["u", "v"])
    return frame, (3 * frame["u"] - frame["v"] + 0.1 * rng.standard_normal(rows)).to_numpy()


def test_learn_one_is_observe_one_and_learn_label_together():
    (frame, y), together, apart = regression(100), Regressor(), Regressor()
    for x, target in zip(frame.to_dict("records"), y, strict=True):
        assert together.predict_one(x) == apart.predict_one(x)
        together.learn_one(x, target)
        apart.learn_label(apart.observe_one(x), target)


def test_targets_may_come_late_out_of_order_or_never():
    (frame, y), model, rng, held = regression(), Regressor(), np.random.default_rng(1), []
    for row, (x, target) in enumerate(zip(frame.to_dict("records"), y, strict=True)):
        held.append((model.observe_one(x | {"late": row % 7} if row > 200 else x), target))
        if len(held) > 30:
            ticket, target = held.pop(rng.integers(30))
            model.learn_label(ticket, target if row % 5 else None)
    marginal = model.predict_dist_one({"u": 1.0, "v": -1.0, "late": 3})
    assert model.rows_seen == len(frame)
    assert (marginal.median(), marginal.std()) == pytest.approx((4, 0.1), abs=0.05)


def test_the_waiting_list_is_bounded_and_a_ticket_serves_once():
    model = Regressor(max_waiting=3)
    tickets = [model.observe_one({"u": float(i)}) for i in range(5)]
    model.learn_label(tickets[2], 1.0)
    for ticket in (tickets[1], tickets[2], 99, "4"):
        with pytest.raises(InputError, match="is not waiting"):
            model.learn_label(ticket, 1.0)


def test_a_delay_hides_the_latest_targets_across_calls_and_checkpoints(tmp_path):
    frame, y = regression(200)
    expected = Regressor().run(frame, y, delay=10).rows["prediction"]
    changed = Regressor().run(frame, y + 5 * (frame.index == 100), delay=10).rows["prediction"]
    assert (changed != expected).idxmax() == 111
    model = Regressor()
    model.run(frame[:77], y[:77], delay=10)
    model.save(tmp_path / "model")
    rest = load(tmp_path / "model").run(frame.assign(y=y)[77:], "y", delay=10)
    np.testing.assert_array_equal(rest.rows["prediction"], expected[77:])


@pytest.mark.filterwarnings("error")
def test_a_target_that_is_the_sum_of_its_row_is_warned_of():
    frame = pd.DataFrame(np.random.default_rng(0).poisson([40, 300], (1000, 2)))
    Regressor().run(frame, frame.sum(axis=1) + np.random.default_rng(1).integers(3, size=1000))
    with pytest.warns(UserWarning, match="exact function"):
        Regressor().run(frame, frame.sum(axis=1))


def test_a_cycle_is_found_where_there_is_no_clock_and_followed_when_it_changes():
    rng, model = np.random.default_rng(0), DensityEstimator()
    for period, rows in [(37, 2000), (50, 8000)]:
        pattern = rng.normal(0, 3, period)[np.arange(rows) % period]
        medians = model.run({"a": pattern + 0.3 * rng.standard_normal(rows)}).rows["a_median"]
        assert (medians - pattern).abs()[-500:].mean() < 0.2


def test_no_path_of_a_long_forecast_blows_up():
    rng, model = np.random.default_rng(0), DensityEstimator()
    bursts = np.exp(np.convolve(rng.standard_normal(3000), np.ones(9) / 3, "same"))
    values = bursts[:, None] * rng.standard_t(3, (3000, 4))
    model.run(values)
    assert np.abs(model.forecast(500, paths=50).paths).max() < 2000 * values.std()
