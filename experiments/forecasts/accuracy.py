"""The twelve sets: against the published figures in full, and beside two peers on a sample."""

import sys
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from ..log import Log
from .methods import METHODS, PACKAGES, ours
from .scores import measure
from .sets import PUBLISHED, SETS, Protocol, load

SAMPLE_SERIES = 20  # AutoETS takes two seconds for one hourly forecast, so the sample is small.
SAMPLE_WINDOWS = 10  # Of a set that is one series; two for each series of a set that has several.
_DIGITS = 6  # The least of the losses is 0.009.
_MEAN = "geometric mean"


def _geometric_mean(table: pd.DataFrame) -> pd.Series:
    return np.exp(np.log(table).mean(skipna=False))


def against_published(data: Path, results: Path, names: list[str], every: int) -> pd.DataFrame:
    log = Log(results / "forecasts.csv", ["set", "every"], _DIGITS)
    for name in names:
        if (name, every) not in log:
            print(f"measuring {name}", file=sys.stderr)
            log.add((name, every), **measure(ours, load(data, name)[::every], SETS[name]))
    own = log.read().set_index(["every", "set"]).loc[every].loc[names]
    best = pd.DataFrame([PUBLISHED[name] for name in names], own.index)
    table = pd.DataFrame(
        {
            "MASE": own["mase"],
            "over seasonal naive": own["mase"] / best["seasonal_naive"],
            "over AutoETS": own["mase"] / best["auto_ets"],
            "over AutoTheta": own["mase"] / best["auto_theta"],
            "over the best": own["mase"] / best["mase"],
            "loss": own["loss"],
            "loss over the best": own["loss"] / best["loss"],
            "80% covers": own["coverage_80"],
            "seconds": own["seconds"],
        }
    )
    table.loc[_MEAN] = _geometric_mean(table.filter(regex=r"\bover "))
    return table


def sample(series: list[pd.DataFrame], protocol: Protocol) -> tuple[list[pd.DataFrame], Protocol]:
    """Evenly spaced series, and their last windows."""
    places = np.linspace(0, len(series) - 1, min(len(series), SAMPLE_SERIES)).round().astype(int)
    windows = min(protocol.windows, SAMPLE_WINDOWS if len(series) == 1 else 2)
    return [series[place] for place in places], replace(protocol, windows=windows)


def beside_peers(data: Path, results: Path, names: list[str], methods: list[str]) -> pd.DataFrame:
    """A peer that is neither in the log nor installed is left out, and that is said."""
    log = Log(results / "forecasts_sample.csv", ["set", "method"], _DIGITS)
    for method in methods:
        wanted = [name for name in names if (name, method) not in log]
        if wanted and method in PACKAGES and not find_spec(PACKAGES[method]):
            print(f"{method} is not measured: {PACKAGES[method]} cannot be imported", file=sys.stderr)
            continue
        for name in wanted:
            print(f"measuring {method} on {name}", file=sys.stderr)
            log.add((name, method), **measure(METHODS[method], *sample(load(data, name), SETS[name])))
    lines = log.read().query("set in @names and method in @methods")
    table = lines.pivot(index="set", columns="method", values=["mase", "loss", "seconds"]).reindex(names)
    table = table.drop(columns=[("loss", "seasonal naive"), ("seconds", "seasonal naive")], errors="ignore")
    table.loc[_MEAN] = _geometric_mean(table)
    return table.set_axis([f"{figure.replace('mase', 'MASE')}: {method}" for figure, method in table], axis=1)
