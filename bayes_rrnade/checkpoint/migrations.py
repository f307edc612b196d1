"""One step for each released format, which brings it to the next.

A step imports nothing from the later layers: it must mean the same whatever their defaults become.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import jobs2
from .contents import Checkpoint
from .format1 import ESTIMATORS
from .monitors2 import with_monitor_apart

_GAMMAS_2 = [0.1, 5.0, 20.0, 100.0, 2000.0]  # The default of the policy `Learned`, up to format 2.


def _from_1(saved: Checkpoint) -> Checkpoint:
    """Format 2 adds an estimator's legend, names the arrays of a context, and correlates a `StreamingSVI`."""
    from .estimators1 import in_format_2, without_gammas  # Only here, since its calendar loads numba.

    if is_job(extra := saved.extra):
        job = extra["job"] | {"settings": without_gammas(extra["job"]["settings"])}
        saved = saved._replace(extra=extra | {"job": job})
    if saved.kind == "StreamingSVI":
        return _correlated(saved)
    if saved.kind == "Keyed":  # It had no incidents.
        return saved._replace(arrays={**saved.arrays, "troubled": np.frombuffer(b"[]", np.uint8)})
    return in_format_2(saved) if saved.kind in ESTIMATORS else saved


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
        saved = jobs2.in_format_3(saved)
    if saved.kind in ESTIMATORS:
        return with_monitor_apart(_with_periods(_with_mixtures_apart(saved)))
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


def _with_mixtures_apart(saved: Checkpoint) -> Checkpoint:
    """Up to format 2, the latest predictions' mixtures followed five other numbers in one array."""
    if "recent" not in saved.arrays:
        return saved
    recent, mixture = np.dsplit(saved.arrays["recent"], [5])
    return saved._replace(
        arrays={**saved.arrays, "recent": recent, "recent_mixture": mixture.astype(np.float32)}
    )


def _with_periods(saved: Checkpoint) -> Checkpoint:
    """Up to format 2, a cycle that was counted in rows had a phase for each, and began at row 0."""
    arrays = {path: array for path, array in saved.arrays.items() if not path.startswith("finder.")}
    period = arrays["clock.phases"][2 * (saved.facts["settings"]["time"] is not None) :].astype(float)
    return saved._replace(arrays=arrays | {"clock.period": period, "clock.origin": np.zeros(len(period))})


def is_job(extra: Any) -> bool:
    """Whether the command line wrote it. Anything else there is the user's own."""
    job = extra.get("job") if isinstance(extra, dict) else None
    return isinstance(job, dict) and {"plan", "ledger", "settings"} <= job.keys()


_STEPS: dict[int, Callable[[Checkpoint], Checkpoint]] = {1: _from_1, 2: _from_2}
VERSION = 1 + len(_STEPS)


def migrate(saved: Checkpoint, version: int) -> Checkpoint:
    for step in range(version, VERSION):
        saved = _STEPS[step](saved)
    return saved
