"""Jobs that give their processor time. They use only what the release has, which runs them too."""

import time

import numpy as np
import pandas as pd

from bayes_rrnade import DensityEstimator

HORIZON = 48
HISTORY = 10_000  # Rows before the forecast: enough to fill every history.
_FORECASTS = 10


def hourly() -> pd.DataFrame:
    """A daily cycle on a random walk."""
    noise = np.random.default_rng(0).normal(size=(2, HISTORY))
    values = 100 + 10 * np.sin(np.arange(HISTORY) * np.pi / 12) + noise[0] + 0.1 * noise[1].cumsum()
    return pd.DataFrame({"x": values, "time": pd.date_range("2020", periods=HISTORY, freq="h")})


def run(rows: pd.DataFrame, intervals: bool) -> float:
    """Seconds for all the rows."""
    model, start = DensityEstimator(), time.process_time()
    model.run(rows, intervals=intervals)
    return time.process_time() - start


def forecast() -> float:
    """Seconds for one forecast, with a new row before each, so that none can reuse the last."""
    rows, model, seconds = hourly(), DensityEstimator(time="time"), 0.0
    model.run(rows[:-_FORECASTS])
    for row in rows[-_FORECASTS:].to_dict("records"):
        model.learn_one(row)
        start = time.process_time()
        model.forecast(HORIZON)
        seconds += time.process_time() - start
    return seconds / _FORECASTS


def half_space_trees(rows: pd.DataFrame) -> float:
    """Seconds to score and then learn each row, which is already a dict of values from 0 to 1."""
    from river.anomaly import HalfSpaceTrees

    model, records, start = HalfSpaceTrees(seed=1), rows.to_dict("records"), time.process_time()
    for row in records:
        model.score_one(row)
        model.learn_one(row)
    return time.process_time() - start
