"""What the history that forecasts need costs in memory and time, beside another checkout."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

from bayes_rrnade import DensityEstimator

from ..checkout import ROOT, checkout
from ..keys import grown_bytes
from ..wide.timers import HISTORY, hourly

REPEATS = 5
TURNS = 2  # The checkouts alternate, so that a busy minute does not fall on one alone.


def _seconds(work: Callable[[], Any]) -> float:
    """The least processor time of several calls, which leaves out compiling."""
    spent = []
    for _ in range(REPEATS):
        began = time.process_time()
        work()
        spent.append(time.process_time() - began)
    return min(spent)


def _figures() -> dict[str, float]:
    one, three = hourly(1), hourly(3)
    return {
        "kB of a three-column key": grown_bytes(DensityEstimator) / 1000,
        "rows a second, one column": HISTORY / _seconds(lambda: DensityEstimator(time="time").run(one)),
        "rows a second, three columns": HISTORY / _seconds(lambda: DensityEstimator(time="time").run(three)),
    }


def _measured(path: Path) -> dict[str, float]:
    with checkout(path) as call:
        return call(_figures)


def costs(release: Path | None) -> pd.DataFrame:
    checkouts = {"ours": ROOT} | ({"release": release} if release else {})
    turns = [pd.DataFrame({name: _measured(path) for name, path in checkouts.items()}) for _ in range(TURNS)]
    table = (sum(turns) / TURNS).rename_axis("cost")
    return table.assign(ratio=table["ours"] / table["release"]) if release else table
