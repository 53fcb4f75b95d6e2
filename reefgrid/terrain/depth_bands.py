"""The part of the seabed that lies within a band of depth."""

import math

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.units import parse_length
from reefgrid.grid.window import Window
from reefgrid.terrain.surface import Positive, SignCheck, metres_per_height, signed
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped
from reefgrid.tiling.operation import Raster, operation
from reefgrid_kernels.jit import Array


@operation
def depth_mask(
    elevation: Raster,
    *,
    shallowest: float | str = 0,
    deepest: float | str | None = None,
    positive: Positive | None = None,
) -> Layer:
    """1 where the seabed lies within a range of depths, ends included, and 0 elsewhere.

    Parameters
    ----------
    elevation, positive
        As for `aspect`.
    shallowest, deepest
        Below the surface, in metres or as lengths such as "100 ft". By default, all that is sea.
    """
    layer = signed(elevation, positive)
    check = SignCheck(layer)
    metres = metres_per_height(layer)
    top = parse_length(shallowest, "shallowest")
    bottom = math.inf if deepest is None else parse_length(deepest, "deepest")
    if top > bottom:
        raise InputError(
            f"`shallowest` is {top:g} m, below `deepest`. Exchange them.", "shallowest"
        )
    low, high = sorted(np.float32(-check.sign * depth / metres) for depth in (top, bottom))

    def within(window: Window, z: Array) -> Array:
        check(z)
        return np.where(np.isnan(z), z, (z >= low) & (z <= high))

    meaning = Meaning("depth_mask", None, f"From {top:g} to {bottom:g} m deep", "mask")
    return Mapped(within, [layer], meaning, identity=("within", low, high), copies=2)
