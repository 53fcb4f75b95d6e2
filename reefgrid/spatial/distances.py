"""The distance from each cell to a coastline, to land, or to anything else."""

import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.space import Space
from reefgrid.grid.window import Window
from reefgrid.spatial.distribution import survey
from reefgrid.spatial.masking import are_ones
from reefgrid.spatial.placement import Placement
from reefgrid.spatial.regridding import regridded
from reefgrid.tiling import blocks
from reefgrid.tiling.budget import require_memory
from reefgrid.tiling.fingerprints import digest
from reefgrid.tiling.layer import Layer, require_static
from reefgrid.tiling.mapped import Constant, Mapped
from reefgrid.tiling.operation import (
    Raster,
    Table,
    as_layer,
    is_raster,
    is_rehearsing,
    operation,
    rehearsed,
)
from reefgrid_kernels import nearest
from reefgrid_kernels.jit import Array

if TYPE_CHECKING:
    from reefgrid.spatial.shapes import Parts

_BYTES_PER_SEGMENT = 200
# A chord this long dips 2 cm under the ellipsoid.
_LONGEST_SIDE_DEGREES, _LONGEST_SIDE_METRES = 0.01, 1000
_MEANING = Meaning("distance", "m", "Distance")


@operation
@rehearsed
def distance(to: Table | Raster, *, like: Raster | None = None) -> Layer:
    """The true metres from each cell's centre to the nearest shape, or to a mask's nearest cell.

    It is 0 inside polygons and on the mask. A mask is searched for its edges at once.

    Parameters
    ----------
    to
        A table of lines, polygons or points, which may lie beyond the grid; or a static mask, such
        as `calc` gives for land with `fill(seabed, 1) > 0`. Its cells count from their centres.
    like
        A raster whose grid is wanted. By default, the mask's own.
    """
    target = as_layer(to, "to") if is_raster(to) else None
    model = target if like is None else as_layer(like, "like")
    if model is None:
        raise InputError("Give `like`: the raster on whose cells to measure.", "like")
    grid = model.grid.require_regular(model, "like")
    space, segments, inside = _of_shapes(to, grid) if target is None else _of_mask(target, grid)
    function = functools.partial(_measure, grid, space, segments)
    return Mapped(
        function, [inside], _MEANING, identity=digest(segments), skips_empty=False, copies=16
    )


def _segments(starts: Array, ends: Array) -> Array:
    """Rows of a start, a run and 1 / its length², from (axis, segment) places."""
    runs = (ends - starts).T
    squares = (runs * runs).sum(axis=1)
    inverses = np.divide(1, squares, out=np.zeros_like(squares), where=squares > 0)
    return np.ascontiguousarray(np.column_stack([starts.T, runs, inverses]))


def _measure(grid: Grid, space: Space, segments: Array, window: Window, inside: Array) -> Array:
    if (is_inside := inside[0] == 1).all():
        return blocks.constant(0, inside.shape)
    centres = grid.coordinates(np.arange(*window[:2])[:, None] + 0.5, np.arange(*window[2:]) + 0.5)
    squares = np.where(is_inside, 0, np.inf)
    nearest.to_segments(space.places(*centres, grid.wkt), segments, squares)
    return np.asarray(space.over_ground(np.sqrt(squares, out=squares))[None])


def _of_mask(mask: Layer, grid: Grid) -> tuple[Space, Array, Layer]:
    """The space to measure in, the segments to measure to, and a layer that is 1 inside them."""
    require_static(mask, "to")
    own = mask.grid.require_regular(mask, "to")
    inside: Layer = Constant(0, grid, _MEANING)
    inside.files = mask.files
    if own.parts(Placement(own, grid).footprint(grid.window)):
        inside = regridded(mask, grid, "nearest")
    cells = np.zeros((2, 1), int)
    if not is_rehearsing():
        function = functools.partial(_edges, repr(mask))
        edges = Mapped(function, [mask], mask.meaning, identity="edges", halo=1)
        (cells,) = survey([edges], _cells_of, _all_cells, "edges")
    if not cells.size:
        raise InputError(
            f"'{mask}' is 1 nowhere, so there is nothing to measure to. Check its test.", "to"
        )
    space = Space.of(grid)
    places = space.places(*own.coordinates(cells[0] + 0.5, cells[1] + 0.5), own.wkt)
    return space, _segments(places, places), inside


def _edges(name: str, window: Window, flags: Array) -> Array:
    """Only a cell with some other cell beside it can be the nearest."""
    ones = are_ones(flags, name)
    is_enclosed = ones[:, :-2, 1:-1] & ones[:, 2:, 1:-1] & ones[:, 1:-1, :-2] & ones[:, 1:-1, 2:]
    return ones[:, 1:-1, 1:-1] & ~is_enclosed


def _cells_of(window: Window, steps: Array, edges: Array) -> Array:
    corner = np.array(window.corner, np.int32)[:, None]
    return np.array(np.nonzero(edges[0] == 1), np.int32) + corner


def _all_cells(parts: Iterable[Array]) -> list[Array]:
    found, count = [np.empty((2, 0), np.int32)], 0
    for part in parts:
        found.append(part)
        count += part.shape[1]
        _require_room(count)
    cells = np.concatenate(found, axis=1)
    return [cells[:, np.lexsort(cells[::-1])]]


def _require_room(count: int) -> None:
    require_memory(
        f"An outline of {count} points", count * _BYTES_PER_SEGMENT, "or give a coarser one"
    )


def _of_shapes(table: Any, grid: Grid) -> tuple[Space, Array, Layer]:
    """As `_of_mask`."""
    from reefgrid.spatial.place_tables import with_shapes
    from reefgrid.spatial.rasterising import drawn
    from reefgrid.spatial.shapes import on_grid, valid_parts

    shapes = with_shapes(table, "to").geometry
    parts = valid_parts(shapes)
    space = Space.of(grid)
    if space.is_flat and shapes.crs.is_geographic:
        # A map's own plane gives true distances only near it.
        space = Space(grid.wkt, is_flat=parts.around(grid, degrees=5).owners.size > 0)
    segments = _outline_segments(parts, shapes.crs, grid, space)
    areas = on_grid(grid, parts, shapes.crs).polygons()
    inside = drawn(grid, areas, np.ones(areas.owners.size), 0, False, _MEANING)
    inside.files |= set(table.attrs.get("files", ()))
    return space, segments, inside


def _outline_segments(parts: Parts, crs: Any, grid: Grid, space: Space) -> Array:
    import shapely

    outlines = parts.outlines()
    if space.is_flat and crs.is_geographic:
        outlines = outlines.around(grid, degrees=20)
    lines = outlines.shapes
    if not (space.is_flat and crs.equals(grid.crs)):
        longest = _LONGEST_SIDE_DEGREES if crs.is_geographic else _LONGEST_SIDE_METRES
        _require_room(int(shapely.length(lines).sum() / longest))
        lines = shapely.segmentize(lines, longest)
    xy, which = shapely.get_coordinates(lines, return_index=True)
    _require_room(which.size)
    places = space.places(xy[:, 0].copy(), xy[:, 1].copy(), crs.to_wkt())
    # Each point starts a segment. The last of a line, or a lone one, ends where it starts.
    following = np.arange(which.size) + (np.diff(which, append=-1) == 0)
    usable = np.isfinite(places + places[:, following]).all(axis=0)
    if not usable.any():
        raise InputError(
            f"`to` has no shape to measure to from {grid}. Check its rows and `crs`.", "to"
        )
    return _segments(places[:, usable], places[:, following[usable]])
