"""Reading a layer as a surface in true metres, with heights positive upward."""

import functools
import logging
import threading
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import UNKNOWN
from reefgrid.grid.metres import (
    TOLERATED_DISTORTION,
    east_west_distortion,
    row_metres,
    typical_cell_metres,
)
from reefgrid.grid.units import metres_per, parse_length
from reefgrid.grid.window import Window
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.resources import using
from reefgrid.tiling.scheduler import iter_blocks
from reefgrid_kernels import terrain
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)

Edges = Literal["plane", "nodata", "arcgis"]
EDGE_RULES = {
    "plane": terrain.EDGES_PLANE,
    "nodata": terrain.EDGES_NODATA,
    "arcgis": terrain.EDGES_ARCGIS,
}
MAX_SIZE = 1001


def metres_per_height(layer: Layer) -> float:
    """Unlabelled heights are metres, unless the CRS is in another unit."""
    axes = layer.grid.require_regular(layer, "elevation").crs.axis_info
    if units := layer.meaning.units:
        if factor := metres_per(units):
            return factor
        problem = f"is in '{units}', which is not a length"
    elif len(axes) > 2:
        return axes[2].unit_conversion_factor
    elif layer.grid.is_geographic or axes[0].unit_conversion_factor == 1:
        return 1.0
    else:
        problem = f"has coordinates in {axes[0].unit_name} and does not say what its heights are in"
    raise InputError(
        f"'{layer}' {problem}. Give `units` (m, ft or km) when opening it; on a DataArray, set "
        "its units attribute.",
        "elevation",
    )


def stated_sign(layer: Layer) -> str | None:
    """Which way is positive, by the layer's own label or else by its vertical CRS."""
    return layer.meaning.positive or layer.grid.positive


def window_cells(size: int | str, layer: Layer) -> int:
    """A window's odd width in cells, from cells or from a length."""
    if isinstance(size, str) and not size.strip().isdigit():
        across = parse_length(size, "size") / typical_cell_metres(layer.grid)
        cells = 2 * int(across / 2 + 1e-6) + 1
    else:
        cells = int(size)
    if (
        not 3 <= cells <= MAX_SIZE
        or cells % 2 == 0
        or (not isinstance(size, str) and cells != size)
    ):
        raise InputError(
            f"`size` must be an odd number of cells from 3 to {MAX_SIZE}, or a length that spans "
            f"as many, such as '250 m'. It is {size!r}, on cells of "
            f"{typical_cell_metres(layer.grid):.4g} m.",
            "size",
        )
    return cells


class Gradient:
    """The eastward and northward rise over a window of `size` cells."""

    def __init__(self, layer: Layer, size: int, edges: Edges) -> None:
        self.halo, self.edges = size // 2, EDGE_RULES[edges]
        self._grid = layer.grid
        self._rise = metres_per_height(layer) * (-1 if stated_sign(layer) == "down" else 1)
        if (distortion := east_west_distortion(layer.grid)) > TOLERATED_DISTORTION:
            logger.warning(
                "The projection of '%s' changes scale by %.1f%% from its middle to its sides, and "
                "gradients there are off by as much. Regrid it to UTM or longitude and latitude.",
                layer, 100 * distortion,
            )  # fmt: skip

    def __repr__(self) -> str:
        return f"Gradient{self.halo, self.edges, self._rise}"

    def derive(self, finish: Callable[..., None], margin: int, window: Window, z: Array) -> Array:
        """`finish(p, q, out)` for each step of `z`, where p and q have a halo of `margin`."""
        reach = self.halo + margin
        sizes = row_metres(self._grid, window.top - reach, window.bottom + reach)
        dx, dy = (each / self._rise for each in sizes)
        kernel = terrain.horn_gradient if self.halo == 1 else terrain.fitted_gradient
        out = allocate((len(z), *window.shape))
        # A band of rows at a time, so that the gradient never leaves the processor's cache.
        height, width = window.shape
        band = max(2**16 // width, 16 * reach)
        buffers = np.empty((2, min(band, height) + 2 * margin, width + 2 * margin), np.float32)
        for frame, result in zip(blocks.dense(z), out, strict=True):
            for top in range(0, height, band):
                rows = min(band, height - top)
                p, q = buffers[:, : rows + 2 * margin]
                kernel(frame[top : top + rows + 2 * reach], dx[top:], dy[top:], self.edges, p, q)
                finish(p, q, result[top : top + rows])
        return out


class SignCheck:
    """Refuses a surface whose values all lie on the wrong side of zero for its stated sign.

    Nearly every tile of a seabed settles this by itself. Only if one does not is the rest read,
    up to the first value that does.
    """

    def __init__(self, layer: Layer) -> None:
        self._layer, self._lock = layer, threading.Lock()
        self._sign = stated_sign(layer)
        self._settled = self._sign == "up"
        if self._sign == UNKNOWN:
            raise self._refusal("has been negated or scaled since its sign was stated")

    def __reduce__(self) -> tuple[Any, ...]:
        return SignCheck, (self._layer,)

    def _fits(self, z: Array) -> bool:
        return bool((z > 0 if self._sign == "down" else z < 0).any())

    @functools.cached_property
    def _fits_anywhere(self) -> bool:
        with using(workers=1, client=False):
            return any(self._fits(block) for *_, block in iter_blocks(self._layer))

    def __call__(self, z: Array) -> None:
        self._settled = self._settled or self._fits(z)
        if self._settled or not np.nan_to_num(z).any():
            return
        with self._lock:
            self._settled = self._fits_anywhere
        if self._settled:
            return
        if self._sign == "down":
            raise self._refusal("is said to hold depths, but has no value above zero")
        raise self._refusal("has no value below zero, so it could hold heights or depths")

    def _refusal(self, problem: str) -> InputError:
        message = f"'{self._layer}' {problem}. Give `positive`: up for heights, down for depths."
        return InputError(message, "elevation", about=repr(self._layer))
