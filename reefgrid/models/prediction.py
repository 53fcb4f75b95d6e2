"""Applying a model to rasters or to a table."""

import functools
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from reefgrid.errors import InputError, abridge, suggest
from reefgrid.grid.grid import Grid, parse_crs, reproject
from reefgrid.grid.meaning import Meaning
from reefgrid.grid.window import Window
from reefgrid.models.foreign import as_model
from reefgrid.models.model import Model
from reefgrid.models.outputs import Output, Quantity, Question, quantity
from reefgrid.models.predictors import Predictor, as_label, as_number
from reefgrid.models.terms import Values
from reefgrid.spatial.interpolation import Interpolator
from reefgrid.spatial.regridding import resampled
from reefgrid.tiling.layer import Layer
from reefgrid.tiling.mapped import Constant, Mapped, common_grid
from reefgrid.tiling.operation import (
    Level,
    Raster,
    Table,
    as_layer,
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
    wanted = _in_scenario(quantity(model, question), model, multiply or {}, add or {}, change)
    needed = [each for each in model.predictors if each.name in (wanted.names or model.names)]
    if is_table(inputs := {} if inputs is None else inputs):
        return _predict_table(model, needed, wanted, inputs, column)
    if not (isinstance(inputs, Mapping) or is_instance(inputs, "xarray", "Dataset")):
        raise InputError(
            "`inputs` must map the predictors' names to rasters and numbers.", "inputs"
        )
    given = [each for each in needed if each.name in inputs or not each.axis]
    for name in (each.name for each in given):
        if name not in inputs:
            unused = [each for each in inputs if each not in model.names]
            hint = f"{suggest(name, unused)} " if unused else ""
            message = f"`inputs` lacks the predictor '{name}'. {hint}"
            raise InputError(f"{message}The model needs: {', '.join(model.names)}.", "inputs")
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

    result = Mapped(
        functools.partial(
            _predict_block,
            wanted.function,
            [each.name for each in needed],
            model.fitted.has_forests,
        ),
        [*map(on_grid, needed)],
        wanted.meaning,
        identity=model.fingerprint
        and (
            model.fingerprint,
            model.results.get("threshold"),
            question,
            multiply,
            add,
            change,
            wanted.meaning,
        ),
        task_cells=_TASK_CELLS,
        copies=12 + len(model.names) + 5 * model.fitted.width + 6 * len(model.classes),
    )
    result.files |= set(model.files)
    return result


def _in_scenario(
    plain: Quantity,
    model: Model,
    factors: Mapping[str, float],
    amounts: Mapping[str, float],
    is_change: bool,
) -> Quantity:
    numeric = [each.name for each in model.predictors if not each.levels]
    # One that selection dropped changes nothing.
    known = [*numeric, *model.settings.get("dropped", ())]
    for argument, changes in (("multiply", factors), ("add", amounts)):
        for name in (name for name in changes if name not in known):
            raise InputError(
                f"The model has no numeric predictor '{name}'. {suggest(name, numeric)}", argument
            )
    if not (factors or amounts):
        if is_change:
            raise InputError("`change` needs a scenario. Give `multiply` or `add`.", "change")
        return plain
    if is_change and plain.meaning.kind == "classes":
        raise InputError("Classes cannot be subtracted. Map the `probability` of one.", "change")
    edits = [f"{x} \N{MULTIPLICATION SIGN} {y:g}" for x, y in factors.items()] + [
        f"{x} {y:+g}" for x, y in amounts.items()
    ]
    named = f"{plain.meaning.long_name} with {', '.join(edits)}"
    meaning = replace(plain.meaning, long_name=named)
    if is_change:
        meaning = replace(
            meaning, long_name=f"Change in {named[0].lower()}{named[1:]}", kind="continuous"
        )
    return Quantity(
        functools.partial(_altered, plain.function, dict(factors), dict(amounts), is_change),
        meaning,
        plain.names,
    )


def _altered(
    function: Callable[[Values], Array],
    factors: dict[str, float],
    amounts: dict[str, float],
    is_change: bool,
    values: Values,
) -> Array:
    altered = function(
        {name: x * factors.get(name, 1) + amounts.get(name, 0) for name, x in values.items()}
    )
    return altered - function(values) if is_change else altered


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
    meaning, wkt = Meaning(predictor.name), str(predictor.crs)
    middle = ((predictor.low or 0) + (predictor.high or 0)) / 2
    place = (
        grid,
        wkt,
        predictor.axis == "y",
        middle if predictor.axis == "x" and parse_crs(wkt).is_geographic else None,
    )
    source = Constant(0, grid, meaning) if within is None or within.times else within
    return Mapped(
        functools.partial(_coordinates, *place), [source], meaning, identity=place, copies=12
    )


def _coordinates(
    grid: Grid, wkt: str, is_y: bool, around: float | None, window: Window, within: Array
) -> Array:
    rows, columns = np.nonzero(np.isfinite(within[0]))
    centres = grid.coordinates(rows + window.top + 0.5, columns + window.left + 0.5)
    found, out = reproject(*centres, grid.wkt, wkt)[is_y], np.full(within.shape, np.nan, np.float32)
    out[0, rows, columns] = found if around is None else (found - around + 180) % 360 + around - 180
    return out


def _as_positions(layer: Layer, predictor: Predictor) -> Layer:
    """A level is a code's label if the raster has such a label, and otherwise the code itself."""
    by_label = {label: code for code, label in layer.meaning.labels}
    codes = np.array([by_label.get(x, as_number(x)) for x in predictor.levels], np.float32)
    if np.isnan(codes).all():
        raise InputError(
            f"'{predictor.name}' is one of {abridge(predictor.levels)}, but '{layer}' has "
            "no classes of "
            "those names. Give one of them as a constant, or name the classes with "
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
