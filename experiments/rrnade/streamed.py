"""`RRNADE` in Pyro on raw, real rows, beside a plain autoregression and the compiled estimator.

    python -m experiments.rrnade.streamed --data DIR [--only NAME ...]

Figures are nats a row after the first 512 of 4,608.
"""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy import stats

import bayes_rrnade

from ..markdown import header, line
from ..streams import read

ROWS, WARM_UP, BATCH = 4608, 512, 32
FIXED = 1.0, 0.9997, 0.999, 0.997
# Name: file and columns. The model's constants were chosen with only the first four in view.
STREAMS = {
    "ETTh1": ("ETTh1", slice(1, None)),
    "weather": ("weather", slice(0, -1)),
    "bikes": ("bike_hour", ["casual", "registered"]),
    "electricity": ("electricity", ["nswprice", "nswdemand"]),
    "ETTh2": ("ETTh2", slice(1, None)),
    "demand": ("forecast/vic_elec", ["temperature", "value"]),
    "prices": ("forecast/epf_de", slice(1, 4)),
}


def columns_of(data: Path, name: str) -> pd.DataFrame:
    file, columns = STREAMS[name]
    frame = read(data, file, ROWS)
    return frame.iloc[:, columns] if isinstance(columns, slice) else frame[columns]


def autoregression(x: np.ndarray, rho: float) -> float:
    """Of the first order, by weighted least squares, with correlated Student errors."""
    design, scores = np.column_stack([x[:-1], np.ones(len(x) - 1)]), []
    for first in range(WARM_UP, len(x), BATCH):
        roots = np.sqrt(rho) ** np.arange(first - 1, 0, -1)[:, None]
        errors = x[1:] - design @ np.linalg.lstsq(roots * design[: first - 1], roots * x[1:first])[0]
        past = roots * errors[: first - 1]
        noise = stats.multivariate_t(shape=past.T @ past / (roots**2).sum() / 2, df=4, allow_singular=True)
        scores.extend(noise.logpdf(errors[first - 1 :][:BATCH]))
    return float(np.mean(scores))


def play(stream: Any, x: np.ndarray, covering: bool = False) -> tuple[float, float]:
    """The mean score, and the share of the values of every fourth batch within their 90% intervals."""
    scores, inside = [], []
    for first in range(0, len(x), BATCH):
        batch = x[first : first + BATCH]
        if first >= WARM_UP:
            scores.append(stream.log_predictive(batch) / len(batch))
        if covering and first >= WARM_UP and not first // BATCH % 4:
            low, high = np.quantile(stream.predict(batch, draws=200)["x"], [0.05, 0.95], axis=0)
            inside.append(np.mean((low <= batch) & (batch <= high)))
        stream.update(batch)
    return float(np.mean(scores)), float(np.mean(inside or np.nan))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real streams")
    parser.add_argument("--only", nargs="+", choices=STREAMS, default=list(STREAMS))
    args = parser.parse_args()
    torch.set_num_threads(1)
    names = "learned", "90% cover", "best fixed", "windowed", "autoregression", "compiled", "gap closed"
    header("stream", *names)
    for name in args.only:
        frame, svi = columns_of(args.data, name), bayes_rrnade.StreamingSVI
        model, x = bayes_rrnade.RRNADE(frame.shape[1]), frame.to_numpy(float)
        learned, cover = play(svi(model), x, True)
        fixed = max(play(svi(model, rho), x)[0] for rho in FIXED)
        windowed = play(bayes_rrnade.WindowedTrainer(model), x)[0]
        plain = max(autoregression(x, rho) for rho in (1, 0.999, 0.997, 0.99))
        rows = bayes_rrnade.DensityEstimator().run(frame, intervals=False).rows
        compiled = rows["log_density"][WARM_UP:].mean()
        scores = [f"{score:.2f}" for score in (learned, fixed, windowed, plain, compiled)]
        line(name, scores[0], f"{cover:.1%}", *scores[1:], f"{(learned - plain) / (compiled - plain):.0%}")


if __name__ == "__main__":
    main()
