"""Rows as they come: gaps, new columns, categories, constants, odd units and wild values."""

import platform
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from bayes_rrnade import Classifier, DensityEstimator, Regressor
from tests.streams import TASKS, wander

each_task = pytest.mark.parametrize("task", TASKS, ids=repr)


def play(task, rows, y, **settings):
    model, outputs = task.cls(**settings), []
    for x, label in zip(rows, y, strict=True):
        outputs.append(task.read(model, x, label))
        task.learn(model, x, label)
    return np.array(outputs)


def assert_finite(result):
    numbers = result.rows.select_dtypes("number").to_numpy(float)
    assert np.isfinite(numbers[1:]).all()
    assert result.summary["refused_updates"] == 0


@each_task
def test_none_nan_and_an_absent_key_mean_the_same_and_are_not_zero(task):
    frame = wander(120)
    y, rows = task.labels(frame), frame.to_dict("records")

    def with_gaps(filler):
        return [
            {k: v for k, v in x.items() if k != "a"} | filler if i % 5 == 0 else x for i, x in enumerate(rows)
        ]

    absent = play(task, with_gaps({}), y)
    for filler in (None, np.nan, pd.NA, "", "n/a", np.inf, -1e300):
        np.testing.assert_array_equal(play(task, with_gaps({"a": filler}), y), absent)
    assert not np.allclose(play(task, with_gaps({"a": 0.0}), y)[20:], absent[20:])


def test_the_output_counts_observed_values_and_an_empty_row_gets_no_score():
    frame = wander(60).assign(never=np.nan)
    frame.loc[30:, "c"] = frame.loc[40] = np.nan
    result = DensityEstimator().run(frame)
    assert result.rows["observed"].tolist() == frame.notna().sum(axis=1).tolist()
    assert result.rows["log_density"].isna().tolist() == [row == 40 for row in range(60)]


def test_a_missing_column_is_marginalised_and_does_no_harm_when_gone_for_good():
    rng = np.random.default_rng(0)
    a = rng.standard_normal(4000)
    frame = pd.DataFrame({"a": a, "b": a + 0.1 * rng.standard_normal(4000)})
    gone = (rng.random(4000) < 0.1) | (frame.index >= 2000)
    density = DensityEstimator().run(frame.assign(a=frame["a"].mask(gone))).rows["log_density"]
    truth = -0.5 * np.log(2 * np.pi * np.e * 1.01)
    assert density[gone].loc[200:2000].mean() == pytest.approx(truth, abs=0.2)
    assert density[2200:].mean() == pytest.approx(truth, abs=0.08)


@each_task
def test_a_column_that_first_appears_at_row_500_is_used(task):
    frame = wander(2000)
    frame["b"] = frame["a"] + 0.1 * frame["c"]
    y, late = task.labels(frame), frame[["b"]].assign(a=frame["a"].where(frame.index >= 500))
    if task.cls is DensityEstimator:  # The pair is far more predictable than its columns apart.
        apart = sum(task.quality(task.run(task.cls(), frame[[name]], y)) for name in "ab")
    else:
        late, apart = late.drop(columns="b"), task.quality(task.run(task.cls(), frame[["c"]], y))
        late["c"] = frame["c"]
    assert task.quality(task.run(task.cls(), late, y))[1000:].mean() > apart[1000:].mean() + 0.3


@each_task
@pytest.mark.filterwarnings("ignore:column 'kind' has more than")
def test_categories_are_used_as_their_values_arrive_up_to_a_cap(task):
    rng = np.random.default_rng(0)
    kind = np.where(np.arange(1500) < 300, rng.integers(2, size=1500), rng.integers(3, size=1500))
    frame = pd.DataFrame(
        {"a": 3.0 * kind - 2 + 0.2 * rng.standard_normal(1500), "kind": np.array(list("xyz"))[kind]}
    )
    y = task.labels(frame)
    shown = frame if task.cls is DensityEstimator else frame.assign(a=rng.standard_normal(1500))
    with_kind, without = (
        task.quality(task.run(task.cls(), f, y))[700:].mean() for f in (shown, shown[["a"]])
    )
    assert with_kind > without + 0.7
    model = task.cls(max_categories=5)
    task.run(model, frame.assign(kind=[f"id {i}" for i in range(1500)]), y)
    assert sum(part.name == "kind" and part.value is not None for part in model._machine.plan.parts) == 5


@each_task
@pytest.mark.parametrize("kind", ["constant", "zeros", "coin", "spikes"])
def test_degenerate_streams_stay_finite_and_the_model_still_learns_afterwards(task, kind):
    rows = np.arange(1000 if kind == "constant" else 100_000)
    values = {
        "constant": np.full(len(rows), 3.5),
        "zeros": np.zeros(len(rows)),
        "coin": np.random.default_rng(0).integers(2, size=len(rows)),
        "spikes": 50.0 * (rows % 30 == 0),
    }[kind]
    frame, model = pd.DataFrame({"a": values}, dtype=float), task.cls()
    assert_finite(
        task.run(model, frame, values if task.cls is Regressor else np.where(values, "high", "low"))
    )
    after = wander(3000)[["a"]]
    y = task.labels(after)
    result, fresh = task.run(model, after, y), task.run(task.cls(), after, y)
    assert_finite(result)
    assert task.quality(result)[1500:].mean() > task.quality(fresh)[1500:].mean() - 0.15


@each_task
@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="only x86 is told to flush them")
def test_a_column_that_falls_silent_leaves_no_slow_subnormal_numbers(task):
    frame, model, least = wander(20_000), task.cls(), sys.float_info.min
    frame.loc[100:, "b"] = 0.0
    task.run(model, frame, task.labels(frame))
    assert least / 2 > 0  # Python's own arithmetic still has them.
    tiny = [name for name, a in model._machine.export().items() if ((a != 0) & (abs(a) < least)).any()]
    assert tiny == []


@each_task
@pytest.mark.parametrize(("factor", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9)])
def test_units_change_the_density_by_the_jacobian_alone(task, factor, shift):
    frame = wander(600).round(3)
    y = task.labels(frame)
    moved = task.run(task.cls(), frame * factor + shift, y * factor + shift if task.cls is Regressor else y)
    jacobian = {DensityEstimator: 3, Regressor: 1, Classifier: 0}[task.cls] * np.log(factor)
    difference = (task.quality(moved) + jacobian - task.quality(task.run(task.cls(), frame, y)))[10:]
    assert abs(difference.mean()) < 2e-3
    assert np.median(np.abs(difference)) < 5e-3


@each_task
def test_tiny_and_huge_columns_share_a_row(task):
    frame = wander(400).mask(np.random.default_rng(0).random((400, 3)) < 0.1).dropna(how="all")
    y = task.labels(frame)
    huge = y * 1e80 if task.cls is Regressor else y
    plain, apart = task.run(task.cls(), frame, y), task.run(task.cls(), frame * [1e-80, 1e80, 1], huge)
    assert np.isfinite(task.quality(apart)).all() and apart.summary["refused_updates"] == 0
    for name in {"coverage_90", "accuracy"} & set(plain.summary):
        assert apart.summary[name] == pytest.approx(plain.summary[name], abs=0.02)


@each_task
@pytest.mark.parametrize("rows", [[0], [1], [5], [500], range(500, 540)])
def test_values_of_1e30_do_no_lasting_harm(task, rows):
    frame = wander(1500)
    y, wild = task.labels(frame), frame.copy()
    wild.loc[list(rows), "a"] = 1e30
    result = task.run(task.cls(), wild, np.where(wild["a"] > 1e9, 1e30, y) if task.cls is Regressor else y)
    assert_finite(result)
    assert task.quality(result)[800:].mean() > task.quality(task.run(task.cls(), frame, y))[800:].mean() - (
        0.05 if len(rows) == 1 else 0.12
    )


def test_a_jump_of_a_million_scales_is_followed():
    frame = wander(1500)
    jumped = DensityEstimator().run(frame.assign(a=frame["a"] + 1e6 * (frame.index >= 500)))
    assert (
        jumped.rows["log_density"][800:].mean()
        > DensityEstimator().run(frame).rows["log_density"][800:].mean() - 0.1
    )


@each_task
def test_infinity_and_stray_words_are_missing_and_counted(task):
    frame = wander(50)
    y, odd, model = task.labels(frame), frame.astype(object), task.cls()
    odd.loc[[10, 20, 30], "b"] = [np.inf, "oops", str(frame.loc[30, "b"])]
    frame.loc[[10, 20], "b"] = np.nan
    result = task.run(model, odd, y)
    np.testing.assert_array_equal(task.outputs(result), task.outputs(task.run(task.cls(), frame, y)))
    assert result.summary["unreadable_values"] == model.problems["unreadable_values"] == 2


@each_task
def test_the_order_of_keys_changes_nothing_and_the_dict_is_neither_changed_nor_kept(task):
    frame = wander(60).assign(kind=list("xyz") * 20)
    y, rows, model, outputs = task.labels(frame), frame.to_dict("records"), task.cls(), []
    for x, label in zip(rows, y, strict=True):
        backwards = dict(reversed(x.items()))
        outputs.append(task.read(model, backwards, label))
        task.learn(model, backwards, label)
        assert list(backwards.items()) == list(reversed(x.items()))
        backwards.update(a=1e9, kind="other")
    np.testing.assert_array_equal(outputs, play(task, rows, y))


@each_task
@pytest.mark.parametrize("trainer", ["svi", "windowed"])
def test_an_update_that_is_not_finite_is_rolled_back_and_counted(task, trainer):
    frame, model = wander(60), task.cls(trainer=trainer)
    y = task.labels(frame)
    task.run(model, frame[:40], y[:40])
    network = model._machine.state.network
    before = network.weights.mean.copy()
    network.tape.gradient[0], network.tape.touched[0] = np.inf, 1  # As if a backward pass had overflowed.
    assert task.run(model, frame[40:41], y[40:41]).summary["refused_updates"] == 1
    np.testing.assert_array_equal(network.weights.mean, before)
    assert_finite(task.run(model, frame[41:], y[41:]))
    assert model.problems["refused_updates"] == 1


cells = st.one_of(st.none(), st.floats(), st.integers(-3, 3), st.floats(-1e-200, 1e-200), st.booleans())


@each_task
@given(rows=st.lists(st.tuples(cells, cells), min_size=1, max_size=12), repeats=st.integers(1, 20))
@example(rows=[(0.0, 0.0), (0.0, 0.0), (1.0, 1.0), (1e-200, 1e-200)], repeats=2)
def test_any_numbers_give_finite_scores(task, rows, repeats):
    frame = pd.DataFrame(rows * repeats, columns=["a", "b"], dtype=object)
    result = task.run(task.cls(), frame, frame["b"] if task.cls is Regressor else np.arange(len(frame)) % 3)
    scored = (result.rows["observed"] > 0).to_numpy() | (task.cls is Classifier)
    assert np.isfinite(task.quality(result)[scored]).all()
