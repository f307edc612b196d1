"""`Lanes`: eight float64 numbers that kernels treat as one, and arithmetic on them.

Our loops are too short for the compiler to vectorise by itself. With this type one instruction serves
eight regressions, eight units of a layer or eight draws. LLVM splits it to fit the processor at hand.
Lanes mix with scalars under ``+ - * /``.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .jit import inline

LANES = 8
Lanes = Any  # For annotations: the values exist only inside kernels.

_FLOATS, _INTS = ir.VectorType(ir.DoubleType(), LANES), ir.VectorType(ir.IntType(64), LANES)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        super().__init__(manager, kind, _FLOATS)


def padded(size: int) -> int:
    """`size` rounded up to whole lanes."""
    return -(-size // LANES) * LANES


def zeros(*shape: int) -> np.ndarray:
    """Zeros that start on a cache line, so that no load of lanes straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + LANES)
    skip = -buffer.ctypes.data % 64 // 8
    return buffer[skip : skip + size].reshape(shape)


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_INDEX, LANES), order))


def _widen(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    scalar = context.cast(builder, value, kind, types.float64)
    return _shuffle(builder, builder.insert_element(_FLOATS(None), scalar, _INDEX(0)), [0] * LANES)


def _define(function: Any, emit: Callable[..., Any], arity: int, result: Any = _lanes) -> Any:
    """Give `function` a meaning on lanes: ``emit(builder, *operands)``, with scalars widened."""
    is_operator = function.__module__ == "_operator"

    def check(*kinds: Any) -> Any:
        numbers = all(kind == _lanes or isinstance(kind, types.Number) for kind in kinds)
        return result if numbers and (_lanes in kinds or not is_operator) else None

    typers = {1: lambda a: check(a), 2: lambda a, b: check(a, b), 4: lambda a, b, c, d: check(a, b, c, d)}
    type_callable(function)(lambda context: typers[arity])

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(
            builder, *(_widen(context, builder, *pair) for pair in zip(args, signature.args, strict=True))
        )

    if not is_operator:
        lower_builtin(function, types.VarArg(types.Any))(lower)
    elif arity == 1:
        lower_builtin(function, _lanes)(lower)
    else:
        for pair in ((_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)):
            lower_builtin(function, *pair)(lower)
    return function


def _primitive(arity: int, result: Any = _lanes) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The decorated function emits LLVM code; kernels call it without its `builder`."""
    return lambda emit: _define(emit, emit, arity, result)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction), 2)
    _define(getattr(operator, "i" + _name), _arithmetic(_instruction), 2)
_define(operator.neg, lambda builder, a: builder.fsub(_FLOATS(None), a), 1)


def _llvm(builder: Any, name: str, value: Any) -> Any:
    kind = ir.FunctionType(_FLOATS, [_FLOATS])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v8f64"), [value])


def _fold(builder: Any, value: Any, combine: Callable[..., Any]) -> Any:
    for step in (4, 2, 1):
        value = combine(value, _shuffle(builder, value, [(i + step) % LANES for i in range(LANES)]))
    return builder.extract_element(value, _INDEX(0))


@_primitive(1)
def splat(builder: Any, x: Any) -> Any:
    return x


@_primitive(1)
def sqrt(builder: Any, x: Any) -> Any:
    return _llvm(builder, "sqrt", x)


@_primitive(1)
def absolute(builder: Any, x: Any) -> Any:
    return _llvm(builder, "fabs", x)


@_primitive(4)
def if_less(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_primitive(2)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    return if_less(builder, a, b, b, a)


@_primitive(2)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return if_less(builder, b, a, b, a)


@_primitive(1, types.float64)
def total(builder: Any, x: Any) -> Any:
    return _fold(builder, x, builder.fadd)


@_primitive(1, types.float64)
def largest(builder: Any, x: Any) -> Any:
    return _fold(builder, x, lambda a, b: maximum(builder, a, b))


@_primitive(1, types.float64)
def first(builder: Any, x: Any) -> Any:
    return builder.extract_element(x, _INDEX(0))


@_primitive(1)
def _round(builder: Any, x: Any) -> Any:
    return _llvm(builder, "rint", x)


@_primitive(1)
def _power_of_two(builder: Any, n: Any) -> Any:
    """2ⁿ for whole n: adding 2⁵² + 1023 leaves the biased exponent in the low bits."""
    bits = builder.bitcast(builder.fadd(n, _FLOATS([2.0**52 + 1023] * LANES)), _INTS)
    return builder.bitcast(builder.shl(bits, _INTS([52] * LANES)), _FLOATS)


@_primitive(1)
def _exponent(builder: Any, x: Any) -> Any:
    """floor(log₂ x) for positive x: the inverse of the trick above."""
    bits = builder.lshr(builder.bitcast(x, _INTS), _INTS([52] * LANES))
    biased = builder.bitcast(builder.or_(bits, _INTS([0x4330 << 48] * LANES)), _FLOATS)
    return builder.fsub(biased, _FLOATS([2.0**52 + 1023] * LANES))


def _pointer(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    array = context.make_array(kinds[0])(context, builder, values[0])
    given = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    index += [context.get_constant(types.intp, 0)] * (kinds[0].ndim - len(index))
    item = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(item, _FLOATS.as_pointer())


@intrinsic
def load(typing: Any, array: Any, *index: Any) -> Any:
    """Eight neighbours from ``array[index]`` on. Indices that are left out are 0."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature.args, args), align=8)

    return _lanes(array, types.StarArgTuple.from_types(index)), lower


@intrinsic
def store(typing: Any, value: Any, array: Any, *index: Any) -> Any:
    """The counterpart of `load`. A scalar fills all eight places."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = _widen(context, builder, args[0], signature.args[0])
        builder.store(lanes, _pointer(context, builder, signature.args[1:], args[1:]), align=8)
        return context.get_dummy_value()

    return types.none(value, array, types.StarArgTuple.from_types(index)), lower


@inline
def clip(x: Lanes, limit: float) -> Lanes:
    return minimum(maximum(x, -limit), limit)


@inline
def exp(x: Lanes) -> Lanes:
    """2ⁿ·eʳ with |r| ≤ ½ log 2, by Taylor's series. Relative error 3e-13; saturates at e^±700."""
    x = clip(x, 700.0)
    n = _round(x * 1.4426950408889634)
    r = x - n * 0.6931471805599453
    s = r * r
    odd = 1 + s * (1 / 6 + s * (1 / 120 + s * (1 / 5040 + s * (1 / 362880))))
    even = 1 + s * (1 / 2 + s * (1 / 24 + s * (1 / 720 + s * (1 / 40320 + s * (1 / 3628800)))))
    return (even + r * odd) * _power_of_two(n)


@inline
def log(x: Lanes) -> Lanes:
    """n log 2 + 2 artanh((m-1)/(m+1)) for x = 2ⁿ·m, m within √2 of 1. Absolute error 1e-14."""
    n = _exponent(x * 1.4142135623730951)
    m = x * _power_of_two(-n)
    u = (m - 1) / (m + 1)
    s = u * u
    series = 1 + s * (1 / 3 + s * (1 / 5 + s * (1 / 7 + s * (1 / 9 + s * (1 / 11 + s * (1 / 13 + s / 15))))))
    return 2 * u * series + n * 0.6931471805599453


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
