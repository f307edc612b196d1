"""Every row is learned, a repeat, late, muted or refused, and the summary says which."""

import json
import os
import stat
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient

from bayes_rrnade import CheckpointError, DensityEstimator, load, read_extra
from bayes_rrnade.app.io.options import Choices, Spelling
from bayes_rrnade.app.job import account
from bayes_rrnade.app.job.order import Job
from bayes_rrnade.app.serve.app import application
from bayes_rrnade.app.serve.service import opened

JOB = "--checkpoint m.ckpt --out out.csv --events events.jsonl --json"
FATES = "rows", "rows_skipped", "rows_late", "rows_muted", "bad_lines"


def minutes(count, seed=0):
    y = np.random.default_rng(seed).normal(50, 1, count).round(3)
    return pd.DataFrame({"time": pd.date_range("2024-01-01", periods=count, freq="min"), "y": y})


@pytest.fixture
def run(cli):
    """The rows learned, repeated and late, which must add up with the others."""

    def call(*frames, options=JOB):
        for i, frame in enumerate(frames):
            frame.to_csv(f"{i}.csv", index=False)
        summary = cli(f"run {' '.join(f'{i}.csv' for i in range(len(frames)))} {options}").json
        assert sum(summary[name] for name in FATES) == summary["rows_read"] == sum(map(len, frames))
        return tuple(summary[name] for name in FATES[:3])

    return call


def events(kind):
    return [e for e in map(json.loads, Path("events.jsonl").read_text().splitlines()) if e["kind"] == kind]


@pytest.mark.parametrize("ahead", ["1h", "3D", "20000D"])
@pytest.mark.parametrize("wrong", [[399], [150], [0], [7, 398, 399]])
def test_wrong_dates_hide_no_later_rows(run, ahead, wrong):
    frame = minutes(900)
    frame.loc[600:700, "y"] += 40
    frame.loc[wrong, "time"] += pd.Timedelta(ahead) + pd.Timedelta("400min")
    assert [run(frame[:400]), run(frame[400:]), run(frame)] == [(400, 0, 0), (500, 0, 0), (0, 900, 0)]
    assert any(600 <= event["row"] < 610 for event in events("incident"))


def test_an_export_with_the_newest_row_first_may_grow(run):
    frame = minutes(288)
    assert [run(frame[:rows][::-1]) for rows in (240, 264, 288)] == [(240, 0, 0), (24, 240, 0), (24, 264, 0)]
    assert pd.read_csv("out.csv", parse_dates=["time"])["time"].tolist() == frame["time"].tolist()


def test_so_may_one_without_a_time(run):
    frame = minutes(288)[["y"]]
    assert [run(frame[:rows][::-1]) for rows in (240, 264, 288)] == [(240, 0, 0), (24, 240, 0), (24, 264, 0)]


def test_a_backfill_is_late_gets_its_lines_once_and_can_raise_an_anomaly(run):
    frame = minutes(600)
    frame.loc[300, "y"] += 40
    days = [frame[200 * day :][:200] for day in (0, 2, 1, 1)]
    assert [run(day) for day in days] == [(200, 0, 0), (200, 0, 0), (0, 0, 200), (0, 200, 0)]
    out = pd.read_csv("out.csv")
    assert len(out) == 600 and out["row"][400:].isna().all() and out["score"][400:].notna().all()
    alarm = [event for event in events("anomaly") if event.get("late")][-1]
    assert (alarm["time"], alarm["columns"], alarm["row"]) == (frame["time"][300].isoformat(), ["y"], None)


def test_other_values_at_known_times_are_no_repeats(run):
    assert [run(minutes(200)), run(minutes(199, seed=1))] == [(200, 0, 0), (0, 0, 199)]


@pytest.mark.parametrize("options", [JOB, "--json"])
def test_files_given_together_may_overlap_in_any_order(run, options):
    frame = minutes(300)
    assert run(frame[150:], frame[:200][::-1], frame[100:110], options=options) == (300, 60, 0)


def test_equal_rows_of_one_file_are_different_rows(run):
    frame = minutes(50).iloc[np.arange(150) // 3]
    assert [run(frame[:100]), run(frame)] == [(100, 0, 0), (50, 100, 0)]


def test_a_repeat_is_known_when_columns_come_and_go(run):
    frame = minutes(300).assign(z=minutes(300, 1)["y"], exported=1)
    assert run(frame[:100], options=f"{JOB} --ignore exported") == (100, 0, 0)
    assert run(frame[:200].assign(w=minutes(200, 2)["y"], exported=2)) == (100, 100, 0)
    assert run(frame.drop(columns="z"), options=f"{JOB} --ignore z,w") == (100, 200, 0)


def test_the_record_is_bounded_and_older_rows_stay_repeats(run, monkeypatch):
    monkeypatch.setattr(account, "REMEMBERED", 100)
    monkeypatch.setattr(account, "_CHUNK", 10)
    frame = minutes(600)
    assert [run(frame[:rows]) for rows in (300, 500, 600)] == [(300, 0, 0), (200, 300, 0), (100, 500, 0)]
    assert read_extra("m.ckpt")["job"]["marks"][""][3] > frame["time"][480].value // 1000


@pytest.mark.parametrize("columns", [["time", "y"], ["y"]])
@pytest.mark.parametrize("names", ["ab", "aa"])
def test_files_without_a_last_line_break_lose_no_row(cli, columns, names):
    for day, name in enumerate(names):
        Path(f"{name}.csv").write_text(minutes(48)[columns][24 * day :][:24].to_csv(index=False).rstrip())
        cli(f"run {name}.csv {JOB}")
    assert load("m.ckpt").rows_seen == 47


@pytest.mark.parametrize("option", ["--out out.csv", "--events events.jsonl"])
def test_a_new_checkpoint_does_not_wipe_another_jobs_results(cli, run, option):
    frame = minutes(400)
    frame.loc[300, "y"] += 40
    run(frame)
    before = Path(option.split()[1]).read_bytes()
    frame[150:].to_csv("0.csv", index=False)
    assert "check the name of --checkpoint" in cli(f"run 0.csv --checkpoint typo {option}", status=1).err
    assert before and Path(option.split()[1]).read_bytes() == before and not Path("typo").exists()


def test_a_new_file_is_private_and_an_old_one_keeps_its_mode_and_owner(run):
    frame = minutes(300)
    run(frame[:100])
    DensityEstimator().save("own")
    assert [stat.S_IMODE(os.stat(name).st_mode) for name in ("m.ckpt", "own")] == [0o600] * 2
    owner = (1234, 4321) if os.geteuid() == 0 else (os.geteuid(), os.getegid())
    for name in ("m.ckpt", "own"):
        os.chmod(name, 0o640)
        os.chown(name, *owner)
    run(frame, options=f"{JOB} --keep 1")
    DensityEstimator().save("own")
    for status in map(os.stat, ("m.ckpt", "m.ckpt.kept-1", "own")):
        assert (stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid) == (0o640, *owner)


@pytest.mark.parametrize("key", ["", "--key site"])
def test_saving_a_loaded_model_over_its_job_loses_nothing(run, table, key):
    run(table[:300], options=f"{JOB} {key}")
    model = load("m.ckpt")
    model.set_alarms(alarm_budget=0.01)
    model.save("m.ckpt", extra={"offset": 3})
    assert run(table) == (300, 300, 0) and len(pd.read_csv("out.csv")) == 600
    assert read_extra("m.ckpt") == {"offset": 3} and load("m.ckpt").settings.alarm_budget == 0.01
    with pytest.raises(CheckpointError, match="600 rows that this model would lose"):
        model.save("m.ckpt")


PIECES = st.tuples(st.integers(0, 30), st.integers(1, 40), st.booleans(), st.booleans(), st.integers(1, 2))


@settings(max_examples=20, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(PIECES, min_size=2, max_size=5),
    st.integers(1, 3),
    st.none() | st.integers(20, 60),
    st.booleans(),
)
def test_however_a_stream_is_cut_each_row_is_accounted_for_once(run, pieces, keys, wrong, backfill):
    """Each piece overlaps the last, may be reversed, is a file or a request, and may come twice."""
    frame = minutes(200).assign(host=[f"h{i % keys}" for i in range(200)])
    if wrong is not None:
        frame.loc[wrong, "time"] += pd.Timedelta("30D")
    ends = 20 + np.cumsum([new for _, new, *_ in pieces[:-1]] + [0])
    cuts = [(0, 20, False, False, 1)]
    for (back, _, *how), end in zip(pieces, ends, strict=True):
        cuts.append((max(cuts[-1][1] - back - (end == cuts[-1][1]), 0), end, *how))
    if backfill:
        cuts[1:3] = cuts[2:0:-1]
    job, totals = Job([], Choices(key="host", time=("time",)), Spelling(), checkpoint="m.ckpt"), np.zeros(3)
    with TemporaryDirectory() as folder, chdir(folder):
        for start, stop, is_reversed, is_file, times in cuts:
            part = frame[start:stop][:: -1 if is_reversed else 1]
            for _ in range(times):
                if is_file:
                    totals += run(part, options="--checkpoint m.ckpt --key host --time time --json")
                    continue
                with opened(job, 10, 3600, (), print) as service:  # It ends as if it were killed.
                    client = TestClient(application(service, None, 10), "http://localhost")
                    reply = client.post("/rows", content=part.to_json(orient="records", date_format="iso"))
                lines = pd.DataFrame(reply.json()["rows"])
                assert pd.to_datetime(lines["time"]).tolist() == part["time"].tolist()
                totals += lines["row"].count(), lines["repeated"].sum(), lines["late"].sum()
        learned, _, late = totals
        assert learned == load("m.ckpt").rows_seen and learned + late == ends[-1]
        assert totals.sum() == sum((stop - start) * times for start, stop, *_, times in cuts)
        assert backfill or not late
