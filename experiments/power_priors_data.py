"""The streams of the power prior experiments, cut into batches, and generated stand-ins for quick runs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_rrnade import conjugate

from .streams import read


class Task(NamedTuple):
    build: Callable[..., Any]  # (forgetting, seed) -> a model
    arrays: tuple[Any, ...]  # the arguments of `update`, for the whole stream
    batch: np.ndarray  # each row's batch, ascending
    units: np.ndarray | None = None  # what a row counts for in the mean score: its words
    words: np.ndarray | None = None


def electricity(data: Path | None) -> Task:
    """Six Gaussians and a regression for the class, in batches of 30 days."""
    if data is None:
        x = np.random.default_rng(0).normal(np.arange(600)[:, None] // 300, 0.1, (600, 6))
        y, batch = x[:, 0] > x[:, 1], np.arange(600) // 100
    else:
        frame = read(data, "electricity")
        x = frame[["period", "nswprice", "nswdemand", "vicprice", "vicdemand", "transfer"]].to_numpy()
        y, batch = frame["label"].to_numpy(), np.arange(len(frame)) // (30 * 48)
    return Task(partial(conjugate.LinearRegression, 6, joint=True, scale=0.1), (x, y), batch)


def gps(data: Path | None) -> Task:
    """Five Gaussians over bus positions, in kilometres from Liverpool's centre, ten minutes a batch."""
    if data is None:
        rng = np.random.default_rng(0)
        batch = np.arange(360) // 60
        x = rng.normal(rng.integers(3, size=(360, 1)) * 2 + batch[:, None] // 3, 0.2, (360, 2))
    else:
        frame = read(data, "gps_liverpool_bus").sort_values("timestamp", kind="stable")
        x = (frame[["latitude", "longitude"]].to_numpy() - [53.41, -2.98]) * [111.3, 66.4]
        time = pd.to_datetime(frame["timestamp"])
        batch = ((time - time.iloc[0]) // pd.Timedelta(minutes=10)).to_numpy()
    return Task(partial(conjugate.GaussianMixture, 5, 2, scale=0.2), (x,), batch)


def sotu(data: Path | None) -> Task:
    """Ten topics over the 2,000 commonest words, in passages of 200 words, eight years a batch."""
    if data is None:
        rng, batch = np.random.default_rng(0), 1790 + 8 * (np.arange(180) // 30)
        topics = rng.dirichlet(np.full(40, 0.1), 6)
        counts = rng.multinomial(50, topics[rng.integers(3, size=180) + 3 * (batch > 1810)])
        words = np.array([f"word{i}" for i in range(40)])
    else:
        from sklearn.feature_extraction.text import CountVectorizer

        addresses = pd.read_json(data / "sotu.jsonl.gz", lines=True)
        passages = [
            (year - (year - 1790) % 8, " ".join(text[start : start + 200]))
            for year, text in zip(addresses["year"], addresses["text"].str.split(), strict=True)
            for start in range(0, len(text), 200)
        ]
        vectoriser = CountVectorizer(stop_words="english", max_features=2000, token_pattern="[a-z]{3,}")
        counts = vectoriser.fit_transform(text for _, text in passages)
        batch, words = np.array([year for year, _ in passages]), vectoriser.get_feature_names_out()
    units = np.asarray(counts.sum(axis=1)).ravel()
    return Task(partial(conjugate.LDA, 10, len(words)), (counts,), batch, units, words)


def movies(data: Path | None) -> Task:
    """Matrix factorisation of the 1,000 most rated films by their 1,000 busiest raters, a week a batch."""
    from bayes_rrnade import StreamingSVI
    from models.matrix_factorisation import model

    if data is None:
        rng, batch = np.random.default_rng(0), np.arange(480) // 80
        user, item = rng.integers(8, size=(2, 480))
        rating = rng.normal(6 + (item - 4) / 2 * np.where(batch < 3, 1, -1), 0.5)
    else:
        frame = read(data, "movietweetings_100k")
        for column in ("movie", "user"):
            frame = frame[frame[column].isin(frame[column].value_counts().index[:1000])]
        user, item = pd.factorize(frame["user"])[0], pd.factorize(frame["movie"])[0]
        rating = frame["rating"].to_numpy(float)
        batch = (frame["timestamp"] - frame["timestamp"].iloc[0]).to_numpy() // (7 * 86400)
    sized = partial(model, users=int(user.max()) + 1, items=int(item.max()) + 1)
    return Task(partial(StreamingSVI, sized), (user, item, rating), batch)


TASKS = {"electricity": electricity, "gps": gps, "sotu": sotu, "movies": movies}
