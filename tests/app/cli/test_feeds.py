import subprocess
from pathlib import Path

import pandas as pd
import pytest

from bayes_rrnade import load
from bayes_rrnade.app.io import sorting
from tests.servers import fleet


def results(cli, frame, options):
    frame.to_csv("in.csv", index=False)
    cli(f"run in.csv --out out.csv {options}")
    return pd.read_csv("out.csv")


@pytest.mark.parametrize("key", ["--key site,host", "--key Site --key HOST"])
def test_a_key_of_several_columns(cli, key):
    pairs = {"p": ("x", "y,z"), "q": ("x,y", "z"), "r": ("x", '"z"')}
    frame = fleet(80, "pqr")
    parts = frame.assign(site=[pairs[k][0] for k in frame.host], host=[pairs[k][1] for k in frame.host])
    found, plain = results(cli, parts, f"{key} --checkpoint model"), results(cli, frame, "--key host")
    assert found[["site", "host"]].equals(parts[["site", "host"]])
    pd.testing.assert_frame_equal(found.drop(columns=["site", "host"]), plain.drop(columns="host"))
    assert load("model").keys() == ['x,"y,z"', '"x,y",z', 'x,"""z"""']
    parts.to_csv("in.csv", index=False)
    ahead = cli(f"forecast in.csv {key} --checkpoint model --horizon 1 --json").json
    assert ahead["rows"] == 0 and [(line["site"], line["host"]) for line in ahead["forecast"]] == [
        *pairs.values()
    ]
    assert len({line["key"] for line in cli(f"backtest in.csv {key} --horizon 2 --json").json["by_key"]}) == 3


def test_a_key_with_a_comma_in_its_name_is_one_column_and_a_wrong_part_is_named(cli):
    assert "a,b" in results(cli, fleet(30).rename(columns={"host": "a,b"}), "--key a,b")
    assert "no column 'sit'. Did you mean 'site'" in cli("run all.csv --key sit,y", 1).err


@pytest.mark.parametrize("order", ["by metric", "by time", "shuffled"])
def test_long_format_gives_what_the_wide_one_does(cli, order, monkeypatch):
    monkeypatch.setattr(sorting, "_BLOCK_ROWS", 101)
    frame = fleet(150)
    frame.loc[100::11, "cpu"] = None
    long = (
        frame.melt(["time", "host"], var_name="Metric").dropna().assign(unit=lambda lines: lines.Metric + "s")
    )
    if order == "by time":
        long = long.sort_values(["time", "host"], kind="stable")
    if order == "shuffled":
        long = pd.concat([long[:1], long[1:].sample(frac=1, random_state=0)])
    found, wide = (
        results(cli, long, "--long metric,value --time time --key host"),
        results(cli, frame, "--key host"),
    )
    found, wide = (
        table.drop(columns="row").set_index(["time", "host"]).sort_index() for table in (found, wide)
    )
    pd.testing.assert_frame_equal(found, wide)


def test_a_job_in_long_format_goes_on_over_overlapping_files(cli):
    frame = fleet(100)
    for name, part in (("1", frame[:150]), ("2", frame[120:])):
        part.melt(["time", "host"]).to_csv(f"{name}.csv", index=False)
    cli("run 1.csv --long variable,value --time time --key host --checkpoint model --out job.csv")
    assert cli("run 1.csv 2.csv --checkpoint model --out job.csv --json").json["rows"] == 150
    pd.testing.assert_frame_equal(pd.read_csv("job.csv"), results(cli, frame, "--key host"))


def test_long_format_in_a_pipe(cli, spawn):
    frame = fleet(50)
    text = frame.melt(["time", "host"]).sort_values("time", kind="stable").to_csv(index=False)
    job = spawn("run - --long variable,value --time time --key host --out pipe.csv", stdin=subprocess.PIPE)
    job.communicate(text.encode())
    pd.testing.assert_frame_equal(pd.read_csv("pipe.csv"), results(cli, frame, "--key host"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--long metric,value", "--long needs --time"),
        ("--long metric --time time", "takes two columns"),
        ("--long metric,valu --time time", "Did you mean 'value'"),
        ("--long metric,value --time time", "line 3 has another 'cpu' for the time of line 2"),
        ("--long metric,value --time time --key host", "line 5 has no 'metric'"),
    ],
)
def test_long_format_that_is_unclear_is_refused(cli, options, cause):
    Path("in.csv").write_text(
        "time,host,metric,value\n2025-01-01,a,cpu,1\n2025-01-01,b,cpu,2\n2025-01-02,a,cpu,3\n2025-01-03,a,,3\n"
    )
    assert cause in cli(f"run in.csv {options}", 1).err


@pytest.mark.parametrize("wrong", [["2099-01-01T00:00:00"], ["2025-05-03T01:00:00", "2025-05-03T01:01:00"]])
@pytest.mark.parametrize("overlap", [0, 10])
def test_a_file_that_ends_in_the_far_future_makes_no_later_row_old(cli, wrong, overlap):
    frame = fleet(300, "ab")
    frame.loc[[197, 199][-len(wrong) :], "time"] = wrong
    for start, stop, new in ((0, 200, 200), (200 - overlap, 400, 200), (150, 600, 200)):
        frame[start:stop].to_csv("day.csv", index=False)
        assert cli("run day.csv --key host --checkpoint model --json").json["rows"] == new
    assert cli("inspect model --json").json["last_time"] == "2025-03-03T04:59:00"


def test_a_key_whose_first_row_is_in_the_far_future(cli):
    frame = fleet(50, "ab")
    frame.loc[1, "time"] = "2199-01-01T00:00:00"
    for part in (frame[:2], frame[2:]):
        part.to_csv("day.csv", index=False)
        assert cli("run day.csv --key host --checkpoint model --json").json["rows"] == len(part)


def test_rows_after_a_true_gap_are_still_learned_once(cli):
    frame = fleet(200, "a")
    frame.loc[90:, "time"] = frame.time[90:].str.replace("-03-", "-09-")
    for start, stop, new in ((0, 100, 100), (50, 150, 50), (95, 200, 50)):
        frame[start:stop].to_csv("day.csv", index=False)
        assert cli("run day.csv --checkpoint model --json").json["rows"] == new
