"""Setting models beside one another, and beside surveys that they were not fitted to."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from reefgrid.errors import InputError, TooFewError
from reefgrid.io.tables.columns import as_table, numeric_column
from reefgrid.models import explaining
from reefgrid.models.equations import UNNAMED
from reefgrid.models.fitting import products_of
from reefgrid.models.folds import Request, Validation
from reefgrid.models.model import BINARY, Model, require_model
from reefgrid.models.scores import best_threshold, scores
from reefgrid.models.training import Response, Training, column_or_expression
from reefgrid.tiling.operation import Table, is_rehearsing, is_table, operation, rehearsed

logger = logging.getLogger(__name__)

# Where the grades fair, good and excellent begin.
_GRADES = {"auc": (0.7, 0.8, 0.9), "tss": (0.6, 0.7, 0.9), "kappa": (0.6, 0.7, 0.9)}


@operation
def compare_models(models: Mapping[str, Model | Table]) -> Table:
    """A row of held-out scores for each model, best first, with grades for AUC, TSS and kappa.

    Beta regressions are ranked by PSIS-LOO. One whose `elpd_diff` from the best is under 4, or
    under twice its `se_diff`, is called tied.

    Parameters
    ----------
    models
        Names mapped to models, or to tables from `score`. Models that were scored on different
        rows or folds get a warning.
    """
    if not isinstance(models, Mapping) or not models:
        raise InputError("`models` must map names to models, as in {'glm': glm}.", "models")
    rows, files = [], set()
    for name, each in models.items():
        if not is_table(each) and "metrics" not in require_model(each, "models").parts:
            raise InputError(f"'{name}' has no scores. Get some with `score`.", "models")
        table: Any = each if is_table(each) else each.metrics
        method = {"method": each.method} if isinstance(each, Model) else {}
        rows.append({"model": name, **method, **(table.iloc[0].to_dict() if len(table) else {})})
        files |= set(table.attrs.get("files", ()))
    records = [x.records for x in models.values() if isinstance(x, Model) and x.records]
    if not all(each.shares_folds_with(records[0]) for each in records):
        logger.warning(
            "The models were not scored on the same rows and folds, so compare them with care."
        )
    if all(
        getattr(x, "method", None) == "beta_regression" and not x.is_stand_in
        for x in models.values()
    ):
        from reefgrid.models.bayes.elimination import loo_comparison

        pairs = zip(rows, loo_comparison(models), strict=True)  # type: ignore[arg-type]
        rows = [{"model": row["model"], **apart, **row} for row, apart in pairs]
    result = pd.DataFrame(rows)
    for key in (key for key in _GRADES if key in result):
        ends, words = [-np.inf, *_GRADES[key], np.inf], ["poor", "fair", "good", "excellent"]
        result[f"{key}_grade"] = pd.cut(
            result[key].astype(float), ends, right=False, labels=words
        ).astype(object)
    if order := [key for key in ("elpd_diff", "auc", "kappa", "r2") if key in result]:
        result = result.sort_values(order, ascending=False, kind="stable", ignore_index=True)
    result.attrs = {"files": sorted(files), "part": "comparison", "is_stand_in": is_rehearsing()}
    return result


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
        column = column_or_expression(table, str(rule), "rule")
        predicted = numeric_column(column.to_frame(), column.name, "rule")
        is_known = np.isfinite(predicted)
        usual = 1.0 if np.isin(predicted[is_known], (0, 1)).all() else None
    else:
        if require_model(model, "model").outcome == "cluster":
            raise InputError("Clusters have no response to be scored against.", "model")
        if model.response == UNNAMED and response is None:
            raise InputError(
                "The equation has no response of its own. Give `response`.", "response"
            )
        kind = (
            "binary"
            if model.outcome in BINARY
            else "continuous"
            if model.outcome == "value"
            else "classes"
        )
        truth = Response.of(
            table, response or model.response, kind, model.classes if kind == "classes" else None
        )
        values = {each.name: each.read(table, "data") for each in model.predictors}
        is_known, usual = (
            np.isfinite(list(values.values())).all(axis=0),
            model.results.get("threshold"),
        )
        if not is_rehearsing():
            predicted = model.fitted.predict({name: np.nan_to_num(x) for name, x in values.items()})
            is_known &= np.isfinite(np.atleast_2d(predicted)[0])
    is_known &= np.isfinite(truth.observed)
    if is_rehearsing():
        observed = np.arange(2.0)
        predicted = (
            np.eye(max(len(truth.classes), 2))[:, :2] if truth.outcome == "class" else observed
        )
        truth = replace(
            truth,
            classes=truth.classes * 2
            if truth.outcome == "class" and len(truth.classes) < 2
            else truth.classes,
        )
    elif not is_known.any():
        raise TooFewError("No row has both a prediction and a response. Check the table.", "data")
    else:
        if not is_known.all():
            logger.warning(
                "Scoring %d of %d rows: the others have gaps.", is_known.sum(), len(table)
            )
        observed, predicted = truth.observed[is_known], predicted[..., is_known]
    row: dict[str, Any] = {"scored_on": "the surveys", "rows": observed.size}
    threshold = usual if threshold is None else threshold
    if truth.outcome in BINARY and threshold is None:
        row["scored_on"], threshold = (
            "the surveys, at their best threshold",
            best_threshold(observed, predicted),
        )
        if np.isnan(threshold):
            raise TooFewError("The response never varies, so give the `threshold`.", "threshold")
    called = predicted >= (threshold or 0) if predicted.ndim == 1 else predicted.argmax(axis=0)
    row |= scores(truth, observed, predicted, called) | (
        {"threshold": threshold} if truth.outcome in BINARY else {}
    )
    result = pd.DataFrame([row])
    result.attrs = {
        "files": [*table.attrs.get("files", ()), *getattr(model, "files", ())],
        "is_stand_in": is_rehearsing(),
    }
    return result


@operation
def suitable_ranges(model: Model, *, above: float | None = None) -> Table:
    """Where each predictor's response curve reaches a level: a row for each span or category.

    Parameters
    ----------
    model
        A model of a 0/1, presence-only or continuous response.
    above
        The level. By default, the model's threshold.
    """
    if "curves" not in require_model(model, "model").parts or model.outcome == "class":
        raise InputError("This needs a model that was fitted to one number a survey.", "model")
    if (level := model.results.get("threshold") if above is None else above) is None:
        raise InputError("The model has no threshold. Give `above`.", "above")
    rows: list[tuple[Any, ...]] = []
    for each in () if model.is_stand_in else model.predictors:
        if each.levels:
            values = explaining.along(model, each.name, np.arange(len(each.levels), dtype=float))
            found = [
                (np.nan, np.nan, x)
                for x in np.array(each.levels)[model.fitted.predict(values) >= level]
            ]
        else:
            found = [(*span, None) for span in explaining.ranges_above(model, each, level)]
        rows += [(each.name, level, *x, each.units) for x in found or [(np.nan, np.nan, None)]]
    result = pd.DataFrame(rows, columns=["predictor", "above", "from", "to", "level", "units"])
    result.attrs = {"files": list(model.files)}
    return result


@operation
@rehearsed
def assign_folds(
    data: Table,
    *,
    response: str | None = None,
    predictors: Sequence[str] | None = None,
    validation: Validation | None = None,
    folds: int | None = None,
    group: str | None = None,
    block_size: float | str | None = None,
    test_share: float | None = None,
    seed: int = 0,
    column: str = "fold",
) -> Table:
    """Add a column of folds, for several models to share as their `folds`. Computes at once.

    Holdouts overlap, so each gets a column of 0 and 1: `fold_1`, `fold_2` and so on.

    Parameters
    ----------
    data
        The surveys.
    response
        Its outcomes are spread evenly over the folds.
    predictors
        For environmental blocks. A row that lacks one of them, or the response, is in no fold.
    validation, folds, group, block_size, test_share, seed
        As for `fit`.
    column
        The new column's name.
    """
    given, table = dict(locals()), as_table(data, "data")
    if (request := Request.of(table, given)).kind == "none":
        raise InputError("`validation: none` has no folds.", "validation")
    outcomes = (
        Response("", "cluster", np.zeros(len(table)))
        if response is None
        else Response.of(table, response)
    )
    training = Training.of(table, outcomes, products_of(table, given))
    held, name = np.zeros((folds or 10, training.rows.size), bool), ""
    if not is_rehearsing():
        scheme = request.scheme(training)
        held, name = scheme.split(np.arange(training.rows.size)), scheme.name
    added = {column: held.argmax(axis=0) + 1}
    if request.kind == "holdout":
        added = {f"{column}_{number}": marks.astype(int) for number, marks in enumerate(held, 1)}
    for taken in (x for x in [column, *added] if x in table):
        raise InputError(
            f"The table already has a column '{taken}'. Give another `column`.", "column"
        )
    spread = pd.DataFrame(added, training.rows, dtype="Int64").reindex(range(len(table)))
    result = table.assign(**{key: each.array for key, each in spread.items()})
    result.attrs["sampled"] = table.attrs.get("sampled", {}) | {
        key: {"scheme": name} for key in added
    }
    return result
