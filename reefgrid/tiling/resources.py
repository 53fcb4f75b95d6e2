"""How many threads and how much memory a run may use."""

import contextlib
import os
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path

import psutil

from reefgrid.errors import InputError
from reefgrid.grid.units import parse_bytes

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Resources:
    workers: int
    memory: int


_current: ContextVar[Resources | None] = ContextVar("resources", default=None)


def _machine() -> Resources:
    limits = [psutil.virtual_memory().total]
    for path in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return Resources(cores or 1, max(min(limits) // 2, min(*limits, 10**9) * 3 // 4))


def current_resources() -> Resources:
    return _current.get() or _machine()


@contextlib.contextmanager
def resources(*, workers: int | None = None, memory: int | str | None = None) -> Iterator[None]:
    """Limit the work done inside a `with` block. Results do not depend on either limit.

    Parameters
    ----------
    workers
        Threads. The default is one for each core.
    memory
        Bytes, or a size such as "2GB". The default is half of the machine's or container's memory.
    """
    if workers is not None and workers < 1:
        raise InputError(f"`workers` must be at least 1, not {workers}.", "workers")
    outer = current_resources()
    limit = outer.memory if memory is None else parse_bytes(memory)
    token = _current.set(Resources(workers or outer.workers, limit))
    try:
        yield
    finally:
        _current.reset(token)
