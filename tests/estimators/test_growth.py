"""Columns and classes that arrive one at a time."""

import copy

import numpy as np
import pytest

from bayes_rrnade import Classifier, DensityEstimator, Regressor, checkpoint
from bayes_rrnade.engine import density


def state(model):
    return checkpoint.to_bytes(model._to_checkpoint())


def arrivals(count):
    values = np.random.default_rng(0).normal(size=(count, count)).tolist()
    return [dict(enumerate(row[: i + 1])) for i, row in enumerate(values)]


@pytest.mark.filterwarnings("ignore:inputs names 20")
def test_an_arrival_lists_the_regressors_of_a_few_columns_only(monkeypatch):
    model, rows, listed = DensityEstimator(inputs=[0, 20]), arrivals(41), []
    regressors = density.regressors
    monkeypatch.setattr(density, "regressors", lambda plan, j: listed.append(j) or regressors(plan, j))
    for row in rows:
        listed.clear()
        model.learn_one(row)
    assert set(listed) == {*range(density.PARENTS), 38}
    assert model._machine.legend() == copy.deepcopy(model)._machine.legend()


@pytest.mark.parametrize("kind", [Classifier, Regressor])
def test_a_late_label_meets_its_row_whatever_has_arrived_since(kind):
    model, rewritten = kind(), kind()
    for i, row in enumerate(arrivals(12)):
        for each in (model, rewritten):
            each.observe_one(row | {"shop": f"s{i}"})
        rewritten = kind._from_checkpoint(rewritten._to_checkpoint())
    assert len({buffer.size for _, buffer in model._machine.waiting.values()}) > 1
    for ticket in range(12):
        for each in (model, rewritten):
            each.learn_label(ticket, ticket % 5)
    assert state(model) == state(rewritten)


def test_pools_that_arrive_together_are_added_at_once_to_the_same_effect(monkeypatch):
    def learned():
        model, rng = DensityEstimator(max_categories=3), np.random.default_rng(0)
        for row in range(90):
            shops = {name: f"s{rng.integers(3 if row < 40 else 9)}" for name in ("c03", "c40")}
            others = {f"c{i:02}": "a" for i in range(80 * (row >= 40))}
            model.learn_one(others | shops | dict(enumerate(rng.normal(size=1 + row // 60).tolist())))
        return model._machine

    builds, build = [], density.DensityMachine._build
    monkeypatch.setattr(density.DensityMachine, "_build", lambda *given: builds.append(build(*given)))
    together = learned()
    assert len(together.plan.pools) > 20 and len(builds) < 16
    monkeypatch.setattr(density, "in_turns", lambda plan, pools: [[pool] for pool in pools])
    monkeypatch.setattr(density, "regressed_names", lambda plan: {part.name for part in plan.parts})
    for path, array in learned().export().items():
        np.testing.assert_array_equal(together.export()[path], array, path)
