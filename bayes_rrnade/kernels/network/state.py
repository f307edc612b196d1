"""The state of RRNADE in the compiled engine: weights, a window of rows, and scratch space.

The network reads a *window* of l rows, and is scored on the last p of them, its *targets*. Its weights fall
into *groups* that forget together: the *body* (encoder and recurrent cell), and then each output head.
"""

from typing import NamedTuple

import numpy as np

from ...models.layout import CELLS, GATES, Layout
from ..runtime.jit import kernel
from ..runtime.numerics import copy
from ..runtime.records import Array3, Ints, Matrix, Vector
from ..runtime.simd import LANES, padded, zeros

GRU, LSTM, SECOND_ORDER = range(3)
BODY, FIRST_HEAD = range(2)  # Groups of weights. Head b is group FIRST_HEAD + b.
NO_LABEL = 0  # In `Example.label`.
_MOST_GATES = max(GATES.values())  # The tape has room for any built-in cell.

# The longest natural step under per-column heads, in posterior standard deviations. A shorter one damps
# outliers so much that intervals come out too narrow.
STRIDE = 2.0
_JOINT_STRIDE = 1.0  # Under heads for a whole row. Tuned: it trades quick learning against outliers' pull.


class Example(NamedTuple):
    """All that the network needs to score and learn a row: l steps of input, p rows of targets."""

    carry: Vector  # The recurrent state before the window.
    feed: Matrix  # [l, inputs]
    z: Matrix  # [p, columns] Whitened values.
    seen: Matrix  # [p, columns] 1 where z counts.
    floor: Matrix  # [p, columns] The least standard deviation, in units of z.
    side: Array3  # [p, columns, side features]
    label: Vector  # [p] The class plus one, or NO_LABEL.


class Weights(NamedTuple):
    """A mean-field Gaussian, flat as in `Layout`. The windowed trainer uses the mean alone."""

    mean: Vector
    precision: Vector
    prior_mean: Vector
    prior_precision: Vector
    start_mean: Vector  # As they were when this block of rows began.
    start_precision: Vector
    moments: Matrix  # [2, weights] Adam's running means of the gradient and its square; empty under SVI.
    bounds: Ints  # [groups + 1] Group g has the weights from bounds[g] up to bounds[g + 1].
    rows: Vector  # [groups] Rows of this block that each group has learned from.
    counts: Ints  # Updates made, and updates refused because they were not finite.


class Tape(NamedTuple):
    """Activations kept for the backward pass, and other scratch space. Never saved."""

    code: Matrix  # [l, encoder] The encoder's output.
    gates: Matrix  # [l, gates × units] The encoder's share of each gate's input, and then the gate's value.
    recurrent: Matrix  # [l, gates × units] The hidden state's share.
    pairs: Matrix  # [l, (1 + hidden) × (1 + encoder) - 1] Inputs of the second-order cell.
    state: Matrix  # [l + 1, state] Before each step, and after the last.
    out: Array3  # [p, heads, outputs + 8] The spare lanes let a load run past the end.
    log_density: Matrix  # [p, heads]
    responsibility: Array3  # [p, heads, components]
    proba: Matrix  # [p, heads] The network's own class probabilities.
    feature: Vector  # [hidden + side features] What one head reads.
    wide: Matrix  # [4, width × components] z, seen and floor², repeated for each component; log densities.
    mixing: Vector  # [components, padded] One head's mixture weights.
    d_out: Vector  # Each d_x is the objective's derivative with respect to x, at one step.
    d_heads: Array3  # [heads, 2, outputs + 8] `d_out` of each column's head, for the row and for a draw.
    leverage: Array3  # [outputs / 8, 1 + features, 8] A head's inputs over their weights' precisions.
    d_state: Vector
    d_gates: Vector
    d_recurrent: Vector
    d_pairs: Vector
    d_code: Vector
    gradient: Vector  # [weights]
    sampled: Vector  # The gradient at a draw from the prediction: its square estimates the Fisher diagonal.
    touched: Ints  # [groups] Whose gradients are not zero.
    sums: Matrix  # [groups, 2] The sums that damp a step: see `updates.measure`.


class Network(NamedTuple):
    """Sizes as in `Layout`, settings, and all arrays."""

    cell: int
    encoder: int
    hidden: int
    units: int  # `hidden`, padded.
    components: int
    width: int  # Columns that one head models.
    cell_at: int  # Where the cell's two matrices start in the weights.
    recurrent_at: int
    per_column: bool  # One head for each column, not for the row or for each class.
    own_head: bool  # The user's, which Python runs.
    class_prior: bool  # Whether P(class | h) is learned. If not, it is uniform.
    learning_rate: float  # Adam's; 0 under SVI.
    stride: float  # The longest natural step, in posterior standard deviations.
    weights: Weights
    history: Example  # The window that ended at the last row.
    tape: Tape


def example_shapes(layout: Layout, columns: int, window: int, likelihood: int, state: int) -> Example:
    """The shape of each array of an `Example`."""
    rows = (likelihood, columns)
    shapes = (state,), (window, layout.inputs), rows, rows, rows, (*rows, layout.side), (likelihood,)
    return Example(*shapes)  # type: ignore[arg-type]


def new_network(layout: Layout, shapes: Example, learning_rate: float, class_prior: bool) -> Network:
    """A network with all weights zero."""
    (state,), (window, _), (likelihood, _) = shapes[:3]
    size, heads, units, m = layout.size, layout.blocks, padded(layout.hidden), layout.components
    pairs = (1 + layout.hidden) * (1 + layout.encoder) - 1 if layout.cell == "second-order" else 0
    weights = Weights(
        mean=zeros(size),
        precision=zeros(size),
        prior_mean=zeros(size),
        prior_precision=zeros(size),
        start_mean=zeros(size),
        start_precision=zeros(size),
        moments=zeros(2, size if learning_rate else 0),
        bounds=layout.bounds,
        rows=zeros(FIRST_HEAD + heads),
        counts=np.zeros(2, np.int64),
    )
    tape = Tape(
        code=zeros(window, padded(layout.encoder)),
        gates=zeros(window, _MOST_GATES * units),
        recurrent=zeros(window, _MOST_GATES * units),
        pairs=zeros(window, pairs),
        state=zeros(window + 1, state),
        out=zeros(likelihood, heads, layout.outputs + LANES),
        log_density=zeros(likelihood, heads),
        responsibility=zeros(likelihood, heads, m),
        proba=zeros(likelihood, heads),
        feature=zeros(layout.hidden + layout.side),
        wide=zeros(4, padded(layout.width * m)),
        mixing=zeros(padded(m)),
        d_out=zeros(layout.outputs + LANES),
        d_heads=zeros(heads * (layout.side > 0), 2, layout.outputs + LANES),
        leverage=zeros(layout.outputs // LANES if layout.side else 1, 1 + layout.hidden + layout.side, LANES),
        d_state=zeros(state),
        d_gates=zeros(_MOST_GATES * units),
        d_recurrent=zeros(_MOST_GATES * units),
        d_pairs=zeros(pairs),
        d_code=zeros(padded(layout.encoder)),
        gradient=zeros(size),
        sampled=zeros(size),
        touched=np.zeros(FIRST_HEAD + heads, np.int64),
        sums=zeros(FIRST_HEAD + heads, 2),
    )
    return Network(
        cell=CELLS.index(layout.cell) if layout.cell in CELLS else -1,
        encoder=layout.encoder,
        hidden=layout.hidden,
        units=units,
        components=m,
        width=layout.width,
        cell_at=layout.offsets["cell"],
        recurrent_at=layout.offsets.get("recurrent", 0),
        per_column=layout.side > 0,
        own_head=layout.own_head > 0,
        class_prior=class_prior,
        learning_rate=learning_rate,
        stride=STRIDE if layout.side else _JOINT_STRIDE,
        weights=weights,
        history=Example(*(zeros(*shape) for shape in shapes)),
        tape=tape,
    )


@kernel
def copy_targets(source: Example, i: int, target: Example, j: int) -> None:
    """Copy target row i of `source` to row j of `target`."""
    for column in range(source.z.shape[1]):
        target.z[j, column] = source.z[i, column]
        target.seen[j, column] = source.seen[i, column]
        target.floor[j, column] = source.floor[i, column]
        copy(source.side[i, column], target.side[j, column])
    target.label[j] = source.label[i]


@kernel
def _slide(source: Example, target: Example, by: int) -> None:
    """Copy a window's inputs and targets, each `by` rows earlier."""
    for t in range(by, len(source.feed)):
        copy(source.feed[t], target.feed[t - by])
    for t in range(1, len(source.z)):  # The oldest targets never serve again.
        copy_targets(source, t, target, t - by)


@kernel
def open_window(net: Network, example: Example) -> None:
    """Start `example` as the last window moved on by one row. The caller fills in the new row."""
    copy(net.history.carry, example.carry)
    _slide(net.history, example, 1)
    example.label[-1] = NO_LABEL


@kernel
def close_window(net: Network, example: Example) -> None:
    """Time passes: the state is carried over the window's first row, as the forward pass found it."""
    copy(net.tape.state[1], net.history.carry)
    _slide(example, net.history, 0)


@kernel
def keep_targets(net: Network, example: Example, age: int) -> None:
    """Write a row's targets into the history, if `age` rows later the next window still holds it."""
    newest = len(example.z) - 1
    if age < newest:
        copy_targets(example, newest, net.history, newest - age)
