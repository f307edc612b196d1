"""Keys that rest on disk, and saves of those that have changed."""

import copy
import errno
import pickle
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import CheckpointError, Classifier, DensityEstimator, InputError, Keyed, Regressor, load
from tests.keyed.test_budget import rows
from tests.keyed.test_keyed import KINDS, in_chunks, share, state, table

BUDGET = 1_500_000  # About four keys.


class Store:
    """What a job's store does, in a dict."""

    def __init__(self, fleet):
        self.models, self.reads = {}, []
        fleet._read_from(self.read)

    def read(self, key):
        self.reads.append(key)
        return self.models[key]

    def commit(self, changes):
        written = dict(changes.models())
        self.head, models = changes.head, self.models | written
        self.models = {key: models[key] for key in changes.keys}
        changes.done()
        return written

    def opened(self):
        return Keyed._from_head(self.head, self.read)


def resting(model, key="k", **options):
    fleet = Keyed(model, key, max_memory=BUDGET, **options)
    fleet._rest(None)
    return fleet


def models(fleet):
    return {key: state(fleet.snapshot(key)) for key in fleet.keys()}  # noqa: SIM118


@pytest.mark.parametrize(
    ("kind", "options"),
    [*((kind, {}) for kind in KINDS), (Regressor, {"delay": 2}), (Classifier, {"tickets": True})],
)
def test_results_equal_those_in_memory_to_the_bit(kind, options):
    frame, y = table(kind, 2400, 16, messy=True)
    frame["at"] = pd.date_range("2025-01-01", periods=len(frame), freq="min")
    frame.loc[(frame["site"] == "s5") & (frame["at"] > "2025-01-01 15:00"), "site"] = "later"
    model, at = kind(time="at", alarm_budget=0.02), np.arange(len(frame))
    whole, small = Keyed(model, "site", threads=3), resting(model, "site", threads=3)
    store, events = Store(small), []
    for low, high in [(0, 30), (30, 600), (600, 700), (700, 1700), (1700, 2400)]:
        given = share(frame, y, (low <= at) & (at < high))
        pd.testing.assert_frame_equal(small.assess(*given), whole.assess(*given), check_exact=True)
        ours, theirs = small.run(*given, **options), whole.run(*given, **options)
        pd.testing.assert_frame_equal(ours.rows, theirs.rows, check_exact=True)
        pd.testing.assert_frame_equal(ours.forgetting, theirs.forgetting, check_exact=True)
        assert ours.events == theirs.events and small.incidents == whole.incidents
        assert {**ours.totals.sums, "seconds": 0} == {**theirs.totals.sums, "seconds": 0}
        assert small.memory <= BUDGET < whole.memory
        events += ours.events
        if high in (600, 1700):
            store.commit(small._changes())
        if high == 1700:
            (small := store.opened())._rest(None)
    assert small.silent == whole.silent and "silent" in {event["kind"] for event in events}
    assert models(small) == models(whole)


def test_one_row_at_a_time():
    frame, y = table(Regressor, 200, 12, messy=True)
    whole, small = Keyed(Regressor(), "site"), resting(Regressor(), "site")
    for fleet in (whole, small):
        tickets = [fleet.observe_one(x) for x in frame.to_dict("records")]
        for ticket, label in zip(tickets, y, strict=True):
            fleet.learn_label(ticket, label)
    assert small.memory <= BUDGET and models(small) == models(whole)


@pytest.mark.parametrize(("kind", "options"), [(DensityEstimator, {}), (Regressor, {"y": 0, "delay": 1})])
def test_one_call_stays_within_the_budget(kind, options):
    fleet, frame = resting(kind(), threads=2), rows(range(150), each=2)
    fleet.run(rows(range(20), each=2), **options)
    tracemalloc.start()
    for _ in range(2):
        fleet.run(frame, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < BUDGET + 6_000_000  # All the keys would take 45 MB.


def test_bad_input_changes_no_key():
    frame, _ = table(DensityEstimator, 300, 20, messy=True)
    fleet = resting(DensityEstimator(), "site")
    fleet.run(frame[:100])
    store = Store(fleet)
    store.commit(fleet._changes())
    before = state(fleet)
    with pytest.raises(InputError, match="column 'a'"):
        fleet.run(frame.assign(a=[*frame["a"][:-1], {}], c=1.0, site=["new", *frame["site"][1:]]))
    fleet.assess(frame)
    assert state(fleet) == before and not store.commit(fleet._changes())
    for key in fleet.keys():  # noqa: SIM118
        fleet.discard(key)
    assert fleet.memory == 0


def test_a_save_has_the_keys_that_changed_as_they_were():
    fleet = resting(DensityEstimator())
    store = Store(fleet)
    fleet.run(rows(range(10)))
    assert list(store.commit(fleet._changes())) == list(range(10)) and not store.commit(fleet._changes())
    fleet.run(rows([0, 1, 2, 3, 4, 5]))
    expected, changes = models(fleet), fleet._changes()
    fleet.run(rows([5, 4, 0, 9]))
    fleet.discard(1), fleet.discard(8)
    fleet.learn_one({"k": 8, 0: 1.0})
    assert store.commit(changes) == {key: expected[key] for key in range(6)}
    fleet._changes().failed()
    assert set(store.commit(fleet._changes())) == {0, 4, 5, 8, 9} and 1 not in store.models
    assert state(store.opened()) == state(fleet)


def test_keys_that_change_during_a_save_do_not_take_twice_their_memory():
    fleet, frame = Keyed(DensityEstimator(), "k"), rows(range(40))
    fleet._rest(None)
    store = Store(fleet)
    fleet.run(frame)
    tracemalloc.start()
    store.commit(fleet._changes()), fleet.run(frame)  # Each model is made anew, and so is traced.
    expected, changes = models(fleet), fleet._changes()
    before = tracemalloc.get_traced_memory()[0]
    fleet.run(frame)
    grown = tracemalloc.get_traced_memory()[0] - before
    tracemalloc.stop()
    assert grown < fleet.memory / 4 and store.commit(changes) == expected


def test_saves_in_another_thread():
    frame, _ = table(DensityEstimator, 1200, 12)
    whole, small = Keyed(DensityEstimator(), "site"), resting(DensityEstimator(), "site", threads=2)
    store = Store(small)
    for start in range(0, 1200, 200):
        expected = models(whole)
        saver = threading.Thread(target=store.commit, args=[small._changes()])
        saver.start()
        for fleet in (small, whole):
            in_chunks(fleet, frame[start : start + 200], None, [10, 20, 100])
        saver.join()
        assert store.models == expected
    assert models(small) == models(whole)


def test_only_keys_with_an_open_incident_are_read_to_list_them():
    frame, fleet = rows(range(8), 1, 500), resting(DensityEstimator())
    frame.loc[(frame.index > 3880) & (frame["k"] == 1), 0] += 50
    store = Store(fleet)
    fleet.run(frame)
    store.commit(fleet._changes())
    expected = {key: found for key in range(8) if (found := fleet.snapshot(key).incidents)}
    again, store.reads = store.opened(), []
    again.set_alarms(cool_down=5)
    assert again.keys() == list(range(8)) and 3 in again and not again.silent
    assert not store.commit(again._changes()) and not store.reads
    assert again.incidents == fleet.incidents == expected and set(store.reads) == set(expected) == {1}


def test_copies_and_a_detached_fleet_need_no_store(tmp_path):
    fleet = resting(DensityEstimator())
    store = Store(fleet)
    fleet.run(rows(range(12), each=3))
    store.commit(fleet._changes())
    fleet.run(rows(range(6)))
    fleet.save(tmp_path / "fleet")
    twins = [load(tmp_path / "fleet"), pickle.loads(pickle.dumps(fleet)), copy.deepcopy(fleet)]
    store.commit(fleet._changes())
    (detached := store.opened())._detach()
    assert detached.memory <= BUDGET
    expected = fleet.run(rows(range(12))).rows
    store.models = None
    for twin in (*twins, detached):
        pd.testing.assert_frame_equal(twin.run(rows(range(12))).rows, expected, check_exact=True)
    assert len(Store(detached).commit(detached._changes())) == 12


def test_the_scratch_file_has_no_name_and_its_space_is_used_again(tmp_path):
    fleet = Keyed(DensityEstimator(), "k", max_memory=BUDGET)
    fleet._rest(str(tmp_path))
    for _ in range(10):
        fleet.run(rows(range(20)))
    assert fleet._models.scratch.size < 20 * 400_000 and not list(tmp_path.iterdir())


def test_a_full_disk_loses_no_key(monkeypatch):
    class Full:
        def seek(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    fleet = resting(DensityEstimator())
    fleet.run(rows(range(4)))
    before = models(fleet)
    with monkeypatch.context() as patch:
        patch.setitem(vars(fleet._models.scratch), "_file", Full())
        with pytest.raises(CheckpointError, match="No space left"):
            fleet.learn_one({"k": 9, 0: 1.0, 1: 1.0, 2: 1.0})
    assert models(fleet) == before
