"""Walking the one object that holds all learned state: listing its arrays, and moving them when it grows."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..kernels.network.rivals import POSTERIOR
from ..kernels.runtime.simd import zeros

# Fields that are not learned: scratch space, and tables that follow from the settings and the columns.
_REBUILT = frozenset(
    {"tape", "work", "context", "modelled", "given", "column_of", "limits", "bounds", "length", "start"}
    | {"feed_table", "terms", "size", "gammas", "grid", "log_prior", "gamma_prior", "posterior", "hyperprior"}
    | {"addresses", "kept", "given_place", "watched", "rules", "levels", "vectors", "scored", "events"}
    | {"base_rho"}
)
# The arrays that have an entry for each of the network's weights, in the order of its `Layout`.
FLAT_WEIGHTS = tuple(
    f"network.weights.{name}"
    for name in (
        "mean",
        "precision",
        "prior_mean",
        "prior_precision",
        "start_mean",
        "start_precision",
        "moments",
    )
) + tuple(f"rivals.{name}" for name in POSTERIOR)


def arrays(
    record: Any, prefix: str = "", skip: frozenset[str] = _REBUILT
) -> Iterator[tuple[str, np.ndarray]]:
    """The learned arrays of a nested NamedTuple, by dotted path."""
    for name, value in zip(record._fields, record, strict=True):
        if name in skip:
            continue
        if isinstance(value, np.ndarray):
            yield prefix + name, value
        elif isinstance(value, tuple):
            yield from arrays(value, f"{prefix}{name}.", skip)


def copy_corner(source: np.ndarray, target: np.ndarray) -> None:
    """Copy the first corner that both have. Arrays grow at the ends of axes, so that is the old one."""
    if source.shape == target.shape:
        target[...] = source
    else:
        corner = tuple(map(slice, map(min, source.shape, target.shape)))
        target[corner] = source[corner]


class Packing:
    """Lays a nested NamedTuple of shapes out in one flat buffer, so that one copy puts a context aside."""

    def __init__(self, shapes: Any) -> None:
        self._shapes = shapes
        self._places: dict[str, tuple[int, tuple[int, ...]]] = {}
        self.size = 0
        self._walk(shapes, "", self._place)

    def _place(self, path: str, shape: tuple[int, ...]) -> None:
        self._places[path] = self.size, shape
        self.size += math.prod(shape)

    def _walk(self, shapes: Any, prefix: str, leaf: Any) -> Any:
        if not hasattr(shapes, "_fields"):
            return leaf(prefix, shapes)
        return type(shapes)(
            *(
                self._walk(v, f"{prefix}.{n}".removeprefix("."), leaf)
                for n, v in zip(shapes._fields, shapes, strict=True)
            )
        )

    def start(self, path: str) -> int:
        """Where an array begins in a buffer."""
        return self._places[path][0]

    def named(self, buffers: np.ndarray) -> Mapping[str, np.ndarray]:
        """Views on one buffer, or on a stack of them, by dotted path."""
        return {
            path: buffers[..., start : start + math.prod(shape)].reshape(buffers.shape[:-1] + shape)
            for path, (start, shape) in self._places.items()
        }

    def unpack(self, buffers: np.ndarray) -> Any:
        """The NamedTuple of views on one buffer, or on a stack of them."""
        views = self.named(buffers)
        return self._walk(self._shapes, "", lambda path, _: views[path])

    def pack(self, arrays: Mapping[str, np.ndarray], *stack: int) -> np.ndarray:
        """The inverse of `named`. What `arrays` lack, a path or the end of an axis, is zero."""
        buffers = zeros(*stack, self.size)
        for path, target in self.named(buffers).items():
            if path in arrays:
                copy_corner(arrays[path], target)
        return buffers

    def widened(self, aside: "Aside") -> np.ndarray:
        """The buffer of a context that may be from before this packing grew."""
        packing, buffer = aside
        return buffer if packing._places == self._places else self.pack(packing.named(buffer))


class Aside(NamedTuple):
    """A context that was put aside. It keeps its packing, so that growth need not rewrite thousands."""

    packing: Packing
    buffer: np.ndarray
