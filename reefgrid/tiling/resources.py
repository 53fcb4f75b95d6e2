"""Where a run's work is done, and with how many threads and how much memory."""

import contextlib
import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import psutil

from reefgrid.errors import InputError, needs_extra
from reefgrid.grid.units import parse_bytes

_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# Python, the libraries and the compiled kernels.
LIBRARY_BYTES = 300_000_000
# What the libraries go on to take once work starts.
_STARTING_BYTES = 60_000_000


@dataclass(frozen=True)
class Resources:
    """If `whole_process`, `memory` also covers all that the process holds already."""

    workers: int
    memory: int
    whole_process: bool = False
    # A distributed.Client; or None for whichever is active, or False for none.
    client: Any = None

    @property
    def committed(self) -> int:
        """How much of `memory` is not free for rasters."""
        held = psutil.Process().memory_info().rss + _STARTING_BYTES if self.whole_process else 0
        return max(held, LIBRARY_BYTES)

    @property
    def cluster(self) -> Any:
        if self.client is None and "distributed" in sys.modules:
            with contextlib.suppress(ValueError):
                return sys.modules["distributed"].default_client()
        return self.client or None


_current: ContextVar[Resources | None] = ContextVar("resources", default=None)


def _container_limits() -> Iterator[int]:
    """Those of this process's control groups and their parents, as SLURM and Docker set them."""
    try:
        groups = [line.split(":", 2)[2] for line in _OWN_CGROUPS.read_text().splitlines()]
    except OSError:
        return
    for group in {each for path in map(Path, groups) for each in (path, *path.parents)}:
        for hierarchy, name in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
            with contextlib.suppress(OSError, ValueError):
                yield int((_CGROUPS / hierarchy / group.relative_to("/") / name).read_text())


def _machine() -> Resources:
    total = min(psutil.virtual_memory().total, *_container_limits(), sys.maxsize)
    return Resources(os.process_cpu_count() or 1, max(total // 2, min(total, 10**9) * 9 // 10))


def current_resources() -> Resources:
    return _current.get() or _machine()


@contextlib.contextmanager
def using(**changes: Any) -> Iterator[None]:
    token = _current.set(replace(current_resources(), **changes))
    try:
        yield
    finally:
        _current.reset(token)


@contextlib.contextmanager
def resources(
    *, workers: int | None = None, memory: int | str | None = None, scheduler: str | None = None
) -> Iterator[None]:
    """Say how the work inside a `with` block is done. Results do not depend on any of this.

    Parameters
    ----------
    workers
        Threads. The default is one for each core.
    memory
        Bytes, or a size such as "2GB", besides what your own program holds. The default is half of
        the machine's or container's memory.
    scheduler
        The address of a dask.distributed scheduler. The default is the active Client, if any.
    """
    if workers is not None and workers < 1:
        raise InputError(f"`workers` must be at least 1, not {workers}.", "workers")
    changes: dict[str, Any] = {} if workers is None else {"workers": workers}
    changes |= {} if memory is None else {"memory": parse_bytes(memory)}
    with contextlib.ExitStack() as stack:
        if scheduler is not None:
            changes["client"] = stack.enter_context(_connect(scheduler))
        with using(**changes):
            yield


def _connect(address: str) -> Any:
    with needs_extra("cluster", "A `scheduler`"):
        import distributed

    try:
        return distributed.Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        message = f"Cannot reach a dask scheduler at {address} ({error})."
        raise InputError(f"{message} Give the address that it printed.", "scheduler") from None
