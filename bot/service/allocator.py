"""Has the C library give large blocks of memory back to the system when they are freed."""

import contextlib

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.
_LARGE_BYTES = 2 * 2**20


def return_large_blocks() -> None:
    """Left alone, glibc learns to keep blocks of up to 32 MB, in a pool for each thread."""
    import ctypes

    with contextlib.suppress(AttributeError):  # Other libraries have no such call, and no need.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, _LARGE_BYTES)
        mallopt(_M_TRIM_THRESHOLD, 2 * _LARGE_BYTES)
