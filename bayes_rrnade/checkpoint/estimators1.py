"""From an estimator of format 1 to one of format 2, whose numbers these are."""

import math
from typing import Any

import numpy as np

from ..series.calendar import step_before, years
from .contents import Checkpoint
from .format1 import Format1

Arrays = dict[str, np.ndarray]
_RIVALS, _HISTORY, _LONE_HISTORY, _KEPT_INPUTS = 5, 2048, 4096, 64
_TIMES = 3  # That show a step: the gap between two may be a weekend.


def without_gammas(settings: dict[str, Any]) -> dict[str, Any]:
    """Format 1 stored the defaults of the policy `Learned`, which no estimator uses."""
    learned = settings["forgetting"]["policy"] == "learned"
    return settings | ({"forgetting": {"policy": "learned"}} if learned else {})


def _named(old: Format1, buffers: np.ndarray) -> Arrays:
    shapes = old.context_shapes()
    pieces = np.split(buffers, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1], axis=1)
    named = {
        path: piece.reshape(len(buffers), *shape).copy()
        for (path, shape), piece in zip(shapes.items(), pieces, strict=True)
    }
    for j, regressors in enumerate(old.regressors):
        named["design"][:, j, len(regressors) :] = 0  # An earlier row's target was left here.
    return named


def _clock_in_years(arrays: Arrays) -> Arrays:
    """The numbers in a column of years were taken for seconds."""

    def read(time: float) -> float:
        is_year = years.FIRST_YEAR <= time <= years.LAST_YEAR
        return years.from_years(np.array([time])).astype(np.int64).item() / 1e6 if is_year else time

    last, step, gaps = arrays["clock.status"]
    scale = (read(last) - read(last - step)) / step if step > 0 else 1.0
    return {
        "clock.status": np.array([read(last), step * scale, gaps]),
        "clock.gaps": arrays["clock.gaps"] * scale,
    }


def _history(old: Format1, arrays: Arrays) -> Arrays:
    """No values were kept. The clock gives the last few times, from which forecasts go on."""
    rows, inputs = _HISTORY if len(old.modelled) > 1 else _LONE_HISTORY, len(old.slots) - len(old.modelled)
    lines = np.full((rows, 1 + len(old.modelled) + min(inputs, _KEPT_INPUTS)), np.nan)
    time, step, _ = arrays["clock.status"]
    for row in range(arrays["counters"][0])[::-1][:_TIMES]:
        lines[row % rows, 0], time = time, step_before(time, step) if step > 0 else np.nan
    return {"history.lines": lines}


def rivals(arrays: Arrays) -> Arrays:
    """Each takes over what the network has learned, and its predictions for the rows that wait."""
    posterior = "mean", "precision", "start_mean", "start_precision", "rows"
    sources = {f"rivals.{name}": f"network.weights.{name}" for name in posterior}
    sources |= {"rivals.carry": "network.history.carry", "waiting.carries": "waiting.example.carry"}
    own = {path: arrays[source][..., None, :] for path, source in sources.items() if source in arrays}
    mixtures = {
        path: np.tile(arrays[path], 1 + _RIVALS) for path in arrays.keys() & {"waiting.predictive.mixture"}
    }
    return {path: array.repeat(_RIVALS, axis=-2) for path, array in own.items()} | mixtures


def in_format_2(saved: Checkpoint) -> Checkpoint:
    arrays, settings = dict(saved.arrays), saved.facts["settings"]
    old = Format1(saved.kind, settings, saved.facts["parts"], len(arrays["network.history.carry"]))
    for prefix, buffers in (("waiting", arrays.pop("waiting.contexts")), ("batch", arrays.pop("batch"))):
        if len(buffers):
            arrays |= {f"{prefix}.{path}": array for path, array in _named(old, buffers).items()}
    if years.names_years(settings["time"]):
        arrays |= _clock_in_years(arrays)
    if not (old.labelled or old.published):
        arrays |= _history(old, arrays)
    learns_rho = (settings["engine"], settings["trainer"], settings["forgetting"]["policy"])
    if old.published and not old.labelled and learns_rho == ("compiled", "svi", "learned"):
        arrays |= rivals(arrays)
    facts = {"settings": without_gammas(settings), "legend": old.legend(), "zone": None}
    return saved._replace(facts=saved.facts | facts, arrays=arrays)
