"""The paper's protocol for classification: choose sizes on the first rows, then predict before learning."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from bayes_rrnade import Classifier, select

# The paper gives neither a learning rate nor its grid.
LEARNING_RATE, ENCODER = 0.001, 8
GRID = [
    {"components": m, "hidden": k, "window": window, "likelihood_length": p}
    for m, k, (window, p) in product((1, 3), (8, 16), ((1, 1), (4, 2)))
]
Sizes = dict[str, int]


def selection_rows(frame: pd.DataFrame) -> int:
    """No learner is scored on these, whether or not it had anything to choose."""
    return min(1000, len(frame) // 10)


def brief(sizes: Sizes) -> str:
    return "m{components} k{hidden} l{window} p{likelihood_length}".format(**sizes)


def _proba(model: Classifier, rest: pd.DataFrame, classes: int) -> np.ndarray:
    """[rows, classes], with 0 for a class not yet seen."""
    rows = model.run(rest, "label").rows
    return rows.reindex(columns=[f"p_{code}" for code in range(classes)], fill_value=0.0).to_numpy()


def published(frame: pd.DataFrame, cell: str, seed: int) -> tuple[np.ndarray, str]:
    """The winner's class probabilities after the selection rows, and its sizes."""
    fixed: dict[str, Any] = {"published": True, "trainer": "windowed", "learning_rate": LEARNING_RATE}
    candidates = [Classifier(cell=cell, seed=seed, encoder=ENCODER, **fixed, **sizes) for sizes in GRID]
    choice = select(candidates, frame, "label")
    proba = _proba(choice.model, frame.iloc[choice.rows :], frame["label"].max() + 1)
    return proba, brief(GRID[choice.scores.argmax()])


def default(frame: pd.DataFrame, seed: int) -> np.ndarray:
    return _proba(Classifier(seed=seed), frame, frame["label"].max() + 1)[selection_rows(frame) :]


def labels_only(frame: pd.DataFrame) -> np.ndarray:
    """A control that sees no features: what has followed the last label so far, or else that label again."""
    labels = frame["label"].to_numpy()
    seen = pd.DataFrame(np.eye(labels.max() + 1)[labels])
    counts = seen.groupby(np.r_[-1, labels[:-1]]).cumsum() - seen + 0.5 * seen.shift(fill_value=1.0)
    return counts.div(counts.sum(axis=1), axis=0).to_numpy()[selection_rows(frame) :]


def score(frame: pd.DataFrame, proba: np.ndarray, metric: str) -> float:
    """Accuracy or AUC, in per cent, of the predictions for the rows after the selection rows."""
    labels = frame["label"].to_numpy()[selection_rows(frame) :]
    if metric == "auc":
        from sklearn.metrics import roc_auc_score

        return 100 * float(roc_auc_score(labels, proba[:, 1]))
    return 100 * float(np.mean(proba.argmax(axis=1) == labels))
