"""The two decorators that compile kernels, and the cache behind them."""

import hashlib
import logging
import os
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import platformdirs

F = TypeVar("F", bound=Callable[..., Any])

# Without numba's runtime a kernel cannot allocate, and counts no references. Full fastmath would break
# the NaN tests that find missing values.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}


def kernel(function: F) -> F:
    """Compile a function that only other kernels call. Calling it from Python is not possible."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inline(function: F) -> F:
    """A `kernel` small enough to be pasted into its callers."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


@cache
def _cache_folder() -> str | None:
    """A writable folder named after all kernel sources, since numba misses edits to callees."""
    here = Path(__file__).parent.parent
    paths = [*sorted(here.rglob("*.py")), here.parent / "models" / "layout.py"]
    sources = b"".join(path.read_bytes() for path in paths)
    root = os.environ.get("BAYES_RRNADE_CACHE") or numba.config.CACHE_DIR
    folder = Path(
        root or platformdirs.user_cache_dir("bayes_rrnade"), hashlib.sha256(sources).hexdigest()[:16]
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return None
    return str(folder)


class _Announcer(numba.core.event.Listener):
    """Tells the user, once, why nothing is happening."""

    told = False

    def on_start(self, event: Any) -> None:
        if not _Announcer.told:
            _Announcer.told = True
            after = "later runs reuse them" if _cache_folder() else "set BAYES_RRNADE_CACHE to keep them"
            logging.getLogger("bayes_rrnade").warning("Compiling kernels: up to a minute; %s.", after)

    def on_end(self, event: Any) -> None:
        pass


class _SelfContained(numba.core.compiler.Compiler):
    """Makes an entry call its own copies of the kernels.

    numba leaves them weak symbols, so the process that compiles would call copies that were optimised apart,
    and round differently from every process that loads the cache.
    """

    def define_pipelines(self) -> list[Any]:
        library = self.state.targetctx.codegen().create_library(self.state.func_id.func_qualname)
        library.enable_object_caching()
        optimise = library._optimize_final_module

        def hide_then_optimise() -> None:
            for function in library._final_module.functions:
                if function.linkage.name == "linkonce_odr" and not function.name.startswith("NRT_"):
                    # Renamed, or LLVM 15 would give other callers this copy, whose arguments may change.
                    function.linkage, function.name = "internal", function.name + ".own"
            optimise()

        library._optimize_final_module, self.state.library = hide_then_optimise, library
        return super().define_pipelines()


def entry(signature: str) -> Callable[[Callable[..., Any]], Callable[[], Callable[..., Any]]]:
    """Mark a function that Python calls. The result loads or compiles it, and returns it."""

    def decorate(function: Callable[..., Any]) -> Callable[[], Callable[..., Any]]:
        @cache
        def compiled() -> Callable[..., Any]:
            folder, before = _cache_folder(), numba.config.CACHE_DIR
            numba.config.CACHE_DIR = folder or before
            try:
                options = {"cache": folder is not None, "nogil": True, "pipeline_class": _SelfContained}
                dispatcher = numba.njit(**options, **_OPTIONS)(function)
            finally:
                numba.config.CACHE_DIR = before
            with numba.core.event.install_listener("numba:compile", _Announcer()):
                dispatcher.compile(signature)
            dispatcher.disable_compile()
            return dispatcher

        return compiled

    return decorate


@cache
def unchecked(marked: Callable[[], Any]) -> Callable[..., Any]:
    """An `entry` without numba's check of its arguments' types, which is half the cost of a call."""
    return marked().get_overload(marked().signatures[0])
