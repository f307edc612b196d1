"""The prior of `RRNADE`: a body that stays near a random network, and a head that is free.

A posterior has to pay for every weight that it pins down. Under a loose prior around small weights it is
cheapest to ignore the hidden state, and learning never starts. So the body's prior is narrow, around weights
that are large enough for the state to follow the rows from the first.
"""

import math

import numpy as np

from .layout import Layout
from .modules import HIDDEN, OUTPUT, UNITS

Prior = dict[str, tuple[np.ndarray, np.ndarray, str]]  # Each site's means, standard deviations and layer.
NEIGHBOURS = 8  # Columns that a regression reads, its own among them. So the cost grows linearly.
# What a column's head reads, after its bias and the hidden state.
HEAD_FEATURES = (
    *("quick size", "quicker size", "last z", "size of the last z", "z of a repeat", "its size", "repeated"),
    *("gap", "scale over grid", "z before", "size before", "repeats before", "level"),
)
_BIAS = 0  # The row of a matrix that holds its bias.
_KEEP, _CANDIDATE = 1, 2  # Gates, of the GRU and the LSTM alike.
_KEEP_LOGITS = -2.0, 1.0  # The first unit remembers about one row, and the last about four.
_ENCODER_GAIN = 0.5  # Rows of unit spread stay where tanh is nearly linear.
_CELL_GAIN, _RECURRENT_GAIN = 1.5, 0.7  # Of an orthogonal matrix. Under 1, the state forgets where it began.
_LOG_SCALE_RANGE = 0.5  # Components start with log scales from minus this to plus this.
# Standard deviations: of the body's weights, and of the bias and the slopes of each part of the head.
_BODY = 0.1
_HEAD = {"logits": (0.5, 0.3), "means": (0.5, 2.0), "log_scales": (1.0, 0.2)}


def body(layout: Layout, rng: np.random.Generator) -> Prior:
    """Of the encoder and the cell, in the shapes of `layout.split`."""
    views = layout.split(np.zeros(layout.size))
    means = {name: views[name].copy() for name in ("encoder", "cell", "recurrent") if name in views}
    means["encoder"][1:] = _ENCODER_GAIN * _orthogonal(rng, layout.inputs, layout.encoder)
    read = _CELL_GAIN * _orthogonal(rng, layout.encoder, layout.hidden)
    recur = _RECURRENT_GAIN * _orthogonal(rng, layout.hidden, layout.hidden)
    if layout.cell == "second-order":
        means["cell"][_BIAS, 1:], means["cell"][1:, _BIAS] = read, recur
    else:
        # A half-open gate, the GRU's reset or the LSTM's output, halves the state on its way back in.
        means["cell"][1:, _CANDIDATE], means["recurrent"][1:, _CANDIDATE] = read, 2 * recur
        means["cell"][_BIAS, _KEEP] = np.linspace(*_KEEP_LOGITS, layout.hidden)
    return {name: (mean, np.full(mean.shape, _BODY), HIDDEN) for name, mean in means.items()}


def published(layout: Layout, rng: np.random.Generator) -> Prior:
    prior, views = body(layout, rng), layout.split(np.zeros(layout.size))
    for name, (of_bias, of_rest) in _HEAD.items():
        mean, scale = views[name].copy(), np.full(views[name].shape, of_rest)
        scale[:, _BIAS], prior[name] = of_bias, (mean, scale, OUTPUT)
    if layout.components > 1:
        prior["log_scales"][0][:, _BIAS] = _LOG_SCALE_RANGE * np.linspace(-1, 1, layout.components)
    return prior


def default(layout: Layout, inputs: int, classes: int, rng: np.random.Generator) -> Prior:
    """A random walk, and heads from narrow to wide. The first component, a repeat, has no mean to learn."""
    d, near = layout.blocks, min(layout.blocks, NEIGHBOURS)
    linear, spreads = np.zeros((d, 3 * (near + inputs) + 2)), np.full(3 * (near + inputs) + 2, 0.5)
    spreads[0], spreads[2 * near : 3 * near] = 0.2, np.append(0.5, np.full(near - 1, 0.1))
    linear[:, 2 * near] = -1.0 * bool(classes)  # Classes differ in their values, not in their steps.
    prior = body(layout, rng) | {"linear": (linear, spreads, UNITS)}
    ladder, width = np.linspace(0, 1, layout.components - 1), 1 + layout.hidden + layout.side
    for name, biases, of_bias, of_rest in [
        ("logits", np.append(-3.0, -1.5 * ladder), 1.5, 0.4),
        ("means", 0 * ladder, 0.3, 0.15),
        ("log_scales", np.append(-2.3, 0.9 * ladder - 0.2), 0.4, 0.15),
    ]:
        mean = np.zeros((*[classes] * bool(classes), d, len(biases), width))
        mean[..., _BIAS] = biases
        prior[f"head_{name}"] = mean, np.append(of_bias, np.full(width - 1, of_rest)), UNITS
    # A repeat starts as narrow as its column's grid, whatever the scale.
    prior["head_log_scales"][0][..., 0, HEAD_FEATURES.index("scale over grid") - layout.side] = -3
    if classes:
        prior["class_logits"] = np.zeros((classes, 1 + layout.hidden)), np.ones(1), UNITS
    return prior


def axes(site: str, cell: str, classes: int) -> tuple[str, ...]:
    """Of a site of the default form, for ArviZ. Each of the body's matrices has its bias in row 0."""
    of_head = *["class"] * bool(classes), "column", "normal" if "means" in site else "component", "feature"
    return {
        "encoder": ("feed", "code"),
        "cell": ("encoded", "gate", "unit") if cell != "second-order" else ("state", "encoded", "unit"),
        "recurrent": ("state", "gate", "unit"),
        "linear": ("column", "regressor"),
        "class_logits": ("class", "state"),
    }.get(site, of_head)


def _orthogonal(rng: np.random.Generator, inputs: int, outputs: int) -> np.ndarray:
    """(inputs, outputs), scaled so that an output is on average as large as an input."""
    size = max(inputs, outputs)
    return np.linalg.qr(rng.standard_normal((size, size))).Q[:inputs, :outputs] * math.sqrt(size / inputs)
