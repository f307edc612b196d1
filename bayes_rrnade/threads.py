"""How many models may work at once."""

import os


def threads_for(engine: str, wanted: int | None = None) -> int:
    """One for each core that we may use, unless `wanted`. Pyro's handlers are global, so it gets one."""
    if engine == "pyro":
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return wanted or cores or 1
