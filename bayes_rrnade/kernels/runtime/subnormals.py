"""Keeps subnormal numbers out of the state.

An average of a column that stays at zero decays until it is subnormal, and rounding then holds it there for
good. Intel's processors take far longer over one, so the row loops round such results to zero. That mode
belongs to the thread, and must be put back before Python goes on.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from .jit import inline
from .vectors import call_llvm

_FLUSH_TO_ZERO = 1 << 15  # Of x86's register MXCSR. Other processors are left as they are.


def _register(builder: Any, instruction: str, value: Any) -> Any:
    """Read (stmxcsr) or set (ldmxcsr) the register. Both go through memory, which starts as `value`."""
    place = cgutils.alloca_once_value(builder, value)
    if builder.module.triple.startswith("x86_64"):
        address = builder.bitcast(place, cgutils.voidptr_t)
        call_llvm(builder, f"x86.sse.{instruction}", ir.VoidType(), address)
    return builder.load(place)


@intrinsic
def _mode(typing: Any) -> Any:
    return types.int32(), lambda _, builder, *__: _register(builder, "stmxcsr", cgutils.int32_t(0))


@intrinsic
def restore(typing: Any, mode: Any) -> Any:
    """Set this thread's floating-point mode to one that `flush` returned."""
    return types.int32(types.int32), lambda _, builder, __, args: _register(builder, "ldmxcsr", args[0])


@inline
def flush() -> int:
    """Round subnormal results to zero from here on, and return the mode to `restore`."""
    before = _mode()
    restore(before | _FLUSH_TO_ZERO)
    return before
