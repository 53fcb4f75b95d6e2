"""Running jobs on dask.distributed.

A dask task is a few neighbouring tiles, which the worker plans and runs as one thread would here.
So blocks never cross the network, and a lost worker costs only the tiles that it held.
"""

import itertools
import math
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle
import distributed

from reefgrid.errors import InputError, ReefgridError
from reefgrid.grid.units import format_bytes
from reefgrid.grid.window import Window
from reefgrid.tiling.budget import Budget, Job, Part, new_plan, plan_tiles
from reefgrid.tiling.resources import LIBRARY_BYTES, Resources, using
from reefgrid.tiling.scheduler import Results, run_tiles

_MOST_RESULT_BYTES = 512_000_000
_MOST_TILES_TOGETHER = 8
# dask pauses a worker a little above this share of its limit.
_WORKER_SHARE = 0.7


@dataclass(frozen=True)
class _Unit:
    job: int
    tiles: list[Window]
    part: Part


class _Shipment(distributed.WorkerPlugin):
    """The pickled jobs, models and all. dask gives a plugin once to each worker, new ones too."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def setup(self, worker: Any) -> None:
        self._lock, self._threads = threading.Lock(), threading.local()
        self._jobs: Sequence[Job] | None = None

    def run(self, unit: _Unit, memory: int) -> list[Any]:
        with self._lock:
            jobs = self._jobs = self._jobs or cloudpickle.loads(self._content)
        worker = distributed.get_worker()
        if limit := worker.memory_manager.memory_limit:
            memory = int(limit * _WORKER_SHARE)
        memory = LIBRARY_BYTES + (memory - LIBRARY_BYTES) // worker.state.nthreads
        job = jobs[unit.job]
        held = job.result_bytes * sum(tile.size for tile in unit.tiles) // unit.part.count
        budget = Budget.of(Resources(1, memory), held)
        # The plan outlives the unit, so that later units reuse its pieces, unless this one fails.
        plan = vars(self._threads).pop("plan", None) or new_plan(jobs)
        with using(client=False):
            tiles = plan_tiles(plan, [(job, tile) for tile in unit.tiles], budget, unit.part)
            try:
                results = list(run_tiles(tiles, budget, lambda amount: None))
            except InputError as error:
                if error.argument != "memory" or not limit:
                    raise
                size = f"{format_bytes(limit)} and {worker.state.nthreads} thread(s)"
                message = f"A dask worker with {size} cannot hold even the smallest tile."
                remedy = "Give workers more memory or fewer threads."
                raise InputError(f"{message} {remedy}", "scheduler") from None
        self._threads.plan = plan
        return results


def _run_unit(name: str, unit: _Unit, memory: int) -> list[Any]:
    shipment: Any = distributed.get_worker().plugins[name]
    return list(shipment.run(unit, memory))


def _units(jobs: Sequence[Job], threads: int, most_bytes: int) -> Iterator[_Unit]:
    plan = new_plan(jobs)
    for number, job in enumerate(jobs):
        tiles = list(job.tiles(plan, job.window))
        tile_bytes = max(job.result_bytes * max(tile.size for tile in tiles), 1)
        together = max(
            min(len(tiles) // (4 * threads), most_bytes // tile_bytes, _MOST_TILES_TOGETHER), 1
        )
        parts = math.ceil(tile_bytes / most_bytes)
        for start, part in itertools.product(range(0, len(tiles), together), range(parts)):
            yield _Unit(number, tiles[start : start + together], Part(part, parts))


def run_on_cluster(
    client: Any, jobs: Sequence[Job], budget: Budget, advance: Callable[[float], None]
) -> Results:
    """As `run_jobs`. Results wait on the workers, and are fetched one unit at a time, in order."""
    workers = client.scheduler_info(n_workers=-1)["workers"].values()
    threads = max(sum(worker["nthreads"] for worker in workers), 1)
    # A thread's results, finished and in the making, take up to a third of its memory.
    shares = [
        x["memory_limit"] * _WORKER_SHARE - LIBRARY_BYTES for x in workers if x["memory_limit"]
    ]
    per_thread = min(shares, default=math.inf) / max((x["nthreads"] for x in workers), default=1)
    most_bytes = int(max(min(_MOST_RESULT_BYTES, budget.tile / 3, per_thread / 6), 1e6))
    name = f"reefgrid-tiles-{uuid.uuid4().hex}"
    client.register_plugin(_Shipment(cloudpickle.dumps(list(jobs))), name=name)
    units, waiting = enumerate(_units(jobs, threads, most_bytes)), deque[tuple[_Unit, Any]]()
    try:
        while True:
            # A cluster that scales up on demand has more threads as time goes on.
            threads = max(sum(client.nthreads().values()), 1)
            for index, unit in itertools.islice(units, max(2 * threads + 1 - len(waiting), 0)):
                arguments = name, unit, budget.limits.memory
                future = client.submit(
                    _run_unit, *arguments, key=f"{name}-{index}", priority=-index
                )
                waiting.append((unit, future))
            if not waiting:
                return
            unit, future = waiting.popleft()
            yield from future.result()
            advance(sum(map(jobs[unit.job].work, unit.tiles)) / unit.part.count)
    except distributed.KilledWorker as error:
        raise ReefgridError(
            f"Workers keep dying on the same tiles. Give them more memory. {error}"
        ) from None
    finally:
        client.cancel([future for _, future in waiting])
        client.unregister_worker_plugin(name)
