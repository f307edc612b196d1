"""Entries under threads, and under numba's settings."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numba
from numba.core.compiler_lock import global_compiler_lock

from bayes_rrnade.kernels.runtime import jit
from bayes_rrnade.kernels.runtime.jit import entry, kernel, unchecked


@kernel
def double(n):
    return 2 * n


def twice(n):
    return double(n)


def four_times(n):
    return double(double(n))


def test_threads_that_ask_at_once_share_one_compilation(folder):
    for compilations in (1, 0):  # Into an empty cache, then from it.
        entries = [entry("int64(int64)")(function) for function in (twice, four_times)] * 4
        barrier = Barrier(len(entries))

        def ask(marked, barrier=barrier):
            barrier.wait()
            return marked(), unchecked(marked)(1)

        with ThreadPoolExecutor(len(entries)) as pool:
            dispatchers, answers = zip(*pool.map(ask, entries), strict=True)
        assert answers == (2, 4) * 4
        assert [one.stats.cache_misses.total() for one in set(dispatchers)] == [compilations] * 2


def test_a_loaded_entry_does_not_wait_for_the_compiler(folder):
    marked = entry("int64(int64)")(twice)
    marked()
    with ThreadPoolExecutor() as pool, global_compiler_lock:
        assert pool.submit(lambda: unchecked(marked)(1)).result(timeout=60) == 2


def test_kernels_compile_when_the_jit_is_disabled_and_the_user_s_code_does_not(python):
    code = """
import inspect, numba, numpy as np
from bayes_rrnade.kernels.runtime import numerics, simd
from bayes_rrnade.kernels.runtime.jit import entry, unchecked

@entry("float64(float64[::1])")
def clamped_sum(x):
    return numerics.clamp(simd.total(simd.load(x, 0)), 5.0)

before = numba.njit(lambda: 0)
print(unchecked(clamped_sum)(np.ones(8)), bool(clamped_sum().stats.cache_hits))
assert inspect.isfunction(before) and inspect.isfunction(numba.njit(lambda: 0))
assert numba.config.DISABLE_JIT == 1
"""
    assert [python(code, NUMBA_DISABLE_JIT="1").stdout for _ in range(2)] == ["5.0 False\n", "5.0 True\n"]


def test_the_jit_stays_disabled_for_other_threads_while_kernels_compile(monkeypatch):
    numba.config.reload_config()
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    with ThreadPoolExecutor() as pool, jit._jit_enabled():
        assert numba.njit(twice) is not twice
        assert pool.submit(numba.njit, twice).result() is twice
