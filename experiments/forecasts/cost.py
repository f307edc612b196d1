"""What forecasts cost in memory and time, beside another checkout."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

_ROOT = Path(__file__).resolve().parents[2]
# The library is imported first, from PYTHONPATH. The experiments then come from this checkout.
_START = f"import sys, bayes_rrnade; sys.path.insert(0, {str(_ROOT)!r}); from {__name__} import show; show()"
ROWS = 10_000  # Enough to fill every history.
HORIZON = 48
REPEATS = 5
TURNS = 2  # The checkouts alternate, so that a busy minute does not fall on one alone.


def _hourly(columns: int) -> pd.DataFrame:
    """A daily cycle on a random walk."""
    noise = np.random.default_rng(0).normal(size=(2, ROWS, columns))
    values = 100 + 10 * np.sin(np.arange(ROWS) * np.pi / 12)[:, None] + noise[0] + 0.1 * noise[1].cumsum(0)
    return pd.DataFrame(values).add_prefix("x").assign(time=pd.date_range("2020", periods=ROWS, freq="h"))


def _seconds(work: Callable[[], Any]) -> float:
    """The least processor time of several calls, which leaves out compiling."""
    spent = []
    for _ in range(REPEATS):
        began = time.process_time()
        work()
        spent.append(time.process_time() - began)
    return min(spent)


def show() -> None:
    """Print the figures of the `bayes_rrnade` that has been imported."""
    from bayes_rrnade import DensityEstimator

    from ..keys import grown_bytes

    one, three, model = _hourly(1), _hourly(3), DensityEstimator(time="time")
    model.run(one)
    figures = {
        "kB of a three-column key": grown_bytes(DensityEstimator) / 1000,
        f"ms for {HORIZON} steps of one column": 1000 * _seconds(lambda: model.forecast(HORIZON)),
        "rows a second, one column": ROWS / _seconds(lambda: DensityEstimator(time="time").run(one)),
        "rows a second, three columns": ROWS / _seconds(lambda: DensityEstimator(time="time").run(three)),
    }
    print(json.dumps(figures))


def _measured(checkout: Path) -> dict[str, float]:
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    return json.loads(subprocess.check_output([sys.executable, "-P", "-c", _START], env=environment))


def costs(release: Path | None) -> pd.DataFrame:
    checkouts = {"ours": _ROOT} | ({"release": release} if release else {})
    turns = [pd.DataFrame({name: _measured(path) for name, path in checkouts.items()}) for _ in range(TURNS)]
    table = (sum(turns) / TURNS).rename_axis("cost")
    return table.assign(ratio=table["ours"] / table["release"]) if release else table
