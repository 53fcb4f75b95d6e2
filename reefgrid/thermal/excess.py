"""How far SST is above a baseline on its own cells."""

import functools
import math
import numbers

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.temporal.windows import rolled
from reefgrid.thermal.temperature import Thermometer, in_celsius
from reefgrid.tiling import blocks
from reefgrid.tiling.buffers import allocate
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Constant, Mapped, common_grid, crop, take_steps
from reefgrid.tiling.operation import Raster, as_layer
from reefgrid_kernels import heat
from reefgrid_kernels.jit import Array

DEGREE_WEEKS = "degC week"


def excess(sst: Layer, baseline: Layer, meaning: Meaning) -> Layer:
    """SST minus a baseline in °C, rounded so that a product's own decimals come out exact."""
    thermometer = Thermometer.of(sst, "sst")
    function = functools.partial(_excess, thermometer)
    return Mapped(function, [sst, baseline], meaning, identity=("excess", thermometer.scale))


def _excess(thermometer: Thermometer, window: Window, sst: Array, baseline: Array) -> Array:
    out = thermometer.celsius(window, sst)
    heat.subtract_baseline(blocks.by_step(out), blocks.by_step(baseline))
    return out


def summed_excess(
    excesses: Layer,
    threshold: Raster | float,
    length: int,
    meaning: Meaning,
    counts: bool = False,
    argument: str = "window",
) -> Layer:
    """The sum, or the number, of the last `length` excesses that reach the threshold."""
    inputs = [excesses, static_on(excesses, threshold, "threshold")]
    function = functools.partial(_counted, counts)
    counted = Mapped(function, inputs, excesses.meaning, identity=("counted", counts))
    return rolled(counted, "sum", length, max_gap=0, argument=argument).described(meaning)


def _counted(counts: bool, window: Window, excesses: Array, threshold: Array) -> Array:
    out = allocate(excesses.shape)
    heat.keep_counted(
        blocks.by_step(excesses), blocks.by_step(threshold)[0], counts, blocks.by_step(out)
    )
    return out


def baseline_on(sst: Layer, baseline: Raster | float, argument: str = "baseline") -> Layer:
    layer = static_on(sst, baseline, argument)
    if isinstance(baseline, numbers.Real):
        Thermometer.of(layer, argument).celsius(layer.grid.window, np.array([baseline], np.float32))
    return in_celsius(layer, argument)


def static_on(sst: Layer, value: Raster | float, argument: str) -> Layer:
    """A number or a static raster on exactly the SST's cells."""
    if isinstance(value, numbers.Real):
        if not math.isfinite(value):
            raise InputError(f"`{argument}` must be a finite number, not {value}.", argument)
        return Constant(float(value), sst.grid, Meaning(argument))
    layer = as_layer(value, argument)
    if layer.times is not None:
        if len(layer.times) > 1:
            message = f"`{argument}` must be static, but '{layer}' has {layer.times}."
            raise InputError(f"{message} Reduce it with `mmm` or `aggregate`.", argument)
        layer = take_steps(layer, layer.steps, None)
    return on_cells_of(sst, layer, argument)


def on_cells_of(sst: Layer, layer: Layer, argument: str) -> Layer:
    """A larger raster is cut to the SST's cells."""
    window = layer.grid.window_of(sst.grid)
    if window and sum(part.size for part, _ in layer.grid.parts(window)) == window.size:
        return crop(layer, sst.grid, window)
    common_grid(
        {"sst": sst, argument: layer}, f"Use `regrid` on the {argument}, with `like` the SST."
    )
    return layer
