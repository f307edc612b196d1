"""Whole folders of version 0.2's jobs: a checkpoint with its kept copies, and its results or its journal."""

import json
import os
import stat
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import CheckpointError, load
from bayes_rrnade.app.cli import invoke
from tests.checkpoint.test_stored import STORED, Server

ROWS = Server.ROWS


@pytest.fixture
def unpacked(tmp_path, monkeypatch):
    def unpack(name):
        with tarfile.open(STORED / f"{name}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")

    monkeypatch.chdir(tmp_path)
    return unpack


@pytest.fixture
def cli(capsys):
    def call(line):
        assert invoke(line.split()) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out or "null")

    return call


def test_a_killed_server_opens_with_its_journal_and_its_copies(unpacked, cli):
    unpacked("killed-server-2")
    assert load("model").rows_seen == 580
    late = ROWS[100] | {"time": ROWS[100]["time"] + 1}
    with Server().client() as (client, _):
        lines = pd.DataFrame(client.post("/rows", json=[late, *ROWS]).json()["rows"])
    assert lines["late"].tolist() == [True] + [False] * 620 and lines["repeated"][1:601].all()
    assert not Path("model.journal").exists() and stat.S_IMODE(os.stat("model").st_mode) == 0o644
    found = cli("inspect model --json")
    assert found["rows"] == 590 and len(found["mutes"]) == 1 and found["open_incidents"][0]["key"] == "web"
    assert [copy["rows"] for copy in found["kept"]] == [200, 400, 560]
    cli("rollback model --to 2")
    assert [load(name).rows_seen for name in ("model", "model.undone", "model.kept-1")] == [400, 590, 200]


def test_a_cut_last_line_of_a_journal_is_dropped_and_damage_before_it_is_refused(unpacked):
    unpacked("killed-server-2")
    whole = (journal := Path("model.journal")).read_bytes()
    journal.write_bytes(whole[:-40])
    assert load("model").rows_seen == 560
    journal.write_bytes(whole.replace(b'"db"', b'"dc"', 1))
    with pytest.raises(CheckpointError, match="corrupt at line 2"):
        load("model")


@pytest.mark.parametrize("start", [0, 500, 558, 560])
def test_a_daily_job_goes_on_and_can_go_back(unpacked, cli, start):
    unpacked("daily-job-2")
    pd.DataFrame(ROWS[start:]).to_csv("in.csv", index=False)
    summary = cli("run in.csv --checkpoint model --out out.csv --json")
    assert (summary["rows"], summary["rows_skipped"], summary["rows_late"]) == (60, 560 - start, 0)
    whole = pd.read_csv("out.csv")
    cli("rollback model --to 1")
    pd.DataFrame(ROWS).to_csv("in.csv", index=False)
    assert cli("run in.csv --checkpoint model --out out.csv --json")["rows"] == 420
    assert whole["row"].tolist() == list(range(620))
    np.testing.assert_allclose(pd.read_csv("out.csv")["log_density"], whole["log_density"], atol=1e-3)


def test_local_times_and_a_decomposed_key_go_on_as_they_were(unpacked, cli):
    unpacked("local-job-2")
    times = pd.date_range("2024-07-01", periods=60, freq="h")
    frame = pd.DataFrame({"time": times, "site": "Z\u00fcrich", "y": np.sin(np.arange(60) ** 2).round(3)})
    frame[40:].to_csv("in.csv", index=False)
    summary = cli("run in.csv --checkpoint model --out out.csv --json")
    assert (summary["rows"], summary["rows_skipped"], len(load("model").keys())) == (10, 10, 1)
    assert pd.read_csv("out.csv", parse_dates=["time"])["time"].tolist() == list(times)
    assert cli("inspect model --json")["last_time"] == times[-1].isoformat()
