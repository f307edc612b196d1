"""Time per row, memory and quality as a stream grows long, and time per row as it grows wide.

    python -m experiments.scale [--rows 10000000] [--parts density classifier columns arrivals]

The streams are generated, and their law is drawn anew every 5,000 rows, so every stretch is about as hard
as any other. A line of a table covers the rows since the line before. The density model runs with
``intervals=False``. Resident memory is read from /proc, so this needs Linux.

In `arrivals`, every row brings a new column or class, and times are of the processor.
"""

import argparse
import pickle
import resource
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal, stats

from bayes_rrnade import Classifier, DensityEstimator, Regressor

from .markdown import header, line

REGIME, LINES, LABEL_NOISE, PERSISTENCE = 5_000, 10, 0.05, 0.7
WIDTHS = (10, 30, 100)
PARTS = ("density", "classifier", "columns", "arrivals")
PLAIN_ROWS = 64  # Two blocks, since some work is done once a block.

Regime = tuple[pd.DataFrame, np.ndarray]


def autoregressions(columns: int) -> Iterator[Regime]:
    """xₜ = 0.7·xₜ₋₁ + level + scale·noise in each column, with each row's true log density."""
    rng, state = np.random.default_rng(0), np.zeros((1, columns))
    while True:
        level, scale = rng.uniform(-1, 1, columns), np.exp(rng.uniform(-0.7, 0.7, columns))
        shocks = rng.normal(level, scale, (REGIME, columns))
        x, state = signal.lfilter([1], [1, -PERSISTENCE], shocks, axis=0, zi=state)
        yield pd.DataFrame(x), stats.norm.logpdf(shocks, level, scale).sum(axis=1)


def hyperplanes(columns: int) -> Iterator[Regime]:
    """Normal rows, labelled by their side of a plane. One label in twenty is flipped."""
    rng = np.random.default_rng(0)
    while True:
        x = rng.normal(size=(REGIME, columns))
        yield pd.DataFrame(x), (x @ rng.normal(size=columns) > 0) ^ (rng.random(REGIME) < LABEL_NOISE)


def nats_behind(model: DensityEstimator, x: pd.DataFrame, truth: np.ndarray) -> float:
    """The truth's log density less the model's, but for the first rows, which have no past to go by."""
    rows = model.run(x, intervals=False).rows
    return (truth - rows["log_density"])[rows["row"] >= 100].mean()


def accuracy(model: Classifier, x: pd.DataFrame, y: np.ndarray) -> float:
    return model.run(x, y).summary["accuracy"]


# The estimator, its stream, the columns of a long run, and what plays and scores one regime.
MODELS: dict[str, tuple[Any, Callable[[int], Iterator[Regime]], int, Callable[..., float]]] = {
    "density": (DensityEstimator, autoregressions, 3, nats_behind),
    "classifier": (Classifier, hyperplanes, 8, accuracy),
}


def stretches(name: str, columns: int, rows: int) -> Iterator[tuple[Any, float, float]]:
    """One model after each further `rows` rows, with their microseconds a row and their mean score."""
    build, generate, _, play = MODELS[name]
    play(build(), *next(generate(2)))  # Loads or compiles the kernels.
    model, stream, regimes = build(), generate(columns), max(rows // REGIME, 1)
    while True:
        seconds, score = 0.0, 0.0
        for _ in range(regimes):
            regime, start = next(stream), time.perf_counter()
            score += play(model, *regime)
            seconds += time.perf_counter() - start
        yield model, 1e6 * seconds / (regimes * REGIME), score / regimes


def resident_bytes() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def long_stream(name: str, rows: int) -> None:
    build, _, columns, _ = MODELS[name]
    quality = "nats behind the truth" if name == "density" else f"accuracy (at best {1 - LABEL_NOISE})"
    print(f"`{build.__name__}`, {columns} columns:\n")
    header("rows", "µs a row", "resident MB", "pickled kB", quality)
    for model, micros, score in stretches(name, columns, rows // LINES):
        sizes = f"{resident_bytes() / 1e6:.1f}", f"{len(pickle.dumps(model)) / 1e3:.0f}"
        line(f"{model.rows_seen:,}", f"{micros:.2f}", *sizes, f"{score:.4f}")
        if model.rows_seen >= rows:
            break
    print()


def wide_streams(rows: int) -> None:
    header("µs a row", *(f"{width} columns" for width in WIDTHS), f"{WIDTHS[-1]} against {WIDTHS[0]}")
    for name, (build, *_) in MODELS.items():
        micros = [next(stretches(name, width, rows))[1] for width in WIDTHS]
        line(f"`{build.__name__}`", *(f"{value:.1f}" for value in micros), f"{micros[-1] / micros[0]:.1f}×")


def arriving(kind: type, what: str, count: int) -> tuple[float, float]:
    """Seconds to learn `count` rows that each bring something new, and then for one that brings nothing."""
    model, rng = kind(), np.random.default_rng(0)

    def learn(row: int) -> None:
        latest = min(row, count - 1)
        x = dict(enumerate(rng.normal(size=latest + 1 if what == "columns" else 4).tolist()))
        model.learn_one(x, *([] if kind is DensityEstimator else [row % 2 if what == "columns" else latest]))

    times = [time.process_time()]
    for rows in (range(count), range(count, count + PLAIN_ROWS)):
        for row in rows:
            learn(row)
        times.append(time.process_time())
    return times[1] - times[0], (times[2] - times[1]) / PLAIN_ROWS


def arrivals(usual: int) -> None:
    counts = usual, 10 * usual
    header("ms an arrival", *(f"{count:,} arrive" for count in counts), f"ms a row after {counts[-1]:,}")
    kinds = DensityEstimator, Regressor, Classifier
    for kind, what in (*((kind, "columns") for kind in kinds), (Classifier, "classes")):
        arriving(kind, what, 2)  # Loads or compiles the kernels.
        (few, _), (many, plain) = (arriving(kind, what, count) for count in counts)
        cells = few / counts[0], many / counts[1], plain
        line(f"`{kind.__name__}`, {what}", *(f"{1000 * seconds:.1f}" for seconds in cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000, help="of each long stream")
    parser.add_argument("--wide-rows", type=int, default=30_000, help="of each wide stream")
    parser.add_argument("--arrivals", type=int, default=100, help="and then ten times as many")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    args = parser.parse_args()
    for part in args.parts:
        if part == "columns":
            wide_streams(args.wide_rows)
        elif part == "arrivals":
            arrivals(args.arrivals)
        else:
            long_stream(part, args.rows)


if __name__ == "__main__":
    main()
