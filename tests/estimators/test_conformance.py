"""What holds for every estimator: causality, exactness, and reads that change nothing."""

import copy
import pickle
import random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_rrnade import Classifier, DensityEstimator, InputError, checkpoint, load
from tests.streams import TASKS, untidy, wander

each_task = pytest.mark.parametrize("task", TASKS, ids=repr)
VARIANTS = [
    {},
    {"forgetting": 0.99, "cell": "lstm"},
    {"forgetting": "mhpp", "period": 7},
    {"trainer": "windowed", "cell": "second-order", "window": 3, "likelihood_length": 2},
    {"published": True},
    {"engine": "pyro"},
    {"engine": "pyro", "trainer": "windowed"},
]
each_variant = pytest.mark.parametrize("settings", VARIANTS, ids=lambda s: "-".join(map(str, s.values())))


def frozen(model):
    return checkpoint.to_bytes(model._to_checkpoint())


@each_task
@each_variant
def test_run_equals_the_one_row_loop_however_the_rows_are_split(task, settings, tmp_path):
    frame = untidy(110 if "engine" in settings else 300)
    y, whole, loop, split = task.labels(frame), *(task.cls(**settings) for _ in range(3))
    expected = task.outputs(task.run(whole, frame, y))
    assert np.isfinite(expected[60:]).all()

    by_row = []
    for x, label in zip(frame.to_dict("records"), y, strict=True):
        by_row.append(task.read(loop, x, label))
        task.learn(loop, x, label)
    np.testing.assert_array_equal(by_row, expected)

    pieces = []
    for start, stop in [(0, 1), (1, 1), (1, 32), (32, 70), (70, 77), (77, len(frame))]:
        pieces.append(task.outputs(task.run(split, frame[start:stop], y[start:stop])))
        split.save(tmp_path / "model")
        split = load(tmp_path / "model")
    np.testing.assert_array_equal(np.concatenate(pieces), expected)
    assert frozen(whole) == frozen(loop) == frozen(split)


@each_task
@given(row=st.integers(0, 199), value=st.sampled_from([np.nan, 1e30, -7.0]))
def test_a_later_row_changes_no_earlier_output(task, row, value):
    frame = wander(200)
    y, changed = task.labels(frame), frame.copy()
    changed.iloc[row:, 1], other = value, np.concatenate([y[:row], y[row:][::-1]])
    first, second = task.run(task.cls(), frame, y), task.run(task.cls(), changed, other)
    np.testing.assert_array_equal(task.outputs(first)[:row], task.outputs(second)[:row])
    assert not np.array_equal(task.outputs(first)[1:], task.outputs(second)[1:]) or row > 195


@each_task
def test_no_prediction_sees_its_own_row(task):
    frame = wander(200)
    y, changed = task.labels(frame), frame.copy()
    other = y.copy()
    other[-1] = y[np.argmax(y != y[-1])]
    if task.cls is DensityEstimator:
        changed.iloc[-1] += 3
    first, second = (task.run(task.cls(), *data).rows for data in [(frame, y), (changed, other)])
    predictions = first.filter(regex="median|lower|upper|prediction|^p_").columns
    assert len(predictions) >= 3
    pd.testing.assert_frame_equal(first[predictions], second[predictions])


@each_task
@pytest.mark.parametrize("rows", [0, 3, 150])
@pytest.mark.parametrize("engine", ["compiled", "pyro"])
def test_reading_changes_nothing(task, rows, engine):
    frame, model = wander(rows + 1), task.cls(engine=engine)
    y = task.labels(frame)
    task.run(model, frame[:rows], y[:rows])
    before = frozen(model)
    for x in ({"a": 1.0, "b": 1e30}, {}, {"never seen": 2.0, "kind": "word"}):
        task.read(model, x, y[0])
        if task.cls is Classifier:
            model.predict_one(x), model.uncertainty_one(x)
        else:
            distribution = model.predict_dist_one(x)
            distribution.sample(3), distribution.interval(), repr(distribution)
    if task.cls is not Classifier:
        assert np.isfinite(model.forecast(3, paths=5).paths).all()
    model.to_arviz(10), model.forgetting, model.changes, repr(model)
    assert frozen(model) == before


@each_task
@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_goes_on_alike_and_on_its_own(task, duplicate):
    frame, model = untidy(), task.cls()
    y = task.labels(frame)
    task.run(model, frame[:137], y[:137])
    twin, before = duplicate(model), frozen(model)
    expected = task.outputs(task.run(twin, frame[137:], y[137:]))
    assert frozen(model) == before
    np.testing.assert_array_equal(task.outputs(task.run(model, frame[137:], y[137:])), expected)


@each_task
def test_the_seed_decides(task):
    frame = wander(200)
    a, b, c = (task.outputs(task.run(task.cls(seed=seed), frame, task.labels(frame))) for seed in (1, 1, 2))
    np.testing.assert_array_equal(a, b)
    assert not np.allclose(a[50:], c[50:], rtol=1e-9)


def test_interleaved_models_behave_as_alone_and_leave_global_state_untouched():
    import pyro
    import torch

    frame = wander(70)
    alone = [
        DensityEstimator(engine="pyro", head=head).run(frame).rows["log_density"]
        for head in ("columns", "full")
    ]

    def users_own_step():
        weight = pyro.param("encoder", torch.zeros(1))
        return weight.item() + pyro.sample("noise", pyro.distributions.Normal(0, 1)).item() + random.random()

    with pyro.get_param_store().scope(), torch.random.fork_rng():
        pyro.set_rng_seed(0)
        expected = [users_own_step() + np.random.random() for _ in range(len(frame))]
        pyro.set_rng_seed(0)
        models, scores, own = (
            [DensityEstimator(engine="pyro", head=head) for head in ("columns", "full")],
            [],
            [],
        )
        for x in frame.to_dict("records"):
            scores.append([model.log_prob_one(x) for model in models])
            own.append(users_own_step() + np.random.random())
            for model in models:
                model.learn_one(x)
        assert list(pyro.get_param_store().keys()) == ["encoder"]
    assert own == expected
    np.testing.assert_array_equal(np.transpose(scores), alone)


@each_task
@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ({"b": [1, 2]}, "'b' holds a list"),
        ({"when": "yesterday"}, "'yesterday' is not a time"),
        ({"other": pd.Timestamp("2024-01-01")}, "pass time='other'"),
        ({(1, 2): 3.0}, "column names"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(task, bad, message):
    frame, model = wander(40).assign(when=pd.date_range("2024", periods=40, freq="h")), task.cls(time="when")
    y = task.labels(frame)
    task.run(model, frame, y)
    before, good = frozen(model), {"a": 1.0, "new": 2.0, "c": np.inf, "when": "2024-03-01"}
    with pytest.raises(InputError, match=message):
        task.learn(model, good | bad, y[0])
    with pytest.raises(InputError, match=message):
        task.run(model, [good, good | bad], y[:2])
    assert frozen(model) == before


@each_task
def test_too_many_columns_are_refused_before_any_is_added(task):
    model = task.cls()
    before = frozen(model)
    with pytest.raises(InputError, match="limit of 10,000"):
        task.learn(model, {f"x{i}": 1.0 for i in range(10_001)}, 1.0)
    assert frozen(model) == before


@each_task
def test_a_thousand_columns_work(task):
    values = np.random.default_rng(0).standard_normal((20, 1000))
    result = task.run(task.cls(), values, np.arange(20) % 2)
    assert np.isfinite(task.outputs(result)[1:]).all()


@each_task
def test_the_frames_index_comes_back(task):
    frame = wander(20).set_axis(pd.date_range("2024", periods=20, name="when"))
    result = task.run(task.cls(time="when"), frame, task.labels(frame))
    pd.testing.assert_index_equal(result.rows.index, frame.index)
    assert result.rows["row"].tolist() == list(range(20))


@each_task
@pytest.mark.parametrize("settings", [{}, {"window": 3, "likelihood_length": 3}], ids=str)
def test_what_was_read_before_a_row_is_learned_makes_no_difference(task, settings):
    frame, rng = untidy(200), np.random.default_rng(0)
    y, rows, quiet, asked = (
        task.labels(frame),
        frame.to_dict("records"),
        *(task.cls(**settings) for _ in range(2)),
    )
    for i, (x, label) in enumerate(zip(rows, y, strict=True)):
        for other in rng.choice([i, i - 1], rng.integers(3)):  # This row or the last, with any label.
            task.read(asked, rows[other], rng.choice(y))
        for model in (quiet, asked):
            task.learn(model, x, label if i % 7 else None)
    assert frozen(quiet) == frozen(asked)


@each_task
@pytest.mark.parametrize(
    "change",
    [
        {"a": 7.5},
        {"a": pd.NA},
        {"a": np.inf},
        {"new": 1.0},
        {"t": pd.Timestamp("2024-01-09", tz="UTC").tz_convert("Asia/Tokyo")},
    ],
    ids=str,
)
def test_a_prediction_is_reused_only_for_the_very_same_row(task, change):
    frame = wander(101).assign(t=pd.date_range("2024-01-01", periods=101, freq="h"))
    y, asked, unasked = task.labels(frame), task.cls(time="t"), task.cls(time="t")
    x = {"a": 1.0, "b": 2.0, "c": 3.0, "t": pd.Timestamp("2024-01-09", tz="UTC")}
    for model in (asked, unasked):
        task.run(model, frame[:100], y[:100])
    task.read(asked, x, y[0])
    x.update(change)
    for model in (asked, unasked):
        task.learn(model, x, y[100])
    assert frozen(asked) == frozen(unasked)


@each_task
@pytest.mark.parametrize("value", [1j, [1.0], np.ones(2), np.ones(1), np.datetime64(1, "ns")], ids=repr)
def test_an_odd_value_among_plain_numbers_is_refused(task, value):
    frame, model = wander(40), task.cls()
    y = task.labels(frame)
    task.run(model, frame, y)
    before = frozen(model)
    task.read(model, {"a": 5.0, "b": 2.0, "c": 3.0}, y[0])
    with pytest.raises(InputError, match="column 'a'"):
        task.learn(model, {"a": value, "b": 2.0, "c": 3.0}, y[0])
    assert frozen(model) == before
