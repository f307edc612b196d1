"""The decorators that compile kernels.

Python calls an `entry`, which calls any number of `kernel` and `inline` functions. Nothing is compiled until
an entry is first asked for. It then becomes one piece of machine code, callees included, which `cache` keeps.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar, cast

import numba
from numba.core.compiler_lock import global_compiler_lock

from .cache import EntryCache
from .pipeline import Dispatcher, EntryCompiler, KernelCompiler

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "nopython": True,
    "boundscheck": None,  # As NUMBA_BOUNDSCHECK says.
    "_nrt": False,  # Without numba's runtime a kernel cannot allocate, and counts no references.
    "error_model": "numpy",  # Dividing by zero gives inf or NaN, with no test before each division.
    "fastmath": {"contract"},  # Fused multiply-adds. Full fastmath would break the tests for missing values.
    "no_cfunc_wrapper": True,  # Nothing calls a kernel from C, and each wrapper takes time to compile.
}


def _dispatcher(function: Callable[..., Any], pipeline: type = KernelCompiler, **options: Any) -> Any:
    """What `numba.njit` returns, but also under NUMBA_DISABLE_JIT: kernels cannot run as Python."""
    return Dispatcher(function, targetoptions=_OPTIONS | options, pipeline_class=pipeline)


def kernel(function: F) -> F:
    """Compile a function that only other kernels call. Calling it from Python is not possible."""
    return cast(F, _dispatcher(function, no_cpython_wrapper=True))


def inline(function: F) -> F:
    """A `kernel` small enough to be pasted into its callers."""
    return cast(F, _dispatcher(function, no_cpython_wrapper=True, forceinline=True))


class _InOtherThreads:
    """True in every thread but the one that made it."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def __bool__(self) -> bool:
        return threading.get_ident() != self._thread


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Lift NUMBA_DISABLE_JIT for this thread alone. Hold the compiler's lock meanwhile.

    numba decorates its own versions of `min`, `max` and the like when it meets them in a kernel, and the
    setting would leave those as Python. What the user decorates, later or in another thread, still obeys it.
    """
    numba.config.reload_config()  # Or the compiler would, and overwrite the setting.
    disabled = numba.config.DISABLE_JIT
    if disabled:
        numba.config.DISABLE_JIT = _InOtherThreads()
    try:
        yield
    finally:
        if disabled:
            numba.config.DISABLE_JIT = disabled


def entry(signature: str) -> Callable[[Callable[..., Any]], Callable[[], Callable[..., Any]]]:
    """Mark a function that Python calls, with arguments of the numba types in `signature`.

    The name then stands for a getter, as in ``play()(address, ...)``. Its first call loads or compiles the
    function, once however many threads ask. The function runs without the GIL.

    Outside this package, keep an entry's own kernels and constants in its file: the cache watches no other.
    """

    def decorate(function: Callable[..., Any]) -> Callable[[], Callable[..., Any]]:
        on_disk = EntryCache(function)

        @cache
        def load_or_compile() -> Callable[..., Any]:
            dispatcher = _dispatcher(function, EntryCompiler, nogil=True)
            dispatcher._cache = on_disk
            with _jit_enabled():
                dispatcher.compile(signature)
            dispatcher.disable_compile()
            return dispatcher

        @cache  # So that later calls do not wait for whatever another thread is compiling.
        def compiled() -> Callable[..., Any]:
            with global_compiler_lock:  # numba's own: a second lock could be taken in the opposite order.
                return load_or_compile()

        return compiled

    return decorate


@cache
def unchecked(marked: Callable[[], Any]) -> Callable[..., Any]:
    """An `entry` without numba's check of its arguments' types, which is half the cost of a call."""
    return marked().get_overload(marked().signatures[0])
