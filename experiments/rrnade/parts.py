"""What each part of the default density model earns. Pinning its weights at zero switches a part off."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_rrnade import DensityEstimator

from ..markdown import header, line
from ..streams import DENSITIES, read

SEEDS = range(3)
_PINNED = 1e12  # A precision that no stream moves.
_HEAD = "logits", "means", "log_scales"
Switch = Callable[[Any], dict[str, Any]]  # From a machine to the places to pin in each matrix.


def nothing(machine: Any) -> dict[str, Any]:
    return {}


def heads(machine: Any) -> dict[str, Any]:
    """With one component, that leaves z a standard normal: the linear path with fixed tails."""
    return dict.fromkeys(_HEAD, ...)


def state(machine: Any) -> dict[str, Any]:
    return dict.fromkeys(_HEAD, np.s_[:, 1 : 1 + machine.layout.hidden])


def steps(machine: Any) -> dict[str, Any]:
    feed = machine.legend()["feed"]
    return {"encoder": [1 + i for i, name in enumerate(feed) if name.startswith("scaled step")]}


# Each is compared with the one before.
PARTS: dict[str, tuple[Switch, dict[str, Any]]] = {
    "linear path alone": (heads, {"components": 1}),
    "with mixture heads": (state, {}),
    "with the recurrent state (default)": (nothing, {}),
}
# Each is compared with the default.
CHANGES: dict[str, tuple[Switch, dict[str, Any]]] = {
    "the state does not read steps": (steps, {}),
    "`hidden=16, encoder=16`": (nothing, {"hidden": 16, "encoder": 16}),
    "`window=8`": (nothing, {"window": 8}),
    '`cell="lstm"`': (nothing, {"cell": "lstm"}),
}


def without(switch: Switch, first: pd.DataFrame, **settings: Any) -> DensityEstimator:
    """A model that has its columns from the `first` row, of which its network learns nothing."""
    model = DensityEstimator(**settings)
    model.run(first)
    machine = model._machine
    w = machine.state.network.weights
    for name, place in switch(machine).items():
        for mean in (w.mean, w.prior_mean, w.start_mean):
            machine.layout.split(mean)[name][place] = 0.0
        for precision in (w.precision, w.prior_precision, w.start_precision):
            machine.layout.split(precision)[name][place] = _PINNED
    return model


def score(frame: pd.DataFrame, switch: Switch, settings: dict[str, Any]) -> float:
    """The mean log density after the first 100 rows, over the seeds."""
    models = (without(switch, frame[:1], seed=seed, **settings) for seed in SEEDS)
    return float(np.mean([m.run(frame[1:], intervals=False).rows["log_density"][99:].mean() for m in models]))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    data = parser.parse_args(arguments).data
    frames = [read(data, name)[columns] for name, columns in DENSITIES.items()]
    header("model", *DENSITIES, "mean gain")
    before = None
    for name, variant in PARTS.items():
        scores = np.array([score(frame, *variant) for frame in frames])
        line(
            name, *(f"{s:.3f}" for s in scores), "" if before is None else f"{(scores - before).mean():+.3f}"
        )
        before = scores
    print()
    header("change to the default", *DENSITIES, "mean gain")
    for name, variant in CHANGES.items():
        gains = np.array([score(frame, *variant) for frame in frames]) - before
        line(name, *(f"{gain:+.3f}" for gain in (*gains, gains.mean())))


if __name__ == "__main__":
    main()
