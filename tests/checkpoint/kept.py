"""Models that a release has kept, both as a checkpoint and as a pickle, and the rows that came next.

It uses public names alone, so that any release can run it. The pickles name `Station`, `level_and_noise` and
`groups`: none may move.
"""

import lzma
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from scipy.special import ndtri
from torch import nn

from bayes_rrnade import (
    RRNADE,
    Classifier,
    DensityEstimator,
    Keyed,
    Regressor,
    StreamingSVI,
    WindowedTrainer,
    conjugate,
    load,
)

FOLDER = Path(__file__).parent.parent / "checkpoints"
VERSIONS = sorted(int(folder.name.removeprefix("kept-")) for folder in FOLDER.glob("kept-*"))
SMALL = {"hidden": 4, "encoder": 4}
CUT, END = 605, 725  # Each model has learned the rows before CUT, and goes on to END.
N = np.arange(END)


def noise(column):
    """Standard normal values that rest on no random generator."""
    return ndtri(((N + 7) ** 3 * (2 * column + 1) * 7919 % 10007 + 0.5) / 10007)


def _rows():
    a = 3 * np.sin(N * np.pi / 12) + 0.5 * noise(0)
    kind = np.array(["x", "y", "z"], object)[np.where(N < 200, N % 2, N % 3)]
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-01-01", periods=END, freq="h"),
            "a": np.where(N % 41 == 5, np.nan, a),
            "b": 10 + 2 * a + (kind == "y") + 0.3 * noise(1),
            "late": np.where(N < 90, np.nan, noise(2)),
            "kind": kind,
        }
    ).round({"a": 4, "b": 4, "late": 4})


ROWS = _rows()
FEATURES, TARGETS = ROWS.drop(columns=["time", "b"]), ROWS["b"].to_numpy()
LABELS = np.array(["low", "middle", "high"], object)[np.digitize(TARGETS, [8, 13])]
SITES = np.where(N % 5 < 3, "north", "south")


class Station(DensityEstimator):
    """A user's own subclass."""

    def __init__(self, name):
        super().__init__(**SMALL)
        self.name = name


def level_and_noise(x):
    level = pyro.sample("level", dist.Normal(0.0, 30.0))
    spread = pyro.sample("spread", dist.HalfNormal(5.0))
    with pyro.plate("rows", len(x)):
        pyro.sample("x", dist.Normal(level, spread), obs=x)


def groups(group, x):
    noise = pyro.param("log noise", torch.zeros(())).exp()
    with pyro.plate("groups", 60):
        level = pyro.sample("level", dist.Normal(0.0, 5.0))
    with pyro.plate("rows", len(x)):
        pyro.sample("x", dist.Normal(level[group], noise), obs=x)


class ByRows:
    def __init__(self, build, frame, y=None, code=None, **options):
        self.build, self.frame, self.y, self.code, self.options = build, frame, y, code or {}, options

    def _run(self, model, span):
        labels = () if self.y is None else (self.y[span],)
        return model.run(self.frame[span], *labels, **self.options).rows

    def learned(self):
        self._run(model := self.build(), slice(CUT))
        return model

    def go_on(self, model):
        """The log score of each later row."""
        rows = self._run(model, slice(CUT, END))
        return (rows["log_density"] if "log_density" in rows else -rows["log_loss"]).to_numpy()


class ByBatches:
    def __init__(self, build, *arrays, code=None):
        self.build, self.arrays, self.code = build, arrays, code or {}

    def learned(self):
        model = self.build()
        for rows in np.split(N[:CUT], 11):
            model.update(*(array[rows] for array in self.arrays))
        return model

    def go_on(self, model):
        """The mean log score of each later batch."""
        scores = []
        for rows in np.split(N[CUT:], 3):
            batch = [array[rows] for array in self.arrays]
            scores.append(model.log_predictive(*batch) / len(rows))
            model.update(*batch)
        return np.array(scores)


def _keyed(kind, **settings):
    return lambda: Keyed(kind(**SMALL, **settings), "site")


_NUMBERS, _OWN = ROWS[["a", "b", "late"]], {"cell": nn.RNNCell}
_WINDOWED = {"trainer": "windowed", "cell": "lstm", "window": 3, "likelihood_length": 2}
CASES = {
    "density": ByRows(partial(DensityEstimator, time="time"), ROWS),
    "published": ByRows(partial(DensityEstimator, 0.999, published=True, **SMALL), _NUMBERS),
    "windowed": ByRows(partial(DensityEstimator, period=24, **_WINDOWED, **SMALL), _NUMBERS),
    "pyro": ByRows(
        partial(DensityEstimator, engine="pyro", head="full", **_OWN, **SMALL), _NUMBERS, code=_OWN
    ),
    "subclass": ByRows(partial(Station, "harbour"), _NUMBERS),
    "regressor": ByRows(partial(Regressor, **SMALL), FEATURES, TARGETS, delay=5),
    "classifier": ByRows(partial(Classifier, memory=256), FEATURES, LABELS, delay=5),
    "keyed-density": ByRows(_keyed(DensityEstimator, time="time"), ROWS.assign(site=SITES)),
    "keyed-regressor": ByRows(_keyed(Regressor), FEATURES.assign(site=SITES), TARGETS, delay=2),
    "keyed-classifier": ByRows(_keyed(Classifier, memory=128), FEATURES.assign(site=SITES), LABELS, delay=2),
    "svi": ByBatches(partial(StreamingSVI, level_and_noise), TARGETS, code={"model": level_and_noise}),
    "bernoulli": ByBatches(conjugate.BetaBernoulli, TARGETS > 15),
    "gaussians": ByBatches(partial(conjugate.Gaussians, 1, "pvb"), TARGETS),
    "regression": ByBatches(partial(conjugate.LinearRegression, 1, "hpp"), np.sin(N * np.pi / 12), TARGETS),
    "mixture": ByBatches(partial(conjugate.GaussianMixture, 2, 1), noise(0) + 6 * (N % 2)),
    "topics": ByBatches(partial(conjugate.LDA, 2, 4), np.where(N[:, None] % 2, [5, 1, 0, 0], [0, 0, 2, 4])),
}


_TROUBLED = ROWS[["time", "a", "b"]].assign(
    time=ROWS["time"].dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin"), b=TARGETS + 60 * (N >= CUT - 20)
)
_SHOPS = pd.DataFrame({"shop": [f"shop {n}" for n in N * 7 % 50], "sales": N * 7 % 50 + noise(0)})
_SINCE_FORMAT_2 = {
    "incident": ByRows(partial(DensityEstimator, time="time", direction={"b": "up"}, **SMALL), _TROUBLED),
    "pooled": ByRows(partial(DensityEstimator, **SMALL), _SHOPS),
    "rivals": ByRows(partial(DensityEstimator, published=True, **SMALL), _NUMBERS),
    **{
        f"svi-{covariance}": ByBatches(
            partial(StreamingSVI, groups, covariance=covariance),
            N % 60,
            N % 60 / 10 + noise(0) / 2,
            code={"model": groups},
        )
        for covariance in ("full", "low-rank")
    },
}
_SINCE_FORMAT_3 = {
    name: ByBatches(partial(kind, RRNADE(2)), ROWS[["a", "b"]].to_numpy(), code={"model": RRNADE(2)})
    for name, kind in {"rrnade": StreamingSVI, "rrnade-windowed": WindowedTrainer}.items()
} | {"pooled-classifier": ByRows(partial(Classifier, memory=64), _SHOPS[["shop"]], N % 2, delay=3)}
ALL_CASES = CASES | _SINCE_FORMAT_2 | _SINCE_FORMAT_3


def names(version):
    """The cases of which that format's release kept files."""
    return list({1: CASES, 2: CASES | _SINCE_FORMAT_2}.get(version, ALL_CASES))


def stored(version, name):
    """The bytes of one of a release's files."""
    return lzma.decompress((FOLDER / f"kept-{version}" / f"{name}.xz").read_bytes())


def opened(version, name, folder):
    """The model in a release's checkpoint."""
    (path := Path(folder) / name).write_bytes(stored(version, f"{name}.safetensors"))
    return load(path, **ALL_CASES[name].code)
