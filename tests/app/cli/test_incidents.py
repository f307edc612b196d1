"""Incidents and silent keys, as someone on call meets them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import load, read_extra
from bayes_rrnade.app.cli.tables import show_summary


def noise(rows, seed=0):
    return np.random.default_rng(seed).normal(size=rows)


def timed(**columns):
    frame = pd.DataFrame(columns)
    return frame.assign(at=pd.date_range("2025-05-05", periods=len(frame), freq="5min"))


def events_of(kind="incident"):
    return [e for e in map(json.loads, Path("ev.jsonl").read_text().splitlines()) if e["kind"] == kind]


@pytest.fixture
def opened(cli):
    """Run a frame, and return the incidents that opened."""

    def run(frame, options=""):
        frame.to_csv("in.csv", index=False)
        cli(f"run in.csv --events ev.jsonl {options}")
        return [event for event in events_of() if event["state"] == "open"]

    return run


@pytest.fixture
def door():
    frame = timed(chill=4 + 0.3 * noise(1200), shut=1)
    frame.loc[900:939, "shut"] = 0
    return frame


def test_a_guessed_flag_is_watched_and_stays_an_input(opened, door):
    [event] = opened(door, "--out out.csv")
    assert (event["columns"], event["values"]) == (["shut"], [0]) and 900 <= event["row"] <= 905
    assert event["expected"] == pytest.approx([1], abs=0.05)
    closed = events_of()[-1]
    assert (closed["id"], closed["reason"]) == (event["id"], "recovered") and 940 <= closed["row"] < 980
    out = pd.read_csv("out.csv")
    assert (
        "shut_median" not in out and out["incident_score"][905:940].min() > out["incident_score"][:900].max()
    )


def test_named_inputs_and_calendar_codes_are_watched_only_on_request(opened, door):
    assert not opened(door, "--inputs shut")
    assert not opened(door.rename(columns={"shut": "workday"}))
    Path("my.toml").write_text('watch = ["SHUT"]')
    assert [event["columns"] for event in opened(door, "--inputs shut --config my.toml")] == [["shut"]]


def test_a_constant_that_gives_way_is_an_incident(opened):
    [event] = opened(timed(volts=[230.0] * 800 + [0.0] * 60))
    assert 800 <= event["row"] <= 805 and event["values"] == [0] and event["expected"] == pytest.approx([230])


def test_a_blip_in_one_column_hides_no_fire_in_another(opened):
    frame = timed(queue=20 + noise(1300), wait=80 + 2 * noise(1300, 1))
    frame.loc[1000, "queue"], frame.loc[1020:1025, "wait"] = 28, 3000
    assert [1020 <= event["row"] <= 1025 for event in opened(frame) if event["columns"][0] == "wait"] == [
        True
    ]


@pytest.fixture
def swings():
    """Far down at row 600, far up at row 900, and a little up at row 1,200."""
    level = np.repeat([0, -60, 0, 60, 0, 15, 0], [600, 20, 280, 20, 280, 20, 80])
    return timed(**{"Wait ms": 100 + level + noise(1300), "load": noise(1300, 1)})


@pytest.mark.parametrize(
    ("options", "config", "hundreds"),
    [
        ("", "", [6, 9, 12]),
        ("--direction wait_ms=up", "", [9, 12]),
        ("--min-deviation wait_ms=30", "", [6, 9]),
        ("", 'direction = {wait_ms = "up"}\nmin_deviation = {wait_ms = 30}', [9]),
        ("--direction load=up", 'direction = {wait_ms = "down"}', [6]),
        ("--target wait_ms --direction wait_ms=down", 'direction = {"Wait ms" = "up"}', [6]),
    ],
)
def test_direction_and_least_deviation(opened, swings, options, config, hundreds):
    Path("my.toml").write_text(config)
    events = opened(swings, f"{options} --config my.toml")
    assert [(e["row"] // 100, e["columns"][0]) for e in events] == [(n, "Wait ms") for n in hundreds]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--direction aa=up", "--direction: the input has no column 'aa'. Did you mean 'a'?"),
        ("--min-deviation c=1", "--min-deviation: the input has no column 'c'"),
        ("--direction up", "takes COL=WAY"),
        ("--direction a=left", "must be up, down or both, not 'left'"),
        ("--min-deviation a=5%", "must be a number of 0 or more, not '5%'"),
        ("--min-deviation a=-1", "must be a number of 0 or more"),
        ("--direction site=up", "'site' is not watched for incidents: its role is category"),
        ("--inputs a --direction a=up", "its role is input (--inputs)"),
        ("--target b --direction a=up", "only the target, 'b', is"),
        ("--label y --direction a=up", "does not apply with --label"),
        ("--config my.toml", "no column 'zz'"),
    ],
)
def test_mistakes_are_named(cli, options, message):
    Path("my.toml").write_text("min_deviation = {zz = 1}")
    assert message in cli(f"run all.csv {options}", 1).err


def test_an_incident_outlives_a_restart(cli, door):
    line = "run in.csv --checkpoint job --events ev.jsonl --report page.html --json"
    door.to_csv("in.csv", index=False)
    cli("run in.csv --direction shut=down --events ev.jsonl")
    unbroken = events_of()
    first = cli(f"{line} --direction shut=down --rows 920")
    assert first.json["incidents"] == unbroken[:1]
    assert [(e["row"], e["time"]) for e in first.json["open_incidents"]] == [
        (unbroken[0]["row"], unbroken[0]["time"])
    ]
    assert "still open" in first.err and "shut 0, expected" in first.err
    second = cli(f"{line} --direction shut=down --rows 930").json
    assert (second["incidents"], [e["id"] for e in second["open_incidents"]]) == ([], [unbroken[0]["id"]])
    assert "1 still open" in Path("page.html").read_text()
    assert "with --direction shut=down, and cannot go on" in cli(f"{line} --direction shut=up", 1).err
    assert cli(line).json["open_incidents"] == [] and events_of() == unbroken


def test_a_job_may_ignore_a_column_that_has_a_direction(cli, door):
    door.assign(b=noise(1200, 1)).to_csv("in.csv", index=False)
    line = "run in.csv --checkpoint job --direction shut=down --direction b=up --rows"
    cli(f"{line} 1000")
    for rows in (1050, 1100):
        cli(f"{line} {rows} --ignore shut,b")
    assert load("job").rows_seen == 1100


def test_the_summary_says_what_changed(capsys):
    change = {"row": 1512, "columns": ["flow", "heat"], "directions": ["up", "wider"]}
    show_summary({"rows": 2000, "changes": [change | {"what": "level", "before": 10.0012, "after": 12.25}]})
    assert "row 1,512: flow level up, from 10 to 12.25; heat wider" in capsys.readouterr().err


def test_keys_fall_silent_and_have_incidents_across_a_restart(cli):
    hosts = [timed(cpu=30 + noise(700, i)).assign(host=name) for i, name in enumerate(["web", "db", "mail"])]
    hosts[1].loc[680:, "cpu"] += 50
    frame = pd.concat([*hosts[:2], hosts[2][:400]]).sort_values("at", kind="stable", ignore_index=True)
    frame.to_csv("in.csv", index=False)
    line = "run in.csv --key host --checkpoint job --events ev.jsonl --report page.html --json"
    assert cli(f"{line} --rows 1204").json["silent_keys"] == []
    last = cli(line)
    [silent], [incident] = events_of("silent"), last.json["open_incidents"]
    assert (silent["key"], silent["key_row"], silent["step"]) == ("mail", 399, 300)
    assert silent["time"] == frame["at"][silent["row"]].isoformat()
    assert (incident["key"], frame["host"][incident["row"]]) == ("db", "db")
    assert last.json["silent_keys"] == ["mail"] and "silent keys" in last.err
    assert list(load("job").incidents) == ["db"]
    assert [event["key"] for event in cli(line).json["open_incidents"]] == ["db"]


@pytest.mark.parametrize("first", [0, 300])
def test_a_column_called_incident_keeps_its_score(cli, first):
    frame = timed(x=noise(600), incident=noise(600, 1))
    frame.loc[: first - 1, "incident"] = np.nan
    frame.to_csv("in.csv", index=False)
    cli("run in.csv --out out.csv")
    out = pd.read_csv("out.csv")
    assert out["incident_score"].isna().sum() == first and out["stream_incident_score"].notna().all()


def test_a_column_called_incident_that_comes_after_the_header_moves_nothing(cli):
    frame = timed(x=noise(600), incident=np.where(np.arange(600) % 2, noise(600, 1), np.nan))
    for rows in (frame[:300].drop(columns="incident"), frame[300:]):
        rows.to_csv("in.csv", index=False)
        cli("run in.csv --checkpoint job --out out.csv")
    assert pd.read_csv("out.csv")["incident_score"].notna().sum() == 600


def test_a_job_of_the_first_release_keeps_its_header_until_its_file_is_rotated(cli):
    old = Path(__file__).parents[2] / "checkpoints" / "job-1.safetensors"
    shutil.copy(old, "job")
    before = Path(shutil.copy(old.with_suffix(".csv"), "out.csv")).read_text()
    assert "watch" not in read_extra("job")["job"]["settings"]
    timed(x=noise(20), site=None).rename(columns={"at": "time"}).to_csv("in.csv", index=False)
    cli("run in.csv --checkpoint job --out out.csv --rows 10")
    after = Path("out.csv").read_text()
    assert after.startswith(before) and after.count("\n") == before.count("\n") + 10
    assert len({line.count(",") for line in after.splitlines()}) == 1 and "incident" not in after
    cli("run in.csv --checkpoint job --out next.csv")
    assert "incident_score" in pd.read_csv("next.csv")
