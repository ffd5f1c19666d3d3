"""Keep glibc's heap compact while a large graph is opened."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# From malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_SMALL_BYTES = 64 << 10
# Working buffers up to this size are reused from the heap; mapping each afresh would be slow.
_WORKING_BYTES = 16 << 20


@contextmanager
def large_blocks_apart() -> Iterator[None]:
    """Within this, each large block has pages of its own, which are returned when it is freed.

    onnxruntime makes and drops several copies of the weights. In the heap they would leave holes as
    large as the weights, which later buffers wander through until all of it is resident.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, _SMALL_BYTES)
    try:
        yield
    finally:
        # Setting the threshold ends glibc's own tuning, so give it the values that would reach.
        libc.mallopt(_M_MMAP_THRESHOLD, _WORKING_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _WORKING_BYTES)
        libc.malloc_trim(0)
