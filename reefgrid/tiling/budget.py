"""Cutting jobs into tiles that fit in memory."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from reefgrid.errors import InputError
from reefgrid.grid.units import format_bytes
from reefgrid.grid.window import Window
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.resources import Resources, current_resources
from reefgrid.tiling.tasks import Task, in_time_order, peak_bytes

_MOST_IDLE_BYTES = 48_000_000
_MOST_KEPT_BYTES = 384_000_000
_AHEAD_BYTES_PER_WORKER = 56_000_000
# GDAL and PROJ keep state for each thread.
_THREAD_BYTES = 5_000_000
# malloc does not hand back all that is freed.
_USABLE_SHARE = 0.9
_SMALLEST_TILE = 16 * 16
# A tiny tile may still draw on large pieces of a finer raster, which shrink with the share.
_SMALLEST_SHARE = 1 / 64


class Part(NamedTuple):
    """One of `count` equal spans of time."""

    number: int = 0
    count: int = 1  # type: ignore[assignment]


class Job(NamedTuple):
    """`build` is called for each tile of `window`, and its tasks' results are delivered.

    They hold at most `result_bytes` for each cell. If that is not 0, `build` must honour its part.
    """

    layers: Sequence[Layer]
    window: Window
    build: Callable[[Plan, Window, Part], list[Task]]
    result_bytes: int = 0

    def work(self, window: Window) -> int:
        return window.size * sum(layer.longest_series for layer in self.layers)

    def tiles(self, plan: Plan, window: Window) -> Iterator[Window]:
        guide = next((layer for layer in self.layers if layer.chunking), self.layers[0])
        return plan.tiles(guide, window)


class Budget(NamedTuple):
    """Shares of memory, in bytes.

    `tile` holds a tile's tasks run one by one, and the pieces kept for later tiles. `ahead` and
    `scratch` let other tasks run beside them, and `idle` holds spare buffers.
    """

    limits: Resources
    committed: int
    tile: int
    ahead: int
    scratch: int
    idle: int

    @classmethod
    def of(cls, limits: Resources, reserved: int = 0) -> Budget:
        committed = limits.committed + reserved
        spare = int(max(limits.memory - committed, 0) * _USABLE_SHARE)
        limits = replace(limits, workers=max(min(limits.workers, spare // (6 * _THREAD_BYTES)), 1))
        spare -= (limits.workers - 1) * _THREAD_BYTES
        ahead = min(spare // 5, limits.workers * _AHEAD_BYTES_PER_WORKER)
        scratch = spare // 10 if limits.workers > 1 else 0
        idle = min(spare // 16, _MOST_IDLE_BYTES)
        return cls(limits, committed, spare - ahead - scratch - idle, ahead, scratch, idle)


class Tile(NamedTuple):
    roots: list[Task]
    tasks: list[Task]
    peak: int
    work: int


def new_plan(jobs: Sequence[Job]) -> Plan:
    plan = Plan()
    plan.focus((layer, job.window) for job in jobs for layer in job.layers)
    return plan


def plan_tiles(
    plan: Plan,
    windows: Iterable[tuple[Job, Window]],
    budget: Budget,
    part: Part = Part(),  # noqa: B008
) -> Iterator[Tile]:
    """Each tile's tasks in order, halving the tiles until they fit."""
    for job, window in windows:
        # Each entry is the tiles left of some window, and the share at which they were cut.
        pending = [(job.tiles(plan, window), plan.share)]
        while pending:
            tiles, share = pending[-1]
            if (tile := next(tiles, None)) is None:
                pending.pop()
                continue
            if share == plan.share:
                # A name for the tile, held while this waits, would keep all its results alive.
                planned = [_plan_tile(plan, job, tile, part, budget)]
                if (peak := planned[0].peak) <= budget.tile:
                    yield planned.pop()
                    continue
                if tile.size <= _SMALLEST_TILE and plan.share <= _SMALLEST_SHARE:
                    raise _too_little_memory(
                        budget.limits,
                        "Even the smallest tile",
                        budget.committed + 2 * peak,
                        "or store the inputs in smaller chunks",
                    )
                plan.share /= 2
            pending.append((job.tiles(plan, tile), plan.share))


def _plan_tile(plan: Plan, job: Job, tile: Window, part: Part, budget: Budget) -> Tile:
    roots = job.build(plan, tile, part)
    tasks = in_time_order(roots)
    peak = peak_bytes(tasks) + max((task.scratch for task in tasks), default=0)
    plan.end_tile(min(budget.tile - peak, _MOST_KEPT_BYTES))
    for task in tasks if peak <= budget.tile else ():
        task.queued = True
    return Tile(roots, tasks, peak, job.work(tile))


def require_memory(subject: str, needed: int, alternative: str) -> None:
    """For what is held whole, rather than tile by tile."""
    limits = current_resources()
    total = limits.committed + int(needed / _USABLE_SHARE)
    # The allowance for libraries covers anything small.
    if needed > 10**7 and total > limits.memory:
        raise _too_little_memory(limits, subject, total, alternative)


def _too_little_memory(limits: Resources, subject: str, total: int, alternative: str) -> InputError:
    enough = format_bytes(int(total * 1.05) + 10**7)
    message = f"{subject} does not fit in {format_bytes(limits.memory)} of memory."
    return InputError(f"{message} Allow at least {enough}, {alternative}.", "memory")
