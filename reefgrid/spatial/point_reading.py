"""Reading rasters at many points, touching only the points' own tiles and dates."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from reefgrid.grid.window import Window
from reefgrid.io.cache import cache_folder, is_remembering, recall, remember
from reefgrid.io.publishing import published
from reefgrid.spatial.interpolation import Interpolator
from reefgrid.tiling.budget import Job, Part
from reefgrid.tiling.fingerprints import digest, step_digests
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.scheduler import run_jobs
from reefgrid.tiling.tasks import Task
from reefgrid_kernels.jit import Array


@dataclass
class Column:
    """One raster's column. `wanted` lists the rows within its place and dates, north first."""

    name: str
    layer: Layer
    interpolator: Interpolator
    rows: Array
    columns: Array
    steps: Array
    wanted: Array
    values: Array
    distances: Array
    # How many rows cannot have a value, by reason.
    excluded: dict[str, int]


def read_columns(columns: list[Column]) -> None:
    """Fill in the values and distances, from an earlier run where they cannot have changed."""
    entries = {column.name: _cache_entry(column) for column in columns}
    by_grid: dict[Any, list[Column]] = {}
    for column in columns:
        entry = entries[column.name]
        if entry and (earlier := recall(entry, _load)):
            column.values, column.distances = earlier
        else:
            by_grid.setdefault(column.layer.grid, []).append(column)
    unread = {column.name: column for group in by_grid.values() for column in group}
    for name, indices, values, distances in run_jobs(list(map(_job, by_grid.values())), "Sampling"):
        unread[name].values[indices], unread[name].distances[indices] = values, distances
    for name, column in unread.items():
        if entry := entries[name]:
            remember(entry, functools.partial(_save, column))


def _cache_entry(column: Column) -> Path | None:
    if not is_remembering() or (digests := step_digests(column.layer)) is None:
        return None
    used, steps = np.unique(column.steps[column.wanted], return_inverse=True)
    places = column.rows, column.columns, column.wanted, steps
    key = digest(column.interpolator, [digests[step] for step in used], *places)
    return cache_folder("stages", key) / "sample.npz"


def _load(path: Path) -> tuple[Array, Array]:
    with path.open("rb") as file, np.load(file) as arrays:
        return arrays["values"], arrays["distances"]


def _save(column: Column, path: Path) -> None:
    with published(path) as draft:
        np.savez(draft, values=column.values, distances=column.distances)


def _job(group: list[Column]) -> Job:
    sorted_rows = [column.rows[column.wanted] for column in group]

    def build(plan: Plan, tile: Window, part: Part) -> list[Task]:
        inside = []
        for column, rows in zip(group, sorted_rows, strict=True):
            band = column.wanted[slice(*np.searchsorted(rows, tile[:2]))]
            across = column.columns[band]
            inside.append((column, band[(across >= tile.left) & (across < tile.right)]))
        inside = [(column, indices) for column, indices in inside if indices.size]
        if not inside:
            return []
        # One window for all, so that rasters made from the same source share its reads.
        window = None
        for column, indices in inside:
            rows, across = column.rows[indices], column.columns[indices]
            cells = Window(
                int(rows[0]), int(rows[-1]) + 1, int(across.min()), int(across.max()) + 1
            )
            needed = column.interpolator.around(cells)
            window = needed | (window or needed)
        assert window is not None
        plan.focus((column.layer, window) for column, _ in inside)
        return [
            task for column, indices in inside for task in _tasks(plan, column, window, indices)
        ]

    return Job([column.layer for column in group], group[0].layer.grid.window, build)


def _tasks(plan: Plan, column: Column, window: Window, indices: Array) -> Iterator[Task]:
    indices = indices[np.argsort(column.steps[indices], kind="stable")]
    steps = column.steps[indices]
    series = plan.series(column.layer, window, np.unique(steps))
    for block in plan.blocks(column.layer, window, np.unique(steps)):
        here = indices[slice(*np.searchsorted(steps, [block[0], block[-1] + 1]))]
        places = np.searchsorted(block, column.steps[here]), column.rows[here], column.columns[here]
        yield Task(
            _values, column.name, here, column.interpolator, window, series.take(block), *places
        )


def _values(
    name: str,
    indices: Array,
    interpolator: Interpolator,
    window: Window,
    block: Array,
    *places: Array,
) -> tuple[str, Array, Array, Array]:
    distances = np.empty(indices.size)
    steps, rows, columns = places
    return (
        name,
        indices,
        interpolator.read(window, block, steps, rows, columns, distances),
        distances,
    )
