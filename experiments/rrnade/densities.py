"""Figure 2: a Gaussian under abrupt and gradual drift, a Gaussian HMM, and snapshots of the density.

    python -m experiments.rrnade.densities

Each row is scored before it is learned, beside its true density. A seed sets both the stream and the
weights. Finished runs, and figures that exist, are not repeated.
"""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import norm

from bayes_rrnade import DensityEstimator

from ..log import Log
from ..markdown import markdown
from .runs import CELLS, mean_and_spread, options, parse, save_figure

STREAMS = ("abrupt", "gradual", "hmm")
MODELS = (*(f"windowed {cell}" for cell in CELLS), "learned GRU", "default")
ROWS, WARM_UP, SNAPSHOTS = 1000, 100, (90, 210, 290, 410)
LEARNING_RATE = 0.01  # The paper gives none.


def drifting_mean(stream: str, rows: int, rng: np.random.Generator) -> np.ndarray:
    """Up by 2 every 100 rows, or by 0.01 every row."""
    return rng.normal() + (2 * (np.arange(rows) // 100) if stream == "abrupt" else 0.01 * np.arange(rows))


def gaussian_hmm(rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A random HMM of three states: its draws, and their log densities by the forward recursion."""
    transition, means, scales = rng.dirichlet([0.5] * 3, 3), rng.normal(0, 3, 3), rng.uniform(0.5, 1, 3)
    states = [rng.integers(3)]
    while len(states) < rows:
        states.append(rng.choice(3, p=transition[states[-1]]))
    x, belief, densities = rng.normal(means[states], scales[states]), np.full(3, 1 / 3), []
    for emission in norm.pdf(x[:, None], means, scales):
        densities.append(belief @ emission)
        belief = belief * emission / densities[-1] @ transition
    return x, np.log(densities)


def generate(stream: str, rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The rows, and the true log density of each given those before it."""
    rng = np.random.default_rng(seed)
    if stream == "hmm":
        x, truth = gaussian_hmm(rows, rng)
    else:
        x = rng.normal(mean := drifting_mean(stream, rows, rng))
        truth = norm.logpdf(x, mean)
    return pd.DataFrame({"x": x}), truth


def build(model: str, stream: str, seed: int) -> DensityEstimator:
    """The paper's network and sizes under either trainer, or the library's default."""
    if model == "default":
        return DensityEstimator(seed=seed)
    (trainer, cell), length = model.split(), 5 if stream == "hmm" else 1
    sizes = {"components": 10, "hidden": 5, "encoder": 5, "window": length, "likelihood_length": length}
    adam: dict[str, Any] = {"trainer": "windowed", "learning_rate": LEARNING_RATE}
    training = adam if trainer == "windowed" else {"forgetting": "learned"}
    return DensityEstimator(published=True, cell=CELLS[cell], seed=seed, **sizes, **training)


def shortfall(stream: str, model: str, seed: int) -> pd.Series:
    """The true log density less the model's. Its expectation is the KL divergence."""
    frame, truth = generate(stream, ROWS, seed)
    return truth - build(model, stream, seed).run(frame, intervals=False).rows["log_density"]


def draw_curves(path: Path, seeds: int) -> None:
    from matplotlib.figure import Figure

    figure = Figure((10, 3.4), layout="constrained")
    for axes, stream in zip(figure.subplots(1, 3, sharey=True), STREAMS, strict=True):
        for model in MODELS:
            gap = sum(shortfall(stream, model, seed) for seed in range(seeds)) / seeds
            axes.plot(-pd.Series(gap).rolling(20).mean(), linewidth=1, label=model)
        axes.axhline(0, color="black", linewidth=1, linestyle="--", label="true density")
        axes.set(title=stream, xlabel="row", ylim=(-1.4, 0.15))
    figure.axes[0].set_ylabel("log density less the true one, nats")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    save_figure(figure, path)


def draw_snapshots(path: Path) -> None:
    """The predicted density of a few rows of the abrupt stream, seed 0."""
    from matplotlib.figure import Figure

    figure, frame = Figure((10, 2.8), layout="constrained"), generate("abrupt", ROWS, 0)[0]
    means = drifting_mean("abrupt", ROWS, np.random.default_rng(0))
    models = {name: build(name, "abrupt", 0) for name in MODELS}
    for axes, row in zip(figure.subplots(1, len(SNAPSHOTS), sharey=True), SNAPSHOTS, strict=True):
        grid = means[row] + np.linspace(-6, 4, 200)
        for name, model in models.items():
            model.run(frame.iloc[model.rows_seen : row], intervals=False)
            axes.plot(grid, np.exp(model.predict_dist_one()["x"].log_prob(grid)), linewidth=1, label=name)
        axes.plot(grid, norm.pdf(grid, means[row]), "k--", linewidth=1, label="true density")
        axes.set(title=f"row {row}", xlabel="x")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    save_figure(figure, path)


def main(argv: list[str] | None = None) -> None:
    args = parse(options(__doc__, data=False), argv)
    log = Log(args.results / "rrnade_densities.csv", ["stream", "model", "seed"])
    for stream, model, seed in product(STREAMS, MODELS, range(args.seeds)):
        if (stream, model, seed) not in log:
            log.add((stream, model, seed), shortfall=shortfall(stream, model, seed)[WARM_UP:].mean())
    if not (path := args.figures / "rrnade-densities.png").exists():
        draw_curves(path, args.seeds)
    if not (path := args.figures / "rrnade-snapshots.png").exists():
        draw_snapshots(path)
    table = log.read().groupby(["stream", "model"])["shortfall"].agg(mean_and_spread, 2).unstack()
    print(markdown(table[list(MODELS)].reset_index()))


if __name__ == "__main__":
    main()
