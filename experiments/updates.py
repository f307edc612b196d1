"""The time of `StreamingSVI`'s calls, beside another checkout's, plain Pyro's and NumPyro's.

    python -m experiments.updates --data DIR [--release DIR] [--numpyro PYTHON] [--tables TABLE ...]

Figures are milliseconds of processor time, on one thread. NumPyro runs in an environment of its own.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch

import bayes_rrnade
from bayes_rrnade import StreamingSVI

from .checkout import checkout
from .forgetting import models
from .forgetting.tasks import MAIN, Task
from .markdown import header, line

Caller = Callable[..., Any]
SETTLING, TIMED = {32: 50, 1: 300}, 150  # Batches, by their size.
SCALE = 2.0  # Of the logistic regression's prior.
EFFORTS = (100, 8), (1000, 64)  # A peer's steps for a batch, and its draws in each.
# Each posterior is the next prior. The guide works in the prior's whitened coordinates.
RATE = 0.01
NUMPYRO = """
import json, sys, time
import jax, jax.numpy as jnp, numpy as np, numpyro, numpyro.distributions as dist
from numpyro.infer import SVI, Trace_ELBO, autoguide, init_to_value

numpyro.enable_x64()
x, y, scale, rate, steps, draws = json.load(sys.stdin)
x, y = np.array(x), np.array(y)
n = x.shape[1]

def model(x, y, mean, root):
    z = numpyro.sample("z", dist.Normal(jnp.zeros(n), 1).to_event(1))
    numpyro.sample("y", dist.Bernoulli(logits=x @ (mean + root @ z)), obs=y)

centre = init_to_value(values={"z": jnp.zeros(n)})
guide = autoguide.AutoMultivariateNormal(model, init_loc_fn=centre, init_scale=1)
svi = SVI(model, guide, numpyro.optim.Adam(rate), Trace_ELBO(draws))
belief = jnp.zeros(n), scale * jnp.eye(n)
start = svi.init(jax.random.PRNGKey(0), x[:32], y[:32], *belief)

@jax.jit
def update(i, x, y, mean, root):
    state = start._replace(rng_key=jax.random.PRNGKey(i))
    fit = svi.get_params(jax.lax.fori_loop(0, steps, lambda _, s: svi.update(s, x, y, mean, root)[0], state))
    return mean + root @ fit["auto_loc"], root @ fit["auto_scale_tril"]

for i in range(0, len(y), 32):
    if i == 32:
        began = time.process_time()
    belief = jax.block_until_ready(update(i, x[i : i + 32], y[i : i + 32], *belief))
print(json.dumps([1000 * (time.process_time() - began) / (len(y) / 32 - 1), belief[0].tolist()]))
"""


def timed(call: Callable[..., Any], *given: Any, **keywords: Any) -> float:
    torch.set_num_threads(1)
    began = time.process_time()
    call(*given, **keywords)
    return 1000 * (time.process_time() - began)


def updates(task: Task, batch: int, count: int, forgetting: str = "learned") -> tuple[list[float], Any]:
    stream, rows = StreamingSVI(task.model, forgetting), range(0, count * batch, batch)
    times = [timed(stream.update, task.x[i : i + batch], task.y[i : i + batch]) for i in rows]
    return times, stream.posterior(20_000 if forgetting == "none" else 1)


def settled(data: Path, callers: list[Caller], _: Path | None) -> None:
    theirs = ["the release's mean", "its median", "times as fast", "by the medians"] * (len(callers) - 1)
    header("task", "batch", "mean", "median", *theirs)
    for batch, first in SETTLING.items():
        for name in (name for name in MAIN if name != "network"):
            runs = [call(updates, MAIN[name](data), batch, first + TIMED)[0][first:] for call in callers]
            ours, *others = (np.array([np.mean(each), np.median(each)]) for each in runs)
            line(name, batch, *(f"{v:.1f}" for v in np.hstack([ours, *others, *(o / ours for o in others)])))


def local(x: torch.Tensor, y: torch.Tensor) -> None:
    w = pyro.sample("w", dist.Normal(0.0, 2.0).expand(x.shape[1:]).to_event(1))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(pyro.sample("z", dist.Normal(x @ w, 0.3)), 0.5), obs=y)


def each_call(model: Callable[..., None], values: int, batch: int) -> list[float]:
    """Medians over the later half of a stream, which is shorter if it is large."""
    rng, stream, times = np.random.default_rng(0), StreamingSVI(model), []
    weights, count = rng.normal(size=values - (model is not local)), 40 if values * batch < 1000 else 6
    for i in range(count):
        x = rng.normal(size=(batch, len(weights))) / values**0.5
        y = x @ weights + rng.normal(0, 0.5, batch)
        if i >= count // 2:
            times.append(
                [timed(stream.log_predictive, x, y), timed(stream.predict, x, y), timed(stream.posterior)]
            )
        took = timed(stream.update, x, y)
        times[-1:] = [[took, *each] for each in times[-1:]]
    return list(np.median(times, axis=0))


def line_of_one(x: torch.Tensor, y: torch.Tensor) -> None:
    models.linear(torch.stack([x, torch.ones(len(x))], 1), y)


def comparison() -> float:
    x, noise = np.random.default_rng(0).normal(size=(2, 3200))
    return timed(bayes_rrnade.compare, pd.DataFrame({"x": x, "y": 2 * x + noise}), model=line_of_one)


def calls(_: Path, callers: list[Caller], __: Path | None) -> None:
    def text(ours: float, *others: float) -> str:
        return f"{ours:,.1f}" + "".join(f" ({other / ours:.1f})" for other in others)

    header("model", "values", "batch", "`update`", "`log_predictive`", "`predict`", "`posterior`")
    sizes = [(models.linear, *size) for size in ((10, 1), (10, 32), (10, 10_000), (300, 32), (10_000, 32))]
    for model, *size in [*sizes, (local, 10, 32), (local, 10, 1000)]:
        figures = zip(*(call(each_call, model, *size) for call in callers), strict=True)
        line(model.__name__, *(f"{each:,}" for each in size), *(text(*each) for each in figures))
    print(f"\n`compare` on 3,200 rows: {text(*(call(comparison) for call in callers))}")


def plain_pyro(x: torch.Tensor, y: torch.Tensor, steps: int, draws: int) -> np.ndarray:
    """The loop that `NUMPYRO` has."""
    size = x.shape[1]
    mean, root = torch.zeros(size).double(), SCALE * torch.eye(size).double()

    def model(x: torch.Tensor, y: torch.Tensor) -> None:
        z = pyro.sample("z", dist.Normal(torch.zeros(size).double(), 1).to_event(1))
        logits = (mean + z @ root.T) @ x.T
        pyro.sample("y", dist.Bernoulli(logits=logits).to_event(1), obs=y)

    elbo = pyro.infer.Trace_ELBO(draws, max_plate_nesting=0, vectorize_particles=True)
    for batch in zip(x.split(32), y.split(32), strict=True):
        with pyro.get_param_store().scope():
            start = pyro.infer.autoguide.init_to_value(values={"z": 0 * mean})
            guide = pyro.infer.autoguide.AutoMultivariateNormal(model, init_loc_fn=start, init_scale=1.0)
            svi = pyro.infer.SVI(model, guide, pyro.optim.Adam({"lr": RATE}), elbo)
            for _ in range(steps):
                svi.step(*batch)
            fit = guide.get_posterior()
            mean, root = mean + root @ fit.loc.detach(), root @ fit.scale_tril.detach()
    return mean.numpy()


def peers(data: Path, callers: list[Caller], python: Path | None) -> None:
    """A logistic regression with no forgetting. The truth is a Laplace fit to all rows."""
    _, x, y = task = MAIN["weather"](data)
    truth, count = np.zeros(x.shape[1]), len(y) // 32
    for _ in range(30):
        p = 1 / (1 + np.exp(-x @ truth))
        covariance = np.linalg.inv(x.T * (p * (1 - p)) @ x + np.eye(len(truth)) / SCALE**2)
        truth += covariance @ (x.T @ (y - p) - truth / SCALE**2)

    def report(name: str, milliseconds: Any, mean: Any) -> None:
        line(
            name, f"{milliseconds:.1f}", f"{(np.abs(mean - truth) / covariance.diagonal() ** 0.5).max():.2f}"
        )

    header("", "ms an update", "worst mean, in true sd")
    for name, call in zip(["`StreamingSVI`", "the release"], callers, strict=False):
        times, drawn = call(updates, task, 32, count, "none")
        report(name, np.mean(times[SETTLING[32] :]), drawn["w"].mean(axis=0))
    for steps, draws in EFFORTS if python else ():
        given = json.dumps([x.tolist(), y.tolist(), SCALE, RATE, steps, draws])
        answer = subprocess.check_output([str(python), "-c", NUMPYRO], input=given, text=True)
        report(f"NumPyro, jitted, {steps:,} steps of {draws} draws", *json.loads(answer))
    means = []
    took = timed(lambda: means.append(plain_pyro(torch.tensor(x), torch.tensor(y), *EFFORTS[0])))
    report("Pyro, {} steps of {} draws".format(*EFFORTS[0]), took / count, means[0])


def main() -> None:
    tables = {table.__name__: table for table in (settled, calls, peers)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real streams")
    parser.add_argument("--release", type=Path, metavar="DIR", help="another checkout")
    parser.add_argument("--numpyro", type=Path, metavar="PYTHON", help="an interpreter that has NumPyro")
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    args = parser.parse_args()
    with ExitStack() as stack:
        callers: list[Caller] = [lambda function, *given: function(*given)]
        if args.release:
            callers.append(stack.enter_context(checkout(args.release)))
        for name in args.tables:
            tables[name](args.data, callers, args.numpyro)
            print()


if __name__ == "__main__":
    from .updates import main as importable  # The other checkout finds functions by their module's name.

    importable()
