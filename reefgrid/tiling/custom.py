"""Users' own tile processing."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import rasterio.windows
import xarray as xr
from affine import Affine

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.tiling.mapped import Mapped, common_grid
from reefgrid.tiling.operation import Raster, as_layer
from reefgrid.tiling.scheduler import iter_blocks
from reefgrid.tiling.to_xarray import to_dataarray
from reefgrid_kernels.jit import Array

# What a typical numpy function takes, in float32 tiles. One that takes more must be allowed for.
_FUNCTION_COPIES = 12


def map_tiles(
    function: Callable[..., Any],
    *rasters: Raster,
    halo: int = 0,
    name: str | None = None,
    units: str | None = None,
) -> xr.DataArray:
    """Apply a numpy function to each tile of one or more rasters, lazily.

    Parameters
    ----------
    function
        Takes a two-dimensional float32 array for each raster, north-up with NaN for nodata, and
        returns an array of the same shape. It is called once for each tile and time step, from
        several threads, and may change the arrays that it is given.
    rasters
        On one grid. Static ones are repeated for each step of the others.
    halo
        Cells added on every side before the call and trimmed after it, NaN beyond the grid.
    name, units
        The result's name and units.
    """
    if not rasters or halo < 0:
        raise InputError("map_tiles needs at least one raster, and a `halo` of 0 or more cells.")
    layers = {f"raster {n}": as_layer(raster, "rasters") for n, raster in enumerate(rasters, 1)}
    common_grid(layers, "Use `regrid` first.")
    called = getattr(function, "__name__", type(function).__name__)
    meaning = Meaning(name or called.strip("<>"), units)
    apply = functools.partial(_apply, function, halo)
    layer = Mapped(
        apply,
        list(layers.values()),
        meaning,
        halo=halo,
        skips_empty=False,
        copies=len(layers) + _FUNCTION_COPIES,
    )
    step = f"{layer} = map_tiles({called}, {', '.join(map(repr, layer.inputs))}, halo={halo})"
    return to_dataarray(layer.described(meaning, [*layer.history, step]))


def _apply(function: Callable[..., Any], halo: int, window: Window, *inputs: Array) -> Array:
    broadcast = np.broadcast_arrays(*inputs)
    out = np.empty((len(broadcast[0]), *window.shape), np.float32)
    for step, frames in enumerate(zip(*broadcast, strict=True)):
        result = np.ma.filled(np.ma.asarray(function(*map(np.copy, frames)), np.float32), np.nan)
        if result.shape != frames[0].shape:
            raise InputError(
                f"The function given to map_tiles returned shape {result.shape} for a tile of "
                f"shape {frames[0].shape}. Return the whole tile; the halo is trimmed afterwards."
            )
        out[step] = result[window.within(window.grow(halo, halo)).slices]
    return out


@dataclass(frozen=True)
class Tile:
    """One time step of one tile. `window` places `data` in the raster, `transform` in its CRS."""

    data: Array
    window: rasterio.windows.Window
    transform: Affine
    time: np.datetime64 | None


def iter_tiles(raster: Raster) -> Iterator[Tile]:
    """Stream a raster's tiles, computed on all cores a little ahead of the loop.

    Each tile has a two-dimensional float32 `data`, a rasterio `window`, a `transform` and a
    `time`, which is None for a static raster. A tile's steps come together, in date order.
    """
    layer = as_layer(raster, "raster")
    for window, steps, block in iter_blocks(layer):
        place = rasterio.windows.Window(window.left, window.top, *window.shape[::-1])
        for step, frame in zip(steps, block, strict=True):
            time = layer.times.stamps[step] if layer.times else None
            yield Tile(frame.copy(), place, layer.grid.crop(window).transform, time)
