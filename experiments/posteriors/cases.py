"""Each case is a model and the rows that it is streamed: seeded ones, or raw columns of real streams."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ..streams import read
from . import groups, models, state

Rows = tuple[np.ndarray, ...]
REAL_ROWS = 1984
MIXTURE = {"weights": [0.5, 0.3, 0.2], "means": [-4.0, 1.0, 6.0], "scales": [1.0, 0.5, 0.8]}


class Case(NamedTuple):
    model: Callable[..., None]
    rows: Rows
    rho: float = 1.0  # For each row.
    batch: int = 32

    @property
    def weights(self) -> np.ndarray:
        """Of the rows in the power posterior."""
        return self.rho ** (self.batch * (np.arange(len(self.rows[0]))[::-1] // self.batch))


def _inputs(rng: np.random.Generator, rows: int) -> np.ndarray:
    """Four columns with correlations of 0.9, whose means are two to five standard deviations from zero."""
    return rng.multivariate_normal([3.0, 5.0, 2.0, 4.0], 0.9 + 0.1 * np.eye(4), rows, method="cholesky")


def linear() -> Case:
    x = _inputs(rng := np.random.default_rng(1), 640)
    return Case(models.linear, (x, rng.normal(2 + x @ [1.5, -1.0, 0.5, 0.0], 0.7)))


def logistic() -> Case:
    x = _inputs(rng := np.random.default_rng(2), 1280)
    return Case(models.logistic, (x, 1.0 * (rng.random(len(x)) < expit(x @ [1.5, -1.0, 0.5, 0.0] - 1))))


def poisson() -> Case:
    x = _inputs(rng := np.random.default_rng(3), 960)
    return Case(models.poisson, (x, 1.0 * rng.poisson(np.exp(1 + x @ [0.5, -0.3, 0.2, 0.0]))))


def autoregression() -> Case:
    """AR(2) around a level of 10, as a regression on the last two values."""
    y = [10.0, 10.0]
    for shock in np.random.default_rng(4).normal(0, 0.5, 960):
        y.append(3 + 0.9 * y[-1] - 0.2 * y[-2] + shock)
    return Case(models.linear, (np.column_stack([y[1:-1], y[:-2]]), np.array(y[2:])))


def hierarchy(model: Callable[..., None]) -> Case:
    rng = np.random.default_rng(5)
    levels, group = rng.normal(5, 2, models.GROUPS), rng.integers(models.GROUPS, size=640)
    return Case(model, (group, rng.normal(levels[group], 1.5)))


def mixture(seed: int) -> Case:
    rng = np.random.default_rng([6, seed])
    which = rng.choice(models.COMPONENTS, 640, p=MIXTURE["weights"])
    return Case(models.mixture, (rng.normal(*(np.take(MIXTURE[key], which) for key in ("means", "scales"))),))


def network(seed: int, test: bool = False) -> Case:
    rng = np.random.default_rng([7, seed, test])
    x = rng.uniform(-2, 2, 1280)
    return Case(models.network, (x, rng.normal(np.sin(2 * x) + 0.3 * x, 0.07)))


def seeded(model: Callable[..., None], make: Callable[..., Rows], rows: int, batch: int) -> Case:
    return Case(model, make(np.random.default_rng(8), rows), batch=batch)


MADE = {
    "linear": linear,
    "logistic": logistic,
    "poisson": poisson,
    "ar2": autoregression,
    "centred": partial(hierarchy, models.centred),
    "non-centred": partial(hierarchy, models.non_centred),
}
# Too slow for one test each.
LARGER: dict[str, Callable[[], Case]] = {
    "500 centred": partial(seeded, groups.centred, groups.rows, 50_000, 250),
    "500 non-centred": partial(seeded, groups.non_centred, groups.rows, 50_000, 250),
    **{
        f"{model.__name__}, batches of {batch}": partial(seeded, model, rows, 960, batch)
        for model, rows in [
            (state.local_level, state.walk_rows),
            (state.volatility, state.volatility_rows),
            (state.fading_effect, state.fading_rows),
        ]
        for batch in (1, 32)
    },
}
# File: (model, inputs, target). The rows come in the file's order, and are neither centred nor scaled.
REAL = {
    "ETTh1": (models.linear, ["HUFL", "HULL", "MUFL", "MULL", "LUFL", "LULL"], "OT"),
    "weather": (models.logistic, ["temperature", "dew_point", "visibility", "wind_speed"], "label"),
    "bike_hour": (models.poisson, ["temp", "atemp", "hum", "windspeed", "hr"], "cnt"),
}
# Name: (file, rows, ρ). Over so many rows, the streams drift.
DRIFTING = {
    f"{file}, ρ = {rho:g}": (file, rows, rho)
    for file, rows in [("ETTh1", 17_408), ("weather", 18_144), ("bike_hour", 17_376)]
    for rho in (1.0, 0.999)
}


def load(name: str, data: Path | None = None) -> Case:
    """A case whose posterior is known. Only the real ones need `data`."""
    if name in MADE | LARGER:
        return (MADE | LARGER)[name]()
    file, rows, rho = DRIFTING.get(name, (name, REAL_ROWS, 1.0))
    model, inputs, target = REAL[file]
    frame = read(data, file, rows)
    return Case(model, tuple(frame[columns].to_numpy(float, copy=True) for columns in (inputs, target)), rho)
