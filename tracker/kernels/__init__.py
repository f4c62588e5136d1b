"""Numba kernels. They do not validate their arguments: their callers do."""
