"""Applying a model to rasters or to a table."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from reefgrid.errors import InputError
from reefgrid.grid.window import Window
from reefgrid.models.binding import bound_layers
from reefgrid.models.foreign import as_model
from reefgrid.models.model import Model
from reefgrid.models.outputs import Output, Quantity, Question, quantity
from reefgrid.models.predictors import Predictor, as_label
from reefgrid.models.scenarios import in_scenario
from reefgrid.models.terms import Values
from reefgrid.tiling.mapped import Mapped
from reefgrid.tiling.operation import (
    Level,
    Raster,
    Table,
    is_instance,
    is_table,
    operation,
)
from reefgrid_kernels import forest
from reefgrid_kernels.jit import Array

# Small enough that the predictors stay in cache, and that a small map still uses every core.
_TASK_CELLS = 2**16


@operation
def predict(
    model: Model,
    inputs: Mapping[str, Raster | float | Level] | Table | None = None,
    *,
    like: Raster | None = None,
    output: Output = "prediction",
    of: str | None = None,
    threshold: float | None = None,
    interval: float = 0.95,
    multiply: Mapping[str, float] | None = None,
    add: Mapping[str, float] | None = None,
    change: bool = False,
    column: str = "prediction",
    predictors: Sequence[str] | None = None,
) -> Any:
    """Map a model, or add its prediction to a table.

    Predictors bind by name, and nodata in any of them gives nodata, as does a category that the
    model has never seen. A static raster is repeated for each step of a time series. A raster on
    another grid is read at each cell's centre just as `sample` read it for the training surveys.

    Parameters
    ----------
    model
        From `fit` or `load_model`, or a fitted scikit-learn or XGBoost estimator.
    inputs
        Each predictor's name mapped to a raster, a number or a category's name; or a table with
        those columns. The surveys' own coordinates need no raster: each cell has its own.
    like
        A raster whose grid the map takes. Needed if the inputs are on different grids.
    output
        `prediction` is the model's `probability`, value or likeliest `class`. `presence` is 1 at
        the threshold or above. `fold_mean` and `fold_spread` are the mean and deviation over the
        models that were fitted without each fold, and `spread` is over an ensemble's members.
        `mess` is the similarity to the training surveys, and `extrapolation` is 1 where that is
        negative, because some predictor is outside their range. A beta_regression also has its
        posterior `mean` and `sd`, the `lower` and `upper` ends of an interval, the probability of
        the mean's `exceedance` of a threshold or of a `survey_exceedance`, and a smooth's `effect`.
    of
        The class whose probability is meant, if there are more than two. Or the smooth term whose
        `effect` is meant: by default the spline.
    threshold
        For `presence`, where it is by default the model's own; or for an exceedance.
    interval
        The posterior's share between `lower` and `upper`.
    multiply, add
        A scenario: predictors mapped to factors, such as `{uv: 0.6}`, and then to amounts.
    change
        Give the scenario's output less the output without it.
    column
        The name of the column that a table gains.
    predictors
        The column names, in order, of a scikit-learn estimator that was fitted without any.
    """
    model = as_model(model, predictors)
    question = Question(output, None if of is None else as_label(of), threshold, interval)
    wanted = in_scenario(quantity(model, question), model, multiply or {}, add or {}, change)
    needed = [each for each in model.predictors if each.name in (wanted.names or model.names)]
    if is_table(inputs := {} if inputs is None else inputs):
        return _predict_table(model, needed, wanted, inputs, column)
    if not (isinstance(inputs, Mapping) or is_instance(inputs, "xarray", "Dataset")):
        raise InputError(
            "`inputs` must map the predictors' names to rasters and numbers.", "inputs"
        )
    layers = bound_layers(model, needed, inputs, like)
    names = [each.name for each in needed]
    identity = None
    if model.fingerprint:
        scenario = multiply, add, change
        identity = (
            model.fingerprint,
            model.results.get("threshold"),
            question,
            scenario,
            wanted.meaning,
        )
    result = Mapped(
        functools.partial(_predict_block, wanted.function, names, model.fitted.has_forests),
        layers,
        wanted.meaning,
        identity=identity,
        task_cells=_TASK_CELLS,
        copies=12 + len(model.names) + 5 * model.fitted.width + 6 * len(model.classes),
    )
    result.files |= set(model.files)
    return result


def _predict_block(
    function: Callable[[Values], Array],
    names: list[str],
    has_forests: bool,
    window: Window,
    *inputs: Array,
) -> Array:
    shape = np.broadcast_shapes(*(block.shape for block in inputs))
    usable = np.ones(shape, bool)
    for block in inputs:
        usable &= np.isfinite(block)
    if not has_forests and usable.all():
        rows = (np.broadcast_to(block, shape).ravel() for block in inputs)
        return function(dict(zip(names, rows, strict=True))).reshape(shape)
    cells = np.empty(usable.size, np.int64)
    cells = cells[: forest.neighbours_first(usable.reshape(-1, shape[-1]), cells)]
    out = np.full(usable.size, np.nan, np.float32)
    if cells.size:
        values = np.empty((len(inputs), cells.size), np.float32)
        for block, row in zip(inputs, values, strict=True):
            np.broadcast_to(block, shape).take(cells, out=row, mode="clip")
        out[cells] = function(dict(zip(names, values, strict=True)))
    return out.reshape(shape)


def _predict_table(
    model: Model, needed: list[Predictor], wanted: Quantity, table: Any, column: str
) -> Table:
    values = {each.name: each.read(table, "inputs") for each in needed}
    complete = np.isfinite(list(values.values())).all(axis=0)
    predicted: Any = np.full(len(table), np.nan)
    if complete.any() and not model.is_stand_in:
        predicted[complete] = wanted.function({name: x[complete] for name, x in values.items()})
    labels = dict(wanted.meaning.labels)
    if any(label != str(code) for code, label in labels.items()):
        predicted = [labels.get(code) for code in predicted.tolist()]
    return table.assign(**{column: predicted})
