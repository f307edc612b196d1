"""Keeps a kernel's LLVM source short: printing, parsing, linking and optimising it take time in proportion.

numba packs each array into a struct and takes it apart again at every use, and most of the fields go unread.
"""

from typing import Any

from llvmlite import ir

# Instructions that do nothing but give a value.
_PURE = {"insertvalue", "extractvalue", "getelementptr", "load", "inttoptr", "mul", "icmp", "select"}


class Builder(ir.IRBuilder):
    """Hands back what was put into a struct, where llvmlite's would emit an instruction to read it."""

    def extract_value(self, agg: Any, idx: Any, name: str = "") -> Any:
        wanted = list(idx) if isinstance(idx, list | tuple) else [idx]
        while isinstance(agg, ir.InsertValue):
            given = list(agg.indices)
            if given == wanted:
                return agg.value
            if given == wanted[: len(given)]:
                agg, wanted = agg.value, wanted[len(given) :]
            elif wanted == given[: len(wanted)]:
                break  # Only a part of what is wanted was put in here.
            else:
                agg = agg.aggregate
        return super().extract_value(agg, wanted, name)


def drop_unused(function: ir.Function) -> None:
    """Remove the pure instructions whose values nothing needs."""
    instructions = [one for block in function.blocks for one in block.instructions]
    pending, needed = [one for one in instructions if one.opname not in _PURE], set()
    while pending:
        one = pending.pop()
        if isinstance(one, ir.Instruction) and id(one) not in needed:
            needed.add(id(one))
            pending += [value for value, _ in one.incomings] if isinstance(one, ir.PhiInstr) else one.operands
    for block in function.blocks:
        block.instructions[:] = [one for one in block.instructions if id(one) in needed]
