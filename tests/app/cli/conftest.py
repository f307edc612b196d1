import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade.app.cli import invoke


@pytest.fixture
def table():
    """600 hourly rows: two numbers, a category, and a class that follows the first number."""
    rng = np.random.default_rng(0)
    a = np.sin(np.arange(600) * np.pi / 12) + 0.2 * rng.normal(size=600)
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-01-01", periods=600, freq="h"),
            "a": a,
            "b": 2 * a + rng.normal(size=600),
            "site": rng.choice(["north", "south"], 600),
            "y": np.where(a > 0, "up", "down"),
        }
    )


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, table):
    """Each test works in a folder that holds the table as all.csv."""
    monkeypatch.chdir(tmp_path)
    table.to_csv("all.csv", index=False)


@pytest.fixture
def cli(capsys):
    """Run a command line in this process, and check its exit status."""

    def call(line, status=0):
        found = invoke(line.split())
        out, err = capsys.readouterr()
        assert found == status, err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in line and out else None)

    return call


@pytest.fixture
def spawn():
    """Start a command line as a process of its own."""
    started = []

    def start(line, **streams):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
        command = [sys.executable, "-m", "bayes_rrnade", *line.split()]
        started.append(subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, **streams))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()
