"""Each task is a model and its rows, in order. Inputs are standardised by the first 500 rows."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..streams import read
from . import models

ROWS = 6400


class Task(NamedTuple):
    model: Callable[..., None]
    x: np.ndarray
    y: np.ndarray


def standard(values: pd.DataFrame | pd.Series) -> np.ndarray:
    opening = values[:500].to_numpy(float)
    spread = opening.std(axis=0)
    return np.clip((values.to_numpy(float) - opening.mean(axis=0)) / (spread + (spread == 0)), -8, 8)


def _inputs(*columns: np.ndarray) -> np.ndarray:
    """With a last column of ones."""
    return np.column_stack([*columns, np.ones(len(columns[0]))])


def _cycle(place: np.ndarray, period: float, harmonics: int) -> np.ndarray:
    angles = 2 * np.pi / period * np.outer(place, 1 + np.arange(harmonics))
    return np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(place), -1)


def _binary(model: Callable[..., None], name: str, data: Path, columns: int | None = None) -> Task:
    frame = read(data, name, ROWS)
    like_the_first = frame["label"] == frame["label"].iloc[0]
    return Task(
        model, _inputs(standard(frame.iloc[:, :-1].iloc[:, :columns])), like_the_first.to_numpy(float)
    )


def _oil(name: str, data: Path) -> Task:
    frame = read(data, name, ROWS)
    return Task(models.linear, _inputs(standard(frame.iloc[:, 1:-1])), standard(frame["OT"]))


def _rentals(model: Callable[..., None], target: str, data: Path) -> Task:
    frame = read(data, "bike_hour", ROWS)
    x = _inputs(_cycle(frame["hr"], 24, 3), frame[["temp", "hum"]] - 0.5, frame["workingday"])
    return Task(model, x, frame[target].to_numpy(float))


def _market(name: str, period: int, data: Path) -> Task:
    frame = read(data, f"forecast/{name}", ROWS)
    x = _inputs(standard(frame.iloc[:, 1:3]), _cycle(np.arange(len(frame)), period, 2))
    return Task(models.robust, x, standard(frame["value"]))


def _air(data: Path) -> Task:
    frame = pd.read_csv(data / "AirQualityUCI.csv.gz", sep=";", decimal=",", na_values=["-200", "-200,0"])
    frame = frame[["PT08.S3(NOx)", "PT08.S5(O3)", "T", "RH", "NO2(GT)"]].dropna()[:ROWS]
    return Task(models.linear, _inputs(standard(frame.iloc[:, :-1])), standard(frame.iloc[:, -1]))


def _page_views(data: Path) -> Task:
    frame = read(data, "forecast/peyton_manning")
    weekday = pd.to_datetime(frame["time"]).dt.weekday
    return Task(models.linear, _inputs(_cycle(weekday, 7, 2)), standard(frame["value"]))


def _insects(data: Path) -> Task:
    frame = read(data, "insects", ROWS)
    return Task(models.softmax, _inputs(standard(frame.iloc[:, :5])), pd.factorize(frame["label"])[0])


def _delays(data: Path) -> Task:
    frame = read(data, "airlines_moa_prefix")
    return Task(models.groups, pd.factorize(frame["Airline"])[0], frame["Delay"].to_numpy(float))


def _made(kind: str, _: Path) -> Task:
    """A regression whose five weights stand still, walk, or are drawn anew every 800 rows."""
    rng = np.random.default_rng(0)
    x = _inputs(rng.normal(size=(ROWS, 4)))
    weights = np.ones((ROWS, 5))
    if kind == "gradual":
        weights = rng.normal(0, 0.01, weights.shape).cumsum(axis=0)
    elif kind == "abrupt":
        weights = rng.normal(size=(ROWS // 800, 5))[np.arange(ROWS) // 800]
    return Task(models.linear, x, np.einsum("ri,ri->r", x, weights) + rng.normal(0, 0.5, ROWS))


def _games(_: Path) -> Task:
    """Pairs of players, whose skills walk."""
    rng, count = np.random.default_rng(0), models.PLAYERS
    skills = rng.normal(size=count) + rng.normal(0, 0.015, (ROWS, count)).cumsum(axis=0)
    home = rng.integers(count, size=ROWS)
    pair = np.column_stack([home, (home + rng.integers(1, count, ROWS)) % count])
    edge = np.take_along_axis(skills, pair, axis=1) @ [1, -1]
    return Task(models.ratings, pair, (rng.logistic(size=ROWS) < edge).astype(float))


Maker = Callable[[Path], Task]
MAIN: dict[str, Maker] = {
    "electricity": partial(_binary, models.logistic, "electricity"),
    "weather": partial(_binary, models.logistic, "weather"),
    "transformer": partial(_oil, "ETTh1"),
    "bikes": partial(_rentals, models.negative_binomial, "cnt"),
    "network": partial(_binary, models.network, "electricity"),
    "ratings": _games,
    **{kind: partial(_made, kind) for kind in ("still", "gradual", "abrupt")},
}
# The policy's constants were chosen with `MAIN` and `MORE` in view, and not with `LEFT_OUT`.
MORE: dict[str, Maker] = {
    "demand": partial(_market, "vic_elec", 48),
    "forest": partial(_binary, models.logistic, "covtype", columns=10),
    "air": _air,
    "casual riders": partial(_rentals, models.poisson, "casual"),
}
LEFT_OUT: dict[str, Maker] = {
    "transformer 2": partial(_oil, "ETTh2"),
    "prices": partial(_market, "epf_de", 24),
    "page views": _page_views,
    "insects": _insects,
    "delays": _delays,
    "sea": partial(_binary, models.logistic, "sea"),
}
TASKS = MAIN | MORE | LEFT_OUT
