"""From a checkpoint to the model that wrote it."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from . import checkpoint
from .errors import CheckpointError, InputError

_KINDS = ("DensityEstimator", "Regressor", "Classifier", "Keyed")


def restore(saved: checkpoint.Checkpoint, name: str = "the checkpoint", **code: Any) -> Any:
    if saved.kind not in _KINDS:
        raise CheckpointError(f"{name} holds a {saved.kind}, which `load` cannot open")
    try:
        return getattr(import_module(__package__), saved.kind)._from_checkpoint(saved, **code)
    except InputError as error:
        raise CheckpointError(f"{name}: {error}") from None
    except (KeyError, ValueError, TypeError) as error:
        raise CheckpointError(f"{name} does not hold a whole {saved.kind}: {error}") from None


def load(
    path: checkpoint.StrPath,
    *,
    cell: Callable[..., Any] | None = None,
    head: Callable[..., Any] | None = None,
) -> Any:
    """Open what `save` wrote. A checkpoint holds no code, so give your own `cell` or `head` again.

    Raises:
        CheckpointError: The file is missing, cut, corrupt, or from a newer release.
    """
    code = {name: value for name, value in {"cell": cell, "head": head}.items() if value is not None}
    return restore(checkpoint.read(path), str(path), **code)
