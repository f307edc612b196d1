"""The numba kernels. A file holds one part of the state and the functions that update it.

`jit`, `records` and `simd` are the tools; `density` and `classifier` are the row loops that call the rest.
"""
