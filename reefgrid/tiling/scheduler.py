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
_TILES_JUDGED = 4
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
    budget, positions = _Budget.split(limits.memory, limits.workers), itertools.count()

    def tickets(tile: _Tile) -> list[Ticket]:
        delivered, progress = set(tile.roots), tile.work / max(len(tile.tasks), 1)
        return [Ticket(next(positions), x, x.nbytes, progress, x in delivered) for x in tile.tasks]

    stream = map(tickets, _plan_tiles(jobs, budget, limits.memory))
    total = sum(_work(job, job.window) for job in jobs)
    with progress_bar(title, total) as advance, recycling(budget.idle):
        yield from Pool(stream, limits.workers, budget.ahead, advance).results()


def expected_memory(jobs: Sequence[Job]) -> int:
    """The bytes that running the jobs should need, judged by each one's first tiles."""
    limits = current_resources()
    budget, largest = _Budget.split(limits.memory, limits.workers), 0
    for job in jobs:
        for tile in itertools.islice(_plan_tiles([job], budget, limits.memory), _TILES_JUDGED):
            ahead = min(
                sum(task.nbytes for task in tile.tasks) * limits.workers, budget.ahead + budget.idle
            )
            largest = max(largest, tile.peak + ahead)
    return _PROCESS_BYTES + largest


class _Tile(NamedTuple):
    roots: list[Task]
    tasks: list[Task]
    peak: int
    work: int


def _plan_tiles(jobs: Sequence[Job], budget: _Budget, memory: int) -> Iterator[_Tile]:
    """Each tile's tasks in order, halving the tiles until they fit."""
    plan = Plan(budget.kept)
    plan.focus((layer, job.window) for job in jobs for layer in job.layers)
    for job in jobs:
        guide = next((layer for layer in job.layers if layer.chunking), job.layers[0])
        # Each entry is the tiles left of some window, and the share at which they were cut.
        pending = [(plan.tiles(guide, job.window), plan.share)]
        while pending:
            tiles, share = pending[-1]
            if (tile := next(tiles, None)) is None:
                pending.pop()
                continue
            if share == plan.share:
                roots = job.build(plan, tile)
                plan.end_tile()
                tasks = in_time_order(roots)
                if (peak := peak_bytes(tasks)) <= budget.tile:
                    for task in tasks:
                        task.queued = True
                    yield _Tile(roots, tasks, peak, _work(job, tile))
                    continue
                if tile.size <= _SMALLEST_TILE and plan.share <= _SMALLEST_SHARE:
                    raise _too_little_memory(memory, peak)
                plan.share /= 2
            pending.append((plan.tiles(guide, tile), plan.share))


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
