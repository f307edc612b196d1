"""Short LLVM code for a loop over a `range`. numba's own counts the turns first, by a division."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

_WORD = ir.IntType(64)
_TURN = types.Pair(types.int64, types.boolean)  # A loop's next number, and whether there is one.


def new(lowering: Any, arguments: list[Any]) -> Any:
    """``range(*arguments)``: its start, stop and step."""
    limits = [lowering._cast_var(argument, types.int64) for argument in arguments]
    if len(limits) == 1:
        limits.insert(0, _WORD(0))
    if len(limits) == 2:
        limits.append(_WORD(1))
    return cgutils.make_anonymous_struct(lowering.builder, limits)


def lower(lowering: Any, expr: Any) -> Any:
    """The value of `expr`, if it is a part of a loop over a range. Otherwise None."""
    if expr.op not in ("getiter", "iternext", "pair_first", "pair_second"):
        return None
    kind = lowering.typeof(expr.value.name)
    if kind not in (types.range_state64_type, types.range_iter64_type, _TURN):
        return None
    builder, value = lowering.builder, lowering.loadvar(expr.value.name)
    if kind == _TURN:
        return builder.extract_value(value, int(expr.op == "pair_second"))
    if expr.op == "getiter" and kind == types.range_iter64_type:
        return value
    first, stop, step = (builder.extract_value(value, place) for place in range(3))
    if expr.op == "getiter":
        return cgutils.make_anonymous_struct(builder, [cgutils.alloca_once_value(builder, first), stop, step])
    number = builder.load(first)  # An iterator starts with the address of its next number.
    builder.store(builder.add(number, step, flags=["nsw"]), first)
    below, above = (builder.icmp_signed(order, number, stop) for order in "<>")
    if isinstance(step, ir.Constant):
        more = below if step.constant > 0 else above
    else:
        more = builder.select(builder.icmp_signed(">", step, _WORD(0)), below, above)
    return cgutils.make_anonymous_struct(builder, [number, more])
