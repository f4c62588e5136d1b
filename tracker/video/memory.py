"""Releasing free heap memory to the operating system."""

import ctypes
import sys

_MALLOC_TRIM = getattr(ctypes.CDLL(None), "malloc_trim", None) if sys.platform == "linux" else None


def trim_heap() -> None:
    """Release a closed decoder's frame buffers, which glibc retains in per-thread arenas."""
    if _MALLOC_TRIM:
        _MALLOC_TRIM(0)
