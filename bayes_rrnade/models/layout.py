"""Where each named weight of RRNADE lies in the one flat vector that both engines share."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

GATES = {"gru": 3, "lstm": 4}
CELLS = (*GATES, "second-order")
# What a per-column head reads beside the hidden state. Checkpoints know its weights by these names.
SIDE_FEATURES = (
    *("quick size", "slow size", "last z", "last size", "distance to the last value", "level"),
    *("quick location", "slow location", "quick scale", "slow scale", "repeated", "scale over step"),
    *("z of the column before", "size of the columns before", "z of a repeat"),
)
SIDE, WITHIN_ROW = len(SIDE_FEATURES), 3  # The last WITHIN_ROW describe the row being scored.
LOG_SCALE_LIMIT = 8.0

_BIAS = 0  # The row of a matrix that holds its bias.
_REPEAT, _REPEATED_Z = 0, -1  # The component that sits on a repeated value, and the feature that holds it.

# Standard deviations of the initial weights. Tuned: larger ones set the units apart, but saturate them.
_ENCODER_GAIN, _LEAST_FAN_IN = 0.7, 4  # Over √inputs, so that a unit's input does not grow with their number.
_CELL_SPREAD, _RECURRENT_SPREAD = 0.3, 0.2
_UNGATED_SPREAD = 0.15  # Smaller, since a second-order unit sums hidden × encoder products.
_HEAD_SPREAD = 0.01  # Near zero, so that a head starts as its biases say.
# Components must start apart, or they would all learn the same. These set how far.
_COLUMN_JITTER, _ROW_JITTER = 0.1, 0.3  # Of the means, in a head for one column and in one for a row.
_LOG_SCALE_RANGE = 0.3  # The log scales run evenly from minus this to plus this.

# The first mixture of a head with a repeat. Tuned: each trades its own case against a plain normal's.
_REPEAT_LOG_SCALE, _REPEAT_LOGIT = -2.5, -2.5  # Narrow and light, so it costs little where nothing repeats.
_PAIR_FROM = 5  # With so many components, two can go to a narrow pair either side of zero, for two modes.
_PAIR_MEAN, _PAIR_LOG_SCALE, _PAIR_LOGIT = 0.6, -0.6, -0.5
# The rest are centred, and run from nearly a standard normal to a wide and light one, for the tails.
_CORE_LOG_SCALE, _TAIL_WIDENING, _TAIL_LOGIT = -0.1, 0.7, -1.5


def padded(size: int) -> int:
    """`size` rounded up to a multiple of eight, the lanes of the kernels."""
    return -(-size // 8) * 8


@dataclass(frozen=True)
class Layout:
    """Sizes of the network.

    The vector holds the body (encoder, then cell) and then `blocks` heads of equal size. A head is a
    mixture over `width` columns: one head for the row, one for each column, or one for each class.
    Every matrix has its bias in row 0, and its rows are padded with zeros to a multiple of eight.
    """

    inputs: int
    encoder: int
    hidden: int
    cell: str
    components: int
    blocks: int
    width: int
    side: int = 0
    own_cell: int = 0  # Number of weights in a user's cell or head; 0 for the built-in ones.
    own_head: int = 0

    @property
    def repeats(self) -> bool:
        """Whether each column's first component sits on its last value: prices and sensors often stay put."""
        return self.side > 0 and self.components > 2

    @property
    def outputs(self) -> int:
        """A head emits mixture logits (m), a class logit (1), means and log scales (width × m each)."""
        return padded(self.components + 1 + 2 * self.width * self.components)

    @cached_property
    def matrices(self) -> dict[str, tuple[int, ...]]:
        """Padded shapes, in the order in which they are stored."""
        units = padded(self.hidden)
        shapes: dict[str, tuple[int, ...]] = {"encoder": (1 + self.inputs, padded(self.encoder))}
        if self.own_cell:
            shapes["cell"] = (padded(self.own_cell),)
        elif self.cell in GATES:
            shapes["cell"] = (1 + self.encoder, GATES[self.cell], units)
            shapes["recurrent"] = (1 + self.hidden, GATES[self.cell], units)
        else:
            shapes["cell"] = (1 + self.hidden, 1 + self.encoder, units)
        head = (padded(self.own_head),) if self.own_head else (1 + self.hidden + self.side, self.outputs)
        return shapes | {"heads": (self.blocks, *head)}

    @cached_property
    def offsets(self) -> dict[str, int]:
        ends = accumulate(map(math.prod, self.matrices.values()), initial=0)
        return dict(zip([*self.matrices, "end"], ends, strict=True))

    @property
    def size(self) -> int:
        return self.offsets["end"]

    @property
    def bounds(self) -> np.ndarray:
        """Edges of the groups that forget together: the body, then each head."""
        head = math.prod(self.matrices["heads"][1:])
        return np.concatenate([[0], self.offsets["heads"] + head * np.arange(self.blocks + 1)])

    def split(self, flat: Any) -> dict[str, Any]:
        """Named views of a NumPy or torch vector, without the padding."""
        offsets = self.offsets
        views = {
            name: flat[offsets[name] : offsets[name] + math.prod(shape)].reshape(shape)
            for name, shape in self.matrices.items()
        }
        heads = views.pop("heads")
        sizes = {"encoder": self.encoder, "cell": self.own_cell or self.hidden, "recurrent": self.hidden}
        views = {name: matrix[..., : sizes[name]] for name, matrix in views.items()}
        if self.own_head:
            return views | {"head": heads[:, : self.own_head]}
        m, cells = self.components, self.width * self.components
        shape = (*heads.shape[:2], self.width, m)
        return views | {
            "logits": heads[..., :m],
            "class_logit": heads[..., m],
            "means": heads[..., m + 1 : m + 1 + cells].reshape(shape),
            "log_scales": heads[..., m + 1 + cells : m + 1 + 2 * cells].reshape(shape),
        }

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """Random weights, on which the prior is centred: around zero, forgetting would make all units alike.

        Each mixture starts near a standard normal, with components from narrow to wide.
        """
        flat = np.zeros(self.size)
        views = self.split(flat)
        spreads = {
            "encoder": _ENCODER_GAIN / math.sqrt(max(self.inputs, _LEAST_FAN_IN)),
            "cell": _CELL_SPREAD if self.cell in GATES else _UNGATED_SPREAD,
            "recurrent": _RECURRENT_SPREAD,
        }
        for name, view in views.items():
            view[...] = rng.normal(0, spreads.get(name, _HEAD_SPREAD), view.shape)
        if self.own_head or self.components == 1:
            return flat
        means, ladder = views["means"], np.linspace(-1, 1, self.components)
        means[:, _BIAS] += rng.normal(0, _COLUMN_JITTER if self.side else _ROW_JITTER, means[:, _BIAS].shape)
        views["log_scales"][:, _BIAS] += _LOG_SCALE_RANGE * ladder
        if self.repeats:
            pair = 2 * (self.components >= _PAIR_FROM)
            rest = np.linspace(0, 1, self.components - 1 - pair)
            widths = _TAIL_WIDENING * rest + _CORE_LOG_SCALE
            means[..., _REPEAT] = 0
            means[:, _REPEATED_Z, :, _REPEAT] = 1
            means[:, _BIAS] = [0, *(-_PAIR_MEAN, _PAIR_MEAN)[:pair], *0 * rest]
            views["log_scales"][:, _BIAS] = [_REPEAT_LOG_SCALE, *[_PAIR_LOG_SCALE] * pair, *widths]
            views["logits"][:, _BIAS] = [_REPEAT_LOGIT, *[_PAIR_LOGIT] * pair, *(_TAIL_LOGIT * rest)]
        return flat
