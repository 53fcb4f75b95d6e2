"""Drawing shapes, in cell coordinates, on one window."""

import threading

import numpy as np
import shapely
from rasterio import Affine, features

from reefgrid.grid.window import Window
from reefgrid.tiling import blocks
from reefgrid_kernels.jit import Array

# rasterio changes the process's warning filters while it rasterises.
_RASTERISING = threading.Lock()
_MARGIN = 2


def burn(
    shapes: Array, bounds: Array, values: Array, fill: float, all_touched: bool, window: Window
) -> Array:
    """Single parts, each over those before it. `bounds` are theirs."""
    padded = window.grow(_MARGIN, _MARGIN)
    left, top, right, bottom = bounds.T
    is_near = (
        (right >= padded.left)
        & (left <= padded.right)
        & (bottom >= padded.top)
        & (top <= padded.bottom)
    )
    near, values = shapes[is_near], values[is_near]
    # A whole coastline would take longer to hand to GDAL than to draw.
    is_large = (shapely.get_num_coordinates(near) > 1000) & (shapely.get_dimensions(near) == 2)
    near[is_large] = shapely.clip_by_rect(
        near[is_large], padded.left, padded.top, padded.right, padded.bottom
    )
    pairs = [pair for pair in zip(near, values.tolist(), strict=True) if not pair[0].is_empty]
    if not pairs:
        return blocks.constant(fill, window.shape)
    out = np.full(padded.shape, fill, np.float32)
    place = Affine.translation(padded.left, padded.top)
    with _RASTERISING:
        features.rasterize(pairs, out=out, transform=place, all_touched=all_touched)
    return out[window.within(padded).slices]
