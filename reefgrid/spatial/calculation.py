"""Cell-by-cell arithmetic."""

import functools
import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.expressions import Expression
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.tiling import blocks
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Mapped, common_grid
from reefgrid.tiling.operation import Raster, as_layer, operation
from reefgrid_kernels.jit import Array


def _split_inputs(inputs: Mapping[str, Any]) -> tuple[dict[str, Layer], dict[str, float]]:
    """Named rasters, and named constants."""
    constants = {name: float(x) for name, x in inputs.items() if isinstance(x, numbers.Real)}
    layers = {name: as_layer(x, name) for name, x in inputs.items() if name not in constants}
    return layers, constants


@operation
def calc(
    expression: str, *, inputs: Mapping[str, Raster | float], units: str | None = None
) -> Layer:
    """Evaluate an expression in every cell. Nodata in gives nodata out, as does dividing by zero.

    Comparisons give 1 or 0. A static raster is repeated for each step of a time series.

    Parameters
    ----------
    expression
        Such as `where(depth < -30, 0, slope * 2)`.
    inputs
        The names in the expression, each a number or a raster. The rasters share one grid.
    units
        The result's units.
    """
    parsed = Expression(expression, inputs)
    layers, constants = _split_inputs({name: inputs[name] for name in parsed.names})
    if not layers:
        raise InputError(f"'{expression}' uses no raster. Name one from `inputs`.", "expression")
    common_grid(layers, "Use `regrid` to put them on one.")
    if parsed.evaluate(constants | dict.fromkeys(layers, np.ones(1, np.float32))).dtype == object:
        raise InputError(f"'{expression}' gives text, and a raster holds numbers.", "expression")
    return Mapped(
        functools.partial(_evaluate, parsed, constants, list(layers)),
        list(layers.values()),
        Meaning("calc", units, expression, "mask" if parsed.is_test else "continuous"),
        identity=("calc", expression, constants),
        skips_empty=False,
        copies=3 + parsed.depth,
    )


def _evaluate(
    expression: Expression,
    constants: dict[str, float],
    names: list[str],
    window: Window,
    *inputs: Array,
) -> Array:
    if all(map(blocks.is_empty, inputs)):
        # One cell stands for all, and the result need not be empty: fill(depth, 0) is not.
        inputs = tuple(block[:1, :1, :1] for block in inputs)
    return np.asarray(expression.evaluate(constants | dict(zip(names, inputs, strict=True))))
