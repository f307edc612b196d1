"""State that a model hands from one batch to the next."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from ..errors import InputError

# Set while a stream runs its model: (name, initial) -> value.
SUPPLIER: ContextVar[Callable[[str, Any], Any] | None] = ContextVar("supplier", default=None)


def carried(name: str, initial: Any) -> Any:
    """What `pyro.deterministic(name, ...)` recorded at the end of the last batch that was learned.

    It is `initial` in a stream's first batch, and outside any stream. A value that follows from latent sites
    keeps a Gaussian posterior, jointly with the global ones. Beyond 256 values, only its mean is carried.

    >>> carried("hidden", 0.0)
    0.0
    """
    if not isinstance(name, str):
        raise InputError(f"carried takes the name of a pyro.deterministic site, not {name!r}")
    supplier = SUPPLIER.get()
    return initial if supplier is None else supplier(name, initial)
