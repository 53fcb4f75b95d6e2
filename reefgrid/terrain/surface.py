"""Reading a layer as a surface in true metres, with heights positive upward."""

import functools
import threading
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.grid import Grid
from reefgrid.grid.meaning import UNKNOWN
from reefgrid.grid.metres import row_metres, warn_of_distortion
from reefgrid.grid.units import metres_per
from reefgrid.grid.window import Window
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.operation import Raster, as_layer
from reefgrid.tiling.resources import using
from reefgrid.tiling.scheduler import iter_blocks
from reefgrid_kernels import elementary
from reefgrid_kernels.jit import Array

Positive = Literal["up", "down"]
Edges = Literal["plane", "nodata", "arcgis"]
EDGE_RULES = {
    "plane": elementary.EDGES_PLANE,
    "nodata": elementary.EDGES_NODATA,
    "arcgis": elementary.EDGES_ARCGIS,
}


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


def signed(elevation: Raster, positive: Positive | None, argument: str = "elevation") -> Layer:
    layer = as_layer(elevation, argument)
    return layer.described(replace(layer.meaning, positive=positive or layer.meaning.positive))


@dataclass(frozen=True)
class Spacing:
    grid: Grid
    metres_per_height: float

    @classmethod
    def of(cls, layer: Layer, matters: bool = True) -> Spacing:
        spacing = cls(layer.grid, metres_per_height(layer))
        if matters:
            warn_of_distortion(layer.grid, layer)
        return spacing

    def in_heights(self, window: Window) -> tuple[Array, Array]:
        """The width and height of each row's cells, in the unit of the heights."""
        dx, dy = row_metres(self.grid, window.top, window.bottom)
        return dx / self.metres_per_height, dy / self.metres_per_height


class SignCheck:
    """Refuses a surface whose values all lie on the wrong side of zero for its stated sign.

    Nearly every tile of a seabed settles this by itself. Only if one does not is the rest read,
    up to the first value that does.
    """

    def __init__(self, layer: Layer) -> None:
        self._layer, self._lock = layer, threading.Lock()
        self._sign = stated_sign(layer)
        # What turns the values into heights.
        self.sign = -1 if self._sign == "down" else 1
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
