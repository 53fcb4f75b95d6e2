"""HotSpot and its sums, as NOAA Coral Reef Watch defines them."""

import functools
import math
import numbers

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.units import CELSIUS
from reefgrid.grid.window import Window
from reefgrid.thermal.daily import every_day
from reefgrid.thermal.temperature import Thermometer
from reefgrid.thermal.window_sum import MAX_DAYS, WindowSum
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer, require_times
from reefgrid.tiling.mapped import Constant, Mapped, common_grid, crop, take_steps
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid_kernels import heat
from reefgrid_kernels.jit import Array

_DEGREE_WEEKS = "degC week"


@operation
def hotspot(sst: Raster, baseline: Raster | float) -> Layer:
    """SST minus the baseline, in °C. Negative values are kept, as in NOAA's grids.

    Parameters
    ----------
    sst
        Sea surface temperature, in Celsius or kelvin.
    baseline
        The maximum monthly mean (MMM): a static raster on the same cells, or one temperature.
    """
    sst = as_layer(sst, "sst")
    thermometer = Thermometer.of(sst, "sst")
    return Mapped(
        functools.partial(_excess, thermometer),
        [sst, _baseline(baseline, sst)],
        Meaning("hotspot", CELSIUS, "HotSpot"),
        identity=("hotspot", thermometer.scale),
    )


@operation
def dhw(
    sst: Raster,
    baseline: Raster | float,
    *,
    threshold: Raster | float = 1,
    days: int = 84,
    max_gap: int = 7,
) -> Layer:
    """Degree heating weeks: the sum of the last 84 days' HotSpots of 1 °C or more, divided by 7.

    The result is in °C-weeks, daily from the first full window. 14 days at 2 °C over the baseline
    give 4. A window that holds a missing value is nodata.

    Parameters
    ----------
    sst
        Daily sea surface temperature, in Celsius or kelvin.
    baseline
        The maximum monthly mean (MMM): a static raster on the same cells, or one temperature.
    threshold
        The smallest HotSpot that counts, in °C.
    days
        The window's length in calendar days.
    max_gap
        The longest run of absent dates to interpolate across.
    """
    meaning = Meaning("dhw", _DEGREE_WEEKS, "Degree heating weeks")
    return _degree_weeks(sst, baseline, threshold, days, max_gap, +1, meaning)


@operation
def dcw(
    sst: Raster,
    baseline: Raster | float,
    *,
    threshold: Raster | float = 0,
    days: int = 84,
    max_gap: int = 7,
) -> Layer:
    """Degree cooling weeks: as `dhw`, but summing the baseline minus SST. The result is positive.

    Parameters
    ----------
    sst
        Daily sea surface temperature, in Celsius or kelvin.
    baseline
        A static raster on the same cells, or one temperature.
    threshold
        The smallest shortfall that counts, in °C.
    days
        The window's length in calendar days.
    max_gap
        The longest run of absent dates to interpolate across.
    """
    meaning = Meaning("dcw", _DEGREE_WEEKS, "Degree cooling weeks")
    return _degree_weeks(sst, baseline, threshold, days, max_gap, -1, meaning)


def _degree_weeks(
    sst: Raster,
    baseline: Raster | float,
    threshold: Raster | float,
    days: int,
    max_gap: int,
    sign: int,
    meaning: Meaning,
) -> Layer:
    if not 1 <= days <= MAX_DAYS:
        raise InputError(f"`days` must be from 1 to {MAX_DAYS}, not {days}.", "days")
    sst = as_layer(sst, "sst")
    thermometer = Thermometer.of(sst, "sst")
    daily = every_day(sst, max_gap, "sst")
    if len(times := require_times(daily, "sst")) < days:
        raise InputError(
            f"'{sst}' has {times}, but each value needs its own day and the {days - 1} before it. "
            "Add earlier days.",
            "sst",
        )
    fixed = _baseline(baseline, sst), _static_on(sst, threshold, "threshold")
    return WindowSum(daily, *fixed, thermometer, sign, days, meaning)


def _baseline(baseline: Raster | float, sst: Layer) -> Layer:
    layer = _static_on(sst, baseline, "baseline")
    thermometer = Thermometer.of(layer, "baseline")
    if isinstance(baseline, numbers.Real):
        thermometer.celsius(layer.grid.window, np.array([baseline], np.float32))
    return Mapped(thermometer.celsius, [layer], layer.meaning, identity=("°C", thermometer.scale))


def _static_on(sst: Layer, value: Raster | float, argument: str) -> Layer:
    """A number or a static raster on exactly the SST's cells. A larger raster is cut to them."""
    if isinstance(value, numbers.Real):
        if not math.isfinite(value):
            raise InputError(f"`{argument}` must be a finite number, not {value}.", argument)
        return Constant(float(value), sst.grid, Meaning(argument))
    layer = as_layer(value, argument)
    if layer.times is not None:
        if len(layer.times) > 1:
            message = f"`{argument}` must be static, but '{layer}' has {layer.times}."
            raise InputError(f"{message} Reduce it with `aggregate`.", argument)
        layer = take_steps(layer, layer.steps, None)
    window = layer.grid.window_of(sst.grid)
    if window and sum(part.size for part, _ in layer.grid.parts(window)) == window.size:
        return crop(layer, sst.grid, window)
    common_grid(
        {"sst": sst, argument: layer}, f"Use `regrid` on the {argument}, with `like` the SST."
    )
    return layer


def _excess(thermometer: Thermometer, window: Window, sst: Array, baseline: Array) -> Array:
    out = thermometer.celsius(window, sst)
    heat.subtract_baseline(blocks.by_step(out), blocks.by_step(baseline)[0])
    return out
