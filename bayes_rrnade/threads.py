"""How models share threads: each has a lock, and some work at once."""

import os
import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])

# Pyro's stack of handlers, torch's random generator and its switch for validation belong to the process, so
# all models take turns with them. It is taken after a model's own lock, never before.
PYRO = threading.RLock()


def locked(method: Method) -> Method:
    """Hold the model's `_lock` for the call. Reading needs it too: kernels use the model's scratch space."""

    @wraps(method)
    def call(self: Any, /, *args: Any, **keywords: Any) -> Any:
        with self._lock:
            return method(self, *args, **keywords)

    return cast(Method, call)


def threads_for(engine: str, wanted: int | None = None) -> int:
    """One for each core that we may use, unless `wanted`. Pyro's handlers are global, so it gets one."""
    if engine == "pyro":
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return wanted or cores or 1
