import json
import re

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator, InputError, Regressor, backtest
from bayes_rrnade.app.backtesting import series, spool
from bayes_rrnade.app.backtesting.tally import Tally

DECILES = np.arange(1, 10) / 10


def hourly(rows=300, seed=0):
    noise = np.random.default_rng(seed).normal(size=rows)
    load = 50 + 10 * np.sin(np.arange(rows) * np.pi / 12) + noise
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=rows, freq="h"), "load": load})


def shops(*lengths):
    frames = [hourly(rows, seed).assign(shop=f"s{seed}") for seed, rows in enumerate(lengths)]
    return pd.concat(frames, ignore_index=True)


def quick(frame, horizon=3, **options):
    return backtest(frame, horizon, **{"time": "time", "origins": 3} | options)


@pytest.fixture
def trials(monkeypatch):
    found, add = [], Tally.add
    monkeypatch.setattr(Tally, "add", lambda self, key, trial: (found.append(trial), add(self, key, trial)))
    return found


@pytest.mark.parametrize("target", [None, "load"])
def test_the_scores_are_those_of_a_loop_written_by_hand(target):
    frame = hourly().assign(price=np.random.default_rng(1).normal(size=300))
    y, lines = frame["load"].to_numpy(), []
    for origin in (276, 286, 296):
        model = Regressor(time="time") if target else DensityEstimator(time="time", inputs=["price"])
        model.run(frame[:origin], *filter(None, [target]))
        q = model.forecast(4, frame[origin:].drop(columns="load")).quantiles(DECILES).to_numpy()
        scale, came = np.abs(y[24:origin] - y[: origin - 24]).mean(), y[origin : origin + 4]
        miss = came[:, None] - q
        loss = 2 * np.where(miss > 0, DECILES * miss, (DECILES - 1) * miss).mean(axis=1)
        errors = miss[:, 4], loss, came - y[origin - 1], came - y[origin - 24 : origin - 20]
        lines.append([*(np.abs(errors) / scale), (q[:, 0] <= came) & (came <= q[:, 8])])
    found = quick(frame, 4, every=10, target=target, inputs=None if target else ["price"])
    table = found.by_step.unstack()
    names = [("mase", "model"), ("quantile_loss", "model"), ("mase", "last value")]
    names += [("mase", "seasonal naive"), ("coverage_80", "model")]
    np.testing.assert_allclose(table[names].T, np.mean(lines, axis=0))
    assert found.notes == ["The model was given the true 'price' of the steps ahead."]


def test_later_values_change_no_forecast_baseline_or_scale(trials):
    frame = hourly()
    quick(frame, every=20)
    frame.loc[277:, "load"] *= 1000
    quick(frame, every=20)
    assert [trial.origin for trial in trials] == [257, 277, 297] * 2
    for before, after in zip(trials[:3], trials[3:], strict=True):
        same = [np.array_equal(before.scale, after.scale)]
        same += [np.array_equal(g.quantiles, after.guesses[m].quantiles) for m, g in before.guesses.items()]
        assert same == [before.origin <= 277] * 4


def test_the_way_that_rows_are_handed_over_changes_nothing(monkeypatch):
    frame = hourly()
    expected = quick(frame).summary
    assert quick(frame[i : i + 7] for i in range(0, 300, 7)).summary == expected
    assert quick(frame.set_index("time")).summary == expected
    assert quick(frame.astype({"time": str}).to_dict("records")).summary == expected
    monkeypatch.setattr(spool, "_CELLS", 1)
    monkeypatch.setattr(spool, "_LEAST_ROWS", 11)
    monkeypatch.setattr(series, "_STEP_ROWS", 16)
    assert quick(frame).summary == expected
    assert quick(frame[::-1]).summary == expected
    assert quick(frame.sample(frac=1, random_state=0)).summary == expected


def test_the_hour_that_autumn_repeats_keeps_its_place():
    times = pd.date_range("2024-10-25", periods=300, freq="15min", tz="Europe/Berlin")
    frame = hourly().assign(time=times)
    expected = quick(frame, sort=False).summary
    assert quick(frame.sample(frac=1, random_state=0)).summary == expected
    assert quick(frame.astype({"time": str})).summary == expected
    local = frame.assign(time=times.tz_localize(None))
    assert quick(local).summary == quick(local, sort=False).summary


def test_a_series_holds_a_bounded_number_of_rows(monkeypatch):
    monkeypatch.setattr(series, "_STEP_ROWS", 50)
    monkeypatch.setattr(series, "KEPT_ROWS", 100)
    frame, held = hourly(2000), []
    one = series.Series(series.Task(3, None, None, {"time": "time"}), [1997], lambda rows: None)
    for start in range(0, 2000, 20):
        done = list(one.add(frame[start : start + 20]))
        held.append(len(one._kept) + sum(map(len, one._waiting)))
    assert len(done) == 1 and max(held) < 200


def test_each_key_is_scored_as_if_alone_and_short_ones_are_named():
    frame, done = shops(200, 150, 9), []
    found = quick(frame.sort_values("time", kind="stable"), key="shop", every=9, progress=done.append)
    alone = quick(hourly(150, 1), every=9)
    pd.testing.assert_frame_equal(found.by_key.loc["s1"], alone.table)
    assert found.notes == ["Left out, with fewer than 14 rows: 's2'."]
    assert done == sorted(done) and done[-1] == len(frame)
    backwards = quick(frame[::-1], key="shop", every=9)
    pd.testing.assert_frame_equal(backwards.by_key.loc["s1"], alone.table)


@pytest.mark.parametrize("order", ["shop", "time"])
def test_several_series_need_a_key(order):
    with pytest.raises(InputError, match="several series, told apart by 'shop'. Give key='shop'"):
        quick(shops(100, 100).sort_values(order, kind="stable"))


def test_a_second_series_is_found_far_down(monkeypatch):
    monkeypatch.setattr(spool, "_CELLS", 1)
    with pytest.raises(InputError, match="Give key='shop'"):
        quick(shops(9_990, 3_000))


def test_known_inputs_of_the_steps_ahead_are_used():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"offer": rng.integers(2, size=500)})
    frame["sales"] = 20 + 10 * frame["offer"] + rng.normal(size=500)
    found = backtest(frame, 3, inputs=["offer"], origins=12)
    assert found.verdict.startswith("The model beats the last value.")
    assert found.table.loc["model", "mase"] < 0.4
    assert list(found.table.index) == ["model", "last value"] and "no season is known" in found.notes[-1]


def test_untidy_rows_are_scored_where_they_can_be():
    frame = (
        hourly()
        .assign(still=1.0, late=np.nan, offer=None, day=["a", "b", "c"] * 100)
        .astype({"load": object})
    )
    frame.loc[298, "load"], frame.loc[100, "load"], frame.loc[50, "time"] = None, "broken", pd.NaT
    frame.loc[297:, ["late", "offer"]] = 5.0, "new"
    found = quick(frame, every=10)
    assert found.by_column["values"].xs("model", level="method").to_dict() == {"load": 8, "still": 0}
    assert json.loads(json.dumps(found.summary, allow_nan=False))["by_column"][-1]["mase"] is None


def test_the_season_follows_the_wall_clock_through_summer_time():
    time = pd.date_range("2024-10-18", periods=240, freq="h", tz="Europe/Berlin")
    frame = pd.DataFrame({"time": time, "open": (time.hour >= 8) * 1.0})
    assert quick(frame, 12, every=8).table.loc["seasonal naive", "mase"] == 0


def test_an_exact_season_is_a_loss_or_a_tie_and_no_division_by_zero():
    frame = pd.DataFrame({"y": np.sin(np.arange(200) * np.pi / 3)})
    found = backtest(frame, 2, period=6, origins=8)
    assert "Seasonal naive made no error." in found.verdict
    assert re.match("The model (loses to|ties with) seasonal naive", found.verdict)


def test_a_past_too_short_for_the_season_is_said():
    frame = pd.DataFrame({"time": pd.date_range("2020", periods=30, freq="MS"), "y": hourly(30)["load"]})
    found = quick(frame, 2, every=5)
    assert found.summary["season"] == 12
    assert found.notes == ["At 1 of the origins seasonal naive had no season, and was the last value."]
    assert found.verdict.startswith("There are too few forecasts to tell.")


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (hourly(40), {"horizon": 24}, "24 needs 56 rows, and there are 40. .* at most 16"),
        (shops(9, 12), {"key": "shop"}, "the longest series has 12"),
        (hourly(), {"horizon": 10_001}, "past the limit of 10,000"),
        (hourly(), {"horizon": 0}, "horizon must be a whole number"),
        (hourly(), {"every": 1.5}, "every must be a whole number"),
        (hourly(), {"key": "shop"}, "no key column 'shop'"),
        (hourly(), {"key": "time"}, "must be different columns"),
        (hourly(), {"target": "lod"}, "no target column 'lod'"),
        (hourly(), {"horizn": 3}, "no setting 'horizn'"),
        (hourly().assign(shop=None), {"key": "shop"}, "key 'shop' is missing"),
        (hourly().assign(load=1.0), {}, "nothing to score"),
        (hourly().assign(load="text"), {}, "nothing to score"),
        (hourly()[:0], {}, "no rows"),
    ],
)
def test_what_cannot_be_tested_is_refused(frame, options, message):
    with pytest.raises(InputError, match=message):
        quick(frame, **options)


@pytest.mark.parametrize("horizon", [1, 30])
def test_the_report_has_pictures_and_keeps_names_as_text(tmp_path, horizon):
    frame = shops(120, 120).rename(columns={"load": "<b>$x$"}).replace({"shop": {"s0": "<script>"}})
    found = quick(frame, horizon, key="shop", origins=2)
    found.write_report(tmp_path / "page.html", title="<i>")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count('class="chart"') == 2 and "&lt;script&gt;" in page and "&lt;b&gt;$x$" in page
    assert "<script>" not in page and "<i>" not in page
    assert found.verdict.split(". ")[0] in page and found.verdict.split(". ")[0] in repr(found)


@pytest.mark.parametrize("dated", [True, False])
def test_the_reports_axes_have_dates_if_the_rows_do(tmp_path, dated):
    times = pd.date_range("2024-03-01", periods=200, freq="D") if dated else np.arange(200)
    frame = pd.DataFrame({"t": times, "y": np.random.default_rng(0).normal(size=200)})
    quick(frame, 7, time="t", origins=3).write_report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert ("01 Sep<" in page) == dated
    assert {"steps after the origin" in page, "row of the origins" in page} == {not dated}


def test_copies_of_a_series_are_no_further_evidence():
    one = pd.DataFrame({"y": np.random.default_rng(0).normal(size=200).cumsum()})
    copies = pd.concat([one.assign(key=key) for key in range(8)])
    alone, together = backtest(one, 5, every=5), backtest(copies, 5, key="key", every=5)
    intervals = [re.findall(r"interval [\d.]+ to [\d.]+", str(each.verdict)) for each in (alone, together)]
    assert intervals[0] and intervals[0] == intervals[1]


def test_a_verdict_from_few_dates_says_so():
    frame = shops(*[60] * 6)
    few, many = (str(quick(frame, key="shop", origins=n, every=5).verdict) for n in (1, 6))
    assert "holds for those dates" in few and "holds for those dates" not in many
