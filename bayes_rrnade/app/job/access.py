"""A job's file as the operator's commands, and Python's `load`, `read_extra` and `save`, reach it."""

import copy
import warnings
from collections.abc import Callable
from contextlib import closing
from typing import Any

from ...checkpoint.copies import USUAL_COPIES
from ...checkpoint.database import last_saved
from ...checkpoint.migrations import is_job
from ...errors import CheckpointError
from ...keyed import Keyed
from ...settings import storable
from .learner import Learner
from .store import Store, locked


def _learner(store: Store) -> Learner:
    if store.learner is None:
        raise CheckpointError(f"{store.path} has learned no rows yet")
    return store.learner


def operate(path: str, operation: str, given: dict[str, Any], warn: Callable[[str], None]) -> str:
    """One of the `OPERATIONS` on a checkpoint that no job is using. `rollback` can undo it."""
    last_saved(path)
    with locked(path, warn) as store:
        learner = _learner(store)
        if store.unsaved_bytes:
            store.save()
        done, keep = store.apply(learner, operation, given), learner.saved.keep
        store.keep(USUAL_COPIES if keep is None else keep)
        store.save()
    return done


def load(path: str) -> Any:
    with closing(Store(path, warnings.warn, snapshot=True)) as store:
        if isinstance(model := store.opened.model, Keyed):
            model._detach()
        return model


def read_extra(path: str) -> Any:
    """What `save` was given, or else the job's own record."""
    with closing(Store(path, warnings.warn, snapshot=True)) as store:
        own, job = store.opened.saved.extra, store.opened.saved.to_dict()
    return job if own is None else own | job if isinstance(own, dict) and own.get("job") == "own" else own


def save(model: Any, path: str, extra: Any) -> None:
    """Put a model that was loaded from a job in that job's place, and keep all else."""
    with locked(path, warnings.warn) as store:
        own, saved = store.opened.model, store.opened.saved
        if model._kind() is not own._kind() or model.rows_seen < own.rows_seen:
            raise CheckpointError(
                f"{path} belongs to a job, whose {type(own).__name__} has learned {own.rows_seen:,} rows "
                "that this model would lose. Load it again, save elsewhere, or delete it first"
            )
        if extra is not None:
            saved.extra = extra | {"job": "own"} if is_job(extra) else extra
        saved.settings = storable(model.settings)
        store.take_up(Learner(copy.deepcopy(model), saved))
        store.save()
