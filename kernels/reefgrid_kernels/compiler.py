"""numba, with the settings that every kernel shares and a cache that loads quickly."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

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


def dispatcher(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    compiled: Any = numba.njit(**_OPTIONS, **options)(function)
    if not options.get("forceinline"):
        # If no folder is writable, each process compiles for itself.
        with contextlib.suppress(RuntimeError):
            compiled._cache = _QuickCache(function)
    return compiled
