"""Predictors from ocean colour and currents."""

import re

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.units import same_units
from reefgrid.grid.window import Window
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped, common_grid
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid_kernels.jit import Array

# Highest power first.
_MOREL = (0.0186, -0.0145, -0.436, 1.524)
_MG_PER_M3 = re.compile(
    r"(mg|milligrams?)(chl\w?)?(per)?m(etres?|eters?)?[3³]|(u|µ|μ|micro)g(rams?)?(per)?l(itre|iter)?[1¹]?"
)


@operation
def euphotic_depth(chlorophyll: Raster) -> Layer:
    """The depth in metres at which 1% of the light is left, by Morel and others (2007).

    log10(depth) = 1.524 - 0.436 X - 0.0145 X² + 0.0186 X³, where X = log10(chlorophyll). So 1 mg/m³
    gives 33.42 m. It holds for open-ocean water, and overstates the depth where there is sediment.

    Parameters
    ----------
    chlorophyll
        At the surface, in mg/m³. Values of 0 or less give nodata.
    """
    layer = as_layer(chlorophyll, "chlorophyll")
    units = layer.meaning.units
    if units and not _MG_PER_M3.fullmatch(re.sub(r"[\s_./*^⁻-]", "", units.lower())):
        message = f"'{layer}' is in '{units}', but `chlorophyll` must be in mg/m³."
        raise InputError(
            f"{message} Convert it with `calc`, or correct its `units`.", "chlorophyll"
        )
    meaning = Meaning("euphotic_depth", "m", "Euphotic depth", positive="down")
    return Mapped(_morel, [layer], meaning, identity="morel", copies=4)


def _morel(window: Window, chlorophyll: Array) -> Array:
    logarithm = np.log10(np.where(chlorophyll > 0, chlorophyll, np.float32(np.nan)))
    with np.errstate(over="ignore"):
        depth = np.float32(10) ** np.polyval(np.array(_MOREL, np.float32), logarithm)
    return np.where(np.isfinite(depth), depth, np.float32(np.nan))


@operation
def current_speed(u: Raster, v: Raster) -> Layer:
    """The speed of a current or a wind, from its two components.

    Take it before averaging over time, or flows in opposite directions will cancel.

    Parameters
    ----------
    u, v
        On one grid, and in one unit, which the result keeps.
    """
    layers = {"u": as_layer(u, "u"), "v": as_layer(v, "v")}
    common_grid(layers, "If a model staggers them, `regrid` both to one.")
    first, second = (each.meaning.units for each in layers.values())
    if first and second and not same_units(first, second):
        raise InputError(
            f"`u` is in '{first}', but `v` is in '{second}'. Convert one with `calc`.", "v"
        )
    meaning = Meaning("current_speed", first or second, "Current speed")
    return Mapped(_speed, list(layers.values()), meaning, identity="speed", copies=2)


def _speed(window: Window, u: Array, v: Array) -> Array:
    return np.asarray(np.sqrt(u * u + v * v))
