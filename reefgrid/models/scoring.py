"""Trying a model, or a fixed rule, on surveys that it was not fitted to."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from reefgrid.errors import InputError, TooFewError
from reefgrid.io.tables.columns import as_table
from reefgrid.models.equations import UNNAMED
from reefgrid.models.model import BINARY, Model, require_model
from reefgrid.models.scores import best_threshold, calls, scores
from reefgrid.models.training import Response, numbers_of
from reefgrid.tiling.operation import Table, is_rehearsing, operation, rehearsed
from reefgrid_kernels.jit import Array

logger = logging.getLogger(__name__)


@operation
@rehearsed
def score(
    data: Table,
    *,
    model: Model | None = None,
    rule: str | None = None,
    response: str | None = None,
    threshold: float | None = None,
) -> Table:
    """One row of scores, for a model or a fixed rule on a table of surveys. Computes at once.

    Parameters
    ----------
    data
        The surveys.
    model
        A model that was not fitted to them, such as an equation.
    rule
        Or a column or an expression that predicts a 0/1 response, such as `dhw > 4`.
    response
        A column or an expression. By default, the model's.
    threshold
        The least prediction that is called 1. By default the model's own, or 1 for a rule of only
        0 and 1. Otherwise it is the best for these surveys, which flatters the scores.
    """
    table = as_table(data, "data")
    if (model is None) == (rule is None) or (model is None and response is None):
        raise InputError("Give either a `model`, or a `rule` and a `response`.", "model")
    if model is None:
        truth = Response.of(table, str(response), "binary")
        predicted = numbers_of(table, str(rule), "rule")
        is_known = np.isfinite(predicted)
        if threshold is None and np.isin(predicted[is_known], (0, 1)).all():
            threshold = 1.0
    else:
        truth = _response_for(require_model(model, "model"), table, response)
        predicted, is_known = _predictions(model, table)
        if threshold is None:
            threshold = model.results.get("threshold")

    if is_rehearsing():
        truth, predicted = _made_up(truth)
    else:
        truth, predicted = _without_gaps(truth, predicted, is_known)
    result = pd.DataFrame([_row(truth, predicted, threshold)])
    result.attrs = {
        "files": [*table.attrs.get("files", ()), *getattr(model, "files", ())],
        "is_stand_in": is_rehearsing(),
    }
    return result


def _response_for(model: Model, table: Any, response: str | None) -> Response:
    if model.outcome == "cluster":
        raise InputError("Clusters have no response to be scored against.", "model")
    if model.response == UNNAMED and response is None:
        raise InputError("The equation has no response of its own. Give `response`.", "response")
    name = response or model.response
    if model.outcome == "class":
        return Response.of(table, name, "classes", model.classes)
    return Response.of(table, name, "binary" if model.outcome in BINARY else "continuous")


def _predictions(model: Model, table: Any) -> tuple[Array, Array]:
    """A prediction for every row, and which of them mean anything."""
    values = {each.name: each.read(table, "data") for each in model.predictors}
    is_complete = np.all([np.isfinite(each) for each in values.values()], axis=0)
    if is_rehearsing():
        return np.zeros(len(table)), is_complete
    predicted = model.fitted.predict({name: np.nan_to_num(x) for name, x in values.items()})
    return predicted, is_complete & np.isfinite(np.atleast_2d(predicted)[0])


def _made_up(truth: Response) -> tuple[Response, Array]:
    """Two perfect predictions, which give a rehearsal the columns of the real result."""
    truth = replace(truth, observed=np.arange(2.0))
    if truth.outcome != "class":
        return truth, truth.observed
    if len(truth.classes) < 2:
        truth = replace(truth, classes=truth.classes * 2)
    return truth, np.eye(max(len(truth.classes), 2), 2)


def _without_gaps(truth: Response, predicted: Array, is_known: Array) -> tuple[Response, Array]:
    usable = is_known & np.isfinite(truth.observed)
    if not usable.any():
        raise TooFewError("No row has both a prediction and a response. Check the table.", "data")
    if not usable.all():
        logger.warning("Scoring %d of %d rows: the others have gaps.", usable.sum(), usable.size)
    return replace(truth, observed=truth.observed[usable]), predicted[..., usable]


def _row(truth: Response, predicted: Array, threshold: float | None) -> dict[str, Any]:
    observed = truth.observed
    row: dict[str, Any] = {"scored_on": "the surveys", "rows": observed.size}
    if truth.outcome not in BINARY:
        return row | scores(truth, observed, predicted, calls(predicted, np.nan))
    if threshold is None:
        row["scored_on"] = "the surveys, at their best threshold"
        threshold = best_threshold(observed, predicted)
        if np.isnan(threshold):
            raise TooFewError("The response never varies, so give the `threshold`.", "threshold")
    row |= scores(truth, observed, predicted, calls(predicted, threshold))
    return row | {"threshold": threshold}
