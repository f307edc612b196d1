"""Categories with more values than get an indicator: each has its own effect, or a warning says otherwise."""

import pickle
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import Classifier, DensityEstimator, Keyed, Regressor, load
from bayes_rrnade.app.cli import invoke
from bayes_rrnade.engine.pooling import POOL_ROOM

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def stalls(values, rows, spread=8.0, seed=0):
    """Sales with a noise of 1, so that the least mean error is 0.8; each stall's effect; each row's stall."""
    rng = np.random.default_rng(seed)
    effects, which = rng.normal(0, spread, values), rng.integers(values, size=rows)
    frame = pd.DataFrame({"price": rng.normal(size=rows), "stall": [f"no. {i}" for i in which]})
    frame["sales"] = 50 + effects[which] - 2 * frame["price"] + rng.normal(size=rows)
    return frame, effects, which


def late_error(frame, last=2000, **options):
    found = Regressor().run(frame, "sales", **options).rows
    return (found["prediction"] - frame["sales"]).abs().iloc[-last:].mean()


def width(marginal):
    return marginal.quantile(0.95) - marginal.quantile(0.05)


@pytest.fixture(scope="module")
def trained():
    frame, effects, _ = stalls(200, 5000)
    model = Regressor()
    model.run(frame, "sales")
    return model, effects


@pytest.mark.parametrize(("values", "rows"), [(40, 4000), (300, 6000), (1500, 15000), (5000, 50000)])
def test_each_value_gets_its_own_effect(values, rows):
    frame, *_ = stalls(values, rows)
    later = Regressor().run(frame, "sales").rows.assign(y=frame["sales"]).iloc[-2000:]
    assert (later["prediction"] - later["y"]).abs().mean() < 0.95
    assert 0.87 < later["y"].between(later["lower"], later["upper"]).mean() < 0.93


def test_values_that_do_not_differ_cost_nothing():
    frame, *_ = stalls(1000, 4000, spread=0)
    assert late_error(frame) < 1.02 * late_error(frame.drop(columns="stall"))


def test_an_unseen_or_missing_value_is_as_uncertain_as_values_differ(trained):
    model, effects = trained
    assert width(model.predict_dist_one({"price": 0.0, "stall": "no. 150"})) < 4
    for stall in ("brand new", None):
        guess = model.predict_dist_one({"price": 0.0, "stall": stall})
        assert guess.median() == pytest.approx(50 + effects.mean(), abs=1.5)
        assert width(guess) == pytest.approx(3.29 * effects.std(), rel=0.15)


def test_reading_changes_nothing(trained):
    model, _ = trained
    before = pickle.dumps(model)
    model.score_one({"price": 0.0, "stall": "brand new"}, 70.0)
    model.forecast(2, [{"price": 0.0, "stall": "newer still"}] * 2, paths=5)
    assert pickle.dumps(model) == before


def test_a_forecast_follows_the_future_values(trained):
    model, effects = trained
    future = pd.DataFrame({"price": 0.0, "stall": ["no. 7", "no. 120", "no. 199", "brand new"]})
    medians = model.forecast(4, future, paths=100).median().iloc[:3, 0]
    np.testing.assert_allclose(medians, 50 + effects[[7, 120, 199]], atol=1)


def test_effects_may_wander_or_jump():
    frame, _, which = stalls(100, 8000)
    rng, row = np.random.default_rng(1), np.arange(8000)
    walks = rng.normal(0, 0.05, (8000, 100)).cumsum(axis=0)[row, which]
    assert late_error(frame.assign(sales=frame["sales"] + walks)) < 1.15  # A plain mean errs by 2.
    for jumps in (20.0 * (which < 5), rng.normal(0, 8, 100)[which]):
        assert late_error(frame.assign(sales=frame["sales"] + jumps * (row > 4000))) < 1.0


def test_a_common_level_may_wander_under_the_effects():
    frame, *_ = stalls(100, 6000)
    frame["sales"] += np.random.default_rng(1).normal(0, 1, 6000).cumsum()
    assert late_error(frame) < 1.55  # The best filter errs by 1.29.


def test_what_was_learned_before_the_limit_is_kept():
    frame, effects, which = stalls(33, 3000)
    model = Regressor()
    model.run(frame[which < 32], "sales")
    model.learn_one({"price": 0.0, "stall": "no. 32"}, 50 + effects[32])
    found = [model.predict_one({"price": 0.0, "stall": f"no. {i}"}) for i in range(33)]
    assert np.abs(found - (50 + effects)).mean() < 0.3


@pytest.mark.parametrize("values", [25, 150])
def test_several_categories_add_up(values):
    """Three times 25 values are within the limit of each, but more than a regression takes."""
    frame, *_ = stalls(values, 8000)
    for seed, name in enumerate(["ware", "buyer"], 1):
        other, effects, which = stalls(values, 8000, seed=seed)
        frame[name], frame["sales"] = other["stall"], frame["sales"] + effects[which]
    assert late_error(frame) < 1.0


def test_late_labels_teach_the_effects():
    assert late_error(stalls(200, 5000)[0], delay=100) < 0.9


def test_each_column_of_a_density_has_its_own_effects():
    frame, _, which = stalls(200, 6000)
    frame["waste"] = np.random.default_rng(1).normal(0, 5, 200)[which] + 0.5 * frame["sales"]
    frame["waste"] += np.random.default_rng(2).normal(size=6000)
    found = DensityEstimator(inputs=["price"]).run(frame).rows
    assert found["log_density"].iloc[-2000:].mean() > -2 * 1.42 - 0.15


def test_rows_one_by_one_and_a_restart_give_the_same(tmp_path):
    frame, *_ = stalls(80, 400)
    frame["ware"] = stalls(50, 400, seed=1)[0]["stall"].mask(frame.index % 7 == 0)
    frame["buyer"] = stalls(20, 400, seed=2)[0]["stall"]
    expected, model, found = Regressor().run(frame, "sales").rows["prediction"], Regressor(), []
    for i, row in enumerate(frame.to_dict("records")):
        y = row.pop("sales")
        found.append(model.predict_one(row))
        model.learn_one(row, y)
        if i % 45 == 0:
            model.save(tmp_path / "model")
            model = load(tmp_path / "model")
    np.testing.assert_array_equal(found, expected)


def test_keys_have_their_own_effects():
    frames = [stalls(60, 600, seed=seed)[0] for seed in range(3)]
    mixed = pd.concat([frame.assign(town=i) for i, frame in enumerate(frames)]).sort_index(kind="stable")
    keyed = Keyed(Regressor(), key="town")
    found = np.concatenate(
        [keyed.run(part, "sales").rows["prediction"] for part in (mixed[:900], mixed[900:])]
    )
    for i, frame in enumerate(frames):
        np.testing.assert_array_equal(found[i::3], Regressor().run(frame, "sales").rows["prediction"])


def test_memory_is_bounded_and_forgetting_is_told_once():
    def size(model):
        return sum(array.nbytes for array in model._machine.export().values())

    model, few = Regressor(), Regressor()
    few.run(stalls(32, 500)[0], "sales")
    model.run(stalls(100, 500)[0], "sales")
    before = size(model)
    assert size(few) < before - 100_000
    regulars, *_ = stalls(100, 6 * POOL_ROOM)
    regulars.loc[::2, "stall"] = [f"once {i}" for i in range(3 * POOL_ROOM)]
    with pytest.warns(UserWarning, match="'stall' has more than about 6,000 values") as caught:
        found = model.run(regulars, "sales").rows
    assert len(caught) == 1 and size(model) < before + 2000
    assert (found["prediction"] - regulars["sales"]).iloc[-1999::2].abs().mean() < 0.9


def sold_out(values, rows, spread=8.0, seed=0):
    """Labels that, at the usual spread, the stall nearly decides."""
    frame, *_ = stalls(values, rows, spread, seed)
    return frame.drop(columns="sales"), frame["sales"] > 50


@pytest.mark.parametrize("delay", [0, 50])
@pytest.mark.parametrize("forgetting", ["learned", "none", 0.9999])
def test_a_classifier_tells_every_value_apart(forgetting, delay):
    x, y = sold_out(300, 8000)
    rows = Classifier(forgetting=forgetting).run(x, y, delay=delay).rows[-2000:]
    assert (rows["prediction"] == y[-2000:]).mean() > 0.9
    np.testing.assert_allclose(rows["p_True"] + rows["p_False"], 1)
    np.testing.assert_array_equal(rows["prediction"], rows["p_True"] > 0.5)


def test_a_classifier_loses_nothing_to_values_that_say_nothing():
    x, y = sold_out(300, 6000, spread=0)
    later = ~x["stall"].isin(x["stall"].unique()[:32])
    tables = x, x.assign(stall=x["stall"].mask(later, "other"))
    apart, shared = (Classifier(max_categories=33).run(own, y).summary["log_loss"] for own in tables)
    assert apart < shared + 0.005


def test_a_classifier_follows_effects_that_turn_round():
    x, y = sold_out(100, 16000)
    y = y ^ (y.index >= 8000)
    assert (Classifier().run(x, y).rows["prediction"] == y)[-2000:].mean() > 0.85


def test_a_classifier_s_effects_are_the_same_by_rows_and_after_saving(tmp_path):
    x, y = sold_out(60, 900)
    x, y = x.assign(stall=x["stall"].mask(x.index % 7 == 0)), y.astype(str).mask(y.index % 400 == 399, "rare")
    x["late"] = np.where(x.index < 700, np.nan, x["price"] ** 2)
    whole, model, found = Classifier().run(x, y).rows["p_True"], Classifier(), []
    for i, row in enumerate(x.to_dict("records")):
        found.append(model.predict_proba_one(row).get("True", 0.0))
        model.learn_one(row, y[i])
        if i == 500:
            model.save(tmp_path / "model")
            model = load(tmp_path / "model")
    np.testing.assert_array_equal(found, whole)


def test_a_classifier_s_pool_makes_room_and_says_so():
    x = pd.DataFrame({"order": [f"no. {i}" for i in range(9000)] + ["a", "b"] * 200})
    y = np.r_[np.random.default_rng(0).integers(2, size=9000), [0, 1] * 200]
    with pytest.warns(UserWarning, match="'order' has more than about 6,000 values"):
        assert (Classifier(experts=("linear",)).run(x, y).rows["prediction"] == y)[-100:].all()


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_the_published_model_warns_once_that_values_share(kind):
    make = partial(kind, published=True)
    frame, *_ = stalls(60, 300)
    x, y = frame.drop(columns="sales"), (frame["sales"] > 50).astype(int)
    with pytest.warns(UserWarning, match="'stall' has more than 32 values.*max_categories"):
        make().run(x, y)
    model = make()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for row, label in zip(x.to_dict("records"), y, strict=True):
            model.learn_one(row, label)
    assert sum("32 values" in str(warning.message) for warning in caught) == 1


def test_the_command_line_keeps_an_id_that_repeats(tmp_path, capsys):
    frame, _, which = stalls(150, 4000)
    path, out = str(tmp_path / "in.csv"), str(tmp_path / "out.csv")
    frame.drop(columns="stall").assign(stall_id=which, order_id=np.arange(4000) * 3).to_csv(path, index=False)
    assert invoke(["run", path, "--target", "sales", "--out", out]) == 0
    assert (pd.read_csv(out)["prediction"] - frame["sales"]).iloc[-2000:].abs().mean() < 0.9
    assert "stall_id (an id that repeats)" in capsys.readouterr().err
    frame.assign(sales=np.where(frame["sales"] > 50, "high", "low")).to_csv(path, index=False)
    assert invoke(["run", path, "--label", "sales", "--out", out]) == 0
    found = pd.read_csv(out)[-1000:]
    assert (found["prediction"] == found["sales"]).mean() > 0.9


@pytest.mark.parametrize("unit", [1000, 0.001])
def test_effects_follow_a_change_of_unit(unit):
    frame, *_ = stalls(200, 5000)
    frame.loc[2500:, "sales"] *= unit
    assert late_error(frame, last=1500) < unit


def test_skewed_noise_and_bursts_of_one_value_do_not_lead_the_effects_astray():
    """As with ratings: most are near the top, and a rater gives several at a time."""
    rng = np.random.default_rng(0)
    effects, which = rng.normal(0, 1, 1500), np.repeat(rng.integers(1500, size=10000), 3)
    noise = -rng.lognormal(0, 0.8, 30000)
    frame = pd.DataFrame({"rater": [f"r{i}" for i in which], "sales": effects[which] + noise})
    assert late_error(frame) < 1.15 * np.abs(noise - np.median(noise))[-2000:].mean()


def test_a_model_of_the_first_format_takes_up_many_values():
    model = load(Path(__file__).parents[1] / "checkpoints" / "Regressor-1.safetensors")
    frame, *_ = stalls(100, 5000)
    if model.settings.time is not None:
        frame[model.settings.time] = pd.date_range("2030-01-01", periods=5000, freq="h")
    found = model.run(frame, "sales").rows
    assert (found["prediction"] - frame["sales"]).iloc[-1000:].abs().mean() < 1.0


def test_an_input_past_the_64th_counts_also_in_a_model_stored_without_it(monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(1500, 80))).add_prefix("x", axis=1).rename(columns={"x79": "z"})
    y = 5 * x["z"] + rng.normal(0, 0.1, 1500)
    with monkeypatch.context() as patch:
        patch.setattr("bayes_rrnade.engine.plan.MOST_INPUTS", 64)
        (stored := Regressor()).run(x[:200], y[:200], delay=2)
        stored.save(tmp_path / "model")
    for model in (Regressor(), load(tmp_path / "model")):
        assert (model.run(x[200:], y[200:]).rows["prediction"] - y[200:]).abs().tail(300).mean() < 0.2
