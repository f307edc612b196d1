"""What each column is taken for, and the warnings."""

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import InputError
from bayes_rrnade.app.io.options import Choices, Spelling
from bayes_rrnade.app.io.stream import Stream
from tests.frames import read_all

rng = np.random.default_rng(0)
N = 200
SHOP = pd.DataFrame(
    {
        "n": np.arange(N),
        "order_id": rng.integers(10**6, size=N),
        "date": np.repeat(pd.date_range("2024-03-01", periods=10), 20),
        "hour": np.tile(np.arange(20), 10),
        "weekday": np.repeat(np.arange(10) % 7, 20),
        "sale": rng.integers(2, size=N),
        "total": 0,
        "cash": rng.poisson(30, N),
        "card": rng.poisson(50, N),
        "humid": rng.random(N),
        "shop": rng.choice(["north", "south"], N),
        "note": [f"note {i}" for i in range(N)],
    }
).assign(total=lambda frame: frame.cash + frame.card)


@pytest.fixture
def opened(tmp_path):
    def open_(frame=SHOP, **choices):
        frame.to_csv(tmp_path / "shop.csv", index=False)
        found = Stream([tmp_path / "shop.csv"], Choices(**choices))
        read_all(found)
        return found

    return open_


def test_roles_of_a_density(opened):
    found = opened()
    assert found.plan.having("modelled") == ["total", "cash", "card", "humid"]
    assert found.plan.having("input") == ["weekday", "sale"]
    assert found.plan.having("ignored") == ["n", "order_id", "note"]
    assert found.plan.having("time") == ["date", "hour"]
    assert found.plan.having("category") == ["shop"]
    assert not found.notes.warnings


def test_the_user_has_the_last_word(opened):
    plan = opened(columns=("N", "total"), inputs=("shop", "cash"), categories=("sale",)).plan
    assert plan.having("modelled") == ["n", "total"]
    assert (plan.inputs, plan.having("category"), plan.time) == (["cash"], ["sale", "shop"], "date")


def test_a_classifier_keeps_flags_codes_and_sums(opened):
    assert opened(label="shop").plan.having("modelled") == [
        "weekday",
        "sale",
        "total",
        "cash",
        "card",
        "humid",
    ]


def test_a_time_that_could_be_a_measurement_is_warned_of(opened):
    frame = SHOP[["humid"]].assign(time=45360 + np.arange(N) / 24)  # A spreadsheet's days, or seconds.
    assert "give it to --time" in opened(frame).notes.warnings[0]
    assert opened(frame, time=("time",)).plan.clock.unit == "spreadsheet day numbers"
    assert not opened(frame.assign(time=SHOP["cash"])).notes.warnings


def test_coin_flips_alone_are_modelled(opened):
    assert opened(SHOP[["sale"]]).plan.having("modelled") == ["sale"]


@pytest.mark.parametrize(
    ("frame", "choices", "message"),
    [
        (SHOP.assign(humid=0.5), {}, "constant in the first 200 rows: 'humid'"),
        (SHOP.assign(cash=SHOP.cash.mask(SHOP.n % 30 == 0, -200), total=SHOP.humid**2), {}, "--missing -200"),
        (SHOP.assign(Class=SHOP.shop), {}, "give --label Class"),
        (SHOP, {"target": "total"}, "'total' is an exact function of 'cash', 'card'"),
    ],
)
def test_warnings(opened, frame, choices, message):
    (warning,) = opened(frame, **choices).notes.warnings
    assert message in warning


def test_time_runs_on_within_each_key(opened):
    assert not opened(SHOP.sort_values("shop", kind="stable"), key="shop").notes.warnings


@pytest.mark.parametrize(
    ("choices", "message"),
    [
        ({"columns": ("cahs",)}, "--columns: .*shop.csv has no column 'cahs'. Did you mean 'cash'"),
        ({"label": "humid"}, "200 different numbers.*--target"),
        ({"target": "shop"}, "holds no numbers.*--label"),
        ({"columns": ("shop",)}, "holds no numbers"),
        ({"time": ("shop",)}, "is not a date"),
        ({"time": ("date", "card")}, "not a time of day"),
        ({"columns": ("cash",), "ignore": ("cash",)}, "both --columns and --ignore"),
        ({"label": "shop", "target": "cash"}, "not both"),
    ],
)
def test_refusals(opened, choices, message):
    with pytest.raises(InputError, match=message):
        opened(**choices)


def test_a_thousand_classes_and_a_thousand_columns_are_accepted(opened):
    frame = pd.DataFrame({"x": rng.random(1000), "y": rng.permutation(1000)})
    assert opened(frame, label="y").plan.having("label") == ["y"]
    wide = pd.DataFrame(rng.random((5, 1000))).add_prefix("c")
    assert len(opened(wide).plan.having("modelled")) == 1000


def test_real_files(data):
    air = read_all(Stream([data / "AirQualityUCI.csv.gz"], spelling=Spelling(missing=("-200",))))
    assert air.shape == (9357, 14)
    assert air.iloc[0, :2].tolist() == [pd.Timestamp("2004-03-10 18:00"), 2.6]
    assert air["CO(GT)"].isna().sum() == 1683
    bike = read_all(Stream([data / "bike_hour.csv.gz"]))
    assert bike["dteday"].is_monotonic_increasing and "cnt" in bike and "instant" not in bike
    electricity = Stream([data / "electricity.csv.gz"], Choices(label="label"))
    assert len(electricity.plan.having("modelled")) == 8
    thyroid = read_all(Stream([data / "hypothyroid.arff.gz"], Choices(label="class")))
    assert (thyroid["Class"] == "negative").sum() == 3481
