"""`Lanes`: eight float64 numbers that kernels treat as one, and arithmetic on them.

Our loops are too short for the compiler to vectorise by itself. With this type one instruction serves
eight regressions, eight units of a layer or eight draws. Comparisons, folds and `log` serve `piles` too.

``load(array, *index)`` and ``store(lanes, array, *index)`` move eight neighbours, so an array's last axis is
`padded` to a multiple of eight. `take` and `put` are for vectors that are not. Lanes cannot branch: `if_less`
and its kin choose lane by lane between two values that have both been computed.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from ...models.layout import padded as padded
from .bounds import check_not_negative
from .jit import inline
from .records import address_of
from .vectors import (
    DOUBLES,
    INDEX,
    call_llvm,
    convert,
    indices,
    is_whole,
    loader,
    primitive,
    repeat,
    shuffle,
    suffix,
)
from .vectors import store as store

LANES = DOUBLES.count
Lanes = Any  # For annotations: the values exist only inside kernels.

_CACHE_LINE = 64  # Bytes, on x86 and most ARM processors.
_EXP_LIMIT = 700.0  # A float64 overflows at e^709.8, and turns subnormal at e^-708.4.
_LOG_2, _LOG2_E, _SQRT_2 = 0.6931471805599453, 1.4426950408889634, 1.4142135623730951

load = loader(DOUBLES)


def zeros(*shape: int, dtype: type = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that no load of lanes straddles two."""
    buffer = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, buffer, -address_of(buffer) % _CACHE_LINE)


def _fold(builder: Any, value: Any, combine: Callable[..., Any]) -> Any:
    """One float64 from a vector, by combining its halves until one lane is left."""
    while (half := value.type.count // 2) > 0:
        value = combine(shuffle(builder, value, range(half)), shuffle(builder, value, range(half, 2 * half)))
    return builder.extract_element(convert(builder, value, ir.DoubleType()), INDEX(0))


def _compare(builder: Any, operator: str, a: Any, b: Any) -> Any:
    return (builder.icmp_signed if is_whole(a) else builder.fcmp_ordered)(operator, a, b)


@primitive(1)
def splat(builder: Any, x: Any) -> Any:
    """A scalar in all eight lanes."""
    return x


@primitive(1)
def sqrt(builder: Any, x: Any) -> Any:
    return call_llvm(builder, f"sqrt.{suffix(x.type)}", x.type, x)


@primitive(1)
def absolute(builder: Any, x: Any) -> Any:
    return call_llvm(builder, f"fabs.{suffix(x.type)}", x.type, x)


@primitive(4)
def if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(_compare(builder, "<", a, b), then, otherwise)


@primitive(4)
def if_equal(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(_compare(builder, "==", a, b), then, otherwise)


@primitive(3)
def if_missing(builder: Any, x: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where x is NaN, and `otherwise` in the rest."""
    return builder.select(builder.fcmp_unordered("uno", x, x), then, otherwise)


@primitive(2)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return if_less(builder, a, b, b, a)


@primitive(2)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return if_less(builder, b, a, b, a)


@primitive(1, types.float64)
def total(builder: Any, x: Any) -> Any:
    return _fold(builder, x, builder.fadd)


@primitive(1, types.float64)
def largest(builder: Any, x: Any) -> Any:
    return _fold(builder, x, lambda a, b: maximum(builder, a, b))


@primitive(1, types.float64)
def smallest(builder: Any, x: Any) -> Any:
    return _fold(builder, x, lambda a, b: minimum(builder, a, b))


@primitive(1, types.float64)
def first(builder: Any, x: Any) -> Any:
    return builder.extract_element(x, INDEX(0))


@primitive(1, types.float64)
def last(builder: Any, x: Any) -> Any:
    return builder.extract_element(x, INDEX(LANES - 1))


@primitive(2, types.int64)
def where_less(builder: Any, a: Any, b: Any) -> Any:
    """Bit i is set if a[i] < b[i]."""
    return builder.zext(
        builder.bitcast(_compare(builder, "<", a, b), ir.IntType(a.type.count)), ir.IntType(64)
    )


@primitive(2, types.int64)
def count_less(builder: Any, a: Any, b: Any) -> Any:
    """In how many lanes a < b."""
    return builder.ctpop(where_less(builder, a, b))


@primitive(1)
def rounded(builder: Any, x: Any) -> Any:
    """To the nearest whole number, halves to the even one."""
    return call_llvm(builder, f"rint.{suffix(x.type)}", x.type, x)


def _format(x: Any) -> tuple[Any, Any, Any]:
    """For floats like x: integers as wide, the length m of the mantissa, and 2ᵐ plus the exponent's bias."""
    width, mantissa, bias = (64, 52, 1023) if x.type.element == ir.DoubleType() else (32, 23, 127)
    whole = ir.VectorType(ir.IntType(width), x.type.count)
    return whole, whole([mantissa] * whole.count), x.type([2.0**mantissa + bias] * whole.count)


@primitive(1)
def power_of_two(builder: Any, n: Any) -> Any:
    """2ⁿ for whole n: adding 2ᵐ and the bias leaves the biased exponent in the low bits."""
    whole, mantissa, magic = _format(n)
    return builder.bitcast(builder.shl(builder.bitcast(builder.fadd(n, magic), whole), mantissa), n.type)


@primitive(1)
def _exponent(builder: Any, x: Any) -> Any:
    """floor(log₂ x) for positive x: the inverse of `power_of_two`."""
    whole, mantissa, magic = _format(x)
    high = builder.shl(builder.lshr(builder.bitcast(magic, whole), mantissa), mantissa)
    bits = builder.or_(builder.lshr(builder.bitcast(x, whole), mantissa), high)
    return builder.fsub(builder.bitcast(bits, x.type), magic)


@intrinsic
def pack(typing: Any, *values: Any) -> Any:
    """Lanes from up to eight scalars, then zeros. Storing them one by one would stall the next load."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes, given = context.get_value_type(DOUBLES)(None), cgutils.unpack_tuple(builder, args[0])
        for i, (value, kind) in enumerate(zip(given, signature.args[0], strict=True)):
            lanes = builder.insert_element(lanes, context.cast(builder, value, kind, types.float64), INDEX(i))
        return lanes

    return DOUBLES(types.StarArgTuple.from_types(values)), lower


@intrinsic
def unpack(typing: Any, lanes: Any) -> Any:
    """The eight numbers as a tuple."""
    kind = types.UniTuple(types.float64, LANES)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_tuple(
            builder, kind, [builder.extract_element(args[0], INDEX(i)) for i in range(LANES)]
        )

    return kind(DOUBLES), lower


@inline
def places(start: int) -> Lanes:
    """start, start + 1, …, start + 7."""
    return pack(0, 1, 2, 3, 4, 5, 6, 7) + start


def _inside(context: Any, builder: Any, kind: Any, vector: Any, at: Any) -> tuple[Any, Any]:
    """The address of ``vector[at]``, and which of the eight places from there on are within the vector."""
    check_not_negative(context, builder, at)
    array = context.make_array(kind)(context, builder, vector)
    left = builder.trunc(builder.sub(array.nitems, at), INDEX)
    lanes = ir.VectorType(context.get_data_type(kind.dtype), LANES)
    mask = builder.icmp_signed("<", indices(range(LANES)), repeat(builder, left, LANES))
    return builder.bitcast(builder.gep(array.data, [at]), lanes.as_pointer()), mask


@intrinsic
def take(typing: Any, vector: Any, at: Any) -> Any:
    """`load` from a vector of any length: zeros past its end."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, mask = _inside(context, builder, vector, *args)
        kind = address.type.pointee
        lanes = call_llvm(
            builder, f"masked.load.{suffix(kind)}.p0", kind, address, INDEX(1), mask, kind(None)
        )
        return convert(builder, lanes, ir.DoubleType())

    return DOUBLES(vector, types.int64), lower


@intrinsic
def put(typing: Any, value: Any, vector: Any, at: Any) -> Any:
    """`store` into a vector of any length: nothing past its end."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, mask = _inside(context, builder, vector, *args[1:])
        lanes = convert(builder, args[0], address.type.pointee.element)
        call_llvm(
            builder, f"masked.store.{suffix(lanes.type)}.p0", ir.VoidType(), lanes, address, INDEX(1), mask
        )
        return context.get_dummy_value()

    return types.none(DOUBLES, vector, types.int64), lower


@inline
def clip(x: Lanes, limit: float) -> Lanes:
    """x, kept within ±limit."""
    return minimum(maximum(x, -limit), limit)


@inline
def exp(x: Lanes) -> Lanes:
    """2ⁿ·eʳ with |r| ≤ ½ log 2, by Taylor's series. Relative error 3e-13; saturates at e^±700."""
    x = clip(x, _EXP_LIMIT)
    n = rounded(x * _LOG2_E)
    r = x - n * _LOG_2
    s = r * r
    odd = 1 + s * (1 / 6 + s * (1 / 120 + s * (1 / 5040 + s * (1 / 362880))))
    even = 1 + s * (1 / 2 + s * (1 / 24 + s * (1 / 720 + s * (1 / 40320 + s * (1 / 3628800)))))
    return (even + r * odd) * power_of_two(n)


@inline
def split(x: Lanes) -> tuple[Lanes, Lanes]:
    """m within √2 of 1, and the whole n, for which x = m·2ⁿ."""
    n = _exponent(x * _SQRT_2)
    return x * power_of_two(-n), n


@inline
def log(x: Lanes) -> Lanes:
    """n log 2 + 2 artanh((m-1)/(m+1)) for x = m·2ⁿ. Absolute error 1e-14."""
    m, n = split(x)
    u = (m - 1) / (m + 1)
    s = u * u
    series = 1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s * (1 / 13 + s / 15))))))
    return 2 * u * series + n * _LOG_2


@inline
def sigmoid(x: Lanes) -> Lanes:
    return 1 / (1 + exp(-x))


@inline
def tanh(x: Lanes) -> Lanes:
    return 1 - 2 / (1 + exp(2 * x))


@inline
def softmax(x: Lanes) -> Lanes:
    weights = exp(x - largest(x))
    return weights / total(weights)
