"""How rough the seabed is."""

from typing import Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.spatial.neighbourhoods import focal_block, window_cells
from reefgrid.terrain.gradient import Derived, Gradient, of_terms
from reefgrid.terrain.ring_indices import from_rings
from reefgrid.terrain.surface import Edges, metres_per_height
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid_kernels import facing
from reefgrid_kernels.jit import Array


@operation
def rugosity(
    elevation: Raster,
    *,
    method: Literal["vrm", "surface_ratio", "arc_chord"] = "vrm",
    size: int | str = 3,
    edges: Edges = "plane",
) -> Layer:
    """Rugosity, by one of the Benthic Terrain Modeler's three measures.

    Parameters
    ----------
    elevation
        Heights or depths.
    method
        `vrm` is 1 minus the length of the mean unit normal: 0 on any plane, rising towards 1.
        `surface_ratio` is the surface's area over the map's, which steepness alone also raises.
        `arc_chord` takes the slope out of that, so any plane gives 1.
    size
        For `vrm`, the window's width: an odd number of cells, or a length such as "250 m".
    edges
        As for `slope`. Only `plane` gives a value where the window is incomplete.
    """
    layer = as_layer(elevation, "elevation")
    cells = window_cells(size, layer)
    if method == "vrm":
        finish = of_terms(facing.vector_ruggedness, cells, 1 if edges == "plane" else cells**2)
        meaning = Meaning("rugosity", "1", "Vector ruggedness measure")
        gradient = Gradient(layer, 3, edges, margin=cells // 2)
        return Derived(gradient, finish, meaning, (method, cells))
    if cells != 3:
        message = f"`{method}` is defined on 3 x 3 cells."
        raise InputError(f"{message} For a wider scale, take its `focal` mean.", "size")
    named = "Surface area ratio" if method == "surface_ratio" else "Arc-chord ratio"
    edges = "nodata" if edges == "arcgis" else edges
    return from_rings(method, layer, edges, Meaning("rugosity", "1", named), power=0)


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
    meaning = Meaning("tri", "m", f"Terrain ruggedness index ({method.title()})")
    return from_rings(method, as_layer(elevation, "elevation"), edges, meaning)


@operation
def roughness(elevation: Raster, *, size: int | str = 3, edges: Edges = "plane") -> Layer:
    """The highest cell of a square window minus the lowest, in metres.

    Parameters
    ----------
    elevation, size, edges
        As for `slope`. Above 3 x 3, `plane` takes only the cells that exist.
    """
    layer = as_layer(elevation, "elevation")
    meaning = Meaning("roughness", "m", "Roughness")
    if (cells := window_cells(size, layer)) == 3:
        return from_rings("roughness", layer, edges, meaning)
    metres = np.float32(metres_per_height(layer))
    fewest = cells**2 if edges == "nodata" else 1

    def spread(window: Window, z: Array) -> Array:
        lowest, highest = (focal_block(how, fewest, window, z) for how in ("min", "max"))
        return np.asarray((highest - lowest) * metres)

    identity = "roughness", cells, fewest, metres
    return Mapped(spread, [layer], meaning, identity=identity, halo=cells // 2, copies=3)
