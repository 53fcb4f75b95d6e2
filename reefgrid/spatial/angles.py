"""Blending bearings, where 359° and 1° must give 0°."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from reefgrid.grid.window import Window
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped
from reefgrid_kernels.jit import Array


def circular(layer: Layer, blend: Callable[[Layer], Layer]) -> Layer:
    """`blend` applied to a layer, or to its sine and cosine if it holds degrees."""
    if layer.meaning.kind != "angle":
        return blend(layer)
    plain = replace(layer.meaning, kind="continuous")
    parts = [Mapped(x, [layer], plain, identity=x.__name__, copies=2) for x in (_sine, _cosine)]
    blended = [blend(each) for each in parts]
    return Mapped(_bearing, blended, layer.meaning, identity="bearing", copies=4)


def _sine(window: Window, degrees: Array) -> Array:
    return np.asarray(np.sin(np.radians(degrees)))


def _cosine(window: Window, degrees: Array) -> Array:
    return np.asarray(np.cos(np.radians(degrees)))


def _bearing(window: Window, east: Array, north: Array) -> Array:
    """Opposite bearings cancel, and leave none."""
    degrees = np.degrees(np.arctan2(east, north))
    degrees += np.float32(360) * (degrees < 0)
    degrees[degrees == 360] = 0
    degrees[east * east + north * north < 1e-12] = np.nan
    return np.asarray(degrees)
