"""Small streams, and one way to drive every estimator, for the tests."""

import numpy as np
import pandas as pd

from bayes_rrnade import Classifier, DensityEstimator, Regressor


def wander(rows=400, seed=0):
    """Three columns that follow their own past and one another."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((rows, 3))
    for t in range(1, rows):
        x[t, 0] += 0.8 * x[t - 1, 0]
    x[:, 1] += 0.7 * x[:, 0]
    return pd.DataFrame(x * [1, 2, 0.5] + [0, -5, 3], columns=["a", "b", "c"])


def untidy(rows=300):
    """With gaps, an empty row, a late column and a category."""
    frame, rng = wander(rows), np.random.default_rng(1)
    frame = frame.mask(rng.random(frame.shape) < 0.05)
    frame["late"] = np.where(np.arange(rows) < 70, np.nan, rng.standard_normal(rows))
    frame["kind"] = pd.Series(
        [["x", "y", None, "z"][i % (3 if i < 100 else 4)] for i in range(rows)], dtype=object
    )
    frame.iloc[50] = None
    return frame


class Task:
    """An estimator with the labels that it needs, so that one test serves all three."""

    def __init__(self, cls):
        self.cls = cls

    def __repr__(self):
        return self.cls.__name__

    def labels(self, frame):
        signal = (
            frame["a"].fillna(0) + 0.3 * np.random.default_rng(2).standard_normal(len(frame))
        ).to_numpy()
        if self.cls is Classifier:
            return np.array(["low", "middle", "high"], object)[np.digitize(signal, [-0.5, 1.5])]
        return signal

    def run(self, model, frame, y):
        return model.run(frame) if self.cls is DensityEstimator else model.run(frame, y)

    def learn(self, model, x, y):
        return model.learn_one(x) if self.cls is DensityEstimator else model.learn_one(x, y)

    def read(self, model, x, y):
        """The number that `outputs` gives for this row."""
        if self.cls is Classifier:
            return max(model.predict_proba_one(x).values(), default=np.nan)
        return model.log_prob_one(x) if self.cls is DensityEstimator else model.log_prob_one(x, y)

    def outputs(self, result):
        return result.rows["probability" if self.cls is Classifier else "log_density"].to_numpy()

    def quality(self, result):
        """Each row's log score."""
        rows = result.rows
        return -rows["log_loss"].to_numpy() if self.cls is Classifier else rows["log_density"].to_numpy()


TASKS = [Task(DensityEstimator), Task(Regressor), Task(Classifier)]
