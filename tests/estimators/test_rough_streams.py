"""Streams as people record them: meters, counters, counts, gaps, and spells in the wrong unit."""

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator, Regressor, compare


def timed(values, step="min"):
    return pd.DataFrame({"at": pd.date_range("2023-05-01", periods=len(values), freq=step), "v": values})


def run(frame):
    model = DensityEstimator(time="at")
    result = model.run(frame)
    rows = result.rows.reset_index(drop=True)
    return model, result, rows.assign(width=rows["v_upper"] - rows["v_lower"])


def anomalies(result):
    return [event["row"] for event in result.events if event["kind"] == "anomaly"]


def piece(rng, n):
    """A stretch of one of the ways in which real columns misbehave."""
    noise, switch = rng.normal(size=n), np.cumsum(rng.random(n) < 0.04) % 2
    return [
        np.zeros(n),
        np.full(n, rng.normal()),
        switch * rng.lognormal(size=n),
        (np.cumsum(noise) / 20) % 1,
        np.cumsum(np.abs(noise)) / n,
        noise / 100 + 50 * (rng.random(n) < 0.02),
        noise / 50 + switch,
        rng.poisson(0.2, n),
    ][rng.integers(8)]


@pytest.mark.parametrize("seed", range(12))
def test_no_quantile_is_far_from_the_values_seen(seed):
    rng = np.random.default_rng(seed)

    def column():
        return np.concatenate([piece(rng, 300) * 1000.0 ** rng.choice([-1, 0, 0, 0, 1]) for _ in range(6)])

    frame, on = timed(column(), "h"), np.arange(1800) // 9 % 2
    frame = frame.assign(low=on * (both := column()), high=(1 - on) * both)
    model = DensityEstimator(time="at")
    rows = model.run(frame).rows
    for name in model.columns:
        size = frame[name].abs().cummax().shift().replace(0, 10).fillna(10).to_numpy()
        limits = rows[[f"{name}_{what}" for what in ("lower", "median", "upper")]].to_numpy()
        assert (np.diff(limits) >= 0).all()
        assert (np.abs(limits) <= 5 * size[:, None]).all()
        far = model.predict_dist_one()[name].quantile([1e-6, 0.001, 0.999, 1 - 1e-6])
        assert (np.abs(far) <= 5 * max(size[-1], abs(frame[name].iloc[-1]))).all()


def test_a_heading_that_wraps_gets_sensible_and_honest_limits():
    rng = np.random.default_rng(1)
    heading = pd.Series(rng.normal(0, 90, 5000)).ewm(alpha=0.03).mean() % 360
    _, result, rows = run(timed(heading))
    assert rows["v_upper"].max() < 3 * 360
    assert 0.88 < result.summary["coverage_90"] < 0.92


@pytest.mark.parametrize("sign", [1, -1])
def test_a_total_is_as_sharp_as_its_increments(sign):
    rng = np.random.default_rng(2)
    increments = sign * rng.normal(300 + 100 * np.sin(np.arange(2500) * np.pi / 12), 2)
    increments[2300] += 40
    (_, result, total), (*_, plain) = (
        run(timed(7e6 + np.cumsum(increments), "h")),
        run(timed(increments, "h")),
    )
    assert total["width"][1500:].median() < 1.1 * plain["width"][1500:].median()
    assert 2300 in anomalies(result)


def test_a_counter_that_restarts_stays_sharp():
    rng = np.random.default_rng(3)
    increments = rng.poisson(400, 3000)
    increments[2800] = 900
    life = np.searchsorted([700, 1130, 1900, 2500], np.arange(3000), "right")
    _, result, rows = run(timed(pd.Series(increments).groupby(life).cumsum()))
    assert rows["width"][2501:2700].max() < 1.3 * 3.29 * 20
    assert rows["score"][2501:2520].max() < 4
    assert 2800 in anomalies(result)


def test_a_counter_that_is_reset_every_night_is_expected_to_be():
    increments = np.random.default_rng(4).poisson(50, 96 * 12)
    _, _, rows = run(timed(pd.Series(increments).groupby(np.arange(96 * 12) // 96).cumsum(), "15min"))
    assert (rows["v_median"][96 * 4 :: 96] - 50).abs().max() < 10


@pytest.mark.parametrize(("unit", "rows"), [(1000, 60), (0.001, 60), (60, 400), (1e6, 3)])
def test_a_spell_in_another_unit_does_no_lasting_harm(unit, rows):
    rng = np.random.default_rng(5)
    values = rng.normal(200 + 20 * np.sin(np.arange(6000) * np.pi / 144), 4)
    values[[4000, 5500]] -= 45
    spoiled = values.copy()
    spoiled[2500 : 2500 + rows] *= unit
    (*_, clean), (*_, after) = run(timed(values, "5min")), run(timed(spoiled, "5min"))
    assert (after["score"][[4000, 5500]] > 4).all()
    assert after["log_density"][3200:].mean() > clean["log_density"][3200:].mean() - 0.1


def test_a_lasting_change_of_unit_is_followed():
    values = np.random.default_rng(6).normal(50 + 20 * np.sin(np.arange(1600) * np.pi / 12), 1)
    values[1000:] *= 1000
    _, _, rows = run(timed(values, "h"))
    assert rows["width"][1300:].median() < 1000 * 1.5 * rows["width"][700:1000].median()


@pytest.mark.parametrize("kind", ["walk", "noise", "total"])
def test_a_gap_widens_by_what_the_column_wanders(kind):
    noise = np.random.default_rng(7).normal(size=9000)
    values = {"walk": np.cumsum(noise), "noise": noise, "total": np.cumsum(30 + noise)}[kind]
    frame = timed(values)
    frame = frame[(frame.index < 3000) | (frame.index % 1000 >= 99)]
    _, _, rows = run(frame)
    after = np.flatnonzero(frame["at"].diff() > pd.Timedelta("1h"))
    expected = 3.29 * (1 if kind == "noise" else 10)
    assert 0.75 < rows["width"][after].median() / expected < 1.4
    assert rows["score"][after].max() < 4
    assert rows["width"][after + 1].max() < 5


def test_a_gap_does_not_loosen_a_column_from_the_one_it_follows():
    rng = np.random.default_rng(7)
    frame = timed(np.cumsum(rng.normal(size=3000)), "h")
    frame["w"] = 2 * frame["v"] + rng.normal(0, 0.3, 3000)
    frame = frame[(frame.index < 2000) | (frame.index % 100 >= 9)]
    scores = DensityEstimator(time="at").run(frame).rows["log_density"].to_numpy()
    after = np.flatnonzero(frame["at"].diff() > pd.Timedelta("1h"))
    # The walk alone costs log √10 = 1.15 nats more. Widening `w` by all its wandering would cost 2.5 again.
    assert scores[after + 2].mean() - scores[after].mean() < 2.5


@pytest.mark.parametrize("rate", [0.03, 0.5, 4.0])
def test_counts_are_whole_with_the_right_mass_on_zero(rate):
    model, result, rows = run(timed(np.random.default_rng(8).poisson(rate, 1500), "D"))
    marginal = model.predict_dist_one()["v"]
    draws = marginal.sample(4000)
    for values in (draws, marginal.quantile([0.1, 0.8, 0.99]), rows.filter(regex="^v_[mlu]")[10:].to_numpy()):
        assert (values % 1 == 0).all()
    assert (model.to_arviz(20).posterior_predictive["v"] % 1 == 0).all()
    assert (model.forecast(5, paths=50).paths % 1 == 0).all()
    assert (draws == 0).mean() == pytest.approx(np.exp(-rate), abs=0.05)
    assert marginal.cdf([0, 0.7, 1]) == pytest.approx([(draws <= v).mean() for v in (0, 0.7, 1)], abs=0.025)
    assert result.pit["v"][300:].mean() == pytest.approx(0.5, abs=0.04)


def test_one_fraction_ends_the_rounding():
    model, *_ = run(timed([*np.random.default_rng(9).poisson(3, 200), 2.5]))
    assert (model.predict_dist_one()["v"].sample(100) % 1 != 0).any()


def test_a_far_input_widens_the_interval_and_leaves_the_noise():
    """The noise includes what the network has yet to fit, which differs by row and by stream."""
    seen = []
    for rng in map(np.random.default_rng, range(10, 17)):
        x, model = rng.uniform(0, 3, 3000), Regressor()
        y = np.cos(2 * x) + rng.normal(0, 0.05, 3000)
        for rows in np.split(np.arange(3000), np.arange(2500, 3000, 100)):
            model.run(pd.DataFrame({"x": x[rows]}), y[rows])
            near, far = (model.predict_dist_one({"x": x}) for x in (1.0, 6.0))
            widening = np.ptp(far.interval()) / np.ptp(near.interval())
            seen.append([widening, near.noise_std(), far.noise_std(), far.epistemic_std()])
    widening, near_noise, far_noise, far_doubt = np.median(seen, axis=0)
    assert widening > 5
    assert 0.03 < near_noise < 0.1
    assert far_doubt > far_noise > 0.025


def test_a_straight_line_is_followed_past_the_values_seen():
    rng = np.random.default_rng(11)
    x, model = rng.normal(size=500), Regressor()
    model.run(pd.DataFrame({"x": x}), 2 * x + rng.normal(0, 0.1, 500))
    assert model.predict_one({"x": 20.0}) == pytest.approx(40, rel=0.1)


@pytest.mark.parametrize("rows", [2, 5, 12, 40])
def test_noisy_data_never_has_no_noise(rows):
    model = DensityEstimator()
    model.run(pd.DataFrame(np.random.default_rng(12).normal(size=(rows, 6))))
    assert all(model.predict_dist_one()[column].noise_std() > 0 for column in model.columns)


def test_the_error_leaves_out_each_columns_first_value():
    frame = pd.DataFrame(np.random.default_rng(13).normal([1e6, -5e7], 1, (300, 2)), columns=["a", "b"])
    frame.loc[:150, "b"] = np.nan
    assert DensityEstimator().run(frame).summary["mae"] < 1.2


def test_a_comparison_leaves_it_out_for_every_method():
    frame = pd.DataFrame({"v": np.random.default_rng(13).normal(1e6, 1, 400)})
    assert compare(frame, grid=[0.99]).table["mae"].max() < 1.5


def test_a_wide_short_stream_is_covered():
    rng = np.random.default_rng(14)
    frame = pd.DataFrame(rng.normal(size=(900, 1)) + 0.3 * rng.normal(size=(900, 60)))
    assert 0.88 < DensityEstimator().run(frame).summary["coverage_90"] < 0.92
