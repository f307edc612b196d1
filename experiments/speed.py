"""Rows a second beside River, CapyMOA and our own Pyro engine, on one core and in one run.

    python -m experiments.speed --data DIR

Needs River; CapyMOA, with Java 17, is optional. Every learner predicts each row and then learns it, after a
throwaway model has warmed its code up. Both sides play the same rows, in turns, so that a busy machine slows
both alike. Rates are by processor time. The round with the median ratio is printed, and the
range of all.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_rrnade import Classifier, DensityEstimator

from .markdown import header, line
from .peers import play
from .streams import DENSITIES, labelled

ROWS, ROUNDS = 50_000, 5
STREAMS = ("electricity", "outdoor", "covtype", "insects")
PYRO_ROWS = 3_000  # It takes minutes otherwise, and its pace does not change.
WARM_UP = 0.2  # The share of its rows that a learner plays before it is timed.

Stream = tuple[pd.DataFrame, np.ndarray]
Player = Callable[[pd.DataFrame, np.ndarray], float]  # Gives rows a second.


def river_forest() -> Any:
    from river import forest

    return forest.ARFClassifier(n_models=10, seed=1)


def capymoa_forest(x: pd.DataFrame, y: np.ndarray) -> float:
    return play("ARF-10", x, y)["rows_per_second"]


def classifier_run(x: pd.DataFrame, y: np.ndarray) -> float:
    model, start = Classifier(), time.process_time()
    model.run(x, y)
    return len(y) / (time.process_time() - start)


def density_run(x: pd.DataFrame, _: np.ndarray, engine: str, intervals: bool) -> float:
    x = x[: PYRO_ROWS if engine == "pyro" else None]
    model, start = DensityEstimator(engine=engine), time.process_time()
    model.run(x, intervals=intervals)
    return len(x) / (time.process_time() - start)


def on_dicts(x: pd.DataFrame, y: np.ndarray, build: Callable[[], Any]) -> float:
    """The loop that a user of River writes."""
    model, rows, labels, start = build(), x.to_dict("records"), y.tolist(), time.process_time()
    for row, label in zip(rows, labels, strict=True):
        model.predict_proba_one(row)
        model.learn_one(row, label)
    return len(rows) / (time.process_time() - start)


def latencies(model: Any, x: pd.DataFrame, y: np.ndarray) -> list[float]:
    """Seconds in each `learn_one` of that loop. A density estimator scores the row, and takes no label."""
    unlabelled, seconds = isinstance(model, DensityEstimator), []
    predict = model.score_one if unlabelled else model.predict_proba_one
    for row, label in zip(x.to_dict("records"), y.tolist(), strict=True):
        arguments = (row,) if unlabelled else (row, label)
        predict(row)
        start = time.perf_counter()
        model.learn_one(*arguments)
        seconds.append(time.perf_counter() - start)
    return seconds


def versus(name: str, stream: Stream, ours: tuple[str, Player], theirs: tuple[str, Player]) -> None:
    players = ours[1], theirs[1]
    for player in players:
        player(*(part[: max(int(WARM_UP * len(part)), 50)] for part in stream))
    rounds = sorted(
        (tuple(player(*stream) for player in players) for _ in range(ROUNDS)), key=lambda r: r[0] / r[1]
    )
    ratios, (we, they) = [a / b for a, b in rounds], rounds[ROUNDS // 2]
    ratio = f"{we / they:.1f}× ({ratios[0]:.1f} to {ratios[-1]:.1f})"
    line(name, ours[0], f"{we:,.0f}", theirs[0], f"{they:,.0f}", ratio)


def keep_to_one_core() -> None:
    """Threads started from here on, Java's among them, share that core."""
    os.environ["OMP_NUM_THREADS"] = "1"
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=ROWS, help="at most so many of each stream")
    args = parser.parse_args()
    keep_to_one_core()
    streams = {name: labelled(args.data, name, args.rows) for name in STREAMS}
    electricity = streams["electricity"]
    prices = electricity[0][DENSITIES["electricity"]], electricity[1]
    run, river = ("`Classifier.run`", classifier_run), ("River ARF", partial(on_dicts, build=river_forest))

    header("stream", "ours", "rows a second", "against", "rows a second", "ratio")
    for name, stream in streams.items():
        versus(name, stream, run, river)
    loop = "`predict_proba_one` + `learn_one`", partial(on_dicts, build=Classifier)
    versus("electricity", electricity, loop, river)
    for intervals in (True, False):
        compiled, pyro = (partial(density_run, engine=e, intervals=intervals) for e in ("compiled", "pyro"))
        call = f"`DensityEstimator.run(intervals={intervals})`"
        versus("electricity, 2 columns", prices, (call, compiled), ("Pyro engine", pyro))
    waits = {
        "Classifier": latencies(Classifier(), *electricity),
        "DensityEstimator": latencies(DensityEstimator(), *prices),
        "River ARF": latencies(river_forest(), *electricity),
    }
    if find_spec("capymoa"):  # Last, so that Java's threads slow no other.
        versus("electricity", electricity, run, ("CapyMOA ARF-10", capymoa_forest))

    print()
    header("`learn_one` on electricity", "median, µs", "99th percentile, µs")
    for name, seconds in waits.items():
        line(name, *(f"{1e6 * wait:,.1f}" for wait in np.quantile(seconds, [0.5, 0.99])))


if __name__ == "__main__":
    main()
