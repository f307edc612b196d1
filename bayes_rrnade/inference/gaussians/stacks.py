"""Picking and joining members, in nested tuples and dicts of arrays whose first axis is the member."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def applied(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """x·matrix for each member: (K, n) or (K, S, n), and (K, n, m)."""
    return (x[:, None] @ matrix)[:, 0] if x.ndim == 2 else x @ matrix


def beside(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """(K, n) with the axis of draws that `x` may have."""
    return values if x.ndim == 2 else values[:, None]


def _mapped(leaf: Callable[[Sequence[Any]], Any], trees: Sequence[Any]) -> Any:
    first = trees[0]
    if isinstance(first, dict):
        return {name: _mapped(leaf, [tree[name] for tree in trees]) for name in first}
    if isinstance(first, tuple):
        fields = [_mapped(leaf, each) for each in zip(*trees, strict=True)]
        return type(first)(*fields) if hasattr(first, "_fields") else tuple(fields)
    return None if first is None else leaf(trees)


def taken(tree: T, members: Any) -> T:
    """Those members: a list of their numbers, or flags."""
    return _mapped(lambda leaves: leaves[0][members], [tree])


def joined(trees: Sequence[T]) -> T:
    def join(leaves: Sequence[Any]) -> Any:
        return np.concatenate(leaves) if isinstance(leaves[0], np.ndarray) else leaves[0].joined(leaves)

    return trees[0] if len(trees) == 1 else _mapped(join, trees)


def replaced(tree: T, flags: np.ndarray, others: T) -> T:
    """With `others`, one for each flag that is set, in those places."""
    if flags.all():
        return others
    return taken(joined([tree, others]), np.where(flags, len(flags) + flags.cumsum() - 1, range(len(flags))))


def chosen(flags: np.ndarray, this: T, that: T) -> T:
    """`this` where the flag is set, and else `that`."""
    if flags.all() or not flags.any():
        return this if flags[0] else that
    return taken(joined([this, that]), np.arange(len(flags)) + len(flags) * ~flags)
