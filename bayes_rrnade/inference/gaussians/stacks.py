"""Picking and joining members, in nested tuples of arrays whose first axis is the member."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def applied(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """x·matrix for each member: (K, n) or (K, S, n), and (K, n, m)."""
    return (x[:, None] @ matrix)[:, 0] if x.ndim == 2 else x @ matrix


def beside(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    """(K, n) with the axis of draws that `x` may have."""
    return values if x.ndim == 2 else values[:, None]


def taken(tree: T, members: Any) -> T:
    """Those members: a list of their numbers, or flags."""
    return _taken(tree, np.asarray(members))


def _taken(tree: Any, members: np.ndarray) -> Any:
    if isinstance(tree, tuple):
        return tuple.__new__(type(tree), [_taken(each, members) for each in tree])
    return None if tree is None else tree[members]


def joined(trees: Sequence[T]) -> T:
    first: Any = trees[0]
    if len(trees) == 1 or first is None:
        return first
    if isinstance(first, tuple):
        return tuple.__new__(type(first), map(joined, zip(*trees, strict=True)))  # type: ignore[return-value]
    return np.concatenate(trees) if isinstance(first, np.ndarray) else first.joined(trees)  # type: ignore[arg-type, return-value]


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
