"""The square window around each cell, and its statistics."""

import functools
from dataclasses import replace
from typing import Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.metres import typical_cell_metres
from reefgrid.grid.units import parse_length
from reefgrid.grid.window import Window
from reefgrid.temporal.grouping import fewest_steps
from reefgrid.temporal.reductions import refuse_angles
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid_kernels import focal as kernels
from reefgrid_kernels.jit import Array

MAX_SIZE = 1001


def is_length(size: object) -> bool:
    return isinstance(size, str) and not size.strip().replace(".", "", 1).isdigit()


def window_cells(size: int | str, layer: Layer) -> int:
    """A window's odd width in cells, from cells or from a length."""
    cell = typical_cell_metres(layer.grid.require_regular(layer))
    if is_length(size):
        cells: float = 2 * int(parse_length(size, "size") / cell / 2 + 1e-6) + 1
    else:
        cells = float(size)
    if not 3 <= cells <= MAX_SIZE or cells % 2 != 1:
        raise InputError(
            f"`size` must be an odd number of cells from 3 to {MAX_SIZE}, or a length that spans "
            f"as many, such as '250 m'. It is {size!r}, on cells of {cell:.4g} m.",
            "size",
        )
    return int(cells)


@operation
def focal(
    raster: Raster,
    *,
    how: Literal["mean", "std", "min", "max"],
    size: int | str = 3,
    min_coverage: float = 0,
) -> Layer:
    """A statistic of the cells that have a value in a square window. Nodata stays nodata.

    Parameters
    ----------
    raster
        Any raster.
    how
        `std` is the population standard deviation, as in ArcGIS.
    size
        The window's width: an odd number of cells, or a length such as "250 m".
    min_coverage
        The share of the window, from 0 to 1, that must have a value.
    """
    layer = as_layer(raster, "raster")
    refuse_angles(layer)
    cells = window_cells(size, layer)
    source = layer.meaning
    fewest = int(fewest_steps(np.array(cells**2), min_coverage))
    meaning = replace(
        source,
        long_name=f"{source.long_name or source.name} (focal {how})",
        kind=source.kind if how in ("min", "max") else "continuous",
        positive=None if how == "std" else source.positive,
    )
    function = functools.partial(focal_block, how, fewest)
    return Mapped(
        function, [layer], meaning, identity=("focal", how, cells, fewest), halo=cells // 2
    )


def focal_block(how: str, fewest: int, window: Window, block: Array) -> Array:
    out = allocate((len(block), *window.shape))
    for frame, result in zip(blocks.dense(block), out, strict=True):
        if how in ("min", "max"):
            kernels.extreme(frame, np.float32(1 if how == "max" else -1), fewest, result)
        else:
            kernels.moments(frame, how == "std", fewest, result)
    return out
