"""One pass over rasters: tile by tile, and through time within each tile, in bounded memory."""

import importlib
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from reefgrid.garbage import collection_paused
from reefgrid.grid.window import Window
from reefgrid.tiling import blocks
from reefgrid.tiling.budget import Budget, Job, Part, Tile, new_plan, plan_tiles
from reefgrid.tiling.buffers import limit_heaps, recycling
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.pool import Pool, Ticket
from reefgrid.tiling.progress import progress_bar
from reefgrid.tiling.resources import current_resources
from reefgrid.tiling.tasks import Ref, Task
from reefgrid_kernels.jit import Array

Results = Generator[Any]
_TILES_JUDGED = 4


def run_jobs(jobs: Sequence[Job], title: str | None = None, reserved: int = 0) -> Results:
    """The results of the jobs' tasks, tile by tile and in time order within each tile.

    `reserved` is the memory that the caller will need for them.
    """
    with collection_paused():  # Before the budget, which starts from what the process holds.
        importlib.import_module("reefgrid_kernels.compiler")
    limits = current_resources()
    with progress_bar(title, sum(job.work(job.window) for job in jobs)) as advance:
        if (client := limits.cluster) is not None:
            from reefgrid.tiling.cluster import run_on_cluster

            yield from run_on_cluster(client, jobs, Budget.of(limits, reserved), advance)
            return
        budget = Budget.of(limits, reserved)
        # Only the stream holds the plan, so its kept pieces go when the last tile is planned.
        tiles = plan_tiles(new_plan(jobs), [(job, job.window) for job in jobs], budget)
        yield from run_tiles(tiles, budget, advance)


def run_tiles(tiles: Iterator[Tile], budget: Budget, advance: Callable[[float], None]) -> Results:
    positions = itertools.count()

    def tickets(tile: Tile) -> list[Ticket]:
        delivered, progress = set(tile.roots), tile.work / max(len(tile.tasks), 1)
        return [
            Ticket(next(positions), x, x.nbytes, x.scratch, progress, x in delivered)
            for x in tile.tasks
        ]

    if budget.limits.whole_process:
        limit_heaps(budget.tile)
    with recycling(budget.idle):
        yield from Pool(
            map(tickets, tiles), budget.limits.workers, budget.ahead, budget.scratch, advance
        ).results()


def run_tasks(tasks: Iterable[Task]) -> Results:
    """The results of tasks that have no inputs, in order, from this process's threads."""
    tiles = (Tile([task], [task], 0, 0) for task in tasks)
    budget = Budget.of(current_resources())
    return run_tiles(tiles, budget._replace(idle=0), lambda amount: None)


def expected_memory(jobs: Sequence[Job], reserved: int) -> int:
    """The bytes that running the jobs should need, judged by each one's first tiles."""
    budget, largest = Budget.of(current_resources(), reserved), 0
    for job in jobs:
        tiles = plan_tiles(new_plan([job]), [(job, job.window)], budget)
        for tile in itertools.islice(tiles, _TILES_JUDGED):
            everything = sum(task.nbytes for task in tile.tasks) * budget.limits.workers
            largest = max(largest, tile.peak + min(everything, budget.ahead + budget.idle))
    return budget.committed + largest


def tile_blocks(plan: Plan, layer: Layer, tile: Window, part: Part) -> list[tuple[Array, Ref]]:
    """A part of a layer's steps, in blocks."""
    steps = np.array_split(layer.steps, part.count)[part.number]
    if not steps.size:
        return []
    series = plan.series(layer, tile, steps)
    return [(block, series.take(block)) for block in plan.blocks(layer, tile, steps)]


def map_blocks(
    function: Callable[..., Any], layers: Sequence[Layer], title: str, copies: float
) -> Results:
    """The results of `function(window, steps, *blocks)` over layers that are static or in step.

    It takes the memory of `copies` of the blocks. With just one, its results must be small.
    """
    longest = max(layers, key=lambda layer: layer.steps.size)

    def build(plan: Plan, tile: Window, part: Part) -> list[Task]:
        sources = [(layer, plan.series(layer, tile, layer.steps)) for layer in layers]
        tasks = []
        for block in plan.blocks(longest, tile, longest.steps):
            refs = [series.take(block if x.times else x.steps) for x, series in sources]
            nbytes = blocks.block_bytes(block.size, tile)
            tasks.append(Task(function, tile, block, *refs, nbytes=nbytes if copies > 1 else 0))
            tasks[-1].scratch = int(copies * len(layers) * nbytes)
        return tasks

    return run_jobs([Job(layers, longest.grid.window, build)], title)


def iter_blocks(layer: Layer) -> Iterator[tuple[Window, Array, Array]]:
    """A whole layer as (window, steps, block). Blocks may be shared, so must not be changed."""

    def build(plan: Plan, tile: Window, part: Part) -> list[Task]:
        return [Task(_together, tile, *block) for block in tile_blocks(plan, layer, tile, part)]

    return run_jobs([Job([layer], layer.grid.window, build, 4 * layer.steps.size)])


def _together(*values: Any) -> tuple[Any, ...]:
    return values
