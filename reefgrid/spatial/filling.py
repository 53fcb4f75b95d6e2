"""Giving values to the nodata cells near others, as along a coast."""

import functools

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.metres import cell_metres
from reefgrid.grid.window import Window
from reefgrid.spatial.angles import circular
from reefgrid.spatial.interpolation import Interpolator
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid_kernels.jit import Array


@operation
def fill_gaps(raster: Raster, *, max_distance: float | str) -> Layer:
    """Fill nodata cells from the cells within reach, weighted by the inverse square of distance.

    Cells that have a value keep it. Angles are blended as directions, and classes take the nearest.

    Parameters
    ----------
    raster
        A raster with gaps, such as a satellite product that stops short of the shore.
    max_distance
        The reach from centre to centre, in metres or as a length such as "5 km".
    """
    layer = as_layer(raster, "raster")
    interpolator = Interpolator.of(layer, "idw", max_distance)
    grid = layer.grid.require_regular(layer)
    nearest = min(sizes[grid.height // 2] for sizes in cell_metres(grid))
    if interpolator.reach < nearest * (1 - 1e-9):
        message = f"`max_distance` reaches no other cell: the nearest is {nearest:.4g} m away."
        raise InputError(f"{message} Give a length such as '5 km'.", "max_distance")

    def filled(each: Layer) -> Layer:
        function = functools.partial(_fill, interpolator, layer.meaning.is_categorical)
        identity = "fill", interpolator, layer.meaning.is_categorical
        return Mapped(
            function, [each], each.meaning, identity=identity, halo=interpolator.halo, copies=14
        )

    result = circular(layer, filled)
    if layer.meaning.kind != "angle":
        return result
    return Mapped(_own_or_filled, [layer, result], layer.meaning, identity="own", skips_empty=False)


def _fill(interpolator: Interpolator, takes_nearest: bool, window: Window, block: Array) -> Array:
    margins = interpolator.halo(window)
    padded = window.grow(*margins)
    out = block[:, *window.within(padded).slices].copy()
    for step, result in enumerate(out):
        frame = block[step : step + 1]
        rows, columns = np.nonzero(np.isnan(result) & _any_nearby(~np.isnan(frame[0]), *margins))
        places = rows + (window.top + 0.5), columns + (window.left + 0.5)
        if takes_nearest:
            result[rows, columns] = interpolator.read(
                padded.corner, frame, np.zeros(1, int), *places, np.empty(1)
            )
        else:
            result[rows, columns] = interpolator.weigh(padded, frame, *places, fills=True)[0]
    return out


def _any_nearby(flags: Array, rows: int, columns: int) -> Array:
    """Whether a flag is set within so many rows and columns of each cell inside that halo."""
    for reach in (rows, columns):
        totals = np.pad(np.cumsum(flags, axis=0, dtype=np.int32), ((1, 0), (0, 0)))
        flags = (totals[2 * reach + 1 :] > totals[: -2 * reach - 1]).T
    return flags


def _own_or_filled(window: Window, own: Array, filled: Array) -> Array:
    return np.where(np.isnan(own), filled, own)
