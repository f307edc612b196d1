"""Rows a second beside River, CapyMOA and our own Pyro engine, on one core and in one run.

    python -m experiments.speed --data DIR

Needs ``pip install river capymoa`` and Java 17. Every learner predicts each row and then learns it, after a
throwaway model has warmed its code up. Ours is timed on up to 50,000 rows, the median of three runs. The
slower side is timed once on the prefix that the table states, which favours a forest: it slows as it grows.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_rrnade import Classifier, DensityEstimator

from .markdown import header, line
from .peers import play
from .streams import DENSITIES, labelled

ROWS, REPEATS = 50_000, 3
RIVER_ROWS = {"electricity": 20_000, "outdoor": 4_000, "covtype": 5_000, "insects": 4_000}
CAPYMOA_ROWS, PYRO_ROWS = 20_000, 3_000
WARM_UP = 0.2  # The share of its rows that a learner plays before it is timed.


class Timing(NamedTuple):
    rate: float  # Rows a second.
    rows: int
    latencies: Any = None  # Seconds in each call of `learn_one`.


Player = Callable[[pd.DataFrame, np.ndarray], Timing]


def river_forest() -> Any:
    from river import forest

    return forest.ARFClassifier(n_models=10, seed=1)


def capymoa_forest(x: pd.DataFrame, y: np.ndarray) -> Timing:
    return Timing(play("ARF-10", x, y)["rows_per_second"], len(y))


def classifier_run(x: pd.DataFrame, y: np.ndarray) -> Timing:
    model, start = Classifier(), time.perf_counter()
    model.run(x, y)
    return Timing(len(y) / (time.perf_counter() - start), len(y))


def density_run(x: pd.DataFrame, _: np.ndarray, engine: str, intervals: bool) -> Timing:
    model, start = DensityEstimator(engine=engine), time.perf_counter()
    model.run(x, intervals=intervals)
    return Timing(len(x) / (time.perf_counter() - start), len(x))


def on_dicts(x: pd.DataFrame, y: np.ndarray, build: Callable[[], Any]) -> Timing:
    """The loop that a user of River writes. A density estimator scores the row, and takes no label."""
    model, rows, latencies = build(), x.to_dict("records"), []
    unlabelled = isinstance(model, DensityEstimator)
    predict = model.score_one if unlabelled else model.predict_proba_one
    calls = [(row,) if unlabelled else (row, label) for row, label in zip(rows, y.tolist(), strict=True)]
    start = time.perf_counter()
    for arguments in calls:
        predict(arguments[0])
        before = time.perf_counter()
        model.learn_one(*arguments)
        latencies.append(time.perf_counter() - before)
    return Timing(len(rows) / (time.perf_counter() - start), len(rows), np.array(latencies))


def measure(
    player: Player, stream: tuple[pd.DataFrame, np.ndarray], rows: int, repeats: int, share: float
) -> Timing:
    x, y = (part[: max(int(rows * share), 100)] for part in stream)
    player(*(part[: max(int(WARM_UP * len(y)), 50)] for part in (x, y)))
    timings = [player(x, y) for _ in range(repeats)]
    rate = statistics.median_low(timing.rate for timing in timings)
    return next(timing for timing in timings if timing.rate == rate)


def versus(stream: str, our_name: str, ours: Timing, their_name: str, theirs: Timing) -> None:
    rates = f"{ours.rate:,.0f}", f"{their_name}, {theirs.rows:,} rows", f"{theirs.rate:,.0f}"
    line(stream, our_name, *rates, f"{ours.rate / theirs.rate:.1f}×")


def keep_to_one_core() -> None:
    """Threads started from here on, Java's among them, share that core."""
    os.environ["OMP_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--share", type=float, default=1.0, help="scale every number of rows by this")
    args = parser.parse_args()
    keep_to_one_core()
    ours = partial(measure, rows=ROWS, repeats=REPEATS, share=args.share)
    theirs = partial(measure, repeats=1, share=args.share)
    streams = {name: labelled(args.data, name, ROWS) for name in RIVER_ROWS}
    electricity, runs, rivers = streams["electricity"], {}, {}

    header("stream", "ours", "rows a second", "against", "rows a second", "ratio")
    for name, stream in streams.items():
        runs[name] = ours(classifier_run, stream)
        rivers[name] = theirs(partial(on_dicts, build=river_forest), stream, RIVER_ROWS[name])
        versus(name, "`Classifier.run`", runs[name], "River ARF", rivers[name])
    river, loop = rivers["electricity"], ours(partial(on_dicts, build=Classifier), electricity)
    versus("electricity", "`predict_proba_one` + `learn_one`", loop, "River ARF", river)

    prices = electricity[0][DENSITIES["electricity"]], electricity[1]
    density_loop = ours(partial(on_dicts, build=DensityEstimator), prices)
    for intervals in (True, False):
        compiled = ours(partial(density_run, engine="compiled", intervals=intervals), prices)
        pyro = theirs(partial(density_run, engine="pyro", intervals=intervals), prices, PYRO_ROWS)
        call = f"`DensityEstimator.run(intervals={intervals})`"
        versus("electricity, 2 columns", call, compiled, "Pyro engine", pyro)
    capymoa = theirs(capymoa_forest, electricity, CAPYMOA_ROWS)  # Last, so that Java's threads slow no other.
    versus("electricity", "`Classifier.run`", runs["electricity"], "CapyMOA ARF-10", capymoa)

    print()
    header("`learn_one` on electricity", "median, µs", "99th percentile, µs")
    for name, timing in {"Classifier": loop, "DensityEstimator": density_loop, "River ARF": river}.items():
        line(name, *(f"{1e6 * seconds:,.1f}" for seconds in np.quantile(timing.latencies, [0.5, 0.99])))


if __name__ == "__main__":
    main()
