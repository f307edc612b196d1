import numpy as np
import pandas as pd
import pytest

from experiments.forecasts import accuracy, cases, methods
from experiments.forecasts.__main__ import main
from experiments.forecasts.scores import scores
from experiments.forecasts.sets import PUBLISHED, SETS, Protocol


def write(path, **columns):
    path.parent.mkdir(exist_ok=True)
    pd.DataFrame(columns).to_csv(path, index=False)


@pytest.fixture
def run(tmp_path, capsys):
    """Runs the command on tmp_path, and gives the cells of each line by its first."""

    def call(line):
        main(["--data", str(tmp_path), "--results", str(tmp_path / "results"), *line.split()])
        lines = [text.split("|")[1:-1] for text in capsys.readouterr().out.splitlines() if "|" in text]
        return {cells[0].strip(): [cell.strip() for cell in cells[1:]] for cells in lines}

    return call


def test_the_scores_of_a_worked_example():
    series = [pd.DataFrame({"value": [0.0, 2, 4, 6, 10]})]
    deciles = np.array([np.arange(2.0, 11), np.full(9, 7.0)])  # Medians 6 and 7, for 6 and 10.
    once = scores(series, Protocol(horizon=2, season=1), deciles[None])
    rolled = scores(series, Protocol(horizon=1, season=1, windows=2), deciles[:, None])
    losses = 2 * 2 * (0.4 + 0.6 + 0.6 + 0.4) / 9 + 3
    assert once == pytest.approx({"values": 2, "mase": 0.75, "loss": losses / 16, "coverage_80": 0.5})
    assert rolled == pytest.approx(once | {"loss": losses / 2 / 2})
    assert set(PUBLISHED) == set(SETS)


def test_the_sets_are_measured_once_and_resumed(tmp_path, run):
    values = 100 + np.tile([0, 9, 3, 5], 40) + np.random.default_rng(0).normal(size=160)
    path = tmp_path / "forecast" / "m3_quarterly.csv.gz"
    write(path, series=np.repeat(list("abcd"), 40), time=np.tile(range(40), 4), value=values)
    line = "--parts sets --sets m3_quarterly --every 2"
    first = run(line)
    mase, over_naive = map(float, first["m3_quarterly"][:2])
    assert over_naive == pytest.approx(mase / 1.425, abs=0.002)
    assert pd.read_csv(tmp_path / "results" / "forecasts.csv")["series"].tolist() == [2]
    assert float(run("--parts peers --sets m3_quarterly --methods ours")["m3_quarterly"][0]) > 0
    path.unlink()
    assert run(line) == first


def test_a_peer_that_is_not_installed_is_left_out(tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(methods.PACKAGES, "AutoETS", "no_such_package")
    write(tmp_path / "forecast" / "m3_yearly.csv.gz", time=range(20), value=np.arange(20.0))
    table = accuracy.beside_peers(tmp_path, tmp_path, ["m3_yearly"], ["seasonal naive", "AutoETS"])
    assert table.loc["m3_yearly"].to_dict() == {"MASE: seasonal naive": 3.5}
    assert "AutoETS is not measured" in capsys.readouterr().err


def test_the_single_streams(tmp_path, run, monkeypatch):
    small = {
        "ETT_FITTED": 100,
        "ETT_FIRST": 500,
        "VIC_SCORED": 200,
        "VIC_STEPS": ((1, 2), (3, 8)),
        "STRIDE": 19,
    }
    for name, value in (small | {"YEAR_AHEAD": Protocol(14, 7, dated=True)}).items():
        monkeypatch.setattr(cases, name, value)
    rng, time = np.random.default_rng(0), pd.date_range("2024", periods=600, freq="D")
    noise, holiday = rng.normal(size=(2, 600)), rng.random(600) < 0.3
    write(tmp_path / "ETTh2.csv.gz", date=time, a=np.arange(600.0))
    write(tmp_path / "forecast" / "peyton_manning.csv.gz", time=time, value=np.arange(600.0))
    inputs = {"temperature": noise[0], "holiday": holiday.astype(int)}
    write(tmp_path / "forecast" / "vic_elec.csv.gz", time=time, **inputs, value=50 - 20 * holiday + noise[1])
    found = run("--parts far year inputs")
    on_a_line = np.mean(np.arange(1, 25) ** 2) / np.arange(100).var()
    assert float(found["last value"][0]) == pytest.approx(on_a_line, abs=0.001)
    assert found["seasonal naive"] == ["1.500", ""]
    _, without, with_holidays, _ = map(float, found["holidays, 3 to 8"])
    assert with_holidays < without / 2
