"""Coverage of the 90% intervals on rough and on wide streams, among the values tied with no limit."""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_rrnade import DensityEstimator

from .markdown import header, line

WARM_UP = 100
SERVER_ROWS = 10_000


def wide(columns: int, rows: int) -> pd.DataFrame:
    """Three persistent factors under noise."""
    rng = np.random.default_rng(0)
    factors = pd.DataFrame(rng.normal(size=(rows, 3))).ewm(alpha=0.3).mean().to_numpy()
    return pd.DataFrame(factors @ rng.normal(size=(3, columns)) + rng.normal(0, 0.3, (rows, columns)))


def air_quality(data: Path) -> pd.DataFrame:
    frame = pd.read_csv(data / "AirQualityUCI.csv.gz", sep=";", decimal=",", na_values=["-200", "-200,0"])
    return frame.select_dtypes("number").dropna(how="all", axis=1).dropna(how="all")


def streams(data: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    yield "70 correlated columns, 2,500 rows", wide(70, 2500)
    yield "Air Quality", air_quality(data)
    for path in sorted((data / "smd").glob("machine-*.csv.gz")):
        frame = pd.read_csv(path, nrows=SERVER_ROWS).drop(columns=["test", "anomaly"])
        yield f"server {path.name.removesuffix('.csv.gz')}", frame


def coverage(frame: pd.DataFrame) -> float:
    model = DensityEstimator()
    rows = model.run(frame).rows[WARM_UP:]
    values = frame[model.columns].to_numpy(float)[WARM_UP:]
    lower, upper = (rows[[f"{c}_{end}" for c in model.columns]].to_numpy() for end in ("lower", "upper"))
    inside, outside = (lower < values) & (values < upper), (values < lower) | (upper < values)
    return inside.sum() / (inside.sum() + outside.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    header("stream", "90% interval covers")
    for name, frame in streams(parser.parse_args().data):
        line(name, f"{100 * coverage(frame):.1f}")


if __name__ == "__main__":
    main()
