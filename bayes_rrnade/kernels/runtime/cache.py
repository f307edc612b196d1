"""Keeps the machine code of entries on disk, so that only the first process has to compile it.

An entry has one file, ``<cache>/<hash of the package's kernels>/<function>-<key>.nbc``: a checksum, then a
pickle of what numba compiled. The key stands for everything else that the code depends on, so there is no
index to keep in step. A file is replaced whole, which lets processes share a cache without locks. One that is
missing or damaged is compiled again and rewritten, and one that cannot be written is done without.

numba's own cache would miss edits to callees, run damaged code, and mix code with and without bounds checks.
"""

import contextlib
import hashlib
import logging
import os
import pickle
import sys
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
import numba
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from . import sources

_log = logging.getLogger("bayes_rrnade")

_NAME_DIGITS = 16  # Of a hash in a path: too many to collide, and few enough for Windows' limit on paths.
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _numba_settings() -> str:
    """Those that change the machine code. The last makes a failed bounds check print its index."""
    numba.config.reload_config()
    return repr((bool(numba.config.BOUNDSCHECK), numba.config.OPT, numba.config.FULL_TRACEBACKS))


# Taken now, because what gets compiled is what was imported, whatever is on disk by then.
_PACKAGE_HASH, _SETTINGS = sources.package_hash(), _numba_settings()


def _root() -> Path:
    chosen = os.environ.get("BAYES_RRNADE_CACHE") or numba.config.CACHE_DIR
    return Path(chosen or platformdirs.user_cache_dir("bayes_rrnade"))


def _checksum(path: Path, payload: bytes) -> bytes:
    """It covers the name too, so that one entry's file cannot pass for another's."""
    return hashlib.sha256(os.fsencode(path.name) + payload).digest()


def _read(path: Path) -> bytes | None:
    """What `_write` left at `path`, or None if that is absent or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return payload if checksum == _checksum(path, payload) else None


def _write(path: Path, payload: bytes) -> None:
    """Readers see the old file or the new one. If a power cut leaves half of it, the checksum tells."""
    draft = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        draft.write_bytes(_checksum(path, payload) + payload)
        draft.replace(path)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def _is_writable(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True


class EntryCache(caching.NullCache):
    """Stands in for the cache of an entry's dispatcher, which tries to load, else compiles and saves.

    Make it when the function is defined, so that it hashes the function's file as that was imported.
    """

    _announced = False

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function, self._file_hash = function, sources.file_hash(function)

    def load_overload(self, signature: str, context: Any) -> Any:
        """numba's result of compiling the entry, or None if it has to compile."""
        rtsys.initialize(context)  # The symbols that loaded code links to. The compiler itself is not needed.
        path = self._path(signature, context)
        if path and (payload := _read(path)):
            try:
                return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
            except Exception:  # Whatever unpickling raises, compiling gives the same code.
                _log.debug("Cannot load %s.", path, exc_info=True)
        self._announce(path)
        return None

    def save_overload(self, signature: str, result: Any) -> None:
        path = self._path(signature, result.target_context)
        # Dynamic globals are addresses in this process.
        if path and not result.library.has_dynamic_globals and _is_writable(path.parent):
            try:
                _write(path, serialize.dumps(result._reduce()))
            except OSError as error:
                _log.warning("Cannot keep the compiled kernels in %s: %s.", path.parent, error.strerror)

    def _path(self, signature: str, context: Any) -> Path | None:
        """The entry's file, or None if no name could tell its code from an outdated one."""
        function = self._function
        if _PACKAGE_HASH is None or self._file_hash is None or function.__closure__:
            return None
        now = sources.package_hash(), sources.file_hash(function), _numba_settings()
        if now != (_PACKAGE_HASH, self._file_hash, _SETTINGS):
            return None  # This process may hold some kernels from before the change and some from after.
        key = (
            (self._file_hash, function.__module__, function.__qualname__, function.__code__.co_firstlineno),
            (signature, _SETTINGS),
            (sys.implementation.cache_tag, getattr(sys, "abiflags", "")),
            (numba.__version__, llvmlite.__version__),
            context.codegen().magic_tuple(),  # The system, the processor and its features.
        )
        digest = hashlib.sha256(ascii(key).encode()).hexdigest()[:_NAME_DIGITS]
        return _root() / _PACKAGE_HASH[:_NAME_DIGITS] / f"{function.__name__.strip('<>')}-{digest}.nbc"

    @classmethod
    def _announce(cls, path: Path | None) -> None:
        """Tell the user, once, why nothing is happening."""
        if cls._announced:
            return
        cls._announced = True
        if path is None:
            after = "they are not kept, because their sources are absent or have changed since the import"
        elif _is_writable(path.parent):
            after = "later runs reuse them"
        else:
            after = "set BAYES_RRNADE_CACHE to keep them"
        _log.warning("Compiling kernels: about half a minute; %s.", after)
