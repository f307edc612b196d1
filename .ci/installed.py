"""Use an installed copy of the project as a newcomer would, in an empty folder."""

import json
import subprocess
import sys
from contextlib import chdir
from importlib.metadata import files
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import pandas as pd

import bayes_rrnade

COMMAND = str(Path(sys.executable).with_name("bayes-rrnade"))
ROWS = 500


def answer(arguments: str) -> dict:
    return json.loads(subprocess.check_output([COMMAND, *arguments.split(), "--json"]))


def serve() -> None:
    """Go on from the checkpoint that `run` left."""
    arguments = [COMMAND, "serve", "--checkpoint", "model", "--port", "0"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Ready at")).split()[-1]
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                assert "<html" in client.get("/").text
                (line,) = client.post("/rows", json=[{"level": 0.0, "flow": 50.0}]).json()["rows"]
                assert line["row"] == ROWS and line["score"] > 6, line
                client.get("/forecast", params={"horizon": 3}).raise_for_status()
        finally:
            server.terminate()
    assert bayes_rrnade.load("model").rows_seen == ROWS + 1


def main() -> None:
    assert Path(bayes_rrnade.__file__).resolve().is_relative_to(Path(sys.prefix).resolve())
    assert "bayes_rrnade/py.typed" in map(str, files("bayes-rrnade"))
    subprocess.run([COMMAND, "demo"], check=True)
    assert Path("bayes-rrnade-demo.html").stat().st_size > 0

    noise = np.random.default_rng(0).normal(size=(2, ROWS))
    frame = pd.DataFrame({"level": np.sin(np.arange(ROWS) / 4) + 0.1 * noise[0], "flow": 5 + noise[1]})
    frame.to_csv("stream.csv", index=False)
    summary = answer("run stream.csv --out out.csv --checkpoint model")
    assert summary["rows"] == len(pd.read_csv("out.csv")) == ROWS, summary
    assert 0.8 < summary["coverage_90"] < 0.97, summary

    tested = answer("backtest stream.csv --horizon 6 --origins 20 --report backtest.html")
    assert "beats" in tested["verdict"] and Path("backtest.html").stat().st_size > 0, tested
    serve()


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        main()
