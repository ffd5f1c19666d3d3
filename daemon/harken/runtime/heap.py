"""Tell glibc which blocks of memory to keep for reuse, and which to give back."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# From malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8
_SMALL_BYTES = 64 << 10
# Working buffers up to this size are reused from the heap; mapping each afresh would be slow.
_WORKING_BYTES = 16 << 20


def share_one_heap() -> None:
    """Call before starting threads. With a heap for each, what one frees is of no use to others."""
    if libc := _glibc():
        libc.mallopt(_M_ARENA_MAX, 1)


def reuse_working_buffers() -> None:
    """By default glibc often gives back a block's buffers, and must map each page again."""
    if libc := _glibc():
        libc.mallopt(_M_MMAP_THRESHOLD, _WORKING_BYTES)
        libc.mallopt(_M_TRIM_THRESHOLD, 2 * _WORKING_BYTES)


@contextmanager
def large_blocks_apart() -> Iterator[None]:
    """Within this, each large block has pages of its own, which are returned when it is freed.

    onnxruntime makes and drops several copies of the weights. In the heap they would leave holes as
    large as the weights, and later buffers would in time make every page of those resident.
    """
    if not (libc := _glibc()):
        yield
        return
    libc.mallopt(_M_MMAP_THRESHOLD, _SMALL_BYTES)
    try:
        yield
    finally:
        reuse_working_buffers()  # setting the threshold has ended glibc's own tuning
        libc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
