"""What kernels are written with: the compiler's decorators, records, vectors, and small numerical tools."""
