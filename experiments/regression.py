"""One-step regression beside the last value and River's regressors.

    python -m experiments.regression --data DIR

Every learner predicts a row's target from the rest of the row, then learns it. Ours is also given the time.
River's are also given the target's last two values, its values a day and a week before, and the last row's
other columns, all standardised as they come. Those "on steps" learn the change from the last value.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from .markdown import header, line
from .streams import read

TARGETS = {"ETTh1": "OT", "bike_hour": "cnt"}
UNSCORED = 168  # The first week, in which some lags do not exist.
PEERS = ("River linear", "River linear on steps", "River ARF", "River ARF on steps")


def times(frame: pd.DataFrame) -> pd.Series:
    """Of ETTh1 or of bike_hour."""
    if "date" in frame:
        return pd.to_datetime(frame["date"])
    return pd.to_datetime(frame["dteday"], format="%m/%d/%y") + pd.to_timedelta(frame["hr"], unit="h")


def task(data: Path, name: str, rows: int | None) -> tuple[pd.DataFrame, pd.Series]:
    """Features and target, indexed by time."""
    frame = read(data, name, rows)
    time, target = times(frame), TARGETS[name]
    unused = ["date"] if name == "ETTh1" else ["instant", "dteday", "casual", "registered"]
    frame = frame.drop(columns=unused).astype(float).set_axis(pd.DatetimeIndex(time, name="time"))
    return frame.drop(columns=target), frame[target]


def with_lags(x: pd.DataFrame, y: pd.Series) -> pd.DataFrame:
    """Where the file lacks the hour a day or a week before, the last value stands in."""
    last = y.shift(fill_value=0.0)
    lags = {f"y {hours} hours ago": y.shift(hours, freq="h").reindex(y.index) for hours in (24, 168)}
    lags = {name: lag.fillna(last) for name, lag in (lags | {"y before last": y.shift(2)}).items()}
    return x.join(x.shift().fillna(x).add_prefix("last ")).assign(**lags, **{"last y": last})


def river_model(name: str) -> Any:
    """River's default linear regression diverges on bike_hour: this one clips features, and steps less."""
    from river import compose, forest, linear_model, optim, preprocessing

    if "ARF" in name:
        return preprocessing.StandardScaler() | forest.ARFRegressor(seed=1)
    clip = compose.FuncTransformer(lambda row: {key: max(-5, min(value, 5)) for key, value in row.items()})
    return preprocessing.StandardScaler() | clip | linear_model.LinearRegression(optim.SGD(0.001))


def river(name: str, x: pd.DataFrame, y: pd.Series) -> np.ndarray:
    model, predictions = river_model(name), []
    for i, (row, target) in enumerate(zip(with_lags(x, y).to_dict("records"), y, strict=True)):
        base = row["last y"] if name.endswith("on steps") else 0.0
        predictions.append(base + model.predict_one(row))
        if i:  # The first row has no lags.
            model.learn_one(row, target - base)
    return np.maximum(predictions, 0 if y.min() >= 0 else -np.inf)


def predict(method: str, x: pd.DataFrame, y: pd.Series) -> np.ndarray:
    from bayes_rrnade import Regressor

    if method == "Regressor":
        return Regressor(time="time").run(x, y).rows["prediction"].to_numpy()
    return y.shift().to_numpy() if method == "last value" else river(method, x, y)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS)
    parser.add_argument("--rows", type=int, help="use only the first so many rows")
    args = parser.parse_args()
    tasks = [task(args.data, name, args.rows) for name in ("bike_hour", "ETTh1")]
    print(f"Mean absolute error after the first {UNSCORED} rows.\n")
    header("method", "bike_hour, `cnt`", "ETTh1, `OT`")
    for method in ("Regressor", "last value", *args.peers):
        errors = [np.abs(predict(method, x, y) - y.to_numpy())[UNSCORED:].mean() for x, y in tasks]
        line(method, *(f"{error:.4g}" for error in errors))


if __name__ == "__main__":
    main()
