"""The true areas of a grid's cells."""

import functools
import math

import numpy as np

from reefgrid.grid.grid import Grid
from reefgrid.grid.metres import cell_metres, is_true_to_scale
from reefgrid.grid.space import Space
from reefgrid_kernels.jit import Array

# A projection's scale is measured this far apart, and is as good as linear between.
_LATTICE_METRES, _MOST_LATTICE_LINES = 25_000, 513


def cell_areas(grid: Grid, rows: Array, columns: Array) -> Array:
    """The square metres of cells, in an array that broadcasts with their rows and columns."""
    if (by_row := _row_areas(grid)) is not None:
        return np.asarray(by_row[rows])
    lattice = _lattice_areas(grid)
    i, down = _on_lattice(rows, grid.height, lattice.shape[0])
    j, across = _on_lattice(columns, grid.width, lattice.shape[1])
    upper = lattice[i, j] + across * (lattice[i, j + 1] - lattice[i, j])
    lower = lattice[i + 1, j] + across * (lattice[i + 1, j + 1] - lattice[i + 1, j])
    return np.asarray(upper + down * (lower - upper))


def _on_lattice(cells: Array, n_cells: int, n_lines: int) -> tuple[Array, Array]:
    """Along one axis: the line before each cell, and the share of the way to the next."""
    position = cells * ((n_lines - 1) / max(n_cells - 1, 1))
    line = position.astype(int).clip(max=n_lines - 2)
    return line, position - line


@functools.lru_cache(maxsize=32)
def _row_areas(grid: Grid) -> Array | None:
    if grid.is_geographic:
        return -np.diff(_from_equator(grid, np.arange(grid.height + 1)))
    return np.multiply(*cell_metres(grid)) if is_true_to_scale(grid) else None


@functools.lru_cache(maxsize=8)
def _lattice_areas(grid: Grid) -> Array:
    """From the cross product of a cell's sides on the ellipsoid, which allows for any shear."""
    side = max(grid.dx, grid.dy) * grid.crs.axis_info[0].unit_conversion_factor

    def lines(n_cells: int) -> Array:
        count = min(int(n_cells * side / _LATTICE_METRES) + 2, _MOST_LATTICE_LINES)
        return np.linspace(0.5, n_cells - 0.5, count)

    rows, columns = lines(grid.height), lines(grid.width)
    share = min(1, 1000 / side)
    earth = Space(grid.wkt, is_flat=False)

    def along(down: float, across: float) -> Array:
        ends = (
            grid.coordinates(rows[:, None] + x * down, columns + x * across)
            for x in (-share / 2, share / 2)
        )
        first, second = (earth.places(x, y, grid.wkt) for x, y in ends)
        return np.asarray((second - first) / share)

    return np.nan_to_num(np.linalg.norm(np.cross(along(0, 1), along(1, 0), axis=0), axis=0))


def _from_equator(grid: Grid, rows: Array) -> Array:
    """The square metres between the equator and fractional rows, for one column of degrees."""
    geod = grid.crs.get_geod()
    assert geod is not None
    sine = np.sin(np.radians(np.clip(grid.coordinates(rows, 0)[1], -90, 90)))
    eccentricity = max(math.sqrt(geod.es), 1e-9)
    zone = sine / (1 - geod.es * sine**2) + np.arctanh(eccentricity * sine) / eccentricity
    return np.asarray(math.radians(grid.dx) * geod.b**2 * zone / 2)


def equal_area_rows(grid: Grid, rows: Array) -> Array:
    """Fractional rows whose fraction is of the cell's area, rather than of its latitudes."""
    if not grid.is_geographic:
        return rows
    whole = np.floor(rows)
    top, here, bottom = (_from_equator(grid, each) for each in (whole, rows, whole + 1))
    return whole + np.divide(top - here, top - bottom, out=rows - whole, where=top > bottom)
