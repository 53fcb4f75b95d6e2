"""Keeping only some of a raster's cells."""

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.window import Window
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped, common_grid
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid_kernels.jit import Array


@operation
def mask(raster: Raster, *, where: Raster) -> Layer:
    """The raster where a mask is 1, and nodata elsewhere. Its units and kind stay as they are.

    Parameters
    ----------
    raster
        Any raster.
    where
        A mask on the same grid, such as from `depth_mask`, `rasterize` or a test in `calc`.
    """
    layer, chosen = as_layer(raster, "raster"), as_layer(where, "where")
    common_grid({"raster": layer, "where": chosen}, "Use `regrid` to put them on one.")
    name = repr(chosen)

    def keep(window: Window, values: Array, flags: Array) -> Array:
        return np.where(are_ones(flags, name), values, np.float32(np.nan))

    return Mapped(keep, [layer, chosen], layer.meaning, identity="mask")


def are_ones(flags: Array, name: str) -> Array:
    """Refuses any other values than 0, 1 and nodata, such as the depths themselves."""
    ones = flags == 1
    if (is_other := (np.abs(flags) > 0) & ~ones).any():
        message = f"'{name}' holds {flags[is_other][0]:g}, but a mask holds only 0 and 1."
        raise InputError(
            f"{message} Make one with `calc`, from a test such as `{name} > 0`.", about=name
        )
    return np.asarray(ones)
