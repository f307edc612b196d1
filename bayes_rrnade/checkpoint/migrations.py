"""One step for each released format, which brings it to the next.

A step imports nothing from the layers above: it must mean the same whatever their defaults become.
"""

import base64
import math
from collections.abc import Callable
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np

from .contents import Checkpoint
from .format1 import ESTIMATORS, Format1
from .monitors2 import with_monitor_apart

_GAMMAS_2 = [0.1, 5.0, 20.0, 100.0, 2000.0]  # The default of the policy `Learned`, up to format 2.
_ARRIVALS_2, _TRUSTED_AFTER_2 = 200_000, 1000  # The rows that a server remembered, and a leap's steps.


def _from_1(saved: Checkpoint) -> Checkpoint:
    """Format 2 adds an estimator's legend, names the arrays of a context, and correlates a `StreamingSVI`."""
    extra = saved.extra
    if is_job(extra):
        extra = extra | {"job": extra["job"] | {"settings": _without_gammas(extra["job"]["settings"])}}
    if saved.kind == "StreamingSVI":
        return _correlated(saved)
    if saved.kind not in ESTIMATORS:
        return saved._replace(extra=extra)
    arrays, facts = dict(saved.arrays), saved.facts
    old = Format1(saved.kind, facts["settings"], facts["parts"], len(arrays["network.history.carry"]))
    for prefix, buffers in (("waiting", arrays.pop("waiting.contexts")), ("batch", arrays.pop("batch"))):
        if len(buffers):
            arrays |= {f"{prefix}.{path}": array for path, array in _named(old, buffers).items()}
    facts = facts | {"settings": _without_gammas(facts["settings"]), "legend": old.legend()}
    return Checkpoint(saved.kind, facts, arrays, extra)


def _correlated(saved: Checkpoint) -> Checkpoint:
    """Natural parameters become means and diagonal precisions, which later batches may correlate."""
    facts, old = saved.facts | {"settings": saved.facts["settings"] | {"covariance": "auto"}}, saved.arrays
    if "structure" not in facts:
        return saved._replace(facts=facts)
    facts |= {"structure": facts["structure"] | {"points": []}, "carried": {}, "replay": None}
    shift, precision = np.split(old["natural"], 2)
    arrays = {name: old[name] for name in ("prior", "history.rows", "history.values")}
    moments = {"state": (shift / precision, precision), "posterior": tuple(old["posterior"])}
    for part, (mean, diagonal) in moments.items():
        arrays |= {
            f"{part}.mean": mean,
            f"{part}.diagonal": diagonal,
            f"{part}.directions": np.empty((len(mean), 0)),
        }
    return saved._replace(facts=facts, arrays=arrays)


def _from_2(saved: Checkpoint) -> Checkpoint:
    """Format 3 gives a batch learner a belief for each member of its policy. All begin from the old one."""
    if is_job(saved.extra):
        saved = saved._replace(extra=saved.extra | {"job": _with_floors(saved.extra["job"])})
    if saved.kind in ESTIMATORS:
        return with_monitor_apart(saved)
    if "history.rows" not in saved.arrays:
        return saved
    facts, old = dict(saved.facts), saved.arrays
    if facts["forgetting"].get("gammas") == _GAMMAS_2:
        facts["forgetting"] = {name: v for name, v in facts["forgetting"].items() if name != "gammas"}
    arrays = {name: a for name, a in old.items() if name.startswith(("history.", "prior", "initial."))}
    if "natural" in old:
        return saved._replace(facts=facts, arrays=arrays | {"natural": old["natural"][None]})
    if "structure" not in facts:
        return saved._replace(facts=facts)
    moved = {
        "state.": "state.",
        "posterior.": "corrected.",
        "carried.": "start.values.",
        "derived.replay.0.": "derived.",
    }
    for before, now in moved.items():
        own = {now + name.removeprefix(before): a for name, a in old.items() if name.startswith(before)}
        arrays |= {name: a[None] for name, a in own.items()} if before in ("state.", "posterior.") else own
    arrays |= {f"reach.{name}": np.ones_like(old[f"initial.{name}"]) for name in facts["structure"]["points"]}
    facts |= {"start": {"shapes": facts.pop("carried"), "uncertain": []}, "guard": {}}
    if "derived" in facts:
        facts["derived"] = facts["derived"] | {"batch": facts["derived"]["batch"]["programs"][0]}
    return saved._replace(facts=facts, arrays=arrays)


def _with_floors(job: dict[str, Any]) -> dict[str, Any]:
    """Format 3 records the rows that a job has taken. Before, files left only each key's last time."""
    ledger, marks = dict(job["ledger"]), {}
    arrivals = np.frombuffer(base64.b64decode(job.get("arrivals", "")), "<u8").tolist()
    is_recorded = not ledger["files"] and len(arrivals) < _ARRIVALS_2
    wall = job["plan"].get("wall", {})
    for key, (time, _, count, *rest) in ledger.pop("marks").items():
        step, leaps = rest[3:5] or (0, [])
        if count and wall.get("zone") and not wall["latest"]:  # Local times were kept as they were written.
            time, leaps = (
                _in_utc(time, wall["zone"]),
                [[_in_utc(t, wall["zone"]) for t in leap] for leap in leaps],
            )
        floor = [] if is_recorded else [time, count]
        marks[key] = [time, step, [[*leap, _TRUSTED_AFTER_2, step] for leap in leaps], *floor]
    plan = {"wall": {"learned_in_utc": {key: mark[0] for key, mark in marks.items()}}} | job["plan"]
    return job | {"plan": plan, "ledger": ledger, "marks": marks, "arrivals": arrivals}


def _in_utc(microseconds: int, zone: str) -> int:
    local = datetime(1970, 1, 1, tzinfo=ZoneInfo(zone)) + timedelta(microseconds=microseconds)
    return microseconds - (local.utcoffset() or timedelta()) // timedelta(microseconds=1)


def is_job(extra: Any) -> bool:
    """Whether the command line wrote it. Anything else there is the user's own."""
    job = extra.get("job") if isinstance(extra, dict) else None
    return isinstance(job, dict) and {"plan", "ledger", "settings"} <= job.keys()


def _without_gammas(settings: dict[str, Any]) -> dict[str, Any]:
    """Format 1 stored the defaults of the policy `Learned`, which no estimator uses."""
    learned = settings["forgetting"]["policy"] == "learned"
    return settings | ({"forgetting": {"policy": "learned"}} if learned else {})


def _named(old: Format1, buffers: np.ndarray) -> dict[str, np.ndarray]:
    shapes = old.context_shapes()
    pieces = np.split(buffers, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1], axis=1)
    named = {
        path: piece.reshape(len(buffers), *shape).copy()
        for (path, shape), piece in zip(shapes.items(), pieces, strict=True)
    }
    for j, regressors in enumerate(old.regressors):
        named["design"][:, j, len(regressors) :] = 0  # An earlier row's target was left here.
    return named


_STEPS: dict[int, Callable[[Checkpoint], Checkpoint]] = {1: _from_1, 2: _from_2}
VERSION = 1 + len(_STEPS)


def migrate(saved: Checkpoint, version: int) -> Checkpoint:
    for step in range(version, VERSION):
        saved = _STEPS[step](saved)
    return saved
