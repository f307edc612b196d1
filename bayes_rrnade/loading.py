"""From a checkpoint to the model that wrote it."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from . import checkpoint
from .errors import CheckpointError, InputError

_CONJUGATE = "BetaBernoulli", "GaussianMixture", "Gaussians", "LDA", "LinearRegression"
# Each kind's module, which is imported only when needed, and the code that a checkpoint of it may lack.
_KINDS: dict[str, tuple[str, tuple[str, ...]]] = {
    "Classifier": ("estimators.classifier", ("cell", "head")),
    "DensityEstimator": ("estimators.density", ("cell", "head")),
    "Regressor": ("estimators.regressor", ("cell", "head")),
    "Keyed": ("keyed", ("cell", "head")),
    "StreamingSVI": ("inference.svi", ("model", "supports")),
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
    return restore(checkpoint.read(path), str(path), **code)
