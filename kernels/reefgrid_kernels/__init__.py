"""Numba kernels: plain arrays in, plain arrays out. All are serial and release the GIL."""
