"""The compiler settings that every kernel shares."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import numpy.typing as npt
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Array = npt.NDArray[Any]

# numpy's error model drops the zero-division checks, which would stop loops from vectorising.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
_SHARED_CODE = zlib.crc32(Path(__file__).with_name("elementary.py").read_bytes())


class _QuickCache(FunctionCache):
    """Loads machine code without first importing all of the compiler, which takes 0.3 s."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with contextlib.suppress(OSError):
            return getattr(self, "_load_overload", super().load_overload)(sig, target_context)

    def _index_key(self, sig: Any, codegen: Any) -> Any:
        return (*super()._index_key(sig, codegen), _SHARED_CODE)

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError):  # A full disk need not stop the run.
            super().save_overload(sig, data)


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile on first use, and keep the machine code on disk.

    The cache notices edits to the kernel's own file and to `elementary`, so kernels call no other.
    """
    compiled: Any = numba.njit(**_OPTIONS, **options)(function)
    # If no folder is writable, each process compiles for itself.
    with contextlib.suppress(RuntimeError):
        compiled._cache = _QuickCache(function)
    return compiled


def fused_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that may multiply and add in one instruction."""
    return kernel(function, fastmath={"contract"})


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A fused kernel that may also reorder its sums, so that they vectorise."""
    return kernel(function, fastmath={"contract", "reassoc", "nsz"})


def inline[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a helper into its callers, so that their loops still vectorise."""
    options |= {**_OPTIONS, "forceinline": True, "no_cpython_wrapper": True}
    compiled: Any = numba.njit(**options)(function)
    return compiled
