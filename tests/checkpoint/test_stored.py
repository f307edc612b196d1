"""Short streams that each release has stored, jobs and Spark's state among them, and how they go on.

The files in `checkpoints/` are never rewritten. ``python -m tests.checkpoint.test_stored`` writes those that
a new format lacks, each with what its own release said of the rows that came next.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import chdir, closing, contextmanager, redirect_stdout
from functools import partial
from io import StringIO
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
from starlette.testclient import TestClient

from bayes_rrnade import DensityEstimator, Keyed, StreamingSVI, checkpoint, conjugate, load, read_extra
from bayes_rrnade.app.cli import invoke
from bayes_rrnade.app.io.options import Choices, Spelling
from bayes_rrnade.app.job import order
from bayes_rrnade.app.serve import service
from bayes_rrnade.app.serve.app import application
from tests.checkpoint.kept import VERSIONS
from tests.streams import TASKS

STORED = Path(__file__).parents[1] / "checkpoints"
SMALL = {"hidden": 2, "encoder": 2, "components": 1}
CUT = 75  # The rows that each file has learned, of these, which need no random generator:
N = np.arange(90)
ROWS = pd.DataFrame(
    {
        "time": pd.date_range("2024-01-01", periods=len(N), freq="h"),
        "site": np.where(N % 3, "north", "south"),
        "x": np.round(np.sin(N * N) + N // 50, 3),
    }
)
X = ROWS["x"].to_numpy()


class Fleet:
    def start(self, path):
        fleet = Keyed(DensityEstimator(**SMALL), "site", max_keys=3)
        fleet.run(ROWS[["site", "x"]][:CUT])
        fleet.save(path)

    def go_on(self, path):
        fleet = load(path)
        assert (fleet.keys(), fleet.rows_seen) == (["south", "north"], CUT)
        rest = pd.concat([ROWS[["site", "x"]][CUT:], pd.DataFrame({"site": "new", "x": X[:2]})])
        return fleet.run(rest).rows[["stream_row", "row", "log_density"]].to_numpy().ravel()


class Job:
    """With the file of results that it was writing, which it must find again in another folder."""

    def run(self, rows, options=""):
        rows.to_csv("in.csv", index=False)
        with redirect_stdout(StringIO()) as said:
            assert invoke(f"run in.csv --checkpoint job --out out.csv --json {options}".split()) == 0
        return json.loads(said.getvalue())

    def start(self, path):
        Path("small.toml").write_text("".join(f"{name} = {value}\n" for name, value in SMALL.items()))
        self.run(ROWS[:CUT], f"--config small.toml --missing {X[80]}")
        shutil.copy("job", path)
        shutil.copy("out.csv", path.with_suffix(".csv"))

    def go_on(self, path):
        shutil.copy(path, "job")
        shutil.copy(path.with_suffix(".csv"), "out.csv")
        grown = self.run(ROWS[:85])
        assert (grown["rows_skipped"], grown["warnings"]) == (CUT, [])  # Known by its rows, not its times.
        shutil.copy(path, "job")
        overlapping = self.run(ROWS[60:])
        assert (overlapping["rows_skipped"], overlapping["total"]["rows"]) == (CUT - 60, len(ROWS))
        out = pd.read_csv("out.csv")
        assert out["row"].tolist() == N.tolist() and out["observed"][80] == 0
        return [*out["log_density"][CUT:].dropna(), overlapping["total"]["mae"]]


class Server:
    """Killed with rows in its journal, one key in an incident and the other muted."""

    ROWS = [
        {"time": 1_750_000_000 + 60 * n, "host": host, "cpu": round(np.sin(n * n) + 50 * (n >= 290), 3)}
        for n in range(310)
        for host in ("web", "db")
    ]

    @contextmanager
    def client(self):
        job = order.Job([], Choices(key="host", time=("time",)), Spelling(), SMALL, checkpoint="model")
        with service.opened(job, 100, 3600, (), print) as served:
            yield TestClient(application(served, None, 1000), "http://localhost"), served

    def start(self, path):
        with self.client() as (client, served):
            client.post("/rows", json=self.ROWS[:560]).raise_for_status()
            client.post("/mute", json={"key": "db", "for": "2h"}).raise_for_status()
            served.save()
            client.post("/rows", json=self.ROWS[560:600]).raise_for_status()
            with closing(sqlite3.connect("model")) as live, closing(sqlite3.connect(path)) as copy:
                live.backup(copy)

    def go_on(self, path):
        shutil.copy(path, "model")
        if path.with_suffix(".journal").exists():  # Format 2 kept it beside the file.
            shutil.copy(path.with_suffix(".journal"), "model.journal")
        with self.client() as (client, _):
            assert [event["key"] for event in client.get("/incidents").json()["incidents"]] == ["web"]
            old, *lines = client.post("/rows", json=[self.ROWS[0], *self.ROWS[600:]]).json()["rows"]
        assert old["repeated"] and all(line["muted"] for line in lines[1::2])
        return [number for line in lines[::2] for number in (line["row"], line["log_density"])]


class SparkState:
    def step(self, numbers, state):
        pytest.importorskip("pyspark")
        from bayes_rrnade.spark.step import Step

        rows = pd.DataFrame({"key": "a", "sequence": numbers, "valid": True, "x0": X[numbers]})
        step = Step(DensityEstimator(**SMALL), ["x"], ["x"])
        lines, state = step(rows, state)
        return lines.set_axis(list(step.columns), axis=1), state

    def start(self, path):
        path.write_bytes(self.step([3, *np.delete(N[:CUT], 70)], None)[1])

    def go_on(self, path):
        lines = self.step([70, 71, *N[CUT:]], path.read_bytes())[0]
        assert lines["status"][:3].tolist() == ["late", "repeated", "learned"]
        assert lines[["late_rows", "repeated_rows"]].max().tolist() == [1, 2]
        return lines["log_density"][2:]


class Batches:
    def __init__(self, build, *arrays, **code):
        self.build, self.arrays, self.code = build, arrays, code

    def batch(self, start, stop):
        return [array[start:stop] for array in self.arrays]

    def start(self, path):
        model = self.build()
        for start in range(0, CUT, 25):
            model.update(*self.batch(start, start + 25))
        model.save(path)

    def go_on(self, path):
        model, batch = load(path, **self.code), self.batch(CUT, None)
        assert model.rows_seen == CUT and model.forgetting["row"].unique().tolist() == [24, 49, 74]
        before, rho = model.log_predictive(*batch), model.update(*batch).rho
        assert all(np.isfinite(draws).all() for draws in model.posterior(5).values())
        return [before, *rho.values(), model.log_predictive(*batch)]


def level_and_noise(x):
    level = pyro.sample("level", dist.Normal(0.0, 3.0))
    noise = pyro.sample("noise", dist.Uniform(0.1, 5.0))
    with pyro.plate("rows", len(x)):
        pyro.sample("x", dist.Normal(level, noise), obs=x)


# Between them, they store every kind of policy.
CASES = {
    "Keyed": Fleet(),
    "job": Job(),
    "spark": SparkState(),
    "StreamingSVI": Batches(partial(StreamingSVI, level_and_noise), X, model=level_and_noise),
    "BetaBernoulli": Batches(partial(conjugate.BetaBernoulli, conjugate.Fixed(0.9, "batch"), a=2), X > 0.5),
    "Gaussians": Batches(partial(conjugate.Gaussians, 1, "pvb", scale=2), X),
    "LinearRegression": Batches(partial(conjugate.LinearRegression, 1, "mhpp", joint=True), N % 3, X),
    "GaussianMixture": Batches(partial(conjugate.GaussianMixture, 2, 1), X + 6 * (N % 2)),
    "LDA": Batches(partial(conjugate.LDA, 2, 4), N[:, None] * [1, 2, 3, 5] % 4),
}
ALL_CASES = CASES | {"server": Server()}  # From format 2 on.


def estimator_goes_on(name):
    """These three files hold their next rows themselves."""
    (task,), path = (task for task in TASKS if repr(task) == name), STORED / f"{name}-1.safetensors"
    model, extra = load(path), read_extra(path)
    assert model.rows_seen == 237
    return task.outputs(task.run(model, extra["rows"], extra["labels"])), extra["outputs"]


def goes_on(name, version=1):
    """What follows a stored file today, and what followed it in its own release."""
    if name not in ALL_CASES:
        return estimator_goes_on(name)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        found = ALL_CASES[name].go_on(STORED / f"{name}-{version}.safetensors")
    return np.asarray(found, float), json.loads((STORED / f"{name}-{version}.json").read_text())


NAMES = [*CASES, *map(repr, TASKS)]
FILES = [(name, 1) for name in NAMES] + list(product(ALL_CASES, VERSIONS[1:]))


@pytest.mark.parametrize(("name", "version"), FILES)
def test_a_stored_file_goes_on_much_as_it_did(name, version):
    """This holds for ever. Each case asserts on its way that no row, key or count was lost."""
    found, released = goes_on(name, version)
    assert np.isfinite(found).all() and len(found) == len(released)
    assert np.median(np.abs(found - released) / np.maximum(np.abs(released), 1)) < 0.15


if __name__ == "__main__":
    for name, case in ALL_CASES.items():
        if not (path := STORED.resolve() / f"{name}-{checkpoint.VERSION}.safetensors").exists():
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                case.start(path)
                path.with_suffix(".json").write_text(json.dumps(list(map(float, case.go_on(path)))) + "\n")
