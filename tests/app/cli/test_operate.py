import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator, Keyed, load
from tests.servers import fleet


@pytest.fixture
def days():
    """Four files of 300 minutes on three hosts."""
    frame = fleet(1200)
    for day in range(4):
        frame[900 * day : 900 * (day + 1)].to_csv(f"{day}.csv", index=False)
    return frame


def run(cli, files, checkpoint="model", more=""):
    written = f"--checkpoint {checkpoint} --out {checkpoint}.csv --events {checkpoint}.jsonl"
    cli(f"run {files} --key host {written} {more}")
    events = map(json.loads, Path(f"{checkpoint}.jsonl").read_text().splitlines())
    return pd.read_csv(f"{checkpoint}.csv"), list(events)


def test_inspect(cli, days):
    days.loc[(days.host == "b") & (days.index > 850), "heat"] += 30
    days[:900].to_csv("0.csv", index=False)
    run(cli, "0.csv", more="--seed 7")
    found = cli("inspect model --json").json
    assert (found["rows"], found["last_time"], found["settings"]["seed"]) == (900, "2025-03-03T04:59:00", 7)
    assert found["columns"] == {"time": "time", "host": "key", "cpu": "modelled", "heat": "modelled"}
    assert list(found["keys"]) == ["a", "b", "c"] and [e["key"] for e in found["open_incidents"]] == ["b"]
    assert all(text in cli("inspect model").out for text in ("900", "seed=7", "cpu, heat", "key b: heat"))
    assert "cannot read none" in cli("inspect none", 1).err and "not a" in cli("inspect 0.csv", 1).err


@pytest.mark.parametrize(
    "path", sorted((Path(__file__).parents[2] / "checkpoints").rglob("*.safetensors")), ids=lambda p: p.stem
)
def test_inspect_opens_what_was_released(cli, path):
    assert cli(f"inspect {path} --json").json["kind"] in cli(f"inspect {path}").out


def test_a_checkpoint_from_python_can_be_inspected_but_not_changed(cli):
    model = Keyed(DensityEstimator(), "host")
    model.run(fleet(5).drop(columns="time"))
    model.save("model")
    assert list(cli("inspect model --json").json["keys"]) == ["a", "b", "c"]
    assert "saved from Python" in cli("drop model a", 1).err


def test_a_bad_day_is_taken_back(cli, days):
    days[1800:2700].assign(cpu=1e6).to_csv("bad.csv", index=False)
    assert "no earlier checkpoints" in cli("rollback model", 1).err
    run(cli, "0.csv", more="--keep 2 --save-every 0")
    for name in ("1.csv", "bad.csv", "3.csv"):
        run(cli, name, more="--save-every 0")
    assert [(c["number"], c["rows"]) for c in cli("inspect model --json").json["kept"]] == [
        (2, 1800),
        (3, 2700),
    ]
    assert "only 2, 3" in cli("rollback model --to 1", 1).err
    cli("rollback model --to 2")
    assert (load("model").rows_seen, load("model.undone").rows_seen) == (1800, 3600)
    pd.testing.assert_frame_equal(run(cli, "2.csv 3.csv")[0], run(cli, "0.csv 1.csv 2.csv 3.csv", "clean")[0])


def test_a_corrupt_copy_replaces_nothing(cli, days):
    run(cli, "0.csv", more="--keep 1")
    run(cli, "1.csv")
    Path("model.kept-1").write_bytes(Path("model.kept-1").read_bytes()[:-9])
    assert "model.kept-1" in cli("rollback model", 1).err and load("model").rows_seen == 1800


def test_a_dropped_key_leaves_no_events(cli, days):
    days[:1800].assign(cpu=days.cpu.mask(days.index // 3 == 500, 1e4)).to_csv("spike.csv", index=False)
    run(cli, "spike.csv")
    before = cli("inspect model --json").json["events"]
    assert {event["key"] for event in before} == {"a", "b", "c"}
    cli("drop model a")
    cli("reset model b")
    assert cli("inspect model --json").json["events"] == [event for event in before if event["key"] != "a"]


def test_drop_and_reset(cli, days):
    run(cli, "0.csv")
    assert "there is no key 'z'" in cli("drop model a z", 1).err and len(load("model").keys()) == 3
    cli("drop model a")
    cli("rollback model")
    assert len(load("model").keys()) == 3
    cli("drop model a")
    cli("reset model b")
    days[600:1800].query("host != 'a'").to_csv("next.csv", index=False)
    rows, events = run(cli, "next.csv")
    assert len(rows) == 900 + 600 and not [event for event in events if event["kind"] == "silent"]
    model = load("model")
    assert {key: model.snapshot(key).rows_seen for key in model.keys()} == {"c": 600, "b": 300}  # noqa: SIM118


@pytest.mark.parametrize("what", ["--key b", "--key b --column CPU", "--column cpu", ""])
def test_what_is_muted_is_neither_learned_nor_reported(cli, days, what):
    inside = days.time.between("2025-03-03T06:00:00", "2025-03-03T08:29:00") & (days.host == "b")
    results = []
    for name, size in (("wild", 1e5), ("calm", 0)):
        days.assign(cpu=days.cpu + size * inside)[900:].to_csv("next.csv", index=False)
        run(cli, "0.csv", name)
        cli(f"mute {name} {what} --from 2025-03-03T07:00+01:00 --for 150m")
        assert len(cli(f"inspect {name} --json").json["mutes"]) == 1
        results.append(run(cli, "next.csv", name))
        assert cli(f"inspect {name} --json").json["mutes"] == []
    (wild, events), (calm, _) = results
    pd.testing.assert_frame_equal(wild, calm)
    assert len(wild) == 3600 and wild.cpu_score.isna().sum() == 150 * (1 if "key" in what else 3)
    assert wild.row.isna().sum() == (0 if "column" in what else wild.cpu_score.isna().sum())
    assert {event["kind"] for event in events} <= {"anomaly"}


def test_a_mute_without_an_end_lasts_until_it_is_lifted(cli, days):
    run(cli, "0.csv")
    cli("mute model --key c")
    days[900:1800].query("host != 'c'").to_csv("1.csv", index=False)
    assert cli("run 1.csv --checkpoint model --json").json["silent_keys"] == []
    cli("unmute model --key c")
    assert cli("inspect model --json").json["silent_keys"] == ["c"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("mute model", "say what to mute"),
        ("mute model --key z", "there is no key 'z'"),
        ("mute model --column cpus", "Did you mean 'cpu'"),
        ("mute model --for 5", "takes a span"),
        ("mute model --until soon", "takes a time"),
        ("mute model --until 2025-03-03", "roll back first"),
        ("unmute model", "no such mute"),
        ("alarms model", "give an alarm budget"),
        ("alarms model --alarm-budget 2", "between 0 and 1"),
        ("alarms model --direction cpu=sideways", "up, down or both"),
        ("run 1.csv --checkpoint model --alarm-budget 0.01", "bayes-rrnade alarms"),
    ],
)
def test_a_refused_operation_changes_nothing(cli, days, line, cause):
    run(cli, "0.csv")
    before = Path("model").read_bytes()
    assert cause in cli(line, 1).err and Path("model").read_bytes() == before


def test_alarm_settings_change_without_relearning(cli, days):
    days.loc[2000:2100, ["cpu", "heat"]] += [-30, 30]
    days[900:].to_csv("next.csv", index=False)
    run(cli, "0.csv")
    cli("alarms model --alarm-budget 0.01 --direction cpu=up")
    cli("alarms model --cool-down 0 --direction heat=up")
    (rows, events), (usual, before) = (
        run(cli, "next.csv", more="--alarm-budget 0.01"),
        run(cli, "0.csv next.csv", "usual"),
    )
    assert np.array_equal(rows.log_density, usual.log_density)
    columns = [
        {c for e in found if e["kind"] == "incident" for c in e["columns"]} for found in (events, before)
    ]
    assert columns == [{"heat"}, {"cpu", "heat"}]
    assert sum(e["kind"] == "anomaly" for e in events) > 3 * sum(e["kind"] == "anomaly" for e in before)
