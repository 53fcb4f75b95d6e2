"""Fitting a north-up grid to coordinates as they are stored."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import LONGITUDE_LATITUDE, Grid, parse_crs
from reefgrid.grid.units import metres_per
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

# A lone cell's size cannot be seen in its coordinates. This is Coral Reef Watch's.
_LONE_CELL_DEGREES = 0.05


class Orientation(NamedTuple):
    """A grid, and which of the stored axes run against it."""

    grid: Grid
    flip_rows: bool
    flip_columns: bool


def choose_crs(crs: Any, in_degrees: bool, subject: str) -> str:
    """The WKT of `crs`. Axes that say they are longitude and latitude outrank a projected label."""
    if in_degrees and (crs is None or not parse_crs(crs).is_geographic):
        crs = LONGITUDE_LATITUDE
    if crs is None:
        raise InputError(
            f"{subject} does not say what CRS it is in. Give `crs`, such as EPSG:32617, when "
            "opening it; on a DataArray, call .rio.write_crs().",
            "crs",
        )
    return str(parse_crs(crs).to_wkt())


def fit_grid(
    x: Array, y: Array, wkt: str, subject: str, cell_size: tuple[float, float] | None = None
) -> Orientation:
    """The regular grid with these cell centres. `cell_size` serves axes that have one cell."""
    if not (x.size and y.size):
        raise InputError(f"{subject} has no cells. Check the direction of any slice taken of it.")
    if x.ndim == 2 and (x == x[:1]).all() and (y == y[:, :1]).all():
        x, y = x[0], y[:, 0]
    if x.ndim == 2:
        return Orientation(Grid.curvilinear(x, y), flip_rows=False, flip_columns=False)
    geographic = parse_crs(wkt).is_geographic
    try:
        x_first, dx = _fit_axis(x, f"The x coordinates of {subject}", is_longitude=geographic)
        y_first, dy = _fit_axis(y, f"The y coordinates of {subject}", is_longitude=False)
    except InputError:
        if not (geographic and _varies_smoothly(x) and _varies_smoothly(y)):
            raise
        longitudes, latitudes = np.meshgrid(x, y)
        return Orientation(Grid.curvilinear(longitudes, latitudes), False, False)
    if cell_size is None:
        known = abs(dx or dy)
        if not known and not geographic:
            raise InputError(f"{subject} is one cell of unknown size. Give it a geotransform.")
        if not known:
            logger.info("%s is one cell, taken to be %g° wide.", subject, _LONE_CELL_DEGREES)
        cell_size = (known or _LONE_CELL_DEGREES,) * 2
    width, height = abs(dx or cell_size[0]), abs(dy or cell_size[1])
    west = min(x_first, x_first + dx * (x.size - 1)) - width / 2
    north = max(y_first, y_first + dy * (y.size - 1)) + height / 2
    grid = Grid(wkt, west, north, width, height, y.size, x.size)
    return orient(grid, dy > 0, dx < 0, subject)


def _varies_smoothly(coordinates: Array) -> bool:
    """As a model's stretched grid does, and a regular one with rows missing does not."""
    steps = np.diff(coordinates.astype(float))
    return steps.size > 0 and bool((np.abs(np.diff(steps)) < 0.4 * np.abs(steps[1:])).all())


def orient(grid: Grid, flip_rows: bool, flip_columns: bool, subject: str) -> Orientation:
    """Check a grid's latitudes, and drop a last column that repeats the first."""
    _, latitudes = grid.coordinates([0.5, grid.height - 0.5], 0)
    if grid.is_geographic and np.abs(latitudes).max() > 90.001:
        raise InputError(
            f"{subject} is labelled as longitude and latitude, but its y coordinates reach "
            f"{np.abs(latitudes).max():g}. Give its true `crs`.",
            "crs",
        )
    if not flip_columns and (shorter := replace(grid, width=grid.width - 1)).wraps:
        grid = shorter
    return Orientation(grid, flip_rows, flip_columns)


def _fit_axis(stored: Array, subject: str, is_longitude: bool) -> tuple[float, float]:
    """The first centre and the signed step, which is 0 for a single cell."""
    values = stored.astype(np.float64)
    was_float32 = np.array_equal(values, stored.astype(np.float32))
    noise = float(np.abs(values).max()) * (2.0**-23 if was_float32 else 2.0**-50)
    if is_longitude and values.size > 1 and np.abs(np.diff(values)).max() > 180:
        values = np.unwrap(values, period=360)
    if values.size == 1:
        return float(str(np.float32(values[0]))) if was_float32 else float(values[0]), 0.0
    index = np.arange(values.size)
    centred = index - index.mean()
    fitted = float((centred * (values - values[0])).sum() / (centred * centred).sum())
    first = float((values - fitted * index).mean())
    misfit = np.abs(values - first - fitted * index).max()
    if not fitted or not misfit <= max(0.05 * abs(fitted), min(2 * noise, 0.5 * abs(fitted))):
        raise InputError(
            f"{subject} are not evenly spaced: steps run from {np.diff(values).min():g} to "
            f"{np.diff(values).max():g}. Resample it to a regular grid first."
        )
    return _round_axis(values, fitted, allowed=max(noise, 1.5 * misfit)) or (first, fitted)


def _round_axis(values: Array, fitted: float, allowed: float) -> tuple[float, float] | None:
    """The round start and step that the publisher meant, if any explain the values as well."""
    index = np.arange(values.size)
    steps = [float(f"{fitted:.{digits}g}") for digits in (1, 2, 3)]
    if abs(fitted) < 1:
        steps.append(1 / round(1 / fitted))
    for step in (step for step in steps if abs(step / fitted - 1) < 0.2):
        mean = float((values - step * index).mean())
        on_half_step = round(2 * mean / step) * step / 2
        for start in (on_half_step, *(round(mean, digits) for digits in range(7)), mean):
            if np.abs(values - start - step * index).max() <= allowed:
                return start, step
    return None


def stated_cell_size(mapping: Mapping[str, Any]) -> tuple[float, float] | None:
    """The cell size in a grid mapping written by GDAL or rioxarray."""
    terms = [abs(float(term)) for term in mapping.get("GeoTransform", "").split()]
    return (terms[1], terms[5]) if terms else None


def in_crs_units(coordinates: Array, units: str | None, wkt: str) -> Array:
    """Projected coordinates in their CRS's unit: ocean models often store kilometres."""
    crs, metres = parse_crs(wkt), metres_per(units)
    if metres is None or not crs.is_projected:
        return coordinates
    ratio = metres / crs.axis_info[0].unit_conversion_factor
    # Feet are feet, whichever of the two the label names.
    return coordinates if abs(ratio - 1) < 1e-4 else coordinates * ratio
