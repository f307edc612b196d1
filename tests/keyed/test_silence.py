"""Keys that stop sending get one event, and keys that merely send oddly get none."""

import copy
import json
from collections import Counter

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator, Keyed, Regressor, checkpoint, load
from bayes_rrnade.keyed.silence import Silence

MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0


def by_time(times):
    return sorted(by_key(times), key=lambda row: row[2])


def by_key(times):
    return [(key, row, float(time)) for key, own in times.items() for row, time in enumerate(own)]


def silences(rows):
    return [(event["key"], rows[event["stream_row"]][2]) for event in Silence().follow(rows, 0)]


def minutes(*spans):
    return np.concatenate([np.arange(*span) for span in spans]) * MINUTE


def test_a_key_is_silent_once_for_each_outage_and_by_its_own_step():
    times = {
        "steady": minutes((0, 4000)),
        "twice": minutes((0, 100), (300, 400), (600, 4000)),
        "hourly": minutes((0, 1801, 60)),
    }
    keys, when = zip(*silences(by_time(times)), strict=True)
    assert keys == ("twice", "twice", "hourly")
    late = np.array(when) / MINUTE - [99, 399, 1800]
    assert (late >= [5, 5, 300]).all() and (late <= [8, 10, 305]).all()


def test_keys_that_send_at_random_or_lose_rows_are_not_silent():
    rng = np.random.default_rng(1)
    times = {f"random {i}": np.cumsum(rng.exponential(MINUTE * (1 + i % 9), 900)) for i in range(100)}
    times |= {f"lossy {i}": minutes((0, 600))[rng.random(600) > 0.05] for i in range(100)}
    rows = by_time({key: own[own < 600 * MINUTE] for key, own in times.items()})
    assert len(silences(rows)) <= 1


def test_an_irregular_key_is_told_late_and_one_with_heavy_tails_seldom():
    rng = np.random.default_rng(2)
    times = {key: np.cumsum(rng.lognormal(3.6, 1, 500)) for key in range(100)}
    rows = by_time({key: own[own < (100 if key == 0 else 300) * MINUTE] for key, own in times.items()})
    found = silences(rows)
    assert 0 in dict(found) and len(found) <= 4


def test_a_pause_that_repeats_becomes_a_habit_and_a_longer_one_is_still_told():
    office = [(day * 1440 + 540, day * 1440 + 1020, 5) for day in range(20)]
    found = silences(by_time({"server": minutes((0, 24 * 1440, 5)), "office": minutes(*office)}))
    assert [time // DAY for _, time in found] == [0, 1, 21]


def test_a_night_of_all_keys_is_no_silence_and_hides_none():
    days = [(day * 1440, day * 1440 + 480) for day in range(5)]
    times = {key: minutes(*days) + 7 * key for key in range(8)}
    times["lost"] = minutes(*days[:4], (4 * 1440, 4 * 1440 + 100))
    [(key, time)] = silences(by_time(times))
    assert key == "lost" and time < 4 * DAY + 115 * MINUTE


def test_files_sorted_by_key_silence_only_the_key_that_is_gone():
    rows = []
    for day in range(8):
        present = [key for key in "abcdef" if key != "c" or day < 4]
        rows += by_key(dict.fromkeys(present, minutes((day * 1440, (day + 1) * 1440, 10))))
    assert [key for key, _ in silences(rows)] == ["c"]


def test_a_backfill_is_soon_forgotten():
    history = by_key(dict.fromkeys("ab", minutes((0, 5000))))
    [(key, time)] = silences(history + by_time({"a": minutes((5000, 5200)), "b": minutes((5000, 5100))}))
    assert key == "b" and time < 5110 * MINUTE


@pytest.mark.parametrize("wrong", [1e10, -1e10, np.nan])
def test_one_wrong_date_neither_silences_keys_nor_stops_the_clock(wrong):
    rows = by_time({"a": minutes((0, 300)), "b": minutes((0, 300)), "c": minutes((0, 200))})
    rows[150] = (*rows[150][:2], wrong)
    [(key, time)] = silences(rows)
    assert key == "c" and time < 210 * MINUTE


def test_a_key_whose_clock_lags_is_judged_by_when_its_rows_came():
    rows = by_time({"a": minutes((0, 300)), "behind": minutes((0, 200))})
    [(key, time)] = silences([(key, row, time - 6 * HOUR * (key == "behind")) for key, row, time in rows])
    assert key == "behind" and 200 * MINUTE < time < 210 * MINUTE


def test_rows_leave_nothing_behind():
    silence = Silence()
    shrinking = np.cumsum(np.r_[np.full(20, DAY), np.ones(3000)])
    silence.follow(by_time(dict.fromkeys(range(10), shrinking)), 0)
    assert len(silence._turns) <= 20


@pytest.fixture(scope="module")
def frame():
    times = {"a": minutes((0, 150)), 7: minutes((0, 40), (70, 110)), "c": minutes((0, 40))}
    keys, _, seconds = zip(*by_time(times), strict=True)
    at = pd.Timestamp("2025-03-01") + pd.to_timedelta(seconds, "s")
    return pd.DataFrame({"host": keys, "at": at, "x": np.random.default_rng(0).normal(size=len(at))})


def fleet(kind=DensityEstimator):
    return Keyed(kind(time="at"), "host")


def silent(events):
    return [event for event in events if event["kind"] == "silent"]


def test_the_event_says_which_key_and_changes_no_model(frame):
    keyed, alone = fleet(), DensityEstimator(time="at")
    events = silent(keyed.run(frame).events)
    assert Counter(event["key"] for event in events) == {7: 2, "c": 1} and keyed.silent == [7, "c"]
    assert json.loads(json.dumps(events[0])) == {
        "key": "c",
        "stream_row": 125,
        "kind": "silent",
        "row": 39,
        "time": "2025-03-01T00:45:00",
        "columns": [],
        "since": 39,
        "silent_for": 360.0,
        "step": 60.0,
    }
    alone.run(frame[frame["host"] == 7].drop(columns="host"))
    assert len({checkpoint.to_bytes(model._to_checkpoint()) for model in (keyed.snapshot(7), alone)}) == 1


def test_batches_restarts_and_single_rows_give_the_same_events(frame, tmp_path):
    expected, keyed, found = silent(fleet().run(frame).events), fleet(), []
    for rows in np.split(np.arange(len(frame)), [1, 60, 122, 124, 126, 160, 250]):
        found += keyed.run(frame.iloc[rows].set_index("at")).events
        keyed.save(tmp_path / "fleet")
        keyed = copy.deepcopy(load(tmp_path / "fleet"))
    assert silent(found) == expected and keyed.silent == [7, "c"]
    keyed = fleet()
    assert silent(event for x in frame.to_dict("records") for event in keyed.learn_one(x)) == expected
    keyed = fleet(Regressor)
    late = (keyed.learn_label(keyed.observe_one(x), 1.0) for x in frame.to_dict("records"))
    assert silent(event for events in late for event in events) == expected


def test_a_discarded_key_is_not_missed_and_nor_is_any_without_a_time(frame):
    keyed = fleet()
    keyed.run(frame[:120])
    keyed.discard("c")
    assert {event["key"] for event in silent(keyed.run(frame[120:]).events)} == {7}
    assert not silent(Keyed(DensityEstimator(), "host").run(frame.drop(columns="at")).events)
