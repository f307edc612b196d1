"""Teaches numba the processor's vectors. `simd` and `piles` build on this.

A vector mixes with scalars under ``+ - * /``. LLVM splits it to fit the processor at hand.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from .bounds import check_inside
from .lowering import address

INDEX = ir.IntType(32)  # What LLVM numbers a vector's lanes with.


class VectorType(types.Type):
    """The numba type of `count` numbers of the type `element`, held in registers."""

    def __init__(self, element: Any, count: int) -> None:
        self.element, self.count = element, count
        super().__init__(f"{element}x{count}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


DOUBLES = VectorType(types.float64, 8)  # One cache line, and one register of AVX-512.


def indices(values: Any) -> Any:
    """A constant vector of these whole numbers."""
    return ir.Constant(ir.VectorType(INDEX, len(values)), list(values))


def shuffle(builder: Any, value: Any, order: Any) -> Any:
    """``value[order]``, as NumPy would index it."""
    return builder.shuffle_vector(value, value, indices(order))


def repeat(builder: Any, scalar: Any, count: int) -> Any:
    """A vector with `scalar` in each of `count` lanes."""
    return shuffle(
        builder, builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INDEX(0)), [0] * count
    )


def convert(builder: Any, value: Any, element: Any) -> Any:
    """A vector with its entries turned into the LLVM type `element`. Fractions are cut off."""
    source, target = value.type.element, ir.VectorType(element, value.type.count)
    if source == element:
        return value
    if isinstance(source, ir.IntType):
        return builder.sitofp(value, target)
    if isinstance(element, ir.IntType):
        return builder.fptosi(value, target)
    return (builder.fpext if element == ir.DoubleType() else builder.fptrunc)(value, target)


def widen(context: Any, builder: Any, value: Any, kind: Any, vector: VectorType) -> Any:
    """A scalar of the numba type `kind`, repeated to make a `vector`. A vector is left as it is."""
    if isinstance(kind, VectorType):
        return value
    return repeat(builder, context.cast(builder, value, kind, vector.element), vector.count)


def call_llvm(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Call the built-in function ``llvm.<name>``, which returns the LLVM type `result`."""
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values)


def suffix(vector: Any) -> str:
    """As LLVM spells a vector in the names of its functions."""
    return f"v{vector.count}{vector.element.intrinsic_name}"


def _define(function: Any, emit: Callable[..., Any], arity: int, result: Any = None) -> Any:
    """Give `function` a meaning on vectors of one kind: ``emit(builder, *operands)``, scalars widened."""
    is_operator = function.__module__ == "_operator"

    def common(kinds: Any) -> Any:
        """The one vector type among `kinds`, or None. Scalars alone make Lanes, except under an operator."""
        vectors = {kind for kind in kinds if not isinstance(kind, types.Number)}
        vector = vectors.pop() if vectors else None if is_operator else DOUBLES
        return vector if isinstance(vector, VectorType) and not vectors else None

    def check(*kinds: Any) -> Any:
        return common(kinds) and (result or common(kinds))

    # numba matches a call to its typer's named parameters, so each arity needs its own.
    typers = {
        1: lambda a: check(a),
        2: lambda a, b: check(a, b),
        3: lambda a, b, c: check(a, b, c),
        4: lambda a, b, c, d: check(a, b, c, d),
    }
    type_callable(function)(lambda context: typers[arity])

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, *(widen(context, builder, *pair, common(signature.args)) for pair in pairs))

    if not is_operator:
        lower_builtin(function, types.VarArg(types.Any))(lower)
    elif arity == 1:
        lower_builtin(function, VectorType)(lower)
    else:
        for pair in ((VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)):
            lower_builtin(function, *pair)(lower)
    return function


def primitive(arity: int, result: Any = None) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The decorated function emits LLVM code; kernels call it without its `builder`.

    It takes `arity` operands. Its result has their vector type, or the numba type `result` if that is given.
    """
    return lambda emit: _define(emit, emit, arity, result)


def is_whole(value: Any) -> bool:
    """Whether a vector holds integers."""
    return isinstance(value.type.element, ir.IntType)


def _arithmetic(name: str) -> Callable[..., Any]:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        if is_whole(a):
            return getattr(builder, name)(a, b)
        return getattr(builder, "f" + name)(a, b, flags=("contract",))

    return emit


for _name, _instruction in {"add": "add", "sub": "sub", "mul": "mul", "truediv": "div"}.items():
    _define(getattr(operator, _name), _arithmetic(_instruction), 2)
    _define(getattr(operator, "i" + _name), _arithmetic(_instruction), 2)
_define(operator.neg, lambda builder, a: builder.fsub(a.type(None), a), 1)


def pointer(context: Any, builder: Any, kinds: Any, values: Any, count: int, vectors: int = 1) -> Any:
    """To a vector of `count` neighbours from ``array[index]`` on. Absent indices are 0.

    `values` is (array, index) and `kinds` their numba types. Bounds checks cover so many `vectors` in a row.
    """
    if kinds[0].layout != "C":
        raise TypeError("vectors need a contiguous array")
    given = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in given]
    item = address(builder, kinds[0], values[0], index)
    check_inside(context, builder, kinds[0], values[0], item, count * vectors)
    return builder.bitcast(item, ir.VectorType(context.get_data_type(kinds[0].dtype), count).as_pointer())


def loader(vector: VectorType | None = None) -> Any:
    """``load(array, *index)``: neighbours from ``array[index]`` on, converted to a `vector`.

    With no `vector`, they are a cache line of the array's own type.
    """

    def load(typing: Any, array: Any, *index: Any) -> Any:
        kind = vector or VectorType(array.dtype, 512 // array.dtype.bitwidth)

        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            start = pointer(context, builder, signature.args, args, kind.count)
            return convert(builder, builder.load(start, align=1), context.get_data_type(kind.element))

        return kind(array, types.StarArgTuple.from_types(index)), lower

    return intrinsic(load)


@intrinsic
def store(typing: Any, value: Any, array: Any, *index: Any) -> Any:
    """The counterpart of a load. A scalar fills eight places."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = widen(context, builder, args[0], signature.args[0], DOUBLES)
        start = pointer(context, builder, signature.args[1:], args[1:], vector.type.count)
        builder.store(convert(builder, vector, context.get_data_type(array.dtype)), start, align=1)
        return context.get_dummy_value()

    return types.none(value, array, types.StarArgTuple.from_types(index)), lower
