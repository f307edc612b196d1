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
    """That `count` entries from the address `item` on lie in the memory of `array`, of numba type `kind`.

    Axes are not checked one by one, because kernels run on from one row into the next on purpose. A view's
    memory is its own span, not that of the array it was cut from.
    """
    if not context.enable_boundscheck:
        return
    array = context.make_array(kind)(context, builder, array)
    zero, one = cgutils.intp_t(0), cgutils.intp_t(1)
    # In bytes from the array's first entry. A stride may be negative.
    low, high = zero, array.itemsize
    for axis in range(kind.ndim):
        length, stride = (builder.extract_value(field, axis) for field in (array.shape, array.strides))
        reach = builder.mul(builder.sub(length, one), stride)
        backwards = builder.icmp_signed("<", reach, zero)
        low = builder.add(low, builder.select(backwards, reach, zero))
        high = builder.add(high, builder.select(backwards, zero, reach))
    start = builder.sub(*(builder.ptrtoint(address, cgutils.intp_t) for address in (item, array.data)))
    end = builder.add(start, builder.mul(array.itemsize, cgutils.intp_t(count)))
    inside = builder.and_(builder.icmp_signed("<=", low, start), builder.icmp_signed("<=", end, high))
    _require(context, builder, builder.and_(inside, builder.icmp_signed(">", array.nitems, zero)))


def check_not_negative(context: Any, builder: Any, index: Any) -> None:
    """For masked loads and stores, whose mask guards only the array's end."""
    if context.enable_boundscheck:
        _require(context, builder, builder.icmp_signed(">=", index, index.type(0)))
