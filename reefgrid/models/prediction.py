"""Applying a model to rasters or to a table."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reefgrid.errors import InputError, suggest
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.units import same_units
from reefgrid.grid.window import Window
from reefgrid.models.foreign import as_model
from reefgrid.models.model import Estimator, Model, Predictor
from reefgrid.spatial.calculation import split_inputs
from reefgrid.spatial.interpolation import Interpolator
from reefgrid.spatial.regridding import resampled
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Constant, Mapped, common_grid
from reefgrid.tiling.operation import Raster, Table, as_layer, is_instance, is_table, operation
from reefgrid_kernels import forest
from reefgrid_kernels.jit import Array

# Small enough that the predictors stay in cache, and that a small map still uses every core.
_TASK_CELLS = 2**16


@operation
def predict(
    model: Model,
    inputs: Mapping[str, Raster | float] | Table,
    *,
    like: Raster | None = None,
    predictors: Sequence[str] | None = None,
) -> Any:
    """Map a model's probability or value, or add it to a table as a `prediction` column.

    Predictors bind by name, and nodata in any of them gives nodata. A static raster is repeated
    for each step of a time series. A raster on another grid is read at each cell's centre just as
    `sample` read it for the training surveys.

    Parameters
    ----------
    model
        From `fit` or `load_model`, or a fitted scikit-learn estimator.
    inputs
        Each predictor's name mapped to a raster or a number; or a table with those columns.
    like
        A raster whose grid the map takes. Needed if the inputs are on different grids.
    predictors
        The column names, in order, of a scikit-learn estimator that was fitted without any.
    """
    model = as_model(model, predictors)
    if is_table(inputs):
        return _predict_table(model, inputs)
    if not (isinstance(inputs, Mapping) or is_instance(inputs, "xarray", "Dataset")):
        raise InputError(
            "`inputs` must map the predictors' names to rasters and numbers.", "inputs"
        )
    for name in model.names:
        if name not in inputs:
            unused = [each for each in inputs if each not in model.names]
            hint = f"{suggest(name, unused)} " if unused else ""
            message = f"`inputs` lacks the predictor '{name}'. {hint}"
            raise InputError(f"{message}The model needs: {', '.join(model.names)}.", "inputs")
    layers, constants = split_inputs({name: inputs[name] for name in model.names})
    if like is None and not layers:
        raise InputError("Every input is a number. Give `like` for the grid to map.", "like")
    remedy = "Give `like`: the raster whose grid the map should have."
    grid = common_grid(layers, remedy) if like is None else as_layer(like, "like").grid
    # Where one input on the map's own grid is nodata, the others need no resampling.
    mask = next((x for x in layers.values() if x.times is None and x.grid == grid), None)

    def on_grid(predictor: Predictor) -> Layer:
        if predictor.name in constants:
            return Constant(constants[predictor.name], grid, Meaning(predictor.name))
        layer = _as_trained(layers[predictor.name], predictor)
        interpolator = Interpolator.of(layer, predictor.method, predictor.max_distance)
        return resampled(layer, grid, interpolator, only_where=mask)

    described = "Probability of" if model.outcome == "probability" else "Predicted"
    meaning = Meaning(
        "prediction",
        "1" if model.outcome == "probability" else None,
        f"{described} {model.response}",
        "classes" if model.outcome == "class" else "continuous",
    )
    function = functools.partial(_predict_block, model.estimator)
    result = Mapped(
        function,
        [*map(on_grid, model.predictors)],
        meaning,
        identity=model.fingerprint,
        task_cells=_TASK_CELLS,
        copies=12 + 3 * len(model.names),
    )
    result.files |= set(model.files)
    return result


def _as_trained(layer: Layer, predictor: Predictor) -> Layer:
    given = layer.meaning
    if given.units and predictor.units and not same_units(given.units, predictor.units):
        problem = f"in '{predictor.units}', but '{layer}' is in '{given.units}'"
    elif {given.positive, predictor.positive} == {"up", "down"}:
        problem = f"positive {predictor.positive}, but '{layer}' is positive {given.positive}"
    else:
        return layer
    message = f"The model was trained with '{predictor.name}' {problem}."
    raise InputError(f"{message} Convert it with `calc`.", "inputs")


def _predict_block(estimator: Estimator, window: Window, *inputs: Array) -> Array:
    shape = np.broadcast_shapes(*(block.shape for block in inputs))
    usable = np.ones(shape, bool)
    for block in inputs:
        usable &= np.isfinite(block)
    cells = np.empty(usable.size, np.int64)
    cells = cells[: forest.neighbours_first(usable.reshape(-1, shape[-1]), cells)]
    out = np.full(usable.size, np.nan, np.float32)
    if cells.size:
        values = np.empty((len(inputs), cells.size), np.float32)
        for block, row in zip(inputs, values, strict=True):
            np.broadcast_to(block, shape).take(cells, out=row, mode="clip")
        out[cells] = estimator.predict(values)
    return out.reshape(shape)


def _predict_table(model: Model, table: Any) -> Table:
    from reefgrid.io.tables.columns import numeric_column

    values = np.array([numeric_column(table, name, "inputs") for name in model.names])
    complete, predicted = np.isfinite(values).all(axis=0), np.full(len(table), np.nan)
    if complete.any():
        predicted[complete] = model.estimator.predict(values[:, complete])
    return table.assign(prediction=predicted)
