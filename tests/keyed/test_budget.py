"""The budget of memory for all keys."""

import gc
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import Classifier, DensityEstimator, InputError, Keyed, load
from bayes_rrnade.keyed import budget
from tests.keyed.test_keyed import state


def rows(keys, columns=3, each=1):
    values = np.random.default_rng(0).normal(size=(len(keys) * each, columns))
    return pd.DataFrame(values).assign(k=np.tile(keys, each))


@pytest.fixture
def fleet():
    """Two keys, and room for one and a half more."""
    fleet = Keyed(DensityEstimator(), "k")
    fleet.run(rows([0, 1]))
    fleet.max_memory = fleet.memory * 7 // 4
    return fleet


def test_the_key_that_would_pass_it_is_refused_and_nothing_changes(fleet):
    before, held = state(fleet), fleet.memory
    with pytest.raises(
        InputError, match=r"the key 3 needs \d+ kB, and with it 4 keys exceed the budget of 1\."
    ):
        fleet.run(rows(range(100_000)))
    assert (state(fleet), fleet.memory) == (before, held)
    fleet.run(rows([2, 1]))
    before, row = state(fleet), {"k": 3, 0: 1.0, 1: 1.0, 2: 1.0}
    with pytest.raises(InputError, match="the key 3 needs"):
        fleet.learn_one(row)
    assert len(fleet.assess([row])) == 1 and state(fleet) == before
    fleet.discard(0)
    fleet.learn_one(row)
    assert fleet.keys() == [1, 2, 3] and fleet.memory == held * 3 // 2


def test_a_key_cannot_grow_past_it(fleet):
    before, wide = state(fleet), rows([1], 20)
    empty_first = pd.concat([pd.DataFrame({"k": [5]}), wide.assign(k=5)])
    for learn, given in ((fleet.run, wide), (fleet.run, empty_first), (fleet.learn_one, wide.iloc[0])):
        with pytest.raises(InputError, match="exceed the budget"):
            learn(given)
    assert state(fleet) == before


def test_a_checkpoint_opens_whole_and_goes_on_under_any_budget(fleet, tmp_path, monkeypatch):
    monkeypatch.setenv(budget.VARIABLE, "1kB")
    assert pickle.loads(pickle.dumps(fleet)).max_memory == fleet.max_memory > 1000
    fleet.max_memory = None
    fleet.save(tmp_path / "fleet")
    monkeypatch.setenv(budget.VARIABLE, "2 KiB")
    again = load(tmp_path / "fleet")
    assert again.max_memory == 2048 < again.memory
    pd.testing.assert_frame_equal(again.run(rows([0, 1])).rows, fleet.run(rows([0, 1])).rows)
    assert again.memory == fleet.memory
    with pytest.raises(InputError, match="budget of 2 kB"):
        again.run(rows([2]))


@pytest.mark.parametrize(("kind", "y"), [(DensityEstimator, None), (Classifier, [0, 1, None] * 2100)])
def test_what_is_counted_covers_what_is_held(kind, y):
    fleet, frame = Keyed(kind(), "k", threads=1), rows([0, 1], each=3150)
    options = {"tickets": True} if y else {}
    fleet.run(frame[:0], y and [], **options)
    tracemalloc.start()
    fleet.run(frame, y, **options)
    gc.collect()
    counted, held = fleet.memory, tracemalloc.get_traced_memory()[0]
    fleet.discard(0)
    freed = held - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert freed < counted - fleet.memory < 1.25 * freed


def test_the_default_heeds_a_containers_limit(tmp_path, monkeypatch):
    monkeypatch.delenv(budget.VARIABLE, raising=False)
    monkeypatch.setattr(budget, "_CGROUPS", tmp_path)
    (tmp_path / "memory.max").write_text("max\n")
    assert Keyed(DensityEstimator(), "k").max_memory > 10**8
    (tmp_path / "memory.max").write_text("30000000\n")
    assert Keyed(DensityEstimator(), "k").max_memory == 10**7


@pytest.mark.parametrize("size", [0, -1, 1.5, True, "", "lots", "8 parsecs", float("inf")])
def test_a_budget_must_be_a_size(size):
    with pytest.raises(InputError, match="max_memory must be"):
        Keyed(DensityEstimator(), "k", max_memory=size)
