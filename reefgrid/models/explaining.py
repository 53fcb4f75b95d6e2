"""What a model has learned: which predictors matter, and how it responds to each."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from reefgrid.models.design import Fitted, Parts, Pipeline
from reefgrid.models.methods.linear import NORMAL_95
from reefgrid.models.model import Model
from reefgrid.models.plain import stacked
from reefgrid.models.predictors import Predictor
from reefgrid.models.problem import in_parallel
from reefgrid.models.scores import squared_errors
from reefgrid.models.terms import Values
from reefgrid_kernels.jit import Array

_SHUFFLES = 5
_MOST_ROWS_SHUFFLED = 2000
_CURVE_POINTS = 100
_BISECTIONS = 40
# Where to look for the alert level of an equation, which has no training range.
_ANY_RANGE = (-1000.0, 1000.0)


def error_rises(
    fits: Sequence[Fitted], folds: Array, values: Values, observed: Array, seed: int
) -> dict[str, float]:
    """The rise in each fold's mean squared error when a predictor is drawn from all the rows."""

    def of_fold(number: int) -> Array:
        rng = np.random.default_rng([seed, number])
        some = rng.permutation(np.flatnonzero(folds[number]))[:_MOST_ROWS_SHUFFLED]
        rows = np.tile(some, _SHUFFLES)
        intact = {name: each[rows] for name, each in values.items()}

        def error(changes: dict[str, Array]) -> float:
            predicted = fits[number].predict(intact | changes)
            return float(np.nanmean(squared_errors(observed[rows], predicted)))

        errors = [error({name: rng.choice(each, rows.size)}) for name, each in values.items()]
        return np.array(errors) - error({})

    rises = in_parallel(functools.partial(of_fold, number) for number in range(len(fits)))
    return dict(zip(values, np.average(rises, axis=0, weights=folds.sum(axis=1)), strict=True))


def importance(rises: Mapping[str, float], weights: Mapping[str, float] | None) -> Parts:
    """A predictor that selection left out has only its Akaike weight."""
    names = list({**(weights or {}), **rises})
    values = np.array([rises.get(name, 0.0) for name in names])
    shares = np.maximum(values, 0) / (np.maximum(values, 0).sum() or np.nan)
    table = {"predictor": names, "importance": values, "percent": 100 * shares}
    if weights:
        table["akaike_weight"] = [weights.get(name, 0) for name in names]
    return table


def along(model: Model, name: str, values: Array) -> dict[str, Array]:
    """One predictor's values, with the others at their usual ones."""
    usual = {x.name: np.full(values.size, x.usual) for x in model.predictors if x.name != name}
    return usual | {name: values}


def curves(model: Model) -> Parts:
    """The interval is the estimator's own if it has one, and otherwise a jackknife of the folds."""
    pieces = []
    for predictor in model.predictors:
        if predictor.levels:
            steps = np.arange(len(predictor.levels), dtype=float)
        else:
            steps = np.unique(np.linspace(predictor.low or 0, predictor.high or 0, _CURVE_POINTS))
        values = along(model, predictor.name, steps)
        predicted = model.fitted.predict(values)
        lower, upper = _interval(model, values, predicted)
        count = len(np.atleast_2d(predicted))
        piece: dict[str, Any] = {"predictor": [predictor.name] * predicted.size}
        piece["value"] = np.tile(steps * (np.nan if predictor.levels else 1), count)
        if any(each.levels for each in model.predictors):
            piece["level"] = list(predictor.levels or [""] * steps.size) * count
        if model.outcome == "class":
            piece["class"] = np.repeat(model.classes, steps.size)
        pieces.append(piece | {"prediction": predicted, "lower": lower, "upper": upper})
    return stacked(pieces)


def _interval(model: Model, values: Values, predicted: Array) -> Array:
    fitted = model.fitted
    if isinstance(fitted, Pipeline) and hasattr(fitted.estimator, "interval"):
        return fitted.apply(fitted.estimator.interval, values)
    if len(model.fold_fits) < 2 or model.records is None:
        return np.array([predicted, predicted]) * np.nan
    share = model.records.held.mean()
    spread = np.std([each.predict(values) for each in model.fold_fits], axis=0)
    margin = NORMAL_95 * spread * ((1 - share) / share) ** 0.5
    ends = np.array([predicted - margin, predicted + margin])
    return ends if model.outcome == "value" else np.clip(ends, 0, 1)


def ranges_above(model: Model, predictor: Predictor, level: float) -> list[tuple[float, float]]:
    """The spans of a predictor's range in which its curve reaches a level."""

    def reaches(values: Array) -> Array:
        return np.asarray(model.fitted.predict(along(model, predictor.name, values)) >= level)

    ends = _ANY_RANGE if predictor.low is None else (predictor.low, predictor.high)
    steps = np.linspace(*ends, 2001)  # type: ignore[arg-type]
    is_above = reaches(steps)
    turns = np.flatnonzero(np.diff(is_above))
    lows, highs = steps[turns], steps[turns + 1]
    for _ in range(_BISECTIONS):
        middles = (lows + highs) / 2
        is_before = reaches(middles) == is_above[turns]
        lows = np.where(is_before, middles, lows)
        highs = np.where(is_before, highs, middles)
    edges = [*steps[:1][is_above[:1]], *highs, *steps[-1:][is_above[-1:]]]
    return [(float(a), float(b)) for a, b in zip(edges[::2], edges[1::2], strict=True)]


def alert_level(model: Model, threshold: float) -> float:
    """The first predictor's lowest value from which the prediction is at the threshold or above."""
    spans = ranges_above(model, model.predictors[0], threshold)
    return np.nan if not spans or spans[0][0] == _ANY_RANGE[0] else spans[0][0]
