"""The numba kernels. A file holds one part of the state and the functions that update it.

`density.loop` and `classifier.loop` are the two row loops. Only `monitor` and `engine` import from here.
"""
