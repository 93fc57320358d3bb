"""The Numba back end, which compiles kernels to machine code and caches them on disk."""
