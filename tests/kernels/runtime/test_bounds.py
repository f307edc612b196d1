"""NUMBA_BOUNDSCHECK=1 catches what it should. `check_bounds.py` then applies it to the real kernels."""

PRELUDE = """
import numpy as np
from bayes_rrnade.kernels.runtime import piles, simd
from bayes_rrnade.kernels.runtime.jit import entry, kernel

def allowed(marked, *arrays):
    '''The indices, of some around the arrays, at which the entry raises nothing.'''
    found = []
    for i in range(-20, 40):
        try:
            marked()(*arrays, i)
            found.append(i)
        except IndexError:
            pass
    return found

def span(first, last):
    return list(range(first, last + 1))

def inner(*shape, dtype=float):
    '''With room on both sides, so that an access that is not caught harms nothing.'''
    return np.zeros((81, *shape), dtype)[40]

@kernel
def item(x, i):
    return x[i]

@entry("float64(float64[::1], int64)")
def scalar(x, i):
    return item(x, i)
"""


def test_checked_and_unchecked_code_are_cached_apart(python):
    code = PRELUDE + "print(len(allowed(scalar, inner(10))), bool(scalar().stats.cache_hits))"
    assert python(code).stdout == "60 False\n"
    assert python(code, NUMBA_BOUNDSCHECK="1").stdout == "10 False\n"
    assert python(code, NUMBA_BOUNDSCHECK="1").stdout == "10 True\n"
    assert python(code).stdout == "60 True\n"


def test_every_lane_must_lie_inside_the_array(python):
    code = """
@entry("float64(float64[:, ::1], int64)")
def load(x, i):
    return simd.total(simd.load(x, 0, i))

@entry("void(float64[::1], int64)")
def store(x, i):
    simd.store(1.0, x, i)

@entry("void(float64[::1], int64)")
def masked(x, i):
    simd.put(simd.take(x, i), x, i)

@entry("float64(int16[::1], int16[:, :, :, ::1], int64)")
def boxes(query, table, i):
    return simd.total(piles.as_singles(piles.gaps_to_boxes(query, query, table, i)))

assert allowed(scalar, inner(10)) == span(0, 9)  # Only a constant counts from the end.
assert allowed(load, inner(2, 10)) == span(0, 12)  # On into the second row.
assert allowed(load, inner(2, 10)[:0]) == []
assert allowed(store, inner(10)) == span(0, 2)
assert allowed(store, inner(7)) == []
assert allowed(masked, inner(3)) == span(0, 39)
query, table = inner(6, dtype=np.int16), inner(3, 2, 32, 2, dtype=np.int16)
assert allowed(boxes, query, table) == span(0, 2)
assert allowed(boxes, query[:5], table) == span(0, 1)
assert allowed(boxes, query, inner(3, 1, 32, 2, dtype=np.int16)) == span(0, 1)  # The last has no upper ends.
"""
    python(PRELUDE + code, NUMBA_BOUNDSCHECK="1")
