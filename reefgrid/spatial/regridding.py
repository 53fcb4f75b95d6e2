"""Putting a raster on another raster's grid."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.grid.metres import middle_cell_area
from reefgrid.grid.units import parse_length
from reefgrid.grid.window import Window
from reefgrid.spatial.angles import circular
from reefgrid.spatial.interpolation import Interpolator
from reefgrid.spatial.placement import Placement
from reefgrid.spatial.targets import covering
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer, Planned
from reefgrid.tiling.mapped import crop
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid.tiling.plan import Plan, Series
from reefgrid.tiling.tasks import Task
from reefgrid_kernels import resample
from reefgrid_kernels.jit import Array

RegridMethod = Literal["bilinear", "nearest", "cubic", "mean", "mode", "idw"]

# Cells this many times as large would skip over source cells if read at their centres.
_COARSER_AREA = 2
_MOST_SOURCE_CELLS = 2**22


@operation
def regrid(
    raster: Raster,
    *,
    like: Raster | None = None,
    crs: str | None = None,
    resolution: float | str | None = None,
    method: RegridMethod | None = None,
    max_distance: float | str = 0,
) -> Layer:
    """Resample a raster to another's grid, or to a CRS and resolution. Nodata never leaks in.

    Parameters
    ----------
    raster
        The raster to resample. Angles are blended as directions.
    like
        A raster whose grid is wanted. Its values are not read.
    crs
        In place of `like`: an EPSG code or WKT, or `utm` for the zone of the raster's middle.
    resolution
        In place of `like`: a length or an angle, such as "25 m" or "15 arcsec", or a number in the
        CRS's unit. By default, cells of about the raster's own size.
    method
        By default `bilinear`, or the area-weighted `mean` onto cells of twice the area or more.
        Classes take `nearest` or `mode` instead. `cubic` can overshoot, even below zero.
        `idw` weighs the cells within `max_distance`, or else two cells, by their inverse
        squared distance.
    max_distance
        Except with `mean` and `mode`, how far to reach for a value where the source is nodata:
        metres, or a length such as "2 km".
    """
    layer = as_layer(raster, "raster")
    if (like is None) == (crs is None and resolution is None):
        raise InputError("Give either `like`, or one or both of `crs` and `resolution`.")
    grid = covering(layer.grid, crs, resolution) if like is None else as_layer(like, "like").grid
    return regridded(layer, grid, method, max_distance)


def regridded(layer: Layer, grid: Grid, method: str | None, max_distance: float | str = 0) -> Layer:
    if method is None:
        method = _default_method(layer, grid)
    fills_gaps = parse_length(max_distance, "max_distance") > 0

    def on_grid(each: Layer) -> Layer:
        reach = None if method == "idw" and not fills_gaps else max_distance
        return resampled(each, grid, Interpolator.of(each, method, reach), method, fills_gaps)

    if method in ("nearest", "mode") or (layer.grid.window_of(grid) and not fills_gaps):
        return on_grid(layer)
    if layer.meaning.kind != "angle":
        layer = layer.described(replace(layer.meaning, kind="continuous"))
    return circular(layer, on_grid)


def _default_method(layer: Layer, grid: Grid) -> str:
    is_coarser = middle_cell_area(grid) >= _COARSER_AREA * middle_cell_area(layer.grid)
    if layer.meaning.is_categorical:
        return "mode" if is_coarser else "nearest"
    return "mean" if is_coarser else "bilinear"


def resampled(
    layer: Layer,
    grid: Grid,
    interpolator: Interpolator,
    method: str | None = None,
    fills_gaps: bool = False,
    only_where: Layer | None = None,
    argument: str = "like",
) -> Layer:
    """`layer` on `grid`. Cells that the two share are taken as they are, unless `fills_gaps`.

    Work may be skipped where the static `only_where`, on `grid`, is nodata.
    """
    shared = layer.grid.window_of(grid)
    if not shared or fills_gaps:
        grid.require_regular(argument, argument)
    if shared and not fills_gaps and _meets_on_two_turns(layer.grid, shared):
        shared = None
        interpolator = replace(interpolator, degree=0, reach=0)
    if not layer.grid.parts(shared or Placement(layer.grid, grid).footprint(grid.window)):
        raise InputError(
            f"'{layer}' does not overlap the grid of `{argument}`. "
            "Check each one's `crs` and extent.\n"
            f"  {layer}: {layer.grid}\n  {argument}: {grid}",
            argument,
        )
    if shared and not fills_gaps:
        return crop(layer, grid, shared)
    return _Resampled(layer, grid, _Method(interpolator, method, fills_gaps), only_where)


def _meets_on_two_turns(grid: Grid, window: Window) -> bool:
    """Whether a window, on its way round the globe, comes to a grid's cells from both sides."""
    if grid.wraps or not grid.is_geographic:
        return False
    turn = round(360 / grid.dx)
    return any((window.shift(0, shift) & grid.window).size for shift in (-turn, turn))


class _Method(NamedTuple):
    interpolator: Interpolator
    name: str | None
    fills_gaps: bool

    @property
    def covers(self) -> bool:
        return self.name in ("mean", "mode")


class _Resampled(Layer):
    overlaps_inputs = True

    def __init__(
        self, source: Layer, grid: Grid, method: _Method, only_where: Layer | None
    ) -> None:
        inputs = [source, only_where] if only_where else [source]
        super().__init__(grid, source.times, source.meaning, inputs, method)
        self.chunking, self.blank_steps = None, source.blank_steps
        self._placement = Placement(source.grid, grid)
        self._method = method

    def input_windows(self, window: Window) -> list[Window]:
        under = self._method.interpolator.around(self._placement.footprint(window))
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
        # The places are float64, and a box also has a size.
        held = window.size * (32 if self._method.covers else 16)
        places = Task(_Places, self._placement, self._method, window, *masks, nbytes=held).ref
        for block in plan.blocks(self, max(window, under, key=lambda x: x.size), steps):
            task = Task(blocks.empty, (block.size, *window.shape))
            if series is not None:
                task = Task(_resample, self._method, places, under, series.take(block))
                per_cell = {"mode": 16, "idw": 8 * block.size}.get(self._method.name or "", 0)
                task.scratch = 4 * held + per_cell * under.size
            yield plan.computes(self, window, block, task, copies=0)


@dataclass
class _Places:
    """Where a window's cells lie on the source, found once for all steps and only if needed."""

    placement: Placement
    method: _Method
    window: Window
    mask: Array | None = None
    _found: list[Array] | None = None

    def find(self) -> list[Array]:
        if self._found is None:
            covers = self.method.covers
            self._found = self.placement.boxes(self.window) if covers else self._centres()
        return self._found

    def _centres(self) -> list[Array]:
        rows, columns = self.placement.centres(self.window)
        rows[self.method.interpolator.off_grid(rows, columns)] = np.nan
        if self.mask is not None:
            rows[np.isnan(self.mask).ravel()] = np.nan
        return [rows, columns]


def _resample(method: _Method, places: _Places, under: Window, block: Array) -> Array:
    shape = (len(block), *places.window.shape)
    if blocks.is_empty(block) or (places.mask is not None and blocks.is_empty(places.mask)):
        return blocks.empty(shape)
    block = blocks.dense(block)
    interpolator = method.interpolator
    rows, columns, *sizes = places.find()
    if method.name == "idw":
        return interpolator.weigh(under, block, rows, columns, method.fills_gaps).reshape(shape)
    out = allocate((len(block), rows.size))
    for step, result in enumerate(out):
        if method.covers:
            is_mode = method.name == "mode"
            resample.cover(
                block[step], under.corner, rows, columns, sizes[0], sizes[1], is_mode, result
            )
        else:
            result[:] = interpolator.read(
                under.corner, block, np.array([step]), rows, columns, np.empty(1)
            )
    return out.reshape(shape)
