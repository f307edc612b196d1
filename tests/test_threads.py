"""Every public call on a model is safe from any thread."""

import copy
import enum
import inspect
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

from bayes_rrnade import Classifier, DensityEstimator, InputError, Keyed, Regressor, StreamingSVI, conjugate
from tests.checkpoint.kept import level_and_noise
from tests.streams import TASKS, wander


def in_threads(function, items):
    """In four threads, each of which takes every fourth item."""
    with ThreadPoolExecutor(4) as pool:
        shares = list(pool.map(lambda first: [function(item) for item in items[first::4]], range(4)))
    return [shares[i % 4][i // 4] for i in range(len(items))]


@pytest.mark.parametrize("task", TASKS, ids=repr)
def test_four_threads_read_what_one_does(task):
    frame, model = wander(30_000), task.cls()
    y = task.labels(frame)
    task.run(model, frame[:500], y[:500])
    rows = list(zip(frame.to_dict("records"), y, strict=True))
    assert in_threads(lambda row: task.read(model, *row), rows) == [task.read(model, *row) for row in rows]


def test_threads_share_a_distribution():
    model = DensityEstimator()
    model.run(wander(300))
    distribution, levels = model.predict_dist_one(), np.linspace(0.01, 0.99, 1000)
    assert in_threads(distribution.quantile, levels) == [distribution.quantile(q) for q in levels]


@pytest.mark.parametrize("keyed", [False, True])
def test_no_row_is_lost_while_others_grow_read_and_copy_the_model(keyed):
    model = Keyed(Classifier(memory=64), "key") if keyed else Classifier(memory=64)

    def work(i):
        x = {"key": i % 3, f"x{i // 100}": float(i % 7)}
        model.learn_one(x, i // 150)
        twin = pickle.loads(pickle.dumps(model)) if i % 50 == 0 else model
        return sum(twin.predict_proba_one(x).values())

    np.testing.assert_allclose(in_threads(work, range(1200)), 1)
    assert model.rows_seen == 1200


@pytest.mark.parametrize("build", [lambda: StreamingSVI(level_and_noise), lambda: conjugate.Gaussians(1)])
def test_no_batch_is_lost(build):
    shared, alone, batch = build(), build(), np.random.default_rng(0).normal(3, 1, 20)
    in_threads(shared.update, [batch] * 8)
    for _ in range(8):
        alone.update(batch)
    assert shared.rows_seen == 160 and shared.log_predictive(batch) == alone.log_predictive(batch)


def test_separate_pyro_models_do_not_see_each_others_handlers():
    def score(seed):
        frame = wander(40, seed)
        if seed % 2:
            return DensityEstimator(engine="pyro", head="full").run(frame).rows["log_density"].iloc[-1]
        (stream := StreamingSVI(level_and_noise, seed=seed)).update(frame["a"])
        return stream.log_predictive(frame["b"])

    assert in_threads(score, range(8)) == [score(seed) for seed in range(8)]


def test_a_busy_model_holds_up_no_other():
    model = DensityEstimator()
    others = [DensityEstimator(), copy.deepcopy(model), copy.copy(model), pickle.loads(pickle.dumps(model))]
    with ThreadPoolExecutor(1) as pool, model._lock:
        for other in others:
            assert pool.submit(other.learn_one, {"x": 1.0}).result(timeout=300) == []


class Spy:
    def __init__(self):
        self.lock, self.taken = threading.RLock(), False

    def __enter__(self):
        self.taken = self.lock.acquire()

    def __exit__(self, *_):
        self.lock.release()

    acquire, release = __enter__, __exit__


@pytest.mark.parametrize(
    "model",
    [
        *(kind() for kind in (Classifier, DensityEstimator, Regressor)),
        Keyed(Regressor(), "key"),
        StreamingSVI(level_and_noise),
        conjugate.LDA(2, 3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_public_call_takes_the_lock(model, tmp_path):
    constant = {"settings", "threads"} | ({"parts"} if isinstance(model, conjugate.LDA) else set())
    for name in {name for name in dir(model) if name[0] != "_"} - constant:
        model._lock = Spy()
        if callable(member := getattr(model, name)):
            needed = [p for p in inspect.signature(member).parameters.values() if p.default is p.empty]
            with suppress(InputError, TypeError):
                member(
                    *(tmp_path / "file" if p.name == "path" else {} for p in needed if p.name != "keywords")
                )
        assert model._lock.taken, name


class Size(enum.IntEnum):
    SMALL, BIG = 1, 2


def test_a_pickle_keeps_labels_of_the_users_own_class():
    model = Classifier()
    model.learn_one({"x": 1.0}, Size.BIG)
    assert pickle.loads(pickle.dumps(model)).classes[0] is Size.BIG
