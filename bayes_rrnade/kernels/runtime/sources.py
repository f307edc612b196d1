"""The source files that decide what a kernel compiles to, and their hash.

numba pastes callees and constants into the machine code, so an edit to any of these files outdates all of it.
Files are read through the import system, which finds them in a zip too.
"""

import hashlib
from collections.abc import Callable, Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

_PACKAGE = __name__.partition(".")[0]
# What kernels import from outside `kernels/`. A test fails if one is missing here.
IMPORTED = ("models/layout.py", *(f"series/{name}.py" for name in ("cycles", "steps", "totals")))
MONITOR = "monitor"


def _walk(folder: Traversable, path: str) -> Iterator[tuple[str, bytes]]:
    for child in folder.iterdir():
        if child.name == "__pycache__" or child.name.startswith("."):  # Python's and editors' by-products.
            continue
        if child.is_dir():
            yield from _walk(child, f"{path}/{child.name}")
        else:
            yield f"{path}/{child.name}", child.read_bytes()


def package_sources() -> dict[str, bytes] | None:
    """Every kernel source by its path in the package, or None if it was installed without them."""
    try:
        root = files(_PACKAGE)
        sources = dict(_walk(root / "kernels", "kernels"))
        sources |= {path: root.joinpath(path).read_bytes() for path in IMPORTED}
    except (OSError, ValueError, BadZipFile):  # In a zip, a missing folder is a ValueError.
        return None
    return sources if "kernels/runtime/sources.py" in sources else None


def _hash(sources: dict[str, bytes]) -> str:
    listing = [(path, hashlib.sha256(sources[path]).hexdigest()) for path in sorted(sources)]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()


def package_hash() -> str | None:
    """Of the names and contents of `package_sources`. It is the same wherever the package lies."""
    sources = package_sources()
    return None if sources is None else _hash(sources)


def file_hash(function: Callable[..., Any]) -> str | None:
    """Of the file that defines `function`, or None if there is none, as at a prompt.

    For an entry of the monitor it is of that whole folder, so that an edit there outdates no row loop.
    """
    path, loader = function.__code__.co_filename, function.__globals__.get("__loader__")
    read = getattr(loader, "get_data", lambda path: Path(path).read_bytes())
    try:
        if str(function.__module__).startswith(f"{_PACKAGE}.{MONITOR}."):
            return _hash({"": read(path), **dict(_walk(files(_PACKAGE) / MONITOR, MONITOR))})
        return hashlib.sha256(read(path)).hexdigest()
    except (OSError, ImportError, ValueError, BadZipFile):  # The last three: a zip that has changed.
        return None
