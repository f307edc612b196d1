"""Each row is learned once, and has one line of results, however the job is stopped and started."""

import errno
import gzip
import io
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator
from bayes_rrnade.app.io import outputs
from bayes_rrnade.app.job import ledger, session
from bayes_rrnade.app.job.store import locked

JOB = "--checkpoint m.ckpt --out out.csv --events events.jsonl --json"


def same_as_unbroken(cli, options="", file="all.csv"):
    cli(f"run {file} {options} --out whole.csv --events whole.jsonl")
    assert Path("out.csv").read_text() == Path("whole.csv").read_text()
    assert Path("events.jsonl").read_text() == Path("whole.jsonl").read_text()


def counts(answer):
    return answer.json["rows"], answer.json["rows_skipped"]


def feed(monkeypatch, frame):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(frame.to_csv(index=False).encode())))


@pytest.mark.parametrize("options", ["", "--label y --delay 7", "--target b", "--key site"])
def test_stopping_at_row_237_changes_nothing(cli, options):
    assert counts(cli(f"run all.csv {options} --rows 237 {JOB}")) == (237, 0)
    rest = cli(f"run all.csv {JOB}")
    assert counts(rest) == (363, 237)
    assert "237 rows that were learned before" in rest.err
    same_as_unbroken(cli, options)
    whole = cli(f"run all.csv {options} --json").json
    for figure in {"rows", "mean_log_density", "accuracy", "mae"} & set(whole):
        assert rest.json["total"][figure] == pytest.approx(whole[figure])


@pytest.mark.parametrize("with_time", [True, False])
@pytest.mark.parametrize(
    ("name", "start", "skipped"),
    [
        ("day1.csv", 0, 300),
        ("day2.csv", 0, 300),
        ("day1.csv", 300, 0),
        ("day2.csv", 200, 100),
        ("day2.csv", 295, 5),
    ],
    ids=["grown", "grown copy", "replaced", "overlapping", "barely overlapping"],
)
def test_a_daily_job_learns_each_row_once(cli, table, with_time, name, start, skipped):
    options = "" if with_time else "--ignore time"
    table[:300].to_csv("day1.csv", index=False)
    cli(f"run day1.csv {options} {JOB}")
    assert counts(cli(f"run day1.csv {options} {JOB}")) == (0, 300)
    table[start:].to_csv(name, index=False)
    assert counts(cli(f"run {name} {options} {JOB}")) == (300, skipped)
    assert counts(cli(f"run day1.csv {name} {options} {JOB}"))[0] == 0
    same_as_unbroken(cli, options)


@pytest.mark.parametrize("start", [100, 200, 230, 250])
def test_rows_with_equal_times_are_neither_lost_nor_doubled(cli, table, start):
    table["time"] = table["time"][0] + pd.to_timedelta(table.index // 100, "D")
    table.to_csv("all.csv", index=False)
    table[:250].to_csv("day1.csv", index=False)
    table[start:].to_csv("day2.csv", index=False)
    cli(f"run day1.csv {JOB}")
    cli(f"run day2.csv --rows 10 {JOB}")
    assert counts(cli(f"run day2.csv {JOB}"))[1] == max(10, 250 - start)
    same_as_unbroken(cli)


def test_revised_rows_and_other_formats_are_not_learned_again(cli, table):
    cli(f"run all.csv --rows 300 {JOB}")
    table.loc[250:299, "a"] += 1
    table[200:400].to_csv("revised.csv", index=False, sep=";", decimal=",")
    assert counts(cli(f"run revised.csv {JOB}")) == (100, 100)
    table.to_parquet("all.parquet")
    assert counts(cli(f"run all.parquet {JOB}")) == (200, 400)
    same_as_unbroken(cli)


def test_late_rows_of_a_grown_file_are_kept(cli, table):
    table.iloc[[*range(300), *range(100, 150)]].assign(b=range(0, 700, 2)).to_csv("all.csv", index=False)
    cli(f"run all.csv --rows 300 {JOB}")
    late = cli(f"run all.csv {JOB}")
    assert (*counts(late), late.json["rows_late"]) == (0, 300, 50) and len(pd.read_csv("out.csv")) == 350


def test_equal_readings_on_other_days_are_new(cli):
    for day in range(1, 4):
        Path(f"{day}.csv").write_text("rain\n0\n0\n0\n")
        assert counts(cli(f"run {day}.csv {JOB}")) == (3, 0)


def test_an_edited_file_without_a_time_is_refused(cli, table):
    (table := table.drop(columns="time")).to_csv("all.csv", index=False)
    cli(f"run all.csv --columns a,b --rows 300 {JOB}")
    table.loc[290, "a"] = 0
    table.to_csv("all.csv", index=False)
    assert "begins like all.csv" in cli(f"run all.csv {JOB}", status=1).err


@pytest.mark.parametrize(("options", "start"), [("--ignore time", 0), ("--ignore time", 300), ("", 290)])
def test_a_restarted_feed(cli, table, monkeypatch, options, start):
    monkeypatch.setattr(ledger, "HELD_ROWS", 50)
    monkeypatch.setattr("bayes_rrnade.app.io.source.READ_BYTES", 4000)
    feed(monkeypatch, table[:300])
    cli(f"run - {options} {JOB}")
    feed(monkeypatch, table[start:])
    assert counts(cli(f"run - {JOB}")) == (300, 300 - start)
    same_as_unbroken(cli, options)


def test_a_half_written_line_waits(cli):
    text = Path("all.csv").read_text()
    Path("log.csv").write_text("".join(text.splitlines(keepends=True)[:302])[:-2])
    first = cli(f"run log.csv {JOB}")
    assert first.json["rows"] == 300 and "line 302 has no line break" in first.err
    Path("log.csv").write_text(text)
    cli(f"run log.csv {JOB}")
    same_as_unbroken(cli)


def test_each_day_may_have_its_own_result_file(cli):
    for _ in range(2):
        cli("run all.csv --rows 200 --checkpoint m.ckpt --out monday.csv.gz")
        cli("run all.csv --rows 400 --checkpoint m.ckpt --out rest.csv.gz")
        cli("run all.csv --checkpoint m.ckpt --out rest.csv.gz")
    assert pd.read_csv("monday.csv.gz")["row"].tolist() == list(range(200))
    assert pd.read_csv("rest.csv.gz")["row"].tolist() == list(range(200, 600))
    Path("rest.csv.gz").write_bytes(gzip.compress(b"someone else's"))
    assert "has changed" in cli("run all.csv --checkpoint m.ckpt --out rest.csv.gz", status=1).err


def test_what_missing_means_is_remembered(cli, table):
    table.loc[::10, "a"] = -200
    table.to_csv("all.csv", index=False)
    cli(f"run all.csv --missing -200 --rows 300 {JOB}")
    cli(f"run all.csv {JOB}")
    same_as_unbroken(cli, "--missing -200")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_and_stops(cli, monkeypatch, request, number):
    before = signal.signal(number, signal.default_int_handler)  # A shell's background jobs ignore SIGINT.
    request.addfinalizer(lambda: signal.signal(number, before))
    learn = session.Session._learn
    with monkeypatch.context() as patch:
        patch.setattr(session.Session, "_learn", lambda *both: signal.raise_signal(number) or learn(*both))
        done = cli(f"run all.csv {JOB}", status=128 + number).json["rows"]
    assert 0 < done < 600
    assert counts(cli(f"run all.csv {JOB}")) == (600 - done, done)
    same_as_unbroken(cli)


def test_kill_9_with_results_ahead_of_the_checkpoint(cli, spawn):
    cli(f"run all.csv --rows 100 {JOB}")
    process = spawn(f"run - {JOB}", stdin=subprocess.PIPE)
    process.stdin.write(b"".join(Path("all.csv").read_bytes().splitlines(keepends=True)[:401]))
    process.stdin.flush()
    while Path("out.csv").read_text().count("\n") < 401:
        assert process.poll() is None
        time.sleep(0.05)
    assert "in use by another job" in cli(f"run all.csv {JOB}", status=1).err
    process.kill()
    process.wait()
    with open("out.csv", "a") as file:
        file.write("400,2024-01")
    assert counts(cli(f"run all.csv {JOB}")) == (500, 100)
    same_as_unbroken(cli)


@pytest.mark.parametrize("call", range(1, 8))
def test_a_disk_that_fills_at_any_step_loses_nothing(cli, monkeypatch, call):
    cli(f"run all.csv --rows 100 {JOB}")
    calls, sync = iter(range(1, 10**6)), os.fsync

    def failing(descriptor):
        if next(calls) >= call:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        sync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(outputs.os, "fsync", failing)
        patch.setattr("bayes_rrnade.app.job.store.SAVE_SHARE", float("inf"))
        assert "No space left" in cli(f"run all.csv --save-every 0 {JOB}", status=1).err
    cli(f"run all.csv {JOB}")
    same_as_unbroken(cli)
    assert sorted(path.name for path in Path().glob("*ckpt*")) in (["m.ckpt"], ["m.ckpt", "m.ckpt.lock"])


def test_a_bad_line_keeps_what_came_before_it(cli):
    cli(f"run all.csv --rows 100 {JOB}")
    lines = Path("all.csv").read_text().splitlines(keepends=True)
    Path("all.csv").write_text("".join([*lines[:301], "garbled\n", *lines[301:]]))
    assert "line 302" in cli(f"run all.csv {JOB}", status=1).err
    assert counts(cli(f"run all.csv --skip-bad-lines {JOB}")) == (300, 300)
    same_as_unbroken(cli, "--skip-bad-lines")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("other.csv", "other columns"),
        ("all.csv --label y", "made without --label"),
        ("all.csv --columns a", "made without --columns"),
        ("all.csv --seed 2", "made with --seed 1"),
        (
            "all.csv --forgetting 0.9",
            "made with --forgetting learned, and cannot go on with --forgetting 0.9",
        ),
        ("all.csv --exact-text", "made without --exact-text"),
    ],
)
def test_a_checkpoint_for_something_else_is_refused_and_kept(cli, table, command, message):
    cli(f"run all.csv --rows 100 --seed 1 {JOB}")
    table.rename(columns={"a": "z"}).to_csv("other.csv", index=False)
    before = Path("m.ckpt").read_bytes(), Path("out.csv").read_bytes()
    assert message in cli(f"run {command} {JOB}", status=1).err
    assert (Path("m.ckpt").read_bytes(), Path("out.csv").read_bytes()) == before


def test_a_column_may_be_given_up(cli, table):
    cli(f"run all.csv --rows 300 {JOB}")
    table[300:].drop(columns="b").to_csv("day2.csv", index=False)
    assert counts(cli(f"run day2.csv --ignore b {JOB}")) == (300, 0)


@pytest.mark.parametrize("length", [0, 100, -100])
def test_a_cut_checkpoint_is_refused_and_kept(cli, length):
    cli(f"run all.csv --rows 100 {JOB}")
    cut = Path("m.ckpt").read_bytes()[:length]
    Path("m.ckpt").write_bytes(cut)
    assert "m.ckpt" in cli(f"run all.csv {JOB}", status=1).err
    assert Path("m.ckpt").read_bytes() == cut


def test_a_second_job_touches_nothing(cli):
    with locked("m.ckpt"):
        assert "in use" in cli(f"run all.csv {JOB}", status=1).err
    assert not Path("out.csv").exists() and not Path("m.ckpt").exists()


def test_each_key_has_its_own_overlap(cli, table):
    north, south = table[table["site"] == "north"], table[table["site"] == "south"]
    pd.concat([north[:200], south[:50]]).to_csv("day1.csv", index=False)
    pd.concat([north[190:], south[45:]]).to_csv("day2.csv", index=False)
    cli(f"run day1.csv --key site {JOB}")
    assert counts(cli(f"run day2.csv {JOB}")) == (350, 15)
    cli("run all.csv --key site --out whole.csv")
    ours, whole = (
        pd.read_csv(name, index_col="time").drop(columns="row") for name in ("out.csv", "whole.csv")
    )
    pd.testing.assert_frame_equal(ours.sort_index(), whole)


@pytest.mark.parametrize("extra", [None, [1], {"job": "nightly"}, {"job": {"id": 7}}])
def test_a_checkpoint_saved_from_python_is_refused(cli, extra):
    DensityEstimator().save("m.ckpt", extra)
    assert "saved from Python" in cli(f"run all.csv {JOB}", status=1).err
