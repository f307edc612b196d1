"""What calls return may be pickled too. ``python -m tests.checkpoint.results`` keeps a release's."""

import json
import lzma
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch

from bayes_rrnade import (
    DensityEstimator,
    Keyed,
    StreamingSVI,
    backtest,
    checkpoint,
    compare,
    conjugate,
    select,
)

FOLDER = Path(__file__).parent.parent / "checkpoints"


def level(y):
    mean = pyro.sample("mean", dist.Normal(0.0, 10.0))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(mean, 1.0), obs=y)


def made():
    n = np.arange(400)
    a = np.sin(n * np.pi / 12) + np.random.default_rng(0).normal(size=400) / 4 + 8 * (n > 250)
    rows = pd.DataFrame({"time": pd.date_range("2024-01-01", periods=400, freq="h"), "a": a})
    sites, model = rows.assign(site=n % 2), DensityEstimator(time="time")
    result = model.run(rows)
    return {
        "Result": result,
        "Totals": result.totals,
        "Settings": model.settings,
        "Forecast": model.forecast(3, paths=20),
        "Marginal": model.predict_dist_one()["a"],
        "keyed Result": Keyed(DensityEstimator(time="time"), "site").run(sites),
        "Selection": select([DensityEstimator(forgetting=rho) for rho in (0.9, "learned")], rows[["a"]]),
        "Backtest": backtest(rows, 3, origins=4, time="time"),
        "keyed Backtest": backtest(sites, 3, key="site", origins=4, time="time"),
        "Comparison": compare(rows, grid=[0.99], time="time"),
        "labelled Comparison": compare(rows.assign(up=a > 0), label="up", grid=[0.99], time="time"),
        "model Comparison": compare(pd.DataFrame({"y": a[:96]}), model=level, batch=16, grid=[0.9]),
        "Update": StreamingSVI(level).update(torch.tensor(a[:20])),
        "conjugate Update": conjugate.Gaussians(1).update(a[:20]),
    }


def as_text(value):
    if isinstance(value, pd.DataFrame | pd.Series):
        return value.to_csv()
    return json.dumps(value, default=lambda v: v.tolist() if isinstance(v, np.ndarray) else type(v).__name__)


def shown(result):
    """Its public attributes, as text."""
    values = {name: getattr(result, name) for name in dir(result) if name[0] != "_"}
    return {name: as_text(value) for name, value in values.items() if not callable(value)}


if __name__ == "__main__":
    kept = {name: (pickle.dumps(result), shown(result)) for name, result in made().items()}
    with lzma.open(FOLDER / f"results-{checkpoint.VERSION}.pickle.xz", "xb") as file:
        pickle.dump(kept, file)
