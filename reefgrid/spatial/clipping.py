"""Cutting a raster to a box or to polygons."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import LONGITUDE_LATITUDE, Grid, reproject
from reefgrid.grid.metres import bounds_in_degrees
from reefgrid.grid.window import Window
from reefgrid.locations import Url
from reefgrid.tiling import blocks
from reefgrid.tiling.fingerprints import digest
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped, crop
from reefgrid.tiling.operation import Raster, Table, as_layer, is_table, operation
from reefgrid_kernels.jit import Array

Region = Sequence[float] | Table | Path | str
Box = tuple[float, float, float, float]

# An edge this close to a cell's edge, in cells, is on it.
_ON_THE_EDGE = 1e-3
# A box that leaves out fewer degrees of longitude than this has its west and east swapped.
_NARROWEST_EXCLUSION = 60


@operation
def clip(raster: Raster, *, region: Region) -> Layer:
    """Keep the cells that a region touches. They equal those of the whole raster, edges included.

    Parameters
    ----------
    raster
        The raster to cut.
    region
        West, south, east and north in degrees, where west exceeds east across 180°; or a vector
        file or table. Cells outside its polygons become nodata. Points and lines give their box.
    """
    return cut_to(as_layer(raster, "raster"), read_region(region))


def read_region(region: Any) -> Any:
    """A checked box, or a GeoSeries."""
    if isinstance(region, str | Path | Url):
        from reefgrid.io.tables.opening import open_table

        region = open_table(region, time=[])  # type: ignore[arg-type]
    if is_table(region):
        shapes: Any = getattr(region, "geometry", None)
        if getattr(shapes, "crs", None) is None or not (~shapes.is_empty & shapes.notna()).any():
            raise InputError("The `region` needs at least one shape, and a CRS.", "region")
        shapes = shapes[~shapes.is_empty & shapes.notna()]
        shapes.attrs = region.attrs
        return shapes
    box = tuple(map(float, region))
    if len(box) != 4 or not (-90 <= box[1] < box[3] <= 90 and 0 < abs(box[2] - box[0]) <= 360):
        raise InputError(
            f"`region` must be west, south, east, north in degrees, not {list(box)}. Longitudes "
            "come first, and south is less than north.",
            "region",
        )
    if 0 < box[0] - box[2] < _NARROWEST_EXCLUSION:
        raise InputError(
            f"`region` runs east from {box[0]:g} nearly round the globe to {box[2]:g}. Give the "
            "west edge first.",
            "region",
        )
    return box


def cut_to(layer: Layer, region: Any) -> Layer:
    """Cut to what `read_region` returned."""
    grid = layer.grid.require_regular(layer)
    if not isinstance(region, tuple):
        return _cut_to_shapes(layer, region)
    window = _box_window(grid, region)
    _require_cells(layer, window)
    cropped = grid.crop(window)
    if grid.is_geographic and window != grid.window:
        # Count longitudes as the region does, so that 280° east appears at -80.
        turns = math.floor((cropped.west + cropped.dx - region[0]) / 360)
        cropped = replace(cropped, west=cropped.west - 360 * turns)
    return crop(layer, cropped, window)


def _cut_to_shapes(layer: Layer, region: Any) -> Layer:
    import shapely

    from reefgrid.spatial.shapes import in_cells, on_each_turn, valid_parts

    grid = layer.grid
    parts = in_cells(grid, valid_parts(region), region.crs)
    left, top, right, bottom = shapely.total_bounds([*parts.shapes, None])
    window = _touched(grid, np.array([top, bottom]), np.array([left, right]))
    _require_cells(layer, window)
    layer = crop(layer, grid.crop(window), window)
    if (shapely.get_dimensions(parts.shapes) == 2).all():
        shapes = on_each_turn(grid, parts, window, _ON_THE_EDGE).shapes
        shapes = shapely.transform(shapes, lambda xy: xy - (window.left, window.top))
        # Shrunk a little, a side that runs along a cell's edge does not touch the cell beyond.
        shrunk = shapely.buffer(shapes, -_ON_THE_EDGE, join_style="mitre")
        shapes = np.where(shapely.area(shrunk) > shapely.area(shapes) / 2, shrunk, shapes)
        function = functools.partial(_mask, shapes, shapely.bounds(shapes))
        layer = Mapped(function, [layer], layer.meaning, identity=digest([x.wkb for x in shapes]))
    layer = layer.described(layer.meaning)
    layer.files |= set(region.attrs.get("files", ()))
    return layer


def _require_cells(layer: Layer, window: Window) -> None:
    if not window.size:
        raise InputError(
            f"The `region` lies outside '{layer}', which is {layer.grid}. Check that it is given "
            "as west, south, east, north.",
            "region",
        )


def _touched(grid: Grid, rows: Array, columns: Array) -> Window:
    if not np.isfinite([rows, columns]).all():
        return Window(0, 0, 0, 0)
    top, left = (math.floor(each.min() + _ON_THE_EDGE) for each in (rows, columns))
    bottom, right = (math.ceil(each.max() - _ON_THE_EDGE) for each in (rows, columns))
    window = Window(top, max(bottom, top + 1), left, max(right, left + 1))
    on_grid = window & grid.window
    if grid.wraps and window.shape[1] < grid.width:
        return on_grid._replace(left=window.left, right=window.right)
    return on_grid._replace(left=0, right=grid.width) if grid.wraps else on_grid


def _box_window(grid: Grid, box: Box) -> Window:
    west, south, east, north = box
    east += 360 * (east < west)
    grid_west, grid_south, grid_east, grid_north = bounds_in_degrees(grid)
    # The box may meet the grid on any turn of the globe, or at both of a wide grid's ends.
    turns = [360 * turn for turn in range(-2, 3)]
    spans = [(max(west + turn, grid_west), min(east + turn, grid_east)) for turn in turns]
    spans = [(low, high) for low, high in spans if high - low > 1e-9]
    south, north = max(south, grid_south), min(north, grid_north)
    if not spans or south >= north:
        return Window(0, 0, 0, 0)
    if grid.wraps:
        start = grid_west + (west - grid_west) % 360
        spans = [(start, start + east - west)]
    x, y = np.meshgrid(np.linspace(spans[0][0], spans[-1][1], 33), np.linspace(south, north, 33))
    if not grid.is_geographic:
        x, y = reproject(x, y, LONGITUDE_LATITUDE, grid.wkt)
    return _touched(grid, *grid.positions(x, y))


def _mask(shapes: Any, bounds: Array, window: Window, block: Array) -> Array:
    from reefgrid.spatial.burning import burn

    ones = burn(shapes, bounds, np.ones(shapes.size), np.nan, True, window)
    return blocks.empty(block.shape) if blocks.is_empty(ones) else block * ones
