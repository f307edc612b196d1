"""Up to format 2, a monitor's arrays lay among the model's, and some held several fields."""

import numpy as np

from .contents import Checkpoint
from .incidents2 import incidents_of

Arrays = dict[str, np.ndarray]
# What format 1 lacks, or what has no successor, starts untrained.
_UNTRAINED = [
    *("effects.", "extent.", "totals.", "counts.", "wander.", "recovery.", "stretch", "rivals."),
    *("linear.opening", "monitor.", "finder."),
]


def _taken(arrays: Arrays, prefix: str) -> Arrays:
    """Those whose paths begin so, without that beginning. They leave `arrays`."""
    return {path.removeprefix(prefix): arrays.pop(path) for path in list(arrays) if path.startswith(prefix)}


def _under(prefix: str, arrays: Arrays) -> Arrays:
    return {prefix + path: array for path, array in arrays.items()}


def _fields(names: str, stacked: np.ndarray) -> Arrays:
    return dict(zip(names.split(), stacked, strict=True))


def _incidents(arrays: Arrays) -> Arrays:
    own = {name: arrays.pop(name) for name in ("slopes", "by_increments") if name in arrays}
    return own | incidents_of(_taken(arrays, "incidents."))


def _changes(arrays: Arrays) -> Arrays:
    """Where each segment began. The means of blocks are made again, as far back as the history goes."""
    old = _taken(arrays, "segments.")
    if not old:
        return {}
    first_row, what, sign, related_until = old["columns"].T
    kept = {"first_row": first_row, "last_since": first_row, "last_what": what, "last_sign": sign}
    return kept | {"related_until": related_until, "reported": old["status"][3:]}


def _of_rows(arrays: Arrays) -> Arrays:
    runs, ranges = arrays.pop("alerts.runs"), arrays.pop("extremes.ranges")
    return {
        **_under("history.", _taken(arrays, "history.")),
        **_under("alarms.", _fields("raised quiet_until", arrays.pop("alerts.status")[:, None])),
        **_under("extremes.", _fields("mean high low values records", ranges.swapaxes(0, 1))),
        **_under("missing.", _fields("present longest", runs[:, 0].T)),
        **_under("stuck.", _fields("present longest", runs[:, 1].T)),
        **_under("incidents.", _incidents(arrays)),
        **_under("changes.", _changes(arrays)),
    }


def _of_labels(arrays: Arrays) -> Arrays:
    tally = arrays.pop("misses.tally", np.array([0, 0, 0, np.nan]))
    return _under("detector.", _taken(arrays, "detector.")) | _fields(
        "labels total squares best", tally[:, None]
    )


def with_monitor_apart(saved: Checkpoint) -> Checkpoint:
    arrays = dict(saved.arrays)
    monitor = _under("monitor.", (_of_labels if saved.kind == "Classifier" else _of_rows)(arrays))
    legend = saved.facts["legend"] | {"untrained": _UNTRAINED}
    return saved._replace(facts=saved.facts | {"legend": legend}, arrays=arrays | monitor)
