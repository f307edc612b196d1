"""RRNADE with no recurrent module (NR), no density module (ND), or neither (NRND).

Each missing module becomes two dense layers. Unlike `Classifier`, these know the classes from the start.
"""

import numpy as np
import pandas as pd

from bayes_rrnade.kernels.features.scaling import new_scaler
from bayes_rrnade.kernels.network.state import Example, example_shapes, new_network
from bayes_rrnade.kernels.runtime.records import Pinned
from bayes_rrnade.kernels.runtime.simd import padded, zeros
from bayes_rrnade.models.layout import Layout

from .baseline_kernels import Baseline, play
from .protocol import ENCODER, GRID, LEARNING_RATE, Sizes, selection_rows
from .runs import CELLS

# Name: (the recurrent cell if there is one, whether there is a density module).
BASELINES = {"NR": (None, True), **{f"ND-{n}": (c, False) for n, c in CELLS.items()}, "NRND": (None, False)}


def _dense_weights(rng: np.random.Generator, *widths: int) -> np.ndarray:
    """Consecutive layers, each with its bias in row 0."""
    shapes = zip(widths, widths[1:], strict=False)
    return np.concatenate([rng.normal(0, n**-0.5, (1 + n) * m) for n, m in shapes])


def build(name: str, columns: int, classes: int, sizes: Sizes, seed: int) -> Baseline:
    """A dense head has hidden × components units, so that the grid's sizes mean something to it too."""
    (cell, density), rng = BASELINES[name], np.random.default_rng(seed)
    k, m, p = sizes["hidden"], sizes["components"], sizes["likelihood_length"]
    widths = (columns + k * bool(cell), padded(k * m), padded(classes))
    body, head = _dense_weights(rng, ENCODER, padded(k)), _dense_weights(rng, *widths)
    layout = Layout(
        inputs=columns if cell else 2 * columns,
        encoder=ENCODER,
        hidden=k,
        cell=cell or "own",
        components=m,
        blocks=classes if density else 1,
        width=columns,
        own_cell=0 if cell else len(body),
        own_head=0 if density else len(head),
    )
    shapes = example_shapes(layout, columns, sizes["window"] if cell else p, p, 2 * padded(k))
    network = new_network(layout, shapes, LEARNING_RATE, class_prior=False)
    network.weights.mean[:], network.weights.precision[:] = layout.initial(rng), 1.0
    views = layout.split(network.weights.mean)
    if not cell:
        views["cell"][:] = body
    if not density:
        views["head"][:] = head
    example, scratch = Example(*(zeros(*shape) for shape in shapes)), map(zeros, (*widths, *widths[1:]))
    return Baseline(bool(cell), density, new_scaler(columns), network, example, zeros(p, classes), *scratch)


def run(model: Baseline, frame: pd.DataFrame) -> np.ndarray:
    """Predict, then learn, each row: [rows, classes]."""
    rows = np.array(frame.drop(columns="label"), float, order="C")
    pinned, proba = Pinned(model), np.empty((len(rows), model.proba.shape[1]))
    play()(pinned.address, rows, np.array(frame["label"], np.int64), proba)
    return proba


def choose(name: str, frame: pd.DataFrame, seed: int) -> tuple[Baseline, Sizes]:
    """By the rule of `bayes_rrnade.select`. The winner has learned the selection rows."""
    start, classes = frame.iloc[: selection_rows(frame)], frame["label"].max() + 1
    models = [build(name, frame.shape[1] - 1, classes, sizes, seed) for sizes in GRID]
    given = np.array([run(model, start)[np.arange(len(start)), start["label"]] for model in models])
    best = np.log(np.maximum(given[:, len(start) // 2 :], 1e-15)).mean(axis=1).argmax()
    return models[best], GRID[best]
