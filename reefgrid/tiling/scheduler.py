"""One pass over rasters: tile by tile, and through time within each tile, in bounded memory."""

import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from reefgrid.errors import InputError
from reefgrid.grid.units import format_bytes
from reefgrid.grid.window import Window
from reefgrid.tiling.buffers import recycling
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.plan import Build, Plan
from reefgrid.tiling.pool import Pool, Ticket
from reefgrid.tiling.progress import progress_bar
from reefgrid.tiling.resources import current_resources
from reefgrid.tiling.tasks import Task, in_time_order, peak_bytes
from reefgrid_kernels.jit import Array

# Python, the libraries and the compiled kernels.
_PROCESS_BYTES = 300_000_000
_MOST_IDLE_BYTES = 48_000_000
_MOST_KEPT_BYTES = 512_000_000
_AHEAD_BYTES_PER_WORKER = 64_000_000
_SMALLEST_TILE = 16 * 16
# A tiny tile may still draw on large pieces of a finer raster, which shrink with the share.
_SMALLEST_SHARE = 1 / 64


class Job(NamedTuple):
    """`build` is called for each tile of `window`, and its tasks' results are delivered."""

    layers: Sequence[Layer]
    window: Window
    build: Build


class _Budget(NamedTuple):
    """Bytes for a tile's own tasks, pieces kept for later tiles, running ahead and spares."""

    tile: int
    kept: int
    ahead: int
    idle: int

    @classmethod
    def split(cls, memory: int, workers: int) -> "_Budget":
        spare = max(memory - _PROCESS_BYTES, 0)
        kept = min(spare // 6, _MOST_KEPT_BYTES)
        ahead = min(spare // 4, workers * _AHEAD_BYTES_PER_WORKER)
        idle = min(spare // 16, _MOST_IDLE_BYTES)
        return cls(spare - kept - ahead - idle, kept, ahead, idle)


def run_jobs(jobs: Sequence[Job], title: str | None = None) -> Generator[Any, None, None]:
    """The results of the jobs' tasks, tile by tile and in time order within each tile."""
    limits = current_resources()
    budget = _Budget.split(limits.memory, limits.workers)
    plan = Plan(budget.kept)
    plan.focus((layer, job.window) for job in jobs for layer in job.layers)
    positions = itertools.count()

    def tickets(job: Job, window: Window) -> Iterator[list[Ticket]]:
        guide = next((layer for layer in job.layers if layer.chunking), job.layers[0])
        share = plan.share
        for tile in plan.tiles(guide, window):
            if plan.share < share:
                yield from tickets(job, tile)
                continue
            roots = job.build(plan, tile)
            plan.end_tile()
            ordered = in_time_order(roots)
            if (needed := peak_bytes(ordered)) > budget.tile:
                if tile.size <= _SMALLEST_TILE and plan.share <= _SMALLEST_SHARE:
                    raise _too_little_memory(limits.memory, needed)
                plan.share /= 2
                yield from tickets(job, tile)
                continue
            delivered = set(roots)
            progress = _work(job, tile) / max(len(ordered), 1)
            for task in ordered:
                task.queued = True
            yield [Ticket(next(positions), t, t.nbytes, progress, t in delivered) for t in ordered]

    stream = (each for job in jobs for each in tickets(job, job.window))
    with (
        progress_bar(title, sum(_work(job, job.window) for job in jobs)) as advance,
        recycling(budget.idle),
    ):
        pool = Pool(stream, limits.workers, budget.ahead, advance)
        yield from pool.results()


def iter_blocks(layer: Layer) -> Iterator[tuple[Window, Array, Array]]:
    """A whole layer as (window, steps, block). Blocks may be shared, so must not be changed."""

    def build(plan: Plan, tile: Window) -> list[Task]:
        series = plan.series(layer, tile, layer.steps)
        return [
            Task(_together, tile, steps, series.take(steps))
            for steps in plan.blocks(layer, tile, layer.steps)
        ]

    return run_jobs([Job([layer], layer.grid.window, build)])


def _together(*values: Any) -> tuple[Any, ...]:
    return values


def run_tasks(tasks: Iterable[Task]) -> Generator[Any, None, None]:
    """The results of tasks that have no inputs, in order."""
    limits = current_resources()
    stream = ([Ticket(position, task, task.nbytes, 0, True)] for position, task in enumerate(tasks))
    ahead = _Budget.split(limits.memory, limits.workers).ahead
    return Pool(stream, limits.workers, ahead, lambda amount: None).results()


def _work(job: Job, window: Window) -> int:
    return window.size * sum(layer.longest_series for layer in job.layers)


def _too_little_memory(memory: int, needed: int) -> InputError:
    enough = _PROCESS_BYTES + 2 * needed
    return InputError(
        f"Even the smallest tile does not fit in {format_bytes(memory)} of memory. Allow at least "
        f"{format_bytes(enough + 10**6)}, or store the inputs in smaller chunks.",
        "memory",
    )
