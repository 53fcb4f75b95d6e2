"""Declaring kernels. numba takes a third of a second to import, so it waits until one is called."""

import functools
import threading
from collections.abc import Callable
from typing import Any, cast

import numpy.typing as npt

Array = npt.NDArray[Any]

_preparing = threading.RLock()


class _Kernel:
    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._options = function, options
        self._dispatcher: Any = None

    def _prepared(self) -> Any:
        from reefgrid_kernels.compiler import dispatcher

        with _preparing:
            if self._dispatcher is None:
                self._dispatcher = dispatcher(self._function, self._options)
        return self._dispatcher

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return (self._dispatcher or self._prepared())(*args, **kwargs)

    @property
    def _numba_type_(self) -> Any:
        """By which other kernels call it."""
        return self._prepared()._numba_type_

    def __reduce__(self) -> str:
        return self._function.__qualname__


def kernel[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile on first use, and keep the machine code on disk.

    The cache notices edits to the kernel's own file and to `elementary`, so kernels call no other.
    """
    return cast(Function, _Kernel(function, options))


def fused_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A kernel that may multiply and add in one instruction."""
    return kernel(function, fastmath={"contract"})


def summing_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A fused kernel that may also reorder its sums, so that they vectorise."""
    return kernel(function, fastmath={"contract", "reassoc", "nsz"})


def inline[Function: Callable[..., Any]](function: Function, **options: Any) -> Function:
    """Compile a helper into its callers, so that their loops still vectorise."""
    return kernel(function, **options, forceinline=True, no_cpython_wrapper=True)
