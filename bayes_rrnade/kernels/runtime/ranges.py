"""Short LLVM code for a loop over a `range`. numba's own counts the turns first, by a division."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

_WORD = ir.IntType(64)
_TURN = types.Pair(types.int64, types.boolean)  # A loop's next number, and whether there is one.


def _packed(builder: Any, struct: Any, values: list[Any]) -> Any:
    packed = struct(None)
    for place, value in enumerate(values):
        packed = builder.insert_value(packed, value, place)
    return packed


def lower(lowering: Any, result: Any, expr: Any) -> Any:
    """The value of `expr`, of numba type `result`, if it is a part of such a loop. Otherwise None."""
    builder, struct = lowering.builder, lowering.context.get_value_type(result)
    if expr.op == "call" and result == types.range_state64_type:
        if getattr(lowering.typeof(expr.func.name), "typing_key", None) is not range:
            return None
        given = [lowering._cast_var(argument, types.int64) for argument in expr.args]
        return _packed(builder, struct, [*([_WORD(0), *given] if len(given) == 1 else given), _WORD(1)][:3])
    if expr.op not in ("getiter", "iternext", "pair_first", "pair_second"):
        return None
    kind = lowering.typeof(expr.value.name)
    if kind not in (types.range_state64_type, types.range_iter64_type, _TURN):
        return None
    value = lowering.loadvar(expr.value.name)
    if kind == _TURN:
        return builder.extract_value(value, int(expr.op == "pair_second"))
    if expr.op == "getiter" and kind == types.range_iter64_type:
        return value
    first, stop, step = (builder.extract_value(value, place) for place in range(3))
    if expr.op == "getiter":
        return _packed(builder, struct, [cgutils.alloca_once_value(builder, first), stop, step])
    number = builder.load(first)  # An iterator starts with the address of its next number.
    builder.store(builder.add(number, step, flags=["nsw"]), first)
    below, above = (builder.icmp_signed(order, number, stop) for order in "<>")
    if isinstance(step, ir.Constant):
        more = below if step.constant > 0 else above
    else:
        more = builder.select(builder.icmp_signed(">", step, _WORD(0)), below, above)
    return _packed(builder, struct, [number, more])
