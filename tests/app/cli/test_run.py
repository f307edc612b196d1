"""`run` and `forecast`, as a user calls them."""

import io
import json
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_rrnade
from bayes_rrnade.app.cli.console import showing_log
from bayes_rrnade.app.report import sections


def read(path):
    return pd.read_csv(path, engine="pyarrow")


def test_a_density_run_is_the_python_run(cli, table):
    answer = cli("run all.csv --ignore y --seed 3 --forgetting 0.99 --out out.csv --json")
    model = bayes_rrnade.DensityEstimator(time="time", seed=3, forgetting=0.99)
    expected = model.run(table.drop(columns="y"))
    out = read("out.csv")
    assert list(out)[:3] == ["row", "time", "log_density"]
    assert out["row"].tolist() == list(range(600))
    assert pd.to_datetime(out["time"]).tolist() == table["time"].tolist()
    np.testing.assert_array_equal(out["log_density"], expected.rows["log_density"])
    assert answer.json["mean_log_density"] == pytest.approx(out["log_density"][100:].mean())
    assert answer.json["roles"] == {
        "time": "time",
        "a": "modelled",
        "b": "modelled",
        "site": "category",
        "y": "ignored",
    }
    assert "mean log density" in answer.err and "a, b (numbers)" in answer.err


def test_labels_and_targets(cli, table):
    answer = cli("run all.csv --label y --out out.csv --json")
    assert answer.json["accuracy"] == pytest.approx(
        (read("out.csv")["prediction"] == table["y"]).mean(), abs=0.002
    )
    assert answer.json["accuracy"] > 0.8
    assert cli("run all.csv --label y --delay 300 --json").json["accuracy"] < answer.json["accuracy"] - 0.1
    assert cli("run all.csv --target b --json").json["mae"] < 0.7 * table["b"].abs().mean()


def test_an_empty_label_is_predicted_and_text_stays_text(cli, table):
    table["y"] = table["y"].replace("up", "=1+1").mask(table.index >= 500)
    table.to_csv("all.csv", index=False)
    cli("run all.csv --label y --out out.csv")
    assert set(read("out.csv")["prediction"][500:]) == {"'=1+1", "down"}


def test_events_and_json_lines(cli, table):
    table.loc[500, "a"] = 40
    table.to_csv("all.csv", index=False)
    events = [json.loads(line) for line in cli("run all.csv --events - --out out.jsonl").out.splitlines()]
    (spike,) = [event for event in events if event["kind"] == "anomaly" and event["row"] == 500]
    assert spike["time"].startswith("2024-01-21")
    assert pd.read_json("out.jsonl", lines=True)["score"][100:].idxmax() == 500


def test_json_is_strict_when_there_is_nothing_to_average(cli):
    answer = cli("run all.csv --rows 3 --json")
    assert answer.json["rows"] == 3 and answer.json.get("mean_log_density") is None
    assert "NaN" not in answer.out


def test_settings_reach_the_model(cli):
    Path("fixed.toml").write_text("forgetting = 0.9\n")
    lines = ["", "--config fixed.toml", "--forgetting 0.9", "--config fixed.toml --forgetting learned"]
    lines += ["--period 24", "--cell lstm", "--seed 1"]
    default, by_file, by_flag, both, *others = (
        cli(f"run all.csv --columns a,b {line} --json").json["mean_log_density"] for line in lines
    )
    assert by_file == by_flag != default == both
    assert default not in others
    cli("run all.csv --columns a --bounds A=-1.7:1.7 --rows 20 --out out.csv")
    assert read("out.csv").filter(regex="upper").max(axis=None) <= 1.7


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("run nothing.csv", 1, "cannot read nothing.csv"),
        ("run .", 1, "is a folder"),
        ("run all.csv --columns a,bb", 1, "no column 'bb'"),
        ("run all.csv --label a", 1, "--target"),
        ("run all.csv --forgetting 2", 1, "forgetting"),
        ("run all.csv --engine steam", 1, "steam"),
        ("run all.csv --config nothing.toml", 1, "nothing.toml"),
        ("run all.csv --bounds a=1", 1, "COL=LOW:HIGH"),
        ("run all.csv --bounds q=0:1", 1, "no column 'q'"),
        ("run all.csv --delay 3", 1, "--delay needs"),
        ("run all.csv --out all.csv", 1, "is an input too"),
        ("run all.csv --out - --json", 1, "standard output"),
        ("run all.csv --out no/where.csv", 1, "no folder"),
        ("run all.csv --out scores.json", 1, ".csv or .jsonl"),
        ("run all.csv --out scores.tsv.gz", 1, ".csv or .jsonl"),
        ("run all.csv --label=", 1, "--label needs a column's name"),
        ("run all.csv --out=", 1, "--out needs a file's name"),
        ("run all.csv --rows many", 2, "--rows"),
        ("run all.csv --lable y", 2, "--label"),
        ("run", 2, "FILE"),
        ("forecast all.csv --horizon 0", 2, "--horizon"),
        ("forecast all.csv --horizon 3 --label y", 1, "numbers"),
    ],
)
def test_a_mistake_gets_one_line(cli, line, status, message):
    answer = cli(line, status)
    assert not answer.out
    assert answer.err.startswith("error: ") and answer.err.count("\n") == 1 and message in answer.err


def test_help_imports_nothing_slow():
    code = (
        "import sys; from bayes_rrnade.app.cli import invoke; invoke(['run', '--help']); print(*sys.modules)"
    )
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[3], text=True)
    assert "--checkpoint" in shown
    assert not {"numpy", "pandas", "numba", "torch"} & set(shown.split())


def test_help_survives_a_narrow_encoding(spawn, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    process = spawn("run --help", stdout=subprocess.PIPE)
    assert b"--forgetting" in process.communicate()[0] and process.returncode == 0


def test_a_live_feed_is_answered_row_by_row_and_ends_quietly(spawn):
    process = spawn("run - --names a,b --out -", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    for row in range(4):
        process.stdin.write(f"{row}.5,{row % 3}.25\n".encode())
        if row == 0:
            assert process.stdout.readline().startswith(b"row,log_density")
        assert process.stdout.readline().startswith(f"{row},".encode())
    process.stdout.close()
    process.stdin.write(b"1.5,2.5\n")
    assert process.wait(30) == 0
    assert b"rror" not in process.stderr.read()


def test_a_forecast_follows_the_daily_cycle(cli, table):
    answer = cli("forecast all.csv --columns a --time time --horizon 24 --out next.csv --json")
    ahead = read("next.csv")
    assert pd.to_datetime(ahead["time"]).tolist() == list(pd.date_range("2024-01-26", periods=24, freq="h"))
    assert np.abs(ahead["a_q50"] - np.sin(np.arange(24) * np.pi / 12)).mean() < 0.3
    assert [row["a_q50"] for row in answer.json["forecast"]] == ahead["a_q50"].tolist()


def test_a_forecast_gives_the_forecasters_weights(cli, table):
    frame = table[["time", "a"]].assign(faults=np.random.default_rng(1).poisson(0.1, len(table)))
    frame.to_csv("two.csv", index=False)
    answer = cli("forecast two.csv --columns a,faults --time time --horizon 6 --json")
    weights = pd.DataFrame(answer.json["weights"]).T
    model = bayes_rrnade.DensityEstimator(time="time")
    model.run(frame)
    pd.testing.assert_frame_equal(
        weights, model.forecast(6).weights.groupby("column").mean(), check_names=False
    )
    assert weights.loc["a", "usual values"] < 0.5 < weights.loc["faults", "usual values"]
    said = " ".join(answer.err.split()).split("The forecasters' weights: ")[1]
    assert said.startswith(weights.mean().idxmax())
    for name in ("filters", "usual values"):
        assert f"{name} {weights[name].mean():.0%}" in said


def test_a_forecast_from_three_rows_has_a_warning_of_its_own(cli):
    answer = cli("forecast all.csv --columns a --rows 3 --horizon 2 --json")
    assert "warning: column 'a' has under 5 values" in answer.err
    assert "under 5 values" in answer.json["warnings"][-1]


@pytest.mark.filterwarnings("default")
def test_a_warning_that_no_command_takes_is_one_line(capsys):
    with showing_log():
        warnings.warn("mind the gap", stacklevel=1)
    assert capsys.readouterr().err == "warning: mind the gap\n"


def test_a_forecast_uses_known_inputs(cli):
    Path("future.csv").write_text("A\n-1\n1\n")
    options = "--columns b --inputs a --future future.csv --out -"
    low, high = pd.read_csv(io.StringIO(cli(f"forecast all.csv {options} --horizon 2").out))["b_q50"]
    assert low < -1 and high > 1
    assert "2 rows" in cli(f"forecast all.csv {options} --horizon 3", status=1).err


@pytest.mark.parametrize(
    ("line", "figure", "least"),
    [
        ("AirQualityUCI.csv.gz --missing -200", "coverage_90", 0.8),
        ("bike_hour.csv.gz", "coverage_90", 0.8),
        ("hypothyroid.arff.gz --label class", "accuracy", 0.9),
        ("airlines_moa_prefix.csv.gz --label Delay", "accuracy", 0.6),
    ],
)
def test_real_files_run_as_they_are(cli, data, line, figure, least):
    name, *options = line.split()
    Path(name).symlink_to(data / name)
    assert cli(f"run {line} --rows 3000 --json").json[figure] > least


def test_each_key_is_run_and_forecast_as_if_alone(cli, table):
    table.loc[500, "a"] = 40
    table.to_csv("all.csv", index=False)
    site = table["site"][500]
    table[table["site"] == site].to_csv("one.csv", index=False)
    both = cli("run all.csv --columns a,b --key site --out keyed.csv --events -")
    cli("run one.csv --columns a,b --out alone.csv")
    keyed = read("keyed.csv")
    assert keyed["row"].tolist() == list(range(600)) and keyed["site"].equals(table["site"])
    assert keyed["log_density"][keyed["site"] == site].tolist() == read("alone.csv")["log_density"].tolist()
    assert (500, site) in [(event["row"], event["key"]) for event in map(json.loads, both.out.splitlines())]
    Path("future.csv").write_text(f"site,a\n{site},1\n{site},0\n")
    options = "--target b --columns a --horizon 2 --future future.csv --json"
    alone = cli(f"forecast one.csv {options}").json["forecast"]
    assert cli(f"forecast all.csv --key site {options}").json["forecast"] == [
        {"site": site} | x for x in alone
    ]


@pytest.mark.parametrize("line", ["run all.csv --label y", "forecast all.csv --columns a --horizon 5"])
def test_a_page_is_written(cli, line):
    cli(f"{line} --report page.html")
    page = Path("page.html").read_text()
    assert "all.csv" in page and ("<svg" in page or "<img" in page)


@pytest.mark.parametrize("way", ["future", "restart", "nothing new"])
def test_a_keyed_fan_chart_goes_on_from_its_own_keys_data(cli, table, monkeypatch, way):
    table = table.assign(site=["north", "south"] * 300, a=table["a"] + [0, 100] * 300)
    table.to_csv("all.csv", index=False)
    table[:301].to_csv("start.csv", index=False)
    Path("future.csv").write_text("site,b\nsouth,1\nsouth,0\neast,1\neast,0\n")
    options = "--columns a --inputs b --key site --checkpoint m.ckpt"
    if way != "future":
        cli(f"run {'start' if way == 'restart' else 'all'}.csv {options}")
    fans = []
    monkeypatch.setattr(sections, "fan", lambda *both: fans.append(both) or "")
    options += " --future future.csv" * (way == "future")
    warned = cli(f"forecast all.csv {options} --horizon 2 --report page.html").err
    assert ("no forecast for 'east'" in warned) == (way == "future")
    [(recorder, forecast)] = fans
    assert recorder.drawn_key == ("north" if way == "nothing new" else "south")
    assert np.median(forecast.paths) == pytest.approx(100 * (recorder.drawn_key == "south"), abs=5)


def test_a_forecasts_key_may_be_called_row(cli, table):
    table[["site", "a"]][:40].rename(columns={"site": "row"}).to_csv("all.csv", index=False)
    lines = cli("forecast all.csv --key row --horizon 1 --json").json["forecast"]
    assert {line["input_row"]: line["row"] for line in lines} == table["site"][:40].value_counts().to_dict()
