"""What a checkpoint holds, as JSON values."""

import datetime
import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from ... import checkpoint
from ...checkpoint import copies
from ...checkpoint.database import is_of_job, last_saved
from ...errors import CheckpointError
from ...estimators.base import Estimator
from ...estimators.result import Totals
from ...keyed import Keyed
from ...loading import restore
from ...settings import Settings, storable
from .incidents import open_incidents
from .learner import Learner
from .operations import mute_in_words, present_mutes, shown_time
from .results import named_events
from .saved import ALARMS, Saved
from .store import Store, rows_in

_SHOWN_EVENTS = 1000


def inspect(path: str, warn: Callable[[str], None]) -> dict[str, Any]:
    """It takes no lock, so a job may be running."""
    if is_of_job(path):
        with closing(Store(path, warn, snapshot=True)) as store:
            return of_store(store)
    found = checkpoint.read(path)
    if found.kind in ("StreamingSVI", "WindowedTrainer"):  # It opens only with the user's code.
        return _file(path) | {"kind": found.kind, "rows": None}
    return _file(path) | _of_model(restore(found, path))


def telling_settings(found: dict[str, Any]) -> dict[str, Any]:
    """Those of the alarms, and any other that is not the usual one and is no column's role."""
    usual, roles = storable(Settings()), ("inputs", "categories", "time")
    own = found.get("settings", {}).items()
    return {name: v for name, v in own if name in ALARMS or (v != usual[name] and name not in roles)}


def _file(path: str | Path) -> dict[str, Any]:
    status = os.stat(path)
    saved = datetime.datetime.fromtimestamp(status.st_mtime, datetime.UTC).isoformat(timespec="seconds")
    return {"bytes": status.st_size, "saved": saved}


def _of_model(model: Any) -> dict[str, Any]:
    found = {"kind": type(model).__name__, "rows": getattr(model, "rows_seen", None)}
    if isinstance(model, Estimator | Keyed):
        found |= {"settings": storable(model.settings), "open_incidents": open_incidents(model)}
    if isinstance(model, Keyed):
        found |= {"keys": dict.fromkeys(model.keys()), "silent_keys": model.silent}
    return found | (
        {"columns": dict.fromkeys(model.columns, "modelled")} if hasattr(model, "columns") else {}
    )


def _of_job(learner: Learner) -> dict[str, Any]:
    saved, plan, found = learner.saved, learner.saved.plan, _of_model(learner.model)
    marks, total = saved.marks, Totals(saved.sums).summary()
    if "keys" in found:
        times = {
            key: shown_time(plan, saved.last_time(key)) if key in marks else None for key in found["keys"]
        }
        found |= {"keys": times, "silent_keys": learner.silent_keys()}
    return found | {
        "options": saved.options,
        "columns": {name: column.role for name, column in plan.columns.items()},
        "last_time": shown_time(plan, saved.last_time()),
        "open_incidents": list(filter(learner.is_heeded, named_events(plan, found["open_incidents"]))),
        "mutes": [mute_in_words(plan, mute) for mute in present_mutes(learner)],
        "total": {name: value for name, value in total.items() if name != "changes"},
    }


def _of_copy(number: int, path: Path) -> dict[str, Any]:
    try:
        head = last_saved(path)
        saved = Saved.from_dict(head.extra)
    except (CheckpointError, KeyError, TypeError):
        return {"number": number, "rows": None, "last_time": None} | _file(path)
    last = shown_time(saved.plan, saved.last_time())
    return {"number": number, "rows": rows_in(head), "last_time": last} | _file(path)


def of_store(store: Store) -> dict[str, Any]:
    kept = [_of_copy(*copy) for copy in copies.kept(store.path).items()]
    job = _of_job(store.learner) if store.learner else {"rows": 0}
    return _file(store.path) | job | {"kept": kept, "events": store.history.latest_events(_SHOWN_EVENTS)}
