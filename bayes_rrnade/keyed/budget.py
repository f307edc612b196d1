"""How much memory the models of all keys may take, and how much one takes."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..inference.checks import whole
from .packed import Packed

VARIABLE = "BAYES_RRNADE_MAX_MEMORY"
_SHARE = 3  # Of the process's memory: `save` holds every model twice, and the rows need room too.
_UNKNOWN = 8 * 10**9  # The budget where the system does not say how much there is.
_CGROUPS = Path("/sys/fs/cgroup")
_ATTRIBUTES = 24_000  # An estimator's own, once it has all its reports of ρ and a few events.
_TICKET = 400  # Beside its context.
_UNITS = {"": 1, "b": 1} | {
    f"{letter}{suffix}": base**power
    for power, letter in enumerate("kmgt", 1)
    for suffix, base in (("", 1000), ("b", 1000), ("i", 1024), ("ib", 1024))
}


def weight(packed: Packed | np.ndarray) -> int:
    """The bytes of a model, or of its checkpoint. Histories count in full from the first row."""
    if isinstance(packed, np.ndarray):
        return packed.nbytes
    newest = next(reversed(packed.waiting.values()), None)
    waiting = len(packed.waiting) * (newest.buffer.nbytes + _TICKET) if newest else 0
    return len(packed.learned) + len(packed.prior) + _ATTRIBUTES + waiting


def in_bytes(size: Any, name: str) -> int:
    """
    >>> in_bytes("1.5 GB", "size"), in_bytes("2Ki", "size"), in_bytes(4e9, "size")
    (1500000000, 2048, 4000000000)
    """
    if not isinstance(size, str):
        return whole(int(size) if isinstance(size, float) and size.is_integer() else size, name, 1)
    found = re.fullmatch(r"(\d{1,20}(?:\.\d+)?) *([a-z]*)", size.strip().lower())
    if not found or found[2] not in _UNITS or (count := int(float(found[1]) * _UNITS[found[2]])) < 1:
        raise InputError(f'{name} must be a number of bytes, or a size such as "8GB", not {size!r}')
    return count


def in_words(size: int) -> str:
    unit, name = (10**9, "GB") if size >= 10**9 else (10**6, "MB") if size >= 10**6 else (1000, "kB")
    return f"{size / unit:,.{0 if name == 'kB' else 1}f} {name}"


def usual() -> int:
    """The budget of a `Keyed` that was given none."""
    if given := os.environ.get(VARIABLE):
        return in_bytes(given, VARIABLE)
    return min((limit // _SHARE for limit in _limits() if limit > 0), default=_UNKNOWN)


def _limits() -> Iterator[int]:
    """The machine's memory, the process's limits, and those of its container. Any may be unknown."""
    with suppress(AttributeError, ValueError, OSError):
        yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with suppress(ImportError):
        import resource

        yield from (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    own = Path()
    with suppress(OSError, IndexError):
        own = Path(re.findall(r"^0::/(.*)$", Path("/proc/self/cgroup").read_text(), re.M)[0])
    files = [_CGROUPS / group / "memory.max" for group in (own, *own.parents)]
    for file in (*files, _CGROUPS / "memory" / "memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            yield int(file.read_text())
