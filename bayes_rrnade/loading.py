"""From a checkpoint to the model that wrote it."""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

from . import checkpoint
from .checkpoint.database import is_of_job, last_saved
from .errors import CheckpointError, InputError

_CONJUGATE = "BetaBernoulli", "GaussianMixture", "Gaussians", "LDA", "LinearRegression"
# Each kind's module, which is imported only when needed, and the code that a checkpoint of it may lack.
_KINDS: dict[str, tuple[str, tuple[str, ...]]] = {
    "Classifier": ("estimators.classifier", ("cell", "head")),
    "DensityEstimator": ("estimators.density", ("cell", "head")),
    "Regressor": ("estimators.regressor", ("cell", "head")),
    "Keyed": ("keyed", ("cell", "head")),
    "StreamingSVI": ("inference.svi", ("model", "supports")),
    "WindowedTrainer": ("inference.windowed", ("model", "supports")),
    **dict.fromkeys(_CONJUGATE, ("conjugate", ())),
}


def restore(saved: checkpoint.Checkpoint, name: str, **code: Any) -> Any:
    if saved.kind not in _KINDS:
        raise CheckpointError(f"{name} holds a {saved.kind}, which this release lacks: upgrade bayes_rrnade")
    module, takes = _KINDS[saved.kind]
    if spare := [keyword for keyword in code if keyword not in takes]:
        raise CheckpointError(f"{name} holds a {saved.kind}, which takes no {spare[0]}=")
    kind = getattr(import_module(f".{module}", __package__), saved.kind)
    try:
        return kind._from_checkpoint(saved, **code)
    except InputError as error:
        raise CheckpointError(f"{name}: {error}") from None
    except (KeyError, ValueError, TypeError) as error:
        raise CheckpointError(f"{name} does not hold a whole {saved.kind}: {error}") from None


def unpickle(data: bytes, code: dict[str, Any], subclass: type | None = None) -> Any:
    """Every pickle of a model names this function, so its name and its arguments never change."""
    model = restore(checkpoint.from_bytes(data, "the pickle"), "the pickle", **code)
    if subclass is None:
        return model
    own: Any = object.__new__(subclass)
    vars(own).update(vars(model))
    return own


def load(
    path: checkpoint.StrPath,
    *,
    model: Callable[..., Any] | None = None,
    cell: Callable[..., Any] | None = None,
    head: Callable[..., Any] | None = None,
) -> Any:
    """Open what any `save` wrote, or the command line's `--checkpoint`. The model goes on exactly.

    A checkpoint holds no code, so give your own again.

    Args:
        path: The file.
        model: The Pyro model of a `StreamingSVI`.
        cell: An estimator's cell, if it is your own.
        head: Its head, likewise.

    Raises:
        CheckpointError: The file is missing, cut, corrupt, or from a newer release; or it needs your code.
    """
    given = {"model": model, "cell": cell, "head": head}
    code = {name: value for name, value in given.items() if value is not None}
    if not code and is_of_job(path):
        return _job().load(os.fspath(path))
    return restore(last_saved(path), str(path), **code)


def read_extra(path: checkpoint.StrPath) -> Any:
    """The JSON values that `save` was given as `extra`, such as a place in a queue; None if there were none.

    Raises:
        CheckpointError: The file is missing, cut, corrupt, or from a newer release.
    """
    return _job().read_extra(os.fspath(path)) if is_of_job(path) else checkpoint.read(path).extra


def save(model: Any, path: checkpoint.StrPath, extra: Any) -> None:
    if is_of_job(path):
        _job().save(model, os.fspath(path), extra)
    else:
        checkpoint.write(path, model._to_checkpoint()._replace(extra=extra))


def _job() -> Any:
    """A job's file may hold requests that its model has yet to learn, which takes the job's own code."""
    return import_module(".app.job.access", __package__)
