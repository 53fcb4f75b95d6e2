"""A regular, north-up grid as one comparable value."""

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyproj
from affine import Affine

from reefgrid.errors import InputError
from reefgrid.grid.mesh import Mesh
from reefgrid.grid.window import Window
from reefgrid_kernels.jit import Array

LONGITUDE_LATITUDE = "EPSG:4326"
_OWN_PLANE = 'LOCAL_CS["curvilinear",UNIT["metre",1],AXIS["x",EAST],AXIS["y",NORTH]]'


def parse_crs(crs: Any) -> pyproj.CRS:
    try:
        return _cached_crs(crs.to_wkt() if hasattr(crs, "to_wkt") else crs)
    except pyproj.exceptions.CRSError:
        message = f"'{crs}' is not a known CRS. Give an EPSG code such as EPSG:32617, or WKT."
        raise InputError(message, "crs") from None


_cached_crs = functools.lru_cache(maxsize=64)(pyproj.CRS.from_user_input)


@functools.lru_cache(maxsize=64)
def same_crs(first: str, second: str) -> bool:
    one, other = parse_crs(first).to_2d(), parse_crs(second).to_2d()
    return first == second or one.equals(other, ignore_axis_order=True)


@functools.lru_cache(maxsize=64)
def _transformer(source: str, target: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(parse_crs(source), parse_crs(target), always_xy=True)


@functools.lru_cache(maxsize=64)
def _vertical_direction(wkt: str) -> str | None:
    return next((axis.direction for axis in parse_crs(wkt).axis_info[2:]), None)


def reproject(x: Array, y: Array, source: str, target: str) -> tuple[Array, Array]:
    """Coordinates in another CRS, NaN where there are none."""
    if same_crs(source, target):
        return x, y
    if x.size == 1:  # pyproj would take these for scalars.
        x2, y2 = reproject(np.repeat(x, 2), np.repeat(y, 2), source, target)
        return x2[:1].reshape(x.shape), y2[:1].reshape(y.shape)
    x, y = _transformer(source, target).transform(x, y)
    failed = ~(np.isfinite(x) & np.isfinite(y))
    return np.where(failed, np.nan, x), np.where(failed, np.nan, y)


@dataclass(frozen=True)
class Grid:
    """`height` x `width` cells of `dx` by `dy`, from the outer corner (`west`, `north`).

    With a `mesh` the cells lie where that says, and the rest gives only their typical size.
    """

    wkt: str
    west: float
    north: float
    dx: float
    dy: float
    height: int
    width: int
    mesh: Mesh | None = None

    @classmethod
    def curvilinear(cls, longitudes: Array, latitudes: Array) -> Grid:
        mesh = Mesh(longitudes, latitudes)
        size, (height, width) = mesh.typical_metres, latitudes.shape
        return cls(_OWN_PLANE, 0, 0, size, size, height, width, mesh)

    def require_regular(self, name: object, argument: str | None = None) -> Grid:
        if self.mesh is not None:
            message = f"'{name}' is on a curvilinear grid. Put it on a regular one with `regrid`."
            raise InputError(message, argument)
        return self

    @property
    def crs(self) -> pyproj.CRS:
        return parse_crs(self.wkt)

    @functools.cached_property
    def is_geographic(self) -> bool:
        return bool(self.crs.is_geographic)

    @property
    def positive(self) -> str | None:
        """Which way the vertical CRS counts, if there is one."""
        return _vertical_direction(self.wkt)

    @property
    def wraps(self) -> bool:
        """Whether the last column's eastern neighbour is the first."""
        return self.is_geographic and abs(self.width * self.dx - 360) < 0.05 * self.dx

    @property
    def window(self) -> Window:
        return Window(0, self.height, 0, self.width)

    @property
    def transform(self) -> Affine:
        return Affine(self.dx, 0, self.west, 0, -self.dy, self.north)

    @property
    def cf_axes(self) -> list[tuple[Array, dict[str, Any]]]:
        """The cells' centres along y and then x, each with its CF attributes."""
        x, y = self.coordinates(np.arange(self.height) + 0.5, np.arange(self.width) + 0.5)
        described = {attrs.get("axis"): attrs for attrs in self.crs.cs_to_cf()}
        return [(y, described.get("Y", {})), (x, described.get("X", {}))]

    @property
    def georeference(self) -> dict[str, str]:
        """The attributes of a grid mapping that GDAL and rioxarray read."""
        transform = " ".join(map(str, self.transform.to_gdal()))
        return {"crs_wkt": self.wkt, "spatial_ref": self.wkt, "GeoTransform": transform}

    def coordinates(self, rows: Any, columns: Any) -> tuple[Array, Array]:
        """The x and y of fractional positions; a cell's centre is at its index plus a half."""
        return self.west + np.asarray(columns) * self.dx, self.north - np.asarray(rows) * self.dy

    def positions(self, x: Array, y: Array) -> tuple[Array, Array]:
        """The fractional rows and columns of coordinates, taking longitudes as they are."""
        return (self.north - y) / self.dy, (x - self.west) / self.dx

    def locate(self, x: Array, y: Array, wkt: str) -> tuple[Array, Array]:
        """`positions` for coordinates in any CRS."""
        if self.mesh is not None:
            return self.mesh.positions(*reproject(x, y, wkt, LONGITUDE_LATITUDE))
        return self.positions(*reproject(x, y, wkt, self.wkt))

    def nearest_turn(self, columns: Any, around: float | None = None) -> Any:
        """Move columns by whole turns of the globe, to lie nearest the middle or `around`."""
        if not self.is_geographic:
            return columns
        turn = self.width if self.wraps else 360 / self.dx
        middle = self.width / 2 if around is None else around
        return columns - turn * np.floor((columns - middle) / turn + 0.5)

    def crop(self, window: Window) -> Grid:
        west, north = self.coordinates(window.top, window.left)
        height, width = window.shape
        return replace(self, west=float(west), north=float(north), height=height, width=width)

    def parts(self, window: Window) -> list[tuple[Window, int]]:
        """The pieces of `window` on the grid, each with the columns to add to put it back."""
        turns = range(1)
        if self.wraps:
            turns = range(window.left // self.width, (window.right - 1) // self.width + 1)
        shifts = [turn * self.width for turn in turns]
        pieces = [(window.shift(0, -shift) & self.window, shift) for shift in shifts]
        return [(piece, shift) for piece, shift in pieces if piece.size]

    def window_of(self, other: Grid) -> Window | None:
        """Where `other` lies, if its cells are this grid's cells, on it or beyond its edge."""
        if self.mesh or other.mesh:
            return self.window if self == other else None
        if not same_crs(self.wkt, other.wkt):
            return None
        x, y = other.coordinates([0, other.height], [0, other.width])
        rows, columns = self.positions(x, y)
        columns += self.nearest_turn(columns.mean()) - columns.mean()
        top, left = round(rows[0]), round(columns[0])
        window = Window(top, top + other.height, left, left + other.width)
        misfit = np.abs(np.concatenate([rows, columns]) - window)
        # Coordinates stored as float32 can be off by more than a hundredth of a fine cell.
        float32_error = 2.0**-23 * np.abs(np.concatenate([y / self.dy, x / self.dx]))
        tolerance = np.clip(float32_error if self.is_geographic else 0, 0.01, 0.25)
        return window if (misfit <= tolerance).all() else None

    def matches(self, other: Grid) -> bool:
        return self == other or self.window_of(other) == self.window

    def __str__(self) -> str:
        size = f"{self.height} x {self.width}"
        if self.mesh is not None:
            return f"{size} curvilinear cells of about {self.dx / 1000:.3g} km"
        digits = max(0, 3 - math.floor(math.log10(self.dx)))
        return (
            f"{size} cells of {self.dx:.6g} x {self.dy:.6g} from "
            f"({round(self.west, digits)}, {round(self.north, digits)}) in {self.crs.name}"
        )
