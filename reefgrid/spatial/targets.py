"""The grid that covers another in a given CRS and at a given resolution."""

import logging
import math
import re

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import LONGITUDE_LATITUDE, Grid, parse_crs, reproject, same_crs
from reefgrid.grid.metres import middle_cell_area, typical_cell_metres
from reefgrid.grid.units import parse_length
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

_MOST_CELLS_ACROSS = 5_000_000
_PER_DEGREE = {"deg": 1, "°": 1, "arcmin": 60, "'": 60, "arcsec": 3600, '"': 3600}
_NUMBER_OR_ANGLE = (
    r"(?P<number>(\d+\.?\d*|\.\d+)(e[-+]?\d+)?)(/(?P<over>[1-9]\d*))? *"
    r"""((?P<unit>deg|°|'|"|arc[ -]?min|arc[ -]?sec)[a-z]*)?"""
)
# A little more than the equator. Beyond it, a projection is running away to infinity.
_WIDEST_MAP_METRES = 4.5e7
_PROBES = 129


def covering(source: Grid, crs: str | None, resolution: float | str | None) -> Grid:
    """In the source's own CRS it starts from the source's corner, and otherwise from the origin."""
    x, y, own = _outline(source)
    if str(crs).lower() == "utm":
        crs = _utm_zone(x, y, own)
    wkt = own if crs is None else parse_crs(crs).to_wkt()
    is_same = source.mesh is None and same_crs(wkt, own)
    if is_same and resolution is None:
        return source
    x, y = reproject(x, y, own, wkt)
    is_geographic = parse_crs(wkt).is_geographic
    axis = parse_crs(wkt).axis_info[0]
    unit_metres = 0 if is_geographic else axis.unit_conversion_factor
    if not max(np.ptp(x), np.ptp(y)) * unit_metres <= _WIDEST_MAP_METRES:
        raise InputError(
            f"The raster, {source}, reaches beyond where {crs} holds. Cut it with `clip`.", "crs"
        )
    if is_geographic and not is_same:
        x, y = _round_the_globe(source, x, y)
    elif not is_same and not source.wraps and np.diff(np.sort(x)).max() > np.ptp(x) / 2:
        logger.warning("The raster crosses the edge of %s, so its grid spans that whole map.", crs)
    west, south, east, north = x.min(), y.min(), x.max(), y.max()
    side = _side(source, wkt, resolution, ((west + east) / 2, (south + north) / 2))
    if is_same:
        left, top = source.west, source.north
    else:
        left, top = math.floor(west / side + 1e-6) * side, math.ceil(north / side - 1e-6) * side
    if is_geographic:
        top = min(top, max(90, north))
    height, width = (max(math.ceil(span / side - 1e-6), 1) for span in (top - south, east - left))
    if is_geographic:
        width = min(width, math.ceil(360 / side - 1e-6))
    if max(height, width) > _MOST_CELLS_ACROSS or (is_geographic and side > 20):
        raise InputError(
            f"A `resolution` of {side:g} {axis.unit_name}s gives {height} x {width} cells. "
            "A plain number is in the CRS's own unit, so give a length such as '250 m'.",
            "resolution",
        )
    return Grid(wkt, float(left), float(top), side, side, height, width)


def _utm_zone(x: Array, y: Array, wkt: str) -> str:
    longitude, latitude = map(np.nanmedian, reproject(x, y, wkt, LONGITUDE_LATITUDE))
    first_zone = 32601 if latitude >= 0 else 32701
    return f"EPSG:{first_zone + int((longitude + 180) % 360 // 6)}"


def _outline(source: Grid) -> tuple[Array, Array, str]:
    if source.mesh is not None:
        every = max(min(source.window.shape) // _PROBES, 1)
        cut = np.ix_(*(np.r_[0:n:every, n - 1] for n in source.window.shape))
        x, y = source.mesh.longitudes[cut].astype(float), source.mesh.latitudes[cut].astype(float)
        return x[np.isfinite(x + y)], y[np.isfinite(x + y)], parse_crs(LONGITUDE_LATITUDE).to_wkt()
    rows, columns = np.meshgrid(*(np.linspace(0, n, _PROBES) for n in source.window.shape))
    x, y = source.coordinates(rows.ravel(), columns.ravel())
    return x, y.clip(-90, 90) if source.is_geographic else y, source.wkt


def _round_the_globe(source: Grid, x: Array, y: Array) -> tuple[Array, Array]:
    """Longitudes that run on past 180°, from the far side of the widest gap between them."""
    ordered = np.sort((x + 180) % 360 - 180)
    gaps = np.diff(ordered, append=ordered[0] + 360)
    rows, columns = source.locate(np.zeros(2), np.array([-90.0, 90]), LONGITUDE_LATITUDE)
    held = (rows > 0) & (rows < source.height) & (columns > 0) & (columns < source.width)
    if held.any() or gaps.max() < 10:
        return np.array([-180.0, 180]), np.append(y, np.array([-90, 90])[held])
    west = ordered[(gaps.argmax() + 1) % gaps.size]
    return west + (ordered - west) % 360, y


def _side(
    source: Grid, wkt: str, resolution: float | str | None, middle: tuple[float, float]
) -> float:
    is_geographic = parse_crs(wkt).is_geographic
    plain = re.fullmatch(_NUMBER_OR_ANGLE, str(resolution).strip().lower())
    if plain and plain["unit"] and not is_geographic:
        message = f"`resolution` is {resolution}, but the CRS is not in degrees."
        raise InputError(f"{message} Give a length.", "resolution")
    if plain:
        per_degree = _PER_DEGREE[re.sub("[ -]", "", plain["unit"] or "°")]
        side = float(plain["number"]) / int(plain["over"] or 1) / per_degree
    else:
        # Measured on the new grid, where a unit of a projection need not be a true metre.
        unit = 1e-3 if is_geographic else 1.0
        probe = Grid(wkt, *middle, unit, unit, 1, 1)
        if resolution is None:
            area = middle_cell_area(source)
            side = float(f"{unit * math.sqrt(area) / typical_cell_metres(probe):.3g}")
        elif is_geographic:
            side = parse_length(resolution, "resolution") / (typical_cell_metres(probe) / unit)
        else:
            nominal = parse_crs(wkt).axis_info[0].unit_conversion_factor
            side = parse_length(resolution, "resolution") / nominal
    if not 0 < side < math.inf:
        raise InputError(f"`resolution` must be above zero, not {resolution}.", "resolution")
    return side
