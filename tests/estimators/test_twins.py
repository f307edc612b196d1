"""Any mix of reads, learning, late labels, growth, restarts and copies gives what an unbroken twin gives."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    precondition,
    rule,
    run_state_machine_as_test,
)

from bayes_rrnade import Classifier, DensityEstimator, Keyed, Regressor, checkpoint, loading

SETTINGS = [{}, {"window": 3, "likelihood_length": 2, "forgetting": 0.99}, {"time": "time"}]


def frozen(model):
    return checkpoint.to_bytes(model._to_checkpoint())


def restarted(model):
    return loading.restore(checkpoint.from_bytes(frozen(model)), "the file")


class Twins(RuleBasedStateMachine):
    """`model` is read, saved and copied. `twin` only learns."""

    def __init__(self, kind, keyed):
        super().__init__()
        self.kind, self.keyed, self.supervised = kind, keyed, kind is not DensityEstimator
        self.rng, self.waiting, self.rows = np.random.default_rng(0), [], 0
        self.sizes = {"columns": 1, "categories": 1, "classes": 2}

    @initialize(chosen=st.sampled_from(SETTINGS), rows=st.sampled_from([0, 40]))
    def start(self, chosen, rows):
        self.timed, self.model, self.twin = "time" in chosen, *(self.kind(memory=64, **chosen) for _ in "ab")
        if self.keyed:
            self.model, self.twin = Keyed(self.model, "key"), Keyed(self.twin, "key")
        self.learn(rows)

    def row(self):
        """The features, and what follows them in a call."""
        rng, sizes, self.rows = self.rng, self.sizes, self.rows + 1
        x = {f"x{j}": rng.normal() for j in range(sizes["columns"]) if rng.random() > 0.1}
        x["kind"] = f"k{rng.integers(sizes['categories'])}"
        x |= {"key": int(rng.integers(2))} if self.keyed else {}
        x |= {"time": 3600.0 * self.rows} if self.timed else {}
        y = int(rng.integers(sizes["classes"])) if self.kind is Classifier else x.get("x0", 0) + rng.normal()
        return x, [y] * self.supervised

    @rule(what=st.sampled_from(["columns", "categories", "classes"]))
    def grow(self, what):
        self.sizes[what] += 1
        self.learn(6)

    @rule(count=st.integers(1, 20))
    def learn(self, count):
        for x, y in (self.row() for _ in range(count)):
            if count % 2:
                self.answer(self.model, x, y)
            assert self.model.learn_one(x, *y) == self.twin.learn_one(x, *y)

    @rule(count=st.integers(1, 40), delay=st.sampled_from([0, 3]))
    def run(self, count, delay):
        xs, ys = zip(*(self.row() for _ in range(count)), strict=True)
        options = {"y": np.ravel(ys), "delay": delay} if self.supervised else {}
        found, expected = (model.run(list(xs), **options) for model in (self.model, self.twin))
        pd.testing.assert_frame_equal(found.rows, expected.rows, check_exact=True)
        assert found.events == expected.events

    @precondition(lambda self: self.supervised)
    @rule(count=st.integers(1, 4))
    def observe(self, count):
        for x, y in (self.row() for _ in range(count)):
            self.waiting.append((self.model.observe_one(x), *y))
            assert self.twin.observe_one(x) == self.waiting[-1][0]

    @precondition(lambda self: self.waiting)
    @rule(which=st.integers(0, 9))
    def label(self, which):
        late = self.waiting.pop(which % len(self.waiting))
        assert self.model.learn_label(*late) == self.twin.learn_label(*late)

    def answer(self, model, x, y):
        return model.predict_proba_one(x) if self.kind is Classifier else model.score_one(x, *y)

    @rule(news=st.sampled_from([{}, {"kind": "never seen"}, {"other": 1.0}]))
    def read(self, news):
        x, y = self.row()
        np.testing.assert_equal(
            *(self.answer(m, x | news, y) for m in (self.model, copy.deepcopy(self.twin)))
        )
        if self.kind is not Classifier and not self.keyed:
            self.model.forecast(2, paths=2)

    @rule(way=st.sampled_from([restarted, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))]))
    def break_off(self, way):
        self.model = way(self.model)

    def teardown(self):
        if hasattr(self, "model"):
            assert frozen(self.model) == frozen(self.twin)
            while self.waiting:
                self.label(0)
            self.run(10, 0)


@pytest.mark.parametrize("kind", [Classifier, DensityEstimator, Regressor])
@pytest.mark.parametrize("keyed", [False, True], ids=["single", "keyed"])
def test_no_way_of_going_on_changes_a_result(kind, keyed):
    steps = settings(max_examples=8 if keyed else 20, stateful_step_count=20)
    run_state_machine_as_test(lambda: Twins(kind, keyed), settings=steps)


def test_a_late_target_counts_a_later_category_value_as_absent():
    rng, model = np.random.default_rng(0), Regressor()
    for x in rng.normal(size=60):
        model.learn_one({"x": x, "kind": "old"}, 3 * x + rng.normal())
    twin = copy.deepcopy(model)
    for m in (model, twin):
        ticket = m.observe_one({"x": 1.0, "kind": "old"})
        m.observe_one({"x": 0.0, "kind": "new"})
        m.learn_label(ticket, 3.0)
    assert frozen(model) == frozen(twin)
