"""Slope, aspect and ruggedness."""

import functools
from dataclasses import replace
from typing import Literal

import numpy as np

from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.terrain.surface import (
    EDGE_RULES,
    Edges,
    Gradient,
    SignCheck,
    metres_per_height,
    window_cells,
)
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid_kernels import terrain
from reefgrid_kernels.jit import Array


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
        nodata as gdaldem does, and `arcgis` sets missing neighbours level with the centre.
    """
    layer = as_layer(elevation, "elevation")
    gradient = Gradient(layer, window_cells(size, layer), edges)
    function = functools.partial(gradient.derive, _slope, 0)
    meaning = Meaning("slope", "degrees", "Slope")
    return Mapped(function, [layer], meaning, identity=("slope", gradient), halo=gradient.halo)


@operation
def aspect(
    elevation: Raster,
    *,
    size: int | str = 3,
    edges: Edges = "plane",
    positive: Literal["up", "down"] | None = None,
) -> Layer:
    """The way the seabed faces: downhill, in degrees clockwise from the grid's north.

    Flat ground is nodata. The gradient is that of `slope`.

    Parameters
    ----------
    elevation
        Heights or depths. If no value is below zero, `positive` must be known.
    size
        As for `slope`.
    edges
        As for `slope`.
    positive
        `up` for heights or `down` for depths, in place of what the raster says.
    """
    layer = as_layer(elevation, "elevation")
    layer = layer.described(replace(layer.meaning, positive=positive or layer.meaning.positive))
    gradient = Gradient(layer, window_cells(size, layer), edges)
    function = functools.partial(_checked_aspect, gradient, SignCheck(layer))
    meaning = Meaning("aspect", "degrees", "Aspect", kind="angle")
    return Mapped(function, [layer], meaning, identity=("aspect", gradient), halo=gradient.halo)


@operation
def rugosity(
    elevation: Raster,
    *,
    method: Literal["vrm"] = "vrm",
    size: int | str = 3,
    edges: Edges = "plane",
) -> Layer:
    """The vector ruggedness measure: 1 minus the length of the mean unit normal in a window.

    It runs from 0, on any plane however steep, towards 1.

    Parameters
    ----------
    elevation
        Heights or depths.
    method
        `vrm`, as in the Benthic Terrain Modeler.
    size
        The window's width: an odd number of cells, or a length such as "250 m".
    edges
        As for `slope`. Only `plane` gives a value where the window lacks a normal.
    """
    layer = as_layer(elevation, "elevation")
    gradient, margin = Gradient(layer, 3, edges), window_cells(size, layer) // 2
    function = functools.partial(gradient.derive, functools.partial(_vrm, gradient.edges), margin)
    meaning = Meaning("rugosity", "1", "Vector ruggedness measure")
    return Mapped(function, [layer], meaning, identity=(method, gradient, margin), halo=margin + 1)


@operation
def tri(
    elevation: Raster, *, method: Literal["riley", "wilson"] = "riley", edges: Edges = "plane"
) -> Layer:
    """The terrain ruggedness index, in metres, from a cell's differences with its 8 neighbours.

    Parameters
    ----------
    elevation
        Heights or depths.
    method
        `riley` is the root of the summed squares. `wilson` is the mean absolute difference.
    edges
        As for `slope`.
    """
    layer = as_layer(elevation, "elevation")
    options = method == "riley", EDGE_RULES[edges], np.float32(metres_per_height(layer))
    meaning = Meaning("tri", "m", f"Terrain ruggedness index ({method.title()})")
    function = functools.partial(_tri, *options)
    return Mapped(function, [layer], meaning, identity=("tri", options), halo=1)


def _slope(p: Array, q: Array, out: Array) -> None:
    terrain.slope_degrees(p.ravel(), q.ravel(), out.ravel())


def _aspect(p: Array, q: Array, out: Array) -> None:
    terrain.aspect_degrees(p.ravel(), q.ravel(), out.ravel())


def _checked_aspect(gradient: Gradient, check_sign: SignCheck, window: Window, z: Array) -> Array:
    check_sign(z)
    return gradient.derive(_aspect, 0, window, z)


def _vrm(edges: int, p: Array, q: Array, out: Array) -> None:
    terrain.vector_ruggedness(p, q, edges, out)


def _tri(riley: bool, edges: int, scale: np.float32, window: Window, z: Array) -> Array:
    out = allocate((len(z), *window.shape))
    for frame, result in zip(blocks.dense(z), out, strict=True):
        terrain.ruggedness_index(frame, riley, edges, scale, result)
    return out
