"""`Singles`: sixteen float32 numbers that kernels treat as one, with functions good to about 1e-6."""

import math
from typing import Any

from numba import types

from .jit import inline
from .simd import clip, power_of_two, rounded, split
from .vectors import VectorType, call_llvm, loader, primitive, suffix

SINGLES = 16  # One cache line, as `simd.Lanes` are.
Singles = Any  # For annotations: the values exist only inside kernels.

_LOG_2, _MOST_POWER = math.log(2), 60.0  # Squares and products of larger powers would leave float32.

load_singles = loader(VectorType(types.float32, SINGLES))
load_either = loader()  # For a kernel that serves `Singles` and `Lanes` alike.


@primitive(2)
def with_sign(builder: Any, size: Any, sign: Any) -> Any:
    return call_llvm(builder, f"copysign.{suffix(size.type)}", size.type, size, sign)


@inline
def exp(x: Singles) -> Singles:
    """As `simd.exp`, but it saturates at 2^±60."""
    x = clip(x * (1 / _LOG_2), _MOST_POWER)
    n = rounded(x)
    r = (x - n) * _LOG_2
    return (1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120)))))) * power_of_two(n)


@inline
def log(x: Singles) -> Singles:
    m, n = split(x)
    u = (m - 1) / (m + 1)
    s = u * u
    return u * (2 + s * (2 / 3 + s * (2 / 5 + s * (2 / 7)))) + n * _LOG_2
