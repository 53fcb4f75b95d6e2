"""Reusing large arrays during a run.

Tasks allocate the same few sizes over and over. Left to malloc, each is fetched from the system
and zeroed again, and each thread's heap keeps its own idle spares.
"""

import contextlib
import ctypes
import math
import platform
import weakref
from collections import deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from reefgrid_kernels.jit import Array

_SMALLEST_BYTES = 2**20
_M_ARENA_MAX, _BYTES_PER_HEAP = -8, 500_000_000

# Deque operations are atomic, and a lock could deadlock in a finaliser.
_idle: deque[Array] = deque()
# How many idle bytes each run in progress allows.
_runs: deque[int] = deque()


@contextlib.contextmanager
def recycling(idle_bytes: int) -> Iterator[None]:
    _runs.append(idle_bytes)
    try:
        yield
    finally:
        _runs.remove(idle_bytes)
        _idle.clear()


def limit_heaps(spare_bytes: int) -> None:
    """glibc gives each thread a heap that keeps what it frees. Under a tight limit, share."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, max(spare_bytes // _BYTES_PER_HEAP, 1))


def allocate(shape: tuple[int, ...], dtype: Any = np.float32) -> Array:
    """As np.empty. The memory is used again once the array and all its views are gone."""
    nbytes = math.prod(shape) * np.dtype(dtype).itemsize
    if nbytes < _SMALLEST_BYTES or not _runs:
        return np.empty(shape, dtype)
    buffer = _take(nbytes)
    # Through a memoryview, so that every view has `owner` as its base rather than `buffer`.
    owner = np.frombuffer(buffer.data, dtype)
    weakref.finalize(owner, _give_back, buffer).atexit = False
    return owner.reshape(shape)


def _take(nbytes: int) -> Array:
    with contextlib.suppress(IndexError):
        for _ in range(len(_idle)):
            if (buffer := _idle.pop()).nbytes == nbytes:
                return buffer
            _idle.appendleft(buffer)
    return np.empty(nbytes, np.uint8)


def _give_back(buffer: Array) -> None:
    with contextlib.suppress(IndexError):
        allowed = _runs[0]
        _idle.append(buffer)
        while sum(each.nbytes for each in _idle.copy()) > allowed:
            _idle.popleft()
