"""Bounds checks for vector loads and stores, which numba's own checks do not see.

Under NUMBA_BOUNDSCHECK=1 these emit code that raises IndexError. Otherwise they emit nothing.
"""

from typing import Any

from numba.core import cgutils


def _require(context: Any, builder: Any, holds: Any) -> None:
    """Raise from the kernel unless the LLVM boolean `holds`. Call this only if checks are on."""
    with cgutils.if_unlikely(builder, builder.not_(holds)):
        message = f"vector is out of bounds in {context.fndesc.modname}.{context.fndesc.qualname}"
        context.call_conv.return_user_exc(builder, IndexError, (message,))


def check_inside(context: Any, builder: Any, kind: Any, array: Any, item: Any, count: int) -> None:
    """That `count` entries from the address `item` on lie in a contiguous `array`, of numba type `kind`.

    Axes are not checked one by one, because kernels run on from one row into the next on purpose. A view's
    memory is its own span, not that of the array it was cut from.
    """
    if not context.enable_boundscheck:
        return
    array = context.make_array(kind)(context, builder, array)
    start = builder.sub(*(builder.ptrtoint(address, cgutils.intp_t) for address in (item, array.data)))
    end = builder.add(start, builder.mul(array.itemsize, cgutils.intp_t(count)))
    _require(context, builder, builder.icmp_signed(">=", start, cgutils.intp_t(0)))
    _require(context, builder, builder.icmp_signed("<=", end, builder.mul(array.itemsize, array.nitems)))


def check_not_negative(context: Any, builder: Any, index: Any) -> None:
    """For masked loads and stores, whose mask guards only the array's end."""
    if context.enable_boundscheck:
        _require(context, builder, builder.icmp_signed(">=", index, index.type(0)))
