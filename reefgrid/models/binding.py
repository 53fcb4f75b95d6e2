"""From the inputs of `predict` to a layer for each predictor, all on the map's grid."""

import functools
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reefgrid.errors import InputError, abridge, suggest
from reefgrid.grid.grid import Grid, parse_crs, reproject
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.models.model import Model
from reefgrid.models.predictors import Predictor, as_label, as_number
from reefgrid.spatial.interpolation import Interpolator
from reefgrid.spatial.regridding import resampled
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Constant, Mapped, common_grid
from reefgrid.tiling.operation import (
    Raster,
    as_layer,
)
from reefgrid_kernels.jit import Array


def bound_layers(
    model: Model, needed: Sequence[Predictor], inputs: Mapping[str, Any], like: Raster | None
) -> list[Layer]:
    given = [each for each in needed if each.name in inputs or not each.axis]
    _require_inputs(model, given, inputs)
    layers = {
        x.name: as_layer(inputs[x.name], x.name)
        for x in given
        if not isinstance(inputs[x.name], numbers.Real | str)
    }
    constants = {
        x.name: _constant(x, inputs[x.name], model.is_stand_in)
        for x in given
        if x.name not in layers
    }
    if like is None and not layers:
        raise InputError("Every input is a number. Give `like` for the grid to map.", "like")
    remedy = "Give `like`: the raster whose grid the map should have."
    grid = common_grid(layers, remedy) if like is None else as_layer(like, "like").grid
    # Where one input on the map's own grid is nodata, the others need no resampling.
    mask = next((x for x in layers.values() if x.times is None and x.grid == grid), None)

    def on_grid(predictor: Predictor) -> Layer:
        if predictor.name in constants:
            return Constant(constants[predictor.name], grid, Meaning(predictor.name))
        if predictor.name not in layers:
            # With nothing else to say where the reef is, the map follows `like`.
            return _coordinate(predictor, grid, mask if layers else as_layer(like, "like"))
        layer = layers[predictor.name]
        predictor.require_like(layer.meaning.attrs, f"'{layer}'", "inputs")
        if predictor.levels and not model.is_stand_in:
            layer = _as_positions(layer, predictor)
        interpolator = Interpolator.of(layer, predictor.method, predictor.max_distance)
        return resampled(layer, grid, interpolator, only_where=mask)

    return [on_grid(predictor) for predictor in needed]


def _require_inputs(model: Model, given: Sequence[Predictor], inputs: Mapping[str, Any]) -> None:
    for name in (each.name for each in given):
        if name not in inputs:
            unused = [each for each in inputs if each not in model.names]
            hint = f"{suggest(name, unused)} " if unused else ""
            message = f"`inputs` lacks the predictor '{name}'. {hint}"
            raise InputError(f"{message}The model needs: {', '.join(model.names)}.", "inputs")


def _constant(predictor: Predictor, value: Any, is_stand_in: bool) -> float:
    if predictor.levels:
        if (label := as_label(value)) in predictor.levels or is_stand_in:
            return 0 if is_stand_in else predictor.levels.index(label)
        message = f"The model has never seen '{predictor.name}' be '{label}'."
        raise InputError(f"{message} {suggest(label, predictor.levels)}", "inputs")
    if isinstance(value, str):
        message = f"'{predictor.name}' must be a raster or a number, not '{value}'."
        raise InputError(getattr(value, "unless_category", message), "inputs")
    return float(value)


def _coordinate(predictor: Predictor, grid: Grid, within: Layer | None) -> Layer:
    """Each cell's x or y as the surveys had it, on their side of 180°."""
    meaning = Meaning(predictor.name)
    wkt = str(predictor.crs)
    around = None
    if predictor.axis == "x" and parse_crs(wkt).is_geographic:
        around = ((predictor.low or 0) + (predictor.high or 0)) / 2
    place = grid, wkt, predictor.axis == "y", around
    source = Constant(0, grid, meaning) if within is None or within.times else within
    return Mapped(
        functools.partial(_coordinates, *place), [source], meaning, identity=place, copies=12
    )


def _coordinates(
    grid: Grid, wkt: str, is_y: bool, around: float | None, window: Window, within: Array
) -> Array:
    rows, columns = np.nonzero(np.isfinite(within[0]))
    centres = grid.coordinates(rows + window.top + 0.5, columns + window.left + 0.5)
    found = reproject(*centres, grid.wkt, wkt)[is_y]
    out = np.full(within.shape, np.nan, np.float32)
    out[0, rows, columns] = found if around is None else (found - around + 180) % 360 + around - 180
    return out


def _as_positions(layer: Layer, predictor: Predictor) -> Layer:
    """A level is a code's label if the raster has such a label, and otherwise the code itself."""
    by_label = {label: code for code, label in layer.meaning.labels}
    codes = np.array([by_label.get(x, as_number(x)) for x in predictor.levels], np.float32)
    if np.isnan(codes).all():
        raise InputError(
            f"'{predictor.name}' is one of {abridge(predictor.levels)}, but '{layer}' has "
            "no classes of those names. Give one of them as a constant, or name the classes with "
            "`classify` or `rasterize`.",
            "inputs",
        )
    meaning = replace(layer.meaning, kind="classes", labels=())
    return Mapped(functools.partial(_positions, codes), [layer], meaning, identity=codes.tobytes())


def _positions(codes: Array, window: Window, block: Array) -> Array:
    out = np.full(block.shape, np.nan, np.float32)
    for position, code in enumerate(codes):
        out[block == code] = position
    return out
