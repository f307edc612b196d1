"""A key's arrays as the pickles of format 1 held them: bare bytes, one array after another."""

import math

import numpy as np

from .format1 import Format1, Shapes, alike, padded, under

_INTEGERS = "counters warmed count streak gap phases counts seen due runs row serial archived now"
_TYPES = dict.fromkeys(_INTEGERS.split(), np.int64) | {
    "experts.order.counts": np.float64,
    "experts.order.runs": np.float64,
    "network.history.seen": np.float64,
    "experts.memory.values": np.float32,
    **dict.fromkeys((f"experts.memory.{name}" for name in ("codes", "boxes", "label", "hard")), np.int16),
}


def unpack(old: Format1, prior: bytes, learned: bytes) -> dict[str, np.ndarray]:
    """The arrays that a checkpoint of format 1 would hold. The prior's were packed apart."""
    weights = (len(prior) // 8 - 24 * old.labelled) // 2
    arrays, buffers, used = {}, (learned, prior), [0, 0]
    for path, shape in (_classifier if old.labelled else _density)(old, weights).items():
        which, dtype = ".prior_" in path, _TYPES.get(path) or _TYPES.get(path.rpartition(".")[2], np.float64)
        arrays[path] = np.frombuffer(buffers[which], dtype, math.prod(shape), used[which]).reshape(shape)
        used[which] += arrays[path].nbytes
    if used != [len(learned), len(prior)]:
        raise ValueError("a key's model has not the size that its columns call for")
    return arrays


def _features(old: Format1, columns: int) -> Shapes:
    slots, cycles = len(old.slots), len(old.cycles)
    scaler = alike("warmed count streak gap raw last before origin centre spread step resolution", slots)
    clock = {"phases": (cycles,), "gaps": (9,), "status": (3,), "profile": (columns, sum(old.cycles))}
    return under("scaler", {"warm": (slots, 8)} | scaler) | under(
        "clock", clock | {"visit": (columns, cycles, 3)}
    )


def _network(old: Format1, weights: int, heads: int, gammas: int) -> Shapes:
    flat = alike("mean precision prior_mean prior_precision start_mean start_precision", weights)
    moments = 2, weights * (old.settings["trainer"] == "windowed")
    shapes = under("network.weights", flat | {"moments": moments, "rows": (1 + heads,), "counts": (2,)})
    return shapes | under("network.history", old.example_shapes()) | _forgetting(1 + heads, gammas)


def _forgetting(groups: int, gammas: int) -> Shapes:
    return {"forgetting.belief": (groups, gammas), "forgetting.report": (groups, 3)}


def _detector(columns: int, regressors: int) -> Shapes:
    ranked = {"recent": (columns, 2, 256), "seen": (columns,), **alike("sums began", columns, 2, 4)}
    return under("detector", ranked | {"due": (1,), "reference": (columns, regressors)})


def _density(old: Format1, weights: int) -> Shapes:
    d, n, p = len(old.modelled), len(old.regressors), old.design
    linear = {
        **{"gram": (n, p, p, 8), "rows": (n, 8), "added": (n, p, padded(p)), **alike("added_rows decay", n)},
        **{"prior": (n, p), "factor": (n, p, p, 8), "residuals": (n, 2, 8), "noise": (n,)},
        **{"trust": (n, 2, 8), "report": (n, 3)},
    }
    return {
        **{"counters": (3,), **alike("lowest residual", d), "traces": (d, 5)},
        "recent": (64, d, 5 + 3 * old.settings["components"]),
        **_features(old, d),
        **{"finder.steps": (816 * old.seeks_cycle,), "finder.products": (408 * old.seeks_cycle,)},
        **under("linear", linear),
        **_network(old, weights, d if old.side else min(d, 1), 2),
        **_detector(d, p - 1),
        **{"alerts.status": (2,), "alerts.runs": (d, 2, 2), "extremes.ranges": (d, 5, 8)},
    }


def _gaussian(rows: int, size: int, gammas: int) -> Shapes:
    size = padded(size)
    moments = {"credit": (1,), "mean": (rows, size), "covariance": (size, min(size, 96)), "debt": (size,)}
    return moments | {"moved": (rows, size), "block": (3,)} | _forgetting(1, gammas)


def _classifier(old: Format1, weights: int) -> Shapes:
    classes, stored, regressed = old.classes, old.stored, old.regressed
    slots, pairs = -(-old.settings["memory"] // 64) * 64 * old.remembers, -(-stored // 2)
    memory = {
        **{"values": (slots, stored), "codes": (slots // 32, pairs, 32, 2)},
        **{"boxes": (-(-slots // 1024), pairs, 2, 32, 2), **alike("label hard row serial", slots)},
        **{"archived": (classes,), **alike("centre spread origin unit", stored), "counters": (4,)},
    }
    order = {"rho": (5,), "counts": (classes, 3), "transitions": (classes, classes), "runs": (33, 2)}
    experts = {
        **under("memory", memory),
        **{"metric.log_offset": (1,), "metric.log_weight": (padded(stored),)},
        **{"votes.belief": (1, 8), "votes.report": (3,)},
        **under("logistic.slow", _gaussian(classes, 1 + 3 * regressed, 2)),
        **under("logistic.quick", _gaussian(classes, 1 + regressed, 2)),
        "logistic.trend": (regressed,),
        **under("order", order | {"lags": (24,), "seen": (classes,), "now": (3,)}),
        "combiner.prior_mean": (24,),
        **under("combiner.theta", _gaussian(1, 24, 3)),
    }
    return {
        **{"counters": (3,), "last_row": (classes,)},
        **_features(old, 0),
        **_network(old, weights, classes, 4),
        **under("experts", experts),
        **_detector(1, 0),
    }
