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
        spreads = {"encoder": 0.7 / math.sqrt(max(self.inputs, 4)), "cell": 0.3, "recurrent": 0.2}
        if self.cell not in GATES:
            spreads["cell"] = 0.15
        for name, view in views.items():
            view[...] = rng.normal(0, spreads.get(name, 0.01), view.shape)
        if self.own_head or self.components == 1:
            return flat
        means, ladder = views["means"], np.linspace(-1, 1, self.components)
        means[:, 0] += rng.normal(0, 0.1 if self.side else 0.3, means[:, 0].shape)
        views["log_scales"][:, 0] += 0.3 * ladder
        if self.repeats:
            # After the repeat: a narrow pair either side of zero, for two modes; then wider ones.
            pair = 2 * (self.components >= 5)
            rest = np.linspace(0, 1, self.components - 1 - pair)
            means[..., 0] = 0
            means[:, -1, :, 0] = 1
            means[:, 0] = [0, *(-0.6, 0.6)[:pair], *0 * rest]
            views["log_scales"][:, 0] = [-2.5, *[-0.6] * pair, *(0.7 * rest - 0.1)]
            views["logits"][:, 0] = [-2.5, *[-0.5] * pair, *(-1.5 * rest)]
        return flat
