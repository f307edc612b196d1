"""What kernels are written with. Nothing here knows about a model.

- `jit`: the decorators. `cache` keeps what they compile, under a hash from `sources`.
- `pipeline`, `lowering`, `ranges` and `building`: numba's compiler, cut down to what kernels need.
- `records`: the state, handed to kernels as one pointer.
- `vectors`: the processor's vectors as numba types, checked by `bounds`. `simd` and `piles` build on it.
- `numerics`: small numerical tools. `subnormals`: rounding the tiniest results to zero.
- `stages`: the flags that tell a row loop what to do.

A function that takes a `builder` runs while a kernel is compiled, and emits LLVM instructions into it. An
`intrinsic` is given its arguments' numba types, and returns its signature and such a function. Kernels call
either without the first argument.
"""
