"""Putting a raster on another raster's grid."""

import math
from dataclasses import replace
from typing import Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.grid.metres import cell_metres
from reefgrid.grid.window import Window
from reefgrid.spatial.interpolation import Interpolator, refuse_averaging_angles
from reefgrid.spatial.placement import Placement
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer, Planned
from reefgrid.tiling.mapped import crop
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid.tiling.plan import Plan, Series
from reefgrid.tiling.tasks import Task
from reefgrid_kernels import resample
from reefgrid_kernels.jit import Array

# Cells this many times as large would skip over source cells if read at their centres.
_COARSER_AREA = 2
_MOST_SOURCE_CELLS = 2**22


@operation
def regrid(
    raster: Raster,
    *,
    like: Raster,
    method: Literal["bilinear", "nearest", "mean", "mode"] | None = None,
    max_distance: float | str = 0,
) -> Layer:
    """Resample a raster to another's grid, in any CRS. Nodata never leaks into a value.

    Parameters
    ----------
    raster
        The raster to resample.
    like
        A raster whose grid is wanted. Its values are not read.
    method
        By default `bilinear`, or the area-weighted `mean` onto cells of twice the area or more.
        Classes take `nearest` or `mode` instead, and angles always `nearest`.
    max_distance
        With `bilinear` or `nearest`, how far to reach for a value where the source is nodata:
        metres, or a length such as "2 km".
    """
    layer, grid = as_layer(raster, "raster"), as_layer(like, "like").grid
    refuse_averaging_angles(layer, method)
    if method in ("bilinear", "mean"):
        layer = layer.described(replace(layer.meaning, kind="continuous"))
    is_coarser = _cell_area(grid) >= _COARSER_AREA * _cell_area(layer.grid)
    if method is None and is_coarser and layer.meaning.kind != "angle":
        method = "mode" if layer.meaning.is_categorical else "mean"
    interpolator = Interpolator.of(layer, method, max_distance)
    return resampled(layer, grid, interpolator, method, fills_gaps=interpolator.reach > 0)


def _cell_area(grid: Grid) -> float:
    return math.prod(float(sizes[grid.height // 2]) for sizes in cell_metres(grid))


def resampled(
    layer: Layer,
    grid: Grid,
    interpolator: Interpolator,
    method: str | None = None,
    fills_gaps: bool = False,
    only_where: Layer | None = None,
) -> Layer:
    """`layer` on `grid`. Cells that the two share are taken as they are, unless `fills_gaps`.

    Work may be skipped where the static `only_where`, on `grid`, is nodata.
    """
    shared = layer.grid.window_of(grid)
    if not shared or fills_gaps:
        grid.require_regular("like", "like")
    if shared and not fills_gaps and _meets_on_two_turns(layer.grid, shared):
        shared, interpolator = None, replace(interpolator, bilinear=False, reach=0)
    if not layer.grid.parts(shared or Placement(layer.grid, grid).footprint(grid.window)):
        raise InputError(
            f"'{layer}' does not overlap the grid of `like`. Check each one's `crs` and extent.\n"
            f"  {layer}: {layer.grid}\n  like: {grid}",
            "like",
        )
    if shared and not fills_gaps:
        return crop(layer, grid, shared)
    return _Resampled(layer, grid, interpolator, method, only_where)


def _meets_on_two_turns(grid: Grid, window: Window) -> bool:
    """Whether a window, on its way round the globe, comes to a grid's cells from both sides."""
    if grid.wraps or not grid.is_geographic:
        return False
    turn = round(360 / grid.dx)
    return any((window.shift(0, shift) & grid.window).size for shift in (-turn, turn))


class _Resampled(Layer):
    overlaps_inputs = True

    def __init__(
        self,
        source: Layer,
        grid: Grid,
        interpolator: Interpolator,
        method: str | None,
        only_where: Layer | None,
    ) -> None:
        inputs = [source, only_where] if only_where else [source]
        super().__init__(grid, source.times, source.meaning, inputs, (interpolator, method))
        self.chunking, self.blank_steps = None, source.blank_steps
        self._placement = Placement(source.grid, grid)
        self._interpolator, self._method = interpolator, method

    def input_windows(self, window: Window) -> list[Window]:
        under = self._interpolator.around(self._placement.footprint(window))
        return [under, window][: len(self.inputs)]

    def plan(self, plan: Plan, window: Window, steps: Array) -> Planned:
        under = self.input_windows(window)[0]
        # Far coarser cells are made a few at a time, so that the source under them streams.
        is_divisible = window.size > 1 and self.inputs[0].grid.mesh is None
        if is_divisible and under.size > max(_MOST_SOURCE_CELLS * plan.share, 4 * window.size):
            halves = [Series(x).record(self.plan(plan, x, steps)) for x in window.halves()]
            yield from plan.gather(self, window, steps, [(half, 0) for half in halves])
            return
        series = plan.series(self.inputs[0], under, steps) if under.size else None
        masks = [plan.read(mask, window, mask.steps) for mask in self.inputs[1:]]
        for block in plan.blocks(self, max(window, under, key=lambda x: x.size), steps):
            task = Task(blocks.empty, (block.size, *window.shape))
            if series is not None:
                how = self._placement, self._interpolator, self._method
                task = Task(_resample, *how, window, under, series.take(block), *masks)
                # The places are float64, and a box also has a size and neighbours.
                task.scratch = window.size * (160 if self._method in ("mean", "mode") else 72)
                task.scratch += 16 * under.size * (self._method == "mode")
            yield plan.computes(self, window, block, task, copies=0)


def _resample(
    placement: Placement,
    interpolator: Interpolator,
    method: str | None,
    window: Window,
    under: Window,
    block: Array,
    mask: Array | None = None,
) -> Array:
    shape = (len(block), *window.shape)
    if blocks.is_empty(block) or (mask is not None and blocks.is_empty(mask)):
        return blocks.empty(shape)
    block, out = blocks.dense(block), np.empty((len(block), window.size), np.float32)
    if method in ("mean", "mode"):
        rows, columns, heights, widths = placement.boxes(window)
        for frame, result in zip(block, out, strict=True):
            corner = under.top, under.left
            resample.cover(frame, corner, rows, columns, heights, widths, method == "mode", result)
        return out.reshape(shape)
    rows, columns = placement.centres(window)
    rows[interpolator.off_grid(rows, columns)] = np.nan
    if mask is not None:
        rows[np.isnan(mask).ravel()] = np.nan
    for step in range(len(block)):
        out[step] = interpolator.read(under, block, np.array([step]), rows, columns, np.empty(1))
    return out.reshape(shape)
