"""How steep the seabed is, which way it faces, and how those change."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.metres import row_metres
from reefgrid.grid.window import Window
from reefgrid.spatial.neighbourhoods import window_cells
from reefgrid.terrain.gradient import Derived, Gradient, of_terms
from reefgrid.terrain.ring_indices import from_rings
from reefgrid.terrain.surface import Edges, Positive, SignCheck, signed
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid_kernels import facing, rings
from reefgrid_kernels.jit import Array

f32 = np.float32


@operation
def slope(elevation: Raster, *, size: int | str = 3, edges: Edges = "plane") -> Layer:
    """The seabed's steepness, in degrees from the horizontal.

    Horn's method on 3 x 3 cells, as in GDAL and ArcGIS. Wider windows take the least-squares
    plane, whose slope is that of Wood's quadratic.

    Parameters
    ----------
    elevation
        Heights or depths.
    size
        The window's width: an odd number of cells, or a length such as "250 m".
    edges
        Beside nodata and the border, `plane` uses the neighbours that exist, `nodata` gives
        nodata as gdaldem does, and `arcgis` follows ArcGIS and the Benthic Terrain Modeler.
    """
    gradient = _gradient(as_layer(elevation, "elevation"), size, edges)
    return Derived(gradient, of_terms(facing.slope), Meaning("slope", "degrees", "Slope"), "slope")


@operation
def aspect(
    elevation: Raster,
    *,
    size: int | str = 3,
    edges: Edges = "plane",
    positive: Positive | None = None,
) -> Layer:
    """The way the seabed faces: downhill, in degrees clockwise from the grid's north.

    Flat ground is nodata. The gradient is that of `slope`.

    Parameters
    ----------
    elevation
        Heights or depths. If no value is below zero, `positive` must be known.
    size, edges
        As for `slope`.
    positive
        `up` for heights or `down` for depths, in place of what the raster says.
    """
    meaning = Meaning("aspect", "degrees", "Aspect", kind="angle")
    return _facing(signed(elevation, positive), size, edges, meaning, facing.aspect)


@operation
def eastness(
    elevation: Raster,
    *,
    size: int | str = 3,
    edges: Edges = "plane",
    positive: Positive | None = None,
) -> Layer:
    """The sine of the aspect: 1 facing east, -1 facing west, and 0 on flat ground.

    Parameters
    ----------
    elevation, size, edges, positive
        As for `aspect`.
    """
    meaning = Meaning("eastness", "1", "Eastness")
    return _facing(signed(elevation, positive), size, edges, meaning, facing.towards, 1, 0)


@operation
def northness(
    elevation: Raster,
    *,
    size: int | str = 3,
    edges: Edges = "plane",
    positive: Positive | None = None,
) -> Layer:
    """The cosine of the aspect: 1 facing north, -1 facing south, and 0 on flat ground.

    Parameters
    ----------
    elevation, size, edges, positive
        As for `aspect`.
    """
    meaning = Meaning("northness", "1", "Northness")
    return _facing(signed(elevation, positive), size, edges, meaning, facing.towards, 0, 1)


@operation
def hillshade(
    elevation: Raster,
    *,
    azimuth: float = 315,
    altitude: float = 45,
    exaggeration: float = 1,
    size: int | str = 3,
    edges: Edges = "plane",
    positive: Positive | None = None,
) -> Layer:
    """Shaded relief, as gdaldem's: from 1 facing away from the light to 255 facing it.

    Parameters
    ----------
    elevation, size, edges, positive
        As for `aspect`.
    azimuth, altitude
        Where the light comes from, in degrees clockwise from north and above the horizon.
    exaggeration
        A factor for the heights.
    """
    if not (math.isfinite(azimuth) and 0 <= altitude <= 90 and 0 < exaggeration < math.inf):
        raise InputError(
            "Give a finite `azimuth`, an `altitude` from 0 to 90, and an `exaggeration` above 0."
        )
    round_from_north, up = math.radians(azimuth), math.radians(altitude)
    sun = (
        math.sin(round_from_north) * math.cos(up),
        math.cos(round_from_north) * math.cos(up),
        math.sin(up),
    )
    meaning = Meaning("hillshade", None, "Hillshade", kind="shade")
    return _facing(
        signed(elevation, positive), size, edges, meaning, facing.shade, *sun, exaggeration
    )


@operation
def curvature(
    elevation: Raster,
    *,
    method: Literal["total", "plan", "profile"] = "total",
    size: int | str = 3,
    edges: Edges = "plane",
    positive: Positive | None = None,
) -> Layer:
    """How the seabed bends, per 100 m, with ArcGIS's signs at every size.

    A mound is positive in `total` and `plan`, but negative in `profile`. The surface is
    Zevenbergen and Thorne's on 3 x 3 cells, as in ArcGIS, and Wood's quadratic on more.

    Parameters
    ----------
    elevation, size, edges, positive
        As for `aspect`.
    method
        `total` is -100 times the Laplacian. `profile` is the part along the slope, and `plan` the
        part across it; both are 0 on level ground.
    """
    layer = signed(elevation, positive)
    meaning = Meaning("curvature", "1/(100 m)", f"Curvature ({method})")
    check = SignCheck(layer)
    cells = window_cells(size, layer)
    if cells == 3:
        return from_rings(f"{method}_curvature", layer, edges, meaning, check, power=-1)
    gradient = Gradient(layer, cells, edges, is_quadratic=True)
    scale = f32(check.sign / gradient.spacing.metres_per_height)
    finish = of_terms(rings.curvature_of_terms, method == "total", method == "plan", scale)
    return Derived(gradient, finish, meaning, ("curvature", method), check)


@operation
def slope_of_slope(elevation: Raster, *, size: int | str = 3, edges: Edges = "plane") -> Layer:
    """How fast the slope changes: `slope` again, on 3 x 3 cells, taking its degrees as metres.

    Parameters
    ----------
    elevation, size, edges
        As for the first `slope`.
    """
    meaning = Meaning("slope_of_slope", "degrees", "Slope of slope")
    return _slope_of(False, _gradient(as_layer(elevation, "elevation"), size, edges), meaning)


@operation
def slope_of_aspect(elevation: Raster, *, size: int | str = 3, edges: Edges = "plane") -> Layer:
    """How fast the aspect changes: its `slope` on 3 x 3 cells, where 359° and 1° differ by 2.

    Flat ground has no aspect, and is nodata.

    Parameters
    ----------
    elevation, size, edges
        As for `aspect`.
    """
    meaning = Meaning("slope_of_aspect", "degrees", "Slope of aspect")
    return _slope_of(True, _gradient(as_layer(elevation, "elevation"), size, edges), meaning)


def _gradient(layer: Layer, size: int | str, edges: Edges) -> Gradient:
    return Gradient(layer, window_cells(size, layer), edges)


def _facing(
    layer: Layer,
    size: int | str,
    edges: Edges,
    meaning: Meaning,
    kernel: Callable[..., None],
    *options: float,
) -> Layer:
    check = SignCheck(layer)
    finish = of_terms(kernel, *map(f32, (*options, check.sign)))
    return Derived(_gradient(layer, size, edges), finish, meaning, (meaning.name, options), check)


def _slope_of(is_aspect: bool, gradient: Gradient, meaning: Meaning) -> Layer:
    grid, edges = gradient.grid, gradient.edges

    def finish(window: Window, terms: Array, out: Array) -> None:
        first, second = allocate(window.grow(1, 1).shape), allocate((2, *window.shape))
        spacing = row_metres(grid, window.top, window.bottom)
        if is_aspect:  # Turning every aspect round changes none of their differences.
            facing.aspect(f32(1), terms, first)
            rings.gradient_of_bearings(first, *spacing, edges, second)
        else:
            facing.slope(terms, first)
            rings.gradient(first, *spacing, edges, second)
        facing.slope(second, out)

    return Derived(gradient, finish, meaning, meaning.name, copies=3)
