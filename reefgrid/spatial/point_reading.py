"""Reading rasters at many points, touching only the points' own chunks and dates."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from reefgrid.grid.window import Window, boxes_in, enclosing
from reefgrid.io.stages import recall_arrays, remember_arrays, stage_folder
from reefgrid.spatial.interpolation import Interpolator
from reefgrid.tiling import blocks
from reefgrid.tiling.budget import Job, Part
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import is_rehearsing
from reefgrid.tiling.plan import Plan
from reefgrid.tiling.scheduler import run_jobs
from reefgrid.tiling.tasks import Task
from reefgrid_kernels import resample
from reefgrid_kernels.jit import Array

_LARGEST_PATCH = 32 * 32


@dataclass
class Column:
    """One raster's column. `wanted` lists the rows within its place and dates, by cell row."""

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
    # Whether the cells around each point are wanted, rather than its value.
    keeps_patches: bool = False

    @functools.cached_property
    def margins(self) -> tuple[int, int]:
        """The rows and columns around its own cell that any of the points may draw on."""
        return self.interpolator.margins(self.wanted_places[0])

    @functools.cached_property
    def wanted_places(self) -> tuple[Array, Array]:
        return self.rows[self.wanted], self.columns[self.wanted]

    @property
    def patch_shape(self) -> tuple[int, int]:
        return 2 * self.margins[0] + 1, 2 * self.margins[1] + 1

    @property
    def stays_in_chunks(self) -> bool:
        """Reading on into the next chunk of a series would decode it on all this one's dates.

        So a point near an edge gets a patch of cells from each side, and is read from those.
        """
        return self.layer.chunking is not None and math.prod(self.patch_shape) <= _LARGEST_PATCH

    def repeated(self, layer: Layer, steps: Array) -> Column:
        """Each row repeated for its (row, repeat) `steps` of a layer on the same grid."""
        count = steps.shape[1]
        rows, columns, values, distances = (
            np.repeat(x, count) for x in (self.rows, self.columns, self.values, self.distances)
        )
        wanted = np.add.outer(self.wanted * count, np.arange(count)).ravel()
        excluded = {reason: n * count for reason, n in self.excluded.items()}
        places = rows, columns, steps.ravel(), wanted
        return Column(self.name, layer, self.interpolator, *places, values, distances, excluded)

    def at_every_step(self) -> Column:
        return self.repeated(self.layer, np.tile(self.layer.steps, (self.rows.size, 1)))

    def read_from(self, indices: Array, patches: Array) -> None:
        """Fill in some rows from a patch of cells around each."""
        distances = np.empty(indices.size)
        places = self.rows[indices], self.columns[indices]
        self.values[indices] = self.interpolator.read(
            self.boxes(indices)[:, ::2], patches, np.arange(indices.size), *places, distances
        )
        self.distances[indices] = distances

    def boxes(self, indices: Array) -> Array:
        return self.interpolator.boxes(self.rows[indices], self.columns[indices], self.margins)


def read_columns(columns: list[Column]) -> None:
    """Fill in the values and distances, from an earlier run where they cannot have changed."""
    if is_rehearsing():
        return
    folders = {column.name: _folder(column) for column in columns}
    groups: dict[Any, list[Column]] = {}
    for column in columns:
        if earlier := recall_arrays(folders[column.name]):
            column.values, column.distances = earlier["values"], earlier["distances"]
        elif column.wanted.size:
            groups.setdefault((column.layer.grid, column.stays_in_chunks), []).append(column)
    unread = {column.name: column for group in groups.values() for column in group}
    patches: dict[str, list[tuple[Array, Array]]] = {name: [] for name in unread}
    for name, indices, values, distances in run_jobs(list(map(_job, groups.values())), "Sampling"):
        if distances is None:
            patches[name].append((indices, values))
        else:
            unread[name].values[indices], unread[name].distances[indices] = values, distances
    for name, column in unread.items():
        if patches[name]:
            indices = _distinct([each for each, _ in patches[name]])
            column.read_from(indices, _joined(column, indices, patches[name]))
        remember_arrays(folders[name], {"values": column.values, "distances": column.distances})


def read_patches(columns: list[Column]) -> list[Array]:
    """For each column, the (row, y, x) cells that its `wanted` rows may draw on."""
    found = []
    for column in columns:
        column = replace(column, keeps_patches=True)
        folder = _folder(column)
        if not (kept := recall_arrays(folder)):
            parts = [each[1:3] for each in run_jobs([_job([column])], "Sampling")]
            kept = {"patches": _joined(column, column.wanted, parts)}
            remember_arrays(folder, kept)
        found.append(kept["patches"])
    return found


def _distinct(positions: list[Array]) -> Array:
    """In order. Counting is many times quicker than `np.unique`."""
    return np.flatnonzero(np.bincount(np.concatenate(positions)))


def _folder(column: Column) -> Path | None:
    used, steps = np.unique(column.steps[column.wanted], return_inverse=True)
    places = column.rows, column.columns, column.wanted, steps, column.keeps_patches
    return stage_folder([(column.layer, used)], column.interpolator, *places)


def _job(group: list[Column]) -> Job:
    layers = [column.layer for column in group]
    grid = group[0].layer.grid

    def build(plan: Plan, tile: Window, part: Part) -> list[Task]:
        tasks: list[Task] = []
        for piece in plan.chunks(layers, tile) if group[0].stays_in_chunks else [tile]:
            shares = [
                (column, share)
                for column in group
                for share in _shares(column, piece)
                if share[0].size
            ]
            if not shares:
                continue
            # One window for all, so that rasters made from the same source share its reads.
            window = enclosing(np.concatenate([boxes for _, (_, boxes, _) in shares]))
            assert window is not None
            plan.focus((column.layer, window) for column, _ in shares)
            for column in group:
                own = [share for each, share in shares if each is column]
                tasks += _tasks(plan, column, window, own)
        return tasks

    return Job(layers, grid.window, build)


# Rows of the table, the boxes of cells to read for them, and the corners of any patches to cut.
Share = tuple[Array, Array, Array | None]


def _shares(column: Column, piece: Window) -> Iterator[Share]:
    grid = column.layer.grid
    near = piece.grow(*column.margins) if column.stays_in_chunks else piece
    rows, columns = column.wanted_places
    within = slice(*np.searchsorted(rows, near[:2]))
    band, across = column.wanted[within], columns[within]
    for shift in (0, -grid.width, grid.width) if grid.wraps and column.stays_in_chunks else (0,):
        indices = band[(across >= near.left - shift) & (across < near.right - shift)]
        if not indices.size:
            continue
        boxes = column.boxes(indices) + np.array([0, 0, shift, shift])
        # Only a grid that goes round the globe has cells beyond its sides.
        on_grid = boxes_in(boxes, grid.window.grow(0, 2 * grid.width * grid.wraps))[1]
        if not column.stays_in_chunks:
            yield indices, on_grid, boxes[:, ::2] if column.keeps_patches else None
            continue
        cut = boxes_in(boxes, piece)[1]
        is_whole = (cut == on_grid).all(axis=1) & (not column.keeps_patches)
        yield indices[is_whole], cut[is_whole], None
        yield indices[~is_whole], cut[~is_whole], boxes[~is_whole][:, ::2]


def _tasks(plan: Plan, column: Column, window: Window, shares: list[Share]) -> Iterator[Task]:
    if not shares:
        return
    own_steps = [column.steps[indices] for indices, *_ in shares]
    wanted = _distinct(own_steps)
    series = plan.series(column.layer, window, wanted)
    spans = plan.blocks(column.layer, window, wanted)
    for (indices, _, corners), steps in zip(shares, own_steps, strict=True):
        which = np.searchsorted([span[-1] for span in spans], steps)
        order = np.argsort(which, kind="stable")
        stops = np.bincount(which, minlength=len(spans)).cumsum()
        for span, chosen in zip(spans, np.split(order, stops[:-1]), strict=True):
            if not (here := indices[chosen]).size:
                continue
            given = column.name, here, series.take(span), np.searchsorted(span, steps[chosen])
            if corners is None:
                places = column.rows[here], column.columns[here]
                yield Task(_values, *given, column.interpolator, window, *places)
            else:
                yield Task(_patches, *given, corners[chosen] - window.corner, column.patch_shape)


def _values(
    name: str,
    indices: Array,
    block: Array,
    steps: Array,
    interpolator: Interpolator,
    window: Window,
    rows: Array,
    columns: Array,
) -> tuple[str, Array, Array, Array]:
    distances = np.empty(indices.size)
    values = interpolator.read(window.corner, block, steps, rows, columns, distances)
    return name, indices, values, distances


def _patches(
    name: str, indices: Array, block: Array, steps: Array, corners: Array, shape: tuple[int, int]
) -> tuple[str, Array, Array, None]:
    out = np.empty((indices.size, *shape), np.float32)
    resample.cut_patches(blocks.dense(block), steps, np.ascontiguousarray(corners), out)
    return name, indices, out, None


def _joined(column: Column, indices: Array, parts: list[tuple[Array, Array]]) -> Array:
    joined = np.full((indices.size, *column.patch_shape), np.nan, np.float32)
    places = np.empty(column.rows.size, np.int64)
    places[indices] = np.arange(indices.size)
    for each, patches in parts:
        resample.merge_patches(patches, places[each], joined)
    return joined
