"""The true size and extent of a grid's cells on the ground."""

import functools
import logging

import numpy as np

from reefgrid.grid.grid import LONGITUDE_LATITUDE, Grid, reproject
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

# UTM and State Plane stay well within this, and keep their nominal size as they do in every GIS.
TOLERATED_DISTORTION = 0.01


def _length(grid: Grid, rows: Array, column: float, down: float, across: float) -> Array:
    """Geodesic lengths of short lines through the cells' centres, scaled up to whole cells."""
    geodetic = grid.crs.geodetic_crs
    geod = grid.crs.get_geod()
    assert geodetic is not None and geod is not None
    share = min(1.0, (1e-2 if grid.is_geographic else 1e3) / max(grid.dx, grid.dy))
    ends = []
    for side in (-share / 2, share / 2):
        x, y = np.broadcast_arrays(*grid.coordinates(rows + side * down, column + side * across))
        longitude, latitude = reproject(x.copy(), y.copy(), grid.wkt, geodetic.to_wkt())
        ends += [longitude.tolist(), np.clip(latitude, -90, 90).tolist()]
    return np.asarray(np.maximum(geod.inv(*ends)[2], 1e-9) / share)


def _measure(grid: Grid, rows: Array, column: float) -> tuple[Array, Array]:
    return _length(grid, rows, column, 0, 1), _length(grid, rows, column, 1, 0)


@functools.lru_cache(maxsize=32)
def cell_metres(grid: Grid) -> tuple[Array, Array]:
    """The width and height in metres of the cells in each row, along the middle column."""
    if _keeps_nominal_size(grid):
        unit = grid.crs.axis_info[0].unit_conversion_factor
        return np.full(grid.height, grid.dx * unit), np.full(grid.height, grid.dy * unit)
    return _measure(grid, np.arange(grid.height) + 0.5, grid.width / 2)


def middle_cell_area(grid: Grid) -> float:
    """The area in square metres of a cell in the middle row."""
    width, height = (float(sizes[grid.height // 2]) for sizes in cell_metres(grid))
    return width * height


def _keeps_nominal_size(grid: Grid) -> bool:
    if grid.is_geographic or grid.crs.geodetic_crs is None:  # The latter is a local survey grid.
        return not grid.is_geographic
    projection = grid.crs.to_2d().coordinate_operation
    if projection and projection.method_name.startswith(("Mercator", "Popular Visualisation")):
        return False
    probes = _measure(grid, np.array([0, grid.height // 2, grid.height - 1]) + 0.5, grid.width / 2)
    nominal = np.array([[grid.dx], [grid.dy]]) * grid.crs.axis_info[0].unit_conversion_factor
    return not np.abs(np.array(probes) / nominal - 1).max() > TOLERATED_DISTORTION


def is_true_to_scale(grid: Grid) -> bool:
    return _keeps_nominal_size(grid) and _uncorrected_distortion(grid) <= TOLERATED_DISTORTION


def row_metres(grid: Grid, top: int, bottom: int) -> tuple[Array, Array]:
    """`cell_metres` for a run of rows, repeating the edge rows beyond the grid."""
    rows = np.clip(np.arange(top, bottom), 0, grid.height - 1)
    dx, dy = cell_metres(grid)
    return dx[rows], dy[rows]


def typical_cell_metres(grid: Grid) -> float:
    """The longer side of the middle cell."""
    return max(float(sizes[grid.height // 2]) for sizes in cell_metres(grid))


@functools.lru_cache(maxsize=32)
def _uncorrected_distortion(grid: Grid) -> float:
    """What sizes by row cannot allow for: change from the middle to the sides, and shear."""
    if grid.is_geographic or grid.crs.geodetic_crs is None:
        return 0.0
    rows = np.array([0.5, grid.height - 0.5])
    west, middle, east = (np.array(_measure(grid, rows, grid.width * at)) for at in (0, 0.5, 1))
    diagonal = _length(grid, rows, grid.width / 2, 1, 1)
    skew = (diagonal**2 - (middle**2).sum(axis=0)) / (2 * middle.prod(axis=0))
    stretch = np.array([west, east]) / middle - 1
    return float(np.nan_to_num(np.abs([*stretch.ravel(), *skew / 2])).max())


def warn_of_distortion(grid: Grid, name: object) -> None:
    if (distortion := _uncorrected_distortion(grid)) > TOLERATED_DISTORTION:
        logger.warning(
            "The projection of '%s' shears its cells, or changes their scale from west to east, by "
            "%.1f%%. Gradients and radii are off by as much. Regrid it to UTM or to degrees.",
            name, 100 * distortion,
        )  # fmt: skip


def bounds_in_degrees(grid: Grid) -> tuple[float, float, float, float]:
    cells = np.meshgrid(np.linspace(0, grid.height, 33), np.linspace(0, grid.width, 33))
    x, y = grid.coordinates(*cells)
    if not grid.is_geographic:
        x, y = reproject(x, y, grid.wkt, LONGITUDE_LATITUDE)
        x = x[16, 16] + (x - x[16, 16] + 180) % 360 - 180
    return np.nanmin(x), np.nanmin(y), np.nanmax(x), np.nanmax(y)
