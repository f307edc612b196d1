"""Put short, awkward streams through every estimator with bounds checks on.

    python -m tests.kernels.runtime.check_bounds

An access outside an array ends it with an IndexError, and NUMBA_FULL_TRACEBACKS=1 prints a scalar's index. It
compiles all the kernels again, so `.ci/run` runs it and pytest does not.
"""

import os
from typing import Any

if __name__ == "__main__":  # Before numba is imported; but not when pytest looks here for doctests.
    os.environ["NUMBA_BOUNDSCHECK"] = "1"

import numpy as np
import pandas as pd

from bayes_rrnade import Classifier, DensityEstimator, Regressor
from bayes_rrnade.kernels.runtime.jit import entry

ROWS = 1600  # Past three times the longest cycle that is sought, and past a review of the memory's units.
BY_HAND = 40  # The last rows go in one at a time.
DELAY = 7  # Of late labels, in rows.
WIDTHS = (1, 3, 8, 9, 17)  # Columns: under, at and over one and two vectors of eight.

SETTINGS: list[dict[str, Any]] = [
    {},
    {"time": "when"},
    {"cell": "lstm", "forgetting": 0.99, "hidden": 11, "encoder": 5, "components": 3},
    {"cell": "second-order", "forgetting": "mhpp", "components": 9},
    {"published": True},
    {"published": True, "cell": "second-order", "hidden": 3, "components": 1},
    {"trainer": "windowed", "window": 4, "likelihood_length": 3},
    {"head": "joint", "period": 7, "max_categories": 2},
]
# The smaller memories wrap many times, and the largest needs a second group of boxes.
MEMORIES = (64, 1, 100, 0, 1100)


def stream(width: int, timed: bool) -> tuple[pd.DataFrame, np.ndarray]:
    """Cycles, a jump, an outlier, gaps, a stuck stretch, a late column and a category; and a target."""
    rng, row = np.random.default_rng(width), np.arange(ROWS)
    cycles = 2 * np.sin(2 * np.pi * row / 24) + np.sin(2 * np.pi * row / 168)
    values = cycles[:, None] + 0.3 * rng.standard_normal((ROWS, width))
    values[900:] += 6
    values[700], values[400:440] = 1e9, 1.0
    target = values[:, 0] + 0.3 * rng.standard_normal(ROWS)
    frame = pd.DataFrame(values).add_prefix("x").mask(rng.random(values.shape) < 0.05)
    if width > 1:
        frame["late"] = np.where(row < 300, np.nan, rng.poisson(2, ROWS))
        frame["kind"] = pd.Series([["a", None, "b", "c", "d"][i % (3 if i < 500 else 5)] for i in row])
    frame.iloc[50] = None
    if timed:
        frame["when"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(row + 100 * (row > 1000), unit="h")
    return frame, np.where(rng.random(ROWS) < 0.03, np.nan, target)


def classes(target: np.ndarray) -> np.ndarray:
    """More than a vector's eight, of which half first appear after the jump."""
    return np.array([None if np.isnan(y) else f"class {int(np.clip(y, -4, 9))}" for y in target], object)


def ask(distribution: Any) -> None:
    distribution.quantile([1e-6, 0.5, 0.99])
    distribution.cdf(distribution.median())
    distribution.log_prob(distribution.median())
    distribution.sample(13)


def check_density(frame: pd.DataFrame, settings: dict[str, Any]) -> None:
    model = DensityEstimator(**settings)
    model.run(frame[:-BY_HAND])
    for x in frame[-BY_HAND:].to_dict("records"):
        model.explain_one(x)
        model.learn_one(x)
    joint = model.predict_dist_one()
    ask(joint)
    ask(joint[model.columns[-1]])
    model.forecast(5, paths=11)


def check_supervised(model: Regressor | Classifier, frame: pd.DataFrame, y: np.ndarray) -> None:
    late = slice(ROWS - 400, -BY_HAND)
    model.run(frame[: late.start], y[: late.start])
    model.run(frame[late], y[late], delay=DELAY)
    rows = frame[-BY_HAND:].to_dict("records")
    tickets = [model.observe_one(x) for x in rows]
    for ticket, x, label in reversed(list(zip(tickets, rows, y[-BY_HAND:], strict=True))):
        model.learn_label(ticket, label)
        model.predict_one(x)
        model.learn_one(x, label)
    if isinstance(model, Regressor):
        ask(model.predict_dist_one(rows[-1]))
        model.forecast(5, paths=11)
    else:
        model.uncertainty_one(rows[-1])


@entry("float64(float64[::1])")
def past_the_end(x: np.ndarray) -> float:
    return x[len(x)]


def main() -> None:
    try:
        past_the_end()(np.zeros(2)[:1])
    except IndexError:
        pass
    else:
        raise SystemExit("Bounds checks are off.")
    for i, settings in enumerate(SETTINGS):
        for j, width in enumerate(WIDTHS):
            memory = MEMORIES[(i + j) % len(MEMORIES)]
            print(f"{width} columns, memory {memory}, {settings}", flush=True)
            frame, target = stream(width, "time" in settings)
            check_density(frame, settings)
            check_supervised(Regressor(**settings), frame, target)
            check_supervised(Classifier(memory=memory, **settings), frame, classes(target))
    print("Every access was within bounds.")


if __name__ == "__main__":
    main()
