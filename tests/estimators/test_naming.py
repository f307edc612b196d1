"""Settings that name no column."""

import pickle
import warnings
from contextlib import contextmanager

import pandas as pd
import pytest

from bayes_rrnade import Classifier, DensityEstimator, Keyed, Regressor, backtest, compare
from tests.streams import wander

FRAME = wander(60).set_axis(["flow", "Heat", "pressure"], axis=1)
ROWS = FRAME.to_dict("records")
TYPO = "names 'heta', but there is no such column so far; the nearest is 'Heat'"


@contextmanager
def told(*expected):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        yield
    found = [warning for warning in caught if warning.category is UserWarning]
    assert [str(warning.message) for warning in found] == list(expected)
    assert all(warning.filename == __file__ for warning in found)


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        *((name, ["flow", "heta"]) for name in ("inputs", "categories", "watch")),
        ("bounds", {"heta": (0, 1)}),
        ("direction", {"heta": "up"}),
        ("min_deviation", {"heta": 1}),
    ],
)
def test_a_misspelt_name_is_told_of_once(setting, value):
    model = DensityEstimator(**{setting: value})
    with told(f"{setting} {TYPO}"):
        model.run(FRAME[:0])
        model.run(FRAME[:5])
        model.run(FRAME[5:10].assign(late=1.0))
        pickle.loads(pickle.dumps(model)).learn_one({"later": 1.0})


@pytest.mark.parametrize("keyed", [False, True])
def test_row_by_row_the_time_is_checked_too(keyed):
    model = Keyed(Classifier(time="heta"), "k") if keyed else Classifier(time="heta")
    with told(f"time {TYPO}"):
        for i, row in enumerate(ROWS[:3]):
            model.predict_one(row | {"k": i})
            model.learn_one(row | {"k": i}, "a")


def test_many_models_give_one_warning():
    fleet, frame = Keyed(DensityEstimator(inputs=["heta"]), "k"), FRAME.assign(k=FRAME.index % 2)
    with told(f"inputs {TYPO}"):
        fleet.run(frame)
        fleet.run(frame.assign(k=2, flow=None, Heat=None, pressure=None))
    with told(f"inputs {TYPO}"):
        backtest(frame, 1, key="k", origins=1, inputs=["heta"])
    with told(f"inputs {TYPO}"):
        compare(FRAME, grid=[0.9], inputs=["heta"])
    for model in (fleet, fleet.snapshot(0)):
        with told(f"direction {TYPO}"):
            model.set_alarms(direction={"heta": "up", "flow": "down"})


def test_names_that_are_there_give_none():
    frame = FRAME.assign(empty=None).set_axis(pd.date_range("2024", periods=60, name="at"))
    with told():
        DensityEstimator(time="at", inputs=["empty"], bounds={"flow": (0, None)}).run(frame)
        Keyed(DensityEstimator(categories=["k"]), "k").run(FRAME.assign(k=1))
        Regressor(bounds={"flow": (0, None)}, direction="up").run(FRAME, "flow")


def test_a_regressor_tells_of_bounds_that_are_not_its_targets():
    with told(
        "bounds names the feature 'Heat', but a Regressor applies it to its target. "
        "bounds names 'flow', which is ignored: a Regressor takes one, for its target"
    ):
        Regressor(bounds={"Heat": (0, 1), "flow": (0, 9)}).run(FRAME, "flow")


def test_a_column_that_comes_later_gets_its_role():
    model = DensityEstimator(inputs=["heta"])
    with told(f"inputs {TYPO}"):
        model.learn_one(ROWS[0])
        model.learn_one(ROWS[1] | {"heta": 1.0})
    assert model.columns == ["flow", "Heat", "pressure"]


@pytest.mark.filterwarnings("error")
def test_as_an_error_it_leaves_the_model_as_it_was():
    model = DensityEstimator(inputs=["heta"])
    for learn, rows in ((model.run, FRAME), (model.learn_one, ROWS[0])):
        with pytest.raises(UserWarning, match=TYPO):
            learn(rows)
    assert (model.rows_seen, model.columns) == (0, [])
