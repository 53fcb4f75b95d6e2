"""Vector shapes on the Earth, and in the cells of a grid."""

import math
from typing import Any, NamedTuple

import numpy as np
import pyproj
import shapely

from reefgrid.errors import InputError
from reefgrid.grid.grid import LONGITUDE_LATITUDE, Grid, reproject
from reefgrid.grid.metres import bounds_in_degrees
from reefgrid.grid.window import Window
from reefgrid_kernels.jit import Array

_EARTH: Any = pyproj.Geod(ellps="WGS84")
_SIDES_PER_QUADRANT = 32
# A shape that leaps from 179° to -179° plainly crosses 180° if it then fits in so many degrees.
_PLAIN_CROSSING = 20


class Parts(NamedTuple):
    """Single polygons, lines and points, and the row of the shape that each came from."""

    shapes: Array
    owners: Array

    @classmethod
    def of(cls, shapes: Array, owners: Array) -> Parts:
        for _ in range(2):  # A collection may hold multipolygons.
            shapes, which = shapely.get_parts(shapes, return_index=True)
            owners = owners[which]
        return cls(shapes, owners).where(~shapely.is_empty(shapes))

    def where(self, chosen: Array) -> Parts:
        return Parts(self.shapes[chosen], self.owners[chosen])

    def polygons(self) -> Parts:
        return self.where(shapely.get_dimensions(self.shapes) == 2)

    def outlines(self) -> Parts:
        """With each polygon's rings in its place."""
        lines = self.shapes.copy()
        is_polygon = shapely.get_dimensions(lines) == 2
        lines[is_polygon] = shapely.boundary(lines[is_polygon])
        return Parts.of(lines, self.owners)

    def moved(self, east: Any) -> Parts:
        """Along x, by one distance or by one for each part."""
        by_part = np.broadcast_to(east, self.owners.shape)
        by_point = np.repeat(by_part, shapely.get_num_coordinates(self.shapes))
        shapes = shapely.transform(self.shapes, lambda xy: xy + np.outer(by_point, [1, 0]))
        return Parts(shapes, self.owners)

    def copies_near(self, box: Any, turn: float | None) -> Parts:
        """Those that reach into a box (left, top, right, bottom), on any turn of the globe."""
        shifts = np.zeros(1) if turn is None else turn * np.arange(-2, 3)
        left, top, right, bottom = shapely.bounds(self.shapes).T[:, :, None]
        inside = (
            (right + shifts > box[0])
            & (left + shifts < box[2])
            & (bottom > box[1])
            & (top < box[3])
        )
        which, turns = np.nonzero(inside)
        return self.where(which).moved(shifts[turns])

    def around(self, grid: Grid, degrees: float) -> Parts:
        """Longitudes and latitudes cut to near a grid, since its projection fails far from it."""
        near = np.add(bounds_in_degrees(grid), [-degrees, -degrees, degrees, degrees])
        copies = self.copies_near(near, 360)
        return Parts.of(shapely.clip_by_rect(copies.shapes, *near), copies.owners)


def valid_parts(shapes: Any) -> Parts:
    """A GeoSeries' parts, mended where they cross themselves or overlap."""
    parts = Parts.of(shapes.to_numpy(), np.arange(len(shapes)))
    if shapes.crs.is_geographic:
        parts = Parts(_without_leaps(parts.shapes, is_certain=False), parts.owners)
    rows = _collected(parts, len(shapes))
    # Parts that overlap are each valid alone, and must not count twice.
    for row in np.flatnonzero(~shapely.is_valid(rows) | ~shapely.is_valid(shapes.to_numpy())):
        mended = shapely.make_valid(shapely.get_parts(rows[row]), method="structure")
        rows[row] = shapely.union_all(mended)
    return Parts.of(rows, np.arange(rows.size))


def _collected(parts: Parts, count: int) -> Array:
    rows = np.full(count, shapely.GeometryCollection())
    if parts.owners.size:
        shapely.geometrycollections(parts.shapes, indices=parts.owners, out=rows)
    return rows


def _without_leaps(parts: Array, is_certain: bool = True) -> Array:
    """Count longitudes on past 180° in the parts that cross it.

    A leap is certainly a crossing if short sides have just come through a projection.
    """
    parts = parts.copy()
    west, _, east, _ = shapely.bounds(parts).T
    for index in np.flatnonzero(east - west > 180):
        xy = shapely.get_coordinates(parts[index])
        sides = np.diff(xy[:, 0], prepend=xy[0, 0])
        # A side from -180 to 180 is the edge of the map.
        is_leap = (abs(sides) > 180) & (is_certain | (abs(sides) < 360 - 1e-6))
        turns = np.cumsum(np.sign(sides) * is_leap)
        if not turns.any() or (turns[-1] and shapely.get_dimensions(parts[index]) == 2):
            continue  # One that leaps only once goes round a pole.
        longest = abs(sides).argmax()
        ends = xy[longest - 1 : longest + 1, 0].tolist()
        xy[:, 0] -= 360 * turns
        if not is_certain and np.ptp(xy, axis=0).max() > _PLAIN_CROSSING:
            raise InputError(
                f"A shape has a side from longitude {ends[0]:g} to {ends[1]:g}, which could run "
                "either way round the globe. To cross 180°, count on past it, as in 170 to 190. "
                "Otherwise add a point along that side."
            )
        parts[index] = shapely.set_coordinates(shapely.force_2d(parts[index]), xy)
    return parts


def on_grid(grid: Grid, parts: Parts, crs: pyproj.CRS) -> Parts:
    """Parts in (column, row) coordinates, once for each turn of the globe that meets the grid."""
    placed = in_cells(grid, parts, crs)
    return on_each_turn(grid, placed, grid.window) if grid.wraps else placed


def in_cells(grid: Grid, parts: Parts, crs: pyproj.CRS) -> Parts:
    """As `on_grid`, but where the grid wraps each part comes once, on the turn of the first."""
    wkt = crs.to_wkt()
    if crs.is_geographic and not grid.is_geographic:
        parts = parts.around(grid, degrees=1)
    placed = parts.shapes
    if not crs.equals(grid.crs, ignore_axis_order=True):
        # Long straight sides curve in another projection.
        sizes = shapely.bounds(placed) @ [-1, -1, 1, 1]
        placed = shapely.segmentize(placed, np.maximum(sizes / 128, 1e-9))
        placed = _mapped(placed, lambda x, y: reproject(x, y, wkt, grid.wkt))
        placed = _without_leaps(placed) if grid.is_geographic else placed
    parts = Parts(_mapped(placed, lambda x, y: grid.positions(x, y)[::-1]), parts.owners)
    parts = parts.where(np.isfinite(shapely.length(parts.shapes)))
    if not (grid.wraps and parts.owners.size):
        return on_each_turn(grid, parts, grid.window)
    centres = shapely.bounds(parts.shapes) @ [0.5, 0, 0.5, 0]
    return parts.moved(np.rint(grid.nearest_turn(centres, grid.nearest_turn(centres[0])) - centres))


def on_each_turn(grid: Grid, parts: Parts, window: Window, margin: float = 0) -> Parts:
    """The parts that reach into a window, counting their copies a whole turn east or west."""
    box = window.left + margin, window.top, window.right - margin, window.bottom
    return parts.copies_near(box, 360 / grid.dx if grid.is_geographic else None)


def _mapped(shapes: Array, function: Any) -> Array:
    return np.asarray(shapely.transform(shapes, lambda xy: np.column_stack(function(*xy.T.copy()))))


def _in_degrees(shapes: Any) -> Array:
    """Each row whole and valid, and in one piece across 180°."""
    parts = valid_parts(shapes)
    wkt = shapes.crs.to_wkt()
    placed = _mapped(parts.shapes, lambda x, y: reproject(x, y, wkt, LONGITUDE_LATITUDE))
    parts = Parts(placed if shapes.crs.is_geographic else _without_leaps(placed), parts.owners)
    wests = shapely.bounds(parts.shapes)[:, 0]
    turns = np.rint((wests[np.searchsorted(parts.owners, parts.owners)] - wests) / 360)
    return _collected(parts.moved(360 * turns), len(shapes))


def buffered(shapes: Any, metres: float) -> Any:
    """A GeoSeries grown by a true distance, each shape on an equidistant plane about its middle."""
    rows = _in_degrees(shapes)
    origins = (shapely.bounds(rows) @ [[1, 0], [0, 1], [1, 0], [0, 1]]) / 2

    def around(each: Array) -> list[list[float]]:
        return np.repeat(origins, shapely.get_num_coordinates(each), axis=0).T.tolist()

    def to_plane(x: Array, y: Array) -> tuple[Array, Array]:
        bearing, _, distance = np.array(_EARTH.inv(*around(rows), x.tolist(), y.tolist()))
        return distance * np.sin(np.radians(bearing)), distance * np.cos(np.radians(bearing))

    def to_earth(x: Array, y: Array) -> tuple[Array, Array]:
        centres = around(grown)
        bearings = np.degrees(np.arctan2(x, y))
        longitudes, latitudes, _ = _EARTH.fwd(*centres, bearings, np.hypot(x, y))
        eastward = (np.subtract(longitudes, centres[0]) + 180) % 360 - 180
        return eastward + centres[0], np.asarray(latitudes)

    # So that a point's polygon has the area of its circle.
    angle = math.pi / 2 / _SIDES_PER_QUADRANT
    radius = metres * math.sqrt(angle / math.sin(angle))
    grown = shapely.buffer(_mapped(rows, to_plane), radius, quad_segs=_SIDES_PER_QUADRANT)
    return type(shapes)(_mapped(grown, to_earth), index=shapes.index, crs=LONGITUDE_LATITUDE)


def middles(shapes: Any) -> tuple[Array, Array, str]:
    """The x and y of each row's centroid, or NaN, and their CRS."""
    from reefgrid.io.tables.points import point_coordinates

    wkt = shapes.crs.to_wkt()
    if places := point_coordinates(shapes):
        return *places, wkt
    rows = shapes.to_numpy()
    if shapes.crs.is_geographic:
        rows, wkt = _in_degrees(shapes), LONGITUDE_LATITUDE
    x, y, *_ = shapely.bounds(shapely.centroid(rows)).T
    return x, y, wkt


def square_kilometres(shapes: Any) -> Array:
    """Each row's area on the ellipsoid."""
    parts = Parts.of(_in_degrees(shapes), np.arange(len(shapes))).polygons()
    outlines = shapely.orient_polygons(shapely.segmentize(parts.shapes, 0.1))
    areas = [_EARTH.geometry_area_perimeter(each)[0] for each in outlines]
    return np.bincount(parts.owners, areas, len(shapes)) / 1e6
