"""What gives a machine's arrays their meaning, and how arrays saved under another legend are read.

A legend names the places along every axis whose length or order follows from a default: the values of γ, each
column's regressors, the network's inputs, and the experts' features. A checkpoint holds it, so these defaults
may change. What has kept its name keeps what it learned, and what is new starts at its prior.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..kernels.features import signals
from ..models.layout import SIDE_FEATURES, Layout
from .state import FLAT_WEIGHTS

Legend = dict[str, Any]
Arrays = dict[str, np.ndarray]
_EXAMPLES = "network.history", "waiting.example", "batch.example"
_CONTEXTS = "waiting", "batch"
# Short histories, which fill again within some hundred rows. One whose length has changed starts afresh.
_HISTORIES = "recent", "detector.", "monitor.detector.", "clock."


def signal_names(table: np.ndarray) -> list[str]:
    """Such as "level 2", from pairs (index, kind)."""
    return [f"{signals.NAMES[kind]} {index}" for index, kind in table.tolist()]


def common_legend(state: Any, layout: Layout) -> Legend:
    return {
        "gammas": dict(_gammas(state)),
        "feed": signal_names(state.feed_table),
        "side": list(SIDE_FEATURES[: layout.side]),
    }


def _gammas(record: Any, path: str = "") -> Iterator[tuple[str, list[float]]]:
    for name, value in zip(record._fields, record, strict=True):
        if name == "gammas":
            yield path.removesuffix("."), value.tolist()
        elif isinstance(value, tuple):
            yield from _gammas(value, f"{path}{name}.")


def translate(
    saved: Mapping[str, np.ndarray], old: Legend, new: Legend, fresh: Arrays, layout: Layout
) -> Arrays:
    """`saved` as it would be under the legend `new`. `fresh` is an untrained state, and is used up.

    A legend may list, as "untrained", the beginnings of paths that `saved` need not have.
    """
    untrained = tuple(old.get("untrained", ()))
    arrays = {path: array for path, array in fresh.items() if path.startswith(untrained)} | dict(saved)
    for part, gammas in new["gammas"].items():
        if old["gammas"][part] != gammas:
            _take_nearest_gammas(arrays, part, old["gammas"][part], gammas)
    if old.get("regressors") != new.get("regressors"):
        move_regressors(arrays, old["regressors"], new["regressors"], fresh)
    if (old["feed"], old["side"]) != (new["feed"], new["side"]):
        _move_network_inputs(arrays, old, new, fresh, layout)
    if old.get("opinions") != new.get("opinions"):
        _move_opinions(arrays, old["opinions"], new["opinions"], fresh)
    for prefix in _HISTORIES:
        paths = [path for path in fresh if path.startswith(prefix)]
        if any(arrays[path].shape != fresh[path].shape for path in paths):
            arrays |= {path: fresh[path] for path in paths}
    return arrays


def _matches(old: Sequence[str], new: Sequence[str]) -> tuple[list[int], list[int]]:
    """The places, in `old` and in `new`, of the names that both have."""
    place = {name: i for i, name in enumerate(old)}
    kept = [i for i, name in enumerate(new) if name in place]
    return [place[new[i]] for i in kept], kept


def _by_name(array: np.ndarray, old: Sequence[str], new: Sequence[str]) -> np.ndarray:
    """With its last axis in the order of `new`, and zeros for the names that `old` lacks."""
    (source, target), moved = _matches(old, new), np.zeros((*array.shape[:-1], len(new)))
    moved[..., target] = array[..., source]
    return moved


def _take_nearest_gammas(arrays: Arrays, part: str, old: Sequence[float], new: Sequence[float]) -> None:
    """Each γ takes over the belief of the old one that is nearest on a log scale."""
    nearest = np.abs(np.log(new)[:, None] - np.log(old)).argmin(axis=1)
    weights, others = f"{part}.belief", []
    if part == "linear":
        weights = "linear.trust"
        others = ["linear.gram", "linear.rows", "linear.factor", "linear.opening", "linear.residuals"]
        others += [f"{context}.scales" for context in _CONTEXTS]
    for path in arrays.keys() & {weights, *others}:
        arrays[path] = arrays[path][..., nearest]
    shares = arrays[weights] + 1e-12  # The chosen ones may all have had no weight.
    arrays[weights] = shares / shares.sum(axis=-1, keepdims=True)


def move_regressors(arrays: Arrays, old: list[list[str]], new: list[list[str]], fresh: Arrays) -> None:
    """A new regressor counts as having been zero so far. The prior and the factors are computed afresh."""
    pairs = list(zip(old, new, strict=True))
    for path in ("linear.gram", "linear.added"):
        for j, (had, has) in enumerate(pairs):
            source, target = map(np.array, _matches([*had, "y"], [*has, "y"]))
            a, b = np.tril_indices(len(source))  # Only the lower triangles hold anything.
            entries = arrays[path][j, np.maximum(source[a], source[b]), np.minimum(source[a], source[b])]
            fresh[path][j, target[a], target[b]] = entries
    arrays |= {f"linear.{name}": fresh[f"linear.{name}"] for name in ("gram", "added", "prior", "factor")}
    for path in arrays.keys() & {"detector.reference", *(f"{context}.design" for context in _CONTEXTS)}:
        moved = np.zeros((*arrays[path].shape[:-1], fresh["detector.reference"].shape[-1]))
        for j, (had, has) in enumerate(pairs):
            moved[..., j, : len(has)] = _by_name(arrays[path][..., j, :], had, has)
        arrays[path] = moved


def _move_network_inputs(arrays: Arrays, old: Legend, new: Legend, fresh: Arrays, layout: Layout) -> None:
    """The encoder has a row of weights for each signal in the feed, and a head one for each side feature."""
    before = replace(layout, inputs=len(old["feed"]), side=len(old["side"]))
    hidden = [f"hidden {i}" for i in range(layout.hidden)]
    feed = _matches(["bias", *old["feed"]], ["bias", *new["feed"]])
    side = _matches(["bias", *hidden, *old["side"]], ["bias", *hidden, *new["side"]])
    for path in fresh.keys() & FLAT_WEIGHTS:
        for source, target in zip(np.atleast_2d(arrays[path]), np.atleast_2d(fresh[path]), strict=True):
            views = layout.split(target) if target.size else {}
            for name, view in before.split(source).items() if target.size else ():
                if name == "encoder":
                    views[name][feed[1]] = view[feed[0]]
                elif name in ("cell", "recurrent", "head"):
                    views[name][...] = view
                else:
                    views[name][:, side[1]] = view[:, side[0]]
        arrays[path] = fresh[path]
    for axis in ("feed", "side"):
        for path in arrays.keys() & {f"{example}.{axis}" for example in _EXAMPLES}:
            arrays[path] = _by_name(arrays[path], old[axis], new[axis])


def _move_opinions(arrays: Arrays, old: Sequence[str], new: Sequence[str], fresh: Arrays) -> None:
    """The combiner has a weight for each feature that the experts give it."""
    source, target = _matches(old, new)
    for name in ("prior_mean", "theta.mean", "theta.debt", "theta.moved"):
        path = f"experts.combiner.{name}"
        fresh[path][..., target] = arrays[path][..., source]
        arrays[path] = fresh[path]
    path = "experts.combiner.theta.covariance"
    fresh[path][np.ix_(target, target)] = arrays[path][np.ix_(source, source)]
    arrays[path] = fresh[path]
    for path in arrays.keys() & {f"{context}.opinions.features" for context in _CONTEXTS}:
        arrays[path] = _by_name(arrays[path], old, new)
