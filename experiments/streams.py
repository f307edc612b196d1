"""The real streams of the benchmarks, and the orders in which they are played."""

from pathlib import Path

import numpy as np
import pandas as pd

LABELLED = (
    "electricity",
    "weather",
    "outdoor",
    "sea",
    "chessboard",
    "moving_squares",
    "interchanging_rbf",
    "rialto",
    "insects",
    "covtype",
    "poker",
)
DENSITIES = {
    "electricity": ["nswprice", "nswdemand"],
    "ETTh1": ["HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL", "OT"],
    "weather": [
        "temperature",
        "dew_point",
        "pressure",
        "visibility",
        "wind_speed",
        "max_wind_speed",
        "max_temperature",
        "min_temperature",
    ],
    "bike_hour": ["casual", "registered"],
}
# Protocol: (size of the blocks within which rows are shuffled, rows by which labels are late).
PROTOCOLS = {"plain": (1, 0), "shuffled": (50, 0), "delayed": (1, 100)}


def read(data: Path, name: str, rows: int | None = None) -> pd.DataFrame:
    return pd.read_csv(data / f"{name}.csv.gz", nrows=rows)


def labelled(
    data: Path, name: str, rows: int | None = 50_000, block: int = 1
) -> tuple[pd.DataFrame, np.ndarray]:
    """Features and class codes, shuffled within blocks in one order that every learner shares."""
    frame = read(data, name, rows)
    order = np.lexsort((np.random.default_rng(0).random(len(frame)), np.arange(len(frame)) // block))
    frame = frame.iloc[order].reset_index(drop=True)
    return frame.drop(columns="label").astype(float), np.unique(frame["label"], return_inverse=True)[1]


def class_scores(proba: np.ndarray, y: np.ndarray) -> dict[str, float]:
    """Accuracy, log loss on 0.99·p + 0.01/C, and expected calibration error over ten bins.

    A row of zeros (a learner with no opinion yet) counts as uniform.
    """
    classes = proba.shape[1]
    total = proba.sum(axis=1, keepdims=True)
    proba = np.where(total > 0, proba / np.maximum(total, 1e-300), 1 / classes)
    right, confidence = proba.argmax(axis=1) == y, proba.max(axis=1)
    bins = np.minimum((confidence * 10).astype(int), 9)
    return {
        "accuracy": float(right.mean()),
        "log_loss": float(-np.log(0.99 * proba[np.arange(len(y)), y] + 0.01 / classes).mean()),
        "ece": float(np.abs(np.bincount(bins, right - confidence)).sum() / len(y)),
    }
