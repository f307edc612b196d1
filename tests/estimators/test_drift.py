"""Forgetting in the estimators, and the changes and alerts that they report."""

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator, Regressor
from bayes_rrnade.kernels.density.linear import PRIOR_ROWS
from bayes_rrnade.kernels.features.signals import GIVEN
from experiments.drifts import DRIFTS, drifting, noise


def mean_log_density(frame, **settings):
    return DensityEstimator(**settings).run(frame, intervals=False).summary["mean_log_density"]


@pytest.mark.parametrize("rho", [1.0, 0.98])
def test_the_linear_path_is_the_exponentially_weighted_conjugate_posterior(rho):
    """Against least squares on the very rows, with their weights, that the kernel was given."""
    model, rng, rows, weights = Regressor(forgetting=rho), np.random.default_rng(0), [], []
    for x in rng.standard_normal(160):
        lin = model._machine.state.linear
        before = lin.decay[0] * lin.gram[0, 0, 0, 0] + lin.added[0, 0, 0]  # The intercept's total weight.
        model.learn_one({"x": x}, 2 * x + rng.standard_normal())
        state = model._machine.state
        if state.context.example.seen[-1, 0]:
            lin = state.linear
            rows.append(state.context.design[0, : lin.size[0] + 1].copy())
            weights.append(lin.decay[0] * lin.gram[0, 0, 0, 0] + lin.added[0, 0, 0] - rho * before)
    model.learn_one({"x": 0.0}, None)
    for _ in range(15):  # To the end of the block, where the prior is restored in full.
        model.learn_one({"x": 0.0}, None)
    age = rho ** np.arange(len(rows))[::-1]
    gram = np.diag(lin.prior[0]) + (np.transpose(rows) * weights * age) @ np.array(rows)
    slope = lin.terms[0].tolist().index([1, GIVEN])
    lower = np.tril(lin.factor[0, ..., 0], -1) + np.eye(len(gram))
    np.testing.assert_allclose(
        lower @ np.diag(np.diag(lin.factor[0, ..., 0])) @ lower.T, gram, rtol=1e-8, atol=1e-8
    )
    assert PRIOR_ROWS + lin.rows[0, 0] == pytest.approx(2 + age.sum())
    assert np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])[slope] == pytest.approx(2, abs=0.4)


@pytest.mark.parametrize("kind", DRIFTS)
def test_learned_forgetting_keeps_up_with_the_best_fixed_rho(kind):
    frame = drifting(kind, seed=0, rows=5000)
    best = max(mean_log_density(frame, forgetting=rho) for rho in (1, 0.999, 0.997, 0.99, 0.97))
    assert mean_log_density(frame) > best - 0.02


@pytest.mark.parametrize("columns", [2, 30])
def test_noise_costs_little(columns):
    frame = noise(0, 5000, columns)
    truth = -0.5 * (frame[100:] ** 2 + np.log(2 * np.pi)).sum(axis=1).mean()
    assert -0.02 < (mean_log_density(frame) - truth) / columns < 0


def test_drift_in_one_column_does_not_cost_the_others_their_memory():
    frame, memories = noise(0, 6000, 2), []
    for drift in (0, 0.1 * np.random.default_rng(1).standard_normal(6000).cumsum()):
        table = DensityEstimator().run(frame.assign(x001=frame["x001"] + drift)).forgetting
        assert list(table) == ["row", "part", "mean", "lower", "upper", "memory"]
        assert (table["lower"] <= table["mean"]).all() and (table["mean"] <= table["upper"]).all()
        memories.append(table[table["row"] > 1000].groupby("part")["memory"].median())
    kept = memories[1] / memories[0]
    assert kept["linear: x000"] > 0.8 and kept["linear: x001"] < 0.4


def test_a_fixed_rho_is_per_row_for_every_part():
    table = DensityEstimator(forgetting=0.99).run(noise(0, 100, 2)).forgetting
    assert table["row"].unique().tolist() == [31, 63, 95] and table["part"].nunique() == 5
    np.testing.assert_allclose(table[["mean", "memory"]], [[0.99, 100]] * 15)


@pytest.mark.parametrize("policy", ["hpp", "mhpp"])
def test_the_hierarchical_power_prior_keeps_rho_high_and_drops_it_at_a_jump(policy):
    frame = noise(0, 2200, 1)
    frame[2000:] = 8 * frame[2000:] + 20
    table = DensityEstimator(forgetting=policy).run(frame).forgetting
    rho = table[table["part"] == "linear: x000"].set_index("row")["mean"]
    assert rho.loc[500:2000].min() > 0.995
    assert rho.loc[2000:].min() < 0.98


@pytest.mark.parametrize("settings", [{"forgetting": "mhpp", "trainer": "windowed"}, {"forgetting": "pvb"}])
@pytest.mark.parametrize("start", ["flat", "late"])
def test_a_cycle_does_no_harm_to_a_column_that_is_cold_when_a_block_ends(settings, start):
    frame = noise(0, 400, 2)
    if start == "flat":
        frame[:40] = 0.0
    else:
        frame.loc[:27, "x001"] = np.nan
    result = DensityEstimator(period=24, **settings).run(frame)
    assert np.isfinite(result.rows["log_density"]).all()
    assert result.summary["mean_log_density"] == pytest.approx(mean_log_density(frame, **settings), abs=0.2)


@pytest.mark.parametrize(
    ("tails", "factor", "shift", "direction"), [(None, 1, 2, "up"), (3, 1, -2, "down"), (None, 3, 0, "wider")]
)
@pytest.mark.parametrize("column", [0, 3])
def test_a_change_is_reported_soon_and_in_its_column(tails, factor, shift, direction, column):
    frame = noise(column, 1500, 5, tails) @ (np.eye(5) + 0.5 * np.eye(5, k=1))
    frame.loc[1000:, column] = factor * frame.loc[1000:, column] + shift * frame[column].std()
    (change,) = DensityEstimator().run(frame, intervals=False).changes
    assert 1000 < change["row"] <= 1100 and abs(change["since"] - 1000) < 25
    assert (change["columns"][0], change["directions"][0]) == (column, direction)


def test_the_one_row_interface_reports_as_things_happen():
    frame, model = noise(0, 700, 2), DensityEstimator()
    frame.loc[500:, "x001"] += 3
    expected = DensityEstimator().run(frame)
    for row, x in enumerate(frame.to_dict("records")):
        assert model.learn_one(x) == [event for event in expected.events if event["row"] == row]
    assert model.changes == expected.changes != []
    pd.testing.assert_frame_equal(model.forgetting, expected.forgetting)


@pytest.mark.parametrize("kind", ["normal", "heavy", "coins"])
def test_a_stationary_stream_has_no_changes_and_keeps_to_the_alarm_budget(kind):
    frame = noise(0, 20_000, 5, 2.5 if kind == "heavy" else None)
    result = DensityEstimator(alarm_budget=1e-3).run(
        frame > 0.5 if kind == "coins" else frame, intervals=False
    )
    assert len(result.changes) <= 1
    assert sum(event["kind"] != "incident" for event in result.events) <= 2 * 1e-3 * len(frame)
    assert sum(event.get("state") == "open" for event in result.events) <= (12 if kind == "heavy" else 0)


def test_a_lone_outlier_is_one_anomaly_and_no_change():
    frame = noise(0, 1500, 3).assign(time=pd.date_range("2024", periods=1500, freq="min"))
    frame.loc[[50, 1000, 1003], "x001"] = 40  # In the warm-up, after it, and in the cool-down.
    events = DensityEstimator(time="time", alarm_budget=1e-6).run(frame).events
    (event,) = (event for event in events if event["kind"] != "incident")
    assert event | {"score": 0, "shares": 0} == {
        "kind": "anomaly",
        "row": 1000,
        "time": "2024-01-01T16:40:00",
        "columns": ["x001"],
        "score": 0,
        "shares": 0,
    }
    assert event["score"] > 6 and event["shares"][0] > 0.7


def test_a_column_gone_missing_or_stuck_is_reported_once():
    frame = noise(0, 1500, 3)
    frame.loc[500:, "x000"], frame.loc[900:, "x002"] = np.nan, 0.25
    frame["x001"] = frame["x001"].where(frame.index % 30 == 0)  # Always sparse, so never news.
    events = [e for e in DensityEstimator().run(frame).events if e["kind"] in ("missing", "stuck")]
    assert [(e["kind"], e["columns"], e["since"]) for e in events] == [
        ("missing", ["x000"], 500),
        ("stuck", ["x002"], 901),
    ]


def test_a_slow_excursion_is_an_anomaly_though_no_step_of_it_is_surprising():
    rng, values = np.random.default_rng(0), [0.0]
    for row in range(4000):
        values.append(0.9 * values[-1] + rng.standard_normal() + 2.2 * (3500 <= row < 3530))
    events = DensityEstimator(alarm_budget=3e-4).run({"a": values}).events
    (row,) = [event["row"] for event in events if event["kind"] == "anomaly" and event["row"] > 3000]
    assert 3500 < row < 3530


@pytest.mark.parametrize("clock", [False, True])
def test_learning_a_cycle_is_no_change(clock):
    frame = noise(0, 4000, 2) + np.random.default_rng(1).normal(0, 4, (24, 2))[np.arange(4000) % 24]
    timed = frame.assign(time=pd.date_range("2024", periods=4000, freq="h"))
    assert (
        DensityEstimator(time="time").run(timed) if clock else DensityEstimator().run(frame)
    ).changes == []


@pytest.mark.parametrize("seed", range(20))
def test_a_large_jump_is_reported_once(seed):
    frame = noise(seed, 2000, 3)
    frame.loc[1200:, "x001"] += 20
    assert [change["columns"] for change in DensityEstimator().run(frame, intervals=False).changes] == [
        ["x001"]
    ]


def test_a_shift_does_not_hide_the_next():
    """Wherever in a block the first one falls."""
    counts = []
    for offset in range(16):
        frame = noise(offset, 1600, 1)
        frame.loc[600 + offset : 1200, "x000"] += 6
        counts.append(len(DensityEstimator().run(frame, intervals=False).changes))
    assert counts == [2] * 16
