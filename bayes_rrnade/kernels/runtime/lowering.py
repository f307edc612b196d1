"""Short LLVM code for what kernels do most: indexing arrays, and `min` and `max`.

numba's own serves every kind of index and counts references. It is ten times as long, and compiling takes
time in proportion. **Only a constant index counts from the end**: a variable one must not be negative, and
fails the bounds checks if it is.
"""

from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, ir, types
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

from . import ranges
from .building import Builder, drop_unused

_WORD = llvm.IntType(64)
_COUNT, _ITEM_SIZE, DATA, _SHAPE, _STRIDES = range(2, 7)  # Fields of numba's struct for an array.
# A kernel with more instructions stays a function. LLVM would paste it into an only caller, and takes three
# times as long over the few large functions that result, which run no faster.
_LONG = 300


def new_array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """A C-contiguous array of the numba type `kind`, which owns nothing."""
    size = _WORD(kind.dtype.bitwidth // 8)
    array = builder.insert_value(context.get_value_type(kind)(None), data, DATA)
    array, count = builder.insert_value(array, size, _ITEM_SIZE), _WORD(1)
    for axis in reversed(range(kind.ndim)):
        array = builder.insert_value(array, shape[axis], [_SHAPE, axis])
        array = builder.insert_value(array, builder.mul(count, size), [_STRIDES, axis])
        count = builder.mul(count, shape[axis])
    return builder.insert_value(array, count, _COUNT)


def length(builder: Any, array: Any, axis: int) -> Any:
    return builder.extract_value(array, [_SHAPE, axis])


def address(builder: Any, kind: Any, array: Any, index: list[Any]) -> Any:
    """Of ``array[index]``, for a C-contiguous array. Absent indices are 0."""
    offset = index[0] if index else _WORD(0)
    for axis in range(1, kind.ndim):
        offset = builder.mul(offset, length(builder, array, axis), flags=["nsw"])
        offset = builder.add(offset, index[axis], flags=["nsw"]) if axis < len(index) else offset
    return builder.gep(builder.extract_value(array, DATA), [offset], inbounds=True)


class _Lower(Lower):
    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        self.builder.__class__ = Builder

    def lower_normal_function(self, description: Any) -> None:
        super().lower_normal_function(description)
        drop_unused(self.function)
        size = sum(len(block.instructions) for block in self.function.blocks)
        if size > _LONG and not self.fndesc.inline:
            self.function.attributes.add("noinline")

    def _find_singly_assigned_variable(self) -> None:
        """The variables that need no place in memory. numba finds only those that stay within one block."""
        seen: set[str] = set()
        self._singly_assigned_vars: set[str] = set()
        self._blk_local_varmap: dict[str, Any] = {}
        for _, block in sorted(self.blocks.items()):
            for statement in block.body:
                if isinstance(statement, ir.Assign):
                    name = statement.target.name
                    if name not in seen and len(self.func_ir._definitions[name]) == 1:
                        self._singly_assigned_vars.add(name)
                seen.update(variable.name for variable in statement.list_vars())

    def lower_binop(self, result: Any, expr: Any, operator: Any) -> Any:
        """numba first tries each operand as a constant, and raises four errors to find that it is none."""
        signature, context = self.fndesc.calltypes[expr], self.context
        operands = [self._cast_var(*pair) for pair in zip((expr.lhs, expr.rhs), signature.args, strict=True)]
        emit = context.get_function(operator, signature)
        return context.cast(self.builder, emit(self.builder, operands), signature.return_type, result)

    def _places(self, index: Any) -> list[int | Any] | None:
        """Each part of an index, as a Python constant or a variable. None unless all are whole numbers."""
        kind = self.typeof(index.name)
        if isinstance(kind, types.Integer):
            return [getattr(kind, "literal_value", index)]
        if not isinstance(kind, types.BaseTuple) or not all(isinstance(k, types.Integer) for k in kind):
            return None
        made = self.func_ir.get_definition(index)
        if isinstance(made, ir.Const):
            return list(made.value)
        if getattr(made, "op", None) != "build_tuple":
            return None
        return [getattr(self.typeof(item.name), "literal_value", item) for item in made.items]

    def _point(self, array: Any, index: Any) -> tuple[Any, Any, int] | None:
        """The array, the address of ``array[index]`` and the axes used, or None to leave it to numba."""
        kind = self.typeof(array.name)
        plain = isinstance(kind, types.Array) and kind.layout == "C" and isinstance(kind.dtype, types.Number)
        if not plain or index is None or not (places := self._places(index)):
            return None
        builder, value, at = self.builder, self.loadvar(array.name), []
        for axis, place in enumerate(places):
            if isinstance(place, int):
                at.append(
                    builder.add(length(builder, value, axis), _WORD(place)) if place < 0 else _WORD(place)
                )
            else:
                at.append(self._cast_var(place, types.int64))
            if self.context.enable_boundscheck:
                cgutils.do_boundscheck(self.context, builder, at[-1], length(builder, value, axis), axis)
        return value, address(builder, kind, value, at), len(at)

    def lower_expr(self, result: Any, expr: Any) -> Any:
        builder = self.builder
        if (turn := ranges.lower(self, expr)) is not None:
            return turn
        if expr.op in ("getitem", "static_getitem") and (
            found := self._point(expr.value, expr.index if expr.op == "getitem" else expr.index_var)
        ):
            (array, item, used), kind = found, self.typeof(expr.value.name)
            if used == kind.ndim:
                return self.context.cast(builder, builder.load(item), kind.dtype, result)
            shape = [length(builder, array, axis) for axis in range(used, kind.ndim)]
            return new_array(self.context, builder, result, item, shape)
        called = getattr(self.typeof(expr.func.name), "typing_key", None) if expr.op == "call" else None
        if called is range and result == types.range_state64_type:
            return ranges.new(self, expr.args)
        if called in (min, max) and len(expr.args) > 1:
            return self._extreme("<" if called is min else ">", expr, result)
        if called is len and isinstance(self.typeof(expr.args[0].name), types.Array):
            size = length(builder, self.loadvar(expr.args[0].name), 0)
            return self.context.cast(builder, size, types.int64, result)
        return super().lower_expr(result, expr)

    def _extreme(self, beats: str, expr: Any, result: Any) -> Any:
        """As in Python, the first argument wins a tie, and also wins against NaN or as NaN."""
        builder, kind = self.builder, self.fndesc.calltypes[expr].return_type
        if isinstance(kind, types.Float):
            compare = builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if getattr(kind, "signed", False) else builder.icmp_unsigned
        best, *others = (self._cast_var(argument, kind) for argument in expr.args)
        for other in others:
            best = builder.select(compare(beats, other, best), other, best)
        return self.context.cast(builder, best, kind, result)

    def lower_inst(self, inst: Any) -> None:
        if isinstance(inst, ir.SetItem | ir.StaticSetItem):
            kind = self.typeof(inst.target.name)
            found = self._point(inst.target, inst.index if isinstance(inst, ir.SetItem) else inst.index_var)
            if found and found[2] == kind.ndim:
                self.builder.store(self._cast_var(inst.value, kind.dtype), found[1])
                return
        super().lower_inst(inst)


@register_pass(mutates_CFG=True, analysis_only=False)
class KernelLowering(NativeLowering):
    _name = "kernel_lowering"
    lowering_class = _Lower
