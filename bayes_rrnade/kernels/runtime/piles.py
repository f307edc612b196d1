"""`Piles`: 32 numbers that kernels treat as one, one for each of the memory's piles, or for each of 32 draws.

The classifier's memory deals its slots out to 32 piles in turn, and a search keeps the nearest of each, so
that one pass over the memory needs no sorting. The numbers are float32, or int32 during that search.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from .bounds import check_inside
from .vectors import (
    INDEX,
    VectorType,
    call_llvm,
    convert,
    indices,
    loader,
    pointer,
    primitive,
    repeat,
    shuffle,
    suffix,
)

PILES = 32  # As float32 they fill two registers of AVX-512, or four of AVX2.
Piles = Any  # For annotations: the values exist only inside kernels.

_SINGLES, _WORDS = VectorType(types.float32, PILES), VectorType(types.int32, PILES)

load_piles, load_sums = loader(_SINGLES), loader(_WORDS)


@primitive(1, _SINGLES)
def as_singles(builder: Any, x: Any) -> Any:
    """Piles of int32 as float32."""
    return convert(builder, x, ir.FloatType())


@intrinsic
def pile_numbers(typing: Any) -> Any:
    """0, 1, …, 31."""
    return _WORDS(), lambda *_: indices(range(PILES))


def _weighted(gap: Callable[..., Any], tables: int) -> Any:
    """``f(query, weight, table, *index)``: Σ weight·gap over a pair of columns, one instruction on x86.

    ``table[index]`` is [tables, 32, 2]. `query` and `weight` hold all columns, and the last index picks their
    pair. All are int16, and a gap must fit that too.
    """

    def typed(typing: Any, query: Any, weight: Any, table: Any, *index: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            start = pointer(context, builder, signature.args[2:], args[2:], 2 * PILES, tables)
            loaded = [builder.load(builder.gep(start, [INDEX(i)]), align=2) for i in range(tables)]
            pair = builder.extract_value(args[3], len(index) - 1)

            def for_each_pile(i: int) -> Any:
                """The pair of columns of argument i, read as one int32 and repeated."""
                array = context.make_array(signature.args[i])(context, builder, args[i])
                both = builder.gep(builder.bitcast(array.data, INDEX.as_pointer()), [pair])
                check_inside(context, builder, signature.args[i], args[i], both, 2)
                return builder.bitcast(repeat(builder, builder.load(both, align=2), PILES), loaded[0].type)

            gaps, wide = gap(builder, for_each_pile(0), *loaded), ir.VectorType(INDEX, 2 * PILES)
            products = builder.mul(builder.sext(gaps, wide), builder.sext(for_each_pile(1), wide))
            return builder.add(*(shuffle(builder, products, range(odd, 2 * PILES, 2)) for odd in (0, 1)))

        return _WORDS(query, weight, table, types.StarArgTuple.from_types(index)), lower

    return intrinsic(typed)


def _to_points(builder: Any, query: Any, points: Any) -> Any:
    """|points - query|."""
    return call_llvm(
        builder, f"abs.{suffix(query.type)}", query.type, builder.sub(points, query), ir.IntType(1)(0)
    )


def _to_ranges(builder: Any, query: Any, low: Any, high: Any) -> Any:
    """How far `query` lies outside [low, high]: no point in the range is nearer."""

    def larger(a: Any, b: Any) -> Any:
        return call_llvm(builder, f"smax.{suffix(a.type)}", a.type, a, b)

    return larger(larger(builder.sub(low, query), builder.sub(query, high)), query.type(None))


gaps_to_rows, gaps_to_boxes = _weighted(_to_points, 1), _weighted(_to_ranges, 2)
